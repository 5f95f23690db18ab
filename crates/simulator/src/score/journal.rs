//! Plans and notices, in words.

use std::collections::BTreeSet;

use core_types::NamespacedName;
use itertools::Itertools;
use planner::{Choice, Increase, Notice, Obstacle, Plan, Purpose, Removal, RemovalCause};

use super::Topic;

/// A topic, what happened, and why.
pub(super) type Line = (Topic, String, String);

/// Tells of each plan what is new in it.
#[derive(Default)]
pub(super) struct Narrator {
    obstacles: BTreeSet<String>,
}

impl Narrator {
    pub(super) fn plan(&mut self, plan: &Plan) -> Vec<Line> {
        let mut lines: Vec<Line> =
            plan.scale_up.increases.iter().map(|it| increase(it, &plan.scale_up.choices)).collect();
        lines.extend(plan.scale_down.started.iter().map(removal));
        let unhelped = plan.scale_up.unhelped.iter().filter(|it| !matches!(it.obstacle, Obstacle::Deferred(_)));
        let unhelped = unhelped.map(|it| (format!("No node for {}", pods(&it.pods)), obstacle(&it.obstacle)));
        let halt = plan.halt.map(|halt| ("Nothing is added or removed".to_owned(), halt.to_string()));
        let told = std::mem::take(&mut self.obstacles);
        for (what, why) in unhelped.chain(halt) {
            if self.obstacles.insert(why.clone()) && !told.contains(&why) {
                lines.push((Topic::Trouble, what, why));
            }
        }
        lines
    }
}

pub(super) fn notice(notice: &Notice) -> Option<Line> {
    let topic = match notice {
        Notice::ScaledUp(_) | Notice::Marked(_) | Notice::Removed(_) | Notice::Replaced(_) => return None,
        Notice::Evicted { error: None, .. } | Notice::Unmarked { error: None, .. } => return None,
        Notice::Replacing(_) => Topic::Replace,
        _ => Topic::Trouble,
    };
    let text = notice.to_string();
    let (what, why) = text.split_once(": ").unwrap_or((&text, ""));
    let mut letters = what.chars();
    Some((topic, letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect(), why.into()))
}

fn increase(increase: &Increase, choices: &[Choice]) -> Line {
    let Increase { group, from, to, .. } = increase;
    let purpose = match increase.purpose {
        Purpose::PendingPods if increase.pods.is_empty() => "for pending pods".into(),
        Purpose::PendingPods => format!("for {}", pods(&increase.pods)),
        Purpose::MinimumSize => "to reach its minimum".into(),
        Purpose::Replacement => "to take the pods of dearer nodes".into(),
    };
    let choices = choices.iter().filter(|choice| choice.chosen.nodes.contains_key(group)).map(Choice::to_string);
    (Topic::Add, format!("Group {group} grows from {from} to {to}"), [purpose].into_iter().chain(choices).join("; "))
}

fn removal(removal: &Removal) -> Line {
    let moves = inspect::count(removal.moves.len(), "pod");
    let why = match removal.cause {
        RemovalCause::Empty => "it is empty".into(),
        RemovalCause::Unready => "it has not been ready for a long time".into(),
        RemovalCause::Replaced => format!("cheaper nodes have room for its {moves}"),
        RemovalCause::Underutilized => {
            let (resource, percent) = (&removal.utilization.resource, removal.utilization.value * 100.0);
            format!("{percent:.0}% of its {resource} is requested, and other nodes have room for its {moves}")
        }
    };
    let price = removal.price.map(|price| format!("; it costs {price}")).unwrap_or_default();
    (Topic::Remove, format!("Removing node {}", removal.node), why + &price)
}

fn obstacle(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Refused(refusals) if !refusals.is_empty() => refusals
            .iter()
            .map(|refusal| format!("{}: {}", refusal.groups.iter().format(", "), refusal.reason))
            .join("; "),
        other => other.to_string(),
    }
}

fn pods(pods: &[NamespacedName]) -> String {
    match pods {
        [] => "no pod".into(),
        [only] => format!("pod {only}"),
        [first, ..] => format!("{} pods, such as {first}", pods.len()),
    }
}
