//! What must be true once the faults have long been over.

use std::sync::Arc;

use core_types::well_known::{CANDIDATE_TAINT, DELETION_TAINT};
use core_types::{Name, Node, Template};
use planner::Settings;
use planner::checker::Limit;

use super::Violation;
use super::referee::past_limit;
use crate::cloud::{Pool, State};
use crate::world::World;

pub(super) fn judge(world: &mut World<'_>, settings: &Settings) -> Vec<Violation> {
    let mut violations: Vec<_> = world.store.nodes().filter_map(left_tainted).collect();
    violations.extend(
        world.cloud.pools.iter().filter(|pool| !is_held_by_minimum(pool, world, settings)).filter_map(left_over),
    );
    let offers: Vec<_> = world.cloud.pools.iter().filter_map(|pool| offer(pool, world, settings)).collect();
    let waiting: Vec<_> = world.store.waiting().filter(|pod| !pod.belongs_to_node()).cloned().collect();
    for (group, template) in offers {
        let mut what_if = world.store.snapshot.fork();
        what_if.add_from_template(&template, "new".into());
        let pod = waiting.iter().find(|pod| what_if.check(pod, "new").is_ok());
        violations.extend(pod.map(|pod| Violation::LeftPending { pod: pod.key(), group }));
    }
    violations
}

fn left_tainted(node: &Node) -> Option<Violation> {
    let taint = [DELETION_TAINT, CANDIDATE_TAINT].into_iter().find(|key| node.taint(key).is_some());
    let what = taint.or(node.unschedulable.then_some("a cordon"))?;
    Some(Violation::LeftTainted { node: node.name.clone(), what: what.into() })
}

/// They stay by design if the group is at its minimum, or if most of its machines have no node: that looks like a
/// mismatch of ids.
fn left_over(pool: &Pool) -> Option<Violation> {
    let count = pool.unmet() + pool.count(|state| matches!(state, State::Dud | State::Failed));
    let looks_mismatched = pool.count(|state| state == State::Dud) > pool.count(|state| state == State::Running);
    (count > 0 && pool.group.target > pool.group.min && !looks_mismatched)
        .then(|| Violation::LeftOver { group: pool.group.id.clone(), count })
}

/// Whether it is a zero-or-max group that the cluster's minimum does not let go. No part of it may go alone.
fn is_held_by_minimum(pool: &Pool, world: &World<'_>, settings: &Settings) -> bool {
    let others = || world.store.nodes().filter(|node| pool.state(&node.provider_id).is_none());
    pool.group.options.zero_or_max
        && pool.count(|state| state == State::Running) > 0
        && (Limit::all(&settings.limits).into_iter())
            .any(|(limit, bounds)| limit.total(others(), world.cloud.gpu_label()) < bounds.min)
}

/// A new node of the group, if it may grow.
fn offer(pool: &Pool, world: &World<'_>, settings: &Settings) -> Option<(Name, Template)> {
    let (group, node) = (&pool.group, &pool.group.template.as_ref()?.node);
    let smallest_step = if group.options.zero_or_max { group.headroom() } else { group.headroom().min(1) };
    if smallest_step == 0 || past_limit(world, settings, &vec![node; smallest_step as usize]).is_some() {
        return None;
    }
    let pods = world.daemon_sets().filter(|set| set.should_run_on(node)).map(|set| Arc::new(set.pod())).collect();
    Some((group.id.clone(), Template { node: node.clone(), pods }))
}
