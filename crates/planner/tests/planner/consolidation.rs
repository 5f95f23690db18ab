use core_types::{
    DisruptionBudget, Eviction, Instance, Labels, NamespacedName, Object, PodShape, Price, SafeToEvict, Selector,
    Taint, TaintEffect,
};
use planner::Settings;

use crate::scale_up::prefer;
use crate::world::{World, minutes, shape};

fn oversized(adjust: impl FnOnce(&mut Settings)) -> World {
    let mut world = World::new(|settings| {
        settings.consolidation.enabled = true;
        adjust(settings);
    });
    world.add_group("large", 32, 1);
    world.add_group("small", 4, 0);
    (0..3).for_each(|_| drop(world.add_running("web", "large-0", shape(1000))));
    world
}

#[test]
fn a_node_is_replaced_only_once_its_successor_is_ready() {
    let mut world = oversized(|_| {});
    world.run_for(minutes(9));
    assert!(world.increases().is_empty());
    world.run_for(minutes(3));
    let successor = world.boot("small", |node| node.conditions.ready = false).remove(0);
    world.run_for(minutes(3));
    assert_eq!((world.increases(), world.evicted()), (vec![("small", 1)], vec![]));
    world.edit_node(&successor, |node| node.conditions.ready = true);
    world.run_for(minutes(1));
    assert_eq!((world.deleted(), world.evicted().len()), (vec!["large-0"], 3));
    assert!(world.has_told("replaced large-0 at 1.6000/h with 1 of small at 0.2000/h, saving 1.4000/h"));

    (0..3).for_each(|_| drop(world.add_running("web", &successor, shape(1000))));
    let before = world.actions.len();
    world.run_for(minutes(120));
    assert_eq!(world.actions.len(), before);
}

#[test]
fn a_waiting_pod_puts_the_search_off_until_the_next_decision() {
    let mut world = oversized(|settings| settings.ignore_waits = true);
    world.planner.interruption().raise();
    assert_eq!(world.planner.decide(&mut world.cluster, &world.cloud, world.now).scale_down.replacement, None);
    world.planner.interruption().lower();
    world.add_running("web", "large-0", shape(100));
    assert!(world.planner.decide(&mut world.cluster, &world.cloud, world.now).scale_down.replacement.is_some());
}

#[test]
fn several_nodes_are_replaced_with_one() {
    let mut world = World::new(|settings| settings.consolidation.enabled = true);
    world.add_group("small", 4, 3);
    world.add_group("medium", 8, 0);
    (0..3).for_each(|number| drop(world.add_running("web", &format!("small-{number}"), shape(2500))));
    world.run_for(minutes(12));
    world.boot("medium", |_| {});
    world.run_for(minutes(3));
    assert_eq!((world.increases(), world.deleted().len()), (vec![("medium", 1)], 3));
}

#[test]
fn an_attempt_is_undone_when_the_cluster_has_changed() {
    let mut world = oversized(|_| {});
    world.run_for(minutes(12));
    let eviction = Eviction { safe: Some(SafeToEvict::No), ..Eviction::default() };
    world.add_running("pinned", "large-0", PodShape { eviction, ..shape(100) });
    let successor = world.boot("small", |_| {});
    world.run_for(minutes(1));
    assert_eq!((world.deleted(), world.evicted()), (vec![&*successor[0]], vec![]));
}

#[test]
fn after_a_crash_the_node_that_was_bought_is_used() {
    let mut world = oversized(|_| {});
    world.run_for(minutes(12));
    world.restart();
    let successor = world.boot("small", |_| {});
    world.run_for(minutes(12));
    assert_eq!((world.increases(), world.deleted()), (vec![("small", 1)], vec!["large-0"]));
    assert!(!world.is_marked(&successor[0]));
}

#[test]
fn an_empty_spot_node_does_not_stand_in_for_an_on_demand_one() {
    let mut world = oversized(|settings| settings.ignore_waits = true);
    world.group("small").target = 1;
    world.group("small").instances.push(Instance::running("cheap"));
    let mut node = world.group("small").template.as_ref().unwrap().node.renamed("cheap");
    node.labels.set("karpenter.sh/capacity-type", "spot");
    node.conditions.changed = world.now;
    node.allocatable.cpu = 2000;
    world.cluster.set(node);
    world.scan();
    assert_eq!(world.increases(), [("small", 1)]);
}

