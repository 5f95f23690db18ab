//! The providers against servers in this process. Those that need a control plane are among the end-to-end tests.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod aws;
mod contract;
mod grpc;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use core_types::{Cloud, CloudReader, GroupOptions, Node, Refresh, Timestamp};

/// Reads the cloud as if `minutes` had passed.
async fn read(provider: &dyn CloudReader, nodes: Vec<Node>, minutes: u64) -> Cloud {
    let nodes: Vec<_> = nodes.into_iter().map(Arc::new).collect();
    let now = Timestamp::from(SystemTime::UNIX_EPOCH + Duration::from_mins(30_000_000 + minutes));
    provider.refresh(Refresh { now, nodes: &nodes, defaults: &GroupOptions::default() }).await.unwrap()
}
