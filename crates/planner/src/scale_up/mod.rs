//! From pods that fit nowhere to increases of groups.

mod bids;
mod chain;
mod cheapest;
mod market;
mod stall;
mod strategy;
mod verdicts;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use chain::{Answer, Chain};
pub use cheapest::Cheapest;
pub(crate) use cheapest::Shelf;
use core_types::{Pod, Timestamp};
use itertools::Itertools;
pub(crate) use market::Tools;
pub use market::{Market, NewNode, Offer};
pub use stall::NodeGroupListProcessor;
pub(crate) use stall::Stall;
pub use strategy::{OneGroupAtATime, ScaleUpStrategy};
pub use verdicts::Verdict;
pub(crate) use verdicts::explain;

use crate::outbox::Outbox;
use crate::{Obstacle, Unhelped};

/// Buys nodes for `pods`, and says why those left over get none.
///
/// A group that has failed since a pod appeared is tried for it only after all the others, the earliest failure first.
pub(crate) fn help(
    pods: Vec<Arc<Pod>>,
    market: &mut Market<'_>,
    strategy: &mut dyn ScaleUpStrategy,
    outbox: &mut Outbox,
) -> Vec<Unhelped> {
    let failures: Vec<Timestamp> = market.failures().sorted().dedup().collect();
    let mut cohorts: BTreeMap<usize, Vec<Arc<Pod>>> = BTreeMap::new();
    for pod in pods {
        cohorts.entry(failures.partition_point(|failed_at| *failed_at < pod.created)).or_default().push(pod);
    }
    let mut unhelped = Vec::new();
    for (first_witnessed, pods) in cohorts {
        market.want(pods);
        for limit in failures[first_witnessed..].iter().chain([&Timestamp::MAX]) {
            market.admit_failures_before(*limit);
            if let Err(error) = market.trade(strategy) {
                outbox.processor_failed("ScaleUpStrategy", &error);
            }
        }
        unhelped.extend(market.unhelped());
    }
    unhelped
}

fn unhelped(pods: &[Arc<Pod>], obstacle: Obstacle) -> Unhelped {
    Unhelped { pods: pods.iter().map(|pod| pod.key()).collect(), obstacle }
}
