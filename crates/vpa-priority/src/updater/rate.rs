//! A token bucket on the caller's clock.

use std::time::Duration;

use core_types::Timestamp;

#[derive(Clone, Copy)]
pub(super) struct Bucket {
    per_second: f64,
    burst: f64,
    tokens: f64,
    refilled: Timestamp,
}

impl Bucket {
    pub(super) fn new(per_second: f64, burst: u32) -> Self {
        let burst = if per_second > 0.0 { burst.max(1).into() } else { f64::INFINITY };
        Self { per_second: per_second.max(0.0), burst, tokens: burst, refilled: Timestamp::EPOCH }
    }

    pub(super) fn refill(&mut self, now: Timestamp) {
        self.tokens = self.burst.min(self.tokens + now.since(self.refilled).as_secs_f64() * self.per_second);
        self.refilled = now;
    }

    /// Takes a token, or says how long until there is one.
    pub(super) fn take(&mut self) -> Result<(), Duration> {
        if self.tokens < 1.0 {
            return Err(Duration::try_from_secs_f64((1.0 - self.tokens) / self.per_second).unwrap_or(Duration::MAX));
        }
        self.tokens -= 1.0;
        Ok(())
    }
}
