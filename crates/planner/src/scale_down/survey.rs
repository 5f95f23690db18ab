//! Finds the nodes that the cluster could do without, all at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use core_types::{Name, Owner, Pod, Timestamp, Unremovable, UnremovableReason as Reason, well_known};
use hashbrown::{HashMap, HashSet};
use price_expander::is_spot;
use scale_down_processors::{CompositeScaleDownNodeProcessor, Drain, Utilization};
use scheduling::Snapshot;

use super::eligibility::{tainted_at, too_full};
use super::{Evacuator, Ground, Timers};
use crate::Processors;
use crate::fleet::{Group, Member, Outages};
use crate::totals::Totals;

const IN_REPLACEMENT: &str = "it is part of a replacement";

/// A node that nothing rules out but, perhaps, its pods.
#[derive(Clone)]
pub(crate) struct Eligible<'a> {
    pub(crate) member: &'a Member,
    pub(crate) group: &'a Group,
    pub(crate) utilization: Utilization,
}

/// An unneeded node.
pub(crate) struct Removable<'a> {
    pub(crate) node: Eligible<'a>,
    pub(crate) drain: Drain,
    pub(crate) since: Timestamp,
    /// Whether a replacement has been bought for it.
    pub(crate) replaced: bool,
}

#[derive(Default)]
pub(crate) struct Survey<'a> {
    /// The first to remove first.
    pub(crate) removable: Vec<Removable<'a>>,
    pub(crate) unremovable: Vec<Unremovable>,
    /// The nodes that stay only because they are in use, which a cheaper set might replace.
    pub(crate) in_use: Vec<Eligible<'a>>,
    /// The nodes that pods may move to.
    pub(crate) destinations: Vec<Name>,
    rooms: HashMap<*const Pod, Name>,
}

impl Survey<'_> {
    /// Takes the old nodes of a replacement off the list, as that has been given up.
    pub(crate) fn keep_replaced(&mut self, why: &str, timers: &mut Timers) {
        for kept in self.removable.extract_if(.., |removable| removable.replaced) {
            timers.unneeded_since.remove(kept.name());
            self.unremovable.push(Unremovable::new(kept.name(), Reason::NotUnneededOtherReason).because(why));
        }
    }

    /// Takes an empty node of `group` that can take pods off the list, for a replacement to use.
    pub(crate) fn keep_empty(&mut self, group: &Name, timers: &mut Timers) -> Option<Name> {
        let serves = |it: &Removable<'_>| {
            it.node.group.spec.id == *group
                && it.drain.pods_to_move.is_empty()
                && it.drain.on_completion_pods.is_empty()
                && !it.node.member.node.unschedulable
                && (it.node.group.is_spot() || !is_spot(&it.node.member.node))
                && self.destinations.contains(it.name())
        };
        let position = self.removable.iter().position(serves)?;
        let name = self.removable.remove(position).name().clone();
        timers.unneeded_since.remove(&name);
        self.unremovable.push(Unremovable::new(&name, Reason::NotUnneededOtherReason).because(IN_REPLACEMENT));
        Some(name)
    }

    pub(super) fn room_of(&self, pod: &Arc<Pod>) -> Option<&Name> {
        self.rooms.get(&Arc::as_ptr(pod))
    }
}

/// The minimums of groups and of the cluster, with the removals under way counted as done.
#[derive(Clone)]
pub(crate) struct Floors<'a> {
    spare: BTreeMap<&'a Name, u32>,
    totals: Totals<'a>,
}

