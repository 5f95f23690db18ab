//! Implementations of [`CloudProvider`](core_types::CloudProvider), and the [`contract`] that each must keep.
//!
//! | Module | Cargo feature | Manages |
//! |---|---|---|
//! | `aws` | `aws` | EC2 Auto Scaling groups |
//! | `cluster_api` | `cluster-api` | MachineDeployments, MachineSets and MachinePools |
//! | `grpc` | `grpc` | Whatever an external server offers; also the gRPC expander |
//! | `kwok` | `kwok` | Node objects with no machine behind them |

#![cfg_attr(
    not(all(feature = "aws", feature = "cluster-api", feature = "grpc", feature = "kwok")),
    allow(dead_code, reason = "each provider uses only some of the shared parts")
)]

#[cfg(feature = "aws")]
pub mod aws;
#[cfg(feature = "cluster-api")]
pub mod cluster_api;
pub mod contract;
#[cfg(feature = "grpc")]
pub mod grpc;
#[cfg(feature = "kwok")]
pub mod kwok;

mod cache;
mod declared;
mod error;
mod roster;

pub use error::{ConfigError, StartError};
