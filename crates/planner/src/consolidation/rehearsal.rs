use std::sync::Arc;

use core_types::{Name, PodGroup, Template};
use hashbrown::HashSet;
use scheduling::{Scheduler, Snapshot};

const ORDERS: u64 = 4;

/// Whether the scheduler, by its own scores, would find all of `pods` a node once these new ones have joined, and
/// never a `forbidden` one.
///
/// A pod that it stranded would need another node, which could undo the saving and start the churn over.
/// Evicted pods come back in no known order, so several are tried: the smallest first, the largest, and by chance.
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
    let mut order: Vec<_> = pods.iter().flat_map(|group| group.iter()).collect();
    (0..ORDERS).all(|seed| {
        match seed {
            0 | 1 => order.reverse(),
            _ => fastrand::Rng::with_seed(seed).shuffle(&mut order),
        }
        let (mut trial, mut scheduler) = (joined.fork(), Scheduler::new(seed));
        order.iter().all(|pod| {
            let node = scheduler.choose(&mut trial, pod).filter(|node| !forbidden.contains(node));
            node.map(|node| trial.add_pod(Arc::clone(pod), &node)).is_some()
        })
    })
}
