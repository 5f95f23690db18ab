use std::fmt;

use core_types::{Name, NamespacedName, Node};
use serde::Serialize;

use crate::{Bounds, Limits};

/// Something that a plan must not do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize)]
#[allow(missing_docs)]
pub enum Finding {
    #[error("pod {pod} does not fit node {node}: {why}")]
    DoesNotFit { pod: NamespacedName, node: Name, why: String },
    #[error("the pods planned on the new nodes of {group} do not fit them: {why}")]
    DoNotFitNewNodes { group: Name, why: String },
    #[error("node {node} is removed with no place for pod {pod}")]
    Stranded { pod: NamespacedName, node: Name },
    #[error("node {node} is removed although its pod {pod} is protected: {why}")]
    ProtectedPod { pod: NamespacedName, node: Name, why: &'static str },
    #[error("node {node} is removed although {why}")]
    ProtectedNode { node: Name, why: &'static str },
    #[error("group {group} grows although {why}")]
    MayNotGrow { group: Name, why: &'static str },
    #[error("the budget {budget} allows {allowed} disruptions, and the drains need {needed}")]
    OverBudget { budget: NamespacedName, allowed: u32, needed: u32 },
    #[error("group {group} would have {size} nodes, outside its bounds of {min} to {max}")]
    OutOfBounds { group: Name, size: u32, min: u32, max: u32 },
    #[error("the cluster would have {amount} {limit}, past its limit of {bound}")]
    PastLimit { limit: Limit, amount: i64, bound: i64 },
    #[error("the zero-or-max group {group} would be neither empty nor full")]
    SplitGroup { group: Name },
    #[error("group {group} is asked for {asked} nodes, where the plan explains {planned}")]
    Unexplained { group: Name, asked: u32, planned: u32 },
}

/// What a bound on the whole cluster counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub enum Limit {
    Nodes,
    Cores,
    Memory,
    /// GPUs of this type.
    Gpus(Name),
}

impl Limit {
    /// Every bound that `limits` sets.
    pub fn all(limits: &Limits) -> Vec<(Self, Bounds)> {
        let nodes = Bounds { min: 0, max: if limits.max_nodes == 0 { i64::MAX } else { limits.max_nodes.into() } };
        let gpus = limits.gpus.iter().map(|(kind, bounds)| (Self::Gpus(kind.clone()), *bounds));
        [(Self::Nodes, nodes), (Self::Cores, limits.cores), (Self::Memory, limits.memory)]
            .into_iter()
            .chain(gpus)
            .collect()
    }

    /// How much `nodes` count towards it. `gpu_label` is the provider's.
    pub fn total<'n>(&self, nodes: impl IntoIterator<Item = &'n Node>, gpu_label: &str) -> i64 {
        let amount = |node: &Node| match self {
            Self::Nodes => 1,
            _ if node.labels.has("type", "virtual-kubelet") => 0,
            Self::Cores => node.capacity.cpu / 1000,
            Self::Memory => node.capacity.memory,
            Self::Gpus(kind) if node.labels.has(gpu_label, kind) => {
                node.allocatable_gpus().map_or(0, |(_, count)| count)
            }
            Self::Gpus(_) => 0,
        };
        nodes.into_iter().map(amount).fold(0, i64::saturating_add)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nodes => f.write_str("nodes"),
            Self::Cores => f.write_str("cores"),
            Self::Memory => f.write_str("bytes of memory"),
            Self::Gpus(kind) => write!(f, "GPUs of type {kind}"),
        }
    }
}
