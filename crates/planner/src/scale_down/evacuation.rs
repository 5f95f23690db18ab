//! Simulates the removal of nodes, one on top of another.

use std::sync::Arc;

use core_types::{BlockingPod, Name, Node, Pod, Taint, TaintEffect, Unremovable, UnremovableReason, well_known};
use hashbrown::HashMap;
use scale_down_processors::{BudgetLedger, Drain, DrainContext, DrainabilityRules};
use scheduling::{Placer, Snapshot};

use super::Ground;

/// Whether `pod` really runs on `node`, and has not merely been planned there.
pub(super) fn is_resident(pod: &Pod, node: &Name) -> bool {
    pod.node.as_ref() == Some(node)
}

pub(crate) struct Evacuator<'a> {
    ground: Ground<'a>,
    rules: &'a DrainabilityRules,
    ledger: BudgetLedger<'a>,
    pub(crate) placer: Placer,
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
        let mut ledger = ground.inventory.budgets.ledger();
        for pod in ground.displaced() {
            ledger.charge(pod);
        }
        Self { ground, rules, ledger, placer: Placer::new(snapshot, destinations), rooms: HashMap::new() }
    }

    /// What it takes to empty `node`, with what is left of the budgets.
    pub(crate) fn drain(&self, snapshot: &Snapshot, node: &Name) -> Result<Drain, BlockingPod> {
        let context = DrainContext {
            now: self.ground.now.time(),
            settings: &self.ground.settings.scale_down.drain,
            controllers: &self.ground.inventory.controllers,
            budgets: &self.ledger,
        };
        let pods = snapshot.node(node).into_iter().flat_map(|info| info.pods());
        self.rules.drain(pods.filter(|pod| is_resident(pod, node)), &context)
    }

    /// Takes `node` out of `snapshot` with its pods moved elsewhere, or changes nothing.
    pub(super) fn evacuate(&mut self, snapshot: &mut Snapshot, node: &Node) -> Result<Drain, Unremovable> {
        let name = &node.name;
        let drain = self.drain(snapshot, name).map_err(|pod| Unremovable::blocked(name, pod))?;
        let mut fork = snapshot.fork();
        let moving = vacate(&mut fork, node, &drain);
        self.placer.exclude(name);
        let mut rooms = Vec::with_capacity(moving.len());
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

/// Empties `node`, and returns the pods that need room elsewhere: its own, and those planned on it.
///
/// The node itself stays, since the scheduler counts it as a domain until it is deleted.
pub(crate) fn vacate(snapshot: &mut Snapshot, node: &Node, drain: &Drain) -> Vec<Arc<Pod>> {
    let pods = snapshot.node(&node.name).map(|info| info.pods().to_vec()).unwrap_or_default();
    pods.iter().rev().for_each(|pod| snapshot.remove_pod(pod, &node.name));
    let guests = pods.into_iter().filter(|pod| !is_resident(pod, &node.name) && !pod.belongs_to_node());
    let moving: Vec<_> = drain.pods_to_move.iter().cloned().chain(guests).collect();
    if moving.iter().flat_map(|pod| &pod.shape.spread).any(|constraint| constraint.honor_taints) {
        let mut marked = node.clone();
        marked.taints.push(Taint::new(well_known::DELETION_TAINT, "", TaintEffect::NoSchedule));
        snapshot.set_node(Arc::new(marked));
    }
    moving
}
