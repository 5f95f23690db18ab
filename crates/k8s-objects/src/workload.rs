//! The objects that own and protect pods.

use std::sync::Arc;

use core_types::well_known::UNSCHEDULABLE_TAINT;
use core_types::{ClaimRef, DaemonSet, DisruptionBudget, Kind, Name, NamespacedName, PodShape, Selector};
use serde_json::Value;

use crate::Error;
use crate::meta::{Identity, Metadata, OwnerReference};
use crate::pod::Pod;
use crate::selector::Matcher;
use crate::taint::Toleration;
use crate::wire::{Text, from_json, non_empty};

record! {
    /// Any controller with a pod template.
    pub(crate) struct Templated<'a> {
        metadata: Metadata<'a>,
        spec: TemplatedSpec<'a>,
    }

    pub(crate) struct TemplatedSpec<'a> {
        replicas: Option<u32>,
        parallelism: Option<u32>,
        completions: Option<u32>,
        suspend: bool,
        template: Pod<'a>,
    }

    /// Skips the template, which is most of a controller.
    pub(crate) struct ReplicasOnly<'a> {
        metadata: Identity<'a>,
        spec: Replicas,
    }

    pub(crate) struct Replicas {
        replicas: Option<u32>,
    }

    pub(crate) struct Budget<'a> {
        metadata: Metadata<'a>,
        spec: BudgetSpec<'a>,
        status: BudgetStatus,
    }

    pub(crate) struct BudgetSpec<'a> {
        selector: Option<Matcher<'a>>,
        unhealthy_pod_eviction_policy: Text<'a>,
    }

    pub(crate) struct BudgetStatus {
        observed_generation: i64,
        disruptions_allowed: i32,
    }
}

/// The pods that a manifest would give rise to, with the defaults that the API server would add.
///
/// Of what admission adds, only the priorities of the two system classes are known. A StatefulSet's claim templates are
/// not read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    /// The manifest's kind, such as `Deployment`.
    pub kind: Name,
    /// Its namespace, `default` if it states none, and its name.
    pub name: NamespacedName,
    /// How many pods run at once; absent for a DaemonSet.
    pub replicas: Option<u32>,
    /// What each pod is like.
    pub shape: Arc<PodShape>,
    /// The existing claims that each pod mounts.
    pub claims: Box<[ClaimRef]>,
    /// The one node that its pods may run on.
    pub only_node: Option<Name>,
}

impl Workload {
    /// The kinds of manifest that can be read.
    pub const KINDS: [&str; 7] =
        ["Pod", "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "Job", "DaemonSet"];

    /// Reads a manifest of one of the [`KINDS`](Self::KINDS). Unlike a [`Decoder`](crate::Decoder), it forgives no fault.
    pub fn from_json(kind: &str, json: &[u8]) -> Result<Self, Error> {
        let manifest = match kind {
            "Pod" => {
                let template: Pod<'_> = from_json(json)?;
                let Metadata { name, namespace, .. } = &template.metadata;
                let metadata = Metadata { name: name.clone(), namespace: namespace.clone(), ..Metadata::default() };
                Templated { metadata, spec: TemplatedSpec { template, ..TemplatedSpec::default() } }
            }
            _ if Self::KINDS.contains(&kind) => from_json(json)?,
            other => return Err(Error::unknown("kind of workload", other)),
        };
        let (name, spec) = (manifest.metadata.key(), &manifest.spec);
        if spec.template.spec.containers.is_empty() {
            return Err(Error::new("the pod has no containers"));
        }
        let replicas = match kind {
            "DaemonSet" => None,
            "Job" if spec.suspend => Some(0),
            "Job" => Some(spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(u32::MAX))),
            _ => Some(spec.replicas.unwrap_or(1)),
        };
        let (pod, only_node) = manifest.into_pod(kind);
        let claims = pod.spec.claims(&name.name).into_iter().filter(|claim| !claim.ephemeral).collect();
        Ok(Self { kind: kind.into(), name, replicas, shape: Arc::new(pod.shape()?), claims, only_node })
    }

    /// As [`from_json`](Self::from_json), for a manifest that is already parsed, perhaps from YAML.
    pub fn from_value(kind: &str, manifest: &Value) -> Result<Self, Error> {
        Self::from_json(kind, manifest.to_string().as_bytes())
    }

