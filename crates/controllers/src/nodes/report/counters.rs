//! The metrics that add up what has happened. Those that Cluster Autoscaler has keep its names, labels and meaning.

use std::collections::HashMap;
use std::time::Duration;

use core_types::{Machine, Name, Timestamp, UnremovableReason};
use planner::{Abandonment, Basket, Choice, Gpu, Notice, Obstacle, Plan, RemovalCause};
use prometheus::{CounterVec, HistogramVec, IntGaugeVec, Registry, exponential_buckets};

use super::METRIC_PREFIX;
use crate::metrics::Family;

pub(super) struct Counters {
    durations: HistogramVec,
    last_activity: IntGaugeVec,
    errors: CounterVec,
    scaled_up: CounterVec,
    scaled_down: CounterVec,
    failed_scale_ups: CounterVec,
    failed_creations: CounterVec,
    evicted: CounterVec,
    unregistered_removed: CounterVec,
    skipped: CounterVec,
    abandoned: CounterVec,
    savings: CounterVec,
    prices: CounterVec,
    withheld: CounterVec,
    gpus: HashMap<Name, Gpu>,
}

impl Counters {
    pub(super) fn register(registry: &Registry) -> prometheus::Result<Self> {
        let family = Family(registry, METRIC_PREFIX);
        let counter = |name, help, labels: &[&str]| family.register(name, help, |it| CounterVec::new(it, labels));
        let buckets = exponential_buckets(0.001, 2.0, 22)?;
        let by_reason = ["reason", "gpu_resource_name", "gpu_name", "dra_drivers"];
        let counters = Self {
            durations: family.histogram(
                "function_duration_seconds",
                "How long parts of the loop take.",
                &["function"],
                &buckets,
            )?,
            last_activity: family.gauge("last_activity", "When each part last ran.", &["activity"])?,
            errors: counter("errors_total", "Loops that could not decide, and calls that failed.", &["type"])?,
            scaled_up: counter("scaled_up_nodes_total", "Nodes asked for.", &by_reason[1..])?,
            scaled_down: counter("scaled_down_nodes_total", "Nodes removed.", &by_reason)?,
            failed_scale_ups: counter("failed_scale_ups_total", "Scale-ups that failed.", &by_reason)?,
            failed_creations: counter("failed_node_creations_total", "Nodes that never came.", &["reason"])?,
            evicted: counter("evicted_pods_total", "Pods evicted.", &["eviction_result"])?,
            unregistered_removed: counter(
                "old_unregistered_nodes_removed_count",
                "Machines deleted because they never registered.",
                &[],
            )?,
            skipped: counter(
                "skipped_scale_events_count",
                "Loops in which a limit on cores or memory held back scaling.",
                &["direction", "reason"],
            )?,
            abandoned: counter("abandoned_removals_total", "Removals given up.", &["reason"])?,
            savings: counter("hourly_savings_total", "Sums of what choices save an hour.", &["source"])?,
            prices: counter("hourly_prices_total", "Sums of the hourly prices of choices.", &["source", "option"])?,
            withheld: counter(
                "dry_run_nodes_total",
                "Nodes that a dry run would have added or removed.",
                &["direction"],
            )?,
            gpus: HashMap::new(),
        };
        counters.start_at_zero();
        Ok(counters)
    }

    /// An alert on a rate misses the first increase of a series that did not exist.
    fn start_at_zero(&self) {
        for kind in ["cloudProviderError", "apiCallError", "internalError", "transientError"] {
            self.errors.with_label_values(&[kind]);
        }
        for reason in ["cloudProviderError", "apiCallError", "timeout"] {
            self.failed_scale_ups.with_label_values(&with_gpu(reason, None));
            self.failed_creations.with_label_values(&[reason]);
        }
        for reason in ["underutilized", "empty", "unready"] {
            self.scaled_down.with_label_values(&with_gpu(reason, None));
        }
        for result in ["succeeded", "failed"] {
            self.evicted.with_label_values(&[result]);
        }
        self.scaled_up.with_label_values(&[""; 3]);
        self.unregistered_removed.with_label_values(&[""; 0]);
    }

    pub(super) fn took(&self, function: &str, duration: Duration) {
        self.durations.with_label_values(&[function]).observe(duration.as_secs_f64());
    }

    pub(super) fn active(&self, activity: &str, at: Timestamp) {
        self.last_activity.with_label_values(&[activity]).set(at.seconds());
    }

    pub(super) fn failed(&self, kind: &str) {
        self.errors.with_label_values(&[kind]).inc();
    }

    pub(super) fn withheld(&self, direction: &str, nodes: u32) {
        self.withheld.with_label_values(&[direction]).inc_by(nodes.into());
    }

