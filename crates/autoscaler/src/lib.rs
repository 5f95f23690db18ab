//! Kubernetes node, vertical and federated autoscaling.

#![allow(dead_code, unused_imports, reason = "the subcommands that use the frame are still to come")]

mod builder;
mod commands;
mod exit;
mod flags;
mod logging;

pub use builder::Autoscaler;
