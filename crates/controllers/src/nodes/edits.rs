//! Changes to Nodes and Pods, made on raw JSON so that fields unknown to us survive the update.

use core_types::Timestamp;
use core_types::well_known::{CANDIDATE_TAINT, DELETION_TAINT};
use serde_json::{Value, json};

/// Says that a cordon is ours. It repeats the deletion taint's value, so it means nothing once that taint has gone.
const CORDON_ANNOTATION: &str = "autoscaler.internal/cordoned-for-deletion";

/// Sets the deletion taint, and with `cordon` cordons a node that is not cordoned yet.
pub(super) fn mark(node: &mut Value, at: Timestamp, cordon: bool) {
    let value = at.seconds().to_string();
    let ours = if node["spec"]["unschedulable"] == true { cordon_is_ours(node) } else { cordon };
    set_taint(node, DELETION_TAINT, &value, "NoSchedule");
    if ours {
        put(node, &["spec", "unschedulable"], true.into());
        put(node, &["metadata", "annotations", CORDON_ANNOTATION], value.into());
    } else {
        remove(node, "/metadata/annotations", CORDON_ANNOTATION);
    }
}

/// Undoes [`mark`], and leaves anyone else's cordon.
pub(super) fn unmark(node: &mut Value) {
    if cordon_is_ours(node) {
        remove(node, "/spec", "unschedulable");
    }
    remove(node, "/metadata/annotations", CORDON_ANNOTATION);
    remove_taint(node, DELETION_TAINT);
}

pub(super) fn soft_taint(node: &mut Value, since: Timestamp) {
    set_taint(node, CANDIDATE_TAINT, &since.seconds().to_string(), "PreferNoSchedule");
}

pub(super) fn soft_untaint(node: &mut Value) {
    remove_taint(node, CANDIDATE_TAINT);
}

/// Changes the nomination of a pod that has this uid, no node, and the nomination `from`. Says whether it is now `to`.
pub(super) fn nominate(pod: &mut Value, uid: &str, from: Option<&str>, to: Option<&str>) -> bool {
    let current = pod["status"]["nominatedNodeName"].as_str();
    let applies = pod["metadata"]["uid"] == uid && pod["spec"]["nodeName"].is_null() && [from, to].contains(&current);
    match to {
        Some(node) if applies => put(pod, &["status", "nominatedNodeName"], node.into()),
        None if applies => remove(pod, "/status", "nominatedNodeName"),
        _ => {}
    }
    applies
}

fn cordon_is_ours(node: &Value) -> bool {
    let noted = &node["metadata"]["annotations"][CORDON_ANNOTATION];
    noted.is_string() && taints(node).any(|taint| taint["key"] == DELETION_TAINT && taint["value"] == *noted)
}

fn taints(node: &Value) -> impl Iterator<Item = &Value> {
    node["spec"]["taints"].as_array().into_iter().flatten()
}

fn set_taint(node: &mut Value, key: &str, value: &str, effect: &str) {
    let wanted = json!({"key": key, "value": value, "effect": effect});
    if !taints(node).any(|taint| *taint == wanted) {
        let all = taints(node).filter(|taint| taint["key"] != key).cloned().chain([wanted]).collect();
        put(node, &["spec", "taints"], all);
    }
}

fn remove_taint(node: &mut Value, key: &str) {
    if let Some(Value::Array(taints)) = node.pointer_mut("/spec/taints") {
        taints.retain(|taint| taint["key"] != key);
    }
}

/// Sets a nested field, making objects on the way. Indexing would panic on a reply of another shape.
pub(super) fn put(mut object: &mut Value, path: &[&str], value: Value) {
    for key in path {
        if !object.is_object() {
            *object = json!({});
        }
        object = &mut object[key];
    }
    *object = value;
}

fn remove(object: &mut Value, parent: &str, key: &str) {
    if let Some(Value::Object(fields)) = object.pointer_mut(parent) {
        fields.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EARLY: Timestamp = Timestamp::from_seconds(100);
    const LATE: Timestamp = Timestamp::from_seconds(200);

    fn node(cordoned: bool) -> Value {
        let mut node = json!({"metadata": {"annotations": {}}, "spec": {"taints": [{"key": "theirs"}], "novel": 1}});
        if cordoned {
            node["spec"]["unschedulable"] = true.into();
        }
        node
    }

    #[test]
    fn unmarking_restores_the_node_whoever_cordoned_it() {
        for (cordoned, cordon) in [(false, false), (false, true), (true, false), (true, true)] {
            let mut edited = node(cordoned);
            for at in [EARLY, LATE] {
                mark(&mut edited, at, cordon);
            }
            assert_eq!(edited["spec"]["unschedulable"] == true, cordoned || cordon);
            assert_eq!(
                edited["spec"]["taints"][1],
                json!({"key": DELETION_TAINT, "value": "200", "effect": "NoSchedule"})
            );
            unmark(&mut edited);
            assert_eq!(edited, node(cordoned));
        }
    }

    #[test]
    fn a_cordon_stops_being_ours_when_someone_removes_our_taint() {
        let mut edited = node(false);
        mark(&mut edited, EARLY, true);
        remove_taint(&mut edited, DELETION_TAINT);
        mark(&mut edited, LATE, true);
        unmark(&mut edited);
        assert_eq!(edited, node(true));
    }

    #[test]
    fn a_nomination_overwrites_no_other() {
        let mut pod = json!({"metadata": {"uid": "u"}});
        assert!(!nominate(&mut pod, "other", None, Some("a")));
        assert!(nominate(&mut pod, "u", None, Some("a")));
        assert!(!nominate(&mut pod, "u", None, Some("b")));
        assert_eq!(pod["status"], json!({"nominatedNodeName": "a"}));
        assert!(nominate(&mut pod, "u", Some("a"), None));
        pod["spec"]["nodeName"] = "c".into();
        assert!(!nominate(&mut pod, "u", None, Some("a")));
        assert_eq!(pod["status"], json!({}));
    }
}
