use std::time::Duration;

use core_types::{
    ConfigMap, DisruptionBudget, Eviction, NamespacedName, Object, Pod, PodShape, SafeToEvict,
    UnremovableReason as Reason, well_known,
};
use planner::{Action, ActionError, Bounds, PAUSE_CONFIG_MAP, Settings};

use crate::world::{World, minutes, reason, shape};

fn pinned(cpu: i64) -> PodShape {
    PodShape { eviction: Eviction { safe: Some(SafeToEvict::No), ..Eviction::default() }, ..shape(cpu) }
}

fn add_budget(world: &mut World, disruptions_allowed: u32) {
    let (name, selector) = (NamespacedName::new("default", "web"), "app=web".parse().unwrap());
    world.cluster.set(Object::DisruptionBudget(DisruptionBudget {
        name,
        selector,
        disruptions_allowed,
        always_allows_unready: false,
    }));
}

/// `a-1` can be drained onto `a-0`.
fn drainable(adjust: impl FnOnce(&mut Settings)) -> World {
    let mut world = World::new(adjust);
    world.add_group("a", 4, 2);
    world.add_running("db", "a-0", shape(2500));
    world.add_running("web", "a-1", shape(1000));
    world
}

fn run_until_marked(world: &mut World) {
    while !world.is_marked("a-1") {
        world.scan();
    }
}

#[test]
fn a_node_goes_once_it_has_been_unneeded_for_long_enough() {
    let mut world = drainable(|_| {});
    let plan = world.run_for(minutes(10));
    assert_eq!((reason(&plan, "a-0"), reason(&plan, "a-1")), (Reason::NotUnderutilized, Reason::NotUnneededLongEnough));
    assert!(world.cluster.node("a-1").unwrap().taint(well_known::CANDIDATE_TAINT).is_some());
    world.run_for(minutes(1));
    assert_eq!((world.evicted(), world.deleted()), (vec!["web-2"], vec!["a-1"]));
}

#[test]
fn a_restart_takes_up_the_timers_of_recent_soft_taints_only() {
    for (downtime, deleted) in [(1, 1), (60, 0)] {
        let mut world = drainable(|_| {});
        world.run_for(minutes(8));
        world.restart();
        world.now += minutes(downtime);
        world.run_for(minutes(3));
        assert_eq!(world.deleted().len(), deleted);
    }
}

#[test]
fn slow_deletions_count_against_every_minimum() {
    let limits: [fn(&mut World); 2] = [|world| world.group("a").min = 3, |_| {}];
    for (limit, min_cores) in limits.into_iter().zip([0, 10]) {
        let mut world = World::new(|settings| {
            settings.limits.cores = Bounds { min: min_cores, max: 100 };
            settings.groups.unneeded_time = Duration::ZERO;
        });
        world.is_slow = |action| matches!(action, Action::Delete { .. });
        world.add_group("a", 4, 5);
        limit(&mut world);
        world.run_for(minutes(2));
        assert_eq!(world.cluster.nodes().filter(|node| node.is_marked_for_deletion()).count(), 2);
    }
}

#[test]
fn an_evicted_pod_keeps_its_room_until_it_is_replaced() {
    let mut world = drainable(|settings| settings.groups.unneeded_time = Duration::ZERO);
    world.add_group("b", 4, 1);
    world.add_running("api", "b-0", pinned(1000));
    world.edit_node("b-0", |node| node.unschedulable = true);
    world.run_for(minutes(1));
    assert_eq!(world.deleted(), ["a-1"]);
    let api = Pod::clone(&world.cluster.pods_on("b-0")[0]);
    world.cluster.set(Pod { shape: shape(1000).into(), ..api });
    world.run_for(minutes(8));
    assert_eq!((world.deleted(), world.increases()), (vec!["a-1"], vec![]));
}

#[test]
fn one_budget_is_shared_by_all_nodes() {
    let mut world = World::new(|settings| settings.scale_down.max_drain_parallelism = 5);
    world.add_group("big", 64, 1);
    world.add_group("a", 4, 2);
    world.add_running("db", "big-0", shape(40_000));
    ["a-0", "a-1"].into_iter().for_each(|node| drop(world.add_running("web", node, shape(100))));
    add_budget(&mut world, 1);
    let plan = world.scan();
    assert_eq!((plan.scale_down.unneeded.len(), reason(&plan, "a-1")), (1, Reason::BlockedByPod));
}

