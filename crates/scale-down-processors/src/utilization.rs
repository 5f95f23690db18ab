//! How much of a node its pods have requested.

use std::sync::Arc;

use core_types::{GroupOptions, Name, Node, Phase, Pod, Resources, Timestamp};
use serde::{Deserialize, Serialize};

/// What counts towards a node's utilisation.
#[derive(Clone, Copy, Debug, Default)]
pub struct UtilizationSettings<'a> {
    /// Whether DaemonSet pods make the node smaller instead of fuller.
    pub ignore_daemon_sets: bool,
    /// The same for static pods.
    pub ignore_mirror_pods: bool,
    /// The provider's label for GPU nodes; empty if there is none.
    pub gpu_label: &'a str,
}

/// The node has none of this resource to allocate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it has no allocatable {0}")]
pub struct UtilizationError(&'static str);

/// The shares of a node that are requested, where 1 is all of it. They are always finite.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Utilization {
    /// Of its CPU.
    pub cpu: f64,
    /// Of its memory.
    pub memory: f64,
    /// Of its GPUs, on a GPU node.
    pub gpu: Option<f64>,
    /// The resource that decides: the GPU on a GPU node, otherwise the fuller of CPU and memory.
    pub resource: Name,
    /// The share of that resource.
    pub value: f64,
}

impl Utilization {
    /// The utilisation of `node`, on which `pods` run. Those that should have ended by `now` do not count.
    pub fn of<'p>(
        node: &Node,
        pods: impl IntoIterator<Item = &'p Arc<Pod>>,
        settings: UtilizationSettings<'_>,
        now: Timestamp,
    ) -> Result<Self, UtilizationError> {
        let gpus = node.allocatable_gpus();
        let (mut counted, mut ignored) = ([0_i64; 3], [0_i64; 3]);
        for pod in pods.into_iter().filter(|pod| pod.phase != Phase::Finished) {
            let shape = &pod.shape;
            let sums = if settings.ignore_daemon_sets && shape.daemon_set || settings.ignore_mirror_pods && shape.mirror
            {
                &mut ignored
            } else if pod.is_long_terminating(now) {
                continue;
            } else {
                &mut counted
            };
            for (sum, amount) in sums.iter_mut().zip(amounts(&shape.requests, gpus)) {
                *sum = sum.saturating_add(amount);
            }
        }
        Self::of_sums(node, counted, ignored, settings.gpu_label)
    }

    /// The same where every pod counts, from the sum of their requests.
    pub fn of_requests(node: &Node, requests: &Resources, gpu_label: &str) -> Result<Self, UtilizationError> {
        Self::of_sums(node, amounts(requests, node.allocatable_gpus()), [0; 3], gpu_label)
    }

    fn of_sums(node: &Node, counted: [i64; 3], ignored: [i64; 3], gpu_label: &str) -> Result<Self, UtilizationError> {
        let gpus = node.allocatable_gpus();
        let allocatable = amounts(&node.allocatable, gpus);
        let [cpu, memory, gpu] = std::array::from_fn(|i| share(counted[i], allocatable[i].saturating_sub(ignored[i])));

        if gpus.is_some() || node.labels.contains(gpu_label) {
            let resource = gpus.map_or("gpu", |(name, _)| name).into();
            return Ok(Self { cpu, memory, gpu: Some(gpu), resource, value: gpu });
        }
        if node.allocatable.cpu <= 0 {
            return Err(UtilizationError("cpu"));
        }
        if node.allocatable.memory <= 0 {
            return Err(UtilizationError("memory"));
        }
        let (resource, value) = if cpu > memory { ("cpu", cpu) } else { ("memory", memory) };
        Ok(Self { cpu, memory, gpu: None, resource: resource.into(), value })
    }

    /// The one of a group's two thresholds that applies to this node.
    pub fn threshold(&self, options: &GroupOptions) -> f64 {
        if self.gpu.is_some() { options.gpu_utilization_threshold } else { options.utilization_threshold }
    }

    /// Whether the node is used little enough to be removed.
    pub fn is_low(&self, options: &GroupOptions) -> bool {
        self.value <= self.threshold(options)
    }
}

/// Of CPU, memory and the node's kind of GPU.
fn amounts(resources: &Resources, gpus: Option<(&str, i64)>) -> [i64; 3] {
    [resources.cpu, resources.memory, gpus.map_or(0, |(name, _)| resources.get(name))]
}

/// Where ignored pods leave no room, any other request fills the node.
fn share(requested: i64, room: i64) -> f64 {
    match (requested, room) {
        (..=0, _) => 0.0,
        (_, ..=0) => 1.0,
        _ => requested as f64 / room as f64,
    }
}
