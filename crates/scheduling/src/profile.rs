use std::collections::BTreeSet;

use core_types::{Name, Resources};
use serde::{Deserialize, Serialize};

/// A filter of kube-scheduler. They run in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Filter {
    NodeUnschedulable,
    /// Never refuses here, as a pod is always judged as if it had no node yet.
    NodeName,
    TaintToleration,
    NodeAffinity,
    NodePorts,
    NodeResourcesFit,
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeBinding,
    VolumeZone,
    PodTopologySpread,
    InterPodAffinity,
}

impl Filter {
    /// Every filter.
    pub const ALL: [Self; 12] = [
        Self::NodeUnschedulable,
        Self::NodeName,
        Self::TaintToleration,
        Self::NodeAffinity,
        Self::NodePorts,
        Self::NodeResourcesFit,
        Self::VolumeRestrictions,
        Self::NodeVolumeLimits,
        Self::VolumeBinding,
        Self::VolumeZone,
        Self::PodTopologySpread,
        Self::InterPodAffinity,
    ];

    /// The filter of the plug-in that a scheduler configuration calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|filter| format!("{filter:?}") == name)
    }
}

/// Which nodes `NodeResourcesFit` prefers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ScoringStrategy {
    /// The emptiest.
    #[default]
    LeastAllocated,
    /// The fullest.
    MostAllocated,
    /// By a line through points of utilisation (0 to 100, ascending) and score (0 to 10).
    RequestedToCapacityRatio(Vec<(i64, i64)>),
}

/// The `scoringStrategy` of `NodeResourcesFit`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResourceScoring {
    /// How one resource is scored.
    pub strategy: ScoringStrategy,
    /// The resources scored, with their weights.
    pub resources: Vec<(Name, i64)>,
}

impl Default for ResourceScoring {
    fn default() -> Self {
        Self { strategy: ScoringStrategy::default(), resources: vec![("cpu".into(), 1), ("memory".into(), 1)] }
    }
}

/// How the scheduler is configured. The default is kube-scheduler's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    /// The filters that do not run.
    pub disabled: BTreeSet<Filter>,
    /// The plug-ins that give no score.
    pub unscored: BTreeSet<Filter>,
    /// Extended resources that `NodeResourcesFit` does not check.
    pub ignored_resources: Vec<Name>,
    /// The same by prefix: `example.com` stands for `example.com/fpga`.
    pub ignored_resource_groups: Vec<Name>,
    /// How `NodeResourcesFit` scores.
    pub scoring: ResourceScoring,
}

impl Profile {
    /// Whether `filter` runs.
    pub fn runs(&self, filter: Filter) -> bool {
        !self.disabled.contains(&filter)
    }

    /// Whether the plug-in of `filter` scores nodes, if it is one that can.
    pub fn scores(&self, filter: Filter) -> bool {
        !self.unscored.contains(&filter)
    }

    /// Whether a request for `resource` may exceed what a node has. Only extended resources can be ignored.
    pub(crate) fn ignores(&self, resource: &str) -> bool {
        resource.split_once('/').is_some_and(|(group, _)| {
            !group.ends_with("kubernetes.io")
                && (self.ignored_resources.iter().any(|ignored| ignored == resource)
                    || self.ignored_resource_groups.iter().any(|ignored| ignored == group))
        })
    }

    /// The part of `requests` that a node must have room for; nothing, not even a pod slot, if room is not checked.
    pub fn checked(&self, requests: &Resources) -> Option<Resources> {
        self.runs(Filter::NodeResourcesFit).then(|| {
            let mut checked = requests.clone();
            for (name, _) in requests.others().iter().filter(|(name, _)| self.ignores(name)) {
                checked.set(name, 0);
            }
            checked
        })
    }
}
