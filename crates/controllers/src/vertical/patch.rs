//! The JSON patch that gives a pod its size, at admission or in place.

use serde::Serialize;
use serde_json::{Value, json};
use vpa_priority::{ContainerSizing, PodShape};

pub(super) fn add(path: &str, value: impl Serialize) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

/// Makes the whole patch fail unless the object has this value.
pub(super) fn expect(path: &str, value: impl Serialize) -> Value {
    json!({"op": "test", "path": path, "value": value})
}

pub(super) fn resources_path(container: &ContainerSizing) -> String {
    format!("/spec/containers/{}/resources", container.index)
}

/// Sets each amount singly, so that other resources stay. The container's `resources` must exist.
pub(super) fn resources(container: &ContainerSizing, shape: &PodShape) -> Vec<Value> {
    let (new, old) = (&container.resources, &shape.containers[container.index].spec);
    let mut operations = Vec::new();
    for (field, new, old) in [("requests", &new.requests, &old.requests), ("limits", &new.limits, &old.limits)] {
        let path = format!("{}/{field}", resources_path(container));
        if old.is_empty() && !new.is_empty() {
            operations.push(add(&path, json!({})));
        }
        operations.extend(new.iter().map(|(resource, quantity)| add(&format!("{path}/{resource}"), quantity)));
    }
    operations
}
