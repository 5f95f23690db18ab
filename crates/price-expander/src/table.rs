//! Node prices that the operator supplies.

use std::collections::{BTreeMap, BTreeSet};

use core_types::{Name, Node, Price, well_known};
use serde::{Deserialize, Serialize};

/// The hourly prices of nodes, as `--prices` gives them.
///
/// ```yaml
/// groups:
///   reserved-workers: 0.061
/// instanceTypes:
///   m6i.large: 0.096
/// spotInstanceTypes:
///   m6i.large: 0.035
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PriceTable {
    /// By group id, or by the part of it before a `/`, which is the pool of an inferred group. These come first.
    pub groups: BTreeMap<Name, Price>,
    /// By instance type, for nodes that are not [spot](is_spot).
    pub instance_types: BTreeMap<Name, Price>,
    /// By instance type, for spot nodes.
    pub spot_instance_types: BTreeMap<Name, Price>,
}

impl PriceTable {
    /// Whether it holds no price.
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.instance_types.is_empty() && self.spot_instance_types.is_empty()
    }

    /// The price of `node`, which is a member or the template of `group`.
    ///
    /// A spot node never gets its type's on-demand price, which would make a dearer node look like a saving.
    pub fn price(&self, group: Option<&str>, node: &Node) -> Option<Price> {
        let by_type = if is_spot(node) { &self.spot_instance_types } else { &self.instance_types };
        group.and_then(|group| self.of_group(group)).or_else(|| by_type.get(instance_type(node)?).copied())
    }

    /// The price that [`groups`](Self::groups) gives the nodes of `group`.
    pub fn of_group(&self, group: &str) -> Option<Price> {
        keys(group).find_map(|key| self.groups.get(key)).copied()
    }

    /// The entries of [`groups`](Self::groups) that name none of these groups, and so may be misspelt.
    pub fn unknown_groups<'a>(&self, groups: impl IntoIterator<Item = &'a str>) -> Vec<&Name> {
        let known: BTreeSet<_> = groups.into_iter().flat_map(keys).collect();
        self.groups.keys().filter(|key| !known.contains(key.as_str())).collect()
    }
}

/// The entries that could price a group, the most specific first.
fn keys(group: &str) -> impl Iterator<Item = &str> {
    std::iter::once(group).chain(group.split_once('/').map(|(pool, _)| pool))
}

/// A node's machine type, by the stable label or else the older one.
pub fn instance_type(node: &Node) -> Option<&Name> {
    node.labels.get(well_known::INSTANCE_TYPE_LABEL).or_else(|| node.labels.get("beta.kubernetes.io/instance-type"))
}

/// The labels that mark a machine which the cloud may take back. Clouds differ in the values' case.
const SPOT_LABELS: &[(&str, &[&str])] = &[
    ("autoscaler.internal/spot", &["true"]),
    ("cloud.google.com/gke-preemptible", &["true"]),
    ("cloud.google.com/gke-provisioning", &["spot", "preemptible"]),
    ("cloud.google.com/gke-spot", &["true"]),
    ("cluster.x-k8s.io/interruptible", &["", "true"]),
    ("eks.amazonaws.com/capacityType", &["spot"]),
    ("karpenter.sh/capacity-type", &["spot"]),
    ("kubernetes.azure.com/priority", &["spot"]),
    ("kubernetes.azure.com/scalesetpriority", &["spot"]),
    ("node-role.kubernetes.io/spot-worker", &["true"]),
    ("node.kubernetes.io/lifecycle", &["spot"]),
];

/// Whether a provider, or the capacity-type label of EKS, GKE, AKS, kOps, Cluster API or Karpenter, calls `node` spot.
pub fn is_spot(node: &Node) -> bool {
    SPOT_LABELS.iter().any(|(key, values)| {
        node.labels.get(key).is_some_and(|found| values.iter().any(|value| found.eq_ignore_ascii_case(value)))
    })
}
