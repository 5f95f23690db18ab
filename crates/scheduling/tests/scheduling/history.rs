//! Whatever a snapshot and a placer have been through, they answer as fresh ones would.

use std::sync::Arc;

use core_types::well_known::{HOSTNAME_LABEL, PER_POD_LABELS, ZONE_LABEL};
use core_types::{
    GIB, HostPort, Name, Namespace, Node, Object, Pod, PodAffinityTerm, PodShape, Resources, Selector,
    SpreadConstraint, Taint, TaintEffect, Toleration,
};
use fastrand::Rng;
use scheduling::{NodeInfo, Placer, Snapshot};

use crate::fixtures::{node, pod, shape, takers, term};

const NODES: usize = 9;

fn pick<'a>(chance: &mut Rng, options: &[&'a str]) -> &'a str {
    options[chance.usize(..options.len())]
}

fn any_name(chance: &mut Rng) -> Name {
    format!("n{}", chance.usize(..NODES)).into()
}

fn any_node(chance: &mut Rng) -> Node {
    let mut node = node(&any_name(chance), pick(chance, &["a", "b", "c"]));
    node.unschedulable = chance.u8(..12) == 0;
    node.allocatable.set("example.com/fpga", chance.i64(0..3));
    if chance.bool() {
        node.labels.set("rack", pick(chance, &["r1", "r2"]));
    }
    if chance.u8(..5) == 0 {
        node.taints.push(Taint::new("special", "", TaintEffect::NoSchedule));
    }
    node
}

fn any_selector(chance: &mut Rng) -> Selector {
    let by_index = format!("{}=1", PER_POD_LABELS[0]);
    let texts = ["app=x", "app=y", "app in (x,z)", "app!=x", "app=x,tier=web", "tier", "", &by_index];
    pick(chance, &texts).parse().expect("a selector")
}

fn any_shape(chance: &mut Rng) -> PodShape {
    let mut shape = shape(pick(chance, &["x", "y", "z"]), 0);
    shape.namespace = pick(chance, &["one", "two"]).into();
    shape.requests = Resources::new(chance.i64(0..4) * 400, chance.i64(0..4) * GIB);
    for _ in 0..chance.u8(..4) {
        let (key, selector) = (pick(chance, &[HOSTNAME_LABEL, ZONE_LABEL, "rack"]), any_selector(chance));
        let term = PodAffinityTerm {
            selector: selector.clone(),
            namespace_selector: (chance.u8(..4) == 0).then(|| "team=a".parse().expect("a selector")),
            ..term(key, "")
        };
        match chance.u8(..10) {
            0 => shape.affinity.push(term),
            1 => shape.anti_affinity.push(term),
            2..5 => shape
                .spread
                .push(SpreadConstraint { honor_taints: chance.bool(), ..SpreadConstraint::even(key, selector) }),
            5 => shape.node_selector.set(key, pick(chance, &["a", "r1", "n1"])),
            6 => shape.tolerations.push(Toleration::of_key("special")),
            7 => shape.host_ports.push(HostPort { port: 80, ..HostPort::default() }),
            8 => shape.requests.set("example.com/fpga", 1),
            _ => shape.labels.set("tier", "web"),
        }
    }
    shape
}

/// The same cluster, put together in another order.
fn afresh(snapshot: &Snapshot) -> Snapshot {
    let mut fresh = Snapshot::default();
    snapshot.objects().for_each(|object| fresh.set_object(object));
    for info in snapshot.nodes().rev() {
        info.pods().iter().rev().for_each(|pod| fresh.add_pod(pod.clone(), &info.node().name));
        fresh.set_node(info.node().clone());
    }
    fresh
}

fn contents(snapshot: &Snapshot) -> Vec<(Arc<Node>, Vec<Arc<Pod>>, Resources)> {
    let content = |info: &NodeInfo| (info.node().clone(), info.pods().to_vec(), info.requested().clone());
    snapshot.nodes().map(content).collect()
}

struct Walk {
    chance: Rng,
    shapes: Vec<Arc<PodShape>>,
    placer: Placer,
    /// The placer's nodes, and whether each is included.
    order: Vec<(Name, bool)>,
    placed: usize,
}

