use core_types::{NodeGroup, PodGroup, Template};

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
        let share = |part: i64, all: i64| if all > 0 { part.max(0) as f64 / all as f64 } else { 0.0 };
        let all = &template.node.allocatable;
        pods.sort_by_cached_key(|group| {
            let requests = &group.sample().shape.requests;
            // The bits of numbers that are not negative sort as the numbers do.
            std::cmp::Reverse((share(requests.cpu, all.cpu) + share(requests.memory, all.memory)).to_bits())
        });
    }
}
