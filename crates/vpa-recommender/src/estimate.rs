//! From a container's history to its target and bounds.

use vpa_priority::{ContainerPolicy, ContainerRecommendation, Resource};

use crate::history::{History, MAX_AMOUNT};
use crate::{RecommenderSettings, ResourceSettings};

/// The uncapped estimates for one of a pod's `containers`. A resource of which nothing is known gets none, so that its
/// request stays as it is.
pub(crate) fn estimate(
    history: &History,
    policy: &ContainerPolicy,
    containers: usize,
    whole_cores: bool,
    settings: &RecommenderSettings,
) -> ContainerRecommendation {
    let mut estimates = ContainerRecommendation::default();
    for resource in Resource::SCALED.iter().filter(|resource| policy.controls(resource)) {
        let (histogram, tuning, per_unit, needed, inherited) = match resource {
            Resource::Cpu => (&history.cpu, &settings.cpu, 1000.0, None, None),
            _ => (&history.memory, &settings.memory, 1.0, history.lately.needed(), history.lately.inherited()),
        };
        let usage = |percentile| {
            histogram.percentile(percentile).map(|value| amount(value * per_unit)).or(inherited.and(Some(0)))
        };
        let percentiles = [tuning.target_percentile, tuning.lower_percentile, tuning.upper_percentile];
        let [Some(target), Some(lower), Some(upper)] = percentiles.map(usage) else { continue };

        let with_margin = |usage: i64| usage + amount(usage as f64 * settings.margin);
        let (confidence, needed) = (confidence(history, tuning), needed.unwrap_or(0));
        let [target, upper] = [target, upper].map(|usage| with_margin(usage.max(needed)).max(inherited.unwrap_or(0)));
        let upper = amount(upper.max(1) as f64 * (1.0 + 1.0 / confidence));
        let lower = match history.span {
            Some(_) => amount(with_margin(lower) as f64 * (1.0 + 0.001 / confidence).powi(-2)),
            // No pod has ever got going, so none that has less is worth keeping.
            None => needed,
        };

        let minimum = amount(tuning.pod_minimum / containers as f64);
        let finish = |estimate: i64| {
            let rounded = round_up(estimate.clamp(minimum, MAX_AMOUNT), tuning.round_to);
            if whole_cores && *resource == Resource::Cpu { round_up(rounded, 1000) } else { rounded }
        };
        estimates.target.set(resource, finish(target));
        estimates.lower_bound.set(resource, finish(lower));
        estimates.upper_bound.set(resource, finish(upper));
    }
    estimates.uncapped_target = estimates.target.clone();
    estimates
}

/// The history's length in confidence intervals, counting a sample as a minute at most.
fn confidence(history: &History, tuning: &ResourceSettings) -> f64 {
    let span = history.span.map_or(0.0, |(first, last)| last.since(first).as_secs_f64());
    span.min(history.cpu_samples as f64 * 60.0) / tuning.confidence_interval.as_secs_f64()
}

fn amount(value: f64) -> i64 {
    (value as i64).clamp(0, MAX_AMOUNT)
}

pub(crate) fn round_up(amount: i64, step: i64) -> i64 {
    amount.saturating_add((-amount).rem_euclid(step.max(1)))
}
