use std::time::Duration;

use core_types::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{BackoffStatus, HealthSettings, Now, ScaleUpFailure};

/// A group's latest failure to deliver, and the pause that it earned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Backoff {
    pub(super) failed_at: Timestamp,
    length: Duration,
    failure: ScaleUpFailure,
}

impl Backoff {
    /// A failure after a pause doubles it; one during the pause only restarts it.
    pub(super) fn after(
        previous: Option<&Self>,
        failure: ScaleUpFailure,
        now: &Now,
        settings: &HealthSettings,
    ) -> Self {
        let length = match previous.filter(|previous| !previous.is_forgotten(now, settings)) {
            None => settings.initial_backoff,
            Some(previous) if previous.status(now).is_some() => previous.length,
            Some(previous) => previous.length.saturating_mul(2).min(settings.max_backoff),
        };
        Self { failed_at: now.time(), length, failure }
    }

    pub(super) fn is_forgotten(&self, now: &Now, settings: &HealthSettings) -> bool {
        now.reached(self.failed_at + settings.backoff_reset.max(self.length))
    }

    pub(super) fn status(&self, now: &Now) -> Option<BackoffStatus> {
        let until = self.failed_at + self.length;
        let message = || match &self.failure {
            ScaleUpFailure::Machines(error) => error.message.to_string(),
            failure => failure.to_string(),
        };
        (!now.reached(until)).then(|| BackoffStatus {
            until: now.date_of(until),
            code: self.failure.code().into(),
            message: message(),
        })
    }
}
