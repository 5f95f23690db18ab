use core_types::{Instance, InstanceError, InstanceState, Node, Object, Pod, Resources, UnremovableReason, well_known};
use planner::{Action, ActionError, Halt, Notice};

use crate::scale_up::prefer;
use crate::world::{World, minutes, reason, shape};

fn two_groups() -> World {
    let mut world = World::new(|_| {});
    world.add_group("snug", 4, 0);
    world.add_group("roomy", 5, 0);
    world.add_pending("web", 2, shape(4000));
    world
}

#[test]
fn a_failed_call_falls_back_and_backs_off_for_longer_each_time() {
    let mut world = two_groups();
    world.fault = |_| Some(ActionError::Failed("quota".into()));
    world.run_for(minutes(1));
    assert_eq!(world.increases(), [("snug", 2), ("roomy", 2)]);
    world.run_for(minutes(33));
    // At 0, 5 and 15 minutes, and next at 35.
    assert_eq!(world.increases().len(), 6);
}

#[test]
fn machines_that_cannot_be_made_are_deleted_at_once() {
    let mut world = two_groups();
    world.scan();
    for instance in &mut world.group("snug").instances {
        instance.error = Some(Box::new(InstanceError { code: "STOCKOUT".into(), ..InstanceError::default() }));
    }
    let plan = world.scan();
    assert_eq!(world.increases(), [("snug", 2), ("roomy", 2)]);
    assert_eq!(world.deleted().len(), 2);
    assert_eq!(plan.status.groups[1].backoff.as_ref().unwrap().code, "STOCKOUT");
}

#[test]
fn only_demand_without_a_machine_is_withdrawn() {
    let mut world = two_groups();
    world.scan();
    world.group("snug").instances.pop();
    world.run_for(minutes(16));
    assert_eq!(world.increases(), [("snug", 2), ("roomy", 2)]);
    assert_eq!(world.deleted().len(), 1);
    assert!(world.actions.contains(&Action::Decrease { group: "snug".into(), count: 1 }));
    assert_eq!(world.group("snug").target, 0);
}

#[test]
fn every_group_is_tried_before_one_is_retried() {
    let mut world = World::new(|settings| settings.scale_up.expanders = vec!["priority".into(), "cheapest".into()]);
    prefer(&mut world, "{10: [demand], 50: [spot]}");
    ["spot-a", "spot-b", "demand"].into_iter().for_each(|id| world.add_group(id, 4, 0).max = 1);
    world.add_pending("web", 1, shape(3000));
    world.run_for(minutes(50));
    assert_eq!(world.increases(), [("spot-a", 1), ("spot-b", 1), ("demand", 1), ("spot-a", 1)]);
}

#[test]
fn an_unreadable_group_keeps_its_upcoming_nodes_and_stops_no_other() {
    let mut world = two_groups();
    world.scan();
    world.scan();
    world.group("snug").error = Some("it cannot be read".into());
    world.add_pending("api", 1, shape(4000));
    world.run_for(minutes(1));
    assert_eq!(world.increases(), [("snug", 2), ("roomy", 1)]);
}

#[test]
fn a_machine_that_once_had_a_node_is_only_reported() {
    let mut world = World::new(|settings| settings.scale_down.enabled = false);
    world.add_group("a", 4, 3);
    world.scan();
    world.cluster.remove(&Object::from(Node::new("a-1", Resources::default())).key());
    world.group("a").instances.push(Instance::running("stray"));
    world.group("a").target += 1;
    world.run_for(minutes(120));
    assert_eq!(world.deleted(), ["stray"]);
    assert!(world.has_told("machine a-1 of a has lost its node"));
}

#[test]
fn machines_whose_ids_match_no_node_are_spared() {
    let mut world = World::new(|_| {});
    let instances = &mut world.add_group("a", 4, 3).instances;
    instances.iter_mut().for_each(|instance| instance.id = format!("cloud:///{}", instance.id).into());
    world.run_for(minutes(40));
    assert!(world.actions.is_empty(), "{:?}", world.actions);
    assert!(world.has_told("3 of the 3 running machines of a match no node"));
}

