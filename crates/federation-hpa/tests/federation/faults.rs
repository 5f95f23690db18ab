//! Whole federations whose members fall silent, whose writes go astray, and whose controller forgets everything.

use std::time::Duration;

use core_types::Timestamp;
use federation_hpa::{MemberState, Status, Write};
use proptest::prelude::*;
use serde_json::json;

use crate::seeded;
use crate::world::World;

fn state(world: &World, member: &str) -> MemberState {
    world.status().member(member).unwrap().state
}

#[test]
fn a_silent_member_keeps_its_share_until_it_is_lost_and_is_lowered_first_on_return() {
    let mut world = World::settled(json!({"maxReplicas": 90}), &[20; 3]);
    world.clusters[2].silent = true;
    world.load(&[200, 5, 5]);
    world.tick(0);
    assert_eq!((world.maxima(), state(&world, "c")), (vec![55, 5, 30], MemberState::Silent));
    assert_eq!(world.plan().revisit_at, Some(world.now + Duration::from_secs(300)));
    world.tick(299);
    assert_eq!((world.maxima(), world.status().possible_overshoot), (vec![55, 5, 30], 0));
    world.tick(1);
    assert_eq!((world.maxima(), world.status().possible_overshoot), (vec![85, 5, 30], 30));

    world.steps.clear();
    world.clusters[2].silent = false;
    world.clusters[2].show();
    assert_eq!(world.plan().steps.iter().map(|step| step.member.as_str()).collect::<Vec<_>>(), ["c"]);
    world.settle();
    assert_eq!((world.maxima(), world.status().possible_overshoot), (vec![80, 5, 5], 0));
}

#[test]
fn a_member_may_never_be_lost() {
    let mut world = World::settled(json!({"lostAfter": "never"}), &[20; 2]);
    world.clusters[1].silent = true;
    world.tick(0);
    world.tick(1_000_000);
    assert_eq!((world.maxima(), state(&world, "b")), (vec![50, 50], MemberState::Silent));
}

#[test]
fn a_member_that_is_gone_is_forgotten_once_lost() {
    let mut world = World::settled(json!({}), &[20; 2]);
    world.clusters.pop();
    world.tick(0);
    assert_eq!((world.maxima(), state(&world, "b")), (vec![50], MemberState::Silent));
    world.tick(300);
    assert_eq!((world.maxima(), world.status().members.len()), (vec![100], 1));
}

#[test]
fn deletion_waits_for_a_silent_member() {
    let mut world = World::settled(json!({}), &[20; 2]);
    world.clusters[1].silent = true;
    world.federated.metadata.deletion_timestamp = Some(world.now);
    world.tick(0);
    world.tick(1000);
    assert_eq!((world.maxima(), world.plan().finished), (vec![0, 50], false));
    world.clusters[1].silent = false;
    world.settle();
    assert_eq!((world.maxima(), world.plan().finished), (vec![0, 0], true));
}

#[test]
fn room_set_aside_for_a_member_that_refuses_it_goes_to_the_others() {
    let mut world = World::new(json!({}), &[20; 2]);
    world.clusters.iter_mut().for_each(|cluster| cluster.show());
    world.federated.status = world.plan().status.unwrap();
    world.clusters[1].refusal = Some("over quota");
    world.settle();
    assert_eq!(world.maxima(), [50, 0]);
    assert_eq!(world.status().condition("Ready").unwrap().message, "b (Failing: over quota)");
    world.tick(60);
    assert_eq!(world.maxima(), [100, 0]);
}

#[test]
fn a_member_out_of_nodes_gets_no_more_and_in_time_gives_back() {
    let mut world = World::settled(json!({}), &[20; 2]);
    world.clusters[0].capacity = 24;
    world.load(&[80, 20]);
    world.settle();
    assert_eq!((world.maxima(), state(&world, "a")), (vec![50, 50], MemberState::PodsStarting));
    world.load(&[80, 200]);
    world.tick(200);
    assert_eq!(world.maxima(), [50, 50]);
    for _ in 0..10 {
        world.tick(100);
        assert_eq!((world.maxima(), state(&world, "a")), (vec![28, 72], MemberState::PodsStalled));
    }
    world.clusters[0].capacity = 100;
    world.settle();
    assert_eq!(world.maxima(), [50, 50]);
}

