//! What goes wrong between the autoscaler and the world.

use std::time::Duration;

use core_types::Timestamp;

/// The chance of each fault, whenever it could strike. The default is none at all.
#[derive(Clone, Debug, Default)]
pub(crate) struct FaultRates {
    /// A call takes up to 100 s.
    pub(crate) slow_call: f64,
    /// A call fails without effect.
    pub(crate) lost_call: f64,
    /// A call has its effect, and is said to have failed or is never answered.
    pub(crate) lost_reply: f64,
    pub(crate) doubled_reply: f64,
    pub(crate) refused_eviction: f64,
    /// The provider cannot be read, so the last reading serves.
    pub(crate) stale_reading: f64,
    pub(crate) unreadable_group: f64,
    /// The watch of one kind falls up to 90 s behind.
    pub(crate) late_watch: f64,
    pub(crate) clock_jump: f64,
    pub(crate) crash: f64,
    /// A machine never becomes a node.
    pub(crate) dud: f64,
}

pub(crate) struct Faults {
    rates: FaultRates,
    until: Timestamp,
    chance: fastrand::Rng,
}

impl Faults {
    pub(crate) fn new(rates: FaultRates, until: Timestamp, seed: u64) -> Self {
        Self { rates, until, chance: fastrand::Rng::with_seed(seed) }
    }

    pub(crate) fn none() -> Self {
        Self::new(FaultRates::default(), Timestamp::EPOCH, 0)
    }

    pub(crate) fn rate(&self, fault: fn(&FaultRates) -> f64, now: Timestamp) -> f64 {
        if now < self.until { fault(&self.rates) } else { 0.0 }
    }

    pub(crate) fn strikes(&mut self, fault: fn(&FaultRates) -> f64, now: Timestamp) -> bool {
        self.chance.f64() < self.rate(fault, now)
    }

    pub(crate) fn up_to(&mut self, longest: Duration) -> Duration {
        longest.mul_f64(self.chance.f64())
    }

    pub(crate) fn toss(&mut self) -> bool {
        self.chance.bool()
    }
}
