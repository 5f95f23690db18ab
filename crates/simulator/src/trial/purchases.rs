//! Notices nodes that are bought for pods whose nodes are on their way.
//!
//! A second purchase is fair if anything has given cause: a machine failed or is overdue, a node came or went, or
//! more pods wait than before.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use core_types::{Name, NamespacedName, Timestamp};
use planner::{Action, Plan, Settings, Step, StepId};

use super::Violation;
use crate::cloud::State;
use crate::world::World;

/// What a decision was faced with.
struct Situation {
    at: Timestamp,
    waiting: BTreeSet<NamespacedName>,
    open_nodes: BTreeSet<Name>,
}

struct Order {
    situation: Rc<Situation>,
    pods: Vec<NamespacedName>,
    machines: BTreeSet<Name>,
}

#[derive(Default)]
pub(super) struct Purchases {
    /// The increases that have not reached the cloud. One may overtake another.
    intended: HashMap<StepId, Order>,
    /// With their groups.
    placed: Vec<(Name, Order)>,
}

fn booting(group: &Name, world: &World<'_>) -> BTreeSet<Name> {
    let machines = world.cloud.pool(group).into_iter().flat_map(|pool| pool.machines());
    let is_starting = |node: &Name| {
        world.store.node(node).is_some_and(|node| !node.is_ready() && node.conditions.changed == node.created)
    };
    machines
        .filter(|(_, state, node)| *state == State::Booting || is_starting(node))
        .map(|(id, ..)| id.clone())
        .collect()
}

impl Purchases {
    pub(super) fn decided(&mut self, plan: &Plan, world: &World<'_>, settings: &Settings) -> Vec<Violation> {
        let up = &plan.scale_up;
        if up.increases.is_empty() {
            return Vec::new();
        }
        let waiting = up.increases.iter().flat_map(|it| &it.pods).chain(up.unhelped.iter().flat_map(|it| &it.pods));
        let open_nodes = world.store.nodes().filter(|node| node.is_ready() && !node.is_marked_for_deletion());
        let now = Rc::new(Situation {
            at: world.now,
            waiting: waiting.chain(up.placed.iter().map(|it| &it.pod)).cloned().collect(),
            open_nodes: open_nodes.map(|node| node.name.clone()).collect(),
        });
        self.placed.retain(|(group, Order { situation: then, machines, .. })| {
            now.at < then.at + settings.groups.max_provision_time
                && now.waiting.is_subset(&then.waiting)
                && now.open_nodes == then.open_nodes
                && machines.is_subset(&booting(group, world))
        });
        let mut repeats = Vec::new();
        for increase in &up.increases {
            let is_served = |pod| self.placed.iter().any(|(_, order)| order.pods.contains(pod));
            if let Some(pod) = increase.pods.first().filter(|_| increase.pods.iter().all(is_served)) {
                repeats.push(Violation::BoughtTwice { group: increase.group.clone(), pod: pod.clone() });
            }
            let order = Order { situation: now.clone(), pods: increase.pods.clone(), machines: BTreeSet::new() };
            let asks =
                |step: &&Step| matches!(&step.action, Action::Increase { group, .. } if *group == increase.group);
            self.intended.extend(plan.progress.steps.iter().find(asks).map(|step| (step.id, order)));
        }
        repeats
    }

    /// Call this just before an increase, so that its machines can be told from earlier ones.
    pub(super) fn ordering(&mut self, step: StepId, group: &Name, world: &World<'_>) {
        self.intended.entry(step).and_modify(|order| order.machines = booting(group, world));
    }

    pub(super) fn ordered(&mut self, step: StepId, group: &Name, count: u32, world: &World<'_>) {
        let Some(mut order) = self.intended.remove(&step) else { return };
        order.machines = &booting(group, world) - &order.machines;
        if order.machines.len() == count as usize {
            self.placed.push((group.clone(), order));
        }
    }
}
