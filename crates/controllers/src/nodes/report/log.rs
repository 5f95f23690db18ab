//! The log, which tells what is new. A cluster at rest adds no line.

use std::collections::{HashMap, HashSet};
use std::mem;

use core_types::{Name, UnremovableReason};
use itertools::Itertools;
use planner::{Cluster, Increase, Notice, Plan, Removal, Unhelped};
use tracing::{Level, debug, enabled, info, warn};

use super::{Obstacle, status};

/// How many of the pods that share a fate are named.
const EXAMPLES: usize = 3;

/// What the last loop said, so that the next need not repeat it.
#[derive(Default)]
pub(super) struct Log {
    dry_run: bool,
    has_decided: bool,
    obstacle: Option<Obstacle>,
    message: Option<String>,
    increases: HashMap<Name, u32>,
    removals: HashSet<Name>,
    unneeded: HashSet<Name>,
    unhelped: HashSet<String>,
    unremovable: HashMap<Name, UnremovableReason>,
}

/// How many nodes a plan adds and removes that the one before did not. In a dry run, each plan repeats the last.
pub(super) struct News {
    pub(super) added: u32,
    pub(super) removed: u32,
}

impl Log {
    pub(super) fn new(dry_run: bool) -> Self {
        if dry_run {
            info!("dry run: nothing is written to the cluster or the provider");
        }
        Self { dry_run, ..Self::default() }
    }

    pub(super) fn loop_ended(&mut self, obstacle: Option<&Obstacle>) {
        match (&self.obstacle, obstacle) {
            (before, now) if before.as_ref() == now => return,
            (_, Some(waiting @ (Obstacle::Listing | Obstacle::FirstReading))) => info!("{waiting}"),
            (_, Some(error @ (Obstacle::Provider(_) | Obstacle::Lease))) => warn!(%error, "the loop failed"),
            (Some(Obstacle::Provider(_)), None) => info!("the provider answers again"),
            // Each watch tells of its own trouble.
            (_, Some(Obstacle::Watch(_)) | None) => {}
        }
        self.obstacle = obstacle.cloned();
    }

    pub(super) fn decided(&mut self, plan: &Plan, cluster: &Cluster) -> News {
        if !mem::replace(&mut self.has_decided, true) {
            first_sight(plan, cluster);
        }
        let message = status::message(plan);
        match &message {
            _ if message == self.message => {}
            Some(message) => warn!("{message}"),
            None => info!("autoscaling is back to normal"),
        }
        self.message = message;
        self.unhelped(&plan.scale_up.unhelped);
        self.staying(plan);
        News { added: self.increases(plan), removed: self.removals(&plan.scale_down.started) }
    }

    pub(super) fn notice(&self, notice: &Notice) {
        match notice {
            Notice::ScaledUp(Increase { group, .. }) => info!(%group, "{notice}"),
            Notice::Marked(removal) | Notice::Removed(removal) => {
                info!(group = %removal.group, node = %removal.node, "{notice}");
            }
            Notice::Abandoned { removal, .. } => warn!(group = %removal.group, node = %removal.node, "{notice}"),
            Notice::ScaleUpFailed { group, .. } => warn!(%group, "{notice}"),
            Notice::Withdrawn { error: None, .. }
            | Notice::MachinesDeleted { error: None, .. }
            | Notice::Evicted { error: None, .. }
            | Notice::Unmarked { error: None, .. }
            | Notice::Replacing(_)
            | Notice::Replaced(_) => info!("{notice}"),
            _ => warn!("{notice}"),
        }
    }

    fn increases(&mut self, plan: &Plan) -> u32 {
        let (earlier, mut added) = (mem::take(&mut self.increases), 0);
        for increase @ Increase { group, from, to, purpose, pods, .. } in &plan.scale_up.increases {
            let before = earlier.get(group).filter(|_| self.dry_run).copied().unwrap_or(0);
            self.increases.insert(group.clone(), increase.count());
            added += increase.count().saturating_sub(before);
            if increase.count() != before {
                let verb = if self.dry_run { "would grow" } else { "growing" };
                info!(%group, from, to, ?purpose, pods = pods.len(), "{verb} a group");
            }
        }
        if added > 0 {
            plan.scale_up.choices.iter().for_each(|choice| info!("buying {choice}"));
        }
        added
    }

    fn removals(&mut self, started: &[Removal]) -> u32 {
        // In a dry run the node stays, and is chosen again for as long as it is unneeded.
        self.removals.retain(|node| self.unneeded.contains(node));
        let mut removed = 0;
        for Removal { node, group, cause, utilization, moves, .. } in started {
            if self.removals.insert(node.clone()) {
                let verb = if self.dry_run { "would remove" } else { "decided to remove" };
                info!(%group, %node, %cause, utilization = utilization.value, pods = moves.len(), "{verb} a node");
                removed += 1;
            }
        }
        removed
    }

    fn unhelped(&mut self, unhelped: &[Unhelped]) {
        let earlier = mem::take(&mut self.unhelped);
        for Unhelped { pods, obstacle } in
            unhelped.iter().filter(|it| !matches!(it.obstacle, planner::Obstacle::Deferred(_)))
        {
            let reason = obstacle.to_string();
            if self.unhelped.insert(reason.clone()) && !earlier.contains(&reason) {
                info!(pods = pods.len(), such_as = pods.iter().take(EXAMPLES).join(","), reason, "pods get no node");
            }
        }
    }

    fn staying(&mut self, plan: &Plan) {
        let unneeded = &plan.scale_down.unneeded;
        for new in unneeded.iter().filter(|unneeded| !self.unneeded.contains(&unneeded.node)) {
            info!(group = %new.group, node = %new.node, since = %new.since, "a node is unneeded");
        }
        self.unneeded = unneeded.iter().map(|unneeded| unneeded.node.clone()).collect();
        if enabled!(Level::DEBUG) {
            let kept = &plan.scale_down.unremovable;
            for kept in kept.iter().filter(|kept| self.unremovable.get(&kept.node) != Some(&kept.reason)) {
                debug!(node = %kept.node, reason = %kept.reason, detail = %kept.detail, "a node stays");
            }
            self.unremovable = kept.iter().map(|kept| (kept.node.clone(), kept.reason)).collect();
        }
    }
}

fn first_sight(plan: &Plan, cluster: &Cluster) {
    let (nodes, pods, groups) = (cluster.nodes().len(), cluster.pods().len(), plan.status.groups.len());
    info!(nodes, pods, groups, "made the first decision");
    let unsupported = cluster.pods().filter_map(|pod| Some((pod.shape.unsupported.as_ref()?, pod.key())));
    for (reason, pods) in unsupported.into_group_map().into_iter().sorted() {
        let such_as = pods.iter().k_smallest(EXAMPLES).join(",");
        warn!(pods = pods.len(), such_as, %reason, "pods cannot be simulated, so they keep their nodes and get no new one");
    }
}
