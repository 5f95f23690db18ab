use std::collections::BTreeSet;
use std::sync::Arc;

use core_types::well_known::{HOSTNAME_LABEL, ZONE_LABEL};
use core_types::{GIB, Node, NodeSelectorTerm, Pod, PodShape, Resources, Taint, TaintEffect, Weighted};
use scheduling::{Profile, ResourceScoring, Scheduler, ScoringStrategy, Snapshot};

use crate::fixtures::{cluster, node, pod, shape, term};

/// Every node that `pod` lands on in many tries.
fn landings(snapshot: &mut Snapshot, pod: &Pod) -> String {
    let nodes: BTreeSet<_> = (0..30).filter_map(|seed| Scheduler::new(seed).choose(snapshot, pod)).collect();
    nodes.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_strategy_decides_between_empty_and_full_nodes() {
    let peak_at_half = ScoringStrategy::RequestedToCapacityRatio(vec![(0, 0), (50, 10), (100, 0)]);
    for (strategy, expected) in
        [(ScoringStrategy::LeastAllocated, "b1"), (ScoringStrategy::MostAllocated, "a1"), (peak_at_half, "a2")]
    {
        let scoring = ResourceScoring { strategy, ..ResourceScoring::default() };
        let mut snapshot = cluster(Profile { scoring, ..Profile::default() });
        snapshot.add_pod(pod(shape("old", 3000)), &"a1".into());
        snapshot.add_pod(pod(shape("old", 1500)), &"a2".into());
        assert_eq!(landings(&mut snapshot, &pod(shape("web", 500))), expected);
    }
}

#[test]
fn a_pod_goes_where_it_evens_out_cpu_and_memory() {
    let mut snapshot = cluster(Profile::default());
    snapshot.remove_node("b1");
    let [cpu, memory] = [Resources::new(1000, 0), Resources::new(0, 4 * GIB)].map(PodShape::requesting).map(pod);
    snapshot.add_pod(cpu.clone(), &"a1".into());
    snapshot.add_pod(memory, &"a2".into());
    assert_eq!(landings(&mut snapshot, &cpu), "a2");
}

#[test]
fn replicas_spread_by_default_and_bare_pods_do_not() {
    let mut snapshot = cluster(Profile::default());
    let bare = Pod::pending("web", shape("web", 0));
    snapshot.add_pod(Arc::new(bare.clone()), &"a1".into());
    assert_eq!(landings(&mut snapshot, &bare), "a1 a2 b1");
    assert_eq!(landings(&mut snapshot, &bare.owned_by("ReplicaSet", "web")), "b1");
}

#[test]
fn soft_taints_and_preferences_steer() {
    let mut snapshot = cluster(Profile::default());
    let taints = vec![Taint::new("leaving", "", TaintEffect::PreferNoSchedule)];
    snapshot.set_node(Arc::new(Node { taints, ..node("a1", "a") }));
    let mut web = shape("web", 0);
    assert_eq!(landings(&mut snapshot, &pod(web.clone())), "a2 b1");

    let labels = format!("{ZONE_LABEL}=a").parse().unwrap();
    web.preferences.nodes.push(Weighted { weight: 1, term: NodeSelectorTerm { labels, ..Default::default() } });
    assert_eq!(landings(&mut snapshot, &pod(web)), "a2");

    let mut shy = shape("shy", 0);
    shy.preferences.pods.push(Weighted { weight: -5, term: term(HOSTNAME_LABEL, "web") });
    snapshot.add_pod(pod(shy), &"a2".into());
    assert_eq!(landings(&mut snapshot, &pod(shape("web", 0))), "b1");
}

#[test]
fn a_nominated_node_is_taken_while_it_has_room() {
    let mut snapshot = cluster(Profile::default());
    let nominated = Pod { nominated_node: Some("a2".into()), ..Pod::pending("web", shape("web", 3000)) };
    assert_eq!(landings(&mut snapshot, &nominated), "a2");
    snapshot.add_pod(pod(shape("old", 2000)), &"a2".into());
    assert_eq!(landings(&mut snapshot, &nominated), "a1 b1");
}
