//! Why a node stays.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Name, NamespacedName};

/// The failure of a custom processor, which makes the step that it belongs to do nothing.
pub type ProcessorError = Box<dyn std::error::Error + Send + Sync>;

/// Why a node is not removed. Where Cluster Autoscaler has the reason, the name is the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum UnremovableReason {
    /// It has the `scale-down-disabled` annotation.
    ScaleDownDisabledAnnotation,
    /// It is not ready, and such nodes are not to be removed.
    ScaleDownUnreadyDisabled,
    /// It is in no managed group.
    NotAutoscaled,
    /// It is unneeded, but has not been so for long enough.
    NotUnneededLongEnough,
    /// It is unneeded and not ready, but has not been so for long enough.
    NotUnreadyLongEnough,
    /// Its group is at its minimum.
    NodeGroupMinSizeReached,
    /// As many removals as are allowed at once are under way.
    NodeGroupMaxDeletionCountReached,
    /// Its group goes whole or not at all, and another of its nodes stays.
    AtomicScaleDownFailed,
    /// The cluster would fall below its minimum of cores, memory or GPUs.
    MinimalResourceLimitExceeded,
    /// It is being removed already.
    CurrentlyBeingDeleted,
    /// Its pods request too much of it.
    NotUnderutilized,
    /// Something else, which the detail names.
    NotUnneededOtherReason,
    /// Its pods fitted nowhere else a short while ago.
    RecentlyUnremovable,
    /// One of its pods fits nowhere else.
    NoPlaceToMovePods,
    /// One of its pods may not be evicted.
    BlockedByPod,
    /// It, or its group, could not be judged.
    UnexpectedError,
    /// One of its pods must first run to its end.
    BlockedByOnCompletionPod,
}

impl fmt::Display for UnremovableReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Why a pod may not be evicted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BlockingReason {
    /// Its controller does not exist.
    ControllerNotFound,
    /// Its controller wants fewer replicas than `--min-replica-count`.
    MinReplicasReached,
    /// It has no controller of a known kind.
    NotReplicated,
    /// It is in `kube-system` and has no disruption budget.
    UnmovableKubeSystemPod,
    /// It is annotated `safe-to-evict: "false"`.
    NotSafeToEvictAnnotation,
    /// It keeps data in this volume on the node's disk.
    LocalStorageRequested(Name),
    /// This budget allows no further disruption.
    NotEnoughPdb(NamespacedName),
    /// It cannot be simulated, for this reason.
    Unsupported(Name),
    /// A custom rule forbids it, for this reason.
    Other(Name),
}

impl fmt::Display for BlockingReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ControllerNotFound => f.write_str("its controller does not exist"),
            Self::MinReplicasReached => f.write_str("its controller has fewer replicas than --min-replica-count"),
            Self::NotReplicated => f.write_str("no known controller would replace it"),
            Self::UnmovableKubeSystemPod => f.write_str("it is a kube-system pod without a disruption budget"),
            Self::NotSafeToEvictAnnotation => f.write_str("it is annotated as not safe to evict"),
            Self::LocalStorageRequested(volume) => write!(f, "its volume {volume} is on the node's disk"),
            Self::NotEnoughPdb(budget) => write!(f, "the disruption budget {budget} allows no eviction"),
            Self::Unsupported(why) => write!(f, "it cannot be simulated: {why}"),
            Self::Other(why) => f.write_str(why),
        }
    }
}

/// A pod that keeps its node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockingPod {
    /// The pod.
    pub pod: NamespacedName,
    /// Why it may not be evicted.
    pub reason: BlockingReason,
}

impl fmt::Display for BlockingPod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pod {} may not be evicted: {}", self.pod, self.reason)
    }
}

/// A node that stays, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unremovable {
    /// The node's name.
    pub node: Name,
    /// The kind of reason.
    pub reason: UnremovableReason,
    /// The pod in the way, with [`UnremovableReason::BlockedByPod`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocking_pod: Option<Box<BlockingPod>>,
    /// The particulars, in words; may be empty.
    #[serde(default)]
    pub detail: Name,
}

impl Unremovable {
    /// `node` stays for `reason`.
    pub fn new(node: impl Into<Name>, reason: UnremovableReason) -> Self {
        Self { node: node.into(), reason, blocking_pod: None, detail: Name::default() }
    }

    /// `node` stays because of one of its pods.
    pub fn blocked(node: impl Into<Name>, pod: BlockingPod) -> Self {
        let detail = pod.to_string().into();
        Self { blocking_pod: Some(Box::new(pod)), detail, ..Self::new(node, UnremovableReason::BlockedByPod) }
    }

    /// The same, with these particulars.
    pub fn because(self, detail: impl Into<Name>) -> Self {
        Self { detail: detail.into(), ..self }
    }
}
