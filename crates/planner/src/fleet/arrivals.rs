//! The gap between a group's target and its nodes: how much of it will still be filled, and what to clear away.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use core_types::{InstanceState, Machine, Name, NodeGroup, Timestamp};
use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use super::{Link, Member, NodeState};
use crate::{Notice, Now, ScaleUpFailure};

/// A node often goes a little before its machine does.
const ORPHAN_GRACE: Duration = Duration::from_mins(5);
/// How long a machine that had a node is remembered while its group does not list it.
const ORPHAN_MEMORY: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Sighting {
    since: Timestamp,
    /// No longer expected to become a node.
    lost: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Orphan {
    since: Timestamp,
    listed_at: Timestamp,
    reported: bool,
}

/// What is remembered of one group's machines that have no node.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Arrivals {
    /// When the upcoming nodes are due.
    deadline: Option<Timestamp>,
    /// When a deadline last passed. Nodes from before then that are still starting are not waited for.
    pub(super) gave_up_at: Option<Timestamp>,
    /// The part of the target that no machine stands for, and that is no longer expected.
    pub(super) written_off: u32,
    unregistered: BTreeMap<Name, Sighting>,
    /// Those that are being deleted, in case that fails.
    leaving: BTreeMap<Name, Sighting>,
    failed: BTreeSet<Name>,
    orphans: BTreeMap<Name, Orphan>,
    mismatched: bool,
}

/// One group's machines without nodes, as one decision finds them.
#[derive(Clone, Debug, Default)]
pub(super) struct Census {
    /// The nodes still expected, registered or not.
    pub(super) upcoming: u32,
    /// Those of them that have registered.
    pub(super) starting: u32,
    /// The nodes no longer expected that may come all the same, since neither their machines nor the demand for them
    /// can be given back yet.
    pub(super) stragglers: u32,
    /// How many have just stopped being expected, for lack of time.
    pub(super) timed_out: u32,
    pub(super) failed: Vec<Name>,
    /// Without a node for longer than the provision time.
    pub(super) overdue: Vec<Name>,
    /// Without a node for less than that.
    pub(super) recent: Vec<Name>,
    /// Those that once had a node, or run in error. They are never deleted.
    pub(super) abandoned: u32,
    /// The part of the target that no machine or node stands for.
    pub(super) nameless: u32,
    /// Whether the ids of machines and nodes seem to differ in form.
    pub(super) mismatched: bool,
    pub(super) failures: Vec<(u32, ScaleUpFailure)>,
    pub(super) notices: Vec<Notice>,
}

impl Census {
    /// Every machine that may be deleted with a zero-or-max group.
    pub(super) fn strays(&self) -> Vec<Machine> {
        let unregistered = self.overdue.iter().chain(&self.recent).filter(|_| !self.mismatched).cloned();
        self.failed.iter().cloned().map(Machine::Failed).chain(unregistered.map(Machine::Unregistered)).collect()
    }
}

fn count<T>(items: impl Iterator<Item = T>) -> u32 {
    items.count().try_into().unwrap_or(u32::MAX)
}

impl Arrivals {
    pub(super) fn expect_by(&mut self, deadline: Timestamp) {
        self.deadline = Some(deadline);
    }

    pub(super) fn are_expected(&self) -> bool {
        self.deadline.is_some()
    }

    pub(super) fn node_left(&mut self, machine: Name, now: &Now) {
        self.orphans.insert(machine, Orphan { since: now.time(), listed_at: now.time(), reported: false });
    }

