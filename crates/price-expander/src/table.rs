//! Node prices that the operator supplies.

use std::collections::BTreeMap;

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
    /// By group id. These come before the others.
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
        group.and_then(|group| self.groups.get(group)).or_else(|| by_type.get(instance_type(node)?)).copied()
    }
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
