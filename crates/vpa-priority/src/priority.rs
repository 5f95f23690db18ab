//! How much a pod needs an update.

use std::cmp::Ordering;

use core_types::Quantity;
use smallvec::SmallVec;

use crate::{Pod, Recommendation, Resource, Vpa};

/// How far a pod is from its recommendation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PodPriority {
    /// Some request is missing, or beyond a bound. Such a pod is updated whatever its age.
    pub outside_recommended_range: bool,
    /// Some request is missing, or below its target. Such pods go first.
    pub scale_up: bool,
    /// The relative change, summed over resources. Larger goes first.
    pub resource_diff: f64,
}

impl PodPriority {
    /// Sorts the most urgent first.
    pub fn urgency(&self, other: &Self) -> Ordering {
        other.scale_up.cmp(&self.scale_up).then(other.resource_diff.total_cmp(&self.resource_diff))
    }
}

/// Ranks pods for updates. Disruption limits apply afterwards, whatever it says.
pub trait PriorityProcessor: Send + Sync {
    /// Judges a pod against a recommendation, which the updater has already capped for that pod.
    fn update_priority(&self, pod: &Pod, vpa: &Vpa, recommendation: &Recommendation) -> PodPriority;

    /// The annotations that it wants kept in [`Pod::annotations`].
    fn annotations(&self) -> &[&str] {
        &[]
    }
}

/// Compares the requests of a pod's containers, added up by resource, with their targets.
#[derive(Clone, Copy, Debug, Default)]
pub struct DefaultPriorityProcessor;

impl PriorityProcessor for DefaultPriorityProcessor {
    fn update_priority(&self, pod: &Pod, _: &Vpa, recommendation: &Recommendation) -> PodPriority {
        let mut priority = PodPriority::default();
        let mut amounts = SmallVec::<(&Resource, i128, i128), 8>::new();
        for container in pod.shape.containers.iter().filter(|container| !container.injected) {
            let Some(recommended) = recommendation.container(&container.name) else { continue };
            for (resource, target) in recommended.target.iter() {
                let request = container.current().requests.get(resource);
                priority.scale_up |= request.is_none_or(|request| milli(request) < milli(target));
                priority.outside_recommended_range |= request.is_none_or(|request| {
                    recommended.lower_bound.get(resource).is_some_and(|lower| request < lower)
                        || recommended.upper_bound.get(resource).is_some_and(|upper| request > upper)
                });
                amounts.push((resource, request.map_or(0, milli), milli(target)));
            }
        }
        // Floating-point sums depend on their order.
        amounts.sort_unstable();
        for of_resource in amounts.chunk_by(|a, b| a.0 == b.0) {
            let add = |(requested, wanted): (i128, i128), &(_, request, target)| {
                (requested.saturating_add(request), wanted.saturating_add(target))
            };
            let (requested, wanted) = of_resource.iter().fold((0, 0), add);
            // No request counts as one thousandth, as upstream has it, but never so as to invent or hide a difference.
            let base = requested.max(1);
            let change = if requested == wanted { 0 } else { base.abs_diff(wanted).max(1) };
            priority.resource_diff += change as f64 / base as f64;
        }
        priority
    }
}

/// Thousandths, rounded away from zero. Those of 9Pi do not fit 64 bits.
fn milli(quantity: Quantity) -> i128 {
    quantity.nanos() / 1_000_000 + (quantity.nanos() % 1_000_000).signum()
}
