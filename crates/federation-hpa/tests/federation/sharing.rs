//! Whole federations in which every member answers.

use core_types::Labels;
use federation_hpa::{Allocation, Allocator, Bounds, MemberState, Request, reconcile};
use serde_json::json;

use crate::world::{Cluster, START, World};

#[test]
fn a_shift_of_load_is_followed_in_one_step_whatever_the_name() {
    for busy in 0..4 {
        let mut world = World::settled(json!({}), &[20; 4]);
        assert_eq!(world.maxima(), [25; 4]);
        world.load(&[1; 4]);
        world.clusters[busy].load = 90;
        world.tick(10);
        assert_eq!(world.maxima()[busy], 94);
        let raised: Vec<_> = world.steps.iter().map(|step| step.to.unwrap().max > step.from.unwrap().max).collect();
        assert_eq!(raised, [false, false, false, true]);
        world.settle();
        assert_eq!(world.steps.len(), 4);
    }
}

#[test]
fn stepwise_waits_out_the_givers_window_and_then_moves_a_replica_at_a_time() {
    let mut world = World::settled(json!({"allocator": "Stepwise", "forbiddenWindow": "1m"}), &[2, 2]);
    world.load(&[90, 2]);
    for (seconds, max) in [(10, 50), (10, 50), (40, 51), (10, 52), (10, 53)] {
        world.tick(seconds);
        assert_eq!(world.maxima(), [max, 100 - max]);
    }
}

#[test]
fn a_wobbling_load_moves_nothing() {
    let mut world = World::settled(json!({}), &[20; 4]);
    for tick in 0..100 {
        world.load(&[0, 1, 2, 3].map(|member| 18 + (tick * 7 + member * 3) % 4));
        world.tick(15);
    }
    assert_eq!(world.steps, []);
}

#[test]
fn the_status_sums_the_members_and_is_written_once() {
    let mut world = World::settled(json!({}), &[10, 200]);
    let status = world.status();
    assert_eq!((status.current_replicas, status.desired_replicas, status.sharing_members), (100, 100, 2));
    assert_eq!(status.cpu_utilization, Some((10 * 50 + 90 * 111) / 100));
    assert!(status.last_scale_time > Some(START));
    assert_eq!(status.condition("ScalingLimited").unwrap().message, "b (Active)");

    let before = status.clone();
    world.load(&[10, 270]);
    assert_eq!(world.tick(10), 1);
    assert_eq!((world.status().cpu_utilization, world.status().current_replicas), (Some(140), 100));
    assert!(world.status().same_but_for_readings(&before));

    world.clusters[0].hpa.as_mut().unwrap()["status"]["desiredReplicas"] = json!(9);
    assert_eq!(world.reconcile(), 1);
    assert_eq!((world.status().current_replicas, world.status().desired_replicas), (100, 99));

    world.edit(json!({}));
    world.reconcile();
    assert_eq!(world.status().observed_generation, 2);
}

#[test]
fn utilisation_neither_wraps_nor_outlives_its_reports() {
    let mut world = World::settled(json!({}), &[50, 50]);
    for (percent, mean) in [(json!(2_000_000_000), Some(2_000_000_000)), (json!(null), None)] {
        for hpa in world.clusters.iter_mut().flat_map(|cluster| &mut cluster.hpa) {
            hpa["status"]["currentMetrics"][0]["resource"]["current"]["averageUtilization"] = percent.clone();
        }
        world.reconcile();
        assert_eq!(world.status().cpu_utilization, mean);
    }
}

#[test]
fn no_members_is_reported() {
    let world = World::settled(json!({}), &[]);
    assert_eq!(world.status().condition("Ready").unwrap().reason, "NoMembers");
}

#[test]
fn new_weights_apply_although_nobody_is_short() {
    let mut world = World::settled(json!({}), &[5, 5]);
    world.edit(json!({"members": [{"name": "a", "weight": 3}]}));
    world.settle();
    assert_eq!(world.maxima(), [75, 25]);
}

#[test]
fn a_newcomer_never_has_less_than_it_runs() {
    let mut world = World::settled(json!({}), &[10, 10]);
    let mut newcomer = Cluster::new("c", 30);
    newcomer.replicas = Some(30);
    world.clusters.push(newcomer);
    world.settle();
    assert_eq!(world.maxima(), [31, 31, 38]);
    assert_eq!(world.steps.iter().filter(|step| step.member == "c").count(), 1);
}

