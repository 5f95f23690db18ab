//! The API server fails, and each daemon says so, stays healthy, and catches up.

use anyhow::Result;

use super::Stage;
use crate::harness::Program;
use crate::harness::proxy::{Proxy, Weather};

/// What each daemon logs when a watch fails.
const ALARMS: [&str; 3] = ["until the watch recovers", "a watch is out of date", "members keep their bounds for now"];

/// Begins a fault, and waits until each daemon has logged its words anew.
async fn strike(daemons: &[Program; 3], words: [&str; 3], fault: impl FnOnce() -> Result<()>) -> Result<()> {
    let before = daemons.each_ref().map(|daemon| daemon.log().len());
    fault()?;
    for ((daemon, words), before) in daemons.iter().zip(words).zip(before) {
        daemon.wait_for(words, async || Ok(daemon.log().get(before..).is_some_and(|new| new.contains(words)))).await?;
        assert_eq!(daemon.page("/health-check").await?, "OK");
    }
    Ok(())
}

#[tokio::test]
async fn each_outlives_an_api_server_that_restarts_or_freezes() -> Result<()> {
    let Some(mut stage) = Stage::start([]).await? else { return Ok(()) };
    let daemons = stage.daemons(&stage.kubeconfig, "").await?;
    stage.demand().await?;
    stage.served(daemons.each_ref()).await?;

    strike(&daemons, ALARMS, || stage.signal_server("KILL")).await?;
    stage.world.cluster.restart_server().await?;
    stage.demand().await?;
    stage.served(daemons.each_ref()).await?;

    // The connections stay open, and the work has only just been given.
    stage.demand().await?;
    strike(&daemons, ["no answer within"; 3], || stage.signal_server("STOP")).await?;
    stage.signal_server("CONT")?;
    stage.served(daemons.each_ref()).await
}

#[tokio::test]
async fn each_catches_up_on_what_it_missed_while_refused_or_while_its_watches_expired_or_hung() -> Result<()> {
    let Some(mut stage) = Stage::start([]).await? else { return Ok(()) };
    let proxy = Proxy::start(&stage.kubeconfig).await?;
    let daemons = stage.daemons(&proxy.kubeconfig, "").await?;

    for weather in [Weather::Overloaded, Weather::Forgetful] {
        strike(&daemons, ALARMS, || {
            proxy.set(weather);
            Ok(())
        })
        .await?;
        stage.demand().await?;
        daemons[0].loops(10).await?;
        proxy.set(Weather::Fine);
        stage.served(daemons.each_ref()).await?;
    }

    // Nothing ends these watches but the daemons' own deadlines.
    proxy.set(Weather::Stalled);
    stage.demand().await?;
    stage.served(daemons.each_ref()).await
}
