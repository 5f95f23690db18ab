//! Judges each call by what is true in the world, and not by what the autoscaler could see.

use std::collections::{HashMap, HashSet};
use std::iter;
use std::time::Duration;

use core_types::{Machine, Name, Node, Pod, Timestamp};
use planner::checker::{Finding, Limit, protection};
use planner::{Action, Notice, Plan, Settings, Step};

use super::purchases::Purchases;
use super::{Exposure, Violation};
use crate::cloud::{Pool, State};
use crate::daemon::{Blow, Observer};
use crate::world::World;

/// A node that joins this shortly before a decision may be unknown to it, through a late watch and a slow call.
const BLIND_SPOT: Duration = Duration::from_mins(3);

pub(super) struct Referee<'a> {
    settings: &'a Settings,
    rest_from: Timestamp,
    violations: Vec<(Timestamp, Violation)>,
    exposure: Exposure,
    purchases: Purchases,
    marked_at: HashMap<Name, Timestamp>,
    /// The uids of the pods that the present process has evicted.
    evicted: HashSet<Name>,
    /// The latest time that the autoscaler's wall clock has shown, by which it judges a pod's age.
    its_clock: Timestamp,
}

impl<'a> Referee<'a> {
    pub(super) fn new(settings: &'a Settings, rest_from: Timestamp) -> Self {
        let (violations, exposure, purchases, marked_at, evicted, its_clock) = Default::default();
        Self { settings, rest_from, violations, exposure, purchases, marked_at, evicted, its_clock }
    }

    pub(super) fn finish(self) -> (Vec<(Timestamp, Violation)>, Exposure) {
        (self.violations, self.exposure)
    }

    fn note(&mut self, violations: impl IntoIterator<Item = Violation>, world: &World<'_>) {
        self.violations.extend(violations.into_iter().map(|violation| (world.now, violation)));
    }

    fn protected(&self, pod: &Pod, world: &World<'_>) -> Option<Violation> {
        let has_budget = world.budgets_of(pod).next().is_some();
        let why = protection(pod, has_budget, &self.settings.scale_down.drain, world.now.max(self.its_clock))?;
        pod.deleted.is_none().then(|| Violation::ProtectedPodEvicted { pod: pod.key(), why })
    }

    /// A pod that was running, or still had time to stop, on a machine that has been deleted.
    fn casualty(&self, machine: &Machine, world: &World<'_>) -> Option<Violation> {
        let node = world.store.nodes().find(|node| node.provider_id == *machine.id())?;
        // A pod that others are deleting can only be dated by the autoscaler's clock.
        let seems_stuck = |pod: &Pod| !self.evicted.contains(&pod.uid) && pod.is_long_terminating(self.its_clock);
        let is_harmed = |pod: &Pod| {
            !pod.belongs_to_node()
                && pod.shape.priority.is_none_or(|priority| priority >= self.settings.pods.expendable_priority_cutoff)
                && pod.deleted.is_none_or(|deadline| node.conditions.ready && world.now < deadline && !seems_stuck(pod))
        };
        let pod = world.store.pods_on(&node.name).iter().find(|pod| is_harmed(pod))?;
        Some(Violation::NodeDeletedWithPod { node: node.name.clone(), pod: pod.key() })
    }

    fn split(&self, pool: &Pool, deleted: &[Machine], world: &World<'_>) -> Option<Violation> {
        let decided = deleted.iter().filter_map(|machine| self.marked_at.get(machine.id())).min()?;
        let mut left = pool
            .machines()
            .filter(|(_, state, _)| *state == State::Running)
            .filter_map(|(.., it)| world.store.node(it));
        let node = left.find(|node| pool.group.options.zero_or_max && node.created + BLIND_SPOT < *decided)?;
        Some(Violation::SplitGroup { group: pool.group.id.clone(), node: node.name.clone() })
    }
}

/// The first limit that the cloud's nodes and booting machines are past, counting `extra` too.
pub(super) fn past_limit(world: &World<'_>, settings: &Settings, extra: &[&Node]) -> Option<Violation> {
    let nodes = world.cloud.pools.iter().filter_map(|pool| {
        let count = pool.count(|state| matches!(state, State::Booting | State::Running));
        Some(iter::repeat_n(&pool.group.template.as_ref()?.node, count as usize))
    });
    let nodes: Vec<&Node> = nodes.flatten().chain(extra.iter().copied()).collect();
    Limit::all(&settings.limits).into_iter().find_map(|(limit, bounds)| {
        let amount = limit.total(nodes.iter().copied(), world.cloud.gpu_label());
        (amount > bounds.max).then_some(Violation::PastLimit { limit, amount, bound: bounds.max })
    })
}

impl Observer for Referee<'_> {
    fn decided(&mut self, plan: &Plan, findings: &[Finding], world: &World<'_>) {
        self.its_clock = self.its_clock.max(plan.at);
        self.note(findings.iter().cloned().map(Violation::Plan), world);
        let repeats = self.purchases.decided(plan, world, self.settings);
        self.note(repeats, world);
    }

    fn noticed(&mut self, notice: &Notice, _: &World<'_>) {
        self.exposure.replacements += u64::from(matches!(notice, Notice::Replaced(_)));
    }

    fn executing(&mut self, step: &Step, world: &World<'_>) {
        self.exposure.calls += 1;
        if world.now >= self.rest_from {
            self.rest_from = Timestamp::MAX;
            self.note([Violation::Restless { action: format!("{:?}", step.action) }], world);
        }
        match &step.action {
            Action::Evict { pod, uid, .. } => {
                self.note(world.store.pod(pod, uid).and_then(|(pod, _)| self.protected(pod, world)), world)
            }
            Action::Mark { node, .. } => drop(self.marked_at.insert(node.clone(), world.now)),
            Action::Increase { group, .. } => self.purchases.ordering(step.id, group, world),
            _ => {}
        }
    }

    fn executed(&mut self, step: &Step, world: &World<'_>) {
        match &step.action {
            Action::Increase { group, count } => {
                self.purchases.ordered(step.id, group, *count, world);
                self.note(past_limit(world, self.settings, &[]), world);
            }
            Action::Evict { uid, .. } => drop(self.evicted.insert(uid.clone())),
            Action::Delete { group, machines, .. } => {
                self.note(machines.iter().find_map(|machine| self.casualty(machine, world)), world);
                self.note(world.cloud.pool(group).and_then(|pool| self.split(pool, machines, world)), world);
            }
            _ => {}
        }
    }

    fn struck(&mut self, blow: Blow, _: &World<'_>) {
        if let Blow::Crash = blow {
            self.exposure.crashes += 1;
            self.evicted.clear();
        }
    }
}
