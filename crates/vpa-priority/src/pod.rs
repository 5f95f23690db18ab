//! A pod, cut down to what vertical scaling reads.

use std::sync::Arc;
use std::time::Duration;

use core_types::{Interner, Labels, Name, Phase, Pool, Timestamp};

use crate::{Resource, ResourceList, WorkloadRef};

/// The pod annotation that lists the containers seen at admission, joined by a comma and a space.
pub const OBSERVED_CONTAINERS: &str = "vpaObservedContainers";
/// The pod annotation that is `true` once the pod has been resized in place.
pub const RESIZED_IN_PLACE: &str = "vpaInPlaceUpdated";
/// The pod annotation that keeps each [`Container::memory_ratio`], such as `app=100:200, proxy=10:40`.
pub const MEMORY_RATIOS: &str = "vpaMemoryRatios";

/// A pod. It deserialises from the API's JSON.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    /// Unique within the namespace.
    pub name: Name,
    /// Tells it from an earlier pod of that name.
    pub uid: Name,
    /// Its direct controller.
    pub owner: Option<Arc<WorkloadRef>>,
    /// All of its labels.
    pub labels: Arc<Labels>,
    /// From a watch, only those that [a processor asks for](crate::PriorityProcessor::annotations).
    pub annotations: Labels,
    /// What it has in common with its replicas.
    pub shape: Arc<PodShape>,
    /// Absent until it is scheduled.
    pub node: Option<Name>,
    /// Where it is in its life.
    pub phase: Phase,
    /// Whether it is being deleted.
    pub deleting: bool,
    /// When it was created.
    pub created: Timestamp,
    /// When its kubelet took it on.
    pub started: Option<Timestamp>,
    /// What its kubelet says of an unfinished resize.
    pub resize: Option<ResizeState>,
    /// Whether it has been resized in place.
    pub was_resized: bool,
    /// The containers whose latest end was for lack of memory.
    pub kills: Box<[OomKill]>,
}

impl Pod {
    /// Whether it is scheduled, unfinished, and not being deleted.
    pub fn is_live(&self) -> bool {
        self.node.is_some() && self.phase != Phase::Finished && !self.deleting
    }
}

/// A pod's containers and their resources.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodShape {
    /// The regular containers, in the order of the spec.
    pub containers: Vec<Container>,
    /// What it requests beside them: sidecar init containers, and its runtime's overhead.
    pub overhead: ResourceList,
    /// Whether it has `spec.resources`, which the containers' requests may not outgrow. Such a pod is left alone.
    pub has_pod_resources: bool,
}

impl PodShape {
    /// The container of this name.
    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers.iter().find(|container| container.name == name)
    }

    /// What the whole pod requests of a resource.
    pub fn total_request(&self, resource: &Resource) -> i64 {
        let lists = self.containers.iter().map(|container| &container.current().requests).chain([&self.overhead]);
        crate::amounts::total(lists.filter_map(|list| list.positive(resource)))
    }
}

/// A regular container.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Container {
    /// Unique within the pod.
    pub name: Name,
    /// Whether it was added after the webhook saw the pod, so that an eviction would not change it.
    pub injected: bool,
    /// What the spec asks for.
    pub spec: Requirements,
    /// What it has, where its status differs from the spec.
    pub status: Option<Requirements>,
    /// The resources that cannot change without restarting it.
    pub restarts_for: Vec<Resource>,
    /// The memory request and limit that it had before its limit was first raised to recent usage.
    pub memory_ratio: Option<(i64, i64)>,
}

impl Container {
    /// What it has now.
    pub fn current(&self) -> &Requirements {
        self.status.as_ref().unwrap_or(&self.spec)
    }
}

/// A container's requests and limits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Requirements {
    /// What is set aside for it.
    pub requests: ResourceList,
    /// What it may use at most.
    pub limits: ResourceList,
}

/// How far an in-place resize has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResizeState {
    /// The node has no room just now.
    Deferred,
    /// The node will never have room.
    Infeasible,
    /// The kubelet is at it.
    InProgress,
    /// The kubelet reports an error, or a state that we do not know.
    Failed,
}

/// A container's end for lack of memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OomKill {
    /// The container.
    pub container: Name,
    /// When it ended.
    pub at: Timestamp,
    /// How long it had run.
    pub ran_for: Duration,
    /// Whether it has yet to run again.
    pub is_down: bool,
}

/// Makes pods share what they have in common, which is most of their size.
#[derive(Debug, Default)]
pub struct PodPool {
    names: Pool,
    labels: Interner<Labels>,
    shapes: Interner<PodShape>,
    owners: Interner<WorkloadRef>,
}

impl PodPool {
    /// Replaces the pod's parts with shared copies. Sizes are then worked out once for all pods of a shape.
    pub fn share(&mut self, pod: &mut Pod) {
        self.names.share_labels(Arc::make_mut(&mut pod.labels));
        self.labels.share(&mut pod.labels);
        self.shapes.share(&mut pod.shape);
        if let Some(owner) = &mut pod.owner {
            self.owners.share(owner);
        }
        if let Some(node) = &mut pod.node {
            self.names.share_name(node);
        }
    }
}