impl<'a> Floors<'a> {
    pub(crate) fn new(ground: Ground<'a>, processors: &'a Processors) -> Self {
        let Ground { fleet, settings, .. } = ground;
        let staying = fleet.members.iter().filter(|member| !ground.is_going(member)).map(|member| &*member.node);
        let spare = |group: &'a Group| {
            let id = &group.spec.id;
            // Machines that have not arrived do not hold the minimum up.
            let present = fleet.members_of(group).filter(|member| ground.is_staying(member)).count() as u32;
            let size = group.spec.target.saturating_sub(ground.removals.undeleted_in(id)).min(present);
            (id, size.saturating_sub(group.spec.min))
        };
        let totals = Totals::of(staying, &settings.limits, &*processors.custom_resources, &fleet.gpu_label);
        Self { spare: fleet.groups.iter().map(spare).collect(), totals }
    }

    pub(crate) fn allow(&self, Eligible { member, group, .. }: &Eligible<'_>) -> Result<(), Unremovable> {
        let stays = |reason, detail: String| Err(Unremovable::new(&member.node.name, reason).because(detail));
        if self.spare.get(&group.spec.id).is_none_or(|spare| *spare == 0) {
            let (id, min) = (&group.spec.id, group.spec.min);
            return stays(
                Reason::NodeGroupMinSizeReached,
                format!("its group {id} would fall below its minimum size of {min}"),
            );
        }
        self.totals.short_without(&member.node).map_or(Ok(()), |resource| {
            stays(
                Reason::MinimalResourceLimitExceeded,
                format!("the cluster would fall below its minimum of {resource}"),
            )
        })
    }

    pub(crate) fn take(&mut self, Eligible { member, group, .. }: &Eligible<'a>) {
        self.spare.entry(&group.spec.id).and_modify(|spare| *spare = spare.saturating_sub(1));
        self.totals.add(&member.node, -1);
    }
}

/// The nodes of a replacement under way, which the usual reasons for keeping and removing nodes do not cover.
#[derive(Default)]
pub(crate) struct Exceptions {
    /// Old nodes whose replacements are ready. They go first, however full, in the order that budgets allowed.
    pub(crate) replaced: Vec<Name>,
    /// Nodes that stay until it is over.
    pub(crate) held: Vec<Name>,
    /// Where the old nodes' pods were planned, by uid.
    pub(crate) rooms: HashMap<Name, Name>,
}

/// Leaves `snapshot` without the unneeded nodes, their pods moved.
pub(crate) fn survey<'a>(
    snapshot: &mut Snapshot,
    ground: Ground<'a>,
    exceptions: &Exceptions,
    timers: &mut Timers,
    processors: &mut Processors,
) -> Survey<'a> {
    let Ground { settings, now, .. } = ground;
    timers.unremovable_until.retain(|_, (until, _)| !now.waited(*until));
    let mut survey = Survey::default();
    let candidates = shortlist(snapshot, ground, exceptions, timers, &mut processors.scale_down_nodes, &mut survey);

    // Pods go to the nodes that stay anyway, and then to the candidates least likely to go.
    let shortlisted: HashSet<&Name> = candidates.iter().map(|it| &it.member.node.name).collect();
    let open: HashSet<&Name> = survey.destinations.iter().collect();
    let staying = survey.destinations.iter().filter(|name| !shortlisted.contains(name));
    let last_first = candidates.iter().rev().map(|it| &it.member.node.name).filter(|name| open.contains(name));
    let destinations: Vec<Name> =
        if candidates.is_empty() { Vec::new() } else { staying.chain(last_first).cloned().collect() };
    drop((shortlisted, open));
    let mut evacuator = Evacuator::new(ground, &processors.drainability, snapshot, destinations);
    let mut floors = Floors::new(ground, processors);

    let (started, mut drains_left) = ((processors.clock)(), drain_limit(ground));
    let mut unneeded_since = BTreeMap::new();
    for node in candidates {
        let name = &node.member.node.name;
        if let Err(verdict) = floors.allow(&node) {
            survey.unremovable.push(verdict);
            continue;
        }
        let is_late = (processors.clock)().saturating_sub(started) > settings.scale_down.simulation_timeout;
        if is_late || (drains_left == 0 && !node.group.spec.options.zero_or_max) {
            let detail = "it was not tried, as enough nodes are waiting to be drained or time ran out";
            survey.unremovable.push(Unremovable::new(name, Reason::NotUnneededOtherReason).because(detail));
            continue;
        }
        match evacuator.evacuate(snapshot, &node.member.node, &exceptions.rooms) {
            Ok(drain) => {
                // One that waits for a pod to end must not keep the others from going.
                if drain.on_completion_pods.is_empty() {
                    floors.take(&node);
                }
                drains_left = drains_left.saturating_sub(usize::from(!drain.pods_to_move.is_empty()));
                let since =
                    timers.unneeded_since.get(name).copied().unwrap_or_else(|| first_unneeded(node.member, ground));
                unneeded_since.insert(name.clone(), since);
                survey.removable.push(Removable { replaced: exceptions.replaced.contains(name), node, drain, since });
            }
            Err(verdict) => {
                survey.in_use.push(node);
                timers.rest(verdict.clone(), settings, now);
                survey.unremovable.push(verdict);
            }
        }
    }
    timers.unneeded_since = unneeded_since;
    survey.rooms = evacuator.into_rooms();
    survey
}

