//! What the three parts' metrics and health checks have in common.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use core_types::NamespacedName;
use prometheus::{HistogramVec, Result};

use crate::metrics::Family;

pub(super) const LATENCY_BUCKETS: [f64; 21] =
    [0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1., 2., 5., 10., 20., 30., 60., 120., 300.];

/// Times the steps of a pass.
#[derive(Clone)]
pub(super) struct Steps(HistogramVec);

impl Steps {
    pub(super) fn new(family: Family<'_>) -> Result<Self> {
        let buckets = [
            0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1., 2., 5., 10., 20., 30., 40., 50., 60., 70., 80., 90., 100., 120., 150.,
            240., 300.,
        ];
        family.histogram("execution_latency_seconds", "Time spent in each step", &["step"], &buckets).map(Self)
    }

    /// The step lasts until the timer is dropped.
    pub(super) fn start(&self, step: &str) -> prometheus::HistogramTimer {
        self.0.with_label_values(&[step]).start_timer()
    }
}

/// The `vpa_size_log2` label.
pub(super) fn size_label(pods: usize) -> String {
    pods.max(1).ilog2().min(20).to_string()
}

/// Shows that a part is getting on. One that has not begun, such as a standby, is healthy.
#[derive(Clone)]
pub(super) struct Heartbeat {
    part: &'static str,
    next_due: Arc<Mutex<Option<Instant>>>,
}

impl Heartbeat {
    pub(super) fn new(part: &'static str) -> Self {
        Self { part, next_due: Arc::default() }
    }

    /// The next beat may take five intervals, or as long as a few requests to a hanging server.
    pub(super) fn beat(&self, interval: Duration) {
        let allowed = interval.saturating_mul(5).max(Duration::from_mins(2));
        *self.next_due.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now().checked_add(allowed);
    }

    pub(super) fn check(&self) -> std::result::Result<(), String> {
        let late = self.next_due.lock().unwrap_or_else(PoisonError::into_inner).is_some_and(|due| due < Instant::now());
        if late { Err(format!("the {} has made no progress in five intervals", self.part)) } else { Ok(()) }
    }
}

/// Keeps a dry run from saying the same of a VPA in every pass.
#[derive(Default)]
pub(super) struct Findings {
    last_pass: HashMap<NamespacedName, String>,
    this_pass: HashMap<NamespacedName, String>,
}

impl Findings {
    pub(super) fn begin_pass(&mut self) {
        self.last_pass = std::mem::take(&mut self.this_pass);
    }

    pub(super) fn log(&mut self, vpa: &NamespacedName, finding: String) {
        if self.last_pass.get(vpa) != Some(&finding) {
            tracing::info!(%vpa, "dry run: {finding}");
        }
        self.this_pass.insert(vpa.clone(), finding);
    }
}
