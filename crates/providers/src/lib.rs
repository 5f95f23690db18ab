//! Implementations of [`CloudProvider`](core_types::CloudProvider), each behind a Cargo feature.

#[cfg(feature = "grpc")]
pub mod grpc;

mod error;
mod roster;

pub use error::ConfigError;
