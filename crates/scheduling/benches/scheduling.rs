//! The snapshot at Kubernetes' supported size, on inputs that defeat a search node by node.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::sync::Arc;

use core_types::well_known::{HOSTNAME_LABEL, ZONE_LABEL};
use core_types::{GIB, MIB, Name, Node, Pod, PodAffinityTerm, PodShape, Resources, Selector, SpreadConstraint};
use criterion::{Criterion, criterion_group, criterion_main};
use scheduling::{Placer, Scheduler, Snapshot};

fn cluster(nodes: usize) -> (Snapshot, Vec<Name>) {
    let mut snapshot = Snapshot::default();
    let names: Vec<Name> = (0..nodes).map(|index| format!("node-{index:05}").into()).collect();
    for (index, name) in names.iter().enumerate() {
        let mut node = Node::new(name, Resources::new(10_000, 100 * GIB).with_pods(110));
        node.labels.set(ZONE_LABEL, format!("zone-{}", 3 * index / nodes));
        snapshot.set_node(Arc::new(node));
    }
    (snapshot, names)
}

fn service(index: usize, requests: Resources) -> PodShape {
    PodShape { labels: [("app", format!("service-{index}"))].into(), ..PodShape::requesting(requests) }
}

fn replicas(shape: PodShape, count: usize) -> impl Iterator<Item = Arc<Pod>> {
    let (name, shape) = (shape.labels.get("app").cloned().unwrap_or_default(), Arc::new(shape));
    (0..count).map(move |index| {
        Arc::new(Pod::pending(format!("{name}-{index}"), shape.clone()).owned_by("ReplicaSet", &name))
    })
}

fn place_all(snapshot: &mut Snapshot, names: &[Name], pods: &[Arc<Pod>]) -> usize {
    let mut fork = snapshot.fork();
    let mut placer = Placer::new(&fork, names.iter().cloned());
    pods.iter().filter_map(|pod| placer.place(&mut fork, pod)).count()
}

fn drain(bench: &mut Criterion) {
    let (mut snapshot, names) = cluster(2000);
    for index in 0..40 {
        let pods = replicas(service(index, Resources::new(100, GIB)), names.len());
        pods.zip(&names).for_each(|(pod, name)| snapshot.add_pod(pod, name));
    }
    let mut drain = || {
        let mut all = snapshot.fork();
        let mut placer = Placer::new(&all, names.iter().rev().cloned());
        for name in &names[..1200] {
            let mut one = all.fork();
            placer.exclude(name);
            for pod in one.pods_on(name).to_vec() {
                one.remove_pod(&pod, name);
                assert!(placer.place(&mut one, &pod).is_some());
            }
            one.remove_node(name);
            one.commit();
        }
    };
    bench.bench_function("drain 1,200 of 2,000 nodes", |bench| bench.iter(&mut drain));
}

fn fit_nowhere(bench: &mut Criterion) {
    let (mut snapshot, names) = cluster(5000);
    for (name, taken) in names.iter().zip([Resources::new(9900, 0), Resources::new(0, 99 * GIB)].iter().cycle()) {
        snapshot.add_pod(Arc::new(Pod::pending(name, PodShape::requesting(taken.clone()))), name);
    }
    let shape = |index| service(index, Resources::new(1000, 2 * GIB + index as i64));
    let pods: Vec<_> = (0..50_000).flat_map(|index| replicas(shape(index), 1)).collect();
    bench.bench_function("50,000 shapes fit none of 5,000 nodes", |bench| {
        bench.iter(|| assert_eq!(place_all(&mut snapshot, &names, &pods), 0));
    });
}

fn constrained(bench: &mut Criterion) {
    for size in [500, 5000] {
        let (mut snapshot, names) = cluster(size);
        let shape = |index| {
            let mut shape = service(index, Resources::new(300, 512 * MIB));
            let selector = Selector::from(&shape.labels);
            shape.spread.push(SpreadConstraint::even(ZONE_LABEL, selector.clone()));
            shape.anti_affinity.push(PodAffinityTerm {
                topology_key: HOSTNAME_LABEL.into(),
                selector,
                ..Default::default()
            });
            shape
        };
        let pods: Vec<_> = (0..size).flat_map(|index| replicas(shape(index), 30)).collect();
        bench.bench_function(&format!("place {size} services with spread and anti-affinity"), |bench| {
            bench.iter(|| assert_eq!(place_all(&mut snapshot, &names, &pods), pods.len()));
        });
    }
}

fn score(bench: &mut Criterion) {
    let (mut snapshot, _) = cluster(1000);
    let pods: Vec<_> = (0..1000).flat_map(|index| replicas(service(index, Resources::new(250, GIB)), 30)).collect();
    let mut schedule = || {
        let (mut fork, mut scheduler) = (snapshot.fork(), Scheduler::new(0));
        for pod in &pods {
            let node = scheduler.choose(&mut fork, pod).expect("there is room");
            fork.add_pod(pod.clone(), &node);
        }
    };
    bench.bench_function("schedule 30,000 pods on 1,000 nodes", |bench| bench.iter(&mut schedule));
}

criterion_group!(name = benches; config = Criterion::default().sample_size(10); targets = drain, fit_nowhere, constrained, score);
criterion_main!(benches);
