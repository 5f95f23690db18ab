use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use vpa_priority::{Pod, Vpa};

pub(crate) fn read<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

/// Lays `extra` over `base`, objects key by key.
pub(crate) fn with(mut base: Value, extra: Value) -> Value {
    let (Some(into), Value::Object(from)) = (base.as_object_mut(), &extra) else { return extra };
    for (key, value) in from {
        let merged = with(into.remove(key).unwrap_or_default(), value.clone());
        into.insert(key.clone(), merged);
    }
    base
}

/// From `"100m 1Gi"`; a dash leaves one out.
pub(crate) fn amounts(text: &str) -> Value {
    ["cpu", "memory"].into_iter().zip(text.split(' ')).filter(|(_, amount)| !matches!(*amount, "" | "-")).collect()
}

pub(crate) fn container(name: &str, requests: &str, limits: &str) -> Value {
    json!({"name": name, "resources": {"requests": amounts(requests), "limits": amounts(limits)}})
}

pub(crate) fn recommended(name: &str, lower: &str, target: &str, upper: &str) -> Value {
    json!({"containerName": name, "lowerBound": amounts(lower), "target": amounts(target), "upperBound": amounts(upper)})
}

/// A running pod of the ReplicaSet `web`, started in 1970.
pub(crate) fn pod(name: &str, containers: &[Value], extra: Value) -> Pod {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": true});
    let pod = json!({
        "metadata": {"name": name, "uid": name, "labels": {"app": "web"}, "ownerReferences": [owner]},
        "spec": {"nodeName": "node", "containers": containers},
        "status": {"phase": "Running", "startTime": "1970-01-01T00:00:00Z"},
    });
    read(with(pod, extra))
}

/// The VPA `web`, for the ReplicaSet `web`.
pub(crate) fn vpa(recommendations: &[Value], extra: Value) -> Vpa {
    let vpa = json!({
        "metadata": {"name": "web", "namespace": "shop"},
        "spec": {"targetRef": {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web"}},
        "status": {"recommendation": {"containerRecommendations": recommendations}},
    });
    read(with(vpa, extra))
}

pub(crate) fn policy(policy: Value) -> Value {
    json!({"spec": {"resourcePolicy": {"containerPolicies": [with(json!({"containerName": "*"}), policy)]}}})
}
