//! Questions about one pod that a decision does not stop to answer.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use core_types::{BlockingReason, Pod, Timestamp};
use itertools::Itertools;
use scale_down_processors::{Drain, DrainContext};

use crate::{Cluster, Planner};

/// What the nodes that exist say to a pod. It displays as the scheduler's own message does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeTrial {
    /// How many were tried.
    pub tried: usize,
    /// How many of them would take it.
    pub available: usize,
    /// How many refuse it for each reason.
    pub refusals: BTreeMap<String, usize>,
}

impl fmt::Display for NodeTrial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let refusals = self.refusals.iter().map(|(reason, nodes)| format!("{nodes} {reason}")).join(", ");
        let colon = if refusals.is_empty() { "" } else { ": " };
        write!(f, "{}/{} nodes are available{colon}{refusals}", self.available, self.tried)
    }
}

impl Cluster {
    /// Tries `pod` on every node but its own, as if it had left that. The cluster is left as it was.
    pub fn try_other_nodes(&mut self, pod: &Arc<Pod>) -> NodeTrial {
        let mut fork = self.snapshot.fork();
        if let Some(node) = &pod.node {
            fork.remove_pod(pod, node);
        }
        let mut trial = NodeTrial::default();
        for node in self.inventory.nodes.keys().filter(|node| Some(*node) != pod.node.as_ref()) {
            trial.tried += 1;
            match fork.check(pod, node) {
                Ok(()) => trial.available += 1,
                Err(misfit) => {
                    misfit.reasons().into_iter().for_each(|why| *trial.refusals.entry(why).or_default() += 1)
                }
            }
        }
        trial
    }
}

impl Planner {
    /// What the drainability rules and the budgets, with nothing else evicted, say of `pod` alone.
    pub fn try_eviction(&self, cluster: &Cluster, pod: &Arc<Pod>, now: Timestamp) -> Result<Drain, BlockingReason> {
        let context = DrainContext {
            now,
            settings: &self.settings.scale_down.drain,
            controllers: &cluster.inventory.controllers,
            budgets: &cluster.inventory.budgets.ledger(),
        };
        self.processors.drainability.drain([pod], &context).map_err(|blocking| blocking.reason)
    }
}
