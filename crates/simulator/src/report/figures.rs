//! The summary's figures, and how numbers are written.

use itertools::Itertools;

use super::Report;
use crate::{GroupTotals, Summary};

#[derive(Clone, Copy)]
enum Unit {
    Decimals(usize),
    Share,
    Seconds,
}

/// A name, a unit, whether it is a headline, and the value.
type Definition = (&'static str, Unit, bool, fn(&Summary) -> Option<f64>);

const FIGURES: [Definition; 13] = [
    ("Cost", Unit::Decimals(2), true, |it| it.cost),
    ("Node hours", Unit::Decimals(1), true, |it| Some(it.node_hours)),
    ("Most nodes at once", Unit::Decimals(0), false, |it| Some(it.peak_nodes.into())),
    ("CPU utilisation", Unit::Share, true, |it| Some(it.cpu_utilization)),
    ("Memory utilisation", Unit::Share, true, |it| Some(it.memory_utilization)),
    ("Pods that waited", Unit::Decimals(0), false, |it| Some(it.waits.pods as f64)),
    ("Median wait", Unit::Seconds, true, |it| Some(it.waits.median_seconds)),
    ("95th percentile wait", Unit::Seconds, false, |it| Some(it.waits.p95_seconds)),
    ("Longest wait", Unit::Seconds, false, |it| Some(it.waits.longest_seconds)),
    ("Pending at the end", Unit::Decimals(0), false, |it| Some(it.pending_at_end as f64)),
    ("Evictions", Unit::Decimals(0), true, |it| Some(it.evictions as f64)),
    ("Nodes asked for", Unit::Decimals(0), false, |it| Some(it.nodes_added.into())),
    ("Nodes removed", Unit::Decimals(0), false, |it| Some(it.nodes_removed.into())),
];

pub(super) struct Figure {
    pub(super) name: String,
    pub(super) is_headline: bool,
    /// One for each run.
    pub(super) values: Vec<String>,
    /// From the first run to the second; empty if there is none to tell.
    pub(super) change: String,
}

impl Figure {
    fn new(name: &str, unit: Unit, is_headline: bool, values: Vec<Option<f64>>) -> Self {
        let write = |value: f64| match unit {
            Unit::Decimals(places) => number(value, places),
            Unit::Share => format!("{:.1}%", 100.0 * value),
            Unit::Seconds => span(value.round() as u64),
        };
        let change = match (unit, &values[..]) {
            (_, [Some(before), Some(after)]) if write(*before) == write(*after) => String::new(),
            (Unit::Share, [Some(before), Some(after)]) => format!("{:+.1} points", 100.0 * (after - before)),
            (_, [Some(before), Some(after)]) if *before > 0.0 => format!("{:+.1}%", 100.0 * (after / before - 1.0)),
            _ => String::new(),
        };
        let values = values.into_iter().map(|value| value.map_or("no price".into(), write)).collect();
        Self { name: name.into(), is_headline, values, change }
    }
}

impl Report {
    pub(super) fn figures(&self) -> Vec<Figure> {
        let figure = |(name, unit, is_headline, value): &Definition| {
            Figure::new(name, *unit, *is_headline, self.runs.iter().map(|it| value(&it.run.summary)).collect())
        };
        FIGURES.iter().map(figure).collect()
    }

    /// The positions of the groups that ever had a node, the busiest first.
    pub(super) fn used_groups(&self) -> Vec<usize> {
        let hours = |group: usize| self.runs.iter().map(|it| it.run.groups[group].node_hours).sum::<f64>();
        let all = 0..self.runs.first().map_or(0, |it| it.run.groups.len());
        all.filter(|group| hours(*group) > 0.0).sorted_by(|a, b| hours(*b).total_cmp(&hours(*a))).collect()
    }

    /// A heading, and each used group's cost, or its node hours where prices are missing.
    pub(super) fn group_figures(&self) -> (&'static str, Vec<Figure>) {
        let (heading, value): (_, fn(&GroupTotals) -> Option<f64>) = if self.has_prices() {
            ("Cost by group", |it| it.cost)
        } else {
            ("Node hours by group", |it| Some(it.node_hours))
        };
        let figure = |group: usize| {
            let values = self.runs.iter().map(|it| value(&it.run.groups[group])).collect();
            Figure::new(&self.runs[0].run.groups[group].name, Unit::Decimals(2), false, values)
        };
        (heading, self.used_groups().into_iter().map(figure).collect())
    }

    pub(super) fn has_prices(&self) -> bool {
        self.runs.iter().all(|it| it.run.summary.cost.is_some())
    }
}

/// With commas between thousands.
pub(super) fn number(value: f64, places: usize) -> String {
    let text = format!("{value:.places$}");
    let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",") + fraction
}

/// Such as `1m 30s` or `7d`.
pub(super) fn span(seconds: u64) -> String {
    let parts = [(seconds / 86_400, "d"), (seconds / 3600 % 24, "h"), (seconds / 60 % 60, "m"), (seconds % 60, "s")];
    match parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).join(" ") {
        none if none.is_empty() => "0s".into(),
        text => text,
    }
}