    pub(super) fn decided(&mut self, plan: &Plan) {
        self.gpus =
            plan.status.groups.iter().filter_map(|group| Some((group.id.clone(), group.gpu.clone()?))).collect();
        self.active("autoscaling", plan.at);
        self.count_skipped(plan);
        if plan.halt.is_none() {
            self.active("scaleUp", plan.at);
            self.active("scaleDown", plan.at);
        }
    }

    fn count_skipped(&self, plan: &Plan) {
        let refusals = plan.scale_up.unhelped.iter().flat_map(|unhelped| match &unhelped.obstacle {
            Obstacle::Refused(refusals) => &refusals[..],
            _ => &[],
        });
        let up = refusals.map(|refusal| &refusal.reason).filter(|reason| reason.starts_with("exceeded quota"));
        let kept = plan.scale_down.unremovable.iter();
        let down = kept.filter(|it| it.reason == UnremovableReason::MinimalResourceLimitExceeded).map(|it| &it.detail);
        for (direction, causes) in [("up", Vec::from_iter(up)), ("down", Vec::from_iter(down))] {
            for (resource, reason) in [("cpu", "CpuResourceLimit"), ("memory", "MemoryResourceLimit")] {
                let named = causes.iter().any(|cause| cause.split([' ', ',']).any(|word| word == resource));
                self.skipped.with_label_values(&[direction, reason]).inc_by(named.into());
            }
        }
    }

    pub(super) fn chose(&self, choice: &Choice) {
        self.priced("choice", &choice.chosen, choice.runner_up.as_ref(), choice.saving());
    }

    fn priced(&self, source: &str, chosen: &Basket, runner_up: Option<&Basket>, saving: Option<f64>) {
        for (option, basket) in [("chosen", Some(chosen)), ("runner_up", runner_up)] {
            if let Some(price) = basket.and_then(|basket| basket.price) {
                self.prices.with_label_values(&[source, option]).inc_by(price.hourly());
            }
        }
        if let Some(saving) = saving {
            self.savings.with_label_values(&[source]).inc_by(saving.max(0.0));
        }
    }

    pub(super) fn notice(&self, notice: &Notice) {
        match notice {
            Notice::ScaledUp(increase) => {
                let labels = with_gpu("", self.gpus.get(&increase.group));
                self.scaled_up.with_label_values(&labels[1..]).inc_by(increase.count().into());
            }
            Notice::ScaleUpFailed { group, count, failure } => {
                self.failed_scale_ups.with_label_values(&with_gpu(failure.code(), self.gpus.get(group))).inc();
                self.failed_creations.with_label_values(&[failure.code()]).inc_by((*count).into());
            }
            Notice::MachinesDeleted { machines, error: None, .. } => {
                let count = machines.iter().filter(|machine| matches!(machine, Machine::Unregistered(_))).count();
                self.unregistered_removed.with_label_values(&[""; 0]).inc_by(count as f64);
            }
            Notice::MachinesDeleted { error: Some(_), .. } | Notice::Withdrawn { error: Some(_), .. } => {
                self.failed("cloudProviderError");
            }
            Notice::Evicted { error, .. } => {
                self.evicted.with_label_values(&[if error.is_none() { "succeeded" } else { "failed" }]).inc();
            }
            Notice::Removed(removal) => {
                let cause =
                    if removal.cause == RemovalCause::Replaced { RemovalCause::Underutilized } else { removal.cause };
                self.scaled_down.with_label_values(&with_gpu(&cause.to_string(), removal.gpu.as_ref())).inc();
            }
            Notice::Abandoned { cause, .. } => self.abandoned.with_label_values(&[label(cause)]).inc(),
            Notice::Replaced(done) => {
                self.priced("consolidation", &done.with, done.runner_up.as_ref(), Some(done.saving()))
            }
            _ => {}
        }
    }
}

fn with_gpu<'a>(reason: &'a str, gpu: Option<&'a Gpu>) -> [&'a str; 4] {
    gpu.map_or([reason, "", "", ""], |gpu| [reason, &gpu.resource, &gpu.kind, ""])
}

fn label(cause: &Abandonment) -> &'static str {
    match cause {
        Abandonment::Marking(_) => "taintFailed",
        Abandonment::Reading(_) => "podsUnreadable",
        Abandonment::Blocked(_) => "blockedByPod",
        Abandonment::NewPod(_) => "newPod",
        Abandonment::NoRoom(_) => "noPlaceToMovePods",
        Abandonment::Eviction(..) => "evictionFailed",
        Abandonment::Lingering(_) => "podDidNotEnd",
        Abandonment::Deletion(_) => "deletionFailed",
        Abandonment::CalledOff(_) => "calledOff",
    }
}
