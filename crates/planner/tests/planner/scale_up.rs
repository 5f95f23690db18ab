use std::sync::Arc;
use std::time::Duration;

use core_types::{
    ConfigMap, DaemonSet, NamespacedName, Object, Pod, PodShape, Price, Selector, SpreadConstraint, Taint, TaintEffect,
    well_known,
};
use planner::expanders::Priority;
use planner::{Action, Bounds, ExpanderError, Obstacle, Plugins, Processors, Settings, Step};

use crate::world::{World, minutes, shape};

fn least_waste(settings: &mut Settings) {
    settings.scale_up.expanders = vec!["least-waste".into()];
}

pub(crate) fn prefer(world: &mut World, priorities: &str) {
    let name = NamespacedName::new("kube-system", Priority::CONFIG_MAP);
    world.cluster.set(Object::ConfigMap(ConfigMap { name, data: [("priorities", priorities)].into() }));
}

#[test]
fn free_room_is_used_first_and_nothing_is_bought_twice() {
    let mut world = World::new(|_| {});
    world.add_group("a", 4, 1);
    world.add_pending("web", 10, shape(1000));
    world.run_for(minutes(1));
    world.boot("a", |node| node.conditions.ready = false);
    world.run_for(minutes(1));
    world.restart();
    let plan = world.run_for(minutes(1));
    assert_eq!(world.increases(), [("a", 2)]);
    assert_eq!(plan.scale_up.placed.len(), 10);
}

#[test]
fn a_pod_left_over_by_the_scheduler_gets_a_node_once_the_scheduler_has_had_its_turn() {
    let mut world = World::new(|_| {});
    world.add_group("a", 4, 0);
    world.add_pending("web", 1, shape(3000));
    world.scan();
    let node = world.boot("a", |_| {}).remove(0);
    world.add_running("intruder", &node, shape(2000));
    world.scan();
    assert_eq!(world.increases(), [("a", 1)]);
    world.scan();
    assert_eq!(world.increases(), [("a", 1), ("a", 1)]);
}

#[test]
fn a_slow_call_is_not_repeated() {
    let mut world = World::new(|_| {});
    world.is_slow = |action| matches!(action, Action::Increase { .. });
    world.add_group("a", 4, 0);
    world.add_group("b", 8, 0);
    world.add_pending("web", 1, shape(3000));
    world.run_for(minutes(1));
    assert_eq!(world.slow.len(), 1);
}

#[test]
fn daemon_sets_take_room_on_new_nodes() {
    let mut world = World::new(|_| {});
    world.add_group("a", 4, 0);
    let (name, agent) = (NamespacedName::new("default", "agent"), PodShape { daemon_set: true, ..shape(1500) });
    world.cluster.set(Object::DaemonSet(DaemonSet {
        name,
        uid: "agent".into(),
        only_node: None,
        shape: Arc::new(agent),
    }));
    world.add_pending("web", 6, shape(1000));
    world.scan();
    assert_eq!(world.increases(), [("a", 3)]);
}

#[test]
fn the_cheapest_mix_is_the_default() {
    let mut world = World::new(|_| {});
    world.add_group("large", 16, 0).price = Price::per_hour(0.8);
    world.add_group("small", 4, 0).price = Price::per_hour(0.25);
    world.add_pending("web", 9, shape(4000));
    let plan = world.scan();
    assert_eq!(world.increases(), [("large", 2), ("small", 1)]);
    assert!((plan.scale_up.choices[0].saving().unwrap() - 0.4).abs() < 1e-9);
}

#[test]
fn zone_spread_takes_one_request_a_zone() {
    for expander in ["cheapest", "least-waste"] {
        let mut world = World::new(|settings| settings.scale_up.expanders = vec![expander.into()]);
        for id in ["a", "b"] {
            world.add_group(id, 4, 1);
            world.edit_node(&format!("{id}-0"), |node| node.labels.set(well_known::ZONE_LABEL, id));
            world.add_running("full", &format!("{id}-0"), shape(4000));
        }
        let spread = vec![SpreadConstraint::even(well_known::ZONE_LABEL, "app=web".parse::<Selector>().unwrap())];
        world.add_pending("web", 40, PodShape { spread, ..shape(3000) });
        world.run_for(minutes(1));
        assert_eq!(world.increases(), [("a", 20), ("b", 20)], "{expander}");
    }
}

