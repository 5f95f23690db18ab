use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use core_types::{Cloud, GIB, GroupOptions, Name, Node, NodeGroup, well_known};
use itertools::Itertools;
use price_expander::{instance_type, is_spot};

use super::{UNBOUNDED, enrol};

/// The labels that name a node's pool, the most telling first. Cluster API sets the last as an annotation.
const POOL_KEYS: [&str; 12] = [
    "karpenter.sh/nodepool",
    "karpenter.sh/provisioner-name",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
    "cluster.x-k8s.io/deployment-name",
    "cluster.x-k8s.io/pool-name",
    "cluster.x-k8s.io/set-name",
    "cluster.x-k8s.io/owner-name",
];

/// Labels that clouds give to each zone or pool, and that so do not make two groups unlike.
const INCIDENTAL_LABELS: [&str; 4] = [
    "topology.ebs.csi.aws.com/zone",
    "topology.k8s.aws/zone-id",
    "topology.gke.io/zone",
    "topology.disk.csi.azure.com/zone",
];

/// Groups worked out from nodes alone.
#[derive(Clone, Debug, Default)]
pub struct InferredGroups {
    /// The groups, each from 0 to [`UNBOUNDED`] nodes.
    pub cloud: Cloud,
    /// What was assumed, in sentences.
    pub assumptions: Vec<String>,
}

/// Sorts nodes into groups by their node-pool labels, or else by instance type and zone.
///
/// A group's nodes must be alike, so a pool of several instance types, capacity types or zones becomes several groups,
/// such as `general/m6i.large/eu-west-1a`. Control-plane and virtual nodes are in no group.
pub fn infer_groups<'a>(nodes: impl IntoIterator<Item = &'a Arc<Node>>, options: &GroupOptions) -> InferredGroups {
    let (workers, others): (Vec<_>, Vec<_>) = nodes.into_iter().partition(|node| is_worker(node));
    let mut inferred = InferredGroups { cloud: Cloud::default(), assumptions: assumptions(&workers, others.len()) };
    for (id, nodes) in members(&workers) {
        enrol(&mut inferred.cloud, NodeGroup { options: options.clone(), ..NodeGroup::new(id, 0, UNBOUNDED) }, &nodes);
    }
    inferred.cloud.balancing_ignored_labels = POOL_KEYS.into_iter().chain(INCIDENTAL_LABELS).map(Name::from).collect();
    inferred
}

fn is_worker(node: &Node) -> bool {
    let labels = &node.labels;
    !(labels.contains("node-role.kubernetes.io/control-plane")
        || labels.contains("node-role.kubernetes.io/master")
        || labels.has("eks.amazonaws.com/compute-type", "fargate")
        || labels.has("type", "virtual-kubelet"))
}

/// The key that names the node's pool, and that name.
pub(super) fn pool(node: &Node) -> Option<(&'static str, &Name)> {
    let value = |key| node.labels.get(key).or_else(|| node.annotations.get(key)).filter(|value| !value.is_empty());
    POOL_KEYS.into_iter().find_map(|key| Some((key, value(key)?)))
}

/// A node's machine, its capacity type and its zone.
fn traits(node: &Node) -> [String; 3] {
    let size = || format!("{}cpu-{:.0}gi", node.capacity.cpu as f64 / 1000.0, node.capacity.memory as f64 / GIB as f64);
    let zone =
        node.labels.get(well_known::ZONE_LABEL).or_else(|| node.labels.get("failure-domain.beta.kubernetes.io/zone"));
    [
        instance_type(node).map_or_else(size, Name::to_string),
        if is_spot(node) { "spot".into() } else { String::new() },
        zone.map(Name::to_string).unwrap_or_default(),
    ]
}

fn members<'a>(nodes: &[&'a Arc<Node>]) -> BTreeMap<String, Vec<&'a Arc<Node>>> {
    let mut pools: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for node in nodes {
        pools.entry(pool(node).map(|(_, name)| name.as_str())).or_default().push((*node, traits(node)));
    }
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (pool, nodes) in pools {
        // An id has only the parts that tell the pool's groups apart.
        let tells = [0, 1, 2].map(|part| pool.is_none() || !nodes.iter().map(|(_, traits)| &traits[part]).all_equal());
        for (node, traits) in nodes {
            let parts = traits.iter().zip(tells).filter(|(part, tells)| *tells && !part.is_empty());
            groups
                .entry(pool.into_iter().chain(parts.map(|(part, _)| part.as_str())).join("/"))
                .or_default()
                .push(node);
        }
    }
    groups
}

fn assumptions(workers: &[&Arc<Node>], others: usize) -> Vec<String> {
    let keys: BTreeSet<_> = workers.iter().map(|node| pool(node).map(|(key, _)| key)).collect();
    let mut assumptions = Vec::new();
    if !keys.is_empty() {
        let basis = keys.iter().rev().map(|key| key.unwrap_or("instance type and zone")).join(", or else ");
        assumptions.push(format!("Groups were inferred from {basis}, with no minimum or maximum."));
    }
    if others > 0 {
        assumptions.push(format!("Control-plane and virtual nodes ({others}) are in no group."));
    }
    assumptions
}
