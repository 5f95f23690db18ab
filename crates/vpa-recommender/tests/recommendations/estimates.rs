use core_types::{GIB, MIB};
use serde_json::json;
use vpa_priority::Resource::{Cpu, Memory};
use vpa_recommender::RecommenderSettings;

use crate::world::World;

#[test]
fn one_sample_gives_a_target_and_the_widest_range() {
    let mut world = World::new();
    world.measure("p", "app", 500, GIB);
    let expected = json!({
        "containerName": "app",
        "target": {"cpu": "587m", "memory": "1238659775"},
        "uncappedTarget": {"cpu": "587m", "memory": "1238659775"},
        "lowerBound": {"cpu": "25m", "memory": "250Mi"},
        "upperBound": {"cpu": "100G", "memory": "97656250000Ki"},
    });
    assert_eq!(json!(world.app()), expected);
}

#[test]
fn after_a_day_the_upper_bound_is_twice_the_target() {
    let mut world = World::new();
    for _ in 0..=1440 {
        world.wait(1);
        world.measure("p", "app", 500, GIB);
    }
    assert_eq!([world.app().lower_bound.amount(&Cpu), world.app().upper_bound.amount(&Cpu)], [Some(585), Some(1174)]);
}

#[test]
fn the_pod_minimum_is_shared_by_the_containers_that_are_scaled() {
    let mut world = World::new();
    for container in ["app", "proxy", "off"] {
        world.measure("p", container, 0, MIB);
    }
    world.set_spec(json!({"resourcePolicy": {"containerPolicies": [{"containerName": "off", "mode": "Off"}]}}));
    assert_eq!(world.recommender.recommend(world.vpa()).unwrap().containers.len(), 2);
    assert_eq!(world.app().target.to_string(), "cpu=12m memory=125Mi");
}

#[test]
fn rounding_comes_before_the_caps_which_spare_the_uncapped_target() {
    let mut settings = RecommenderSettings { integer_cpu: true, ..RecommenderSettings::default() };
    settings.memory.round_to = GIB;
    (settings.cpu.max_allowed, settings.memory.max_allowed) = ("100m".parse().ok(), "1500Mi".parse().ok());
    let mut world = World::with(settings);
    world.set_spec(
        json!({"resourcePolicy": {"containerPolicies": [{"containerName": "*", "maxAllowed": {"cpu": "800m"}}]}}),
    );
    world.measure("p", "app", 500, GIB);
    assert_eq!(world.app().uncapped_target.to_string(), "cpu=1 memory=2Gi");
    assert_eq!(world.app().target.to_string(), "cpu=800m memory=1500Mi");
}

#[test]
fn repeated_negative_and_far_future_samples_are_dropped() {
    let mut world = World::new();
    world.measure("p", "app", 500, GIB);
    let before = world.app();
    world.measure("p", "app", 9000, -1);
    world.measure("q", "app", -5, -5);
    let at = "2100-01-01T00:00:00Z".parse().unwrap();
    let source =
        vpa_recommender::Source { namespace: &"shop".into(), workload: &crate::world::web(), pod: &"p".into() };
    let sample = vpa_recommender::Sample { resource: Cpu, amount: 1, at };
    assert!(!world.recommender.add_sample(source, &"app".into(), &sample, world.now));
    assert_eq!(world.app(), before);
}

#[test]
fn absurd_usage_lands_in_the_last_bucket() {
    let mut world = World::new();
    world.measure("p", "app", i64::MAX, i64::MAX);
    assert!((1_170_000..1_180_000).contains(&world.target(&Cpu)));
    assert!((1_170_000_000_000..1_180_000_000_000).contains(&world.target(&Memory)));
}

#[test]
fn weights_stay_finite_over_years() {
    let mut world = World::new();
    for day in 0..1200 {
        world.wait(1440);
        world.measure("p", "app", if day < 1190 { 4000 } else { 500 }, GIB);
    }
    assert_eq!(world.app().target.to_string(), "cpu=587m memory=1238659775");
}
