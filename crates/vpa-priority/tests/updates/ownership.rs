use serde_json::{Value, json};
use vpa_priority::{Namespace, Scale, TargetError, Vpa, Workload, WorkloadRef};

use crate::fixtures::{pod, vpa};

fn reference(api_version: &str, kind: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "name": "web", "controller": true})
}

fn add(namespace: &mut Namespace, kind: &str, owner: Option<Value>, spec: Value) {
    let object = json!({"metadata": {"ownerReferences": owner.as_slice()}, "spec": spec});
    let workload = Workload::from_json(kind, object.to_string().as_bytes()).unwrap();
    namespace.set_workload(WorkloadRef::new("", kind, "web"), Some(workload));
}

fn selecting() -> Value {
    json!({"selector": {"matchLabels": {"app": "web"}}})
}

fn targeting(api_version: &str, kind: &str) -> Vpa {
    vpa(&[], json!({"spec": {"targetRef": reference(api_version, kind)}}))
}

fn pod_names(namespace: &Namespace, vpa: &Vpa) -> Vec<String> {
    namespace.pods_of(namespace.target_of(vpa).unwrap()).iter().map(|pod| pod.name.to_string()).collect()
}

#[test]
fn a_pod_belongs_to_its_topmost_controller_if_the_labels_match() {
    let mut namespace = Namespace::default();
    add(&mut namespace, "Deployment", None, selecting());
    add(&mut namespace, "ReplicaSet", Some(reference("apps/v1", "Deployment")), selecting());
    for (name, metadata) in
        [("ours", json!({})), ("relabelled", json!({"labels": {"app": "x"}})), ("bare", json!({"ownerReferences": []}))]
    {
        namespace.set_pod(name.into(), Some(pod(name, &[], json!({"metadata": metadata}))));
    }
    assert_eq!(pod_names(&namespace, &targeting("extensions/v1beta1", "Deployment")), ["ours"]);
    assert!(matches!(namespace.target_of(&targeting("apps/v1", "ReplicaSet")), Err(TargetError::NotTopmost(_))));
    assert!(matches!(namespace.target_of(&targeting("apps/v1", "DaemonSet")), Err(TargetError::Unreadable(..))));
}

#[test]
fn cron_jobs_and_replication_controllers_have_selectors_of_their_own_kind() {
    let mut namespace = Namespace::default();
    add(
        &mut namespace,
        "CronJob",
        None,
        json!({"jobTemplate": {"spec": {"template": {"metadata": {"labels": {"app": "web"}}}}}}),
    );
    add(&mut namespace, "Job", Some(reference("batch/v1", "CronJob")), selecting());
    add(&mut namespace, "ReplicationController", None, json!({"selector": {"app": "web"}}));
    for (owner, target) in [("Job", "CronJob"), ("ReplicationController", "ReplicationController")] {
        let owned = json!({"metadata": {"ownerReferences": [reference("v1", owner)]}});
        namespace.set_pod(owner.into(), Some(pod(owner, &[], owned)));
        assert_eq!(pod_names(&namespace, &targeting("v1", target)), [owner]);
    }
}

#[test]
fn a_custom_kind_counts_once_its_scale_is_read_and_survives_a_failed_read() {
    let (mut namespace, rollout) = (Namespace::default(), WorkloadRef::new("example.com/v1", "Rollout", "web"));
    let (custom, built_in) = (targeting("example.com/v2", "Rollout"), targeting("apps/v1", "ReplicaSet"));
    add(&mut namespace, "ReplicaSet", Some(reference("example.com/v1", "Rollout")), selecting());
    namespace.set_pod("p".into(), Some(pod("p", &[], json!({}))));
    namespace.set_vpa("web".into(), Some(built_in.clone()));
    assert_eq!(namespace.scales_to_read(), [rollout.clone()].into());
    assert_eq!(namespace.target_of(&built_in), Err(TargetError::Pending(rollout.clone())));

    namespace.set_scale(rollout.clone(), Scale::Absent("it has no scale".into()));
    assert_eq!(pod_names(&namespace, &built_in), ["p"]);

    namespace.set_scale(rollout.clone(), Scale::Found(Workload::default()));
    namespace.set_scale(rollout.clone(), Scale::Failed("timed out".into()));
    assert_eq!(pod_names(&namespace, &custom), ["p"]);
    assert_eq!(namespace.target_of(&built_in), Err(TargetError::NotTopmost(rollout)));
}

#[test]
fn the_oldest_valid_vpa_whose_mode_matters_wins() {
    let mut namespace = Namespace::default();
    add(&mut namespace, "ReplicaSet", None, selecting());
    for (name, year, mode) in
        [("a", 2020, "Off"), ("b", 2020, "?"), ("z", 2021, "Initial"), ("d", 2022, "Auto"), ("c", 2022, "InPlace")]
    {
        let metadata = json!({"name": name, "creationTimestamp": format!("{year}-01-01T00:00:00Z")});
        let extra = json!({"metadata": metadata, "spec": {"updatePolicy": {"updateMode": mode}}});
        namespace.set_vpa(name.into(), Some(vpa(&[], extra)));
    }
    let target = WorkloadRef::new("apps/v1", "ReplicaSet", "web");
    assert_eq!(namespace.admitting_vpa(&target).unwrap().name.name, "z");
    assert_eq!(namespace.updating_vpa(&target).unwrap().name.name, "c");
}

#[test]
fn a_cycle_of_owners_ends() {
    let mut namespace = Namespace::default();
    add(&mut namespace, "Deployment", Some(reference("apps/v1", "ReplicaSet")), selecting());
    add(&mut namespace, "ReplicaSet", Some(reference("apps/v1", "Deployment")), selecting());
    namespace.set_pod("p".into(), Some(pod("p", &[], json!({}))));
    let owner = WorkloadRef::new("apps/v1", "ReplicaSet", "web");
    assert_eq!(namespace.pods_of(namespace.topmost(&owner)).len(), 1);
}
