use std::time::Duration;

use core_types::NodeGroup;

/// How much of something is allowed. The stricter of two is the smaller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cap<T> {
    /// None at all.
    Nothing,
    /// Up to and including this much.
    AtMost(T),
    /// Any amount.
    Unlimited,
}

impl<T: Default + PartialEq> Cap<T> {
    /// The cap that a flag sets, where zero means no limit.
    pub fn from_flag(value: T) -> Self {
        if value == T::default() { Self::Unlimited } else { Self::AtMost(value) }
    }

    /// The cap when this much is left, where zero means nothing.
    pub fn remaining(value: T) -> Self {
        if value == T::default() { Self::Nothing } else { Self::AtMost(value) }
    }
}

/// What an estimate is made for.
#[derive(Clone, Copy, Debug)]
pub struct EstimationContext<'a> {
    /// The group that would grow.
    pub group: &'a NodeGroup,
    /// The other groups that the increase may be shared with.
    pub similar_groups: &'a [&'a NodeGroup],
    /// How many nodes the cluster has, upcoming and unmanaged ones included.
    pub cluster_size: u32,
    /// How many it may have.
    pub max_cluster_size: Option<u32>,
}

impl<'a> EstimationContext<'a> {
    /// For `group` alone, in a cluster without a size limit.
    pub fn new(group: &'a NodeGroup) -> Self {
        Self { group, similar_groups: &[], cluster_size: 0, max_cluster_size: None }
    }
}

/// One bound on an estimate.
pub trait Threshold: Send {
    /// What a [`LimitHit`](crate::LimitHit) calls it.
    fn name(&self) -> &str;

    /// How many nodes the estimate may add.
    fn node_limit(&self, _context: &EstimationContext) -> Cap<u32> {
        Cap::Unlimited
    }

    /// For how long it may go on adding them.
    fn duration_limit(&self, _context: &EstimationContext) -> Cap<Duration> {
        Cap::Unlimited
    }
}

/// The same bounds for every estimate. The defaults are those of the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StaticThreshold {
    /// `--max-nodes-per-scaleup`
    pub nodes: Cap<u32>,
    /// `--max-nodegroup-binpacking-duration`
    pub duration: Cap<Duration>,
}

impl Default for StaticThreshold {
    fn default() -> Self {
        Self { nodes: Cap::AtMost(1000), duration: Cap::AtMost(Duration::from_secs(10)) }
    }
}

impl Threshold for StaticThreshold {
    fn name(&self) -> &str {
        "the limit per scale-up"
    }

    fn node_limit(&self, _: &EstimationContext) -> Cap<u32> {
        self.nodes
    }

    fn duration_limit(&self, _: &EstimationContext) -> Cap<Duration> {
        self.duration
    }
}

/// Allows the nodes that the cluster still has room for.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClusterCapacityThreshold;

impl Threshold for ClusterCapacityThreshold {
    fn name(&self) -> &str {
        "the cluster's maximum size"
    }

    fn node_limit(&self, context: &EstimationContext) -> Cap<u32> {
        context.max_cluster_size.map_or(Cap::Unlimited, |max| Cap::remaining(max.saturating_sub(context.cluster_size)))
    }
}

/// Allows the nodes that the group and those similar to it still have room for.
#[derive(Clone, Copy, Debug, Default)]
pub struct SimilarGroupsThreshold;

impl Threshold for SimilarGroupsThreshold {
    fn name(&self) -> &str {
        "the group's maximum size"
    }

    fn node_limit(&self, context: &EstimationContext) -> Cap<u32> {
        let others = context.similar_groups.iter().filter(|other| other.id != context.group.id);
        Cap::remaining(others.map(|other| other.headroom()).fold(context.group.headroom(), u32::saturating_add))
    }
}