/// The nodes worth simulating, in order. The others go into `survey` with their reasons.
fn shortlist<'a>(
    snapshot: &Snapshot,
    ground: Ground<'a>,
    exceptions: &Exceptions,
    timers: &Timers,
    processor: &mut CompositeScaleDownNodeProcessor,
    survey: &mut Survey<'a>,
) -> Vec<Eligible<'a>> {
    let fleet = ground.fleet;
    let (going, present): (Vec<&Member>, Vec<&Member>) =
        fleet.members.iter().partition(|member| ground.is_going(member));
    survey.unremovable.extend(going.iter().map(|it| Unremovable::new(&it.node.name, Reason::CurrentlyBeingDeleted)));
    let candidates = ground.candidates(present.iter().copied(), snapshot, timers);
    let open = present
        .iter()
        .zip(&candidates)
        .filter(|(it, node)| ground.is_destination(it) && processor.is_destination(node));
    survey.destinations = open.map(|(member, _)| member.node.name.clone()).collect();
    let selection = processor.select(candidates, ground.now.date());
    survey.unremovable.extend(selection.unremovable);

    let outages = Outages::find(fleet, &ground.settings.health);
    let mut shortlist = Vec::new();
    for member in selection.accepted.iter().filter_map(|candidate| fleet.member(&candidate.node.name)) {
        let (name, Some(group)) = (&member.node.name, fleet.group_of(member)) else { continue };
        let node = match ground.eligibility((member, group), snapshot, &outages) {
            Ok(utilization) => Eligible { member, group, utilization },
            Err(verdict) => {
                survey.unremovable.push(verdict);
                continue;
            }
        };
        let spared = timers.strandings.spared_among(snapshot.pods_on(name));
        if let Some(Owner { kind, name: owner, .. }) = spared.filter(|_| member.state.is_ready()) {
            let detail = format!("drains have twice left pods of {kind} {owner} in need of a new node");
            survey.unremovable.push(Unremovable::new(name, Reason::NotUnneededOtherReason).because(detail));
            continue;
        }
        let verdict = match timers.unremovable_until.get(name) {
            _ if exceptions.replaced.contains(name) => None,
            _ if exceptions.held.contains(name) => {
                Some(Unremovable::new(name, Reason::NotUnneededOtherReason).because(IN_REPLACEMENT))
            }
            _ if !node.utilization.is_low(&group.spec.options) => Some(too_full(member, group, &node.utilization)),
            Some((_, verdict)) => Some(Unremovable { reason: Reason::RecentlyUnremovable, ..verdict.clone() }),
            None => None,
        };
        match verdict {
            None => shortlist.push(node),
            Some(verdict) => {
                survey.unremovable.push(verdict);
                survey.in_use.push(node);
            }
        }
    }
    // A zero-or-max group that cannot go whole must not use up the room above the minimums.
    shortlist.sort_by_key(|node| {
        let turn = exceptions.replaced.iter().position(|name| *name == node.member.node.name);
        (turn.unwrap_or(usize::MAX), node.group.spec.options.zero_or_max)
    });
    shortlist
}

/// As many drains as could be started before a node found now is due. Looking for more would be wasted.
fn drain_limit(Ground { settings, .. }: Ground<'_>) -> usize {
    if settings.ignore_waits {
        return usize::MAX;
    }
    let decisions = settings.groups.unneeded_time.as_millis() / settings.scan_interval.as_millis().max(1);
    (u128::from(settings.scale_down.max_parallelism) * (decisions.max(1) + 1)).try_into().unwrap_or(usize::MAX)
}

/// Now, unless a predecessor has lately left the time in a soft taint.
fn first_unneeded(member: &Member, Ground { settings, now, .. }: Ground<'_>) -> Timestamp {
    let inherited =
        tainted_at(&member.node, well_known::CANDIDATE_TAINT).filter(|_| member.is_new).map(|date| now.time_of(date));
    let recent = inherited.filter(|since| now.time() < *since + settings.scale_down.candidate_ttl);
    recent.map_or(now.time(), |since| since.min(now.time()))
}
