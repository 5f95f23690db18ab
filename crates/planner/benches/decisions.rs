//! One decision in clusters that are hard in different ways, each at three sizes.
//!
//! `cargo bench -p planner -- [SCENE…] [NODES…]`. Each figure is the best of three runs, unless one takes seconds.

use std::sync::Arc;
use std::time::Instant;

use core_types::well_known::{HOSTNAME_LABEL, ZONE_LABEL};
use core_types::{
    ClaimRef, Cloud, Controller, DisruptionBudget, GIB, Instance, Kind, Labels, MIB, NamespacedName, Node, NodeGroup,
    NodeSelector, NodeSelectorTerm, Object, PersistentVolume, Pod, PodAffinityTerm, PodShape, Price, Resources,
    Selector, SpreadConstraint, Timestamp, VolumeClaim,
};
use planner::{Cluster, Planner, Plugins, Processors, Settings};

const NOW: Timestamp = Timestamp::from_seconds(1_800_000_000);
const PODS_A_NODE: usize = 30;

type Build = fn(usize) -> Scene;

const SCENES: [(&str, Build); 11] = [
    ("steady", |nodes| Scene::busy(nodes, 50)),
    ("burst", |nodes| Scene::busy(nodes, 50).pending(1, nodes * 10, |_| request(5000, 8 * GIB))),
    ("shapes", |nodes| Scene::busy(nodes, 50).pending(nodes * 10, 1, |n| request(5000 + n % 997, 4 * GIB + n * 4096))),
    ("nowhere", |nodes| Scene::busy(nodes, 50).pending(nodes * 10, 1, |n| request(100_000 + n, GIB))),
    ("groups", |nodes| {
        let pinned = |n| PodShape { node_selector: [("group", format!("g{n}"))].into(), ..request(5000, GIB) };
        Scene::busy(nodes, nodes / 10).pending(nodes / 10, 10, pinned)
    }),
    ("spread-up", |nodes| Scene::busy(nodes, 12).pending(nodes, 3, |n| apart(format!("new{n}"), request(5000, GIB)))),
    ("volumes-up", |nodes| Scene::busy(nodes, 12).pending_with_volumes(nodes * 2)),
    ("drain", |nodes| Scene::new(nodes, 50).running(|_| request(200, GIB))),
    ("budgets", |nodes| Scene::new(nodes, 50).running(|_| request(200, GIB)).with_budgets()),
    ("spread-down", |nodes| Scene::new(nodes, 12).running(|n| apart(format!("old{n}"), request(200, GIB)))),
    ("consolidate", |nodes| {
        let mut scene = Scene::new(nodes, 50).running(|n| request(300 + n % 100, 512 * MIB));
        scene.settings.consolidation.enabled = true;
        scene
    }),
];

fn request(cpu: i64, memory: i64) -> PodShape {
    PodShape::requesting(Resources::new(cpu, memory))
}

fn app(name: &str) -> Labels {
    [("app", name)].into()
}

/// One to a node, and spread over zones.
fn apart(service: String, shape: PodShape) -> PodShape {
    let selector = Selector::from(&app(&service));
    let spread = vec![SpreadConstraint::even(ZONE_LABEL, selector.clone())];
    let anti_affinity = vec![PodAffinityTerm { topology_key: HOSTNAME_LABEL.into(), selector, ..Default::default() }];
    PodShape { spread, anti_affinity, ..shape }
}

struct Scene {
    settings: Settings,
    cluster: Cluster,
    cloud: Cloud,
    nodes: usize,
}

impl Scene {
    /// Empty 16-core nodes in three zones, and groups of unlike prices and memory.
    fn new(nodes: usize, groups: usize) -> Self {
        let mut settings = Settings { ignore_waits: true, ..Settings::default() };
        settings.scale_up.max_nodes = 0;
        (settings.limits.cores.max, settings.limits.memory.max) = (i64::MAX, i64::MAX);
        let (mut cluster, mut cloud) = (Cluster::new(&settings), Cloud { read_at: NOW, ..Cloud::default() });
        for group in 0..groups {
            let memory = 48 + 16 * (group % 4) as i64;
            let mut node = Node::new("template", Resources::new(16_000, memory * GIB).with_pods(110));
            node.labels = [("group", format!("g{group}")), (ZONE_LABEL, format!("z{}", group % 3))].into();
            let names: Vec<_> = (group..nodes).step_by(groups).map(|number| format!("n{number}")).collect();
            cluster.extend(names.iter().map(|name| node.renamed(name.as_str())));
            cloud.groups.push(NodeGroup {
                target: names.len() as u32,
                instances: names.into_iter().map(Instance::running).collect(),
                template: Some(Arc::new(node.into())),
                price: Price::per_hour(0.5 + 0.004 * memory as f64),
                ..NodeGroup::new(format!("g{group}"), 0, 1_000_000)
            });
        }
        Self { settings, cluster, cloud, nodes }
    }

