//! The result of a simulation, as data.

use core_types::Name;
use serde::Serialize;

/// Everything that one simulation measured. Times are in seconds since the scenario's start.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    /// The totals.
    pub summary: Summary,
    /// The totals of each group.
    pub groups: Vec<GroupTotals>,
    /// What the checker objected to. Anything here is a fault in the autoscaler.
    pub findings: Vec<String>,
    /// What happened, in order.
    pub journal: Vec<JournalEntry>,
    /// The cluster at even intervals.
    pub samples: Vec<Sample>,
}

/// The totals of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// What the groups' machines cost from launch to end, unless one had no price.
    pub cost: Option<f64>,
    /// The hours of those machines.
    pub node_hours: f64,
    /// The most of them at once.
    pub peak_nodes: u32,
    /// Requested over allocatable CPU, over the whole run.
    pub cpu_utilization: f64,
    /// The same for memory.
    pub memory_utilization: f64,
    /// The pods that were created, DaemonSet pods aside.
    pub pods: usize,
    /// How long those waited that found no node at once.
    pub waits: Waits,
    /// The pods still without a node at the end.
    pub pending_at_end: usize,
    /// The pods that the autoscaler evicted, DaemonSet pods aside.
    pub evictions: u64,
    /// The nodes that it asked for.
    pub nodes_added: u32,
    /// The nodes that it removed.
    pub nodes_removed: u32,
    /// The plans that it made, each of which was checked.
    pub plans: u64,
}

/// The time from a pod's creation until it had a node, or was deleted, or the run ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Waits {
    pub pods: usize,
    pub median_seconds: f64,
    pub p95_seconds: f64,
    pub longest_seconds: f64,
    pub total_seconds: f64,
}

/// The totals of one group, as in [`Summary`].
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct GroupTotals {
    pub name: Name,
    pub cost: Option<f64>,
    pub node_hours: f64,
    pub peak_nodes: u32,
}

/// The cluster at one time.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Sample {
    pub at: f64,
    /// The machines of each group, in the order of [`Run::groups`].
    pub nodes: Vec<u32>,
    pub requested_cores: f64,
    pub allocatable_cores: f64,
    pub requested_gib: f64,
    pub allocatable_gib: f64,
    /// The most pods that waited at once since the last sample.
    pub pending: usize,
    /// The price of an hour of the machines that have one.
    pub hourly_cost: f64,
}

/// Something that happened.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct JournalEntry {
    /// When, in whole seconds.
    pub at: u64,
    /// What kind of thing.
    pub topic: Topic,
    /// What.
    pub what: String,
    /// Why; may be empty.
    pub why: String,
}

/// What a [`JournalEntry`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Topic {
    /// The scenario's timeline, or an injected fault.
    Scenario,
    /// Nodes are added.
    Add,
    /// A node is removed.
    Remove,
    /// Nodes are replaced with cheaper ones.
    Replace,
    /// Something failed, or pods cannot be helped.
    Trouble,
}