    /// One of its pods, which the scheduler has found no node for. A Deployment's is owned by a ReplicaSet of its name.
    pub fn pod(&self, name: impl Into<Name>) -> core_types::Pod {
        let pod = core_types::Pod::pending(name, self.shape.clone());
        let pod = core_types::Pod { claims: self.claims.clone(), only_node: self.only_node.clone(), ..pod };
        match self.kind.as_str() {
            "Pod" => pod,
            "Deployment" => pod.owned_by(Kind::ReplicaSet.name(), &self.name.name),
            kind => pod.owned_by(kind, &self.name.name),
        }
    }
}

impl<'a> Templated<'a> {
    /// The pod that a controller of this kind would create, and the one node that it may run on.
    fn into_pod(self, kind: &str) -> (Pod<'a>, Option<Name>) {
        let mut pod = self.spec.template;
        pod.metadata.namespace = self.metadata.namespace;
        if kind == Kind::DaemonSet.name() {
            pod.make_daemon();
        }
        pod.add_defaults();
        let by_affinity = pod.spec.affinity.as_mut().and_then(|affinity| affinity.take_only_node());
        let only_node = non_empty(&pod.spec.node_name).or(by_affinity);
        (pod, only_node)
    }

    /// `fault` says why parts of it are missing.
    pub(crate) fn into_daemon_set(self, fault: Option<Error>) -> DaemonSet {
        let (name, uid) = (self.metadata.key(), (*self.metadata.uid).into());
        let (pod, only_node) = self.into_pod(Kind::DaemonSet.name());
        DaemonSet { name, uid, only_node, shape: Arc::new(pod.lenient_shape(fault)) }
    }
}

impl Pod<'_> {
    /// What the DaemonSet controller adds to its template.
    fn make_daemon(&mut self) {
        let owner = OwnerReference { kind: Kind::DaemonSet.name().into(), controller: true, ..Default::default() };
        self.metadata.owner_references = vec![owner];
        let always = [
            ("node.kubernetes.io/not-ready", "NoExecute"),
            ("node.kubernetes.io/unreachable", "NoExecute"),
            ("node.kubernetes.io/disk-pressure", "NoSchedule"),
            ("node.kubernetes.io/memory-pressure", "NoSchedule"),
            ("node.kubernetes.io/pid-pressure", "NoSchedule"),
            (UNSCHEDULABLE_TAINT, "NoSchedule"),
        ];
        let network = self.spec.host_network.then_some(("node.kubernetes.io/network-unavailable", "NoSchedule"));
        self.spec.tolerations.extend(always.into_iter().chain(network).map(|(key, effect)| Toleration {
            key: key.into(),
            operator: "Exists".into(),
            effect: effect.into(),
            ..Toleration::default()
        }));
    }

    /// What the API server adds to a pod, but not to a template.
    fn add_defaults(&mut self) {
        let Self { metadata, spec, .. } = self;
        for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
            container.resources.imply_requests(|_| true);
            for port in container.ports.iter_mut().filter(|port| spec.host_network && port.host_port == 0) {
                port.host_port = port.container_port;
            }
        }
        spec.resources.imply_requests(|resource| {
            let mut containers = spec.containers.iter().chain(&spec.init_containers);
            resource.starts_with("hugepages-") || containers.all(|each| each.resources.requests.get(resource).is_none())
        });
        if let Some(affinity) = &mut spec.affinity {
            affinity.merge_label_keys(&metadata.labels);
        }
        spec.priority = spec.priority.or(match &*spec.priority_class_name {
            "system-node-critical" => Some(2_000_001_000),
            "system-cluster-critical" => Some(2_000_000_000),
            _ => None,
        });
    }
}

impl Budget<'_> {
    pub(crate) fn into_model(self) -> Result<DisruptionBudget, Error> {
        let Self { metadata, spec, status } = self;
        let current = status.observed_generation >= metadata.generation;
        Ok(DisruptionBudget {
            name: metadata.key(),
            selector: Matcher::or_nothing(spec.selector.as_ref())?,
            disruptions_allowed: if current { status.disruptions_allowed.max(0).unsigned_abs() } else { 0 },
            always_allows_unready: spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        })
    }

    /// Stands in for a budget that cannot be read, and so might cover any pod of its namespace.
    pub(crate) fn strictest(name: NamespacedName) -> DisruptionBudget {
        DisruptionBudget { name, selector: Selector::default(), disruptions_allowed: 0, always_allows_unready: false }
    }
}
