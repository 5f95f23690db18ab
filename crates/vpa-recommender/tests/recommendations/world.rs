use std::time::Duration;

use core_types::{Name, Timestamp};
use serde_json::{Value, json};
use vpa_priority::{ContainerRecommendation, Namespace, NodeSizes, Pod, Resource, Status, Vpa, Workload, WorkloadRef};
use vpa_recommender::{Checkpoint, Kill, Recommender, RecommenderSettings, Sample, Source};

/// The ReplicaSet `web` and its VPA.
pub(crate) struct World {
    pub(crate) recommender: Recommender,
    pub(crate) namespace: Namespace,
    pub(crate) nodes: NodeSizes,
    pub(crate) now: Timestamp,
}

pub(crate) fn web() -> WorkloadRef {
    WorkloadRef::new("apps/v1", "ReplicaSet", "web")
}

pub(crate) fn pod(name: &str, resources: Value, status: Value) -> Pod {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": true});
    let pod = json!({
        "metadata": {"name": name, "uid": name, "ownerReferences": [owner]},
        "spec": {"nodeName": "node", "containers": [{"name": "app", "resources": resources}]},
        "status": status,
    });
    serde_json::from_value(pod).unwrap()
}

impl World {
    pub(crate) fn new() -> Self {
        Self::with(RecommenderSettings::default())
    }

    pub(crate) fn with(settings: RecommenderSettings) -> Self {
        let (recommender, now) = (Recommender::new(settings), "2026-03-02T06:00:00Z".parse().unwrap());
        let mut world = Self { recommender, namespace: Namespace::default(), nodes: NodeSizes::default(), now };
        world.namespace.set_workload(web(), Some(Workload { replicas: Some(1), ..Workload::default() }));
        world.set_spec(json!({}));
        world
    }

    pub(crate) fn set_spec(&mut self, mut spec: Value) {
        spec["targetRef"] = json!({"kind": "ReplicaSet", "name": "web"});
        let annotations = json!({"vpa-post-processor.kubernetes.io/app_integerCPU": "true"});
        let vpa = json!({"metadata": {"namespace": "shop", "name": "web", "annotations": annotations}, "spec": spec});
        self.namespace.set_vpa("web".into(), Some(serde_json::from_value(vpa).unwrap()));
    }

    pub(crate) fn vpa(&self) -> &Vpa {
        &self.namespace.vpas()["web"]
    }

    pub(crate) fn wait(&mut self, minutes: u64) {
        self.now += Duration::from_mins(minutes);
        self.recommender.sweep(|_| Some(&self.namespace), self.now);
    }

    pub(crate) fn add_pod(&mut self, name: &str) {
        self.namespace.set_pod(name.into(), Some(pod(name, json!({}), json!({"phase": "Running"}))));
    }

    pub(crate) fn measure(&mut self, pod: &str, container: &str, millicores: i64, bytes: i64) {
        if self.namespace.pod(pod).is_none() {
            self.add_pod(pod);
        }
        let source = Source { namespace: &"shop".into(), workload: &web(), pod: &pod.into() };
        for (resource, amount) in [(Resource::Cpu, millicores), (Resource::Memory, bytes)] {
            self.recommender.add_sample(
                source,
                &container.into(),
                &Sample { resource, amount, at: self.now },
                self.now,
            );
        }
    }

    pub(crate) fn kill(&mut self, pod: &str, kill: &Kill) -> Option<i64> {
        self.recommender.add_kill(
            Source { namespace: &"shop".into(), workload: &web(), pod: &pod.into() },
            kill,
            self.now,
        )
    }

    /// Writes the VPA's status.
    pub(crate) fn publish(&mut self) -> Status {
        let status = self.recommender.status(self.vpa(), &self.namespace, &self.nodes, self.now).unwrap();
        self.namespace.set_vpa("web".into(), Some(Vpa { status: status.clone(), ..self.vpa().clone() }));
        status
    }

    pub(crate) fn app(&self) -> ContainerRecommendation {
        self.recommender.recommend(self.vpa()).unwrap().container("app").unwrap().clone()
    }

    pub(crate) fn target(&self, resource: &Resource) -> i64 {
        self.app().target.amount(resource).unwrap()
    }

    pub(crate) fn checkpoint(&self) -> Value {
        json!(self.recommender.checkpoint(self.vpa(), &Name::from("app"), self.now).unwrap())
    }

    /// Starts afresh from a checkpoint.
    pub(crate) fn restart_from(&mut self, checkpoint: Value) {
        let checkpoint: Checkpoint = serde_json::from_value(checkpoint).unwrap();
        self.recommender = Recommender::default();
        self.recommender.restore(&self.namespace.vpas()["web"], &checkpoint, self.now).unwrap();
    }

    pub(crate) fn restart(&mut self) {
        self.restart_from(self.checkpoint());
    }
}
