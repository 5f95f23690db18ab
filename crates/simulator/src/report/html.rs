//! The report as one page, with no script and nothing to fetch.

use askama::Template;

use super::chart::{Chart, Series};
use super::figures::{Figure, span};
use super::{LabelledRun, Report, clock};
use crate::{JournalEntry, Sample, Topic};

/// As many as the style sheet has colours. Further groups are drawn as one.
const GROUPS_DRAWN: usize = 9;
const EVENTS_MARKED: usize = 40;
const ENTRIES_SHOWN: usize = 3000;
const TOPICS: [(Topic, &str); 5] = [
    (Topic::Scenario, "scenario"),
    (Topic::Add, "add"),
    (Topic::Remove, "remove"),
    (Topic::Replace, "replace"),
    (Topic::Trouble, "trouble"),
];

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    figures: Vec<Figure>,
    groups: (&'static str, Vec<Figure>),
    charts: Vec<Chart>,
}

impl Page<'_> {
    fn compares(&self) -> bool {
        self.report.runs.len() > 1
    }

    fn length(&self) -> String {
        span(self.report.duration_seconds)
    }

    /// The name of each topic that the run's journal has, and how often.
    fn topics(&self, run: &LabelledRun) -> Vec<(&'static str, usize)> {
        let count = |topic| run.run.journal.iter().filter(|entry| entry.topic == topic).count();
        TOPICS.into_iter().map(|(topic, name)| (name, count(topic))).filter(|(_, count)| *count > 0).collect()
    }

    /// Each entry with its time and its topic's name.
    fn entries<'r>(&self, run: &'r LabelledRun) -> Vec<(String, &'static str, &'r JournalEntry)> {
        let name = |topic| TOPICS.iter().find(|(known, _)| *known == topic).map_or("", |(_, name)| name);
        run.run.journal.iter().take(ENTRIES_SHOWN).map(|entry| (clock(entry.at), name(entry.topic), entry)).collect()
    }
}

type Measure = fn(&Sample) -> f64;

impl Report {
    /// One self-contained page: the figures, charts over time, and every decision with its reason.
    pub fn to_html(&self) -> String {
        let mut charts: Vec<_> = self.runs.iter().map(|run| self.nodes_chart(run)).collect();
        charts.push(self.resource_chart("CPU, in cores", |it| it.requested_cores, |it| it.allocatable_cores));
        charts.push(self.resource_chart("Memory, in GiB", |it| it.requested_gib, |it| it.allocatable_gib));
        charts.push(self.plain_chart("Pending pods", |it| it.pending as f64));
        charts.extend(self.has_prices().then(|| self.plain_chart("Cost per hour", |it| it.hourly_cost)));
        Page { report: self, figures: self.figures(), groups: self.group_figures(), charts }.to_string()
    }

    fn chart(&self, title: impl Into<String>, is_wide: bool, measure: impl Fn(&Sample) -> f64) -> Chart {
        let highest = self.runs.iter().flat_map(|it| &it.run.samples).map(measure).fold(0.0, f64::max);
        Chart::new(title, is_wide, self.duration_seconds, highest)
    }

    fn nodes_chart(&self, labelled: &LabelledRun) -> Chart {
        let LabelledRun { label, run } = labelled;
        let title = if self.runs.len() > 1 { format!("Nodes by group: {label}") } else { "Nodes by group".into() };
        let mut chart = self.chart(title, true, |sample| sample.nodes.iter().sum::<u32>().into());
        let used = self.used_groups();
        let (drawn, rest) = used.split_at(used.len().min(GROUPS_DRAWN));
        let bands = drawn.chunks(1).map(|group| (run.groups[group[0]].name.to_string(), group));
        let bands = bands.chain((!rest.is_empty()).then(|| (format!("{} more", rest.len()), rest)));
        chart.stack(bands.enumerate().map(|(colour, (label, groups))| {
            series(label, format!("area c{colour}"), labelled, |it| {
                groups.iter().map(|group| it.nodes[*group]).sum::<u32>().into()
            })
        }));
        let events: Vec<_> = run.journal.iter().filter(|entry| entry.topic == Topic::Scenario).collect();
        for event in events.iter().filter(|_| events.len() <= EVENTS_MARKED) {
            chart.mark(event.at, format!("{} {}", clock(event.at), event.what));
        }
        chart
    }

    fn resource_chart(&self, title: &str, requested: Measure, allocatable: Measure) -> Chart {
        let mut chart = self.chart(title, false, |sample| requested(sample).max(allocatable(sample)));
        chart.stack(self.runs.first().map(|run| series("requested".into(), "wash c9".into(), run, requested)));
        for (colour, run) in self.runs.iter().enumerate() {
            let label = if self.runs.len() > 1 { format!("allocatable: {}", run.label) } else { "allocatable".into() };
            chart.line(series(label, format!("line c{colour}"), run, allocatable));
        }
        chart
    }

    fn plain_chart(&self, title: &str, measure: Measure) -> Chart {
        let mut chart = self.chart(title, false, measure);
        if let [only] = &self.runs[..] {
            chart.stack([series(String::new(), "wash c0".into(), only, measure)]);
        }
        for (colour, run) in self.runs.iter().enumerate() {
            let label = if self.runs.len() > 1 { run.label.clone() } else { String::new() };
            chart.line(series(label, format!("line c{colour}"), run, measure));
        }
        chart
    }
}

fn series(label: String, class: String, run: &LabelledRun, measure: impl Fn(&Sample) -> f64) -> Series {
    Series { label, class, values: run.run.samples.iter().map(measure).collect() }
}
