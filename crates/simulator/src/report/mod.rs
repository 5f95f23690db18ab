//! The outcome of a simulation, for people and scripts.

mod chart;
mod figures;
mod html;
mod text;

use core_types::Timestamp;
use serde::Serialize;

use crate::{Run, Scenario};

/// One scenario's runs, side by side. It displays as the summary for a terminal, and serialises as the JSON output.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    scenario: String,
    start: Timestamp,
    duration_seconds: u64,
    assumptions: Vec<String>,
    runs: Vec<LabelledRun>,
}

/// A run, and what sets it apart.
#[derive(Clone, Debug, Serialize)]
pub struct LabelledRun {
    /// Such as its flags.
    pub label: String,
    /// What it measured.
    #[serde(flatten)]
    pub run: Run,
}

impl Report {
    /// Takes each run with its label. A second run is compared with the first.
    pub fn new(scenario: &Scenario, runs: impl IntoIterator<Item = (String, Run)>) -> Self {
        Self {
            scenario: scenario.name.clone(),
            start: scenario.start,
            duration_seconds: scenario.duration.as_secs(),
            assumptions: scenario.assumptions.clone(),
            runs: runs.into_iter().map(|(label, run)| LabelledRun { label, run }).collect(),
        }
    }

    /// The runs, in the order given.
    pub fn runs(&self) -> &[LabelledRun] {
        &self.runs
    }

    /// What the checker made of the plans, in a sentence.
    fn assurance(&self) -> String {
        let plans = figures::number(self.runs.iter().map(|it| it.run.summary.plans).sum::<u64>() as f64, 0);
        match self.runs.iter().map(|it| it.run.findings.len()).sum() {
            0 => format!("All {plans} plans passed the independent checker."),
            count => {
                format!("The independent checker has {} in {plans} plans.", inspect::count(count, "finding"))
            }
        }
    }
}

/// A time since the start, such as `09:30:00` or `day 2 09:30:00`.
pub(crate) fn clock(seconds: u64) -> String {
    let time = format!("{:02}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    if seconds < 86_400 { time } else { format!("day {} {time}", seconds / 86_400 + 1) }
}
