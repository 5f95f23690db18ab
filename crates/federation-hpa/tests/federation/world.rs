//! A hub and its members on virtual time. Members' HPAs follow their load at once.

use std::time::Duration;

use core_types::{Labels, Name, Timestamp};
use federation_hpa::{
    Contact, Demand, FederatedHpa, Hpa, Plan, Seen, Sighting, Status, Step, Workload, Write, reconcile,
};
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) const START: Timestamp = Timestamp::from_seconds(1_800_000_000);
const TARGET_PERCENT: u32 = 50;

pub(crate) struct Cluster {
    pub(crate) name: Name,
    pub(crate) labels: Labels,
    /// The replicas that would meet the target.
    pub(crate) load: u32,
    /// The workload's replicas, if it has the workload.
    pub(crate) replicas: Option<u32>,
    /// The most pods that can start.
    pub(crate) capacity: u32,
    pub(crate) silent: bool,
    pub(crate) refusal: Option<&'static str>,
    pub(crate) rival: Option<&'static str>,
    pub(crate) busy: bool,
    pub(crate) hpa: Option<Value>,
    version: u32,
    /// What the controller last saw.
    view: (Option<Hpa>, Option<Workload>),
}

impl Cluster {
    pub(crate) fn new(name: &str, load: u32) -> Self {
        Self {
            name: name.into(),
            labels: Labels::from([("name", name)]),
            load,
            replicas: Some(1),
            capacity: u32::MAX,
            silent: false,
            refusal: None,
            rival: None,
            busy: false,
            hpa: None,
            version: 0,
            view: (None, None),
        }
    }

    pub(crate) fn max(&self) -> u32 {
        self.bound("maxReplicas")
    }

    fn bound(&self, field: &str) -> u32 {
        self.hpa.as_ref().map_or(0, |hpa| u32::deserialize(&hpa["spec"][field]).unwrap())
    }

    /// Plays the member's HPA controller.
    pub(crate) fn scale(&mut self, now: Timestamp) {
        let (min, max) = (self.bound("minReplicas"), self.max());
        let (Some(mut hpa), Some(before)) = (self.hpa.clone(), self.replicas) else { return };
        let replicas = self.load.clamp(min, max);
        let limit = if self.load > max { ["True", "TooManyReplicas"] } else { ["False", "DesiredWithinRange"] };
        let cpu = json!({"name": "cpu", "current": {"averageUtilization": TARGET_PERCENT * self.load / replicas}});
        hpa["status"] = json!({
            "currentReplicas": replicas,
            "desiredReplicas": replicas,
            "lastScaleTime": if replicas == before { hpa["status"]["lastScaleTime"].clone() } else { json!(now) },
            "currentMetrics": [{"type": "Resource", "resource": cpu}],
            "conditions": [{"type": "ScalingLimited", "status": limit[0], "reason": limit[1]}],
        });
        self.replicas = Some(replicas);
        if self.hpa.as_ref() != Some(&hpa) {
            self.store(hpa);
        }
    }

    /// Plays the member's API server.
    pub(crate) fn apply(&mut self, write: &Write) {
        match (write, self.hpa.clone()) {
            (Write::Create(hpa), None) => self.store(hpa.clone()),
            (Write::Patch(patch), Some(mut hpa)) if patch[0]["value"] == hpa["metadata"]["resourceVersion"] => {
                for operation in patch.as_array().unwrap() {
                    *hpa.pointer_mut(operation["path"].as_str().unwrap()).unwrap() = operation["value"].clone();
                }
                self.store(hpa);
            }
            (Write::Delete(_), _) => self.hpa = None,
            _ => {}
        }
    }

    fn store(&mut self, mut hpa: Value) {
        self.version += 1;
        hpa["metadata"]["resourceVersion"] = json!(self.version.to_string());
        self.hpa = Some(hpa);
    }

    /// Lets the controller's watches catch up.
    pub(crate) fn show(&mut self) {
        let ready = self.replicas.map(|replicas| replicas.min(self.capacity));
        let workload = ready.map(|_| Workload { uid: self.name.clone(), replicas: self.replicas, ready });
        self.view = (self.hpa.as_ref().map(|hpa| Hpa::deserialize(hpa).unwrap()), workload);
    }

