use serde::{Deserialize, Serialize};

use crate::{
    Controller, CsiDriver, CsiNode, DaemonSet, DisruptionBudget, Labels, Name, NamespacedName, Node, PersistentVolume,
    Pod, StorageCapacity, StorageClass, VolumeClaim,
};

/// A Namespace, whose labels affinity terms may select.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Namespace {
    /// Its name.
    pub name: Name,
    /// Its labels.
    pub labels: Labels,
}

/// A ConfigMap that configures the autoscaler.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConfigMap {
    /// Its namespace and name.
    pub name: NamespacedName,
    /// Its text entries.
    pub data: Labels,
}

/// The kinds of Kubernetes object that node scaling reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Kind {
    Pod,
    Node,
    Namespace,
    ConfigMap,
    DaemonSet,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    Job,
    PodDisruptionBudget,
    PersistentVolumeClaim,
    PersistentVolume,
    StorageClass,
    CsiNode,
    CsiDriver,
    CsiStorageCapacity,
}

impl Kind {
    /// The kinds that own pods.
    pub const CONTROLLERS: [Self; 5] =
        [Self::DaemonSet, Self::ReplicaSet, Self::ReplicationController, Self::StatefulSet, Self::Job];

    /// Every kind.
    pub const ALL: [Self; 16] = [
        Self::Pod,
        Self::Node,
        Self::Namespace,
        Self::ConfigMap,
        Self::DaemonSet,
        Self::ReplicaSet,
        Self::ReplicationController,
        Self::StatefulSet,
        Self::Job,
        Self::PodDisruptionBudget,
        Self::PersistentVolumeClaim,
        Self::PersistentVolume,
        Self::StorageClass,
        Self::CsiNode,
        Self::CsiDriver,
        Self::CsiStorageCapacity,
    ];

    /// As an object's `kind` field spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pod => "Pod",
            Self::Node => "Node",
            Self::Namespace => "Namespace",
            Self::ConfigMap => "ConfigMap",
            Self::DaemonSet => "DaemonSet",
            Self::ReplicaSet => "ReplicaSet",
            Self::ReplicationController => "ReplicationController",
            Self::StatefulSet => "StatefulSet",
            Self::Job => "Job",
            Self::PodDisruptionBudget => "PodDisruptionBudget",
            Self::PersistentVolumeClaim => "PersistentVolumeClaim",
            Self::PersistentVolume => "PersistentVolume",
            Self::StorageClass => "StorageClass",
            Self::CsiNode => "CSINode",
            Self::CsiDriver => "CSIDriver",
            Self::CsiStorageCapacity => "CSIStorageCapacity",
        }
    }

    /// The kind that a `kind` field names.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

/// Names one object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectKey {
    /// Its kind.
    pub kind: Kind,
    /// Its namespace, if it has one, and its name.
    pub name: NamespacedName,
}

/// Any object that node scaling reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Object {
    Pod(Pod),
    Node(Box<Node>),
    Namespace(Namespace),
    ConfigMap(ConfigMap),
    DaemonSet(DaemonSet),
    Controller(Controller),
    DisruptionBudget(DisruptionBudget),
    VolumeClaim(VolumeClaim),
    PersistentVolume(PersistentVolume),
    StorageClass(StorageClass),
    CsiNode(CsiNode),
    CsiDriver(CsiDriver),
    StorageCapacity(StorageCapacity),
}

impl Object {
    /// Its kind, namespace and name.
    pub fn key(&self) -> ObjectKey {
        let global = |name: &Name| NamespacedName::new("", name);
        let (kind, name) = match self {
            Self::Pod(pod) => (Kind::Pod, pod.key()),
            Self::Node(node) => (Kind::Node, global(&node.name)),
            Self::Namespace(namespace) => (Kind::Namespace, global(&namespace.name)),
            Self::ConfigMap(map) => (Kind::ConfigMap, map.name.clone()),
            Self::DaemonSet(set) => (Kind::DaemonSet, set.name.clone()),
            Self::Controller(controller) => (controller.kind, controller.name.clone()),
            Self::DisruptionBudget(budget) => (Kind::PodDisruptionBudget, budget.name.clone()),
            Self::VolumeClaim(claim) => (Kind::PersistentVolumeClaim, claim.name.clone()),
            Self::PersistentVolume(volume) => (Kind::PersistentVolume, global(&volume.name)),
            Self::StorageClass(class) => (Kind::StorageClass, global(&class.name)),
            Self::CsiNode(node) => (Kind::CsiNode, global(&node.name)),
            Self::CsiDriver(driver) => (Kind::CsiDriver, global(&driver.name)),
            Self::StorageCapacity(capacity) => (Kind::CsiStorageCapacity, capacity.name.clone()),
        };
        ObjectKey { kind, name }
    }
}

impl From<Pod> for Object {
    fn from(pod: Pod) -> Self {
        Self::Pod(pod)
    }
}

impl From<Node> for Object {
    fn from(node: Node) -> Self {
        Self::Node(Box::new(node))
    }
}
