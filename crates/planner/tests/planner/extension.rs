use core_types::{Pod, ProcessorError, Timestamp};
use planner::{DisruptionWindow, Now, Plugins, PodListProcessor, Recording};
use scale_down_processors::{Candidate, ScaleDownSetProcessor, Selection};

use crate::world::{World, minutes, shape};

struct Headroom(Result<(), &'static str>);

impl PodListProcessor for Headroom {
    fn extra_pods(&mut self, _: &Now) -> Result<Vec<Pod>, ProcessorError> {
        Ok(self.0.map(|()| vec![Pod::pending("headroom", shape(3000))])?)
    }
}

struct Forgetful;

impl ScaleDownSetProcessor for Forgetful {
    fn filter_unremovable_nodes<'a>(
        &mut self,
        mut nodes: Vec<Candidate<'a>>,
        _: Timestamp,
    ) -> Result<Selection<'a>, ProcessorError> {
        nodes.pop();
        Ok(Selection::all(nodes))
    }
}

#[test]
fn made_up_pods_buy_and_keep_a_node() {
    let mut world =
        World::with_plugins(|_| {}, Plugins { pod_lists: vec![Box::new(Headroom(Ok(())))], ..Plugins::default() });
    world.add_group("a", 4, 0);
    world.scan();
    world.boot("a", |_| {});
    world.run_for(minutes(60));
    assert_eq!((world.increases(), world.deleted()), (vec![("a", 1)], vec![]));
}

#[test]
fn a_processor_that_errs_or_loses_nodes_removes_nothing() {
    let erring = Plugins { pod_lists: vec![Box::new(Headroom(Err("down")))], ..Plugins::default() };
    for plugins in [erring, Plugins { scale_down_sets: vec![Box::new(Forgetful)], ..Plugins::default() }] {
        let mut world = World::with_plugins(|_| {}, plugins);
        world.add_group("a", 4, 3);
        world.run_for(minutes(20));
        assert!(world.deleted().is_empty());
    }
}

#[test]
fn a_dry_run_says_what_it_would_do_and_does_nothing() {
    let mut world = World::new(|settings| settings.dry_run = true);
    world.add_group("a", 4, 1);
    let started: usize = (0..70).map(|_| world.scan().scale_down.started.len()).sum();
    world.add_pending("web", 3, shape(3000));
    let counts = [world.scan(), world.scan()].map(|plan| plan.scale_up.increases[0].count());
    assert_eq!((started, counts, world.actions.len()), (1, [2, 2], 0));
}

#[test]
fn a_recording_replays_to_the_same_plan() {
    let mut world = World::new(|settings| settings.scale_up.expanders = vec!["least-waste".into(), "random".into()]);
    ["a", "b", "c"].into_iter().for_each(|id| world.add_group(id, 4, 2).max = 4);
    world.add_running("db", "a-0", shape(1000));
    for scan in 0..90 {
        world.add_pending("web", if scan == 63 { 7 } else { 0 }, shape(3000));
        world.cloud.read_at = world.now;
        let recording = Recording::capture(&mut world.planner, &world.cluster, &world.cloud, world.now);
        let plan = world.scan();
        let text = serde_json::to_string(&recording.with_answers(&world.planner)).unwrap();
        let replayed = serde_json::from_str::<Recording>(&text).unwrap().replay(Plugins::default()).unwrap().plan;
        assert_eq!(replayed, plan);
    }
    assert!(!world.increases().is_empty() && !world.deleted().is_empty());
}

#[test]
fn windows_cross_midnight_and_follow_their_zone() {
    let is_open =
        |window: &str, time: &str| window.parse::<DisruptionWindow>().unwrap().contains(time.parse().unwrap());
    // 2027-01-08 is a Friday.
    assert!(is_open("Mon-Fri 22:00-06:00", "2027-01-09T05:59:00Z"));
    assert!(!is_open("Mon-Fri 22:00-06:00", "2027-01-09T22:00:00Z"));
    assert!(is_open("saturday, Sun 0:00-24:00", "2027-01-10T23:59:00Z"));
    assert!(is_open("09:00-10:00 America/New_York", "2027-07-01T13:30:00Z"));
    for wrong in ["", "Mon", "Moon 1:00-2:00", "1:00-25:00", "1:00-1:00", "1:00-2:00 Mars/Olympus"] {
        assert!(wrong.parse::<DisruptionWindow>().is_err(), "{wrong}");
    }
}