#[test]
fn similar_groups_are_evened_out() {
    for expander in ["cheapest", "least-waste"] {
        let mut world = World::new(|settings| {
            settings.scale_up.expanders = vec![expander.into()];
            settings.scale_up.balancing.enabled = true;
            settings.scale_up.balancing.ignored_labels = vec!["group".into()];
        });
        for (id, size) in [("a", 3), ("b", 1), ("c", 1)] {
            world.add_group(id, 4, size);
            (0..size).for_each(|number| drop(world.add_running("web", &format!("{id}-{number}"), shape(3000))));
        }
        world.add_pending("web", 7, shape(3000));
        world.scan();
        assert_eq!(world.increases(), [("a", 1), ("b", 3), ("c", 3)], "{expander}");
    }
}

#[test]
fn limits_hold_and_are_named() {
    let refusal = |adjust: fn(&mut Settings), max| {
        let mut world = World::new(adjust);
        world.add_group("a", 4, 1).max = max;
        world.add_pending("web", 8, shape(3000));
        let plan = world.run_for(minutes(1));
        assert_eq!(world.increases(), [("a", 2)]);
        plan.scale_up.unhelped[0].obstacle.to_string()
    };
    assert_eq!(refusal(|_| {}, 3), "1 max node group size reached");
    assert_eq!(refusal(|settings| settings.limits.max_nodes = 3, 9), "max total nodes in cluster reached");
    let cores = refusal(|settings| settings.limits.cores = Bounds { min: 0, max: 14 }, 9);
    assert_eq!(cores, r#"1 exceeded quota: "cluster-wide", resources: cpu"#);
}

#[test]
fn the_cap_on_one_request_does_not_spill_into_a_worse_group() {
    for last in ["cheapest", "least-waste"] {
        let mut world = World::new(|settings| {
            settings.scale_up.expanders = vec!["priority".into(), last.into()];
            settings.scale_up.max_nodes = 2;
        });
        prefer(&mut world, "{10: [.*], 50: [best]}");
        world.add_group("any", 4, 0);
        world.add_group("best", 4, 0);
        world.add_pending("web", 5, shape(3000));
        world.run_for(minutes(1));
        assert_eq!(world.increases(), [("best", 2), ("best", 2), ("best", 1)], "{last}");
    }
}

#[test]
fn without_salvo_one_group_grows_in_each_decision() {
    let mut world = World::new(|settings| {
        least_waste(settings);
        settings.scale_up.salvo = false;
    });
    world.add_group("a", 4, 0).max = 2;
    world.add_group("b", 4, 0).max = 2;
    world.add_pending("web", 4, shape(3000));
    assert_eq!([world.scan(), world.scan(), world.scan()].map(|plan| plan.scale_up.increases.len()), [1, 1, 0]);
}

#[test]
fn a_zero_or_max_group_grows_whole_or_not_at_all() {
    for (max_nodes, expected) in [(0, vec![("slice", 4)]), (3, vec![])] {
        let mut world = World::new(|settings| settings.limits.max_nodes = max_nodes);
        let group = world.add_group("slice", 4, 0);
        (group.max, group.options.zero_or_max) = (4, true);
        world.add_pending("train", 1, shape(3000));
        world.run_for(minutes(1));
        assert_eq!(world.increases(), expected);
    }
}

#[test]
fn minimums_are_enforced_on_request_within_the_cluster_limit() {
    let mut world = World::new(|settings| (settings.scale_up.enforce_min_size, settings.limits.max_nodes) = (true, 4));
    world.add_group("a", 4, 1).min = 3;
    world.add_group("b", 4, 0).min = 3;
    world.run_for(minutes(1));
    assert_eq!(world.increases(), [("a", 2), ("b", 1)]);
}

#[test]
fn some_pods_get_no_node_and_a_reason() {
    let mut world = World::new(|_| {});
    world.add_group("a", 4, 0);
    world.add_pending("huge", 1, shape(5000));
    world.add_pending("filler", 1, PodShape { priority: Some(-11), ..shape(100) });
    world.add_pending("device", 1, PodShape { unsupported: Some("it claims devices".into()), ..shape(100) });
    world.add_pending("later", 1, PodShape { scale_up_delay: Some(minutes(5)), ..shape(100) });
    let plan = world.run_for(minutes(4));
    assert!(world.increases().is_empty());
    let obstacles: Vec<_> = plan.scale_up.unhelped.iter().map(|unhelped| &unhelped.obstacle).collect();
    assert!(matches!(
        obstacles[..],
        [Obstacle::Unsupported(_), Obstacle::Ignored(_), Obstacle::Deferred(_), Obstacle::Refused(_)]
    ));
    assert_eq!(obstacles[3].to_string(), "1 Insufficient cpu");
    world.run_for(minutes(1));
    assert_eq!(world.increases(), [("a", 1)]);
}

#[test]
fn an_undeclared_taint_on_a_young_node_is_waited_out() {
    let mut world = World::new(|_| {});
    world.add_group("a", 4, 0);
    world.add_pending("web", 1, shape(3000));
    world.scan();
    world.boot("a", |node| node.taints.push(Taint::new("example.com/network", "", TaintEffect::NoSchedule)));
    world.run_for(minutes(14));
    assert_eq!(world.increases(), [("a", 1)]);
    assert!(world.deleted().is_empty());
}

#[test]
fn a_copied_template_lasts_until_the_provider_changes_its_own() {
    let mut world = World::new(|_| {});
    world.add_group("a", 4, 1);
    world.edit_node("a-0", |node| node.taints.push(Taint::new("retired", "", TaintEffect::NoSchedule)));
    world.run_for(minutes(11));
    assert_eq!(world.deleted(), ["a-0"]);
    world.add_pending("web", 1, shape(3000));
    world.run_for(minutes(1));
    assert!(world.increases().is_empty());
    world.edit_template("a", |node| node.labels.set("generation", "2"));
    world.scan();
    assert_eq!(world.increases(), [("a", 1)]);
}

#[test]
fn a_copied_template_gains_only_the_declared_resources_that_its_node_lacks() {
    let mut world = World::new(|_| {});
    let declared = |cpu| core_types::Resources::new(cpu, 0).with("example.com/device", 2);
    world.add_group("a", 4, 1).extra_resources = declared(64_000);
    world.run_for(minutes(2));
    world.add_pending("small", 1, PodShape::requesting(declared(1000)));
    world.add_pending("large", 1, PodShape::requesting(declared(32_000)));
    let plan = world.scan();
    assert_eq!(world.increases(), [("a", 1)]);
    assert_eq!(plan.scale_up.unhelped.len(), 1);

    // The new node turns out to lack the device as well.
    world.boot("a", |_| {});
    world.run_for(minutes(5));
    assert_eq!(world.increases(), [("a", 1)]);
}

#[test]
fn steering_nominates_only_free_pods_and_withdraws_its_own() {
    let mut world = World::new(|settings| settings.scale_up.steer_pods = true);
    world.add_group("a", 4, 0);
    world.add_pending("web", 2, shape(2000));
    world.scan();
    let nominated =
        |world: &World, name| world.cluster.pod(&NamespacedName::new("default", name)).unwrap().nominated_node.clone();
    let second = Pod::clone(world.cluster.pod(&NamespacedName::new("default", "web-2")).unwrap());
    world.cluster.set(Pod { nominated_node: Some("elsewhere".into()), ..second });
    let node = world.boot("a", |_| {}).pop();
    world.scan();
    assert_eq!(nominated(&world, "web-1"), node);
    world.run_for(minutes(1));
    assert_eq!((nominated(&world, "web-1"), nominated(&world, "web-2")), (None, Some("elsewhere".into())));
}

#[test]
fn a_wrong_chain_of_expanders_is_refused() {
    let error = |names: &[&str]| {
        let mut settings = Settings::default();
        settings.scale_up.expanders = names.iter().map(|name| (*name).into()).collect();
        Processors::new(&settings, Plugins::default()).err()
    };
    assert_eq!(error(&["cheapest", "priority"]), Some(ExpanderError::NotLast("cheapest".into())));
    assert_eq!(error(&["random", "price"]), Some(ExpanderError::NotLast("random".into())));
    assert_eq!(error(&["price", "price"]), Some(ExpanderError::Repeated("price".into())));
    assert!(matches!(error(&["best"]), Some(ExpanderError::Unknown { .. })));
}

#[test]
fn a_node_that_its_cloud_has_yet_to_initialise_is_waited_for() {
    let mut world = World::new(|_| {});
    world.add_group("a", 4, 0);
    world.add_pending("web", 1, shape(3000));
    world.scan();
    let taint = Taint::new("node.cloudprovider.kubernetes.io/uninitialized", "true", TaintEffect::NoSchedule);
    world.boot("a", |node| node.taints.push(taint.clone()));
    world.run_for(minutes(5));
    assert_eq!(world.increases(), [("a", 1)]);
}

#[test]
fn a_restart_does_not_buy_a_mix_of_groups_again() {
    let mut world = World::new(|settings| settings.scale_up.steer_pods = true);
    world.add_group("a", 4, 0).price = Price::per_hour(0.3);
    world.add_group("b", 4, 0);
    world.add_pending("any", 1, shape(3500));
    world.add_pending("picky", 1, PodShape { node_selector: [("group", "a")].into(), ..shape(3000) });
    world.scan();
    world.restart();
    world.run_for(minutes(3));
    assert_eq!(world.increases(), [("a", 1), ("b", 1)]);
}

#[test]
fn no_node_is_bought_for_a_pod_that_fits_one_about_to_be_freed() {
    let mut world = World::new(|_| {});
    world.add_group("a", 4, 1);
    world.edit_node("a-0", |node| {
        node.taints.push(Taint::new(well_known::DELETION_TAINT, "1", TaintEffect::NoSchedule))
    });
    world.add_pending("web", 1, shape(3000));
    world.run_for(minutes(1));
    assert!(world.increases().is_empty() && !world.is_marked("a-0"));
}

#[test]
fn a_steered_pod_that_a_ready_node_turns_away_gets_another() {
    let mut world = World::new(|settings| settings.scale_up.steer_pods = true);
    world.add_group("a", 4, 0);
    world.add_pending("web", 1, shape(3000));
    world.scan();
    let node = world.boot("a", |_| {}).remove(0);
    world.scan();
    world.add_running("intruder", &node, shape(2000));
    world.scan();
    let pod = world.cluster.pod(&NamespacedName::new("default", "web-1")).unwrap();
    assert_eq!((world.increases().len(), &pod.nominated_node), (2, &None));
}

#[test]
fn a_nomination_that_the_scheduler_clears_is_restored_before_the_next_decision() {
    let mut world = World::new(|settings| settings.scale_up.steer_pods = true);
    world.add_group("a", 4, 0);
    world.add_pending("web", 1, shape(3000));
    world.scan();
    let node = world.boot("a", |_| {}).pop();
    world.scan();
    let name = NamespacedName::new("default", "web-1");
    world.cluster.set(Pod { nominated_node: None, ..Pod::clone(world.cluster.pod(&name).unwrap()) });
    assert!(world.planner.is_at_work());
    let steps = world.planner.advance(&world.cluster, world.now + Duration::from_secs(1)).steps;
    assert!(matches!(&steps[..], [Step { action: Action::Nominate { to, .. }, .. }] if *to == node));
}
