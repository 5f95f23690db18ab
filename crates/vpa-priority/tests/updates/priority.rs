use serde_json::{Value, json};
use vpa_priority::{DefaultPriorityProcessor, Pod, PodPriority, PriorityProcessor, Recommendation, Vpa};

use crate::fixtures::{container, pod, read, recommended};

fn priority(pod: &Pod, recommendations: Value) -> PodPriority {
    let recommendation: Recommendation = read(json!({"containerRecommendations": recommendations}));
    DefaultPriorityProcessor.update_priority(pod, &Vpa::default(), &recommendation)
}

fn of_one(requests: &str, target: &str) -> PodPriority {
    priority(&pod("p", &[container("app", requests, "")], json!({})), json!([recommended("app", "", target, "")]))
}

#[test]
fn agrees_with_the_vectors() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/vectors/vpa-priority.jsonl");
    let cases = std::fs::read_to_string(path).unwrap();
    assert!(!cases.is_empty());
    for line in cases.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let found = priority(&read(case["pod"].clone()), case["recommendation"]["containerRecommendations"].clone());
        let (id, expected) = (&case["id"], &case["expected"]);
        assert_eq!(found.outside_recommended_range, expected["outsideRecommendedRange"], "case {id}");
        assert_eq!(found.scale_up, expected["scaleUp"], "case {id}");
        let diff = expected["resourceDiff"].as_f64().unwrap();
        assert!((found.resource_diff - diff).abs() <= 1e-9 * diff, "case {id}: {found:?}");
    }
}

#[test]
fn an_unfinished_resize_counts_at_what_the_container_has() {
    let status = json!({"status": {"containerStatuses": [container("app", "1", "")]}});
    let found = priority(&pod("p", &[container("app", "2", "")], status), json!([recommended("app", "", "2", "")]));
    assert_eq!((found.scale_up, found.resource_diff), (true, 1.0));
}

#[test]
fn a_request_of_nothing_is_as_far_from_the_target_as_it_looks() {
    assert_eq!(of_one("0", "0").resource_diff, 0.0);
    assert_eq!(of_one("", "1m").resource_diff, 1.0);
}

#[test]
fn huge_amounts_do_not_overflow() {
    let found = of_one("- 1Gi", "- 9Pi");
    assert_eq!((found.scale_up, found.resource_diff), (true, 9.0 * 1024.0 * 1024.0 - 1.0));
    assert!(of_one("-1e99 8Ei", "1e99 1").resource_diff.is_finite());
}

#[test]
fn resources_are_added_in_a_fixed_order() {
    let named = |name: &str, list: Value| json!({"name": name, "containerName": name, "resources": {"requests": list}, "target": list});
    let resources = [("cpu", "11"), ("memory", "12"), ("ephemeral-storage", "13")];
    let targets = resources.map(|(name, target)| named(name, json!({name: target})));
    let mut containers = resources.map(|(name, _)| named(name, json!({name: "10"})));
    for _ in 0..3 {
        containers.rotate_left(1);
        assert_eq!(priority(&pod("p", &containers, json!({})), json!(targets)).resource_diff, 0.1 + 0.2 + 0.3);
    }
}
