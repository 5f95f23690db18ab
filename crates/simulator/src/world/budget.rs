//! The disruption controller's arithmetic.

use core_types::DisruptionBudget;

use crate::scenario::Amount;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Rule {
    MinAvailable(Amount),
    MaxUnavailable(Amount),
}

#[derive(Clone, Debug)]
pub(crate) struct Budget {
    pub(crate) object: DisruptionBudget,
    pub(crate) rule: Rule,
    healthy: u32,
    desired: u32,
}

impl Budget {
    pub(crate) fn new(object: DisruptionBudget, rule: Rule) -> Self {
        Self { object, rule, healthy: 0, desired: 0 }
    }

    /// Updates the status, given how many pods there should be and how many are ready.
    pub(super) fn recount(&mut self, expected: u32, healthy: u32) {
        self.healthy = healthy;
        self.desired = match self.rule {
            Rule::MinAvailable(amount) => amount.rounded_up(expected),
            Rule::MaxUnavailable(amount) => expected.saturating_sub(amount.rounded_up(expected)),
        };
        self.object.disruptions_allowed = if expected == 0 { 0 } else { healthy.saturating_sub(self.desired) };
    }

    /// Whether the Eviction API would let one of its running pods go.
    pub(super) fn lets_go(&self, is_ready: bool) -> bool {
        let is_undisturbed = self.desired > 0 && self.healthy >= self.desired;
        self.object.disruptions_allowed > 0 || (!is_ready && (self.object.always_allows_unready || is_undisturbed))
    }
}
