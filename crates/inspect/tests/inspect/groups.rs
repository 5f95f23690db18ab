use std::sync::Arc;

use core_types::well_known::{INSTANCE_TYPE_LABEL as TYPE, ZONE_LABEL as ZONE};
use core_types::{Cloud, GIB, GroupOptions, Node, Resources};
use inspect::{InputError, UNBOUNDED, infer_groups, read_groups};

use crate::file;

fn nodes(labels: &[&[(&str, &str)]]) -> Vec<Arc<Node>> {
    let node = |(i, labels): (usize, &&[(&str, &str)])| Node {
        labels: labels.iter().copied().collect(),
        ..Node::new(format!("n{i}"), Resources::new(4000, 16 * GIB - 1000))
    };
    labels.iter().enumerate().map(node).map(Arc::new).collect()
}

fn sizes(cloud: &Cloud) -> Vec<(&str, u32)> {
    cloud.groups.iter().map(|group| (&*group.id, group.target)).collect()
}

#[test]
fn each_platforms_pool_label_names_the_group() {
    for key in [
        "eks.amazonaws.com/nodegroup",
        "cloud.google.com/gke-nodepool",
        "kubernetes.azure.com/agentpool",
        "kops.k8s.io/instancegroup",
        "cluster.x-k8s.io/deployment-name",
        "karpenter.sh/nodepool",
    ] {
        let inferred = infer_groups(&nodes(&[&[(key, "a")], &[(key, "b")], &[(key, "a")]]), &GroupOptions::default());
        assert_eq!(sizes(&inferred.cloud), [("a", 2), ("b", 1)]);
        assert_eq!(inferred.assumptions, [format!("Groups were inferred from {key}, with no minimum or maximum.")]);
    }
    let annotated = Arc::new(Node { annotations: [("cluster.x-k8s.io/owner-name", "md-0")].into(), ..Node::default() });
    assert_eq!(sizes(&infer_groups([&annotated], &GroupOptions::default()).cloud), [("md-0", 1)]);
}

#[test]
fn unlike_nodes_are_told_apart_and_the_control_plane_is_left_out() {
    let (mixed, spread) = (("karpenter.sh/nodepool", "mixed"), ("agentpool", "spread"));
    let nodes = nodes(&[
        &[mixed, (TYPE, "large"), (ZONE, "a")],
        &[mixed, (TYPE, "small"), (ZONE, "a"), ("karpenter.sh/capacity-type", "spot")],
        &[spread, (TYPE, "large"), (ZONE, "a")],
        &[spread, (TYPE, "large"), (ZONE, "b")],
        &[(TYPE, "large"), (ZONE, "a")],
        &[],
        &[("node-role.kubernetes.io/control-plane", "")],
    ]);
    let inferred = infer_groups(&nodes, &GroupOptions::default());
    let ids = ["4cpu-16gi", "large/a", "mixed/large", "mixed/small/spot", "spread/a", "spread/b"];
    assert_eq!(sizes(&inferred.cloud), ids.map(|id| (id, 1)));
    assert_eq!(inferred.assumptions[1], "Control-plane and virtual nodes (1) are in no group.");
}

fn from_file(text: &str) -> Result<Cloud, InputError> {
    let (pool, team) = (("agentpool", "general"), ("team", "data"));
    let nodes = nodes(&[&[pool, (ZONE, "a")], &[pool, (ZONE, "b")], &[team], &[]]);
    read_groups(file(text).path(), &nodes, &GroupOptions::default())
}

#[test]
fn a_file_names_groups_by_pool_or_labels_and_describes_empty_ones() {
    let cloud = from_file(
        "groups:
- {name: general, min: 1, max: 9, price: 0.2}
- {name: data, nodeSelector: {team: data}}
- name: gpu
  nodeSelector: {gpu: true}
  template:
    allocatable: {cpu: 7.5, memory: 30Gi, nvidia.com/gpu: 1}
    zone: b
    taints: [{key: gpu, effect: NoSchedule}]
",
    )
    .unwrap();
    assert_eq!(sizes(&cloud), [("general", 2), ("data", 1), ("gpu", 0)]);
    let [general, data, gpu] = &cloud.groups[..] else { unreachable!() };
    assert_eq!((general.min, general.max, general.price.unwrap().hourly(), data.max), (1, 9, 0.2, UNBOUNDED));
    let node = &gpu.template.as_ref().unwrap().node;
    assert_eq!(node.allocatable, Resources::new(7500, 30 * GIB).with_pods(110).with("nvidia.com/gpu", 1));
    assert!(node.labels.has("gpu", "true") && node.labels.has(ZONE, "b") && node.taint("gpu").is_some());
}

#[test]
fn a_mistake_in_a_group_gets_its_line() {
    for (group, cause) in [
        ("{name: general}", "same name"),
        ("{name: general/a}", "the node n0 is already in the group general"),
        ("{name: generel}", "no node belongs to it"),
        ("{name: 4cpu-16gi, min: 3, max: 2}", "min of 3 is above its max of 2"),
        ("{name: new, template: {allocatable: {cpus: 4, memory: 1Gi}}}", "needs allocatable cpu and memory"),
        ("{name: new, template: {allocatable: {cpu: four}}}", "four"),
        ("{name: new, maximum: 3}", "maximum"),
    ] {
        let error = from_file(&format!("groups:\n- name: general\n- {group}\n")).unwrap_err();
        assert!(error.line == Some(3) && error.cause.contains(cause), "{error}");
    }
}
