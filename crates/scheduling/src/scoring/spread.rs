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
fn soft_spread(pod: &Pod) -> Cow<'_, [SpreadConstraint]> {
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

pub(super) fn add_scores(snapshot: &mut Snapshot, pod: &Pod, feasible: &[NodeId], totals: &mut [i64]) {
    let constraints = soft_spread(pod);
    // Only a pod's own constraints insist that a node has all of their labels.
    let needed: &[_] = &pod.shape.preferences.spread;
    let has_labels =
        |id: &NodeId| needed.iter().all(|one| snapshot.nodes[*id].node().labels.contains(&one.topology_key));
    let mut crowding: Vec<_> = feasible.iter().map(|id| has_labels(id).then_some(0.0)).collect();
    for constraint in constraints.iter() {
        let (query, key) = (Query::of_spread(&constraint.selector, pod), &constraint.topology_key);
        let eligibility = Eligibility::of_spread(constraint, needed, pod);
        let gauge = snapshot.census.tally([query], key, eligibility, &snapshot.nodes);
        let reading = snapshot.census.read(gauge);
        let scored = feasible.iter().zip(&crowding).filter(|(_, crowding)| crowding.is_some());
        let domains = if key == HOSTNAME_LABEL {
            scored.count()
        } else {
            scored.map(|(id, _)| reading.domain(*id)).collect::<HashSet<_>>().len()
        };
        let weight = (domains as f64 + 2.0).ln();
        for (id, crowding) in feasible.iter().zip(&mut crowding) {
            if let (Some(crowding), Some(count)) = (crowding, reading.at(*id)) {
                *crowding += f64::from(count) * weight + f64::from(constraint.max_skew) - 1.0;
            }
        }
    }
    let rounded = || crowding.iter().map(|crowding| crowding.map(|crowding: f64| crowding.round() as i64));
    let (least, most) = (rounded().flatten().min().unwrap_or(0), rounded().flatten().max().unwrap_or(0));
    for (total, crowding) in totals.iter_mut().zip(rounded()) {
        let score = |crowding: i64| (MAX_SCORE * (most + least - crowding)).checked_div(most).unwrap_or(MAX_SCORE);
        *total += WEIGHT * crowding.map_or(0, score);
    }
}
