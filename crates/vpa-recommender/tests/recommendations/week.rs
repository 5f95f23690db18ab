//! A week of a busy service, with the recommender, the updater and the webhook's sizing in a closed loop.

use std::f64::consts::TAU;
use std::sync::Arc;

use core_types::MIB;
use serde_json::{Value, json};
use vpa_priority::Resource::{Cpu, Memory};
use vpa_priority::{
    DefaultPriorityProcessor, LimitRange, Observed, Outcome, Sizing, Updater, UpdaterSettings, Workload,
};

use crate::world::{World, pod, web};

const DAY: u64 = 1440;
const REPLICAS: usize = 4;

struct Week {
    /// Millicores and bytes, at the end of each day.
    targets: Vec<[i64; 2]>,
    /// The minute of each.
    evictions: Vec<u64>,
}

/// CPU swings daily between 200m and 1000m. Memory is 600Mi to 700Mi, and twice that from the fourth day.
fn replay(restart_every: Option<u64>) -> Week {
    let (mut world, mut rng) = (World::new(), fastrand::Rng::with_seed(7));
    let mut updater = Updater::new(UpdaterSettings::default(), Arc::new(DefaultPriorityProcessor));
    let mut week = Week { targets: Vec::new(), evictions: Vec::new() };
    let template = json!({"requests": {"cpu": "4", "memory": "8Gi"}, "limits": {"memory": "16Gi"}});
    let create = |world: &mut World, name: &str| {
        let shape = pod(name, template.clone(), Value::Null).shape;
        let sizing = Sizing::new(world.vpa(), &shape, &LimitRange::default(), &world.nodes);
        let sized = sizing
            .containers
            .first()
            .map(|it| json!({"requests": it.resources.requests, "limits": it.resources.limits}));
        let pod = pod(name, sized.unwrap_or(template.clone()), json!({"phase": "Running", "startTime": world.now}));
        world.namespace.set_pod(name.into(), Some(pod));
    };
    world.namespace.set_workload(web(), Some(Workload { replicas: Some(REPLICAS as u32), ..Workload::default() }));
    let mut pods: Vec<_> = (0..REPLICAS).map(|index| format!("p{index}")).collect();
    pods.iter().for_each(|name| create(&mut world, name));

    for minute in 0..7 * DAY {
        for name in &pods {
            let cpu = 600.0 - 400.0 * (TAU * minute as f64 / DAY as f64).cos();
            let memory = rng.i64(600..=700) * MIB * if minute < 3 * DAY { 1 } else { 2 };
            world.measure(name, "app", cpu as i64, memory);
            let limit = world.namespace.pod(name).unwrap().shape.containers[0].spec.limits.amount(&Memory);
            assert!(limit >= Some(memory), "{name} runs out of memory in minute {minute}");
        }
        if restart_every.is_some_and(|minutes| minute % minutes == 0) {
            world.restart();
        }
        world.publish();

        updater.begin_pass(world.now);
        let observed =
            Observed { namespace: &world.namespace, nodes: &world.nodes, webhook_is_alive: true, now: world.now };
        let plan = updater.plan(world.vpa(), observed).unwrap();
        assert!(plan.updates.len() <= REPLICAS / 2 && plan.backed_off.is_none());
        for update in &plan.updates {
            updater.record(&world.vpa().name, update, Outcome::Done);
            world.namespace.set_pod(update.pod.name.clone(), None);
            let name = pods.iter_mut().find(|name| update.pod.name == name.as_str()).unwrap();
            name.push('x');
            create(&mut world, name);
            week.evictions.push(minute);
        }
        if minute % DAY == DAY - 1 {
            week.targets.push([world.target(&Cpu), world.target(&Memory)]);
        }
        world.wait(1);
    }
    week
}

#[test]
fn a_week_follows_the_load_settles_and_is_the_same_with_restarts() {
    let week = replay(None);
    for (day, [cpu, memory]) in week.targets.iter().enumerate() {
        // The 90th percentile, plus at most one bucket and the margin.
        let peak = if day < 3 { 700 } else { 1400 };
        assert!((1120..1200).contains(cpu), "day {day}: {cpu}m");
        assert!((peak * 115..peak * 123).contains(&(memory / MIB * 100)), "day {day}: {}Mi", memory / MIB);
    }
    assert!((2 * REPLICAS..=8 * REPLICAS).contains(&week.evictions.len()), "{:?}", week.evictions);
    assert!(week.evictions.iter().all(|minute| *minute < 5 * DAY), "{:?}", week.evictions);

    assert_eq!(replay(Some(173)).targets, week.targets);
}
