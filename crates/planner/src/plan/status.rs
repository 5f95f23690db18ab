use std::fmt;

use core_types::{Name, Price, Timestamp};
use serde::{Deserialize, Serialize};

/// Why a decision adds and removes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Halt {
    /// There is no node, and `--scale-up-from-zero` is off.
    NoNodes,
    /// No node is ready, and `--scale-up-from-zero` is off.
    NoReadyNodes,
    /// Too many nodes are not ready.
    Unhealthy,
    /// An operator has paused everything.
    Paused,
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoNodes => "Cluster has no nodes.",
            Self::NoReadyNodes => "Cluster has no ready nodes.",
            Self::Unhealthy => "Cluster is unhealthy",
            Self::Paused => "Autoscaling is paused",
        })
    }
}

/// How much the pause ConfigMap stops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PauseLevel {
    /// Nothing.
    #[default]
    Running,
    /// Drains and deletions.
    Removals,
    /// Scale-ups too.
    Everything,
}

/// Nodes and machines by state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeCounts {
    /// Ready, cordoned or not.
    pub ready: u32,
    /// Not ready, and young enough to be starting.
    pub not_started: u32,
    /// Not ready, and past starting.
    pub unready: u32,
    /// The unready nodes that lack only a resource, such as their GPUs.
    pub resource_unready: u32,
    /// With the condition `Suspended`.
    pub suspended: u32,
    /// Nodes whose machines are gone or going.
    pub being_deleted: u32,
    /// Machines that have no node yet.
    pub unregistered: u32,
    /// Machines that have had no node for too long.
    pub long_unregistered: u32,
}

impl NodeCounts {
    /// How many nodes there are.
    pub fn registered(&self) -> u32 {
        self.ready + self.not_started + self.unready + self.suspended + self.being_deleted
    }
}

/// The GPUs of a node, as metrics name them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gpu {
    /// Such as `nvidia.com/gpu`.
    pub resource: Name,
    /// The value of the provider's GPU label if the provider lists it; else `generic` or `not-listed`.
    pub kind: Name,
}

/// Why a group is passed over for now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BackoffStatus {
    /// When it may be tried again.
    pub until: Timestamp,
    /// `timeout`, `cloudProviderError` or the provider's own code.
    pub code: Name,
    /// What went wrong.
    pub message: String,
}

/// The state of one group, before this decision's actions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GroupStatus {
    /// Its id.
    pub id: Name,
    /// Its smallest size.
    pub min: u32,
    /// Its largest size.
    pub max: u32,
    /// Its target, with our calls under way taken as done.
    pub target: u32,
    /// Its nodes and machines.
    pub counts: NodeCounts,
    /// The nodes that are expected and not yet ready. A scale-up is in progress while there are any.
    pub upcoming: u32,
    /// Its unneeded nodes.
    pub unneeded: u32,
    /// Whether it can be read and few enough of its nodes are unready.
    pub healthy: bool,
    /// Why it cannot be read.
    pub error: Option<String>,
    /// Its back-off, while that lasts.
    pub backoff: Option<BackoffStatus>,
    /// What is paused for it.
    pub pause: PauseLevel,
    /// The price of one node.
    pub price: Option<Price>,
    /// The GPUs of its nodes.
    pub gpu: Option<Gpu>,
}

/// The state of the cluster, before this decision's actions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterStatus {
    /// Whether few enough nodes are unready.
    pub healthy: bool,
    /// All nodes, managed or not, and all machines.
    pub counts: NodeCounts,
    /// The cores of the nodes that are not being deleted.
    pub cores: i64,
    /// Their bytes of memory.
    pub memory: i64,
    /// What is paused for every group.
    pub pause: PauseLevel,
    /// The groups, in order of id.
    pub groups: Vec<GroupStatus>,
}
