use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Name, Node, Pod, Price, Resources};

/// The settings that a node group may have its own values for. The defaults are those of the flags.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupOptions {
    /// The share of CPU or memory requested up to which a node may be removed.
    pub utilization_threshold: f64,
    /// The same for GPUs, which alone count on a GPU node.
    pub gpu_utilization_threshold: f64,
    /// How long a ready node stays unneeded before it is removed.
    pub unneeded_time: Duration,
    /// How long an unready node stays unneeded before it is removed.
    pub unready_time: Duration,
    /// How long a requested node may take to arrive.
    pub max_provision_time: Duration,
    /// The age up to which a node that is not ready counts as starting.
    pub max_startup_time: Duration,
    /// Whether utilisation leaves DaemonSet pods out.
    pub ignore_daemon_sets_utilization: bool,
    /// Whether the group is only ever empty or at its maximum.
    pub zero_or_max: bool,
    /// Whether a zero-or-max group is kept when only some of its machines fail to start.
    pub allow_partial_scale_up: bool,
}

impl Default for GroupOptions {
    fn default() -> Self {
        Self {
            utilization_threshold: 0.5,
            gpu_utilization_threshold: 0.5,
            unneeded_time: Duration::from_mins(10),
            unready_time: Duration::from_mins(20),
            max_provision_time: Duration::from_mins(15),
            max_startup_time: Duration::from_mins(15),
            ignore_daemon_sets_utilization: false,
            zero_or_max: false,
            allow_partial_scale_up: false,
        }
    }
}

/// What a new node of a group would be like.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template {
    /// The node, ready.
    pub node: Node,
    /// The static and DaemonSet pods that it starts with.
    pub pods: Vec<Arc<Pod>>,
}

impl Template {
    /// The room left for other pods.
    pub fn free(&self) -> Resources {
        let mut free = self.node.allocatable.clone();
        for pod in &self.pods {
            free.add_pods(&pod.shape.requests, -1);
        }
        free
    }
}

impl From<Node> for Template {
    fn from(node: Node) -> Self {
        Self { node, pods: Vec::new() }
    }
}

/// Where a machine is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum InstanceState {
    /// Running, or the provider does not say.
    #[default]
    Running,
    /// Being made.
    Creating,
    /// Being removed.
    Deleting,
}

/// What went wrong with a machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstanceError {
    /// Whether the cloud is out of stock or quota.
    pub out_of_resources: bool,
    /// The provider's code.
    pub code: Name,
    /// The provider's words.
    pub message: Name,
}

/// A machine of a group, whether or not it has registered as a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance {
    /// Equal to its node's [`provider_id`](Node::provider_id).
    pub id: Name,
    /// Where it is in its life.
    pub state: InstanceState,
    /// With [`InstanceState::Creating`], this means that it will never start.
    pub error: Option<Box<InstanceError>>,
}

impl Instance {
    /// A machine that runs.
    pub fn running(id: impl Into<Name>) -> Self {
        Self { id: id.into(), ..Self::default() }
    }
}

/// A set of like machines that grows and shrinks as one, as its provider last described it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeGroup {
    /// Unique and stable.
    pub id: Name,
    /// The smallest target.
    pub min: u32,
    /// The largest target.
    pub max: u32,
    /// How many machines it should have, counting those that have not arrived.
    pub target: u32,
    /// All of its machines.
    pub instances: Vec<Instance>,
    /// A fresh node and its static pods, without DaemonSet pods. Growing from zero needs one.
    pub template: Option<Arc<Template>>,
    /// What its new nodes are declared to have, even where a present node that serves as the template has none.
    pub extra_resources: Resources,
    /// Its own options, or else the defaults.
    pub options: GroupOptions,
    /// The price of one node.
    pub price: Option<Price>,
    /// Why none of its nodes may be removed for now, such as a rollout.
    pub hold: Option<String>,
    /// Why it could not be read. Only its id can then be trusted, and it is left alone.
    pub error: Option<String>,
}

impl NodeGroup {
    /// An empty group with these bounds and the default options.
    pub fn new(id: impl Into<Name>, min: u32, max: u32) -> Self {
        Self { id: id.into(), min, max, ..Self::default() }
    }

    /// How many more nodes it may be asked for.
    pub fn headroom(&self) -> u32 {
        self.max.saturating_sub(self.target)
    }
}