#[test]
fn the_last_check_sees_pods_that_the_watch_has_not() {
    for late in [pinned(100), shape(100)] {
        let mut world = drainable(|_| {});
        run_until_marked(&mut world);
        let late = world.pod("late", late).running_on("a-1");
        world.unwatched.push(late);
        world.run_for(minutes(1));
        assert!(world.evicted().is_empty() && world.deleted().is_empty() && !world.is_marked("a-1"));
    }
}

#[test]
fn a_drain_stops_when_its_pods_lose_their_room() {
    let mut world = drainable(|_| {});
    run_until_marked(&mut world);
    world.add_running("rival", "a-0", shape(1000));
    world.run_for(minutes(1));
    assert!(world.has_told("no longer has room") && world.evicted().is_empty() && !world.is_marked("a-1"));
}

#[test]
fn refused_evictions_are_retried_and_then_given_up() {
    let mut world = drainable(|_| {});
    world.fault = |action| matches!(action, Action::Evict { .. }).then(|| ActionError::Refused("budget".into()));
    world.run_for(minutes(14));
    assert_eq!(world.evicted().len(), 13);
    assert!(world.has_told("could not be evicted: budget") && world.deleted().is_empty() && !world.is_marked("a-1"));
}

#[test]
fn a_node_whose_deletion_fails_returns_to_service() {
    let mut world = World::new(|_| {});
    world.add_group("a", 4, 1);
    world.fault = |action| matches!(action, Action::Delete { .. }).then(|| ActionError::Failed("timeout".into()));
    world.run_for(minutes(12));
    assert!(world.deletions().len() == 1 && !world.is_marked("a-0"));
}

#[test]
fn a_predecessors_taint_is_cleared() {
    let mut world = drainable(|settings| settings.scale_down.max_soft_taints = 0);
    run_until_marked(&mut world);
    world.restart();
    world.scan();
    assert!(!world.is_marked("a-1"));
}

#[test]
fn stages_drain_by_priority_with_their_own_grace() {
    let stages = [(0, Duration::from_secs(5)), (1000, Duration::from_secs(60))];
    let mut world = drainable(|settings| settings.removal.priority_stages = stages.into());
    world.add_running("critical", "a-1", PodShape { priority: Some(2000), ..shape(100) });
    world.run_for(minutes(12));
    let eviction = |action: &Action| match action {
        Action::Evict { pod, grace_period, .. } => Some((pod.name.to_string(), grace_period.as_secs())),
        _ => None,
    };
    assert_eq!(
        world.actions.iter().filter_map(eviction).collect::<Vec<_>>(),
        [("web-2".into(), 5), ("critical-3".into(), 30)]
    );
}

#[test]
fn an_annotation_delays_deletion_for_a_while() {
    let mut world = drainable(|_| {});
    world.edit_node("a-1", |node| node.annotations.set(format!("{}logs", well_known::DELAY_DELETION_PREFIX), ""));
    world.run_for(minutes(12));
    assert_eq!((world.evicted().len(), world.deleted().len()), (1, 0));
    world.run_for(minutes(1));
    assert_eq!(world.deleted(), ["a-1"]);
}

#[test]
fn a_zero_or_max_group_goes_in_one_call_or_not_at_all() {
    let mut world = World::new(|settings| settings.scale_down.max_parallelism = 2);
    ["busy", "idle"].into_iter().for_each(|id| world.add_group(id, 4, 3).options.zero_or_max = true);
    world.add_running("train", "busy-0", pinned(100));
    let plan = world.run_for(minutes(12));
    assert_eq!(world.deletions(), [["idle-0", "idle-1", "idle-2"]]);
    assert_eq!(reason(&plan, "busy-1"), Reason::AtomicScaleDownFailed);
}

#[test]
fn a_scale_up_starts_a_cooldown_for_all_groups_or_its_own() {
    for (per_group, deleted) in [(false, 0), (true, 1)] {
        let mut world = drainable(|settings| settings.scale_down.delays_per_group = per_group);
        world.add_group("big", 16, 0);
        world.run_for(minutes(5));
        world.add_pending("batch", 1, shape(16_000));
        world.run_for(minutes(7));
        assert_eq!(world.deleted().len(), deleted);
    }
}

