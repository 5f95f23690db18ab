//! Picks, from the unneeded nodes, those whose removal starts now.

use std::collections::BTreeMap;
use std::time::Duration;

use core_types::{Machine, Name, NamespacedName, Unremovable, UnremovableReason as Reason, format_duration};
use hashbrown::{HashMap, HashSet};
use scale_down_processors::CompositeScaleDownSetProcessor;
use scheduling::{Placer, Snapshot};

use super::{Ground, Removable, Survey, Timers, vacate};
use crate::removal::Doomed;
use crate::{Removal, RemovalCause};

/// Nodes that go together, with their group's machines that have no node if it goes whole.
pub(crate) type Batch = (Vec<Doomed>, Vec<Machine>);

/// The removals to start. Every other unneeded node gets its reason in `survey`.
///
/// `snapshot` is the cluster as it is, and `hold` is why nothing may start now, if so.
pub(crate) fn select(
    survey: &mut Survey<'_>,
    (snapshot, ground): (&mut Snapshot, Ground<'_>),
    timers: &Timers,
    processor: &mut CompositeScaleDownSetProcessor,
    hold: Option<&str>,
) -> Vec<Batch> {
    let (mut due, mut staying) = (HashMap::new(), Vec::new());
    let allows_drains = ground.settings.allows_drains(ground.now);
    let mut members = Vec::new();
    for removable in &survey.removable {
        match delay(removable, ground, hold, allows_drains) {
            Some((reason, detail)) => staying.push(Unremovable::new(removable.name(), reason).because(detail)),
            None => {
                members.push(removable.node.member);
                due.insert(removable.name(), removable);
            }
        }
    }
    let mut selection = Default::default();
    if !members.is_empty() {
        selection = processor.select(ground.candidates(members.into_iter(), snapshot, timers), ground.now.date());
    }
    staying.extend(selection.unremovable);

    let (mut whole_groups, mut singles): (BTreeMap<&Name, Vec<&Removable<'_>>>, Vec<_>) = Default::default();
    for removable in selection.accepted.iter().filter_map(|candidate| due.get(&candidate.node.name).copied()) {
        match &removable.node.group.spec {
            group if group.options.zero_or_max => whole_groups.entry(&group.id).or_default().push(removable),
            _ => singles.push(removable),
        }
    }
    singles.sort_by_key(|removable| (removable.is_drain(), removable.drain.risky));

    let mut slots = Slots::left(ground);
    let (mut batches, mut started) = (Vec::new(), snapshot.fork());
    for nodes in whole_groups.into_values().chain(singles.into_iter().map(|single| vec![single])) {
        if !slots.have_room_for(&nodes) {
            staying
                .extend(nodes.iter().map(|it| Unremovable::new(it.name(), Reason::NodeGroupMaxDeletionCountReached)));
            continue;
        }
        let mut attempt = started.fork();
        let doomed = nodes.iter().map(|removable| Ok(doom(removable, moves(&mut attempt, removable, survey, ground)?)));
        match doomed.collect::<Result<_, NamespacedName>>() {
            Ok(doomed) => {
                attempt.commit();
                slots.take(&nodes);
                batches.push((doomed, nodes[0].node.group.strays.clone()));
            }
            Err(pod) => {
                let detail = format!("pod {pod} has room only once other unneeded nodes have gone");
                staying.extend(
                    nodes.iter().map(|it| Unremovable::new(it.name(), Reason::NoPlaceToMovePods).because(&*detail)),
                );
            }
        }
    }
    drop(due);
    survey.unremovable.extend(staying);
    batches
}

impl Removable<'_> {
    pub(crate) fn name(&self) -> &Name {
        &self.node.member.node.name
    }

    fn is_drain(&self) -> bool {
        !self.drain.pods_to_move.is_empty()
    }
}

/// Why an unneeded node is not due yet.
fn delay(
    removable: &Removable<'_>,
    ground: Ground<'_>,
    hold: Option<&str>,
    allows_drains: bool,
) -> Option<(Reason, String)> {
    let (member, group) = (removable.node.member, removable.node.group);
    let (time, reason) = match member.state.is_ready() {
        true => (group.spec.options.unneeded_time, Reason::NotUnneededLongEnough),
        false => (group.spec.options.unready_time, Reason::NotUnreadyLongEnough),
    };
    // A replaced node has served its time as a candidate, and a broken group is of no use however long it is kept.
    let is_urgent = removable.replaced || group.broken;
    if !is_urgent && !time.is_zero() && !ground.now.waited(removable.since + time + Duration::from_nanos(1)) {
        let since = ground.now.date_of(removable.since);
        return Some((reason, format!("it has been unneeded since {since}, and goes after {}", format_duration(time))));
    }
    if let Some(pod) = removable.drain.on_completion_pods.first() {
        return Some((Reason::BlockedByOnCompletionPod, format!("pod {} must first run to its end", pod.key())));
    }
    let cooldown = ground.cooldowns.of_cluster(ground.now).filter(|_| !is_urgent);
    let detail = match (hold, cooldown) {
        (Some(hold), _) => hold.into(),
        (_, Some(until)) => format!("scale-down is in cooldown until {}", ground.now.date_of(until)),
        _ if removable.is_drain() && !allows_drains => "no disruption window is open".into(),
        _ => return None,
    };
    Some((Reason::NotUnneededOtherReason, detail))
}

/// How many more removals, and drains among them, may run at once.
struct Slots {
    removals: usize,
    drains: usize,
}

impl Slots {
    fn left(Ground { settings, removals, .. }: Ground<'_>) -> Self {
        if settings.ignore_waits {
            return Self { removals: usize::MAX, drains: usize::MAX };
        }
        let draining = removals.nodes().filter(|doomed| doomed.is_drain()).count();
        Self {
            removals: (settings.scale_down.max_parallelism as usize).saturating_sub(removals.nodes().count()),
            drains: (settings.scale_down.max_drain_parallelism as usize).saturating_sub(draining),
        }
    }

    /// A whole group needs only one free slot, or a large one could never go.
    fn have_room_for(&self, nodes: &[&Removable<'_>]) -> bool {
        self.removals > 0 && (self.drains > 0 || !nodes.iter().any(|removable| removable.is_drain()))
    }

    fn take(&mut self, nodes: &[&Removable<'_>]) {
        self.removals = self.removals.saturating_sub(nodes.len());
        self.drains = self.drains.saturating_sub(nodes.iter().filter(|removable| removable.is_drain()).count());
    }
}

/// Where the node's pods have room now, or one that has none.
///
/// The survey took every unneeded node as gone. Those that are still here may repel a pod, or hold its spread down.
fn moves(
    snapshot: &mut Snapshot,
    removable: &Removable<'_>,
    survey: &Survey<'_>,
    ground: Ground<'_>,
) -> Result<Vec<(NamespacedName, Name)>, NamespacedName> {
    let mut pods: Vec<_> = removable.drain.pods_to_move.iter().collect();
    if pods.is_empty() || ground.settings.ignore_waits {
        return Ok(pods.into_iter().filter_map(|pod| Some((pod.key(), survey.room_of(pod)?.clone()))).collect());
    }
    vacate(snapshot, &removable.node.member.node, &removable.drain.pods_to_move);
    let mut moves = Vec::new();
    let mut placer = None;
    while !pods.is_empty() {
        let left = pods.len();
        pods.retain(|pod| {
            let room = survey.room_of(pod).filter(|room| ground.seat_as_planned(snapshot, pod, room));
            moves.extend(room.map(|room| (pod.key(), room.clone())));
            room.is_none()
        });
        if pods.len() == left {
            let placer = placer.get_or_insert_with(|| {
                let unneeded: HashSet<&Name> = survey.removable.iter().map(Removable::name).collect();
                Placer::new(snapshot, survey.destinations.iter().filter(|name| !unneeded.contains(name)).cloned())
            });
            let pod = pods.remove(0);
            moves.push((pod.key(), placer.place(snapshot, pod).ok_or_else(|| pod.key())?));
        }
    }
    Ok(moves)
}

fn doom(removable: &Removable<'_>, moves: Vec<(NamespacedName, Name)>) -> Doomed {
    let Removable { node, drain, .. } = removable;
    let cause = match () {
        () if removable.replaced => RemovalCause::Replaced,
        () if !node.member.state.is_ready() => RemovalCause::Unready,
        () if removable.is_drain() => RemovalCause::Underutilized,
        () => RemovalCause::Empty,
    };
    let removal = Removal {
        node: removable.name().clone(),
        group: node.group.spec.id.clone(),
        cause,
        utilization: node.utilization.clone(),
        moves,
        price: node.group.spec.price,
        gpu: node.group.status.gpu.clone(),
    };
    let known_pods = drain.pods_to_move.iter().chain(&drain.daemon_set_pods).map(|pod| pod.uid.clone()).collect();
    Doomed { node: node.member.node.clone(), removal, known_pods }
}
