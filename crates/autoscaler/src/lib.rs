//! Kubernetes node, vertical and federated autoscaling, as a library: the `autoscaler` program with your own parts in it.
//!
//! ```no_run
//! use autoscaler::{Autoscaler, planner::expanders::LeastNodes};
//!
//! fn main() -> std::process::ExitCode {
//!     Autoscaler::new().plugins(|plugins| plugins.expanders.push(Box::new(LeastNodes))).run()
//! }
//! ```
//!
//! The result keeps every flag and subcommand. The crates that define the traits are re-exported, so this one is the
//! only dependency needed.

mod builder;
mod commands;
mod exit;
mod flags;
mod logging;

pub use async_trait::async_trait;
pub use builder::{Autoscaler, ProviderFlags};
pub use providers::contract as provider_contract;
pub use {
    anyhow, core_types, estimator, federation_hpa, planner, price_expander, scale_down_processors, scheduling,
    vpa_priority,
};
