//! The scores of `NodeResourcesFit` and `NodeResourcesBalancedAllocation`.

use core_types::{PodShape, Resources};

use super::MAX_SCORE;
use crate::{ResourceScoring, ScoringStrategy};

/// What scoring sees of the pods on a node.
#[derive(Clone, Debug, Default)]
pub struct Load {
    pub(crate) requested: Resources,
    /// What scoring adds for containers without requests.
    assumed_cpu: i64,
    assumed_memory: i64,
}

impl Load {
    /// Adds so many pods of one shape; a negative count subtracts.
    pub fn add(&mut self, shape: &PodShape, count: i64) {
        self.requested.add_pods(&shape.requests, count);
        self.assumed_cpu += count * shape.preferences.assumed_cpu;
        self.assumed_memory += count * shape.preferences.assumed_memory;
    }

    /// The sum of the requests, with the number of pods as `pods`.
    pub fn requested(&self) -> &Resources {
        &self.requested
    }
}

impl ResourceScoring {
    /// The points, from 0 to 200, that a node under `load` earns for its resources if a pod of `shape` comes.
    pub fn score(&self, shape: &PodShape, allocatable: &Resources, load: &Load) -> i64 {
        self.fit(shape, allocatable, load) + balance(&shape.requests, allocatable, &load.requested)
    }

    fn fit(&self, shape: &PodShape, allocatable: &Resources, load: &Load) -> i64 {
        let by_ratio = matches!(self.strategy, ScoringStrategy::RequestedToCapacityRatio(_));
        let (mut sum, mut weights) = (0, 0);
        for (name, weight) in &self.resources {
            let (asked, all) = (shape.requests.get(name), allocatable.get(name));
            let assumed = match name.as_str() {
                "cpu" => load.assumed_cpu + shape.preferences.assumed_cpu,
                "memory" => load.assumed_memory + shape.preferences.assumed_memory,
                "ephemeral-storage" => 0,
                _ if asked == 0 => continue,
                _ => 0,
            };
            if all > 0 {
                let used = load.requested.get(name).saturating_add(asked).saturating_add(assumed);
                let score = self.strategy.score(used.min(all), all);
                if score > 0 || !by_ratio {
                    sum += score * weight;
                    weights += weight;
                }
            }
        }
        let rounding = if by_ratio { weights / 2 } else { 0 };
        (sum + rounding).checked_div(weights).unwrap_or(0)
    }
}

impl ScoringStrategy {
    fn score(&self, used: i64, all: i64) -> i64 {
        let percent = |part: i64| part.saturating_mul(MAX_SCORE) / all;
        match self {
            Self::LeastAllocated => percent(all - used),
            Self::MostAllocated => percent(used),
            Self::RequestedToCapacityRatio(points) => {
                let utilization = percent(used);
                let point = |index: usize| points.get(index).map(|(x, y)| (*x, y * MAX_SCORE / 10));
                let next = points.partition_point(|(x, _)| *x < utilization);
                match (next.checked_sub(1).and_then(point), point(next)) {
                    (Some((x0, y0)), Some((x1, y1))) => y0 + (y1 - y0) * (utilization - x0) / (x1 - x0).max(1),
                    (before, after) => before.or(after).map_or(0, |(_, y)| y),
                }
            }
        }
    }
}

/// Highest where CPU and memory would be equally full. A pod that asks for neither has no opinion.
fn balance(requests: &Resources, allocatable: &Resources, requested: &Resources) -> i64 {
    if requests.cpu == 0 && requests.memory == 0 {
        return 0;
    }
    if allocatable.cpu == 0 || allocatable.memory == 0 {
        return MAX_SCORE;
    }
    let share = |asked: i64, used: i64, all: i64| (used.saturating_add(asked) as f64 / all as f64).min(1.0);
    let cpu = share(requests.cpu, requested.cpu, allocatable.cpu);
    let memory = share(requests.memory, requested.memory, allocatable.memory);
    ((1.0 - (cpu - memory).abs() / 2.0) * MAX_SCORE as f64) as i64
}
