//! What tunes the recommender.

use std::time::Duration;

use core_types::{MIB, Quantity};

const DAY: Duration = Duration::from_hours(24);

/// How usage becomes a recommendation. The defaults are upstream's.
#[derive(Clone, Debug, PartialEq)]
pub struct RecommenderSettings {
    /// Amounts are in millicores.
    pub cpu: ResourceSettings,
    /// Amounts are in bytes.
    pub memory: ResourceSettings,
    /// The share of usage that is added for safety.
    pub margin: f64,
    /// Each container contributes its highest memory usage of each such interval.
    pub memory_interval: Duration,
    /// A container's history is dropped after this many intervals without a sample.
    pub memory_interval_count: u32,
    /// A kill for memory counts as this many times the usage,
    pub oom_bump_ratio: f64,
    /// or as this many bytes more, whichever is higher.
    pub oom_min_bump: f64,
    /// Whether a VPA's annotation may round a container's CPU up to whole cores.
    pub integer_cpu: bool,
    /// Whether to ignore workloads that have no VPA. Otherwise a new VPA starts with their history.
    pub memory_saver: bool,
}

/// The settings that CPU and memory each have.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceSettings {
    /// The percentile, from 0 to 1, behind the target.
    pub target_percentile: f64,
    /// The percentile behind the lower bound.
    pub lower_percentile: f64,
    /// The percentile behind the upper bound.
    pub upper_percentile: f64,
    /// After this much history, the upper bound is twice its percentile.
    pub confidence_interval: Duration,
    /// A sample weighs half as much as one this much newer.
    pub half_life: Duration,
    /// The least for a whole pod, shared evenly among its containers.
    pub pod_minimum: f64,
    /// Estimates are rounded up to a multiple of this.
    pub round_to: i64,
    /// The most for a container whose policy states none.
    pub max_allowed: Option<Quantity>,
}

impl Default for RecommenderSettings {
    fn default() -> Self {
        let with_minimum = |pod_minimum| ResourceSettings {
            target_percentile: 0.9,
            lower_percentile: 0.5,
            upper_percentile: 0.95,
            confidence_interval: DAY,
            half_life: DAY,
            pod_minimum,
            round_to: 1,
            max_allowed: None,
        };
        Self {
            cpu: with_minimum(25.0),
            memory: with_minimum((250 * MIB) as f64),
            margin: 0.15,
            memory_interval: DAY,
            memory_interval_count: 8,
            oom_bump_ratio: 1.2,
            oom_min_bump: (100 * MIB) as f64,
            integer_cpu: false,
            memory_saver: false,
        }
    }
}
