use serde::{Deserialize, Serialize};

use crate::{Labels, Name, Resources, Taint, Timestamp, well_known};

/// What a node's conditions say. Heartbeats are left out, so that they change nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeConditions {
    /// `Ready` is true, and neither `DiskPressure` nor `NetworkUnavailable` is.
    pub ready: bool,
    /// The latest transition among those three.
    pub changed: Timestamp,
    /// `Suspended` is true.
    pub suspended: bool,
}

/// A node, cut down to what node scaling reads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    /// Unique in the cluster.
    pub name: Name,
    /// Tells it from an earlier node of the same name.
    pub uid: Name,
    /// The provider's id of its machine; empty until that is known.
    pub provider_id: Name,
    /// When it registered.
    pub created: Timestamp,
    /// All labels.
    pub labels: Labels,
    /// All annotations, except kubectl's copy of the last applied configuration.
    pub annotations: Labels,
    /// All taints.
    pub taints: Vec<Taint>,
    /// Whether it is cordoned.
    pub unschedulable: bool,
    /// What the machine has.
    pub capacity: Resources,
    /// What pods may use.
    pub allocatable: Resources,
    /// Its health.
    pub conditions: NodeConditions,
    /// Why it could not be read. Such a node is left alone.
    pub unreadable: Option<Name>,
}

impl Node {
    /// A ready node whose pods may use all of `capacity`. Its name is also its host name label and its ids.
    pub fn new(name: impl Into<Name>, capacity: Resources) -> Self {
        let name = name.into();
        Self {
            uid: name.clone(),
            provider_id: name.clone(),
            labels: [(well_known::HOSTNAME_LABEL, &name)].into(),
            name,
            allocatable: capacity.clone(),
            capacity,
            conditions: NodeConditions { ready: true, ..NodeConditions::default() },
            ..Self::default()
        }
    }

    /// A copy that is another node: `name` is its name, its host name label and its ids.
    pub fn renamed(&self, name: impl Into<Name>) -> Self {
        let name = name.into();
        let mut node = Self { uid: name.clone(), provider_id: name.clone(), name, ..self.clone() };
        node.labels.set(well_known::HOSTNAME_LABEL, &node.name);
        node
    }

    /// The taint with this key.
    pub fn taint(&self, key: &str) -> Option<&Taint> {
        self.taints.iter().find(|taint| taint.key == key)
    }

    /// Whether its conditions say that it is ready, and no taint says otherwise.
    pub fn is_ready(&self) -> bool {
        self.conditions.ready && !self.taints.iter().any(|taint| well_known::UNREADY_TAINTS.contains(&&*taint.key))
    }

    /// Whether it carries the taint that precedes removal.
    pub fn is_marked_for_deletion(&self) -> bool {
        self.taint(well_known::DELETION_TAINT).is_some()
    }

    /// The GPU resource that pods may use there, and how many.
    pub fn allocatable_gpus(&self) -> Option<(&'static str, i64)> {
        well_known::GPU_RESOURCES.iter().map(|name| (*name, self.allocatable.get(name))).find(|(_, count)| *count > 0)
    }
}