    pub(crate) fn has_unseen_hpa(&self) -> bool {
        self.hpa.is_some() && self.view.0.is_none()
    }

    pub(crate) fn sighting(&self) -> Sighting<'_> {
        let (hpa, workload) = (self.view.0.as_ref(), Ok(self.view.1.as_ref()));
        let seen = Seen { hpa, rival: self.rival, workload, refusal: self.refusal, busy: self.busy };
        let contact = if self.silent { Contact::Silent("no answer") } else { Contact::Answering(seen) };
        Sighting { name: &self.name, labels: Some(&self.labels), contact }
    }
}

pub(crate) struct World {
    pub(crate) federated: FederatedHpa,
    pub(crate) clusters: Vec<Cluster>,
    pub(crate) now: Timestamp,
    /// Every write to a member so far.
    pub(crate) steps: Vec<Step>,
}

impl World {
    /// Members `a`, `b` and so on under these loads. `spec` is laid over 4..100 replicas at 50% CPU.
    pub(crate) fn new(spec: Value, loads: &[u32]) -> Self {
        let clusters = ('a'..).zip(loads).map(|(name, &load)| Cluster::new(&name.to_string(), load)).collect();
        let metadata = json!({"namespace": "default", "name": "web", "uid": "1", "generation": 1});
        let federated = serde_json::from_value(json!({"metadata": metadata, "spec": full_spec(spec)})).unwrap();
        Self { federated, clusters, now: START, steps: Vec::new() }
    }

    pub(crate) fn settled(spec: Value, loads: &[u32]) -> Self {
        let mut world = Self::new(spec, loads);
        world.settle();
        world.steps.clear();
        world
    }

    pub(crate) fn edit(&mut self, spec: Value) {
        self.federated.spec = serde_json::from_value(full_spec(spec)).unwrap();
        self.federated.metadata.generation += 1;
    }

    pub(crate) fn load(&mut self, loads: &[u32]) {
        self.clusters.iter_mut().zip(loads).for_each(|(cluster, &load)| cluster.load = load);
    }

    pub(crate) fn maxima(&self) -> Vec<u32> {
        self.clusters.iter().map(Cluster::max).collect()
    }

    pub(crate) fn status(&self) -> &Status {
        &self.federated.status
    }

    pub(crate) fn plan(&self) -> Plan {
        let sightings: Vec<_> = self.clusters.iter().map(Cluster::sighting).collect();
        reconcile(&self.federated, &sightings, &Demand, self.now)
    }

    /// Reconciles until nothing more is written, before any member reacts. Returns how many passes wrote.
    pub(crate) fn reconcile(&mut self) -> usize {
        for passes in 0..50 {
            self.clusters.iter_mut().for_each(Cluster::show);
            let Plan { status, steps, .. } = self.plan();
            if status.is_none() && steps.is_empty() {
                return passes;
            }
            if let Some(status) = status {
                self.federated.status = serde_json::from_value(json!(status)).unwrap();
            }
            for step in steps {
                self.clusters.iter_mut().find(|cluster| cluster.name == step.member).unwrap().apply(&step.write);
                self.steps.push(step);
            }
        }
        panic!("still writing: {:#?}", self.plan());
    }

    /// Lets time pass and the members scale, and then reconciles.
    pub(crate) fn tick(&mut self, seconds: u64) -> usize {
        self.now += Duration::from_secs(seconds);
        self.clusters.iter_mut().for_each(|cluster| cluster.scale(self.now));
        self.reconcile()
    }

    pub(crate) fn settle(&mut self) {
        assert!((0..200).any(|_| self.tick(1) == 0), "no rest: {:?}", self.maxima());
    }
}

fn full_spec(overrides: Value) -> Value {
    let cpu = json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": TARGET_PERCENT}});
    let mut spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "minReplicas": 4,
        "maxReplicas": 100,
        "metrics": [{"type": "Resource", "resource": cpu}],
    });
    overrides.as_object().unwrap().iter().for_each(|(field, value)| spec[field] = value.clone());
    spec
}
