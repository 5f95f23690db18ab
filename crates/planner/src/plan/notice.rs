use std::fmt;
use std::time::Duration;

use core_types::{BlockingPod, InstanceError, Machine, Name, NamespacedName, Warning, format_duration};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Increase, Removal, Replacement};

/// How a group failed to deliver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ScaleUpFailure {
    /// The provider did not accept the request.
    Call(String),
    /// The provider could not make the machines.
    Machines(InstanceError),
    /// The nodes were not ready within this time.
    TimedOut(Duration),
}

impl ScaleUpFailure {
    /// The code that metrics and the status give.
    pub fn code(&self) -> &str {
        match self {
            Self::Call(_) => "cloudProviderError",
            Self::Machines(error) => &error.code,
            Self::TimedOut(_) => "timeout",
        }
    }
}

impl fmt::Display for ScaleUpFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call(error) => f.write_str(error),
            Self::Machines(error) => write!(f, "{}: {}", error.code, error.message),
            Self::TimedOut(after) => write!(f, "the nodes were not ready within {}", format_duration(*after)),
        }
    }
}

/// Why a removal was given up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Abandonment {
    /// The node could not be tainted.
    Marking(String),
    /// Its pods could not be read.
    Reading(String),
    /// The last check found a pod that may not be evicted.
    Blocked(BlockingPod),
    /// This pod arrived after the decision.
    NewPod(NamespacedName),
    /// This pod no longer has room elsewhere.
    NoRoom(NamespacedName),
    /// This pod's eviction was refused for too long, at last with this error.
    Eviction(NamespacedName, String),
    /// This pod did not end in time.
    Lingering(NamespacedName),
    /// The provider did not delete the machine.
    Deletion(String),
    /// Something else calls it off, such as a pause or an annotation.
    CalledOff(String),
}

impl fmt::Display for Abandonment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Marking(error) => write!(f, "it could not be tainted: {error}"),
            Self::Reading(error) => write!(f, "its pods could not be read: {error}"),
            Self::Blocked(pod) => pod.fmt(f),
            Self::NewPod(pod) => write!(f, "pod {pod} has arrived since the decision"),
            Self::NoRoom(pod) => write!(f, "pod {pod} no longer has room elsewhere"),
            Self::Eviction(pod, error) => write!(f, "pod {pod} could not be evicted: {error}"),
            Self::Lingering(pod) => write!(f, "pod {pod} did not end in time"),
            Self::Deletion(error) => write!(f, "the provider did not delete it: {error}"),
            Self::CalledOff(why) => f.write_str(why),
        }
    }
}

/// Something that has happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Notice {
    /// The provider accepted an increase.
    ScaledUp(Increase),
    /// So many nodes will not come, and the group is backed off.
    ScaleUpFailed { group: Name, count: u32, failure: ScaleUpFailure },
    /// Demand that no machine met was withdrawn, or with an error could not be.
    Withdrawn { group: Name, count: u32, error: Option<String> },
    /// Machines that never became nodes were deleted, or with an error could not be.
    MachinesDeleted { group: Name, machines: Vec<Machine>, error: Option<String> },
    /// So many of a group's running machines match no node that the ids must differ in form. None is deleted.
    IdMismatch { group: Name, unmatched: u32, running: u32 },
    /// A machine still runs although its node is gone. It is not deleted.
    Orphaned { group: Name, machine: Name },
    /// A node has been given the deletion taint.
    Marked(Removal),
    /// A pod was evicted, or with an error will not be.
    Evicted { pod: NamespacedName, uid: Name, error: Option<String> },
    /// The provider has deleted a node's machine.
    Removed(Removal),
    /// A node stays after all.
    Abandoned { removal: Removal, cause: Abandonment },
    /// A node's deletion taint was removed, or with an error could not be.
    Unmarked { node: Name, error: Option<String> },
    /// A replacement has begun.
    Replacing(Replacement),
    /// All of a replacement's old nodes are gone.
    Replaced(Replacement),
    /// A replacement was given up, for this reason.
    NotReplaced { replacement: Replacement, cause: String },
    /// A processor or a ConfigMap is at fault.
    Warning(Warning),
}

impl Notice {
    /// Whether another decision could now get further than the last.
    pub fn opens_the_way(&self) -> bool {
        matches!(self, Self::ScaledUp(_) | Self::ScaleUpFailed { .. } | Self::Removed(_) | Self::Abandoned { .. })
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids = |machines: &[Machine]| machines.iter().map(Machine::id).join(", ");
        match self {
            Self::ScaledUp(Increase { group, from, to, .. }) => write!(f, "group {group} grows from {from} to {to}"),
            Self::ScaleUpFailed { group, count, failure } => {
                write!(f, "group {group} failed to add {count} nodes and is backed off: {failure}")
            }
            Self::Withdrawn { group, count, error: None } => write!(f, "withdrew {count} unmet nodes from {group}"),
            Self::Withdrawn { group, count, error: Some(error) } => {
                write!(f, "could not withdraw {count} unmet nodes from {group}: {error}")
            }
            Self::MachinesDeleted { group, machines, error: None } => {
                write!(f, "deleted machines of {group} that never became nodes: {}", ids(machines))
            }
            Self::MachinesDeleted { group, machines, error: Some(error) } => {
                write!(f, "could not delete machines of {group} that never became nodes ({}): {error}", ids(machines))
            }
            Self::IdMismatch { group, unmatched, running } => write!(
                f,
                "{unmatched} of the {running} running machines of {group} match no node's spec.providerID; \
                 the ids may differ in form, so none is deleted as unregistered"
            ),
            Self::Orphaned { group, machine } => {
                write!(f, "machine {machine} of {group} has lost its node; it is left for you to delete")
            }
            Self::Marked(removal) => write!(f, "removing {} node {}", removal.cause, removal.node),
            Self::Evicted { pod, error: None, .. } => write!(f, "evicted pod {pod}"),
            Self::Evicted { pod, error: Some(error), .. } => write!(f, "could not evict pod {pod}: {error}"),
            Self::Removed(removal) => write!(f, "removed {} node {}", removal.cause, removal.node),
            Self::Abandoned { removal, cause } => write!(f, "node {} stays after all: {cause}", removal.node),
            Self::Unmarked { node, error: None } => write!(f, "removed the deletion taint from node {node}"),
            Self::Unmarked { node, error: Some(error) } => {
                write!(f, "could not remove the deletion taint from node {node}: {error}")
            }
            Self::Replacing(replacement) => write!(f, "replacing {replacement}"),
            Self::Replaced(replacement) => write!(f, "replaced {replacement}"),
            Self::NotReplaced { replacement, cause } => write!(f, "gave up replacing {replacement}: {cause}"),
            Self::Warning(warning) => f.write_str(&warning.message),
        }
    }
}
