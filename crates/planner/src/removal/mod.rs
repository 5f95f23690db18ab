//! Carries chosen nodes from their taint to their deletion, one step at a time.

mod evictions;
mod releases;
mod reservations;
mod unit;

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use core_types::{Machine, Name, Node, Timestamp};
use hashbrown::HashSet;
use releases::Releases;
use reservations::Reservations;
use scale_down_processors::DrainabilityRules;
use serde::{Deserialize, Serialize};
pub(crate) use unit::Doomed;
use unit::{Stage, Unit};

use crate::cluster::Inventory;
use crate::fleet::{Fleet, GroupLedger, NodeState};
use crate::outbox::Outbox;
use crate::{Abandonment, Action, ActionError, Cluster, Notice, Now, Reply, Settings, StepId};

/// How long the slowest taint is remembered, for the dynamic delay.
const LATENCY_MEMORY: Duration = Duration::from_hours(1);

/// What a removal reads as it goes.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) settings: &'a Settings,
    pub(crate) rules: &'a DrainabilityRules,
    pub(crate) now: &'a Now,
}

/// The longest that a taint has lately taken to come back through the watch.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Latency {
    worst: Duration,
    seen_at: Timestamp,
}

impl Latency {
    fn note(&mut self, latency: Duration, now: &Now) {
        if latency >= self.worst || now.time().since(self.seen_at) > LATENCY_MEMORY {
            *self = Self { worst: latency, seen_at: now.time() };
        }
    }
}

/// A removal that was given up.
pub(crate) struct Setback {
    pub(crate) group: Name,
    pub(crate) nodes: Vec<Name>,
    pub(crate) cause: Abandonment,
}

/// The removals under way.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Removals {
    units: Vec<Unit>,
    releases: Releases,
    pub(crate) reservations: Reservations,
    latency: Latency,
}

