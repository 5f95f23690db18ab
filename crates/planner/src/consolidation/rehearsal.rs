use std::sync::Arc;

use core_types::{Name, PodGroup, Template};
use hashbrown::HashSet;
use scheduling::{Scheduler, Snapshot};

/// Whether the scheduler, by its own scores, would find all of `pods` a node once these new ones have joined, and
/// never a `forbidden` one.
///
/// A pod that it stranded would need another node, which could undo the saving and start the churn over.
/// Evicted pods come back in no known order, so both the largest and the smallest are tried first.
pub(super) fn scheduler_finds_room(
    snapshot: &mut Snapshot,
    new_nodes: &[Arc<Template>],
    pods: &[PodGroup],
    forbidden: &HashSet<Name>,
) -> bool {
    let mut joined = snapshot.fork();
    for (number, template) in new_nodes.iter().enumerate() {
        joined.add_from_template(template, format!("~replacement-{number}").into());
    }
    let largest_first: Vec<_> = pods.iter().flat_map(|group| group.iter()).collect();
    let smallest_first = largest_first.iter().rev().copied().collect();
    [smallest_first, largest_first].into_iter().zip(0..).all(|(order, seed): (Vec<_>, _)| {
        let (mut trial, mut scheduler) = (joined.fork(), Scheduler::new(seed));
        order.into_iter().all(|pod| {
            let node = scheduler.choose(&mut trial, pod).filter(|node| !forbidden.contains(node));
            node.map(|node| trial.add_pod(pod.clone(), &node)).is_some()
        })
    })
}
