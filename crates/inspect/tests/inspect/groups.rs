use std::sync::Arc;

use core_types::well_known::{INSTANCE_TYPE_LABEL as TYPE, ZONE_LABEL as ZONE};
use core_types::{Cloud, GIB, GroupOptions, Node, Resources};
use inspect::infer_groups;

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