impl Removals {
    /// Starts to remove nodes of one group that go together or not at all, with that group's `strays`.
    pub(crate) fn start(
        &mut self,
        nodes: Vec<Doomed>,
        strays: Vec<Machine>,
        settings: &Settings,
        outbox: &mut Outbox,
        now: &Now,
    ) {
        nodes.iter().for_each(|doomed| self.releases.forget(&doomed.node.name));
        self.units.extend(Unit::start(nodes, strays, settings.removal.cordon, outbox, now));
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Doomed> {
        self.units.iter().flat_map(|unit| &unit.nodes)
    }

    /// The nodes that still count towards their groups' targets.
    pub(crate) fn undeleted(&self) -> impl Iterator<Item = &Doomed> {
        self.units.iter().filter(|unit| unit.stage != Stage::Deleting).flat_map(|unit| &unit.nodes)
    }

    pub(crate) fn undeleted_in(&self, group: &Name) -> u32 {
        self.undeleted().filter(|doomed| doomed.removal.group == *group).count() as u32
    }

    /// The nodes that are being removed, or whose taints from an earlier try may still come or go.
    pub(crate) fn busy(&self, outbox: &Outbox) -> HashSet<Name> {
        let changing = outbox.under_way().filter_map(|action| match action {
            Action::Mark { node, .. } | Action::Unmark { node } => Some(node),
            _ => None,
        });
        self.nodes().map(|doomed| &doomed.node.name).chain(changing).cloned().collect()
    }

    /// Whether nothing is being removed, and every evicted pod has been replaced.
    pub(crate) fn is_idle(&self) -> bool {
        self.units.is_empty() && self.reservations.is_empty()
    }

    pub(crate) fn is_freeing_a_node(&self, inventory: &Inventory, now: &Now) -> bool {
        self.releases.are_lifting(inventory, now)
    }

    pub(crate) fn record(
        &mut self,
        (id, action): (StepId, &Action),
        result: Result<Reply, ActionError>,
        outbox: &mut Outbox,
        now: &Now,
    ) {
        if let Action::Unmark { node } = action {
            return outbox
                .tell(Notice::Unmarked { node: node.clone(), error: result.err().map(|error| error.to_string()) });
        }
        if let (Action::Evict { pod, uid, .. }, Ok(_)) = (action, &result) {
            outbox.tell(Notice::Evicted { pod: pod.clone(), uid: uid.clone(), error: None });
        }
        for unit in self.units.iter_mut().filter(|unit| unit.awaits(id)) {
            unit.record((id, action), result.clone(), now);
        }
    }

    /// Takes every removal as far as it can go now.
    pub(crate) fn advance(
        &mut self,
        scene: Scene<'_>,
        groups: &mut BTreeMap<Name, GroupLedger>,
        outbox: &mut Outbox,
    ) -> Vec<Setback> {
        let mut setbacks = Vec::new();
        for mut unit in mem::take(&mut self.units) {
            let group = groups.get(&unit.group).map(|ledger| &ledger.spec);
            match unit.advance(scene, group, (&mut self.latency, &mut self.reservations), outbox) {
                Err(cause) => setbacks.push(self.abandon(unit, cause, outbox, scene.now)),
                Ok(()) if unit.is_done() => {
                    unit.nodes.into_iter().for_each(|doomed| outbox.tell(Notice::Removed(doomed.removal)));
                }
                Ok(()) => self.units.push(unit),
            }
        }
        self.delete_drained(groups, scene, outbox);
        self.releases.advance(scene, groups, outbox);
        self.reservations.expire(&scene.cluster.inventory.pods, scene.now);
        setbacks
    }

    /// Asks for each group's drained nodes in one call, once the first of them has waited out the batch interval.
    fn delete_drained(&mut self, groups: &mut BTreeMap<Name, GroupLedger>, scene: Scene<'_>, outbox: &mut Outbox) {
        let mut batches: BTreeMap<Name, (Timestamp, Vec<&mut Unit>)> = BTreeMap::new();
        for unit in &mut self.units {
            if let Stage::Drained { since } = unit.stage {
                let (first, units) = batches.entry(unit.group.clone()).or_insert((since, Vec::new()));
                *first = since.min(*first);
                units.push(unit);
            }
        }
        for (group, (first, mut units)) in batches {
            let Some(ledger) = groups.get_mut(&group) else { continue };
            if !scene.now.reached(first + scene.settings.removal.batch_interval) {
                continue;
            }
            // The minimum may have been raised meanwhile. Those left over are called off once it is reached.
            let mut spare = ledger.spec.target.saturating_sub(ledger.spec.min) as usize;
            units.retain(|unit| spare.checked_sub(unit.nodes.len()).map(|left| spare = left).is_some());
            let machines: Vec<_> = units.iter().flat_map(|unit| unit.machines()).collect();
            if !machines.is_empty() {
                let id = ledger.delete(machines, false, outbox, scene.now);
                units.into_iter().for_each(|unit| unit.await_deletion(id));
            }
        }
    }

    /// Gives up the removal of `node`, and of those that go with it.
    pub(crate) fn call_off(
        &mut self,
        node: &Name,
        cause: Abandonment,
        outbox: &mut Outbox,
        now: &Now,
    ) -> Option<Setback> {
        let has_node = |unit: &Unit| unit.nodes.iter().any(|doomed| doomed.node.name == *node);
        let unit = self.units.remove(self.units.iter().position(has_node)?);
        Some(self.abandon(unit, cause, outbox, now))
    }

    fn abandon(&mut self, unit: Unit, cause: Abandonment, outbox: &mut Outbox, now: &Now) -> Setback {
        let mut nodes = Vec::new();
        for Doomed { node, removal, .. } in unit.nodes {
            self.releases.add(&node, &unit.group, unit.stage == Stage::Deleting, now);
            nodes.push(node.name.clone());
            outbox.tell(Notice::Abandoned { removal, cause: cause.clone() });
        }
        Setback { group: unit.group, nodes, cause }
    }

    /// Frees the nodes that a predecessor had begun to remove.
    pub(crate) fn release_leftovers(&mut self, fleet: &Fleet, now: &Now) {
        let is_ours =
            |node: &Arc<Node>| self.units.iter().flat_map(|unit| &unit.nodes).any(|it| it.node.name == node.name);
        for member in fleet.members.iter().filter(|member| member.is_new && member.node.is_marked_for_deletion()) {
            if let Some(group) = fleet.group_of(member)
                && member.state != NodeState::BeingDeleted
                && !is_ours(&member.node)
            {
                self.releases.add(&member.node, &group.spec.id, false, now);
            }
        }
    }
}
