//! How many replicas a member wants, by its HPA's status.

use federation_hpa::{Bounds, Hpa, Reading};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use serde_json::{Value, json};

const WITHIN_RANGE: [&str; 3] = ["ScalingLimited", "False", "DesiredWithinRange"];
const AT_MAXIMUM: [&str; 3] = ["ScalingLimited", "True", "TooManyReplicas"];

/// A metric's spec and status.
fn cpu(target: u32, value: u32) -> (Value, Value) {
    let metric = |field: &str, amount| json!({"type": "Resource", "resource": {"name": "cpu", field: amount}});
    (
        metric("target", json!({"type": "Utilization", "averageUtilization": target})),
        metric("current", json!({"averageUtilization": value})),
    )
}

fn queue(target: &str, value: &str) -> (Value, Value) {
    let metric =
        |field: &str, amount| json!({"type": "External", "external": {"metric": {"name": "queue"}, field: amount}});
    (
        metric("target", json!({"type": "AverageValue", "averageValue": target})),
        metric("current", json!({"averageValue": value})),
    )
}

/// Reads an HPA with 10 replicas, by way of `k8s_openapi`'s type.
fn reading(metrics: &[(Value, Value)], [kind, status, reason]: [&str; 3]) -> Reading {
    let (targets, values): (Vec<_>, Vec<_>) = metrics.iter().cloned().unzip();
    let object: HorizontalPodAutoscaler = serde_json::from_value(json!({
        "spec": {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": 10, "metrics": targets},
        "status": {
            "currentReplicas": 10, "desiredReplicas": 10, "currentMetrics": values,
            "conditions": [{"type": kind, "status": status, "reason": reason}],
        },
    }))
    .unwrap();
    let local = Hpa::from_object(&object).unwrap().local;
    assert_eq!(local.bounds, Bounds::new(1, 10));
    local.reading
}

#[test]
fn the_hungriest_metric_counts() {
    assert_eq!(reading(&[cpu(50, 181)], AT_MAXIMUM), Reading::Wants(37));
    assert_eq!(reading(&[cpu(50, 181), queue("500m", "3")], AT_MAXIMUM), Reading::Wants(60));
}

#[test]
fn a_member_at_its_maximum_wants_at_least_one_more() {
    assert_eq!(reading(&[cpu(50, 50)], AT_MAXIMUM), Reading::Wants(11));
}

#[test]
fn a_stabilisation_window_does_not_hide_a_fall_in_load() {
    assert_eq!(reading(&[cpu(50, 5)], AT_MAXIMUM), Reading::Wants(1));
    assert_eq!(reading(&[cpu(50, 5)], WITHIN_RANGE), Reading::Wants(1));
}

#[test]
fn a_satisfied_controller_is_believed_over_its_figures() {
    assert_eq!(reading(&[cpu(50, 180)], WITHIN_RANGE), Reading::Wants(10));
}

#[test]
fn without_usable_figures_a_full_member_wants_double() {
    assert_eq!(reading(&[(cpu(50, 0).0, queue("1", "9").1)], AT_MAXIMUM), Reading::Wants(20));
    assert_eq!(reading(&[queue("0", "9")], AT_MAXIMUM), Reading::Wants(20));
    assert_eq!(reading(&[queue("1", "-9")], WITHIN_RANGE), Reading::Wants(10));
}

#[test]
fn absurd_figures_saturate() {
    assert_eq!(reading(&[queue("1n", "8Ei")], AT_MAXIMUM), Reading::Wants(u32::MAX));
}

#[test]
fn old_figures_do_not_count_once_metrics_fail() {
    assert_eq!(reading(&[cpu(50, 5)], ["ScalingActive", "False", "FailedGetResourceMetric"]), Reading::Failing);
    assert_eq!(reading(&[cpu(50, 5)], ["AbleToScale", "False", "FailedGetScale"]), Reading::Failing);
}
