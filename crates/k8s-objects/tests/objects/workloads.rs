use core_types::*;
use k8s_objects::{Error, Workload};

use crate::{object, yaml};

fn workload(kind: &str, spec: &str, pod: &str) -> Result<Workload, Error> {
    let template = format!("template: {{metadata: {{labels: {{track: stable}}}}, spec: {{{pod}}}}}");
    Workload::from_value(
        kind,
        &yaml(&format!("{{metadata: {{name: web, namespace: shop}}, spec: {{{template}, {spec}}}}}")),
    )
}

#[test]
fn how_many_pods_run_at_once() {
    for (kind, spec, replicas) in [
        ("Deployment", "", Some(1)),
        ("StatefulSet", "replicas: 0", Some(0)),
        ("Job", "parallelism: 8, completions: 3", Some(3)),
        ("Job", "parallelism: 8, suspend: true", Some(0)),
        ("DaemonSet", "", None),
    ] {
        assert_eq!(workload(kind, spec, "containers: [{}]").unwrap().replicas, replicas, "{kind} {spec}");
    }
}

#[test]
fn a_template_gets_what_the_api_server_adds_to_a_pod() {
    let pod = "hostNetwork: true, priorityClassName: system-node-critical, resources: {limits: {cpu: 9, memory: 1Gi}}, \
        containers: [{ports: [{containerPort: 80}], resources: {requests: {cpu: 1}, limits: {cpu: 2, nvidia.com/gpu: 1}}}], \
        affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {}, mismatchLabelKeys: [track]}]}}";
    let pod = workload("Deployment", "", pod).unwrap().pod("web-1");
    assert_eq!((pod.key().to_string(), &*pod.owner.as_ref().unwrap().kind), ("shop/web-1".into(), "ReplicaSet"));
    assert_eq!(pod.shape.requests, Resources::new(1000, GIB).with("nvidia.com/gpu", 1));
    assert_eq!((pod.shape.host_ports[0].port, pod.shape.priority), (80, Some(2_000_001_000)));
    assert_eq!(pod.shape.anti_affinity[0].selector, "track!=stable".parse().unwrap());
}

#[test]
fn a_daemon_set_tolerates_what_its_controller_adds() {
    let text = "spec: {template: {spec: {containers: [{resources: {limits: {memory: 1Gi}}}]}}}";
    let Object::DaemonSet(set) = object(Kind::DaemonSet, text) else { panic!() };
    assert!(set.shape.daemon_set && set.shape.requests.memory == GIB);
    for (key, runs) in [("unschedulable", true), ("network-unavailable", false)] {
        let taints = vec![Taint::new(format!("node.kubernetes.io/{key}"), "", TaintEffect::NoSchedule)];
        assert_eq!(set.should_run_on(&Node { taints, ..Node::default() }), runs);
    }
}

#[test]
fn a_mistake_is_named() {
    for (spec, pod, cause) in [
        ("replicas: -1", "containers: [{}]", "spec.replicas: invalid value"),
        ("", "container: [{}]", "the pod has no containers"),
        ("", "containers: [{}], tolerations: [{effect: NoShedule}]", r#"unknown taint effect "NoShedule""#),
    ] {
        let error = workload("Deployment", spec, pod).unwrap_err().to_string();
        assert!(error.starts_with(cause), "{error}");
    }
}
