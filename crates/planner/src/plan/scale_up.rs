use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use core_types::{Name, NamespacedName, Price};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// What becomes of pending pods. Each one that counts is in exactly one of `increases`, `placed` and `unhelped`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScaleUpStatus {
    /// How many pods the scheduler has marked unschedulable.
    pub unschedulable: usize,
    /// How many pods of bypassed schedulers have not been looked at.
    pub unprocessed: usize,
    /// The groups that grow, each once.
    pub increases: Vec<Increase>,
    /// The choices that led to them, in order.
    pub choices: Vec<Choice>,
    /// Pods that fit a node which exists or is on its way.
    pub placed: Vec<Placement>,
    /// Pods that get no node from this decision.
    pub unhelped: Vec<Unhelped>,
}

/// What new nodes are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// Pods that fit nowhere.
    PendingPods,
    /// The group's minimum.
    MinimumSize,
    /// The pods of dearer nodes.
    Replacement,
}

/// One group's growth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Increase {
    /// The group.
    pub group: Name,
    /// Its target before.
    pub from: u32,
    /// Its target after.
    pub to: u32,
    /// Its largest size.
    pub max: u32,
    /// The price of one node.
    pub node_price: Option<Price>,
    /// What the nodes are for.
    pub purpose: Purpose,
    /// The pods planned on them.
    pub pods: Vec<NamespacedName>,
}

impl Increase {
    /// How many nodes are added.
    pub fn count(&self) -> u32 {
        self.to - self.from
    }
}

/// A set of nodes that could be bought.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Basket {
    /// How many of each group.
    pub nodes: BTreeMap<Name, u32>,
    /// How many pods they would hold.
    pub pods: usize,
    /// Their price together, if every one is known.
    pub price: Option<Price>,
}

impl fmt::Display for Basket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.nodes.iter().map(|(group, count)| format!("{count} of {group}")).join(", ") {
            nodes if nodes.is_empty() => f.write_str("no new node"),
            nodes => f.write_str(&nodes),
        }?;
        self.price.filter(|_| !self.nodes.is_empty()).map_or(Ok(()), |price| write!(f, " at {price}"))
    }
}

/// One choice among ways to help pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    /// The expander that settled it; empty if there was only one option.
    pub by: Name,
    /// What was chosen.
    pub chosen: Basket,
    /// The best of the rest: of those that help the most pods, the cheapest.
    pub runner_up: Option<Basket>,
}

impl Choice {
    /// What is saved an hour against a runner-up that helps as many pods; below zero if that one is cheaper.
    pub fn saving(&self) -> Option<f64> {
        let other = self.runner_up.as_ref().filter(|other| other.pods == self.chosen.pods)?;
        Some(other.price?.hourly() - self.chosen.price?.hourly())
    }
}

/// Such as `2 of large at 0.3800/h for 14 pods, chosen by price; runner-up: 5 of small at 0.4800/h; saves 0.1000/h`.
impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { by, chosen, runner_up } = self;
        let pods = |basket: &Basket| format!("for {} pod{}", basket.pods, if basket.pods == 1 { "" } else { "s" });
        write!(f, "{chosen} {}", pods(chosen))?;
        if !by.is_empty() {
            write!(f, ", chosen by {by}")?;
        }
        match runner_up {
            Some(other) if other.pods == chosen.pods => write!(f, "; runner-up: {other}")?,
            Some(other) => write!(f, "; runner-up: {other} {}", pods(other))?,
            None => {}
        }
        // Equal prices, added up in another order, differ by a rounding error.
        match self.saving().filter(|saving| saving.abs() > 1e-9) {
            Some(saving) if saving > 0.0 => write!(f, "; saves {saving:.4}/h"),
            Some(saving) => write!(f, "; costs {:.4}/h more", -saving),
            None => Ok(()),
        }
    }
}

/// Where a pending pod has room.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// The pod.
    pub pod: NamespacedName,
    /// The node, whose name is made up if it has not registered.
    pub node: Name,
    /// The group that the node is awaited from, unless it is ready.
    pub upcoming_in: Option<Name>,
}

/// Groups that cannot take a pod for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Refusal {
    /// In the scheduler's words, or such as `max node group size reached`.
    pub reason: Name,
    /// The groups.
    pub groups: Vec<Name>,
}

/// Why pods get no node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Obstacle {
    /// Every group refuses them.
    Refused(Arc<[Refusal]>),
    /// The cluster has `--max-nodes-total` nodes.
    MaxNodesTotal,
    /// They cannot be simulated, for this reason.
    Unsupported(Name),
    /// They are not to be helped, for this reason, such as their priority.
    Ignored(Name),
    /// A later decision may help them; this says what they wait for.
    Deferred(Name),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(refusals) if refusals.is_empty() => f.write_str("there is no node group"),
            Self::Refused(refusals) => {
                let parts = refusals.iter().map(|refusal| format!("{} {}", refusal.groups.len(), refusal.reason));
                parts.format(", ").fmt(f)
            }
            Self::MaxNodesTotal => f.write_str("max total nodes in cluster reached"),
            Self::Unsupported(why) => write!(f, "it cannot be simulated: {why}"),
            Self::Ignored(why) | Self::Deferred(why) => f.write_str(why),
        }
    }
}

/// Pods that get no node, for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unhelped {
    /// The pods.
    pub pods: Vec<NamespacedName>,
    /// The reason.
    pub obstacle: Obstacle,
}
