use std::sync::Arc;
use std::time::Duration;

use core_types::well_known::{HOSTNAME_LABEL, ZONE_LABEL};
use core_types::{HostPort, NodeGroup, Pod, PodGroup, PodShape, SpreadConstraint, Template};
use estimator::{BinPacking, Estimate, EstimationContext, Estimator, LimitHit, StaticThreshold, ThresholdLimiter};
use scheduling::Snapshot;

use crate::fixtures::{app, node, pod_count, replicas, shape, template, term};

fn estimate(snapshot: &mut Snapshot, pods: &[PodGroup], template: &Template, max: u32) -> Estimate {
    let limiter = ThresholdLimiter::standard(StaticThreshold::default(), Arc::new(|| Duration::ZERO));
    let (group, before) = (NodeGroup::new("g", 0, max), snapshot.node_count());
    let estimate = BinPacking::new(limiter).estimate(snapshot, pods, template, &EstimationContext::new(&group));
    assert_eq!(snapshot.node_count(), before);
    estimate
}

/// How many pods each new node of four cores gets.
fn pack(snapshot: &mut Snapshot, workloads: impl IntoIterator<Item = (PodShape, usize)>) -> Vec<usize> {
    let estimate = estimate(snapshot, &replicas(workloads), &template(4, "a"), 100);
    assert_eq!(estimate.limit, None);
    estimate.nodes.iter().map(|pods| pod_count(pods)).collect()
}

fn spread(key: &str, cpu: i64) -> PodShape {
    PodShape { spread: vec![SpreadConstraint::even(key, app("web"))], ..shape("web", cpu) }
}

#[test]
fn small_pods_fill_the_gaps_beside_large_ones() {
    assert_eq!(pack(&mut Snapshot::default(), [(shape("small", 1000), 3), (shape("large", 3000), 3)]), [2, 2, 2]);
}

#[test]
fn pods_that_fit_no_node_are_left_out() {
    assert_eq!(pack(&mut Snapshot::default(), [(shape("huge", 5000), 2), (shape("web", 2000), 3)]), [2, 1]);
}

#[test]
fn the_template_s_own_pods_take_room() {
    let mut template = template(4, "a");
    template.pods.push(Arc::new(Pod::pending("agent", shape("agent", 1500))));
    assert_eq!(estimate(&mut Snapshot::default(), &replicas([(shape("web", 1000), 6)]), &template, 9).nodes.len(), 3);
}

#[test]
fn a_limit_keeps_the_partial_result_and_is_named_only_if_it_cost_a_node() {
    let pods = replicas([(shape("large", 3000), 3), (shape("small", 1000), 2)]);
    let cut = estimate(&mut Snapshot::default(), &pods, &template(4, "a"), 2);
    assert_eq!(pod_count(&cut.nodes.concat()), 4);
    assert_eq!(cut.limit, Some(LimitHit::Nodes { threshold: "the group's maximum size".into(), nodes: 2 }));
    assert_eq!(estimate(&mut Snapshot::default(), &pods, &template(4, "a"), 3).limit, None);
}

#[test]
fn host_ports_and_anti_affinity_keep_replicas_apart() {
    let port = PodShape { host_ports: vec![HostPort { port: 80, ..HostPort::default() }], ..shape("edge", 100) };
    let apart = PodShape { anti_affinity: vec![term(HOSTNAME_LABEL, "db")], ..shape("db", 100) };
    assert_eq!(pack(&mut Snapshot::default(), [(port, 2), (apart, 3)]), [2, 2, 1]);
}

#[test]
fn a_plain_pod_keeps_away_from_one_that_avoids_it() {
    for cpu in [100, 300] {
        let shy = PodShape { anti_affinity: vec![term(HOSTNAME_LABEL, "web")], ..shape("shy", cpu) };
        assert_eq!(pack(&mut Snapshot::default(), [(shy, 1), (shape("web", 200), 1)]), [1, 1]);
    }
}

#[test]
fn a_pod_follows_a_smaller_one_that_it_must_be_near() {
    let follower = PodShape { affinity: vec![term(HOSTNAME_LABEL, "cache")], ..shape("web", 2000) };
    assert_eq!(pack(&mut Snapshot::default(), [(follower, 2), (shape("cache", 100), 1)]), [2]);
}

#[test]
fn one_zone_takes_only_what_the_skew_allows() {
    let mut snapshot = Snapshot::default();
    snapshot.set_node(Arc::new(node("other", 0, "b")));
    assert_eq!(pack(&mut snapshot, [(spread(ZONE_LABEL, 100), 5)]), [1]);
}

#[test]
fn a_full_old_node_holds_a_spread_over_hosts_to_one_pod_each() {
    let mut snapshot = Snapshot::default();
    snapshot.set_node(Arc::new(node("full", 0, "a")));
    assert_eq!(pack(&mut snapshot, [(spread(HOSTNAME_LABEL, 100), 3)]), [1, 1, 1]);
}

#[test]
fn old_nodes_take_pods_once_a_new_one_has_raised_the_minimum() {
    let mut snapshot = Snapshot::default();
    let shape = spread(HOSTNAME_LABEL, 1000);
    let shape = PodShape { spread: vec![SpreadConstraint { min_domains: 2, ..shape.spread[0].clone() }], ..shape };
    snapshot.set_node(Arc::new(node("old", 4, "a")));
    snapshot.add_pod(Arc::new(Pod::pending("first", shape.clone())), &"old".into());
    assert_eq!(pack(&mut snapshot, [(shape, 7)]), [4]);
    assert_eq!(snapshot.node("old").unwrap().pods().len(), 1);
}
