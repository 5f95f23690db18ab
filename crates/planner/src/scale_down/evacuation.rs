//! Simulates the removal of nodes, one on top of another.

use std::cmp::Reverse;
use std::sync::Arc;

use core_types::{BlockingPod, Name, Node, Pod, Taint, TaintEffect, Unremovable, UnremovableReason, well_known};
use hashbrown::HashMap;
use scale_down_processors::{BudgetLedger, Drain, DrainContext, DrainabilityRules};
use scheduling::{Placer, Snapshot};

use super::Ground;
use crate::pending::size;

/// Whether `pod` really runs on `node`, and has not merely been planned there.
fn is_resident(pod: &Pod, node: &Name) -> bool {
    pod.node.as_ref() == Some(node)
}

impl<'a> Ground<'a> {
    /// What the removals under way leave of the budgets.
    pub(crate) fn ledger(self) -> BudgetLedger<'a> {
        let mut ledger = self.inventory.budgets.ledger();
        self.displaced().for_each(|pod| ledger.charge(pod));
        ledger
    }

    /// What it takes to empty `node`.
    pub(crate) fn drain(
        self,
        rules: &DrainabilityRules,
        budgets: &BudgetLedger<'_>,
        snapshot: &Snapshot,
        node: &Name,
    ) -> Result<Drain, BlockingPod> {
        let (settings, controllers) = (&self.settings.scale_down.drain, &self.inventory.controllers);
        let pods = snapshot.pods_on(node).iter();
        rules.drain(
            pods.filter(|pod| is_resident(pod, node)),
            &DrainContext { now: self.now.date(), settings, controllers, budgets },
        )
    }

    /// Puts `pod` where it was planned, if it still fits there. A fresh search could pack worse than the plan did.
    pub(super) fn seat_as_planned(self, snapshot: &mut Snapshot, pod: &Arc<Pod>, room: &Name) -> bool {
        let is_open = self.fleet.member(room).is_some_and(|it| self.is_destination(it) && !it.node.unschedulable);
        let fits = is_open && snapshot.check(pod, room).is_ok();
        if fits {
            snapshot.add_pod(pod.clone(), room);
        }
        fits
    }
}

pub(super) struct Evacuator<'a> {
    ground: Ground<'a>,
    rules: &'a DrainabilityRules,
    ledger: BudgetLedger<'a>,
    placer: Placer,
    /// Where each moved pod has room. A pod moves again if that node goes too.
    rooms: HashMap<*const Pod, Name>,
}

impl<'a> Evacuator<'a> {
    /// Pods are tried on `destinations` in that order.
    pub(super) fn new(
        ground: Ground<'a>,
        rules: &'a DrainabilityRules,
        snapshot: &Snapshot,
        destinations: impl IntoIterator<Item = Name>,
    ) -> Self {
        Self {
            ground,
            rules,
            ledger: ground.ledger(),
            placer: Placer::new(snapshot, destinations),
            rooms: HashMap::new(),
        }
    }

    /// Takes `node` out of `snapshot` with its pods moved elsewhere, or changes nothing.
    pub(super) fn evacuate(
        &mut self,
        snapshot: &mut Snapshot,
        node: &Node,
        planned: &HashMap<Name, Name>,
    ) -> Result<Drain, Unremovable> {
        let name = &node.name;
        let drain = self
            .ground
            .drain(self.rules, &self.ledger, snapshot, name)
            .map_err(|pod| Unremovable::blocked(name, pod))?;
        let mut fork = snapshot.fork();
        let mut moving = leavers(&fork, name, &drain);
        // The node takes no pod from here on, so its pods need leave it first only if they reach beyond it.
        if fork.pods_on(name).iter().any(|pod| pod.shape.heeds_neighbours() || !pod.claims.is_empty()) {
            vacate(&mut fork, node, &moving);
        }
        moving.sort_by_key(|pod| Reverse(size(pod)));
        self.placer.exclude(name);
        let mut rooms = Vec::with_capacity(moving.len());
        moving.retain(|pod| {
            let room =
                planned.get(&pod.uid).filter(|room| *room != name && self.ground.seat_as_planned(&mut fork, pod, room));
            rooms.extend(room.map(|room| (Arc::as_ptr(pod), room.clone())));
            room.is_none()
        });
        for pod in &moving {
            let Some(room) = self.placer.place(&mut fork, pod) else {
                self.placer.include(name);
                let detail = match is_resident(pod, name) {
                    true => format!("its pod {} fits no other node", pod.key()),
                    false => format!("it holds room for pod {}, which fits no other node", pod.key()),
                };
                return Err(Unremovable::new(name, UnremovableReason::NoPlaceToMovePods).because(detail));
            };
            rooms.push((Arc::as_ptr(pod), room));
        }
        fork.remove_node(name);
        fork.commit();
        self.rooms.extend(rooms);
        drain.pods_to_move.iter().for_each(|pod| self.ledger.charge(pod));
        Ok(drain)
    }

    pub(super) fn into_rooms(self) -> HashMap<*const Pod, Name> {
        self.rooms
    }
}

/// The pods on `node` that need room elsewhere: its own, and those planned on it.
pub(crate) fn leavers(snapshot: &Snapshot, node: &Name, drain: &Drain) -> Vec<Arc<Pod>> {
    let guests = snapshot.pods_on(node).iter().filter(|pod| !is_resident(pod, node) && !pod.belongs_to_node());
    drain.pods_to_move.iter().chain(guests).cloned().collect()
}

/// Empties `node`. The node itself stays, since the scheduler counts it as a domain until it is deleted.
pub(crate) fn vacate(snapshot: &mut Snapshot, node: &Node, moving: &[Arc<Pod>]) {
    let pods = snapshot.pods_on(&node.name).to_vec();
    pods.iter().rev().for_each(|pod| snapshot.remove_pod(pod, &node.name));
    if moving.iter().flat_map(|pod| &pod.shape.spread).any(|constraint| constraint.honor_taints) {
        let mut marked = node.clone();
        marked.taints.push(Taint::new(well_known::DELETION_TAINT, "", TaintEffect::NoSchedule));
        snapshot.set_node(Arc::new(marked));
    }
}
