//! The checker passes the planner's plans, and objects once the facts beneath them change.

use std::sync::Arc;

use core_types::well_known::{HOSTNAME_LABEL, SCALE_DOWN_DISABLED_ANNOTATION};
use core_types::{
    Cloud, Controller, DisruptionBudget, GIB, HostPort, Instance, Kind, NamespacedName, Node, NodeGroup, Object, Pod,
    PodAffinityTerm, PodShape, Resources, SafeToEvict, Selector, SpreadConstraint, Taint, TaintEffect, Timestamp,
};
use planner::checker::{Finding, check};
use planner::{Cluster, Plan, Planner, Plugins, Processors, Settings};

struct Case {
    plan: Plan,
    cluster: Cluster,
    cloud: Cloud,
    settings: Settings,
}

fn node(name: &str) -> Node {
    Node::new(name, Resources::new(4000, 16 * GIB).with_pods(10))
}

fn pod(name: &str, cpu: i64) -> Pod {
    let shape = PodShape { labels: [("app", "web")].into(), ..PodShape::requesting(Resources::new(cpu, GIB)) };
    Pod::pending(name, shape).owned_by("ReplicaSet", "web")
}

fn web() -> Selector {
    "app=web".parse().unwrap()
}

impl Case {
    fn decided(nodes: &[&str], pods: Vec<Pod>) -> Self {
        let settings = Settings { ignore_waits: true, ..Settings::default() };
        let mut cluster = Cluster::new(&settings);
        let name = NamespacedName::new("default", "web");
        cluster.set(Object::Controller(Controller { kind: Kind::ReplicaSet, name, replicas: None }));
        cluster.extend(nodes.iter().map(|name| node(name)));
        cluster.extend(pods);
        let group = NodeGroup {
            target: nodes.len() as u32,
            instances: nodes.iter().map(|name| Instance::running(*name)).collect(),
            template: Some(Arc::new(node("template").into())),
            ..NodeGroup::new("workers", 0, 10)
        };
        let cloud = Cloud { groups: vec![group], ..Cloud::default() };
        let mut planner = Planner::new(settings.clone(), Processors::new(&settings, Plugins::default()).unwrap());
        let plan = planner.decide(&mut cluster, &cloud, Timestamp::from_seconds(1 << 30));
        assert_eq!(check(&plan, &cluster, &cloud, &settings), []);
        Self { plan, cluster, cloud, settings }
    }

    /// Pod `small` moves from node `a` to node `b`, beside pod `large`.
    fn draining() -> Self {
        Self::decided(&["a", "b"], vec![pod("small", 500).running_on("a"), pod("large", 3000).running_on("b")])
    }

    /// Three nodes are added, each for one pod.
    fn growing() -> Self {
        Self::decided(&[], ["x", "y", "z"].map(|name| pod(name, 2100)).into())
    }

    fn reshape(&mut self, name: &str, change: impl FnOnce(&mut PodShape)) {
        let mut pod = Pod::clone(self.cluster.pod(&NamespacedName::new("default", name)).unwrap());
        change(Arc::make_mut(&mut pod.shape));
        self.cluster.set(pod);
    }

    fn alter(&mut self, name: &str, change: impl FnOnce(&mut Node)) {
        let mut node = node(name);
        change(&mut node);
        self.cluster.set(node);
    }

    fn assert_finds(mut self, (words, change): Tampering) {
        change(&mut self);
        let findings = check(&self.plan, &self.cluster, &self.cloud, &self.settings);
        assert!(findings.iter().map(Finding::to_string).any(|text| text.contains(words)), "{words}: {findings:?}");
    }
}

/// Words of the finding, and the change that leads to it.
type Tampering = (&'static str, fn(&mut Case));

#[test]
fn objects_to_unsafe_removals() {
    fn apart() -> PodAffinityTerm {
        PodAffinityTerm { topology_key: HOSTNAME_LABEL.into(), selector: web(), ..PodAffinityTerm::default() }
    }
    let tamperings: [Tampering; 15] = [
        ("too little cpu", |it| it.reshape("large", |shape| shape.requests.cpu = 3600)),
        ("too little pods", |it| it.alter("b", |node| node.allocatable.pods = 1)),
        ("taint", |it| it.alter("b", |node| node.taints.push(Taint::new("gpu", "", TaintEffect::NoSchedule)))),
        ("labels", |it| it.reshape("small", |shape| shape.node_selector.set("disk", "ssd"))),
        ("host port", |it| {
            for name in ["small", "large"] {
                it.reshape(name, |shape| shape.host_ports.push(HostPort { port: 80, ..HostPort::default() }));
            }
        }),
        ("anti-affinity", |it| it.reshape("large", |shape| shape.anti_affinity.push(apart()))),
        ("pod affinity", |it| {
            it.reshape("small", |shape| {
                shape.affinity.push(PodAffinityTerm { selector: Selector::nothing(), ..apart() })
            });
        }),
        ("spread", |it| {
            let spread = SpreadConstraint { min_domains: 2, ..SpreadConstraint::even(HOSTNAME_LABEL, web()) };
            it.reshape("small", |shape| shape.spread.push(spread));
        }),
        ("no place for pod", |it| it.plan.scale_down.started[0].moves.clear()),
        ("not safe to evict", |it| it.reshape("small", |shape| shape.eviction.safe = Some(SafeToEvict::No))),
        ("annotated to stay", |it| it.alter("a", |node| node.annotations.set(SCALE_DOWN_DISABLED_ANNOTATION, "true"))),
        ("allows 0 disruptions", |it| {
            let name = NamespacedName::new("default", "web");
            let budget =
                DisruptionBudget { name, selector: web(), disruptions_allowed: 0, always_allows_unready: false };
            it.cluster.set(Object::DisruptionBudget(budget));
        }),
        ("outside its bounds", |it| it.cloud.groups[0].min = 2),
        ("4 cores, past its limit of 8", |it| it.settings.limits.cores.min = 8),
        ("neither empty nor full", |it| it.cloud.groups[0].options.zero_or_max = true),
    ];
    tamperings.into_iter().for_each(|tampering| Case::draining().assert_finds(tampering));
}

#[test]
fn objects_to_unsound_increases() {
    let tamperings: [Tampering; 6] = [
        ("outside its bounds", |it| it.cloud.groups[0].max = 2),
        ("neither empty nor full", |it| it.cloud.groups[0].options.zero_or_max = true),
        ("3 nodes, past its limit of 2", |it| it.settings.limits.max_nodes = 2),
        ("labels", |it| it.reshape("x", |shape| shape.node_selector.set("disk", "ssd"))),
        ("cannot be split among 2 nodes", |it| it.plan.scale_up.increases[0].to = 2),
        ("where the plan explains 0", |it| it.plan.scale_up.increases.clear()),
    ];
    tamperings.into_iter().for_each(|tampering| Case::growing().assert_finds(tampering));
}