#[test]
fn only_selected_members_with_the_workload_hold_a_share() {
    let mut world = World::settled(json!({}), &[20; 3]);
    world.clusters[0].replicas = None;
    world.edit(
        json!({"clusterSelector": {"matchExpressions": [{"key": "name", "operator": "NotIn", "values": ["b"]}]}}),
    );
    world.settle();
    assert_eq!(world.maxima(), [0, 0, 100]);
    let states: Vec<_> = world.status().members.iter().map(|row| row.state).collect();
    assert_eq!(states, [MemberState::NoWorkload, MemberState::NotSelected, MemberState::Active]);
    assert_eq!(world.status().unmanaged_replicas, 20);
    assert_eq!(world.status().condition("WithinCeiling").unwrap().reason, "UnmanagedReplicas");
}

#[test]
fn an_hpa_without_our_label_is_left_alone() {
    let mut world = World::settled(json!({}), &[20; 2]);
    world.clusters[0].hpa.as_mut().unwrap()["metadata"]["labels"] = json!({});
    world.settle();
    assert!(world.status().condition("Conflict").unwrap().holds());
    assert_eq!(world.maxima(), [50, 100]);

    world.federated.metadata.deletion_timestamp = Some(world.now);
    assert!(!world.plan().finished);
    world.settle();
    assert!(world.plan().finished);
    assert_eq!(world.maxima(), [50, 0]);
    assert!(world.steps.iter().all(|step| step.member == "b"));
}

#[test]
fn a_rival_that_comes_after_our_hpa_is_reported_and_moves_no_share() {
    let mut world = World::settled(json!({}), &[20; 2]);
    world.clusters[0].rival = Some("theirs");
    world.settle();
    let conflict = world.status().condition("Conflict").unwrap();
    assert!(conflict.holds());
    assert_eq!(conflict.message, "a (Active: the HPA theirs there also scales the workload)");
    assert_eq!((world.maxima(), world.steps.len()), (vec![50, 50], 0));

    world.clusters[0].rival = None;
    world.settle();
    assert!(!world.status().condition("Conflict").unwrap().holds());
}

#[test]
fn labels_are_copied_beside_the_members_own() {
    let mut world = World::new(json!({}), &[20]);
    world.federated.metadata.labels = Labels::from([("team", "shop"), ("app.kubernetes.io/instance", "hub")]);
    world.settle();
    world.clusters[0].hpa.as_mut().unwrap()["metadata"]["labels"]["local"] = json!("yes");
    assert_eq!(world.reconcile(), 0);
    let labels = |world: &World| world.clusters[0].hpa.as_ref().unwrap()["metadata"]["labels"].clone();
    assert_eq!(labels(&world), json!({"autoscaler.internal/federated": "true", "local": "yes", "team": "shop"}));

    world.federated.metadata.labels = Labels::default();
    world.settle();
    assert_eq!(labels(&world), json!({"autoscaler.internal/federated": "true", "local": "yes"}));
}

#[test]
fn edits_in_a_member_are_undone_but_not_the_servers_defaults() {
    let metric =
        |amount| json!([{"type": "Pods", "pods": {"metric": {"name": "rps"}, "target": {"averageValue": amount}}}]);
    let mut world =
        World::settled(json!({"metrics": metric("0.5"), "behavior": {"scaleUp": {"tolerance": "0.05"}}}), &[1]);
    let mut after = |field: &str, value| {
        world.clusters[0].hpa.as_mut().unwrap()["spec"][field] = value;
        world.reconcile();
        std::mem::take(&mut world.steps).len()
    };
    assert_eq!(after("metrics", metric("500m")), 0);
    assert_eq!(after("behavior", json!({"scaleUp": {"selectPolicy": "Max"}, "scaleDown": {"selectPolicy": "Max"}})), 0);
    assert_eq!(after("metrics", metric("600m")), 1);
    assert_eq!(after("maxReplicas", json!(500)), 1);
}

#[test]
fn an_invalid_spec_or_allocation_changes_nothing() {
    struct Greedy;
    impl Allocator for Greedy {
        fn allocate(&self, request: &Request<'_>) -> Allocation {
            Allocation {
                shares: vec![Some(Bounds::new(1, request.total.max)); request.members.len()],
                revisit_at: None,
            }
        }
    }
    let mut world = World::settled(json!({}), &[20; 2]);
    let sightings: Vec<_> = world.clusters.iter().map(Cluster::sighting).collect();
    let plan = reconcile(&world.federated, &sightings, &Greedy, world.now);
    assert_eq!(plan.steps, []);
    assert_eq!(plan.status.unwrap().condition("Ready").unwrap().reason, "InvalidAllocation");

    world.edit(json!({"lostAfter": "soon"}));
    world.settle();
    assert_eq!(world.steps, []);
    assert!(world.status().condition("Ready").unwrap().message.starts_with("lostAfter: "));
}
