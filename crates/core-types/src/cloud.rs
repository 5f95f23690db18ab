use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{GroupOptions, Name, Node, NodeGroup, PodPricing, Timestamp};

/// Everything that decisions need from a provider, read beforehand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cloud {
    /// When the reading began. It shows every change that was finished by then.
    pub read_at: Timestamp,
    /// The managed groups.
    pub groups: Vec<NodeGroup>,
    /// Nodes that belong to a group although its instances do not list them: node name to group id.
    pub claimed_nodes: BTreeMap<Name, Name>,
    /// The label that marks GPU nodes, whose value is the GPU's type; empty if there is none.
    pub gpu_label: Name,
    /// The GPU types that metrics may name.
    pub gpu_types: Vec<Name>,
    /// The provider's own labels that differ between groups which are otherwise alike.
    pub balancing_ignored_labels: Vec<Name>,
}

/// What a provider is told when it is read.
#[derive(Clone, Copy, Debug)]
pub struct Refresh<'a> {
    /// The time, by a clock that never jumps. It becomes [`Cloud::read_at`].
    pub now: Timestamp,
    /// The cluster's nodes.
    pub nodes: &'a [Arc<Node>],
    /// The options of groups that have none of their own.
    pub defaults: &'a GroupOptions,
}

/// A machine to delete.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Machine {
    /// One that has a node.
    Registered(Arc<Node>),
    /// The instance with this id, which never became a node.
    Unregistered(Name),
    /// The instance with this id, which could not be made.
    Failed(Name),
}

impl Machine {
    /// Its [`Instance::id`](crate::Instance::id).
    pub fn id(&self) -> &Name {
        match self {
            Self::Registered(node) => &node.provider_id,
            Self::Unregistered(id) | Self::Failed(id) => id,
        }
    }
}

/// Why a provider did not do as asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum CloudError {
    /// The provider has no such feature.
    #[error("not implemented by the provider")]
    NotImplemented,
    /// The request was wrong, and nothing changed: an unknown group, a foreign node or a size out of bounds.
    #[error("{0}")]
    Refused(String),
    /// The call failed or timed out, and may or may not have had its effect.
    #[error("{0}")]
    Failed(String),
}

/// The reading half of a provider, which is all that `plan` and a dry run are given.
#[async_trait]
pub trait CloudReader: Send + Sync {
    /// Reads every group. One that cannot be read carries its own [`error`](NodeGroup::error) and fails no other.
    async fn refresh(&self, request: Refresh<'_>) -> Result<Cloud, CloudError>;

    /// Prices for pods, if the provider has them.
    fn pod_pricing(&self) -> Option<Arc<dyn PodPricing>> {
        None
    }
}

/// Grows and shrinks node groups. Calls may overlap, and a change shows in every refresh begun after it returns.
#[async_trait]
pub trait CloudProvider: CloudReader {
    /// Raises the target by `count`, without waiting for the machines.
    async fn increase(&self, group: &str, count: u32) -> Result<(), CloudError>;

    /// Lowers the target by `count`, withdrawing only demand that no machine has met.
    async fn decrease(&self, group: &str, count: u32) -> Result<(), CloudError>;

    /// Deletes exactly these machines and lowers the target to match. With `force` it may go below the minimum.
    async fn delete(&self, group: &str, machines: &[Machine], force: bool) -> Result<(), CloudError>;

    /// Called once, at exit.
    async fn shut_down(&self) {}
}

/// The part of a provider id that a machine and its node agree on, though their prefixes may differ.
pub fn comparable_id(provider_id: &str) -> &str {
    // The last part of these is only an index within the scale set.
    if provider_id.starts_with("azure://") && provider_id.contains("virtualMachineScaleSets") {
        return provider_id;
    }
    provider_id.rsplit('/').next().filter(|last| !last.is_empty()).unwrap_or(provider_id)
}
