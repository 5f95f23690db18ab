//! Increases: bounds, limits, and whether the new nodes could hold their pods.

use std::iter;

use core_types::{Node, NodeGroup, Pod, Resources};
use itertools::Itertools;

use super::fit::{is_counted, lone_refusal};
use super::{Case, Finding, Limit};
use crate::{Action, Increase, PauseLevel};

pub(super) fn check(case: Case<'_>, findings: &mut Vec<Finding>) {
    let increases = &case.plan.scale_up.increases;
    for step in &case.plan.progress.steps {
        if let Action::Increase { group, count } = &step.action {
            let planned = increases.iter().filter(|increase| increase.group == *group).map(Increase::count).sum();
            if *count != planned {
                findings.push(Finding::Unexplained { group: group.clone(), asked: *count, planned });
            }
        }
    }
    for increase in increases {
        findings.extend(check_group(case, increase));
    }
    if !increases.is_empty() {
        check_limits(case, findings);
    }
}

fn check_group(case: Case<'_>, increase: &Increase) -> Option<Finding> {
    let id = increase.group.clone();
    let Some((group, status)) = case.group(&id) else {
        return Some(Finding::MayNotGrow { group: id, why: "it is unknown or unreadable" });
    };
    let size = status.target + increase.count();
    if status.pause == PauseLevel::Everything {
        Some(Finding::MayNotGrow { group: id, why: "it is paused" })
    } else if status.backoff.is_some() {
        Some(Finding::MayNotGrow { group: id, why: "it is backed off" })
    } else if size > group.max {
        Some(Finding::OutOfBounds { group: id, size, min: group.min, max: group.max })
    } else if group.options.zero_or_max && size != group.max {
        Some(Finding::SplitGroup { group: id })
    } else {
        let pods: Vec<&Pod> =
            increase.pods.iter().filter_map(|name| case.cluster.pod(name)).map(|pod| &**pod).collect();
        // A group's nodes may differ, and the planner is free to expect any one of them.
        let refusals = likenesses(case, group).map(|node| joint_refusal(case, &pods, node, increase.count()));
        let why = refusals.collect::<Option<Vec<_>>>()?.into_iter().next()?;
        Some(Finding::DoNotFitNewNodes { group: id, why })
    }
}

/// The nodes that a new one of `group` might be like.
fn likenesses<'a>(case: Case<'a>, group: &'a NodeGroup) -> impl Iterator<Item = &'a Node> {
    let described = group.template.iter().map(|template| &template.node);
    described.chain(case.nodes().filter(move |node| case.is_member(node, group)))
}

/// Why no packing could put `pods` on `count` nodes like `node`. A plan does not say which pod goes on which.
fn joint_refusal(case: Case<'_>, pods: &[&Pod], node: &Node, count: u32) -> Option<String> {
    let mut fresh = Node { unschedulable: false, ..node.clone() };
    fresh.taints.retain(|taint| !case.settings.nodes.is_transient_taint(&taint.key));
    let profile = &case.settings.scheduler;
    if let Some((pod, why)) = pods.iter().find_map(|pod| Some((pod, lone_refusal(pod, &fresh, profile)?))) {
        return Some(format!("pod {}: {why}", pod.key()));
    }
    let mut total = Resources::default();
    pods.iter().for_each(|pod| total.add_pod(&pod.shape.requests));
    total.iter().filter(|(resource, _)| is_counted(resource, profile)).find_map(|(resource, wanted)| {
        let each = node.allocatable.get(resource);
        if wanted > each.saturating_mul(count.into()) {
            return Some(format!("{count} nodes have too little {resource}"));
        }
        // The n largest pods are all at least as large as the nth, and only so many of those fit a node.
        let sizes = pods.iter().map(|pod| pod.shape.requests.get(resource)).filter(|size| *size > 0).sorted().rev();
        let too_many = (1..).zip(sizes).any(|(rank, size)| rank > (each / size).saturating_mul(count.into()));
        too_many.then(|| format!("their {resource} cannot be split among {count} nodes"))
    })
}

fn check_limits(case: Case<'_>, findings: &mut Vec<Finding>) {
    let (mut expected, mut added): (Vec<&Node>, Vec<&Node>) = Default::default();
    expected.extend(case.nodes().filter(|node| node.is_ready() && !node.is_marked_for_deletion()));
    for (group, status) in case.cloud.groups.iter().filter_map(|group| case.group(&group.id)) {
        let Some(node) = likenesses(case, group).next() else { continue };
        let increases = case.plan.scale_up.increases.iter().filter(|increase| increase.group == group.id);
        added.extend(iter::repeat_n(node, increases.map(Increase::count).sum::<u32>() as usize));
        expected.extend(iter::repeat_n(node, status.upcoming.saturating_sub(status.counts.not_started) as usize));
    }
    for (limit, bounds) in Limit::all(&case.settings.limits) {
        let total = |nodes: &[&Node]| limit.total(nodes.iter().copied(), &case.cloud.gpu_label);
        let amount = total(&expected).saturating_add(total(&added));
        if total(&added) > 0 && amount > bounds.max {
            findings.push(Finding::PastLimit { limit, amount, bound: bounds.max });
        }
    }
}
