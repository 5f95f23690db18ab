//! The `vpa_recommender_` and `vpa_quality_` metrics.

use prometheus::{HistogramVec, IntCounterVec, IntGaugeVec, Registry, Result, exponential_buckets};
use vpa_priority::{Condition, Resource, Status, Vpa};

use crate::metrics::Family;
use crate::vertical::monitoring::{Steps, size_label};
use crate::vertical::now;

const NO_LABELS: &[&str] = &[];

pub(super) struct Metrics {
    pub(super) steps: Steps,
    pub(super) quality: Quality,
    vpas: IntGaugeVec,
    histories: IntGaugeVec,
    responses: IntCounterVec,
    first_recommendation: HistogramVec,
}

impl Metrics {
    pub(super) fn new(registry: &Registry) -> Result<Self> {
        let family = Family(registry, "vpa_recommender");
        let of_vpas = ["update_mode", "has_recommendation", "api", "matches_pods", "unsupported_config"];
        let delays =
            [1., 2., 5., 7.5, 10., 20., 30., 40., 50., 60., 90., 120., 150., 180., 240., 300., 600., 900., 1800.];
        Ok(Self {
            steps: Steps::new(family)?,
            quality: Quality::new(Family(registry, "vpa_quality"))?,
            vpas: family.gauge("vpa_objects_count", "VPAs that this recommender serves", &of_vpas)?,
            histories: family.gauge("aggregate_container_states_count", "Container histories held", &[])?,
            responses: family.counter("metric_server_responses", "Reads of usage", &["is_error", "client_name"])?,
            first_recommendation: family.histogram(
                "recommendation_latency_seconds",
                "Time from a VPA's creation to its first recommendation",
                &[],
                &delays,
            )?,
        })
    }

    pub(super) fn count_histories(&self, count: usize) {
        self.histories.with_label_values(NO_LABELS).set(count as i64);
    }

    pub(super) fn count_response(&self, failed: bool) {
        self.responses.with_label_values(&[flag(failed), "default-metrics-client"]).inc();
    }

    pub(super) fn count_vpas<'a>(&self, statuses: impl Iterator<Item = (&'a Vpa, &'a Status)>) {
        self.vpas.reset();
        for (vpa, status) in statuses {
            let [provided, no_pods, unsupported] = [Condition::PROVIDED, Condition::NO_PODS, Condition::UNSUPPORTED]
                .map(|it| status.holding(it).is_some());
            let labels = [vpa.spec.mode().as_str(), flag(provided), "v1", flag(!no_pods), flag(unsupported)];
            self.vpas.with_label_values(&labels).inc();
        }
    }

    pub(super) fn observe_status(&self, vpa: &Vpa, status: &Status, pods: impl FnOnce() -> usize) {
        let Some(new) = &status.recommendation else { return };
        let Some(old) = &vpa.status.recommendation else {
            return self
                .first_recommendation
                .with_label_values(NO_LABELS)
                .observe(now().since(vpa.created).as_secs_f64());
        };
        let size = size_label(pods());
        for (old, new) in new.containers.iter().filter_map(|new| Some((old.container(&new.container_name)?, new))) {
            for resource in &Resource::SCALED {
                if let (Some(old @ 1..), Some(new)) = (old.target.amount(resource), new.target.amount(resource)) {
                    let labels = [vpa.spec.mode().as_str(), resource.as_str(), &size];
                    self.quality.changes.with_label_values(&labels).observe(new as f64 / old as f64 - 1.0);
                }
            }
        }
    }
}

/// How usage compares with the recommendation in place when it is measured.
pub(super) struct Quality {
    relative: HistogramVec,
    missing: IntCounterVec,
    changes: HistogramVec,
    cpu: Comparison,
    memory: Comparison,
}

/// Only those of memory end in the label `is_oom`.
struct Comparison {
    targets: HistogramVec,
    above_usage: HistogramVec,
    within_usage: HistogramVec,
}

impl Comparison {
    fn new(family: Family<'_>, resource: &str, unit: &str, smallest: f64, last: &[&str]) -> Result<Self> {
        let buckets = exponential_buckets(smallest, 2.0, 17)?;
        let histogram = |name: &str, help, labels: &[&str]| {
            family.histogram(&format!("{resource}_{name}_{unit}"), help, &[labels, last].concat(), &buckets)
        };
        let labels = ["update_mode", "recommendation_missing"];
        Ok(Self {
            targets: histogram("recommendations", "The target at each sample", &labels[..1])?,
            above_usage: histogram("recommendation_over_usage_diffs", "How far the target exceeds usage", &labels)?,
            within_usage: histogram(
                "recommendation_lower_equal_usage_diffs",
                "How far usage exceeds the target",
                &labels,
            )?,
        })
    }
}

impl Quality {
    fn new(family: Family<'_>) -> Result<Self> {
        let below = [-1., -0.75, -0.5, -0.25, -0.1, -0.05, -0.025, -0.01, -0.005, -0.0025, -0.001, 0.];
        let above = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 1., 2.5, 5., 10., 25., 50., 100.];
        let ratios = [&below[..], &above].concat();
        let (of_samples, of_vpas) =
            (["update_mode", "resource", "is_oom"], ["update_mode", "resource", "vpa_size_log2"]);
        Ok(Self {
            relative: family.histogram(
                "usage_recommendation_relative_diffs",
                "Usage over target, less 1",
                &of_samples,
                &ratios,
            )?,
            missing: family.counter(
                "usage_sample_missing_recommendation_count",
                "Samples without a target",
                &of_samples,
            )?,
            changes: family.histogram(
                "relative_recommendation_changes",
                "New target over old, less 1",
                &of_vpas,
                &ratios,
            )?,
            cpu: Comparison::new(family, "cpu", "cores", 0.01, &[])?,
            memory: Comparison::new(family, "mem", "bytes", 1e6, &["is_oom"])?,
        })
    }

    pub(super) fn observe(&self, vpa: &Vpa, container: &str, resource: &Resource, usage: i64, is_kill: bool) {
        let (comparison, unit, unused) =
            if *resource == Resource::Cpu { (&self.cpu, 1e-3, 1) } else { (&self.memory, 1.0, 0) };
        let observe = |histogram: &HistogramVec, labels: &[&str], amount: f64| {
            histogram.with_label_values(&labels[..labels.len() - unused]).observe(amount * unit);
        };
        let recommended = vpa.status.recommendation.as_ref().and_then(|it| it.container(container));
        let target = recommended.and_then(|it| it.target.amount(resource)).filter(|it| *it > 0).map(|it| it as f64);
        let (mode, is_kill, excess) = (vpa.spec.mode().as_str(), flag(is_kill), usage as f64 - target.unwrap_or(0.0));

        let side = if excess < 0.0 { &comparison.above_usage } else { &comparison.within_usage };
        observe(side, &[mode, flag(target.is_none()), is_kill], excess.abs());
        let labels = [mode, resource.as_str(), is_kill];
        let Some(target) = target else { return self.missing.with_label_values(&labels).inc() };
        observe(&comparison.targets, &[mode, is_kill], target);
        self.relative.with_label_values(&labels).observe(excess / target);
    }
}

fn flag(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}