#[test]
fn a_partial_listing_changes_nothing() {
    let mut world = World::new(|_| {});
    world.add_group("a", 4, 3);
    world.scan();
    world.group("a").instances.clear();
    let plan = world.run_for(minutes(40));
    assert!(!world.actions.iter().any(|it| matches!(it, Action::Decrease { .. } | Action::Mark { .. })));
    assert_eq!(plan.status.groups[0].counts.ready, 3);
}

#[test]
fn a_zero_or_max_group_with_a_failed_machine_goes_whole() {
    let mut world = World::new(|_| {});
    let group = world.add_group("slice", 4, 2);
    (group.max, group.target, group.options.zero_or_max) = (3, 3, true);
    let error = Some(Box::default());
    group.instances.push(Instance { id: "failed".into(), state: InstanceState::Creating, error });
    world.run_for(minutes(1));
    assert_eq!(world.deletions(), [["slice-0", "slice-1", "failed"]]);
}

#[test]
fn a_zone_that_goes_unready_is_not_deleted() {
    let mut world = World::new(|settings| settings.groups.utilization_threshold = 0.0);
    world.add_group("a", 4, 15);
    for number in 0..15 {
        let name = format!("a-{number}");
        world.edit_node(&name, |node| node.labels.set(well_known::ZONE_LABEL, format!("zone-{}", number % 3)));
        match number % 3 {
            0 => world.edit_node(&name, |node| node.conditions.ready = false),
            _ => drop(world.add_running("web", &name, shape(100))),
        }
    }
    let plan = world.run_for(minutes(60));
    assert_eq!((plan.halt, reason(&plan, "a-0")), (None, UnremovableReason::NotUnneededOtherReason));
    assert!(world.deleted().is_empty());
}

#[test]
fn an_unhealthy_cluster_is_left_alone() {
    let mut world = World::new(|_| {});
    world.add_group("a", 4, 6);
    world.add_group("b", 8, 0);
    (0..4).for_each(|number| world.edit_node(&format!("a-{number}"), |node| node.conditions.ready = false));
    world.add_pending("web", 1, shape(8000));
    assert_eq!(world.run_for(minutes(30)).halt, Some(Halt::Unhealthy));
    assert!(world.actions.is_empty());
}

#[test]
fn nothing_is_done_on_an_old_reading() {
    let mut world = two_groups();
    world.cloud.read_at = world.now - minutes(10);
    let plan = world.planner.decide(&mut world.cluster, &world.cloud, world.now);
    assert!(plan.progress.steps.is_empty());
    assert!(plan.status.groups.iter().all(|group| group.error.is_some()));
}

#[test]
fn a_group_of_dead_nodes_is_cleared_in_the_end() {
    let mut world = World::new(|_| {});
    world.add_group("dead", 4, 4);
    world.add_group("sound", 4, 10).min = 10;
    let now = world.now;
    (0..4).for_each(|n| {
        world.edit_node(&format!("dead-{n}"), |node| (node.conditions.ready, node.conditions.changed) = (false, now))
    });
    world.run_for(minutes(70));
    assert!(world.deleted().is_empty());
    world.run_for(minutes(15));
    assert_eq!(world.deleted().len(), 4);
}

#[test]
fn a_node_that_dies_young_is_not_waited_for() {
    let mut world = two_groups();
    world.scan();
    let nodes = world.boot("snug", |_| {});
    world.scan();
    let now = world.now;
    world.edit_node(&nodes[0], |node| (node.conditions.ready, node.conditions.changed) = (false, now));
    world.run_for(minutes(3));
    assert_eq!(world.increases(), [("snug", 2), ("snug", 1)]);
}

