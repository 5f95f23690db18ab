//! Declaring metrics.

use prometheus::core::Collector;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry, Result};

/// Registers metrics whose names share a prefix.
#[derive(Clone, Copy)]
pub(crate) struct Family<'a>(pub(crate) &'a Registry, pub(crate) &'static str);

impl Family<'_> {
    pub(crate) fn counter(self, name: &str, help: &str, labels: &[&str]) -> Result<IntCounterVec> {
        self.register(name, help, |options| IntCounterVec::new(options, labels))
    }

    pub(crate) fn gauge(self, name: &str, help: &str, labels: &[&str]) -> Result<IntGaugeVec> {
        self.register(name, help, |options| IntGaugeVec::new(options, labels))
    }

    pub(crate) fn histogram(self, name: &str, help: &str, labels: &[&str], buckets: &[f64]) -> Result<HistogramVec> {
        self.register(name, help, |options| {
            HistogramVec::new(HistogramOpts::from(options).buckets(buckets.into()), labels)
        })
    }

    /// A metric of any type.
    pub(crate) fn register<C: Collector + Clone + 'static>(
        self,
        name: &str,
        help: &str,
        new: impl FnOnce(Opts) -> Result<C>,
    ) -> Result<C> {
        let metric = new(Opts::new(name, help).namespace(self.1))?;
        self.0.register(Box::new(metric.clone())).map(|()| metric)
    }
}
