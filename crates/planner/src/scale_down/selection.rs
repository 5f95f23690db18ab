//! Picks, from the unneeded nodes, those whose removal starts now.

use std::collections::BTreeMap;
use std::time::Duration;

use core_types::{Machine, Name, Unremovable, UnremovableReason as Reason, format_duration};
use hashbrown::HashMap;
use scale_down_processors::CompositeScaleDownSetProcessor;
use scheduling::Snapshot;

use super::{Ground, Removable, Survey, Timers};
use crate::removal::Doomed;
use crate::{Removal, RemovalCause};

/// Nodes that go together, with their group's machines that have no node if it goes whole.
pub(crate) type Batch = (Vec<Doomed>, Vec<Machine>);

/// The removals to start. Every other unneeded node gets its reason in `survey`.
///
/// `snapshot` is the cluster as it is, and `hold` is why nothing may start now, if so.
pub(crate) fn select(
    survey: &mut Survey<'_>,
    (snapshot, ground): (&Snapshot, Ground<'_>),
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
        selection = processor.select(ground.candidates(members.into_iter(), snapshot, timers), ground.now.time());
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
    let mut batches = Vec::new();
    for nodes in whole_groups.into_values().chain(singles.into_iter().map(|single| vec![single])) {
        if slots.take(&nodes) {
            let doomed = nodes.iter().map(|removable| doom(removable, survey)).collect();
            batches.push((doomed, nodes[0].node.group.strays.clone()));
        } else {
            staying
                .extend(nodes.iter().map(|it| Unremovable::new(it.name(), Reason::NodeGroupMaxDeletionCountReached)));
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
        return Some((
            reason,
            format!("it has been unneeded since {}, and goes after {}", removable.since, format_duration(time)),
        ));
    }
    if let Some(pod) = removable.drain.on_completion_pods.first() {
        return Some((Reason::BlockedByOnCompletionPod, format!("pod {} must first run to its end", pod.key())));
    }
    let cooldown = ground.cooldowns.of_cluster(ground.now).filter(|_| !is_urgent);
    let detail = match (hold, cooldown) {
        (Some(hold), _) => hold.into(),
        (_, Some(until)) => format!("scale-down is in cooldown until {until}"),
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
    fn take(&mut self, nodes: &[&Removable<'_>]) -> bool {
        let drains = nodes.iter().filter(|removable| removable.is_drain()).count();
        let has_room = self.removals > 0 && (drains == 0 || self.drains > 0);
        if has_room {
            self.removals = self.removals.saturating_sub(nodes.len());
            self.drains = self.drains.saturating_sub(drains);
        }
        has_room
    }
}

fn doom(removable: &Removable<'_>, survey: &Survey<'_>) -> Doomed {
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
        moves: drain.pods_to_move.iter().filter_map(|pod| Some((pod.key(), survey.room_of(pod)?.clone()))).collect(),
        price: node.group.spec.price,
        gpu: node.group.status.gpu.clone(),
    };
    let known_pods = drain.pods_to_move.iter().chain(&drain.daemon_set_pods).map(|pod| pod.uid.clone()).collect();
    Doomed { node: node.member.node.clone(), removal, known_pods }
}