    pub(super) fn take_census(&mut self, group: &NodeGroup, members: &[&Member], now: &Now) -> Census {
        let mut census = Census::default();
        let newly_overdue = self.sort_machines(group, members, now, &mut census);
        let with_state = |state| count(members.iter().filter(|member| member.state == state));
        let unlisted = |link| count(members.iter().filter(|member| member.link == Some(link)));
        let alive = count(group.instances.iter().filter(|instance| instance.state != InstanceState::Deleting));
        census.nameless = group.target.saturating_sub(alive + unlisted(Link::Claimed) + unlisted(Link::Remembered));
        census.starting = with_state(NodeState::Starting);
        self.detect_mismatch(group, unlisted(Link::Claimed) > 0, &mut census);

        let awaited = count(self.unregistered.values().filter(|sighting| !sighting.lost));
        let lost = count(self.unregistered.keys()) - awaited + census.abandoned;
        // A claimed node's machine is among those that seem to have no node, and must not count twice.
        let lost = lost.saturating_sub(unlisted(Link::Claimed)) + count(census.failed.iter());
        let arrived = count(members.iter()) - census.starting - with_state(NodeState::BeingDeleted);
        let gap = group.target.saturating_sub(arrived + lost);
        let unexplained = gap.saturating_sub(awaited + census.starting);
        self.written_off = self.written_off.min(unexplained);
        census.upcoming = gap - self.written_off;

        let mut late = if self.deadline.is_some() { newly_overdue } else { 0 };
        // A gap that we did not ask for, as after a restart, gets the same time as one that we did.
        let deadline = self.deadline.unwrap_or(now.time() + group.options.max_provision_time);
        if census.upcoming > 0 && now.reached(deadline) {
            late += mem::take(&mut census.upcoming);
            self.unregistered.values_mut().for_each(|sighting| sighting.lost = true);
            self.written_off = unexplained;
            self.gave_up_at = Some(now.time());
        }
        self.deadline = (census.upcoming > 0).then_some(deadline);
        census.starting = census.starting.min(census.upcoming);
        let is_lost = |id: &&Name| self.unregistered.get(*id).is_some_and(|sighting| sighting.lost);
        census.stragglers = self.written_off + count(census.recent.iter().filter(is_lost));
        census.timed_out = late;
        if late > 0 {
            census.failures.push((late, ScaleUpFailure::TimedOut(group.options.max_provision_time)));
        }
        census
    }

    /// Sorts the machines without nodes into `census`, and says how many of those awaited have just become overdue.
    fn sort_machines(&mut self, group: &NodeGroup, members: &[&Member], now: &Now, census: &mut Census) -> u32 {
        let registered: HashSet<&Name> = members.iter().map(|member| &member.node.provider_id).collect();
        self.orphans.retain(|id, orphan| !registered.contains(id) && now.time() < orphan.listed_at + ORPHAN_MEMORY);
        let (mut sightings, known_failed) = (mem::take(&mut self.unregistered), mem::take(&mut self.failed));
        sightings.append(&mut self.leaving);
        let (mut new_errors, mut newly_overdue) = (Vec::new(), 0);
        for instance in group.instances.iter().filter(|instance| !registered.contains(&instance.id)) {
            let id = &instance.id;
            match (instance.state, &instance.error, self.orphans.get_mut(id)) {
                (InstanceState::Deleting, ..) => self.leaving.extend(sightings.remove_entry(id)),
                (InstanceState::Creating, Some(error), _) => {
                    new_errors.extend((!known_failed.contains(id)).then_some(error));
                    self.failed.insert(id.clone());
                    census.failed.push(id.clone());
                }
                (_, _, Some(orphan)) => {
                    orphan.listed_at = now.time();
                    census.abandoned += 1;
                    if now.reached(orphan.since + ORPHAN_GRACE) && !mem::replace(&mut orphan.reported, true) {
                        census.notices.push(Notice::Orphaned { group: group.id.clone(), machine: id.clone() });
                    }
                }
                (_, Some(_), None) => census.abandoned += 1,
                (_, None, None) => {
                    let mut sighting =
                        sightings.get(id).copied().unwrap_or(Sighting { since: now.time(), lost: false });
                    if now.reached(sighting.since + group.options.max_provision_time) {
                        newly_overdue += u32::from(!mem::replace(&mut sighting.lost, true));
                        census.overdue.push(id.clone());
                    } else {
                        census.recent.push(id.clone());
                    }
                    self.unregistered.insert(id.clone(), sighting);
                }
            }
        }
        if let Some(error) = new_errors.first() {
            census.failures.push((count(new_errors.iter()), ScaleUpFailure::Machines((***error).clone())));
        }
        newly_overdue
    }

    fn detect_mismatch(&mut self, group: &NodeGroup, has_claimed_nodes: bool, census: &mut Census) {
        let running = || group.instances.iter().filter(|instance| instance.state == InstanceState::Running);
        let unmatched = count(running().filter(|instance| self.unregistered.contains_key(&instance.id)));
        let running = count(running());
        census.mismatched = has_claimed_nodes || unmatched > running / 2;
        // Machines that are merely starting match no node either, so this is told only once it spares one.
        let spares = census.mismatched && !census.overdue.is_empty();
        if spares && !self.mismatched {
            census.notices.push(Notice::IdMismatch { group: group.id.clone(), unmatched, running });
        }
        self.mismatched = spares;
    }
}
