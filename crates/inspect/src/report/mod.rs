//! What `plan` prints.

mod display;

use std::collections::BTreeMap;
use std::sync::Arc;

use core_types::{Name, NamespacedName, Price, Unremovable};
use itertools::Itertools;
use planner::{Basket, Obstacle, Plan};
use serde::Serialize;

use crate::{Gaps, Outlook, UNBOUNDED};

/// A decision in brief. It displays as text for people, and serialises as `plan -o json`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report<'a> {
    add: BTreeMap<&'a Name, u32>,
    remove: Vec<&'a Name>,
    pending: BTreeMap<&'a NamespacedName, Arc<[String]>>,
    kept: BTreeMap<&'a Name, String>,
    deferred: BTreeMap<&'a NamespacedName, &'a Name>,
    ignored: BTreeMap<&'a NamespacedName, &'a Name>,
    halted: Option<String>,
    groups: BTreeMap<&'a Name, Group>,
    removals: BTreeMap<&'a Name, Removal<'a>>,
    choices: Vec<Choice<'a>>,
    replacement: Option<Replacement<'a>>,
    cost: Option<Cost<'a>>,
    warnings: Vec<String>,
    #[serde(flatten)]
    gaps: &'a Gaps,
    #[serde(skip)]
    plan: &'a Plan,
    #[serde(skip)]
    pod_count: usize,
}

#[derive(Clone, Debug, Serialize)]
struct Group {
    size: u32,
    after: u32,
    min: u32,
    max: Option<u32>,
    price: Option<Price>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Removal<'a> {
    pub(crate) group: &'a Name,
    pub(crate) cause: String,
    pub(crate) utilization: f64,
    pub(crate) price: Option<Price>,
    pub(crate) moves: BTreeMap<&'a NamespacedName, &'a Name>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Choice<'a> {
    by: &'a Name,
    chosen: &'a Basket,
    runner_up: Option<&'a Basket>,
    saving: Option<f64>,
    #[serde(skip)]
    pub(crate) whole: &'a planner::Choice,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Replacement<'a> {
    #[serde(flatten)]
    pub(crate) replacement: &'a planner::Replacement,
    saving: f64,
}

/// The hourly price of the groups that have one.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Cost<'a> {
    before: f64,
    after: f64,
    unpriced_groups: Vec<&'a Name>,
}

impl Outlook {
    /// The decision in brief.
    pub fn report(&self) -> Report<'_> {
        let plan = &self.plan;
        let add: BTreeMap<_, _> =
            plan.scale_up.increases.iter().map(|increase| (&increase.group, increase.count())).collect();
        let removals: BTreeMap<_, _> =
            plan.scale_down.started.iter().map(|removal| (&removal.node, removal.into())).collect();
        let groups = groups(plan, &add);
        let mut report = Report {
            add,
            remove: removals.keys().copied().collect(),
            pending: BTreeMap::new(),
            kept: plan
                .scale_down
                .unremovable
                .iter()
                .map(|kept| (&kept.node, format!("{}: {}", kept.reason, why_kept(kept))))
                .collect(),
            deferred: BTreeMap::new(),
            ignored: BTreeMap::new(),
            halted: plan.halt.map(|halt| halt.to_string()),
            cost: cost(plan, &groups),
            groups,
            removals,
            choices: plan.scale_up.choices.iter().map(Choice::from).collect(),
            replacement: plan.scale_down.replacement.as_ref().map(Replacement::from),
            warnings: self.warnings(),
            gaps: &self.gaps,
            plan,
            pod_count: self.cluster.pods().len(),
        };
        for unhelped in &plan.scale_up.unhelped {
            let pods = unhelped.pods.iter();
            match &unhelped.obstacle {
                Obstacle::Deferred(why) => report.deferred.extend(pods.map(|pod| (pod, why))),
                Obstacle::Ignored(why) => report.ignored.extend(pods.map(|pod| (pod, why))),
                obstacle => {
                    let reasons: Arc<[_]> = reasons(obstacle, |groups| groups.join(", ")).into();
                    report.pending.extend(pods.map(|pod| (pod, reasons.clone())));
                }
            }
        }
        report
    }
}

fn groups<'a>(plan: &'a Plan, add: &BTreeMap<&Name, u32>) -> BTreeMap<&'a Name, Group> {
    let removed = plan.scale_down.started.iter().counts_by(|removal| &removal.group);
    let group = |status: &'a planner::GroupStatus| {
        let (id, size) = (&status.id, status.target);
        let after = (size + add.get(id).unwrap_or(&0)).saturating_sub(removed.get(id).map_or(0, |count| *count as u32));
        let max = Some(status.max).filter(|max| *max != UNBOUNDED);
        (id, Group { size, after, min: status.min, max, price: status.price })
    };
    plan.status.groups.iter().map(group).collect()
}

fn cost<'a>(plan: &Plan, groups: &BTreeMap<&'a Name, Group>) -> Option<Cost<'a>> {
    groups.values().find(|group| group.price.is_some())?;
    let total =
        |nodes: fn(&Group) -> u32| groups.values().filter_map(|group| Some(group.price? * nodes(group))).sum::<Price>();
    // The old nodes of a replacement go in a later decision, once the new ones are ready.
    let is_started = |node: &Name| plan.scale_down.started.iter().any(|removal| removal.node == *node);
    let awaited = plan.scale_down.replacement.as_ref().filter(|replacement| !replacement.nodes.iter().any(is_started));
    let unpriced = groups.iter().filter(|(_, group)| group.price.is_none() && group.size.max(group.after) > 0);
    Some(Cost {
        before: rounded(total(|group| group.size).hourly()),
        after: rounded(
            total(|group| group.after).hourly() - awaited.map_or(0.0, |replacement| replacement.price.hourly()),
        ),
        unpriced_groups: unpriced.map(|(id, _)| *id).collect(),
    })
}

/// Without the noise that sums of decimal fractions pick up.
fn rounded(amount: f64) -> f64 {
    (amount * 1e9).round() / 1e9
}

/// Why pods get no node: one entry for each reason, with the groups that give it as `list` writes them.
fn reasons(obstacle: &Obstacle, list: fn(&[Name]) -> String) -> Vec<String> {
    match obstacle {
        Obstacle::Refused(refusals) if !refusals.is_empty() => {
            refusals.iter().map(|refusal| format!("{} ({})", refusal.reason, list(&refusal.groups))).collect()
        }
        other => vec![other.to_string()],
    }
}

/// Why a node stays, in words.
pub(crate) fn why_kept(kept: &Unremovable) -> &str {
    if kept.detail.is_empty() { crate::explain::meaning(kept.reason) } else { &kept.detail }
}

impl<'a> From<&'a planner::Removal> for Removal<'a> {
    fn from(removal: &'a planner::Removal) -> Self {
        Self {
            group: &removal.group,
            cause: removal.cause.to_string(),
            utilization: removal.utilization.value,
            price: removal.price,
            moves: removal.moves.iter().map(|(pod, node)| (pod, node)).collect(),
        }
    }
}

impl<'a> From<&'a planner::Choice> for Choice<'a> {
    fn from(choice: &'a planner::Choice) -> Self {
        let planner::Choice { by, chosen, runner_up } = choice;
        Self { by, chosen, runner_up: runner_up.as_ref(), saving: choice.saving().map(rounded), whole: choice }
    }
}

impl<'a> From<&'a planner::Replacement> for Replacement<'a> {
    fn from(replacement: &'a planner::Replacement) -> Self {
        Self { replacement, saving: rounded(replacement.saving()) }
    }
}
