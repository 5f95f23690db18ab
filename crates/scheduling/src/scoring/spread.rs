//! The score of `PodTopologySpread`.

use std::borrow::Cow;

use core_types::well_known::{HOSTNAME_LABEL, ZONE_LABEL};
use core_types::{Pod, Selector, SpreadConstraint};
use hashbrown::HashSet;

use super::MAX_SCORE;
use crate::Snapshot;
use crate::census::{Eligibility, Query};
use crate::node_info::NodeId;

const WEIGHT: i64 = 2;
/// The built-in constraints, for pods that have none of their own.
const DEFAULT_SKEWS: [(&str, u32); 2] = [(HOSTNAME_LABEL, 3), (ZONE_LABEL, 5)];

/// The constraints that the scheduler scores `pod` by: its `ScheduleAnyway` ones, or else the built-in ones.
///
/// The built-in ones select by the pod's controller and Services, which the model lacks. The labels that a
/// controller's replicas share stand in for that.
pub fn soft_spread(pod: &Pod) -> Cow<'_, [SpreadConstraint]> {
    let shape = &pod.shape;
    let replicated = pod
        .owner
        .as_ref()
        .is_some_and(|owner| matches!(&*owner.kind, "ReplicaSet" | "StatefulSet" | "ReplicationController"));
    if !replicated || shape.labels.is_empty() || !shape.spread.is_empty() || !shape.preferences.spread.is_empty() {
        return Cow::Borrowed(&shape.preferences.spread);
    }
    let constraint =
        |(key, max_skew)| SpreadConstraint { max_skew, ..SpreadConstraint::even(key, Selector::from(&shape.labels)) };
    DEFAULT_SKEWS.map(constraint).into_iter().collect()
}

/// What one constraint adds to a node's crowding, by the count in its domain, when so many domains are scored.
pub fn crowding(constraint: &SpreadConstraint, domains: usize) -> impl Fn(f64) -> f64 + use<> {
    let (weight, base) = ((domains as f64 + 2.0).ln(), f64::from(constraint.max_skew) - 1.0);
    move |count| count * weight + base
}

/// The points that a node earns for its crowding, given the least and the most among the nodes scored.
pub fn spread_score(crowding: f64, least: f64, most: f64) -> i64 {
    let [crowding, least, most] = [crowding, least, most].map(|crowding| (crowding + 0.5) as i64);
    WEIGHT * (MAX_SCORE * (most + least - crowding)).checked_div(most).unwrap_or(MAX_SCORE)
}

pub(super) fn add_scores(snapshot: &mut Snapshot, pod: &Pod, feasible: &[NodeId], totals: &mut [i64]) {
    // Only a pod's own constraints insist that a node has all of their labels.
    let needed: &[_] = &pod.shape.preferences.spread;
    let has_labels = |id: NodeId| needed.iter().all(|one| snapshot.nodes[id].node().labels.contains(&one.topology_key));
    let mut scored: Vec<_> =
        feasible.iter().zip(totals).filter(|(id, _)| has_labels(**id)).map(|(id, total)| (*id, 0.0, total)).collect();
    for constraint in soft_spread(pod).iter() {
        let (query, key) = (Query::of_spread(&constraint.selector, pod), &constraint.topology_key);
        let eligibility = Eligibility::of_spread(constraint, needed, pod);
        let gauge = snapshot.census.tally([query], key, eligibility, &snapshot.nodes);
        let reading = snapshot.census.read(gauge);
        let domains = if key == HOSTNAME_LABEL {
            scored.len()
        } else {
            scored.iter().map(|(id, ..)| reading.domain(*id)).collect::<HashSet<_>>().len()
        };
        let crowding = crowding(constraint, domains);
        for (id, sum, _) in &mut scored {
            *sum += reading.at(*id).map_or(0.0, |count| crowding(count.into()));
        }
    }
    let sums = || scored.iter().map(|(_, sum, _)| *sum);
    let (least, most) = (sums().fold(f64::MAX, f64::min), sums().fold(0.0, f64::max));
    for (_, sum, total) in scored {
        *total += spread_score(sum, least, most);
    }
}
