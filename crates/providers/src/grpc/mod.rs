//! Cluster Autoscaler's two plug-in protocols: the external cloud provider and the expander.
//!
//! Both changed their field numbers in release 1.34.2. Requests carry the old fields and the new, and replies may use
//! either, so servers of any release work.

mod connection;
mod expander;
mod messages;
mod pricing;
mod provider;
mod reading;
#[cfg(feature = "test-cloud")]
pub mod test_cloud;
mod tls;

pub use expander::GrpcExpander;
pub use provider::{Config, ExternalGrpc};
