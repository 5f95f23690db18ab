//! Bin packing and the cheapest mix, from a small burst to the largest.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::sync::Arc;
use std::time::Duration;

use core_types::{GIB, MIB, Node, NodeGroup, Pod, PodGroup, PodShape, Price, Resources, Template};
use criterion::{Criterion, criterion_group, criterion_main};
use estimator::{BinPacking, EstimationContext, Estimator, MixRequest, Offer, ThresholdLimiter, cheapest_mix};
use scheduling::Snapshot;

/// Pods, their shapes, and node groups.
const SIZES: [(usize, usize, usize); 4] = [(300, 20, 15), (5000, 100, 50), (50_000, 1000, 200), (50_000, 50_000, 15)];

fn pods(count: usize, shapes: usize) -> Vec<PodGroup> {
    let mut chance = fastrand::Rng::with_seed(1);
    PodGroup::gather((0..shapes).flat_map(|index| {
        let (name, cpu) = (format!("service-{index}"), 50 << chance.u8(..7));
        let requests = Resources::new(cpu + chance.i64(0..cpu), cpu * chance.i64(1..10) * MIB);
        let shape = Arc::new(PodShape { labels: [("app", &*name)].into(), ..PodShape::requesting(requests) });
        let replica = move |index| Pod::pending(format!("{name}-{index}"), shape.clone()).owned_by("ReplicaSet", &name);
        (0..count / shapes).map(replica).map(Arc::new)
    }))
}

/// Three families in five sizes, over and over at slightly different prices.
fn offers(count: usize) -> Vec<Offer> {
    let agent = Arc::new(Pod::pending("agent", PodShape::requesting(Resources::new(150, 300 * MIB))));
    let offer = |index: usize| {
        let (cores, gib_per_core) = (4 << (index % 5), 2 << (index / 5 % 3));
        let node = Node::new("template", Resources::new(cores * 1000, cores * gib_per_core * GIB).with_pods(110));
        let price = cores as f64 * (0.035 + 0.0035 * gib_per_core as f64) * (1.0 + (index / 15) as f64 / 100.0);
        Offer::new(
            format!("group-{index}"),
            Template { node, pods: vec![agent.clone()] },
            Price::per_hour(price),
            10_000,
        )
    };
    (0..count).map(offer).collect()
}

fn bin_packing(bench: &mut Criterion) {
    let (template, group) = (offers(8)[7].template.clone(), NodeGroup::new("group", 0, 10_000));
    let mut estimator = BinPacking::new(ThresholdLimiter::new(Vec::new(), Arc::new(|| Duration::ZERO)));
    for (count, shapes, _) in SIZES {
        let (pods, context) = (pods(count, shapes), EstimationContext::new(&group));
        bench.bench_function(&format!("pack {count} pods of {shapes} shapes"), |bench| {
            bench.iter(|| estimator.estimate(&mut Snapshot::default(), &pods, &template, &context));
        });
    }
}

fn mix(bench: &mut Criterion) {
    for (count, shapes, groups) in SIZES {
        let (pods, offers) = (pods(count, shapes), offers(groups));
        for (steered, mode) in [(true, "steered"), (false, "unsteered")] {
            let request = MixRequest { pods: &pods, offers: &offers, quotas: &[], steered };
            bench.bench_function(&format!("mix {count} pods of {shapes} shapes on {groups} groups, {mode}"), |bench| {
                bench.iter(|| cheapest_mix(&mut Snapshot::default(), &request));
            });
        }
    }
}

criterion_group!(name = benches; config = Criterion::default().sample_size(10); targets = bin_packing, mix);
criterion_main!(benches);
