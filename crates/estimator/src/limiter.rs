use std::sync::Arc;
use std::time::Duration;

use core_types::{Name, PodGroup, format_duration};
use serde::{Deserialize, Serialize};

use crate::{Cap, ClusterCapacityThreshold, EstimationContext, SimilarGroupsThreshold, StaticThreshold, Threshold};

/// Tells the time since any fixed moment. One that stands still lets no time limit pass.
pub type Clock = Arc<dyn Fn() -> Duration + Send + Sync>;

/// Why an estimate may add no further node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum LimitHit {
    /// It has as many nodes as it may.
    #[error("{threshold} allows {nodes} more node(s)")]
    Nodes {
        /// The name of the strictest threshold.
        threshold: Name,
        /// What that allows.
        nodes: u32,
    },
    /// Its time is up.
    #[error("{threshold} allows {} for an estimate", format_duration(*duration))]
    Time {
        /// The name of the strictest threshold.
        threshold: Name,
        /// What that allows.
        duration: Duration,
    },
}

/// Keeps estimates from running on for too many nodes or too long.
pub trait EstimationLimiter: Send {
    /// Starts an estimation, which ends when the result is dropped. Only that result can permit a node, so none is
    /// permitted before the start or after the end.
    fn start_estimation(&mut self, pods: &[PodGroup], context: &EstimationContext) -> Box<dyn Estimation + '_>;
}

/// An estimation under way.
pub trait Estimation {
    /// Asks for one more node, and counts it if granted.
    fn permission_to_add_node(&mut self) -> Result<(), LimitHit>;
}

/// Limits each estimation by the strictest of its thresholds, asked afresh at the start.
pub struct ThresholdLimiter {
    thresholds: Vec<Box<dyn Threshold>>,
    clock: Clock,
}

impl ThresholdLimiter {
    /// With exactly these thresholds.
    pub fn new(thresholds: Vec<Box<dyn Threshold>>, clock: Clock) -> Self {
        Self { thresholds, clock }
    }

    /// With `fixed`, and the room left in the cluster and in the groups.
    pub fn standard(fixed: StaticThreshold, clock: Clock) -> Self {
        Self::new(vec![Box::new(SimilarGroupsThreshold), Box::new(ClusterCapacityThreshold), Box::new(fixed)], clock)
    }

    /// The strictest node limit, and the name of the first threshold that sets it.
    pub fn node_limit(&self, context: &EstimationContext) -> (Cap<u32>, &str) {
        self.strictest(|threshold| threshold.node_limit(context))
    }

    /// The strictest time limit, and the name of the first threshold that sets it.
    pub fn duration_limit(&self, context: &EstimationContext) -> (Cap<Duration>, &str) {
        self.strictest(|threshold| threshold.duration_limit(context))
    }

    fn strictest<T: Copy + Ord>(&self, limit: impl Fn(&dyn Threshold) -> Cap<T>) -> (Cap<T>, &str) {
        let limits = self.thresholds.iter().map(|threshold| (limit(threshold.as_ref()), threshold.name()));
        limits.min_by_key(|(cap, _)| *cap).unwrap_or((Cap::Unlimited, ""))
    }
}

impl EstimationLimiter for ThresholdLimiter {
    fn start_estimation(&mut self, _: &[PodGroup], context: &EstimationContext) -> Box<dyn Estimation + '_> {
        Box::new(Running {
            clock: &self.clock,
            started: (self.clock)(),
            granted: 0,
            nodes: self.node_limit(context),
            duration: self.duration_limit(context),
        })
    }
}

struct Running<'a> {
    clock: &'a Clock,
    started: Duration,
    granted: u32,
    nodes: (Cap<u32>, &'a str),
    duration: (Cap<Duration>, &'a str),
}

impl Estimation for Running<'_> {
    fn permission_to_add_node(&mut self) -> Result<(), LimitHit> {
        let wanted = self.granted.saturating_add(1);
        if Cap::AtMost(wanted) > self.nodes.0 {
            return Err(LimitHit::Nodes { threshold: self.nodes.1.into(), nodes: self.granted });
        }
        if Cap::AtMost((self.clock)().saturating_sub(self.started)) > self.duration.0 {
            let duration = if let Cap::AtMost(duration) = self.duration.0 { duration } else { Duration::ZERO };
            return Err(LimitHit::Time { threshold: self.duration.1.into(), duration });
        }
        self.granted = wanted;
        Ok(())
    }
}
