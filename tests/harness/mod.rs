//! Real control planes on loopback, and the program under test. Everything started here ends when it is dropped.
//!
//! Tests wait for conditions, never for fixed times, so that a loaded machine only makes them slower.

mod api;
mod cluster;
mod process;
pub(crate) mod proxy;
pub(crate) mod world;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

pub(crate) use api::{Api, path_of};
pub(crate) use cluster::{Cluster, client};
pub(crate) use process::{Process, Program, binary, example, free_port, isolated};

/// Far longer than anything takes on an idle machine.
const PATIENCE: Duration = Duration::from_secs(180);

/// Polls until `probe` finds something. Errors count as "not yet", and the last one is reported on giving up.
pub(crate) async fn wait_for_value<T>(what: &str, mut probe: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    loop {
        match probe().await {
            Ok(Some(found)) => return Ok(found),
            Err(error) if error.is::<process::Exited>() => return Err(error.context(format!("waiting for {what}"))),
            _ if start.elapsed() < PATIENCE => tokio::time::sleep(Duration::from_millis(100)).await,
            Ok(None) => bail!("gave up waiting for {what}"),
            Err(error) => return Err(error.context(format!("gave up waiting for {what}"))),
        }
    }
}

/// Polls until `holds` is true.
pub(crate) async fn wait_for(what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    wait_for_value(what, async || Ok(holds().await?.then_some(()))).await
}
