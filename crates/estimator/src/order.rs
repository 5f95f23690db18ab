use std::cmp::Reverse;

use core_types::{NodeGroup, Pod, PodGroup, Template};

/// Decides the order in which an estimate places pods.
pub trait EstimationPodOrderer: Send {
    /// Sorts `pods` for new nodes of `group`.
    fn order(&self, pods: &mut [PodGroup], template: &Template, group: &NodeGroup);
}

/// Sorts by the share of a node's CPU plus the share of its memory that a pod takes. Equals keep their order.
#[derive(Clone, Copy, Debug, Default)]
pub struct LargestFirst;

impl EstimationPodOrderer for LargestFirst {
    fn order(&self, pods: &mut [PodGroup], template: &Template, _: &NodeGroup) {
        pods.sort_by_cached_key(|group| Reverse(share_of_node(group.sample(), template)));
    }
}

/// A key that grows with the sum of the pod's shares of CPU and memory.
pub(crate) fn share_of_node(pod: &Pod, template: &Template) -> u64 {
    let share = |part: i64, all: i64| if all > 0 { part.max(0) as f64 / all as f64 } else { 0.0 };
    let (requests, all) = (&pod.shape.requests, &template.node.allocatable);
    // The bits of numbers that are not negative sort as the numbers do.
    (share(requests.cpu, all.cpu) + share(requests.memory, all.memory)).to_bits()
}
