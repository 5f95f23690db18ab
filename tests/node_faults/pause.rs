//! The stop switch for incidents, under no more than Cluster Autoscaler's role.

use anyhow::Result;
use serde_json::{Value, json};

use super::{behind, blind_loops, held, pods_run};
use crate::harness::Program;
use crate::harness::proxy::{Proxy, Weather};
use crate::harness::world::{SHRINK, World, group, replica_set};

const CONFIG_MAPS: &str = "/api/v1/namespaces/kube-system/configmaps";
const PODS: usize = 30;

async fn pause(world: &World, data: Value) -> Result<()> {
    let name = json!({"name": "autoscaler-pause", "namespace": "kube-system"});
    world.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": name, "data": data})).await.map(drop)
}

async fn resume(world: &World) -> Result<()> {
    world.delete(&format!("{CONFIG_MAPS}/autoscaler-pause")).await.map(drop)
}

/// Waits until the status has these words, and the metric's series with these labels is 1.
async fn shown(world: &World, autoscaler: &Program, words: &str, labels: [&str; 2]) -> Result<()> {
    let shown = async || {
        let status = world.get(&format!("{CONFIG_MAPS}/cluster-autoscaler-status")).await?["data"].to_string();
        Ok(status.contains(words) && autoscaler.metric("cluster_autoscaler_paused", &labels).await? == 1.0)
    };
    autoscaler.wait_for(words, shown).await
}

#[tokio::test]
async fn a_failing_watch_holds_a_drain_and_the_pause_abandons_it_half_way() -> Result<()> {
    let Some(world) = World::start([held("workers", 2)]).await? else { return Ok(()) };
    world.run_on("web", "10m", &["workers-0"; PODS]).await?;
    world.run_on("anchor", "3", &["workers-1"]).await?;
    let proxy = Proxy::start(&world.limited).await?;
    // So slow that most evictions are still waiting when they are stopped.
    let autoscaler = behind(&proxy, &world, &format!("{SHRINK} --kube-client-qps=2 --kube-client-burst=1"))?;
    let evictions = || proxy.count("/eviction");
    world.cloud.edit("workers", |group| group.min = 0);
    autoscaler.wait_for("an eviction", async || Ok(evictions() > 0)).await?;

    // Evictions would still get through, while a pause might not be seen.
    proxy.set(Weather::Forgetful);
    blind_loops(&autoscaler, 2).await?;
    let held_at = evictions();
    blind_loops(&autoscaler, 15).await?;
    assert_eq!(evictions(), held_at);
    proxy.set(Weather::Fine);
    autoscaler.wait_for("the drain to go on", async || Ok(evictions() > held_at)).await?;

    pause(&world, json!({"removals": "all"})).await?;
    autoscaler.wait_for("no taint", async || Ok(world.marks("workers-0").await?.is_empty())).await?;
    let paused_at = evictions();
    shown(&world, &autoscaler, "Removals are paused", [r#"node_group="""#, "removals"]).await?;
    autoscaler.loops(10).await?;
    assert!(evictions() == paused_at && paused_at < PODS && world.deleted().is_empty());

    resume(&world).await?;
    autoscaler.wait_for("the removal", async || Ok(world.deleted() == ["workers-0"])).await
}

#[tokio::test]
async fn everything_can_be_paused_for_all_groups_or_for_one_and_a_restart_forgets_neither() -> Result<()> {
    let mut spare = group("spare", 1);
    spare.template.taints.push(core_types::Taint::new("spare", "", core_types::TaintEffect::NoSchedule));
    let Some(world) = World::start([group("workers", 0), spare]).await? else { return Ok(()) };
    pause(&world, json!({"everything": "all"})).await?;
    world.create(replica_set("web", 1, "3")).await?;
    let mut autoscaler = world.autoscaler(&format!("{SHRINK} --leader-elect=false"))?;
    shown(&world, &autoscaler, "paused", [r#"node_group="""#, "everything"]).await?;
    autoscaler.loops(15).await?;
    assert_eq!((world.resizes(), world.deleted()), Default::default());

    let one_group = json!({"data": {"everything": "workers, wrokers"}});
    world.patch(&format!("{CONFIG_MAPS}/autoscaler-pause"), one_group).await?;
    autoscaler.wait_for("the other group to shrink", async || Ok(world.deleted() == ["spare-0"])).await?;
    let warned = async || Ok(world.events("PauseConfigMapInvalid").await?.concat().contains("wrokers"));
    autoscaler.wait_for("a warning", warned).await?;
    autoscaler.crash_and_restart().await?;
    shown(&world, &autoscaler, "Group workers is paused", [r#"node_group="workers""#, "everything"]).await?;
    autoscaler.loops(5).await?;
    assert!(world.resizes().is_empty());

    resume(&world).await?;
    pods_run(&world, &autoscaler, "web", 1).await?;
    assert_eq!(autoscaler.metric("cluster_autoscaler_paused", &[]).await?, 0.0);
    Ok(())
}
