use std::time::Duration;

use core_types::*;
use k8s_objects::{Decoder, pod_to_protobuf};

use crate::{pod, sample};

fn selector(text: &str) -> Selector {
    text.parse().unwrap()
}

#[test]
fn reads_all_that_decisions_need() {
    let pod = pod(&sample("everything"));
    let shape = &*pod.shape;
    assert_eq!(shape.unsupported, None);
    assert_eq!(shape.requests, Resources::new(2310, 3 * GIB).with("example.com/disk", 2));
    assert_eq!((shape.labels.len(), pod.own_labels.len(), pod.annotations.len()), (2, 1, 0));
    assert_eq!((shape.priority, shape.never_preempts, shape.scheduler_name()), (Some(-5), true, "packer"));
    assert_eq!(pod.owner.as_deref(), Some(&Owner { kind: "StatefulSet".into(), name: "db".into(), uid: "u2".into() }));
    assert_eq!((pod.phase, pod.ready, pod.scheduling), (Phase::Running, true, Scheduling::Other));
    let eviction = Eviction {
        safe: Some(SafeToEvict::OnCompletion),
        local_volume: Some("logs".into()),
        daemon_set: Some(false),
        grace_period: Some(Duration::from_mins(10)),
    };
    assert_eq!((&shape.eviction, shape.scale_up_delay), (&eviction, Some(Duration::from_secs(90))));
    let dns = HostPort { port: 53, protocol: Protocol::Udp, address: Some("10.0.0.1".into()) };
    assert_eq!(shape.host_ports, [HostPort { port: 8080, ..HostPort::default() }, dns]);
    let claims: Vec<_> = pod.claims.iter().map(|claim| (&*claim.name, claim.ephemeral)).collect();
    assert_eq!(claims, [("data-db-3", false), ("everything-scratch", true)]);
    assert_eq!(shape.inline_volumes.iter().filter(|volume| volume.read_only).count(), 4);
    assert_eq!(shape.node_affinity.as_ref().unwrap().terms[0].labels, selector("cores>4"));
    assert_eq!(shape.affinity[0].namespace_selector, Some(Selector::default()));
    assert_eq!(shape.anti_affinity[0].selector, Selector::nothing());
    assert_eq!((shape.preferences.nodes[0].weight, shape.preferences.pods[0].weight), (10, -20));
    let spread = SpreadConstraint::even("zone", selector("app=db,track=stable"));
    let spread =
        SpreadConstraint { max_skew: 2, min_domains: 3, honor_node_affinity: false, honor_taints: true, ..spread };
    assert_eq!(shape.spread, [spread]);
    assert_eq!(shape.preferences.spread, [SpreadConstraint::even("host", Selector::nothing())]);
}

#[test]
fn keeps_annotations_only_on_request() {
    let read = Decoder::keeping_annotations(["kept"]).json(Kind::Pod, sample("everything").as_bytes());
    assert!(matches!(read, Ok(Object::Pod(pod)) if pod.annotations == [("kept", "yes")].into()));
}

#[test]
fn device_claims_are_not_simulated() {
    let pod = pod(&sample("waiting"));
    assert!(pod.shape.unsupported.as_ref().unwrap().contains("device claims"));
    assert_eq!((pod.scheduling, pod.nominated_node), (Scheduling::Unschedulable, Some("node-1".into())));
}