#[test]
fn a_group_that_was_never_read_gets_a_few_tries_and_then_holds_nothing_up() {
    for (failures, increases) in [(2, 1), (100, 2)] {
        let mut world = two_groups();
        world.scan();
        world.restart();
        for scan in 0..6 {
            world.group("snug").error = (scan < failures).then(|| "it cannot be read".into());
            world.scan();
        }
        assert_eq!(world.increases().len(), increases);
    }
}

#[test]
fn a_jump_of_the_wall_clock_runs_out_no_timer() {
    let mut world = two_groups();
    world.add_group("idle", 1, 1);
    world.scan();
    world.planner.set_wall_clock(world.now + minutes(60), world.now);
    let plan = world.run_for(minutes(9));
    assert_eq!((world.increases(), world.deleted()), (vec![("snug", 2)], vec![]));
    assert_eq!(plan.at.since(plan.scale_down.unneeded[0].since).as_secs() / 60, 9);
    assert!(plan.at > world.now + minutes(59));

    world.planner.set_wall_clock(world.now - minutes(60), world.now);
    world.run_for(minutes(2));
    assert_eq!(world.deleted(), ["idle-0"]);
}

#[test]
fn a_machine_is_deleted_as_unregistered_only_on_the_word_of_the_api_server() {
    let mut world = two_groups();
    world.scan();
    let late = world.group("snug").instances[0].id.clone();
    world.unwatched_nodes.push(Node::new("late", Resources::default()).renamed(&late));
    world.run_for(minutes(17));
    assert!(world.deleted().is_empty() && world.has_told("has joined after all"));

    world.cluster.extend(std::mem::take(&mut world.unwatched_nodes));
    world.fault = |action| matches!(action, Action::FindNodes { .. }).then(|| ActionError::Failed("down".into()));
    world.run_for(minutes(2));
    assert!(world.deleted().is_empty());
    world.fault = |_| None;
    world.run_for(minutes(2));
    assert!(world.deleted().len() == 1 && world.deleted() != [&*late]);
}

#[test]
fn a_machine_that_times_out_is_bought_again_for_its_own_pods() {
    for later_one_registers in [false, true] {
        let mut world = World::new(|_| {});
        world.add_group("snug", 4, 0);
        world.add_group("roomy", 5, 0);
        world.add_pending("first", 1, shape(4000));
        world.run_for(minutes(14));
        world.group("snug").instances[0].state = InstanceState::Running;
        world.add_pending("second", 1, shape(4000));
        world.scan();
        if later_one_registers {
            world.boot("snug", |node| node.conditions.ready = false);
        }
        world.run_for(minutes(2));
        let bought = |it: &Notice| if let Notice::ScaledUp(it) = it { Some(it.pods[0].name.clone()) } else { None };
        assert_eq!(world.notices.iter().filter_map(bought).collect::<Vec<_>>(), ["first-1", "second-3", "first-1"]);
    }
}

#[test]
fn a_call_that_had_no_effect_is_made_up_for_with_its_own_pods() {
    let mut world = World::new(|_| {});
    world.add_group("snug", 4, 0);
    world.add_group("roomy", 5, 0);
    world.is_slow = |_| true;
    for owner in ["first", "second"] {
        world.add_pending(owner, 1, shape(4000));
        world.scan();
    }
    let [first, second] = std::mem::take(&mut world.slow).try_into().unwrap();
    world.carry_out(second);
    world.fault = |_| Some(ActionError::Failed("lost".into()));
    world.carry_out(first);
    world.now += minutes(1);
    assert_eq!(world.scan().scale_up.increases[0].pods[0].name, "first-1");
}

