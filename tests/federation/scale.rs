//! What the whole controller costs with 1,000 federated HPAs over 10 members. It needs 8 GiB, and some minutes:
//! `cargo test --release --test end-to-end federation::scale -- --ignored --nocapture`.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::*;

const OBJECTS: usize = 1000;
const MEMBERS: usize = 10;

async fn create_many(cluster: &Cluster, object: fn(&str) -> Value) -> Result<()> {
    let create = async |index| cluster.create(object(&format!("web-{index}"))).await.map(drop);
    stream::iter(0..OBJECTS).map(create).buffer_unordered(8).try_collect().await
}

async fn wait_for_shares(program: &Program) -> Result<()> {
    while program.metric("federation_shares", &["Active"]).await.unwrap_or(0.0) < (OBJECTS * MEMBERS) as f64 {
        program.check_alive()?;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}

async fn report(program: &Program, moment: &str, began: Instant) -> Result<()> {
    println!(
        "{moment}: {:.0?}, {} s of CPU, {:.0} MiB resident, {} writes, {} reconciles",
        began.elapsed(),
        program.metric("process_cpu_seconds_total", &[]).await?,
        program.metric("process_resident_memory_bytes", &[]).await? / f64::from(1 << 20),
        program.metric("federation_writes_total", &[]).await?,
        program.metric("federation_reconcile_duration_seconds_count", &[]).await?,
    );
    Ok(())
}

#[tokio::test]
#[ignore = "a benchmark"]
async fn a_thousand_federated_hpas_over_ten_members() -> Result<()> {
    let Some(clusters) = Cluster::start_many::<MEMBERS>().await? else { return Ok(()) };
    let flags = prepare(&clusters).await?;
    for cluster in &clusters {
        create_many(cluster, deployment).await?;
    }
    create_many(&clusters[0], federated).await?;

    let (began, mut program) = (Instant::now(), federate(&flags)?);
    wait_for_shares(&program).await?;
    report(&program, "every HPA created", began).await?;

    let began = Instant::now();
    program.crash_and_restart().await?;
    let listed = async || Ok(program.metric("federation_member_up", &[]).await? == MEMBERS as f64);
    program.wait_for("every member", listed).await?;
    report(&program, "restarted", began).await?;
    tokio::time::sleep(Duration::from_secs(60)).await;
    report(&program, "after a minute at rest", began).await
}