impl Walk {
    fn step(&mut self, snapshot: &mut Snapshot) {
        let (name, chance) = (any_name(&mut self.chance), &mut self.chance);
        match chance.u8(..16) {
            0..3 => snapshot.set_node(Arc::new(any_node(chance))),
            3 => snapshot.remove_node(&name),
            4..8 => {
                let pods = snapshot.pods_on(&name).to_vec();
                pods.iter().filter(|_| chance.bool()).for_each(|pod| snapshot.remove_pod(pod, &name));
            }
            8 => {
                let labels = [("team", pick(chance, &["a", "b"]))].into();
                snapshot.set_object(Object::Namespace(Namespace { name: "two".into(), labels }));
            }
            9 => self.toggle(snapshot, name),
            10 => {
                let before = contents(snapshot);
                let mut fork = snapshot.fork();
                (0..6).for_each(|_| self.step(&mut fork));
                if self.chance.bool() {
                    return fork.commit();
                }
                drop(fork);
                assert_eq!(contents(snapshot), before);
            }
            _ => {
                let shape = self.shapes[chance.usize(..self.shapes.len())].clone();
                (0..chance.u8(1..5)).for_each(|index| self.place(snapshot, &shape, index));
            }
        }
    }

    fn toggle(&mut self, snapshot: &Snapshot, name: Name) {
        let Some((_, included)) = self.order.iter_mut().find(|(other, _)| *other == name) else {
            self.order.push((name.clone(), true));
            return self.placer.push(snapshot, name);
        };
        *included = !*included || self.chance.bool();
        if *included { self.placer.include(&name) } else { self.placer.exclude(&name) }
    }

    fn place(&mut self, snapshot: &mut Snapshot, shape: &Arc<PodShape>, index: u8) {
        let pod = Arc::new(Pod {
            own_labels: [(PER_POD_LABELS[0], index.to_string())].into(),
            only_node: (self.chance.u8(..20) == 0).then(|| any_name(&mut self.chance)),
            ..Pod::pending(format!("p{}", self.chance.u64(..)), shape.clone())
        });
        let mut fresh = afresh(snapshot);
        let mut expected = None;
        for (name, included) in &self.order {
            let verdict = fresh.check(&pod, name);
            assert_eq!(snapshot.check(&pod, name), verdict);
            if verdict.is_ok() && *included && fresh.node(name).is_some_and(|info| !info.node().unschedulable) {
                expected.get_or_insert(name.clone());
            }
        }
        self.placed += usize::from(expected.is_some());
        assert_eq!(self.placer.place(snapshot, &pod), expected);
    }
}

#[test]
fn counts_and_first_fit_follow_any_history() {
    let mut placed = 0;
    for seed in 0..40 {
        let (mut chance, mut snapshot) = (Rng::with_seed(seed), Snapshot::default());
        let shapes = (0..8).map(|_| Arc::new(any_shape(&mut chance))).collect();
        let order: Vec<_> = ["n4", "n0", "n7", "n2", "n1", "n5"].map(|name| (Name::from(name), true)).into();
        let placer = Placer::new(&snapshot, order.iter().map(|(name, _)| name.clone()));
        let mut walk = Walk { chance, shapes, placer, order, placed: 0 };
        (0..120).for_each(|_| walk.step(&mut snapshot));
        placed += walk.placed;
    }
    assert!(placed > 1000, "only {placed} pods were placed");
}

#[test]
fn counts_that_were_dropped_and_a_placer_far_behind_both_catch_up() {
    let mut snapshot = Snapshot::default();
    ["a", "b"].into_iter().for_each(|name| snapshot.set_node(Arc::new(node(name, name))));
    let mut placer = Placer::new(&snapshot, ["a".into(), "b".into()]);
    let apart = pod(PodShape { anti_affinity: vec![term(ZONE_LABEL, "db")], ..shape("web", 3000) });
    assert_eq!(placer.place(&mut snapshot, &apart), Some("a".into()));

    snapshot.remove_pod(&apart, "a");
    let db = pod(shape("db", 0));
    for _ in 0..20_000 {
        snapshot.fork().add_pod(db.clone(), &"b".into());
    }
    snapshot.add_pod(db, &"b".into());
    assert_eq!(takers(&mut snapshot, &apart), "a");
    assert_eq!(placer.place(&mut snapshot, &apart), Some("a".into()));
}
