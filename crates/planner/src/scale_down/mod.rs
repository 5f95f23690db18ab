//! Which nodes the cluster can do without, and which of those go now.

mod cooldown;
mod displaced;
mod eligibility;
mod evacuation;
mod selection;
mod soft_taints;
mod strandings;
mod survey;

use std::collections::BTreeMap;

pub(crate) use cooldown::Cooldowns;
use core_types::{Name, Timestamp, Unremovable};
pub(crate) use displaced::seat_displaced;
use evacuation::Evacuator;
pub(crate) use evacuation::{leavers, vacate};
use hashbrown::HashSet;
use scale_down_processors::Candidate;
use scheduling::Snapshot;
pub(crate) use selection::select;
use serde::{Deserialize, Serialize};
pub(crate) use soft_taints::SoftTaints;
use strandings::Strandings;
pub(crate) use survey::{Eligible, Exceptions, Floors, Removable, Survey, survey};

use crate::cluster::Inventory;
use crate::fleet::{Fleet, Member, NodeState};
use crate::removal::Removals;
use crate::{Now, Settings};

/// What scale-down remembers of nodes and their workloads.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Timers {
    pub(crate) unneeded_since: BTreeMap<Name, Timestamp>,
    /// Nodes that are not tried again until then, with what was found.
    unremovable_until: BTreeMap<Name, (Timestamp, Unremovable)>,
    pub(crate) strandings: Strandings,
}

impl Timers {
    pub(crate) fn rest(&mut self, verdict: Unremovable, settings: &Settings, now: &Now) {
        let until = now.time() + settings.scale_down.recheck_timeout;
        now.reached(until);
        self.unneeded_since.remove(&verdict.node);
        self.unremovable_until.insert(verdict.node.clone(), (until, verdict));
    }
}

/// What scale-down reads in one decision.
#[derive(Clone, Copy)]
pub(crate) struct Ground<'a> {
    pub(crate) fleet: &'a Fleet,
    pub(crate) inventory: &'a Inventory,
    pub(crate) removals: &'a Removals,
    /// The nodes that are being removed, or whose taints are changing.
    pub(crate) busy: &'a HashSet<Name>,
    pub(crate) cooldowns: &'a Cooldowns,
    pub(crate) settings: &'a Settings,
    pub(crate) now: &'a Now,
}

impl<'a> Ground<'a> {
    fn is_staying(&self, member: &Member) -> bool {
        member.state != NodeState::BeingDeleted && !self.busy.contains(&member.node.name)
    }

    /// Whether the pods of other nodes may be counted on to move there.
    fn is_destination(&self, member: &Member) -> bool {
        member.state == NodeState::Ready && self.is_staying(member) && !member.node.is_marked_for_deletion()
    }

    /// `members` as processors see them.
    fn candidates<'c>(
        &self,
        members: impl Iterator<Item = &'a Member>,
        snapshot: &'c Snapshot,
        timers: &Timers,
    ) -> Vec<Candidate<'c>>
    where
        'a: 'c,
    {
        // A node whose taint is being taken off again stays, and so keeps a zero-or-max group whole.
        let is_leaving = |member: &Member| {
            member.state == NodeState::BeingDeleted
                || self.removals.nodes().any(|doomed| doomed.node.name == member.node.name)
        };
        let staying = |group| self.fleet.members_of(group).filter(|it| self.is_staying(it) || !is_leaving(it)).count();
        let group_nodes: Vec<usize> = self.fleet.groups.iter().map(staying).collect();
        let candidate = |member: &'a Member| {
            let group = self.fleet.group_of(member).map(|group| &group.spec);
            Candidate {
                node: &member.node,
                pods: snapshot.pods_on(&member.node.name),
                unneeded_since: timers.unneeded_since.get(&member.node.name).map(|since| self.now.date_of(*since)),
                group,
                group_nodes: member.group.map_or(0, |position| group_nodes[position]),
                group_cooldown_until: group
                    .and_then(|group| self.cooldowns.of_group(&group.id, self.now))
                    .map(|until| self.now.date_of(until)),
            }
        };
        members.map(candidate).collect()
    }
}
