use core_types::{Eviction, PodShape, Price, SafeToEvict};
use planner::Settings;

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
fn a_crash_leaves_no_spare_node_and_no_taint() {
    let mut world = oversized(|_| {});
    world.run_for(minutes(12));
    world.restart();
    world.boot("small", |_| {});
    world.run_for(minutes(12));
    assert_eq!(world.cluster.nodes().map(|node| node.taints.len()).collect::<Vec<_>>(), [0]);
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
