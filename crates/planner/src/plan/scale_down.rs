use std::fmt;

use core_types::{Name, NamespacedName, Price, Timestamp, Unremovable};
use itertools::Itertools;
use scale_down_processors::Utilization;
use serde::{Deserialize, Serialize};

use super::{Basket, Gpu};

/// What becomes of each node. Every node is in exactly one of `started` and `unremovable`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScaleDownStatus {
    /// Whether a cooldown holds back every removal.
    pub in_cooldown: bool,
    /// The nodes that the cluster could do without, all at once.
    pub unneeded: Vec<Unneeded>,
    /// The removals that this decision starts.
    pub started: Vec<Removal>,
    /// The nodes that stay for now, those being removed included.
    pub unremovable: Vec<Unremovable>,
    /// How many nodes are being removed, with those just started.
    pub in_progress: usize,
    /// The replacement under way.
    pub replacement: Option<Replacement>,
}

/// A node that the cluster could do without.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unneeded {
    /// Its name.
    pub node: Name,
    /// Its group.
    pub group: Name,
    /// Since when.
    pub since: Timestamp,
}

/// Why a node goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RemovalCause {
    /// It has no pod that needs another place.
    Empty,
    /// Its pods fit elsewhere.
    Underutilized,
    /// It has not been ready for long.
    Unready,
    /// Cheaper nodes take its pods.
    Replaced,
}

impl fmt::Display for RemovalCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "empty",
            Self::Underutilized => "underutilized",
            Self::Unready => "unready",
            Self::Replaced => "replaced",
        })
    }
}

/// The removal of one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Removal {
    /// Its name.
    pub node: Name,
    /// Its group.
    pub group: Name,
    /// Why it goes.
    pub cause: RemovalCause,
    /// How much of it is requested.
    pub utilization: Utilization,
    /// The pods to evict, each with a node where it has room. The scheduler may choose another.
    pub moves: Vec<(NamespacedName, Name)>,
    /// What it costs.
    pub price: Option<Price>,
    /// Its GPUs.
    pub gpu: Option<Gpu>,
}

/// Nodes given up for a cheaper set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replacement {
    /// The nodes that go.
    pub nodes: Vec<Name>,
    /// Their price together.
    pub price: Price,
    /// The nodes that come first; none if the pods fit what is left.
    pub with: Basket,
    /// The cheapest other way to hold the same pods with a single group.
    pub runner_up: Option<Basket>,
    /// How many pods are evicted.
    pub evictions: usize,
}

impl Replacement {
    /// What it saves an hour.
    pub fn saving(&self) -> f64 {
        self.price.hourly() - self.with.price.unwrap_or_default().hourly()
    }
}

impl fmt::Display for Replacement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { nodes, price, with, runner_up, evictions } = self;
        let (nodes, saving) = (nodes.iter().format(", "), self.saving());
        write!(f, "{nodes} at {price} with {with}, saving {saving:.4}/h for {evictions} evictions")?;
        runner_up.iter().try_for_each(|other| write!(f, "; next best: {other}"))
    }
}
