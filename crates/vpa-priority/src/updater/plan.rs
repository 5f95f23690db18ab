//! The updater's answer, with a reason for each pod that has to wait.

use std::sync::Arc;
use std::time::Duration;

use core_types::Name;

use crate::{Pod, PodPriority, Sizing};

/// What to do for one VPA's pods.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// How many live pods it has.
    pub pods: usize,
    /// The most urgent first. Together they keep within every limit.
    pub updates: Vec<Update>,
    /// The other pods that need an update.
    pub held: Vec<(Name, Hold)>,
    /// Set once, when a replacement has come back unchanged: no pod is evicted for this long.
    pub backed_off: Option<Duration>,
}

impl Plan {
    /// How long until the rate limit lets a held pod go.
    pub fn retry_after(&self) -> Option<Duration> {
        self.held.iter().filter_map(|(_, hold)| if let Hold::RateLimit(wait) = hold { Some(*wait) } else { None }).min()
    }
}

/// One pod's update.
#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    /// The pod.
    pub pod: Pod,
    /// How to update it.
    pub action: Action,
    /// What it should have.
    pub sizing: Arc<Sizing>,
    /// How much it needs that.
    pub priority: PodPriority,
}

/// A way to update a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Evict it, and let the webhook size its replacement.
    Evict,
    /// Patch its `resize` subresource.
    Resize {
        /// Whether that restarts a container.
        restarts: bool,
    },
}

/// How an update went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The API server accepted it.
    Done,
    /// The API server said no.
    Refused,
    /// The API server said that the pod's node cannot hold the new size.
    Infeasible,
    /// There was no clear answer, so it counts against the limits, and is no reason to fall back to an eviction.
    Unknown,
}

/// Why a pod that needs an update does not get it now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum Hold {
    #[error("it would get the same resources again")]
    SameResources,
    #[error("the recommender has yet to see the VPA's new maxAllowed")]
    NewPolicy,
    #[error("it is within its bounds, and too young to disrupt")]
    TooYoung,
    #[error("the VPA's evictionRequirements are not met")]
    EvictionRequirements,
    #[error("the webhook is not running")]
    NoWebhook,
    #[error("earlier replacements came back unchanged")]
    BackedOff,
    #[error("its owner is missing, or has no replicas")]
    NoOwner,
    #[error("its owner has too few live pods")]
    TooFewReplicas,
    #[error("too many of its owner's pods are down")]
    Tolerance,
    #[error("the rate limit is reached")]
    RateLimit(Duration),
    #[error("it has not started")]
    Pending,
    #[error("an earlier resize is under way")]
    Resizing,
    #[error("its resize was refused")]
    ResizeRefused,
    #[error("an earlier resize was infeasible, and no target is lower now")]
    Infeasible,
}
