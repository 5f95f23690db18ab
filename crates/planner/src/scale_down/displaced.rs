//! Holds room for the pods that removals under way have yet to rehouse.

use std::sync::Arc;

use core_types::{Name, NamespacedName, Pod};
use scheduling::{Placer, Snapshot};

use super::Ground;
use crate::removal::Doomed;

impl<'a> Ground<'a> {
    /// The pods that a removal has still to evict, each with its node and the one where it had room.
    fn moves(self) -> impl Iterator<Item = (&'a Arc<Pod>, &'a Doomed, &'a Name)> {
        self.removals.undeleted().flat_map(move |doomed| {
            doomed.removal.moves.iter().filter_map(move |(key, room)| {
                let pod = self.inventory.pods.get(key)?;
                (pod.deleted.is_none() && pod.node.as_ref() == Some(&doomed.node.name)).then_some((pod, doomed, room))
            })
        })
    }

    pub(super) fn displaced(self) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.moves().map(|(pod, ..)| pod)
    }
}

/// Seats the pods of draining nodes, and evicted pods whose replacements have not appeared.
///
/// Returns each draining node that has a pod with no room left, with that pod. Its removal should stop.
pub(crate) fn seat_displaced(snapshot: &mut Snapshot, ground: Ground<'_>) -> Vec<(Name, NamespacedName)> {
    let moves: Vec<_> = ground.moves().collect();
    for (pod, doomed, _) in &moves {
        snapshot.remove_pod(pod, &doomed.node.name);
    }
    let evicted = ground.removals.reservations.unreplaced(&ground.inventory.pods);
    let mut homeless: Vec<(&Arc<Pod>, Option<&Name>, Option<&Doomed>)> = Vec::new();
    for (pod, room) in evicted {
        // Its replacement need not keep away from what is left of it, unless that takes room on a node that stays.
        if let Some((known, node)) =
            ground.inventory.pods.get(&pod.key()).filter(|it| it.uid == pod.uid).zip(pod.node.as_ref())
            && !ground.fleet.member(node).is_some_and(|member| ground.is_destination(member))
        {
            snapshot.remove_pod(known, node);
        }
        homeless.push((pod, room.as_ref(), None));
    }
    homeless.extend(moves.into_iter().map(|(pod, doomed, room)| (pod, Some(room), Some(doomed))));

    homeless.retain(|(pod, room, _)| !room.is_some_and(|room| ground.seat_as_planned(snapshot, pod, room)));
    if homeless.is_empty() {
        return Vec::new();
    }
    let destinations = ground.fleet.members.iter().filter(|member| ground.is_destination(member));
    let mut placer = Placer::new(snapshot, destinations.map(|member| member.node.name.clone()));
    let stranded = homeless.into_iter().filter(|(pod, ..)| placer.place(snapshot, pod).is_none());
    stranded.filter_map(|(pod, _, doomed)| Some((doomed?.node.name.clone(), pod.key()))).collect()
}