#[test]
fn the_pause_abandons_drains_of_the_groups_it_names() {
    let cases = [("removals", "a", 0), ("removals", "other", 1), ("everything", "all", 0), ("misspelt", "", 0)];
    for (key, value, deleted) in cases {
        let mut world = drainable(|_| {});
        run_until_marked(&mut world);
        let name = NamespacedName::new("kube-system", PAUSE_CONFIG_MAP);
        world.cluster.set(Object::ConfigMap(ConfigMap { name, data: [(key, value)].into() }));
        world.run_for(minutes(30));
        assert_eq!(world.deleted().len(), deleted, "{key}={value}");
        assert!(world.cluster.nodes().all(|node| node.taints.is_empty()));
        assert_eq!(world.has_told("ConfigMap kube-system/"), key == "misspelt" || value == "other");
    }
}

#[test]
fn drains_wait_for_the_window_and_empty_nodes_do_not() {
    // The world starts on a Friday at 08:00 UTC, which is 09:00 in Berlin.
    let mut world =
        drainable(|settings| settings.scale_down.windows = vec!["Fri 10:00-11:00 Europe/Berlin".parse().unwrap()]);
    world.add_group("b", 4, 1);
    world.run_for(minutes(59));
    assert_eq!(world.deleted(), ["b-0"]);
    world.run_for(minutes(2));
    assert_eq!(world.deleted(), ["b-0", "a-1"]);
}

#[test]
fn a_failed_deletion_holds_up_no_other_group() {
    let mut world = World::new(|_| {});
    world.add_group("broken", 4, 1);
    world.fault = |action| {
        matches!(action, Action::Delete { group, .. } if group == "broken").then(|| ActionError::Refused("no".into()))
    };
    world.run_for(minutes(1));
    world.add_group("sound", 4, 1);
    world.run_for(minutes(11));
    assert_eq!(world.deleted(), ["broken-0", "sound-0"]);
}

#[test]
fn a_node_that_waits_for_a_job_leaves_the_room_above_the_minimum_to_others() {
    let mut world = drainable(|_| {});
    world.add_group("b", 4, 2).min = 1;
    let eviction = Eviction { safe: Some(SafeToEvict::OnCompletion), ..Eviction::default() };
    world.add_running("job", "b-0", PodShape { eviction, ..shape(100) });
    world.add_running("api", "b-1", shape(100));
    world.run_for(minutes(13));
    assert_eq!(world.deleted(), ["a-1", "b-1"]);
}

#[test]
fn a_workload_that_drains_keep_stranding_is_left_alone_until_it_changes() {
    let mut world = World::new(|_| {});
    world.add_group("a", 4, 1);
    world.add_group("b", 2, 1).min = 1;
    world.group("b").max = 1;
    world.add_running("web", "a-0", shape(1500));
    for round in 1..=2 {
        world.run_for(minutes(12));
        assert_eq!(world.deleted().len(), round);
        // The scheduler gives its room to another pod, for a while.
        let rival = world.add_running("rival", "b-0", shape(1500));
        let pod = world.pod("web", shape(1500));
        world.cluster.set(pod.clone());
        world.scan();
        let node = world.boot("a", |_| {}).remove(0);
        world.cluster.set(pod.running_on(&node));
        world.cluster.remove(&Object::from(rival).key());
    }
    let plan = world.run_for(minutes(180));
    assert_eq!(world.deleted().len(), 2);
    assert!(plan.scale_down.unremovable.iter().any(|it| it.detail.contains("twice left pods of ReplicaSet web")));

    world.add_running("web", "b-0", shape(100));
    world.run_for(minutes(12));
    assert_eq!(world.deleted().len(), 3);
}

#[test]
fn an_evicted_pod_keeps_its_room_while_it_stops_on_a_node_that_stays_after_all() {
    let mut world = World::new(|settings| {
        (settings.groups.unneeded_time, settings.scale_down.recheck_timeout) = (Duration::ZERO, Duration::ZERO);
        settings.groups.utilization_threshold = 0.6;
    });
    world.add_group("a", 4, 2);
    world.add_group("b", 2, 1).min = 1;
    let web = world.add_running("web", "a-0", shape(1900));
    world.add_running("api", "a-1", shape(2200));
    world.is_slow = |action| matches!(action, Action::Evict { .. });
    world.run_for(Duration::from_secs(20));
    assert_eq!(world.slow.len(), 1);
    world.cluster.set(Pod { deleted: Some(world.now + minutes(5)), ..web });
    world.edit_node("a-0", |node| node.annotations.set(well_known::SCALE_DOWN_DISABLED_ANNOTATION, "true"));
    let plan = world.run_for(Duration::from_secs(30));
    assert_eq!(reason(&plan, "a-1"), Reason::NoPlaceToMovePods);
}
