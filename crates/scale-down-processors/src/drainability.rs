//! Whether a node's pods may be evicted.

use std::sync::Arc;
use std::time::Duration;

use core_types::{BlockingPod, BlockingReason, Controllers, NamespacedName, Pod, Timestamp};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::{BudgetLedger, rules};

/// Which pods keep their nodes. The defaults are those of the flags.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DrainSettings {
    /// Pods in `kube-system` that have no disruption budget do, until they are older than `system_pod_timeout`.
    pub skip_nodes_with_system_pods: bool,
    /// Pods with data on the node's disk do.
    pub skip_nodes_with_local_storage: bool,
    /// Pods do whose controller is of an unknown kind, is missing, or has fewer than `min_replica_count` replicas.
    pub skip_nodes_with_custom_controller_pods: bool,
    /// The replicas that a ReplicaSet or ReplicationController must want for its pods to be evicted.
    pub min_replica_count: u32,
    /// The age up to which a system pod keeps its node.
    pub system_pod_timeout: Duration,
}

impl Default for DrainSettings {
    fn default() -> Self {
        Self {
            skip_nodes_with_system_pods: true,
            skip_nodes_with_local_storage: true,
            skip_nodes_with_custom_controller_pods: true,
            min_replica_count: 0,
            system_pod_timeout: Duration::from_hours(1),
        }
    }
}

/// What a [`DrainabilityRule`] may read besides the pod.
#[derive(Clone, Copy, Debug)]
pub struct DrainContext<'a> {
    /// The time.
    pub now: Timestamp,
    /// The operator's choices.
    pub settings: &'a DrainSettings,
    /// The controllers that exist.
    pub controllers: &'a Controllers,
    /// What is left of the disruption budgets.
    pub budgets: &'a BudgetLedger<'a>,
}

/// What becomes of a pod if its node is removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Drainability {
    /// It is neither evicted nor waited for.
    Skip,
    /// It may be evicted. Unless it belongs to a DaemonSet, it needs room elsewhere and its budget's consent.
    Allow,
    /// It needs no room elsewhere, but the node stays until it has ended.
    AwaitCompletion,
    /// It keeps the node.
    Block(BlockingReason),
}

/// Judges one pod of a node that might be removed. Any function of the same signature is a rule.
pub trait DrainabilityRule: Send {
    /// The verdict, or `None` to leave it to the next rule.
    fn drainability(&self, pod: &Pod, context: &DrainContext<'_>) -> Option<Drainability>;
}

impl<F: Fn(&Pod, &DrainContext<'_>) -> Option<Drainability> + Send> DrainabilityRule for F {
    fn drainability(&self, pod: &Pod, context: &DrainContext<'_>) -> Option<Drainability> {
        self(pod, context)
    }
}

/// What it takes to remove a node that no pod keeps.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Drain {
    /// The pods to evict, which need room elsewhere. Without any, the node is empty.
    pub pods_to_move: Vec<Arc<Pod>>,
    /// The pods that go with the node.
    pub daemon_set_pods: Vec<Arc<Pod>>,
    /// The pods that must end by themselves first.
    pub on_completion_pods: Vec<Arc<Pod>>,
    /// Whether some budget covers more of its pods than may go at once, so that the drain will have to wait.
    pub risky: bool,
}

/// An ordered list of rules, of which the first with a verdict decides. The default has the built-in ones.
pub struct DrainabilityRules(Vec<Box<dyn DrainabilityRule>>);

impl Default for DrainabilityRules {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl DrainabilityRules {
    /// The `custom` rules, followed by the built-in ones.
    pub fn new(mut custom: Vec<Box<dyn DrainabilityRule>>) -> Self {
        custom.extend(rules::BUILT_IN.iter().map(|rule| Box::new(*rule) as Box<dyn DrainabilityRule>));
        Self(custom)
    }

    /// Sorts a node's pods by what becomes of them, or names the first that keeps the node.
    ///
    /// Budgets come after the rules and no rule overrides them, since the API server would refuse the eviction.
    /// Nothing is charged: once the removal is certain, [`charge`](BudgetLedger::charge) the pods to move.
    pub fn drain<'p>(
        &self,
        pods: impl IntoIterator<Item = &'p Arc<Pod>>,
        context: &DrainContext<'_>,
    ) -> Result<Drain, BlockingPod> {
        let mut drain = Drain::default();
        let mut drawn: HashMap<&NamespacedName, u32> = HashMap::new();
        for pod in pods {
            let blocked = |reason| BlockingPod { pod: pod.key(), reason };
            match self.0.iter().find_map(|rule| rule.drainability(pod, context)).unwrap_or(Drainability::Allow) {
                Drainability::Skip => {}
                Drainability::Block(reason) => return Err(blocked(reason)),
                Drainability::AwaitCompletion => drain.on_completion_pods.push(pod.clone()),
                Drainability::Allow if pod.shape.daemon_set => drain.daemon_set_pods.push(pod.clone()),
                Drainability::Allow => {
                    if let Some(budget) = context.budgets.check(pod).map_err(blocked)? {
                        let count = drawn.entry(&budget.name).or_default();
                        *count += 1;
                        drain.risky |= *count > context.budgets.remaining(budget);
                    }
                    drain.pods_to_move.push(pod.clone());
                }
            }
        }
        Ok(drain)
    }
}