#[test]
fn it_takes_real_prices_a_real_saving_and_leave_to_use_spot_nodes() {
    let increases = |to_spot, edit: fn(&mut World)| {
        let mut world = oversized(|settings| settings.consolidation.to_spot = to_spot);
        edit(&mut world);
        world.run_for(minutes(12));
        world.increases().len()
    };
    let spot =
        |world: &mut World| world.edit_template("small", |node| node.labels.set("karpenter.sh/capacity-type", "spot"));
    assert_eq!(increases(false, |world| world.group("small").price = None), 0);
    assert_eq!(increases(false, |world| world.group("small").price = Price::per_hour(1.5)), 0);
    assert_eq!(increases(false, |world| world.group("large").min = 1), 0);
    assert_eq!((increases(false, spot), increases(true, spot)), (0, 1));
}

#[test]
fn new_nodes_come_from_the_highest_tier_that_can_hold_the_pods_and_never_from_a_lower_one() {
    let bought = |priorities: &str| {
        let mut world = oversized(|settings| settings.scale_up.expanders = vec!["priority".into(), "cheapest".into()]);
        world.group("large").max = 1;
        world.add_group("medium", 8, 0);
        world.add_group("tiny", 1, 0).max = 1;
        prefer(&mut world, priorities);
        world.run_for(minutes(12));
        world.increases().into_iter().map(|(group, _)| group.to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(bought("{10: [large, small], 50: [medium], 90: [tiny]}"), ["medium"]);
    assert_eq!(bought("{10: [large, small, medium]}"), ["small"]);
    assert_eq!(bought("{10: [small, medium], 50: [large]}"), [""; 0]);
}

#[test]
fn pods_are_not_evicted_for_the_scheduler_to_put_them_on_spot_nodes() {
    let increases = |to_spot| {
        let mut world = oversized(|settings| {
            (settings.consolidation.to_spot, settings.groups.utilization_threshold) = (to_spot, 0.0);
        });
        world.add_group("spare", 64, 1).min = 1;
        world.edit_node("spare-0", |node| node.labels.set("karpenter.sh/capacity-type", "spot"));
        world.run_for(minutes(12));
        world.has_told("replacing large-0")
    };
    assert_eq!((increases(false), increases(true)), (false, true));
}

#[test]
fn nodes_that_cannot_be_replaced_do_not_hide_those_that_can() {
    let mut world = oversized(|_| {});
    world.add_group("special", 64, 60).max = 60;
    for number in 0..60 {
        let node = format!("special-{number}");
        world.edit_node(&node, |node| node.taints.push(Taint::new("special", "", TaintEffect::NoSchedule)));
        let node_selector = [("group", "special")].into();
        world.add_running("bound", &node, PodShape { node_selector, ..shape(100) });
    }
    world.group("small").max = 1;
    world.run_for(minutes(40));
    assert!(world.has_told("replacing large-0"));
}

#[test]
fn a_quiet_cluster_is_searched_again_when_a_price_falls_and_the_runner_up_is_told() {
    let mut world = oversized(|_| {});
    world.add_group("medium", 8, 0).price = Price::per_hour(1.55);
    world.group("small").price = Price::per_hour(1.5);
    world.run_for(minutes(30));
    world.group("small").price = Price::per_hour(0.2);
    world.run_for(minutes(16));
    assert!(world.has_told("for 3 evictions; next best: 1 of medium at 1.5500/h"));
}

#[test]
fn old_nodes_go_in_the_order_that_their_budget_allows() {
    let mut world = World::new(|settings| settings.consolidation.enabled = true);
    world.add_group("small", 4, 2);
    world.add_group("medium", 6, 0);
    (0..3).for_each(|_| drop(world.add_running("web", "small-0", shape(1000))));
    world.add_running("web", "small-1", shape(2500));
    world.cluster.set(Object::DisruptionBudget(DisruptionBudget {
        name: NamespacedName::new("default", "web"),
        selector: Selector::from(&Labels::from([("app", "web")])),
        disruptions_allowed: 2,
        always_allows_unready: false,
    }));
    world.run_for(minutes(12));
    world.boot("medium", |_| {});
    world.run_for(minutes(5));
    assert!(world.has_told("replaced small-1, small-0"), "{:?}", world.notices);
}