#[test]
fn a_machine_that_is_no_longer_expected_still_counts_against_the_limits() {
    let mut world = World::new(|settings| settings.limits.max_nodes = 1);
    world.add_group("snug", 4, 0);
    world.add_group("roomy", 5, 0);
    world.add_pending("web", 1, shape(4000));
    world.scan();
    let machine = world.group("snug").instances.remove(0);
    world.run_for(minutes(14));
    world.group("snug").instances.push(machine);
    world.run_for(minutes(10));
    assert_eq!(world.increases(), [("snug", 1)]);
    world.run_for(minutes(6));
    assert_eq!((world.increases(), world.deleted().len()), (vec![("snug", 1), ("roomy", 1)], 1));
}

#[test]
fn pods_from_before_a_restart_wait_for_its_nodes_although_their_group_is_read_late() {
    let mut world = two_groups();
    world.scan();
    world.add_pending("other", 1, shape(4000));
    world.now += minutes(1);
    world.restart();
    world.group("snug").error = Some("it cannot be read".into());
    world.scan();
    world.group("snug").error = None;
    world.run_for(minutes(3));
    assert_eq!(world.increases().len(), 1);
    world.run_for(minutes(3));
    assert_eq!(world.increases().len(), 2);
}

#[test]
fn a_zero_or_max_group_waits_for_its_machines_and_is_not_tainted_while_it_cannot_go() {
    let mut world = World::new(|_| {});
    let group = world.add_group("slice", 4, 2);
    (group.max, group.target, group.options.zero_or_max) = (3, 3, true);
    group.instances.push(Instance { state: InstanceState::Creating, ..Instance::running("late") });
    world.run_for(minutes(12));
    world.boot("slice", |_| {});
    world.add_running("job", "late", shape(4000));
    world.run_for(minutes(30));
    assert!(world.actions.is_empty(), "{:?}", world.actions);
}

#[test]
fn a_drain_that_a_budget_slows_down_is_seen_through() {
    let mut world = World::new(|_| {});
    world.add_group("a", 4, 1);
    world.add_group("b", 8, 1).min = 1;
    (0..4).for_each(|_| drop(world.add_running("web", "a-0", shape(100))));
    world.is_slow = |action| matches!(action, Action::Evict { .. });
    world.run_for(minutes(10));
    // One pod may go each minute.
    for scan in 0..30 {
        for (position, step) in std::mem::take(&mut world.slow).into_iter().enumerate() {
            if position > 0 || scan % 6 > 1 {
                world.fault = |_| Some(ActionError::Refused("the budget is spent".into()));
            }
            world.carry_out(step);
            world.fault = |_| None;
        }
        world.scan();
    }
    assert_eq!(world.deleted(), ["a-0"]);
}

#[test]
fn a_deletion_in_doubt_frees_no_room_and_hides_no_upcoming_node() {
    let mut world = World::new(|_| {});
    world.add_group("a", 4, 1).max = 2;
    world.is_slow = |action| matches!(action, Action::Delete { .. });
    world.run_for(minutes(11));
    world.add_pending("web", 2, shape(4000));
    world.scan();
    assert_eq!(world.increases(), [("a", 1)]);

    world.fault = |_| Some(ActionError::Failed("lost".into()));
    let deletion = world.slow.remove(0);
    world.carry_out(deletion);
    world.fault = |_| None;
    assert_eq!(world.scan().status.groups[0].upcoming, 1);
}

#[test]
fn a_nomination_that_a_crash_has_left_on_a_full_node_is_not_believed() {
    for (is_making_way, increases) in [(false, 1), (true, 0)] {
        let mut world = World::new(|settings| settings.scale_up.steer_pods = true);
        world.add_group("a", 4, 1);
        let resident = world.add_running("web", "a-0", shape(3000));
        world.cluster.set(Pod { deleted: is_making_way.then(|| world.now + minutes(5)), ..resident });
        let pod = world.pod("api", shape(3000));
        world.cluster.set(Pod { nominated_node: Some("a-0".into()), ..pod });
        world.run_for(minutes(1));
        assert_eq!(world.increases().len(), increases);
    }
}
