use std::sync::Arc;
use std::time::Duration;

use core_types::{GIB, MIB};
use serde_json::{Value, json};
use vpa_priority::Resource::{Cpu, Memory};
use vpa_priority::{Action, DefaultPriorityProcessor, Observed, Outcome, Pod, Updater, UpdaterSettings};
use vpa_recommender::Kill;

use crate::world::{World, pod};

fn killed(name: &str, resources: Value, at: impl ToString, state: &str) -> Pod {
    let end = json!({"reason": "OOMKilled", "startedAt": at.to_string(), "finishedAt": at.to_string()});
    let container = json!({"name": "app", "state": {state: {}}, "lastState": {"terminated": end}});
    pod(name, resources, json!({"phase": "Running", "containerStatuses": [container]}))
}

fn after_hours(world: &World, base: i64) -> Kill {
    Kill { container: "app".into(), at: world.now, base, ran_for: Some(Duration::from_hours(5)) }
}

#[test]
fn a_kill_counts_as_more_than_the_request_or_the_peak_and_does_not_compound() {
    let mut world = World::new();
    world.measure("p", "app", 500, 100 * MIB);
    assert_eq!(world.kill("p", &after_hours(&world, 200 * MIB)), Some(300 * MIB));
    world.measure("p", "app", 500, 1000 * MIB);
    for _ in 0..3 {
        assert_eq!(world.kill("p", &after_hours(&world, 200 * MIB)), Some(1200 * MIB));
        world.restart();
    }
    assert!((1380 * MIB..1470 * MIB).contains(&world.target(&Memory)));
}

#[test]
fn a_kill_from_before_the_last_interval_is_discarded() {
    let mut world = World::new();
    let kill = after_hours(&world, 8 * GIB);
    world.wait(25 * 60);
    world.measure("p", "app", 500, GIB);
    assert_eq!(world.kill("p", &kill), None);
}

#[test]
fn one_slow_leak_among_many_pods_does_not_raise_them_all() {
    let mut world = World::new();
    (0..20).for_each(|index| world.measure(&format!("p{index}"), "app", 500, GIB));
    world.kill("p0", &after_hours(&world, 4 * GIB));
    assert_eq!(world.target(&Memory), 1_238_659_775);
}

#[test]
fn each_kill_is_seen_once() {
    let state = |at, state| killed("p", json!({"requests": {"memory": "1Gi"}}), at, state);
    let (first, again) = (state("2026-03-02T06:00:00Z", "waiting"), state("2026-03-02T06:00:00Z", "running"));
    let second = state("2026-03-02T06:01:00Z", "running");
    let seen = |before, after| Kill::between(before, after).map(|kill| kill.base).collect::<Vec<_>>();
    assert_eq!(
        [seen(None, &first), seen(Some(&first), &again), seen(Some(&again), &second)],
        [vec![GIB], vec![], vec![GIB]]
    );
    let resized = Pod { was_resized: true, ..again.clone() };
    assert!(seen(None, &resized).is_empty());
}

/// Many healthy days at 100Mi are no excuse either.
#[test]
fn a_container_that_is_never_sampled_gets_more_memory_until_it_runs() {
    for earlier_pods in [0, 50] {
        let mut world = World::new();
        for index in 0..earlier_pods {
            world.measure(&format!("old{index}"), "app", 500, 100 * MIB);
            world.namespace.set_pod(format!("old{index}").into(), None);
        }
        let mut updater = Updater::new(UpdaterSettings::default(), Arc::new(DefaultPriorityProcessor));
        let mut memory = 64 * MIB;
        for round in 0.. {
            if memory >= 30 * GIB {
                break;
            }
            let (name, resources) = (format!("p{round}"), json!({"memory": memory.to_string()}));
            let pod = killed(&name, json!({"requests": resources, "limits": resources}), world.now, "waiting");
            Kill::between(None, &pod).for_each(|kill| _ = world.kill(&name, &kill));
            world.namespace.set_pod(name.as_str().into(), Some(pod));
            world.restart();
            world.publish();
            assert_eq!(world.app().target.get(&Cpu).is_some(), earlier_pods > 0, "unknown CPU is left alone");

            updater.begin_pass(world.now);
            let observed =
                Observed { namespace: &world.namespace, nodes: &world.nodes, webhook_is_alive: true, now: world.now };
            let plan = updater.plan(world.vpa(), observed).unwrap();
            let [update] = &plan.updates[..] else { panic!("stuck at {memory} bytes: {plan:?}") };
            assert_eq!(update.action, Action::Evict);
            updater.record(&world.vpa().name, update, Outcome::Done);
            let next = update.sizing.containers[0].resources.limits.amount(&Memory).unwrap();
            assert!(next > memory + memory / 5);
            memory = next;
            world.namespace.set_pod(name.into(), None);
            world.wait(1);
        }
    }
}
