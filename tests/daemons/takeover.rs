//! Elections under the default durations.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use core_types::Timestamp;
use serde_json::Value;

use super::{RECOMMENDER, Stage, UPDATER, federate, start};
use crate::harness::proxy::Proxy;
use crate::harness::{Program, wait_for};
use crate::vertical::world::{LEASES, on_loopback};

/// In the order of [`candidates`].
const NAMES: [&str; 4] = ["cluster-autoscaler", "vpa-recommender-lease", "vpa-updater", "autoscaler-federate"];

fn candidates(stage: &Stage, kubeconfig: &Path, node_flags: &str) -> Result<[Program; 4]> {
    Ok([
        stage.nodes(kubeconfig, &format!("--leader-elect-retry-period=2s {node_flags}"))?,
        start(kubeconfig, &format!("vpa recommender --leader-elect {RECOMMENDER}"))?,
        start(kubeconfig, &format!("vpa updater --leader-elect {UPDATER}"))?,
        federate(kubeconfig, "")?,
    ])
}

async fn leases(stage: &Stage) -> Result<Vec<Value>> {
    let spec = async |name| anyhow::Ok(stage.get(&format!("{LEASES}/{name}")).await?["spec"].take());
    futures::future::try_join_all(NAMES.map(spec)).await
}

#[tokio::test]
async fn standbys_take_over_within_25_seconds_from_frozen_leaders_which_then_only_exit() -> Result<()> {
    let Some(mut stage) = Stage::start([]).await? else { return Ok(()) };
    let proxy = Proxy::start(&stage.kubeconfig).await?;
    let _webhook = start(&stage.kubeconfig, &format!("vpa admission-controller {}", on_loopback()?))?;
    // A write that is on its way when its process freezes cannot be called back, and the status is written all the time.
    let leaders = candidates(&stage, &proxy.kubeconfig, "--write-status-configmap=false")?;
    wait_for("the elections", async || leases(&stage).await.map(|_| true)).await?;
    stage.await_share().await?;
    let standbys = candidates(&stage, &stage.kubeconfig, "")?;
    for standby in &standbys {
        standby.says("standing by").await?;
        assert_eq!(standby.page("/health-check").await?, "OK");
    }
    let [nodes, _, updater, federate] = &standbys;
    assert_eq!(federate.metric("federation_leader", &[]).await?, 0.0);

    // When they wake, the leaders' watches bring them this work before the news that it is done.
    leaders.iter().try_for_each(|leader| leader.signal("STOP"))?;
    let frozen = leases(&stage).await?;
    stage.demand().await?;
    stage.served([nodes, updater, federate]).await?;
    for ((name, old), new) in NAMES.iter().zip(frozen).zip(leases(&stage).await?) {
        let [renewed, taken] = [&old["renewTime"], &new["acquireTime"]].map(|at| at.as_str().unwrap_or_default());
        let gap = taken.parse::<Timestamp>()?.since(renewed.parse()?);
        println!("{name} was taken over after {gap:.1?}");
        assert!((Duration::from_secs(15)..Duration::from_secs(25)).contains(&gap));
    }

    let before = proxy.requests().len();
    for leader in &leaders {
        leader.signal("CONT")?;
        assert_eq!(leader.exit_status().await?.code(), Some(1));
        assert!(leader.log().contains("lost the lease"));
    }
    // A renewal may have been on its way, which the server refuses.
    let mut writes = proxy.requests().split_off(before);
    writes.retain(|line| !line.starts_with("GET") && !line.contains(LEASES));
    assert_eq!(writes, [""; 0]);
    stage.served([nodes, updater, federate]).await?;

    for standby in &standbys {
        standby.signal("TERM")?;
        assert!(standby.exit_status().await?.success());
    }
    assert!(leases(&stage).await?.iter().all(|lease| lease["holderIdentity"] == ""));
    stage.await_share().await
}
