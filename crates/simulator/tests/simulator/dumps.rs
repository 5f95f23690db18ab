//! Scenarios that start from a saved cluster.

use planner::Settings;
use serde_json::{Value, json};
use simulator::Run;

use crate::{nodes_at, read, run};

fn node(name: &str) -> Value {
    let size = json!({"cpu": "4", "memory": "16Gi", "pods": "110"});
    json!({
        "kind": "Node",
        "metadata": {"name": name, "labels": {"eks.amazonaws.com/nodegroup": "workers", "kubernetes.io/hostname": name}},
        "spec": {"providerID": format!("aws:///{name}")},
        "status": {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn pod(app: &str, kind: &str, owner: &str, node: &str) -> Value {
    json!({
        "kind": "Pod",
        "metadata": {
            "name": format!("{owner}-{node}"), "uid": format!("{owner}-{node}"), "namespace": "shop",
            "creationTimestamp": "2026-03-01T10:00:00Z",
            "labels": {"app": app, "pod-template-hash": "6d4f"},
            "ownerReferences": [{"kind": kind, "name": owner, "uid": owner, "controller": true}],
        },
        "spec": {"nodeName": node, "containers": [{"resources": {"requests": {"cpu": "1"}}}]},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// Three half-empty nodes, each with a pod of the Deployment `web` and one of a DaemonSet.
fn play(extra: &[Value], rest: &str) -> Run {
    let on = |name| [node(name), pod("web", "ReplicaSet", "web-6d4f", name), pod("agent", "DaemonSet", "agent", name)];
    let items: Vec<_> = ["n1", "n2", "n3"].into_iter().flat_map(on).chain(extra.iter().cloned()).collect();
    let (scenario, dump) = (format!("duration: 1h\ndump: dump.json\n{rest}"), json!({"kind": "List", "items": items}));
    let scenario = read(&[("s.yaml", scenario.as_bytes()), ("dump.json", dump.to_string().as_bytes())]);
    run(&scenario.unwrap(), &Settings::default())
}

#[test]
fn groups_and_workloads_are_worked_out_from_nodes_and_pods() {
    let run = play(&[], "timeline: [{at: 40m, scale: {workload: shop/web, replicas: 12}}]");
    assert_eq!(run.groups[0].name, "workers");
    assert_eq!([1, 39, 59].map(|minute| nodes_at(&run, minute)[0]), [3, 1, 4]);
    assert_eq!((run.samples[288].requested_cores, run.summary.pending_at_end), (16.0, 0));
}

#[test]
fn budgets_and_groups_of_the_input_hold() {
    let budget = json!({
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "web", "namespace": "shop"},
        "spec": {"minAvailable": 3, "selector": {"matchLabels": {"app": "web"}}},
    });
    let summary = play(&[budget], "groups: [{name: workers, price: 0.5}]").summary;
    assert_eq!((summary.cost, summary.evictions), (Some(1.5), 0));
}

#[test]
fn a_node_of_the_dump_can_fail() {
    let run = play(&[], "groups: [{name: workers, min: 3}]\ntimeline: [{at: 1m, for: 10m, fail: {node: n2}}]");
    assert_eq!((run.summary.pods, run.summary.evictions, run.samples[288].requested_cores), (1, 0, 6.0));
}
