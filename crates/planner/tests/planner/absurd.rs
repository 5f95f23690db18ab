//! Seeded clusters of objects that are valid but absurd. A test build panics on any overflow.

use std::time::Duration;

use core_types::well_known::{HOSTNAME_LABEL, ZONE_LABEL};
use core_types::{
    GIB, Labels, NodeSelectorTerm, PodShape, Price, Resources, SpreadConstraint, Taint, TaintEffect, Timestamp,
    Toleration, Weighted,
};
use fastrand::Rng;

use crate::world::{World, minutes, shape};

fn amounts(rng: &mut Rng) -> Resources {
    let mut amount = || rng.choice([0, 1, 1000, 4000, GIB, i64::MAX / 2 + 1, i64::MAX, i64::MAX]).unwrap();
    Resources::new(amount(), amount()).with("nvidia.com/gpu", amount()).with("ephemeral-storage", amount())
}

fn absurd_shape(rng: &mut Rng) -> PodShape {
    let mut shape = PodShape::requesting(amounts(rng));
    shape.priority = rng.choice([0, i32::MAX, i32::MIN]);
    shape.eviction.grace_period = rng.choice([0, i64::MAX as u64]).map(Duration::from_secs);
    shape.scale_up_delay = (rng.u8(..8) == 0).then_some(Duration::MAX);
    shape.preferences.nodes = vec![Weighted { weight: 100, term: NodeSelectorTerm::default() }; rng.usize(..2) * 100];
    if rng.u8(..4) == 0 {
        let even = SpreadConstraint::even(rng.choice([ZONE_LABEL, HOSTNAME_LABEL]).unwrap(), "app".parse().unwrap());
        let [max_skew, min_domains] = [(); 2].map(|()| rng.choice([1, i32::MAX as u32]).unwrap());
        shape.spread.push(SpreadConstraint { max_skew, min_domains, ..even });
    }
    shape
}

/// Unless `vast`, the nodes' cores and memory stay within the default limits of a cluster.
fn absurd_world(rng: &mut Rng, vast: bool) -> World {
    let mut world = World::new(|settings| {
        settings.scan_interval = minutes(1);
        if vast {
            (settings.limits.cores.max, settings.limits.memory.max) = (i64::MAX, i64::MAX);
        }
        settings.consolidation.enabled = rng.bool();
        let expander = rng.choice(["cheapest", "cheapest", "least-waste", "price", "most-pods"]).unwrap();
        settings.scale_up.expanders = vec![expander.into()];
    });
    let labels: Labels = (0..if rng.u8(..20) == 0 { 10_000 } else { 0 }).map(|key| (format!("k{key}"), "v")).collect();
    for id in ["a", "b", "c"] {
        let (size, mut capacity) = (rng.u32(..3), amounts(rng).with_pods(rng.choice([1, 110, i64::MAX]).unwrap()));
        if !vast {
            (capacity.cpu, capacity.memory) = (capacity.cpu.min(4000), capacity.memory.min(GIB));
        }
        let group = world.add_group(id, 4, size);
        group.max = rng.choice([3, i32::MAX as u32]).unwrap();
        group.price = rng.choice([f64::NAN, 0.0, 1e-300, 1.0, 1e300]).and_then(Price::per_hour);
        let inflate = |node: &mut core_types::Node| {
            (node.capacity, node.allocatable) = (capacity.clone(), capacity.clone());
            node.labels = node.labels.iter().chain(labels.iter()).collect();
            node.labels.set(ZONE_LABEL, id);
        };
        world.edit_template(id, inflate);
        for node in (0..size).map(|number| format!("{id}-{number}")) {
            world.edit_node(&node, inflate);
            for _ in 0..rng.u8(..4) {
                let mut pod = world.add_running("bound", &node, absurd_shape(rng));
                pod.created = rng.choice([Timestamp::EPOCH, Timestamp::MAX]).unwrap();
                pod.deleted = (rng.u8(..8) == 0).then_some(Timestamp::MAX);
                world.cluster.set(pod);
            }
        }
    }
    for owner in ["x", "y", "z"] {
        let node_selector = if rng.bool() { labels.clone() } else { Labels::default() };
        world.add_pending(owner, rng.usize(..4), PodShape { node_selector, ..absurd_shape(rng) });
    }
    world
}

#[test]
fn absurd_objects_overflow_nothing_and_hold_up_no_ordinary_pod() {
    for seed in 0..64 {
        println!("seed {seed}");
        let vast = seed % 2 == 1;
        let mut world = absurd_world(&mut Rng::with_seed(seed), vast);
        world.add_group("plain", 4, 0);
        world.edit_template("plain", |node| node.taints.push(Taint::new("plain", "", TaintEffect::NoSchedule)));
        let (node_selector, tolerations) = ([("group", "plain")].into(), vec![Toleration::of_key("plain")]);
        world.add_pending("web", 2, PodShape { node_selector, tolerations, ..shape(3000) });
        for _ in 0..4 {
            world.run_for(minutes(4));
            ["a", "b", "c", "plain"].into_iter().for_each(|group| drop(world.boot(group, |_| {})));
        }
        let bought = world.increases().into_iter().filter(|(group, _)| *group == "plain").map(|(_, count)| count);
        let bought: u32 = bought.sum();
        assert!(bought == 2 || (vast && bought < 2), "{bought} nodes for two pods");
    }
}
