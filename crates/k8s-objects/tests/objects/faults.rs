use core_types::*;
use k8s_objects::{Decoder, node_to_protobuf, pod_to_protobuf};

use crate::{node, object, pod, sample, yaml};

const BAD_QUANTITY: &str = "{metadata: {name: a, labels: {app: web}}, status: {phase: Running}, \
    spec: {nodeName: n1, containers: [{env: [{value: hunter2}], resources: {requests: {cpu: lots}}}]}}";

#[test]
fn an_unreadable_pod_stays_on_its_node_and_says_why() {
    let pod = pod(BAD_QUANTITY);
    let reason =
        r#"unreadable: spec.containers[0].resources.requests.cpu: "lots" is not a quantity such as 100m, 2 or 1.5Gi"#;
    assert_eq!(pod.shape.unsupported.as_deref(), Some(reason));
    assert_eq!((pod.node.as_deref(), pod.phase, pod.shape.labels.len()), (Some("n1"), Phase::Running, 1));
    assert_eq!(crate::pod("{metadata: {name: a, labels: 1}, spec: {nodeName: n1}, status: 1}").node, pod.node);
}

#[test]
fn a_word_from_a_newer_release_costs_the_pod_none_of_its_room() {
    let text = "spec: {tolerations: [{operator: Gt}], containers: [{resources: {requests: {cpu: 1}}}]}";
    let Ok(Object::Pod(pod)) = Decoder::default().strict().value(Kind::Pod, &yaml(text)) else { panic!() };
    assert_eq!(pod.shape.unsupported.as_deref(), Some(r#"unreadable: unknown toleration operator "Gt""#));
    assert_eq!(pod.shape.requests.cpu, 1000);
}

#[test]
fn an_unreadable_node_keeps_its_machine() {
    for rest in ["taints: [{key: a, effect: Sometimes}]}", "taints: 7}", "}, status: {capacity: {cpu: many}}"] {
        let node = node(&format!("{{metadata: {{name: n1}}, spec: {{providerID: id, {rest}}}"));
        assert!(node.unreadable.is_some() && node.provider_id == "id" && node.name == "n1", "{node:?}");
    }
}

#[test]
fn an_unreadable_budget_protects_its_whole_namespace() {
    for spec in ["{selector: 1}", "{selector: {matchExpressions: [{key: a, operator: Like}]}}"] {
        let text = format!("{{metadata: {{name: b}}, spec: {spec}, status: {{disruptionsAllowed: 5}}}}");
        let Object::DisruptionBudget(budget) = object(Kind::PodDisruptionBudget, &text) else { panic!() };
        assert!(budget.covers(&pod("{}")) && budget.disruptions_allowed == 0);
    }
}

#[test]
fn a_strict_decoder_refuses_mistakes() {
    for (kind, text) in [
        (Kind::Pod, BAD_QUANTITY),
        (Kind::Node, "spec: {taints: 7}"),
        (Kind::DaemonSet, "spec: {template: 7}"),
        (Kind::PodDisruptionBudget, "spec: {selector: 1}"),
    ] {
        let text = &yaml(text);
        assert!(Decoder::default().value(kind, text).is_ok());
        assert!(Decoder::default().strict().value(kind, text).unwrap_err().to_string().starts_with("spec."));
    }
}

#[test]
fn damaged_protobuf_never_panics_and_a_cut_is_noticed() {
    let decoder = Decoder::default();
    for intact in [pod_to_protobuf(&pod(&sample("everything"))), node_to_protobuf(&node(&sample("node-1")))] {
        assert!(decoder.pod_from_protobuf(&intact[..intact.len() - 1]).is_err());
        for (position, value) in
            (0..intact.len()).flat_map(|position| [0, 0x0b, 0x7f, 0xff].map(|value| (position, value)))
        {
            let mut damaged = intact.clone();
            damaged[position] = value;
            drop((decoder.pod_from_protobuf(&damaged), decoder.node_from_protobuf(&damaged)));
        }
    }
}
