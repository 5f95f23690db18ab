//! Dividing one pair of bounds among members.

mod demand;
mod pool;
mod stepwise;

use std::fmt;

use core_types::Timestamp;

pub use self::demand::Demand;
pub use self::stepwise::Stepwise;

/// A rule for sharing a federated minimum and maximum.
///
/// It only says where the bounds should end up. [`reconcile`](crate::reconcile) gets them there in a safe order, and
/// asks again after every step, so the answer should hold while members are part of the way.
pub trait Allocator: Send + Sync {
    /// Gives each member `1 <= min <= max`, or nothing, with the maxima adding up to at most `request.total.max`.
    fn allocate(&self, request: &Request<'_>) -> Allocation;
}

/// What an [`Allocator`] is asked.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The bounds to share: the federated ones, less what members that cannot take part still hold.
    pub total: Bounds,
    /// The members that take part, in name order. Ties go to the earlier one.
    pub members: &'a [Member],
    /// The federated spec has changed since the members' bounds were set, so these deserve no loyalty.
    pub edited: bool,
    /// The present.
    pub now: Timestamp,
}

/// An [`Allocator`]'s answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// The bounds of each member, in the request's order. `None` means no HPA.
    pub shares: Vec<Option<Bounds>>,
    /// When the answer may change although nothing else has.
    pub revisit_at: Option<Timestamp>,
}

impl Allocation {
    pub(crate) fn answers(&self, request: &Request<'_>) -> bool {
        let shares = || self.shares.iter().flatten();
        self.shares.len() == request.members.len()
            && shares().all(|share| (1..=share.max).contains(&share.min))
            && sum(shares().map(|share| share.max)) <= request.total.max.into()
    }
}

/// The fewest and the most replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// `minReplicas`.
    pub min: u32,
    /// `maxReplicas`.
    pub max: u32,
}

impl Bounds {
    /// From `min` to `max`.
    pub const fn new(min: u32, max: u32) -> Self {
        Self { min, max }
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.min, self.max)
    }
}

/// A member cluster, as an [`Allocator`] sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    /// Its claim relative to the others'. Zero counts as one.
    pub weight: u16,
    /// What its own bounds must stay within, as far as the total allows.
    pub limits: Bounds,
    /// Its HPA, if it has one yet.
    pub local: Option<Local>,
    /// The replicas that its workload is set to.
    pub replicas: u32,
    /// Whether those come up.
    pub pods: Pods,
}

impl Member {
    /// A member with weight 1, no limits and healthy pods, which runs what its HPA says.
    pub fn new(local: Option<Local>) -> Self {
        let replicas = local.map_or(0, |local| local.current);
        Self { weight: 1, limits: Bounds::new(1, u32::MAX), local, replicas, pods: Pods::Ready }
    }

    fn held(&self) -> u32 {
        self.local.map_or(0, |local| local.bounds.max)
    }

    /// The lowest its minimum may be.
    fn least(&self) -> u32 {
        self.limits.min.min(self.limits.max).max(1)
    }

    /// The highest its maximum may be. What a blind member gained, the others could not get back, so it gains only
    /// when `all_blind`: a higher total must still take effect then.
    fn most(&self, all_blind: bool) -> u32 {
        let usable = match self.pods {
            Pods::Starting | Pods::Stalled { .. } if self.local.is_some() => self.held(),
            _ if self.is_blind() && !all_blind => self.held(),
            _ => u32::MAX,
        };
        usable.min(self.limits.max).max(self.least())
    }

    fn is_blind(&self) -> bool {
        self.pods != Pods::Parked && self.local.is_some_and(|local| local.reading == Reading::Failing)
    }
}

/// The state of a member's own HPA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Local {
    /// The bounds in force.
    pub bounds: Bounds,
    /// `status.currentReplicas`.
    pub current: u32,
    /// `status.desiredReplicas`, which the bounds have already clipped.
    pub desired: u32,
    /// `status.lastScaleTime`.
    pub last_scale: Option<Timestamp>,
    /// What its metrics say.
    pub reading: Reading,
}

/// What a member's metrics say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// Nothing yet: its controller has not looked.
    Pending,
    /// Nothing: its controller cannot get them.
    Failing,
    /// This many replicas would meet the targets, were there no bounds.
    Wants(u32),
}

/// Whether a member's pods come up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pods {
    /// At least nine in ten are ready.
    Ready,
    /// Fewer are, so more room would be no help.
    Starting,
    /// Fewer are, and the count has long stopped rising.
    Stalled {
        /// How many are ready.
        ready: u32,
    },
    /// The workload was scaled to zero, which switches its HPA off.
    Parked,
}

pub(crate) fn sum(counts: impl IntoIterator<Item = u32>) -> u64 {
    counts.into_iter().map(u64::from).sum()
}

/// What is left of `total` after the `counts`, if anything.
pub(crate) fn left(total: u32, counts: impl IntoIterator<Item = u32>) -> u32 {
    counts.into_iter().fold(total, u32::saturating_sub)
}
