//! How many pods of one direct owner may be disrupted.

use core_types::Phase;

use super::{Hold, UpdaterSettings};
use crate::Workload;

pub(super) struct Budget {
    configured: u32,
    /// How many may be down at once, and so how many may go in one pass.
    tolerance: u32,
    min_replicas: u32,
    live: u32,
    running: u32,
    spent: u32,
}

impl Budget {
    pub(super) fn new(owner: Option<&Workload>, pods: usize, settings: &UpdaterSettings, min_replicas: u32) -> Self {
        let configured = owner.map_or(0, |owner| owner.replicas.unwrap_or(pods.try_into().unwrap_or(u32::MAX)));
        let tolerance = (f64::from(configured) * settings.eviction_tolerance) as u32;
        Self { configured, tolerance: tolerance.max(1), min_replicas, live: 0, running: 0, spent: 0 }
    }

    /// Counts the disruptions of this pass. A replacement is `Running` well before it is of use, so it earns no more.
    pub(super) fn spend(&mut self, disruptions: u32) {
        self.spent += disruptions;
    }

    pub(super) fn count(&mut self, phase: Phase, evicted: bool, restarted: bool) {
        self.live += u32::from(!evicted);
        self.running += u32::from(phase != Phase::Pending && !evicted && !restarted);
    }

    pub(super) fn check(&self, phase: Phase, is_starved: bool) -> Result<(), Hold> {
        if is_starved {
            Ok(())
        } else if self.configured == 0 {
            Err(Hold::NoOwner)
        } else if self.live + self.spent < self.min_replicas {
            Err(Hold::TooFewReplicas)
        } else if phase != Phase::Pending
            && (self.spent >= self.tolerance || self.running <= self.configured.saturating_sub(self.tolerance))
        {
            Err(Hold::Tolerance)
        } else {
            Ok(())
        }
    }

    pub(super) fn disrupt(&mut self, phase: Phase) {
        if phase != Phase::Pending {
            self.live -= 1;
            self.running -= 1;
            self.spent += 1;
        }
    }
}
