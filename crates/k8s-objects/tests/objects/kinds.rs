use core_types::*;
use k8s_objects::{Decoder, node_to_protobuf};

use crate::{node, object, sample};

#[test]
fn nodes() {
    let read = node(&sample("node-1"));
    assert_eq!(read.allocatable, Resources::new(3500, 15_000_000_000).with_pods(110).with("nvidia.com/gpu", 1));
    assert_eq!(read.annotations, [("note", "kept")].into());
    assert_eq!(
        read.conditions,
        NodeConditions { ready: true, changed: "2026-01-02T00:00:00Z".parse().unwrap(), suspended: true }
    );
    assert_eq!(Decoder::default().node_from_protobuf(&node_to_protobuf(&read)), Ok(read));

    let cut_off = node(
        "status: {capacity: {cpu: 2}, conditions: [{type: NetworkUnavailable, status: 'True'}, {type: Ready, status: 'True'}]}",
    );
    assert_eq!((cut_off.conditions.ready, cut_off.allocatable.cpu), (false, 2000));
}

#[test]
fn every_kind_is_read_under_its_own_key() {
    for kind in Kind::ALL {
        let key = object(kind, "metadata: {name: a}").key();
        assert_eq!((key.kind, &*key.name.name), (kind, "a"));
    }
}

#[test]
fn a_budget_allows_nothing_while_its_status_lags() {
    for (observed, allowed) in [(1, 0), (2, 3)] {
        let text = format!(
            "{{metadata: {{generation: 2}}, status: {{observedGeneration: {observed}, disruptionsAllowed: 3}}}}"
        );
        let Object::DisruptionBudget(budget) = object(Kind::PodDisruptionBudget, &text) else { panic!() };
        assert_eq!((budget.disruptions_allowed, budget.selector), (allowed, Selector::nothing()));
    }
}

#[test]
fn claims() {
    let text = "
        metadata:
          name: data
          annotations: {pv.kubernetes.io/bind-completed: 'yes', volume.beta.kubernetes.io/storage-class: old}
          ownerReferences: [{uid: pod, controller: true}]
        spec: {storageClassName: new, volumeName: pv, volumeMode: Block, accessModes: [ReadWriteOncePod], resources: {requests: {storage: 1Gi}}}";
    let expected = VolumeClaim {
        name: NamespacedName::new("default", "data"),
        owner_uid: Some("pod".into()),
        class: "old".into(),
        volume: Some("pv".into()),
        bind_completed: true,
        size: GIB,
        access_modes: vec![AccessMode::ReadWriteOncePod],
        block: true,
        ..VolumeClaim::default()
    };
    assert_eq!(object(Kind::PersistentVolumeClaim, text), Object::VolumeClaim(expected));
}

#[test]
fn in_tree_volumes_count_under_their_csi_drivers() {
    for (source, driver) in [
        ("csi: {driver: own, volumeHandle: id}", "own"),
        ("awsElasticBlockStore: {volumeID: id}", "ebs.csi.aws.com"),
        ("gcePersistentDisk: {pdName: id}", "pd.csi.storage.gke.io"),
        ("azureDisk: {diskName: name, diskURI: id}", "disk.csi.azure.com"),
    ] {
        let Object::PersistentVolume(volume) = object(Kind::PersistentVolume, &format!("spec: {{{source}}}")) else {
            panic!()
        };
        assert_eq!((volume.driver.as_deref(), &*volume.handle), (Some(driver), "id"));
    }
}

#[test]
fn where_storage_can_be_had() {
    let text = "{volumeBindingMode: WaitForFirstConsumer, allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a, b]}]}]}";
    let Object::StorageClass(class) = object(Kind::StorageClass, text) else { panic!() };
    assert_eq!((class.waits_for_consumer, class.allowed_topologies), (true, vec!["zone in (a,b)".parse().unwrap()]));

    let text = "spec: {drivers: [{name: limited, allocatable: {count: 25}}, {name: unlimited}]}";
    let Object::CsiNode(node) = object(Kind::CsiNode, text) else { panic!() };
    assert_eq!(node.volume_limits, [("limited".into(), 25)]);

    let Object::StorageCapacity(capacity) = object(Kind::CsiStorageCapacity, "{capacity: 9Gi, maximumVolumeSize: 2Gi}")
    else {
        panic!()
    };
    assert_eq!((capacity.largest_volume, capacity.topology), (Some(2 * GIB), Selector::nothing()));
}

#[cfg(feature = "k8s-openapi")]
#[test]
fn openapi_values_read_the_same() {
    use k8s_objects::ToModel;

    let value: k8s_openapi::api::core::v1::Pod = serde_json::from_value(serde_json::json!({
        "metadata": {"name": "a"}, "spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": "2"}}}]},
    }))
    .unwrap();
    assert_eq!(value.to_model(), Ok(crate::pod(&serde_json::to_string(&value).unwrap())));
    assert_eq!(k8s_objects::Workload::from_openapi(&value).unwrap().shape.requests.cpu, 2000);
}