    fn busy(nodes: usize, groups: usize) -> Self {
        Self::new(nodes, groups).running(|n| request(380 + n % 40, GIB))
    }

    fn service(&mut self, name: &str, shape: PodShape) -> impl Fn(usize) -> Pod + use<> {
        let controller =
            Controller { kind: Kind::ReplicaSet, name: NamespacedName::new("default", name), replicas: None };
        self.cluster.set(Object::Controller(controller));
        let (name, shape) = (name.to_owned(), Arc::new(PodShape { labels: app(name), ..shape }));
        move |replica| Pod::pending(format!("{name}-{replica}"), shape.clone()).owned_by("ReplicaSet", &name)
    }

    /// As many services as nodes, each on a run of neighbouring nodes.
    fn running(mut self, shape: impl Fn(i64) -> PodShape) -> Self {
        for service in 0..self.nodes {
            let (pod, nodes) = (self.service(&format!("old{service}"), shape(service as i64)), self.nodes);
            self.cluster.extend((0..PODS_A_NODE).map(|n| pod(n).running_on(format!("n{}", (service + n) % nodes))));
        }
        self
    }

    fn pending(mut self, services: usize, replicas: usize, shape: impl Fn(i64) -> PodShape) -> Self {
        for service in 0..services {
            let pod = self.service(&format!("new{service}"), shape(service as i64));
            self.cluster.extend((0..replicas).map(pod));
        }
        self
    }

    fn pending_with_volumes(mut self, count: usize) -> Self {
        let pod = self.service("database", request(5000, GIB));
        for number in 0..count {
            let name = NamespacedName::new("default", format!("data-{number}"));
            let labels = Selector::from(&Labels::from([(ZONE_LABEL, format!("z{}", number % 3))]));
            let node_affinity = Some(NodeSelector { terms: vec![NodeSelectorTerm { labels, ..Default::default() }] });
            let volume = PersistentVolume { name: name.name.clone(), node_affinity, ..Default::default() };
            let claims = [ClaimRef { name: name.name.clone(), ephemeral: false }].into();
            let claim =
                VolumeClaim { volume: Some(name.name.clone()), name, bind_completed: true, ..Default::default() };
            self.cluster.extend([
                Object::PersistentVolume(volume),
                Object::VolumeClaim(claim),
                Pod { claims, ..pod(number) }.into(),
            ]);
        }
        self
    }

    fn with_budgets(mut self) -> Self {
        self.cluster.extend((0..self.nodes).map(|service| {
            let name = NamespacedName::new("default", format!("old{service}"));
            let selector = Selector::from(&app(&name.name));
            Object::DisruptionBudget(DisruptionBudget {
                name,
                selector,
                disruptions_allowed: 10,
                always_allows_unready: false,
            })
        }));
        self
    }

    fn decide(&mut self) -> (f64, String) {
        let processors = Processors::new(&self.settings, Plugins::default()).expect("the default expander exists");
        let (mut planner, start) = (Planner::new(self.settings.clone(), processors), Instant::now());
        let plan = planner.decide(&mut self.cluster, &self.cloud, NOW);
        let seconds = start.elapsed().as_secs_f64();
        let added: u32 = plan.scale_up.increases.iter().map(|increase| increase.count()).sum();
        let unhelped: usize = plan.scale_up.unhelped.iter().map(|unhelped| unhelped.pods.len()).sum();
        let replaced = plan.scale_down.replacement.map_or(0, |replacement| replacement.nodes.len());
        let removed = plan.scale_down.started.len();
        (seconds, format!("{added} added, {removed} removed, {replaced} replaced, {unhelped} pods unhelped"))
    }
}

fn main() {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let (sizes, names): (Vec<_>, Vec<_>) = words.iter().partition(|word| word.parse::<usize>().is_ok());
    let mut sizes: Vec<usize> = sizes.iter().flat_map(|size| size.parse()).collect();
    if sizes.is_empty() {
        sizes = if std::env::args().any(|word| word == "--test") { vec![500] } else { vec![500, 5000, 50_000] };
    }
    for (name, build) in SCENES.iter().filter(|(name, _)| names.is_empty() || names.iter().any(|it| it == name)) {
        for nodes in &sizes {
            let mut scene = build(*nodes);
            let (seconds, outcome) = scene.decide();
            let best = if seconds > 3.0 { seconds } else { seconds.min(scene.decide().0).min(scene.decide().0) };
            println!("{name:<12} {nodes:>6} nodes {:>10.1} ms   {outcome}", best * 1000.0);
        }
    }
}
