//! Removals: protected nodes and pods, budgets, minimums and zero-or-max groups.

use core_types::{DisruptionBudget, Node, Pod, well_known};
use itertools::Itertools;

use super::{Case, Finding, Limit, protection};
use crate::{PauseLevel, Removal};

pub(super) fn check(case: Case<'_>, findings: &mut Vec<Finding>) {
    let started = &case.plan.scale_down.started;
    if started.is_empty() {
        return;
    }
    for removal in started {
        findings.extend(
            node_protection(case, removal).map(|why| Finding::ProtectedNode { node: removal.node.clone(), why }),
        );
        findings.extend(displaced(case, removal).filter_map(|pod| check_pod(case, removal, pod)));
    }
    findings.extend(budgets(case).filter_map(|budget| check_budget(case, budget)));
    check_groups(case, findings);
    check_limits(case, findings);
}

fn budgets(case: Case<'_>) -> impl Iterator<Item = &DisruptionBudget> {
    case.cluster.inventory.budgets.iter()
}

/// The pods that would have gone on running there.
fn displaced<'a>(case: Case<'a>, removal: &Removal) -> impl Iterator<Item = &'a Pod> + use<'a> {
    let pods = case.cluster.pods_on(&removal.node).iter().map(|pod| &**pod);
    pods.filter(|pod| !pod.belongs_to_node() && pod.deleted.is_none())
}

fn node_protection(case: Case<'_>, removal: &Removal) -> Option<&'static str> {
    let (Some(node), Some((group, status))) = (case.cluster.node(&removal.node), case.group(&removal.group)) else {
        return Some("it, or its group, is unknown or unreadable");
    };
    let windows = &case.settings.scale_down.windows;
    let may_drain =
        case.settings.ignore_waits || windows.is_empty() || windows.iter().any(|it| it.contains(case.plan.at));
    let objections = [
        (!case.settings.scale_down.enabled, "scale-down is off"),
        (!case.is_member(node, group), "it is not in that group"),
        (node.unreadable.is_some(), "it is unreadable"),
        (node.annotations.has(well_known::SCALE_DOWN_DISABLED_ANNOTATION, "true"), "it is annotated to stay"),
        (group.hold.is_some(), "its group is on hold"),
        (status.pause != PauseLevel::Running, "removals are paused"),
        (!may_drain && !removal.moves.is_empty(), "no disruption window is open"),
    ];
    objections.into_iter().find(|(applies, _)| *applies).map(|(_, why)| why)
}

fn check_pod(case: Case<'_>, removal: &Removal, pod: &Pod) -> Option<Finding> {
    let (name, node) = (pod.key(), removal.node.clone());
    let has_budget = budgets(case).any(|budget| budget.covers(pod));
    match protection(pod, has_budget, &case.settings.scale_down.drain, case.plan.at) {
        Some(why) => Some(Finding::ProtectedPod { pod: name, node, why }),
        None if removal.moves.iter().any(|(moved, _)| *moved == name) => None,
        None => Some(Finding::Stranded { pod: name, node }),
    }
}

/// One node may hold more pods than the budget has left, since evictions wait for it to recover; it needs only one.
fn check_budget(case: Case<'_>, budget: &DisruptionBudget) -> Option<Finding> {
    let charged = |removal| displaced(case, removal).filter(|pod| pod.ready && budget.covers(pod)).count() as u32;
    let charges: Vec<u32> = case.plan.scale_down.started.iter().map(charged).collect();
    let largest = charges.iter().copied().max().filter(|largest| *largest > 0)?;
    let (needed, allowed) = (charges.iter().sum::<u32>() - largest + 1, budget.disruptions_allowed);
    (needed > allowed).then(|| Finding::OverBudget { budget: budget.name.clone(), allowed, needed })
}

fn check_groups(case: Case<'_>, findings: &mut Vec<Finding>) {
    let started = &case.plan.scale_down.started;
    for (group, status) in started.iter().map(|removal| &removal.group).unique().filter_map(|id| case.group(id)) {
        let removed = started.iter().filter(|removal| removal.group == group.id).count() as u32;
        let size = status.target.saturating_sub(removed);
        if size < group.min {
            findings.push(Finding::OutOfBounds { group: group.id.clone(), size, min: group.min, max: group.max });
        }
        let stays =
            |node: &Node| case.is_member(node, group) && !case.is_removed(node) && !node.is_marked_for_deletion();
        if group.options.zero_or_max && case.nodes().any(stays) {
            findings.push(Finding::SplitGroup { group: group.id.clone() });
        }
    }
}

fn check_limits(case: Case<'_>, findings: &mut Vec<Finding>) {
    let (removed, left): (Vec<&Node>, Vec<&Node>) = case.nodes().partition(|node| case.is_removed(node));
    for (limit, bounds) in Limit::all(&case.settings.limits) {
        let total = |nodes: &[&Node]| limit.total(nodes.iter().copied(), &case.cloud.gpu_label);
        if total(&removed) > 0 && total(&left) < bounds.min {
            findings.push(Finding::PastLimit { amount: total(&left), limit, bound: bounds.min });
        }
    }
}
