use std::time::Duration;

use core_types::{GIB, MIB};
use serde_json::{Value, json};
use vpa_priority::Resource::{Cpu, Memory};
use vpa_recommender::{Checkpoint, CheckpointError, Kill, Recommender};

use crate::world::World;

/// Eight days at 500m and 1Gi, with a little at 1 CPU.
fn in_upstreams_format() -> Value {
    json!({
        "metadata": {"name": "web-app"},
        "spec": {"vpaObjectName": "web", "containerName": "app"},
        "status": {
            "version": "v3",
            "lastUpdateTime": null,
            "firstSampleStart": "2026-02-22T05:00:00Z",
            "lastSampleStart": "2026-03-02T05:00:00Z",
            "totalSamplesCount": 11520,
            "cpuHistogram": {"referenceTimestamp": "2026-02-22T00:00:00Z", "bucketWeights": {"25": 10000, "36": 700}, "totalWeight": 61000.5},
            "memoryHistogram": {"referenceTimestamp": "2026-02-23T00:00:00Z", "bucketWeights": {"37": 10000}, "totalWeight": 255},
        },
    })
}

#[test]
fn upstreams_checkpoint_is_loaded_and_written_back_the_same() {
    let mut world = World::new();
    world.restart_from(in_upstreams_format());
    assert_eq!(world.app().target.to_string(), "cpu=587m memory=1238659775");
    assert_eq!(world.app().upper_bound.amount(&Cpu), Some(1314));

    let (mut written, mut read) = (world.checkpoint(), in_upstreams_format());
    assert_eq!((&written["spec"], &written["metadata"]["name"]), (&read["spec"], &read["metadata"]["name"]));
    for checkpoint in [&mut written, &mut read] {
        checkpoint["status"]["lastUpdateTime"].take();
        for histogram in ["cpuHistogram", "memoryHistogram"] {
            let total = &mut checkpoint["status"][histogram]["totalWeight"];
            *total = json!(total.as_f64().unwrap() as f32);
        }
    }
    assert_eq!(written["status"], read["status"]);
}

#[test]
fn todays_memory_peak_is_in_the_part_that_upstream_reads() {
    let mut world = World::new();
    world.measure("p", "app", 500, GIB);
    let mut checkpoint = world.checkpoint();
    assert_eq!(checkpoint["status"]["memoryHistogram"]["bucketWeights"], json!({"37": 10000}));
    checkpoint["metadata"]["annotations"] = json!({});
    world.restart_from(checkpoint);
    assert_eq!(world.target(&Memory), 1_238_659_775);
}

#[test]
fn restarts_do_not_count_todays_peak_again() {
    let mut world = World::new();
    world.measure("p", "app", 500, 4 * GIB);
    let before = world.target(&Memory);
    world.wait(1440);
    for step in 0..50 {
        world.measure("p", "app", 500, GIB + step * MIB);
        world.restart();
        world.wait(1);
    }
    assert_eq!(world.target(&Memory), before);
}

#[test]
fn an_annotation_that_upstream_left_behind_is_ignored() {
    let mut world = World::new();
    world.measure("p", "app", 500, 9 * GIB);
    let mut checkpoint = world.checkpoint();
    checkpoint["status"] = in_upstreams_format()["status"].take();
    world.restart_from(checkpoint);
    assert_eq!(world.publish().holding("MemoryUsageAboveTarget"), None);
}

#[test]
fn a_checkpoint_joins_live_history_without_counting_anything_twice() {
    let mut world = World::new();
    world.measure("p", "app", 500, GIB);
    for checkpoint in [world.checkpoint(), in_upstreams_format(), in_upstreams_format()] {
        let (checkpoint, vpa) = (serde_json::from_value(checkpoint).unwrap(), world.vpa().clone());
        world.recommender.restore(&vpa, &checkpoint, world.now).unwrap();
    }
    assert_eq!(world.checkpoint()["status"]["totalSamplesCount"], 11521);
}

#[test]
fn broken_checkpoints_are_refused() {
    for (pointer, value, error) in [
        ("/status/version", json!("v2"), CheckpointError::Version("v2".into())),
        ("/status/cpuHistogram/totalWeight", json!(-1), CheckpointError::TotalWeight(-1.0)),
        ("/status/cpuHistogram/bucketWeights", json!({"176": 1}), CheckpointError::Bucket(176)),
        ("/status/memoryHistogram/bucketWeights", json!({"-1": 1}), CheckpointError::Bucket(-1)),
    ] {
        let (mut world, mut checkpoint) = (World::new(), in_upstreams_format());
        *checkpoint.pointer_mut(pointer).unwrap() = value;
        let (checkpoint, vpa): (Checkpoint, _) = (serde_json::from_value(checkpoint).unwrap(), world.vpa().clone());
        assert_eq!(world.recommender.restore(&vpa, &checkpoint, world.now), Err(error));
        assert_eq!(world.recommender.history_count(), 0);
    }
}

#[test]
fn a_huge_workloads_checkpoint_stays_within_the_limit_on_annotations() {
    let mut world = World::new();
    (0..10_000).for_each(|index| world.measure(&format!("web-7d4b9c8f6d-{index}"), "app", 500, GIB));
    assert!(world.checkpoint()["metadata"].to_string().len() < 128 << 10);
}

#[test]
fn upstreams_published_memory_target_holds_for_a_day_after_a_takeover() {
    let first_day = json!({});
    for histogram in [in_upstreams_format()["status"]["memoryHistogram"].take(), first_day] {
        let mut world = World::new();
        world.measure("p", "app", 500, 4 * GIB);
        world.publish();
        let published = world.target(&Memory);
        let mut checkpoint = in_upstreams_format();
        checkpoint["status"]["memoryHistogram"] = histogram;
        world.restart_from(checkpoint);
        assert_eq!(world.target(&Memory), published);
        assert!(world.app().upper_bound.amount(&Memory) >= Some(published));

        // Our own restarts neither end the day nor prolong it.
        let after = [720, 720, 1].map(|minutes| {
            world.wait(minutes);
            world.measure("p", "app", 500, GIB);
            world.publish();
            world.restart();
            world.target(&Memory)
        });
        assert_eq!(after, [published, published, 1_238_659_775]);
    }
}

#[test]
fn a_checkpoint_that_is_read_late_keeps_its_recent_peak_and_its_floor() {
    let mut world = World::new();
    (0..40).for_each(|index| world.measure(&format!("p{index}"), "app", 500, if index == 0 { 5 * GIB } else { GIB }));
    let kill = Kill { container: "app".into(), at: world.now, base: 2 * GIB, ran_for: Some(Duration::from_secs(5)) };
    world.kill("new", &kill);
    let (target, checkpoint) = (world.target(&Memory), serde_json::from_value(world.checkpoint()).unwrap());
    assert!(target > 2 * GIB);

    world.recommender = Recommender::default();
    world.wait(1);
    world.measure("p1", "app", 500, GIB);
    let vpa = world.vpa().clone();
    world.recommender.restore(&vpa, &checkpoint, world.now).unwrap();
    assert_eq!(world.target(&Memory), target);
    assert_eq!(world.publish().holding("MemoryUsageAboveTarget").unwrap().message, "app=5Gi");
}
