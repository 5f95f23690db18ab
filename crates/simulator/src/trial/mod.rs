//! A random cluster under random faults, and what must hold all the same.

mod aftermath;
mod generate;
mod purchases;
mod referee;

use std::ops::AddAssign;
use std::time::Duration;

use core_types::{Name, NamespacedName};
use planner::Settings;
use planner::checker::{Finding, Limit};
use referee::Referee;
use serde::Serialize;

use crate::faults::{FaultRates, Faults};
use crate::play::play;
use crate::report::clock;
use crate::{Decider, Run, Scenario};

/// Load changes and faults strike for this long.
const STORM: Duration = Duration::from_hours(2);
/// Then the autoscaler has this long to put things right.
const RECOVERY: Duration = Duration::from_hours(3);
/// Then it must do nothing for this long.
const REST: Duration = Duration::from_mins(45);

/// One seed's cluster, load, settings and faults. Odd seeds have consolidation on, and even ones off.
#[derive(Clone, Debug)]
pub struct Trial {
    scenario: Scenario,
    settings: Settings,
    rates: FaultRates,
}

/// A broken promise.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Violation {
    #[error(transparent)]
    Plan(Finding),
    #[error("pod {pod} was to be evicted although {why}")]
    ProtectedPodEvicted { pod: NamespacedName, why: &'static str },
    #[error("node {node} was deleted with pod {pod} on it")]
    NodeDeletedWithPod { node: Name, pod: NamespacedName },
    #[error("the cluster was grown to {amount} {limit}, past its limit of {bound}")]
    PastLimit { limit: Limit, amount: i64, bound: i64 },
    #[error("the zero-or-max group {group} lost nodes, and kept {node}")]
    SplitGroup { group: Name, node: Name },
    #[error("nodes of {group} were bought for pod {pod}, whose node was on its way already")]
    BoughtTwice { group: Name, pod: NamespacedName },
    #[error("pod {pod} is left pending, although a new node of {group} would take it")]
    LeftPending { pod: NamespacedName, group: Name },
    #[error("node {node} is left with {what}")]
    LeftTainted { node: Name, what: Name },
    #[error("group {group} is left with {count} machines or requests that will never be nodes")]
    LeftOver { group: Name, count: u32 },
    #[error("the cluster has not come to rest: {action}")]
    Restless { action: String },
}

/// What trials have put the autoscaler through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct Exposure {
    pub plans: u64,
    pub calls: u64,
    pub crashes: u64,
    pub evictions: u64,
    pub replacements: u64,
}

impl AddAssign for Exposure {
    fn add_assign(&mut self, other: Self) {
        self.plans += other.plans;
        self.calls += other.calls;
        self.crashes += other.crashes;
        self.evictions += other.evictions;
        self.replacements += other.replacements;
    }
}

/// How a [`Trial`] went.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// Empty if it passed.
    pub violations: Vec<Violation>,
    /// How much happened.
    pub exposure: Exposure,
    /// Its story, with the violations as its findings.
    pub run: Run,
}

impl Trial {
    /// The trial of this seed. It varies the timers, limits and switches of `settings`, and keeps the rest.
    pub fn new(seed: u64, settings: &Settings) -> Self {
        generate::trial(seed, settings.clone())
    }

    /// Its cluster and timeline.
    pub fn scenario(&self) -> &Scenario {
        &self.scenario
    }

    /// Plays it. `start` makes the decider of each process: the first, and one after every crash.
    pub fn run<D: Decider, E>(&self, mut start: impl FnMut(&Settings) -> Result<D, E>) -> Result<Verdict, E> {
        let Self { scenario, settings, rates } = self;
        let faults = Faults::new(rates.clone(), scenario.start + STORM, !scenario.seed);
        let mut referee = Referee::new(settings, scenario.start + STORM + RECOVERY);
        let (mut run, mut world) =
            play(scenario, settings, faults, || start(settings).map(Some), &mut referee, |_| {})?;
        let (mut violations, exposure) = referee.finish();
        violations.extend(aftermath::judge(&mut world, settings).into_iter().map(|violation| (world.now, violation)));
        let dated =
            violations.iter().map(|(at, what)| format!("at {}: {what}", clock(at.since(scenario.start).as_secs())));
        run.findings = dated.collect();
        let exposure = Exposure { plans: run.summary.plans, evictions: run.summary.evictions, ..exposure };
        Ok(Verdict { violations: violations.into_iter().map(|(_, violation)| violation).collect(), exposure, run })
    }
}