#[derive(Clone, Debug)]
enum Happening {
    /// The controller plans from what it last saw, remembering nothing, as after a crash.
    Reconcile,
    Land(usize),
    Lose(usize),
    Show(usize),
    Load(usize, u32),
    Silence(usize, bool),
    Wait(u64),
}

enum InFlight {
    Status { over: Status, status: Status },
    Member(usize, Write),
}

fn happening() -> impl Strategy<Value = Happening> {
    prop_oneof![
        8 => Just(Happening::Reconcile),
        12 => (0..4_usize).prop_map(Happening::Land),
        2 => (0..4_usize).prop_map(Happening::Lose),
        8 => (0..3_usize).prop_map(Happening::Show),
        4 => (0..3_usize, prop_oneof![Just(1), 1..90_u32]).prop_map(|(member, load)| Happening::Load(member, load)),
        1 => (0..3_usize, prop::bool::weighted(0.3)).prop_map(|(member, silent)| Happening::Silence(member, silent)),
        1 => (0..40_u64).prop_map(Happening::Wait),
    ]
}

/// Plays one happening. Writes land in any order and at any time, except that a create lasts a minute at most.
fn play(world: &mut World, flying: &mut Vec<(Timestamp, InFlight)>, happening: &Happening) {
    let is_create = |write: &InFlight| matches!(write, InFlight::Member(_, Write::Create(_)));
    flying.retain(|(sent, write)| !is_create(write) || world.now.since(*sent) < Duration::from_secs(60));
    match *happening {
        Happening::Reconcile => {
            for (index, cluster) in world.clusters.iter_mut().enumerate() {
                cluster.busy = cluster.has_unseen_hpa()
                    || flying
                        .iter()
                        .any(|(_, write)| matches!(write, InFlight::Member(to, Write::Create(_)) if *to == index));
            }
            let plan = world.plan();
            flying.extend(
                plan.status.map(|status| (world.now, InFlight::Status { over: world.status().clone(), status })),
            );
            for step in plan.steps {
                let member = world.clusters.iter().position(|cluster| cluster.name == step.member).unwrap();
                flying.push((world.now, InFlight::Member(member, step.write)));
            }
        }
        Happening::Land(age) if age < flying.len() => match flying.remove(flying.len() - 1 - age).1 {
            InFlight::Status { over, status } if over == *world.status() => world.federated.status = status,
            InFlight::Status { .. } => {}
            InFlight::Member(member, write) => world.clusters[member].apply(&write),
        },
        Happening::Lose(age) if age < flying.len() => drop(flying.remove(flying.len() - 1 - age)),
        Happening::Land(_) | Happening::Lose(_) => {}
        Happening::Show(member) => world.clusters[member].show(),
        Happening::Load(member, load) => {
            world.clusters[member].load = load;
            world.clusters[member].scale(world.now);
        }
        Happening::Silence(member, silent) => world.clusters[member].silent = silent,
        Happening::Wait(seconds) => world.now += Duration::from_secs(seconds),
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn the_ceiling_holds_at_every_instant(stepwise in prop::bool::weighted(0.2), happenings in prop::collection::vec(happening(), 400)) {
        let allocator = if stepwise { "Stepwise" } else { "Demand" };
        let mut world = World::new(json!({"allocator": allocator, "forbiddenWindow": "5s", "lostAfter": "30s"}), &[20; 3]);
        let mut flying = Vec::new();
        for happening in &happenings {
            play(&mut world, &mut flying, happening);
            let lost = |name| world.status().member(name).is_some_and(|row| matches!(row.state, MemberState::Lost | MemberState::Returning));
            let counted = world.clusters.iter().filter(|cluster| !lost(&cluster.name));
            prop_assert!(counted.map(|cluster| cluster.max()).sum::<u32>() <= 100, "{:?} {:#?}", world.maxima(), world.status());
        }

        world.clusters.iter_mut().for_each(|cluster| (cluster.silent, cluster.busy) = (false, false));
        world.tick(60);
        world.settle();
        prop_assert_eq!(world.maxima().iter().sum::<u32>(), 100);
    }
}
