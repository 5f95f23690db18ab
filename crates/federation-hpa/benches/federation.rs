//! How many reconciles a shift of load takes, and what large federations cost.

#![allow(clippy::unwrap_used, reason = "a benchmark")]

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/federation/world.rs"]
mod world;

use std::hint::black_box;

use criterion::Criterion;
use federation_hpa::{
    Allocator, Bounds, Contact, Demand, FederatedHpa, Hpa, Local, Member, Reading, Request, Seen, Sighting, Stepwise,
    Workload, reconcile,
};
use serde_json::json;
use world::{START, World};

fn main() {
    memory_and_time();
    convergence();
    allocation();
}

/// Four members at 1..25, and a load of 90 that moves wholly to one. One reconcile every 10 s.
fn convergence() {
    for allocator in ["Demand", "Stepwise"] {
        let reconciles = [0, 1, 2, 3].map(|busy| {
            let mut world = World::settled(json!({"allocator": allocator}), &[20; 4]);
            world.load(&[1; 4]);
            world.clusters[busy].load = 90;
            (1..10_000).find(|_| {
                world.tick(10);
                world.maxima()[busy] >= 90
            })
        });
        println!(
            "{allocator}: reconciles to follow a shift to the first .. last member: {:?}",
            reconciles.map(Option::unwrap)
        );
    }
}

/// 1,000 federated HPAs over 10 members, held as the controller holds them.
fn memory_and_time() {
    let world = World::settled(json!({}), &[3, 5, 8, 13, 2, 7, 9, 4, 6, 11]);
    let texts: Vec<_> = world.clusters.iter().map(|cluster| json!(cluster.hpa).to_string()).collect();
    let workload =
        |replicas| Workload { uid: format!("{replicas:036}").into(), replicas: Some(replicas), ready: Some(replicas) };
    let decode = || -> Vec<(Hpa, Workload)> {
        let hpas = texts.iter().map(|text| serde_json::from_str::<Hpa>(text).unwrap());
        hpas.zip(&world.clusters).map(|(hpa, cluster)| (hpa, workload(cluster.load))).collect()
    };
    let before = resident_kib();
    let fleet: Vec<(FederatedHpa, _)> = (0..1000).map(|_| (world.federated.clone(), decode())).collect();
    if let Some((before, after)) = before.zip(resident_kib()) {
        println!(
            "1,000 federated HPAs over 10 members: {:.1} MiB resident",
            after.saturating_sub(before) as f64 / 1024.0
        );
    }

    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    criterion.bench_function("decode 10,000 HPAs", |bencher| {
        bencher.iter(|| (0..1000).for_each(|_| drop(black_box(decode()))))
    });
    criterion.bench_function("reconcile 1,000 federated HPAs over 10 members", |bencher| {
        bencher.iter(|| {
            for (federated, members) in &fleet {
                let sightings = members.iter().zip(&world.clusters).map(|((hpa, workload), cluster)| {
                    let seen =
                        Seen { hpa: Some(hpa), rival: None, workload: Ok(Some(workload)), refusal: None, busy: false };
                    Sighting { contact: Contact::Answering(seen), ..cluster.sighting() }
                });
                black_box(reconcile(federated, &sightings.collect::<Vec<_>>(), &Demand, world.now));
            }
        });
    });
}

/// Members of every kind: short, idle, blind and new, with the total changed under them.
fn allocation() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    for count in [1000, 10_000] {
        let member = |index: u32| {
            let (max, wanted) = (10 + index * 7 % 40, 1 + index * 13 % 70);
            let reading = if index.is_multiple_of(50) { Reading::Failing } else { Reading::Wants(wanted) };
            let (bounds, current) = (Bounds::new(2, max), wanted.clamp(2, max));
            let local = Local { bounds, current, desired: current, last_scale: Some(Default::default()), reading };
            Member { weight: 1 + index as u16 % 3, ..Member::new((index % 20 != 1).then_some(local)) }
        };
        let members: Vec<_> = (0..count).map(member).collect();
        let request =
            Request { total: Bounds::new(3 * count, 25 * count), members: &members, edited: false, now: START };
        for (name, allocator) in [("Demand", &Demand as &dyn Allocator), ("Stepwise", &Stepwise::default())] {
            criterion.bench_function(&format!("{name}, {count} members"), |bencher| {
                bencher.iter(|| allocator.allocate(black_box(&request)));
            });
        }
    }
}

/// Only Linux says.
fn resident_kib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?.parse().ok()
}
