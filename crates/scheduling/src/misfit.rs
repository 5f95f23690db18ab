use std::fmt;

use core_types::well_known::HOSTNAME_LABEL;
use core_types::{Name, Taint};
use serde::{Deserialize, Serialize};

/// What is wrong with a claim, so that its pod can run nowhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ClaimFault {
    /// It does not exist.
    Missing,
    /// Its volume does not exist.
    Lost,
    /// It is being deleted.
    Deleting,
    /// It is an ephemeral volume's, but belongs to another pod.
    NotOwned,
    /// It is not bound, and does not wait for a pod.
    Unbound,
    /// It is `ReadWriteOncePod`, and another pod has it.
    InUse,
}

/// Why a pod does not fit a node: the verdict of the first filter that refuses it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Misfit {
    /// The snapshot has no such node.
    UnknownNode,
    /// The pod cannot be simulated, for this reason.
    Unsupported(Name),
    /// The named claim is of no use on any node.
    Claim(Name, ClaimFault),
    /// The node is cordoned.
    Cordoned,
    /// The pod does not tolerate this taint.
    Taint(Taint),
    /// The node fails the node selector or the required node affinity.
    NodeAffinity,
    /// A host port is taken.
    Ports,
    /// The node has too little of these resources, among which `pods` may be.
    Insufficient(Vec<Name>),
    /// Another pod there has the same inline disk.
    DiskConflict,
    /// The node can attach no more volumes.
    VolumeLimit,
    /// A bound volume is out of the node's reach.
    VolumeAffinity,
    /// No volume exists or can be made there for a claim that waits.
    NoVolume,
    /// The storage that the node reaches is too small for a claim that waits.
    NoStorage,
    /// A bound volume is labelled with another zone or region.
    VolumeZone,
    /// The node lacks this topology label, which a spread constraint needs.
    SpreadLabel(Name),
    /// The pods would be too uneven over this topology label.
    Spread(Name),
    /// The pods that it must be near, by this topology label, are not.
    Affinity(Name),
    /// A pod that it avoids is near, by this topology label.
    AntiAffinity(Name),
    /// A pod that avoids it is near, by this topology label.
    Repelled(Name),
}

impl Misfit {
    /// The reasons in kube-scheduler's words. Only a lack of resources has more than one.
    pub fn reasons(&self) -> Vec<String> {
        let reason = match self {
            Self::Insufficient(resources) => return resources.iter().map(shortage).collect(),
            Self::Unsupported(why) => &format!("pod cannot be simulated: {why}"),
            Self::Claim(claim, fault) => &fault.describe(claim),
            Self::Taint(taint) => &format!("node(s) had untolerated taint {{{}: {}}}", taint.key, taint.value),
            Self::UnknownNode => "node not found",
            Self::Cordoned => "node(s) were unschedulable",
            Self::NodeAffinity => "node(s) didn't match Pod's node affinity/selector",
            Self::Ports => "node(s) didn't have free ports for the requested pod ports",
            Self::DiskConflict => "node(s) had no available disk",
            Self::VolumeLimit => "node(s) exceed max volume count",
            Self::VolumeAffinity => "node(s) didn't match PersistentVolume's node affinity",
            Self::NoVolume => "node(s) didn't find available persistent volumes to bind",
            Self::NoStorage => "node(s) did not have enough free storage",
            Self::VolumeZone => "node(s) had no available volume zone",
            Self::SpreadLabel(_) => "node(s) didn't match pod topology spread constraints (missing required label)",
            Self::Spread(_) => "node(s) didn't match pod topology spread constraints",
            Self::Affinity(_) => "node(s) didn't match pod affinity rules",
            Self::AntiAffinity(_) => "node(s) didn't match pod anti-affinity rules",
            Self::Repelled(_) => "node(s) didn't satisfy existing pods anti-affinity rules",
        };
        vec![reason.to_owned()]
    }

    /// Whether the cause is where other pods are, so that placing more of them may change the verdict.
    pub fn depends_on_neighbours(&self) -> bool {
        matches!(self, Self::Spread(_) | Self::Affinity(_))
    }

    /// Whether the cause is a domain wider than one node, such as a zone, so that all nodes in it refuse the pod.
    pub fn is_domain_wide(&self) -> bool {
        match self {
            Self::SpreadLabel(key)
            | Self::Spread(key)
            | Self::Affinity(key)
            | Self::AntiAffinity(key)
            | Self::Repelled(key) => key != HOSTNAME_LABEL,
            _ => false,
        }
    }
}

fn shortage(resource: &Name) -> String {
    if resource == "pods" { "Too many pods".into() } else { format!("Insufficient {resource}") }
}

impl ClaimFault {
    fn describe(self, claim: &str) -> String {
        match self {
            Self::Missing => format!("persistentvolumeclaim {claim:?} not found"),
            Self::Lost => format!("persistentvolumeclaim {claim:?} bound to non-existent persistentvolume"),
            Self::Deleting => format!("persistentvolumeclaim {claim:?} is being deleted"),
            Self::NotOwned => format!("PVC {claim} was not created for the pod (pod is not owner)"),
            Self::Unbound => "pod has unbound immediate PersistentVolumeClaims".into(),
            Self::InUse => "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode \
                            already in-use by another pod"
                .into(),
        }
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reasons().join(", "))
    }
}

impl std::error::Error for Misfit {}
