use std::sync::{Arc, Mutex};
use std::time::Duration;

use core_types::NodeGroup;
use estimator::{
    Cap, Clock, ClusterCapacityThreshold, EstimationContext, EstimationLimiter, LimitHit, SimilarGroupsThreshold,
    StaticThreshold, Threshold, ThresholdLimiter,
};
use serde::Deserialize;

fn clock() -> (Arc<Mutex<Duration>>, Clock) {
    let now = Arc::new(Mutex::new(Duration::ZERO));
    (now.clone(), Arc::new(move || *now.lock().expect("not poisoned")))
}

#[derive(Deserialize)]
struct Case {
    id: u32,
    estimations: Vec<Run>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    thresholds: Vec<Answer>,
    ask_at_ms: Vec<u64>,
    granted: Vec<bool>,
    max_nodes: i64,
    max_duration_ms: i64,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    node_limit: i64,
    duration_limit_ms: i64,
}

fn nodes(limit: i64) -> Cap<u32> {
    limit.try_into().map_or(Cap::Nothing, Cap::from_flag)
}

fn duration(limit_ms: i64) -> Cap<Duration> {
    limit_ms.try_into().map(Duration::from_millis).map_or(Cap::Nothing, Cap::from_flag)
}

/// Gives one answer for each estimation, whose number it is told as the cluster's size.
struct Scripted(Vec<Answer>);

impl Threshold for Scripted {
    fn name(&self) -> &str {
        "script"
    }

    fn node_limit(&self, context: &EstimationContext) -> Cap<u32> {
        nodes(self.0[context.cluster_size as usize].node_limit)
    }

    fn duration_limit(&self, context: &EstimationContext) -> Cap<Duration> {
        duration(self.0[context.cluster_size as usize].duration_limit_ms)
    }
}

#[test]
fn the_limiter_agrees_with_the_vectors() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/vectors/estimation-limiter.jsonl");
    let (text, group) = (std::fs::read_to_string(path).unwrap(), NodeGroup::default());
    assert!(!text.is_empty());
    for line in text.lines() {
        let Case { id, estimations } = serde_json::from_str(line).unwrap();
        let script = |index| -> Box<dyn Threshold> {
            Box::new(Scripted(
                estimations.iter().map(|run| run.thresholds.get(index).copied().unwrap_or_default()).collect(),
            ))
        };
        let count = estimations.iter().map(|run| run.thresholds.len()).max().unwrap_or(0);
        let (now, clock) = clock();
        let mut limiter = ThresholdLimiter::new((0..count).map(script).collect(), clock);
        for (cluster_size, run) in (0..).zip(&estimations) {
            let context = EstimationContext { cluster_size, ..EstimationContext::new(&group) };
            assert_eq!(limiter.node_limit(&context).0, nodes(run.max_nodes), "case {id}");
            assert_eq!(limiter.duration_limit(&context).0, duration(run.max_duration_ms), "case {id}");
            let start = *now.lock().unwrap();
            let mut estimation = limiter.start_estimation(&[], &context);
            let ask = |at: &u64| {
                *now.lock().unwrap() = start + Duration::from_millis(*at);
                estimation.permission_to_add_node().is_ok()
            };
            assert_eq!(run.ask_at_ms.iter().map(ask).collect::<Vec<_>>(), run.granted, "case {id}");
        }
    }
}

#[test]
fn used_up_capacity_allows_nothing_rather_than_everything() {
    let full = NodeGroup { target: 5, ..NodeGroup::new("full", 0, 4) };
    let context = EstimationContext { cluster_size: 10, max_cluster_size: Some(10), ..EstimationContext::new(&full) };
    assert_eq!(ClusterCapacityThreshold.node_limit(&context), Cap::Nothing);
    assert_eq!(SimilarGroupsThreshold.node_limit(&context), Cap::Nothing);
    let mut limiter = ThresholdLimiter::standard(StaticThreshold::default(), clock().1);
    assert!(limiter.start_estimation(&[], &context).permission_to_add_node().is_err());
}

#[test]
fn similar_groups_add_their_room_once_each() {
    let [own, other] =
        [("own", 3), ("other", 4)].map(|(id, max)| NodeGroup { target: 1, ..NodeGroup::new(id, 0, max) });
    let context = EstimationContext { similar_groups: &[&own, &other], ..EstimationContext::new(&own) };
    assert_eq!(SimilarGroupsThreshold.node_limit(&context), Cap::AtMost(5));
    assert_eq!(ClusterCapacityThreshold.node_limit(&context), Cap::Unlimited);
}

#[test]
fn a_refusal_names_its_limit_and_the_deadline_itself_is_in_time() {
    let (group, (now, clock)) = (NodeGroup::new("g", 0, 9), clock());
    let context = EstimationContext { cluster_size: 1, max_cluster_size: Some(3), ..EstimationContext::new(&group) };
    let mut limiter = ThresholdLimiter::standard(StaticThreshold::default(), clock);

    let mut estimation = limiter.start_estimation(&[], &context);
    *now.lock().unwrap() = Duration::from_secs(10);
    assert_eq!(estimation.permission_to_add_node(), Ok(()));
    *now.lock().unwrap() += Duration::from_nanos(1);
    let late = estimation.permission_to_add_node().unwrap_err();
    assert_eq!(late.to_string(), "the limit per scale-up allows 10s for an estimate");
    drop(estimation);

    let mut estimation = limiter.start_estimation(&[], &context);
    let refusal = (0..3).find_map(|_| estimation.permission_to_add_node().err());
    assert_eq!(refusal, Some(LimitHit::Nodes { threshold: "the cluster's maximum size".into(), nodes: 2 }));
}

#[test]
fn the_largest_duration_does_not_overflow() {
    let (group, (now, clock)) = (NodeGroup::new("g", 0, 9), clock());
    *now.lock().unwrap() = Duration::from_secs(1);
    let fixed = StaticThreshold { duration: Cap::AtMost(Duration::MAX), ..StaticThreshold::default() };
    let mut limiter = ThresholdLimiter::standard(fixed, clock);
    let mut estimation = limiter.start_estimation(&[], &EstimationContext::new(&group));
    *now.lock().unwrap() = Duration::MAX;
    assert_eq!(estimation.permission_to_add_node(), Ok(()));
}
