use core_types::{PodGroup, Template};
use scheduling::{Scheduler, Snapshot};

/// Whether the scheduler, by its own scores, would find all of `pods` a node once these new ones have joined.
///
/// A pod that it stranded would need another node, which could undo the saving and start the churn over.
/// Evicted pods come back in no known order, so both the largest and the smallest are tried first.
pub(super) fn scheduler_finds_room<'t>(
    snapshot: &mut Snapshot,
    new_nodes: impl Iterator<Item = &'t Template>,
    pods: &[PodGroup],
    seed: u64,
) -> bool {
    let mut joined = snapshot.fork();
    for (number, template) in new_nodes.enumerate() {
        joined.add_from_template(template, format!("~replacement-{number}").into());
    }
    let largest_first: Vec<_> = pods.iter().flat_map(|group| group.iter()).collect();
    let smallest_first = largest_first.iter().rev().copied().collect();
    [smallest_first, largest_first].iter().all(|order: &Vec<_>| {
        let (mut trial, mut scheduler) = (joined.fork(), Scheduler::new(seed));
        order
            .iter()
            .all(|pod| scheduler.choose(&mut trial, pod).map(|node| trial.add_pod((*pod).clone(), &node)).is_some())
    })
}
