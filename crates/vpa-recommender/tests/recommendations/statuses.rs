use core_types::GIB;
use serde_json::json;
use vpa_priority::{Resource, Status, Workload};

use crate::world::{World, pod, web};

fn conditions(status: &Status) -> Vec<String> {
    status.conditions.iter().map(|condition| format!("{}={}", condition.kind, condition.status)).collect()
}

#[test]
fn conditions_follow_pods_and_usage_and_keep_their_time() {
    let mut world = World::new();
    assert_eq!(conditions(&world.publish()), ["NoPodsMatched=True", "RecommendationProvided=False"]);
    world.add_pod("p");
    assert_eq!(conditions(&world.publish()), ["RecommendationProvided=False"]);
    world.measure("p", "app", 500, GIB);
    let provided = world.publish();
    assert_eq!(conditions(&provided), ["RecommendationProvided=True"]);
    world.wait(5);
    assert_eq!(world.publish(), provided);
}

#[test]
fn history_survives_a_target_that_cannot_be_read() {
    let mut world = World::new();
    world.measure("p", "app", 500, GIB);
    let before = world.publish().recommendation;
    world.namespace.set_workload(web(), None);
    world.namespace.set_pod("p".into(), None);
    world.wait(180);
    let during = world.publish();
    assert_eq!(during.holding("ConfigUnsupported").unwrap().message, "cannot read ReplicaSet web: it does not exist");

    world.namespace.set_workload(web(), Some(Workload::default()));
    world.measure("q", "app", 0, 0);
    assert_eq!(
        [during.recommendation.unwrap().containers[0].target.clone(), world.app().target],
        [(); 2].map(|()| before.as_ref().unwrap().containers[0].target.clone())
    );
    assert_eq!(conditions(&world.publish()), ["RecommendationProvided=True"]);
}

#[test]
fn unfed_history_is_dropped_after_eight_days_or_an_hour_without_a_vpa() {
    let mut world = World::new();
    world.measure("p", "app", 500, GIB);
    let published = world.publish().recommendation;
    world.wait(8 * 1440 - 1);
    assert_eq!(world.recommender.history_count(), 1);
    world.wait(1);
    assert_eq!((world.recommender.history_count(), world.publish().recommendation), (0, published));

    world.measure("p", "app", 500, GIB);
    world.namespace.set_vpa("web".into(), None);
    world.wait(60);
    assert_eq!(world.recommender.history_count(), 0);
}

#[test]
fn invalid_and_unsupported_fields_are_named() {
    let mut world = World::new();
    world.measure("p", "app", 500, GIB);
    let tuned = json!([{"containerName": "*", "oomBumpUpRatio": "2"}]);
    world.set_spec(json!({"startupBoost": {"cpu": {}}, "resourcePolicy": {"containerPolicies": tuned}}));
    let status = world.publish();
    let message = &status.holding("ConfigUnsupported").unwrap().message;
    assert!(message.ends_with("spec.startupBoost, spec.resourcePolicy.containerPolicies[0].oomBumpUpRatio"));
    assert!(status.recommendation.is_some());

    world.set_spec(json!({"updatePolicy": {"updateMode": "Auto", "minReplicas": -1}}));
    assert!(world.publish().holding("ConfigUnsupported").unwrap().message.starts_with("spec.updatePolicy.minReplicas"));
}

#[test]
fn the_published_target_fits_a_node() {
    let mut world = World::new();
    world.nodes = [[400, 64 * GIB]].into_iter().collect();
    world.measure("p", "app", 500, GIB);
    let app = &world.publish().recommendation.unwrap().containers[0];
    assert_eq!(
        [&app.target, &app.uncapped_target].map(ToString::to_string),
        ["cpu=400m memory=1238659775", "cpu=587m memory=1238659775"]
    );
}

#[test]
fn usage_above_the_target_is_published_for_one_to_two_days() {
    let mut world = World::new();
    let mut day_with = |outlier| {
        (0..20)
            .for_each(|index| world.measure(&format!("p{index}"), "app", 500, if index == 0 { outlier } else { GIB }));
        world.restart();
        let published = world.publish().holding("MemoryUsageAboveTarget").map(|condition| condition.message.clone());
        world.wait(1440);
        published
    };
    assert_eq!([3 * GIB, GIB, GIB].map(&mut day_with), [Some("app=3Gi".into()), Some("app=3Gi".into()), None]);
}

#[test]
fn the_target_fits_a_node_between_runs_too() {
    let mut world = World::new();
    let cpu = |world: &mut World| world.publish().recommendation.unwrap().containers[0].target.amount(&Resource::Cpu);
    world.nodes = [[400, 64 * GIB]].into_iter().collect();
    world.measure("p", "app", 500, GIB);
    let mut finished = pod("p", json!({}), json!({"phase": "Succeeded"}));
    std::sync::Arc::make_mut(&mut finished.shape).overhead.set(&Resource::Cpu, 100);
    world.namespace.set_pod("p".into(), Some(finished));
    assert_eq!(cpu(&mut world), Some(300));

    world.wait(1);
    world.namespace.set_pod("p".into(), None);
    world.wait(1);
    assert_eq!(cpu(&mut world), Some(300));

    // The pod's overhead is forgotten, but the node's size still binds.
    world.restart();
    assert_eq!(cpu(&mut world), Some(400));
}
