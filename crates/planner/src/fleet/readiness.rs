//! When a node counts as ready, and when too many do not.

use std::collections::BTreeMap;

use core_types::{Name, Node, Taint, well_known};

use super::{Fleet, Member, NodeState};
use crate::{HealthSettings, NodeCounts, NodeSettings};

const STARTUP_PREFIXES: [&str; 2] =
    ["startup-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/"];
const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
const STATUS_PREFIX: &str = "status-taint.cluster-autoscaler.kubernetes.io/";
/// Taints that tell of one node's condition, and not of its kind.
const CONDITION_TAINTS: [&str; 13] = [
    well_known::DELETION_TAINT,
    well_known::CANDIDATE_TAINT,
    well_known::UNSCHEDULABLE_TAINT,
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/pid-pressure",
    UNINITIALIZED_TAINT,
    "node.cloudprovider.kubernetes.io/shutdown",
    "cloud.google.com/impending-node-termination",
    "NodeWithImpairedVolumes",
];

/// Knows the resources that appear on a node some time after it registers, and that `--gpu-total` limits.
pub trait CustomResourcesProcessor: Send {
    /// Whether `node` has all that it should. Until then it counts as not ready.
    fn is_complete(&self, node: &Node, gpu_label: &str) -> bool;

    /// The limited kind of device that `node` has, and how many.
    fn devices<'n>(&self, node: &'n Node, gpu_label: &str) -> Option<(&'n Name, i64)>;
}

/// Expects GPUs on nodes with the provider's GPU label, whose value is their kind.
#[derive(Clone, Copy, Debug, Default)]
pub struct GpuProcessor;

impl CustomResourcesProcessor for GpuProcessor {
    fn is_complete(&self, node: &Node, gpu_label: &str) -> bool {
        !node.labels.contains(gpu_label) || node.allocatable_gpus().is_some()
    }

    fn devices<'n>(&self, node: &'n Node, gpu_label: &str) -> Option<(&'n Name, i64)> {
        Some((node.labels.get(gpu_label)?, node.allocatable_gpus()?.1))
    }
}

impl NodeSettings {
    /// Whether the taint says that its node is still starting.
    pub fn is_startup_taint(&self, key: &Name) -> bool {
        let mut prefixes = self.startup_taint_prefixes.iter().map(Name::as_str).chain(STARTUP_PREFIXES);
        self.startup_taints.contains(key) || prefixes.any(|prefix| key.starts_with(prefix))
    }

    /// Whether the taint tells of its node's status.
    pub fn is_status_taint(&self, key: &Name) -> bool {
        self.status_taints.contains(key) || key.starts_with(STATUS_PREFIX)
    }

    /// Whether a new node of the same group would not have the taint for long.
    pub fn is_transient_taint(&self, key: &Name) -> bool {
        CONDITION_TAINTS.contains(&key.as_str()) || self.is_startup_taint(key) || self.is_status_taint(key)
    }
}

/// Whether a young node's taint is one that nobody has declared, and that `reference` suggests will go.
pub(super) fn is_passing(taint: &Taint, reference: &Node, settings: &NodeSettings) -> bool {
    taint.repels()
        && reference.taint(&taint.key).is_none()
        && (taint.key == UNINITIALIZED_TAINT || !settings.is_transient_taint(&taint.key))
}

/// A young node as it will be once it has warmed up.
pub(crate) fn without_passing_taints(node: &Node, reference: &Node, settings: &NodeSettings) -> Node {
    let mut node = node.clone();
    node.taints.retain(|taint| !is_passing(taint, reference, settings));
    node
}

impl HealthSettings {
    /// Whether so few of the nodes are unready that it is not an outage.
    pub(crate) fn tolerates(&self, unready: u32, of: u32) -> bool {
        unready <= self.ok_unready_count || f64::from(unready) * 100.0 <= self.max_unready_percentage * f64::from(of)
    }

    pub(super) fn tolerates_group(&self, counts: &NodeCounts) -> bool {
        self.tolerates(counts.unready, counts.registered() - counts.being_deleted)
    }
}

/// The zones in which so many nodes are unready that the nodes themselves are hardly to blame.
pub(crate) struct Outages<'f>(Vec<&'f Name>);

impl<'f> Outages<'f> {
    pub(crate) fn find(fleet: &'f Fleet, settings: &HealthSettings) -> Self {
        if fleet.counts.unready <= settings.ok_unready_count {
            return Self(Vec::new());
        }
        let mut zones: BTreeMap<&Name, (u32, u32)> = BTreeMap::new();
        for member in fleet.members.iter().filter(|member| member.state != NodeState::BeingDeleted) {
            if let Some(zone) = member.node.labels.get(well_known::ZONE_LABEL) {
                let (unready, all) = zones.entry(zone).or_default();
                *unready += u32::from(member.state == NodeState::Unready);
                *all += 1;
            }
        }
        zones.retain(|_, (unready, all)| !settings.tolerates(*unready, *all));
        Self(zones.into_keys().collect())
    }

    pub(crate) fn covers(&self, member: &Member) -> bool {
        member.node.labels.get(well_known::ZONE_LABEL).is_some_and(|zone| self.0.contains(&zone))
    }
}
