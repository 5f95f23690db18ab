use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use core_types::{NamespacedName, UnremovableReason};
use itertools::Itertools;
use planner::{Obstacle, Purpose};

use super::{Cost, Report, reasons, why_kept};
use crate::explain::meaning;
use crate::text::{count, section, sentences, some};

const HOURS_A_MONTH: f64 = 730.0;

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.summary(f)?;
        sentences(f, "Warnings", &self.warnings)?;
        self.groups(f)?;
        self.additions(f)?;
        self.removals(f)?;
        self.pending(f)?;
        self.kept(f)?;
        self.cost.iter().try_for_each(|cost| cost.fmt(f))?;
        self.gaps.fmt(f)
    }
}

impl Report<'_> {
    fn summary(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let up = &self.plan.scale_up;
        let (nodes, pods) = (count(self.kept.len() + self.remove.len(), "node"), count(self.pod_count, "pod"));
        writeln!(f, "The cluster has {nodes} and {pods}, {} of them pending.", up.unschedulable + up.unprocessed)?;
        let added = self.add.values().map(|count| *count as usize).sum();
        let changes = [("add", added), ("remove", self.remove.len())].into_iter().filter(|(_, nodes)| *nodes > 0);
        match (&self.halted, changes.map(|(verb, nodes)| format!("{verb} {}", count(nodes, "node"))).join(" and ")) {
            (Some(why), _) => writeln!(f, "The autoscaler would stand still: {why}"),
            (None, changes) if changes.is_empty() => writeln!(f, "The autoscaler would add and remove no node."),
            (None, changes) => writeln!(f, "The autoscaler would {changes}."),
        }
    }

    fn groups(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let is_priced = self.cost.is_some();
        let header =
            ["NAME", "NODES", "AFTER", "MIN", "MAX", if is_priced { "NODE PRICE" } else { "" }].map(String::from);
        let rows = self.groups.iter().sorted_by_key(|(_, group)| group.size == group.after).map(|(id, group)| {
            let max = group.max.map_or("none".into(), |max| max.to_string());
            let price = group.price.map(|price| price.to_string()).unwrap_or_default();
            [id.to_string(), group.size.to_string(), group.after.to_string(), group.min.to_string(), max, price]
        });
        section(f, "Groups", (!self.groups.is_empty()).then_some(header).into_iter().chain(rows))
    }

    fn additions(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let rows = self.plan.scale_up.increases.iter().map(|increase| {
            let purpose = match increase.purpose {
                Purpose::PendingPods if increase.pods.is_empty() => "for pending pods".into(),
                Purpose::PendingPods => format!("for {}", some(&increase.pods)),
                Purpose::MinimumSize => "to reach its minimum".into(),
                Purpose::Replacement => "to replace dearer nodes".into(),
            };
            [increase.group.to_string(), format!("+{}", increase.count()), purpose]
        });
        section(f, "Add", rows)?;
        let telling =
            self.plan.scale_up.choices.iter().filter(|it| it.runner_up.is_some() || it.chosen.price.is_some());
        section(f, "Choices", telling.map(|choice| [choice.to_string()]))
    }

    fn removals(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let rows = self.removals.iter().map(|(node, removal)| {
            let pods: Vec<_> = removal.moves.keys().collect();
            let evicts = if pods.is_empty() { String::new() } else { format!(", evicting {}", some(&pods)) };
            [node.to_string(), removal.group.to_string(), format!("{}{evicts}", removal.cause)]
        });
        section(f, "Remove", rows)?;
        section(f, "Replace", self.replacement.iter().map(|it| [it.replacement.to_string()]))
    }

    fn pending(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let up = &self.plan.scale_up;
        let mut sections: [BTreeMap<Vec<String>, Vec<&NamespacedName>>; 2] = Default::default();
        for unhelped in &up.unhelped {
            let is_set_aside = matches!(unhelped.obstacle, Obstacle::Deferred(_) | Obstacle::Ignored(_));
            sections[usize::from(is_set_aside)]
                .entry(reasons(&unhelped.obstacle, some))
                .or_default()
                .extend(&unhelped.pods);
        }
        for (heading, pods_by_reasons) in ["Pods that no group can help", "Pods set aside"].into_iter().zip(sections) {
            let rows = pods_by_reasons.into_iter().flat_map(|(reasons, pods)| {
                std::iter::once(some(&pods)).chain(reasons.into_iter().map(|reason| format!("  {reason}")))
            });
            section(f, heading, rows.map(|row| [row]))?;
        }
        let placed: Vec<_> = up.placed.iter().map(|placement| &placement.pod).collect();
        section(f, "Pending pods that need no new node", (!placed.is_empty()).then(|| [some(&placed)]))
    }

    /// Nodes that are simply busy or unmanaged share a row, so that those which something holds stand out.
    fn kept(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut nodes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for kept in &self.plan.scale_down.unremovable {
            let is_routine =
                matches!(kept.reason, UnremovableReason::NotUnderutilized | UnremovableReason::NotAutoscaled);
            let why = if is_routine { meaning(kept.reason) } else { why_kept(kept) };
            nodes.entry((!is_routine, kept.reason, why)).or_default().push(&kept.node);
        }
        section(
            f,
            "Keep",
            nodes.into_iter().map(|((.., why), mut nodes)| {
                nodes.sort();
                [some(&nodes), why.into()]
            }),
        )
    }
}

impl Display for Cost<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { before, after, unpriced_groups } = self;
        let change = after - before;
        let mut lines = vec![format!(
            "{before:.4}/h now and {after:.4}/h after: {change:+.4}/h, or {:+.2} a month",
            change * HOURS_A_MONTH
        )];
        if !unpriced_groups.is_empty() {
            lines.push(format!("Not counted, for lack of a price: {}", some(unpriced_groups)));
        }
        sentences(f, "Cost", &lines)
    }
}
