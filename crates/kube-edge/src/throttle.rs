//! The client-side limit on requests.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::Mutex;

/// How fast a client may send requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RateLimit {
    /// Requests a second, in the long run. Anything not above zero means no limit.
    pub qps: f64,
    /// Requests that may go at once after a quiet spell.
    pub burst: u32,
}

impl RateLimit {
    /// No limit.
    pub const NONE: Self = Self { qps: 0.0, burst: 0 };

    pub(crate) fn at_most(self, cap: Self) -> Self {
        if self.qps > 0.0 { Self { qps: self.qps.min(cap.qps), burst: self.burst.min(cap.burst) } } else { cap }
    }
}

/// The default of Kubernetes' own clients.
impl Default for RateLimit {
    fn default() -> Self {
        Self { qps: 5.0, burst: 10 }
    }
}

/// Lets requests through in the order of their arrival, which the mutex keeps.
pub(crate) struct Throttle(Mutex<DefaultDirectRateLimiter>);

impl Throttle {
    pub(crate) fn new(limit: RateLimit) -> Option<Self> {
        const SLOWEST: Duration = Duration::from_secs(3600);
        const LARGEST_BURST: u32 = 1_000_000;
        let period = Duration::try_from_secs_f64(limit.qps.recip()).ok()?.min(SLOWEST);
        let burst = NonZeroU32::new(limit.burst.clamp(1, LARGEST_BURST))?;
        Some(Self(Mutex::new(RateLimiter::direct(Quota::with_period(period)?.allow_burst(burst)))))
    }

    pub(crate) async fn admit(&self) {
        self.0.lock().await.until_ready().await;
    }
}