#[test]
fn requests_are_what_the_scheduler_reserves() {
    let container = |cpu: &str| format!("name: c{cpu}, resources: {{requests: {{cpu: {cpu}}}, limits: {{cpu: 99}}}}");
    let [one, two, five] = ["1", "2", "5"].map(container);
    let sidecar = format!("{two}, restartPolicy: Always");
    let infeasible = "conditions: [{type: PodResizePending, status: 'True', reason: Infeasible}]";
    let allocated = "containerStatuses: [{name: c5, allocatedResources: {cpu: 3}}]";
    let cases = [
        (format!("containers: [{{{one}}}, {{{two}}}]"), String::new(), 3000),
        (format!("containers: [{{{one}}}], initContainers: [{{{five}}}, {{{sidecar}}}]"), String::new(), 5000),
        (format!("containers: [{{{one}}}], initContainers: [{{{sidecar}}}, {{{five}}}]"), String::new(), 7000),
        (format!("containers: [{{{five}}}], initContainers: [{{{sidecar}}}, {{{one}}}]"), String::new(), 7000),
        (
            format!("containers: [{{{one}}}], overhead: {{cpu: 0.25}}, resources: {{requests: {{cpu: 4}}}}"),
            String::new(),
            4250,
        ),
        (format!("containers: [{{{five}}}]"), allocated.into(), 5000),
        (format!("containers: [{{{five}}}]"), format!("{allocated}, {infeasible}"), 3000),
        (
            format!("containers: [{{{one}}}]"),
            "containerStatuses: [{name: c1, resources: {requests: {cpu: 6}}}]".into(),
            6000,
        ),
        ("resources: {requests: {cpu: 4}}, overhead: {cpu: 1}".into(), "allocatedResources: {cpu: 7}".into(), 7000),
        ("containers: [{resources: {limits: {cpu: 1}}}]".into(), String::new(), 0),
    ];
    for (spec, status, cpu) in cases {
        assert_eq!(
            pod(&format!("{{spec: {{{spec}}}, status: {{{status}}}}}")).shape.requests.cpu,
            cpu,
            "{spec} {status}"
        );
    }
}

#[test]
fn only_the_total_is_rounded_and_tpus_are_erased() {
    let container = "{resources: {requests: {memory: 500m, cloud-tpus.google.com/v3: 8, hugepages-2Mi: 2Mi}}}";
    let shape = pod(&format!(
        "spec: {{containers: [{container}, {container}], resources: {{requests: {{example.com/x: 1}}}}}}"
    ))
    .shape;
    assert_eq!(shape.requests, Resources::new(0, 1).with("hugepages-2Mi", 4 * MIB));
    assert_eq!((shape.preferences.assumed_cpu, shape.preferences.assumed_memory), (200, 0));
}

#[test]
fn the_pods_of_a_daemon_set_share_a_shape() {
    let [first, second] = ["node-1", "node-2"].map(|node| {
        let term = format!("{{matchFields: [{{key: metadata.name, operator: In, values: [{node}]}}]}}");
        let affinity = format!(
            "{{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{term}]}}}}}}"
        );
        pod(&format!(
            "{{metadata: {{ownerReferences: [{{kind: DaemonSet, controller: true}}]}}, spec: {{affinity: {affinity}}}}}"
        ))
    });
    assert_eq!((&first.shape, first.only_node.as_deref()), (&second.shape, Some("node-1")));
    assert!(first.shape.daemon_set && first.shape.node_affinity.is_none());
    assert_eq!(Decoder::default().pod_from_protobuf(&pod_to_protobuf(&first)).unwrap().only_node, first.only_node);
}

#[test]
fn the_schedulers_verdict() {
    for (condition, expected) in [
        ("{type: Other}", Scheduling::Unprocessed),
        ("{type: PodScheduled, status: 'False'}", Scheduling::Unprocessed),
        ("{type: PodScheduled, status: 'False', reason: Unschedulable}", Scheduling::Unschedulable),
        ("{type: PodScheduled, status: 'False', reason: SchedulingGated}", Scheduling::Other),
    ] {
        assert_eq!(pod(&format!("status: {{conditions: [{condition}]}}")).scheduling, expected);
    }
}

#[test]
fn nulls_and_unknown_fields_change_nothing() {
    let untidy = "{metadata: {name: a, labels: null, creationTimestamp: null}, novel: [1], status: null, \
        spec: {containers: [{resources: null}], volumes: [{name: null, emptyDir: null, novel: {}}], affinity: null}}";
    assert_eq!(pod(untidy), pod("{metadata: {name: a}, spec: {containers: [{}]}}"));
}

#[test]
fn plug_ins_get_what_decides_where_a_pod_fits() {
    let pod = pod(&sample("everything"));
    let sent = Decoder::default().pod_from_protobuf(&pod_to_protobuf(&pod)).unwrap();
    let expected = PodShape {
        preferences: Preferences::default(),
        inline_volumes: Vec::new(),
        eviction: Eviction { grace_period: pod.shape.eviction.grace_period, ..Eviction::default() },
        scale_up_delay: None,
        ..(*pod.shape).clone()
    };
    assert_eq!(sent.claims.len(), 2);
    assert_eq!(sent, Pod { shape: expected.into(), claims: sent.claims.clone(), ..pod });
}
