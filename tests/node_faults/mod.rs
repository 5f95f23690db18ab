//! The node autoscaler while its API server, its provider or its own process fails.

mod crashes;
mod pause;

use anyhow::Result;
use core_types::well_known::{SCALE_DOWN_DISABLED_ANNOTATION, ZONE_LABEL};
use providers::grpc::test_cloud::{Fault, Group};
use serde_json::json;

use crate::harness::proxy::{Proxy, Weather};
use crate::harness::world::{NODES, SHRINK, World, group, replica_set};
use crate::harness::{Program, path_of};

/// A group that cannot shrink until the test lowers its minimum.
fn held(id: &str, running: u32) -> Group {
    let mut group = group(id, running);
    group.min = running;
    group
}

fn behind(proxy: &Proxy, world: &World, flags: &str) -> Result<Program> {
    Program::spawn(world.command(&format!("--kubernetes={} {flags}", proxy.url)))
}

async fn blind_loops(autoscaler: &Program, more: u32) -> Result<()> {
    let blind = async || autoscaler.metric("cluster_autoscaler_errors_total", &[r#"type="apiCallError""#]).await;
    let goal = blind().await? + f64::from(more);
    autoscaler.wait_for("loops that refuse to decide", async || Ok(blind().await? >= goal)).await
}

async fn pods_run(world: &World, autoscaler: &Program, name: &str, count: usize) -> Result<()> {
    autoscaler.wait_for("the pods to run", async || Ok(world.running(name).await?.len() == count)).await
}

#[tokio::test]
async fn it_decides_nothing_while_refused_and_catches_up_after_an_expired_watch() -> Result<()> {
    let Some(world) = World::start([held("workers", 1)]).await? else { return Ok(()) };
    let proxy = Proxy::start(&world.limited).await?;
    let autoscaler = behind(&proxy, &world, &format!("{SHRINK} --leader-elect=false"))?;
    autoscaler.loops(1).await?;

    // The node still looks empty, and nothing but the failing watches protects it.
    proxy.set(Weather::Overloaded);
    blind_loops(&autoscaler, 1).await?;
    world.cloud.edit("workers", |group| group.min = 0);
    world.run_on("old", "3", &["workers-0"]).await?;
    world.create(replica_set("new", 1, "3")).await?;
    blind_loops(&autoscaler, 10).await?;
    assert!(world.resizes().is_empty() && proxy.count("PUT /api/v1/nodes") == 0);

    proxy.set(Weather::Forgetful);
    let lists = || proxy.count("Failed&limit=");
    let listed = lists();
    autoscaler.wait_for("a new list", async || Ok(lists() > listed)).await?;
    proxy.set(Weather::Fine);
    pods_run(&world, &autoscaler, "new", 1).await?;
    assert_eq!((world.resizes(), world.deleted()), (vec!["workers+1".to_owned()], vec![]));
    Ok(())
}

#[tokio::test]
async fn a_pod_that_a_hung_watch_hides_keeps_its_node() -> Result<()> {
    let Some(world) = World::start([held("workers", 1)]).await? else { return Ok(()) };
    let proxy = Proxy::start(&world.limited).await?;
    let autoscaler = behind(&proxy, &world, SHRINK)?;
    autoscaler.loops(2).await?;

    proxy.set(Weather::Stalled);
    world.run_on("hidden", "3", &["workers-0"]).await?;
    world.cloud.edit("workers", |group| group.min = 0);
    autoscaler.says("the watch has recovered").await?;
    autoscaler.wait_for("no taint", async || Ok(world.marks("workers-0").await?.is_empty())).await?;
    assert!(proxy.count("PUT /api/v1/nodes") > 0, "the node should have looked empty");
    assert_eq!((world.deleted().len(), proxy.count("/eviction")), (0, 0));
    Ok(())
}

#[tokio::test]
async fn a_hanging_provider_stops_neither_the_loop_nor_the_exit() -> Result<()> {
    let Some(world) = World::start([group("workers", 0)]).await? else { return Ok(()) };
    let impatient = world.write("impatient.yaml", &format!("address: {}\ngrpc_timeout: 5s", world.cloud.address()))?;
    let flags = format!("--cloud-config={} --initial-node-group-backoff-duration=1s", impatient.display());
    let autoscaler = world.autoscaler(&flags)?;
    autoscaler.loops(1).await?;

    world.cloud.edit("workers", |group| group.fault = Some(Fault::Hangs));
    world.create(replica_set("web", 1, "3")).await?;
    autoscaler.says("Group workers cannot be read").await?;
    autoscaler.loops(5).await?;
    assert_eq!(autoscaler.page("/health-check").await?, "OK");

    world.cloud.edit("workers", |group| group.fault = None);
    pods_run(&world, &autoscaler, "web", 1).await?;
    assert_eq!(world.resizes(), ["workers+1"]);

    world.cloud.edit("workers", |group| group.fault = Some(Fault::Hangs));
    autoscaler.loops(2).await?;
    autoscaler.signal("TERM")?;
    assert!(autoscaler.exit_status().await?.success());
    Ok(())
}

#[tokio::test]
async fn half_of_a_cluster_going_unready_stops_everything() -> Result<()> {
    let Some(world) = World::start([held("east", 4), held("west", 4)]).await? else { return Ok(()) };
    let autoscaler = world.autoscaler(&format!("{SHRINK} --scale-down-unready-time=1s --max-node-startup-time=1s"))?;
    for node in world.list(&format!("{NODES}?labelSelector=test-cloud/group%3Deast")).await? {
        world.set_status(&node, json!({"conditions": [{"type": "Ready", "status": "Unknown"}]})).await?;
    }
    autoscaler.wait_for("the alarm", async || Ok(!world.events("ClusterUnhealthy").await?.is_empty())).await?;
    world.cloud.edit("east", |group| group.min = 0);
    autoscaler.loops(20).await?;
    assert!(world.deleted().is_empty() && world.marks("east-0").await?.is_empty());
    Ok(())
}

/// Neither the cluster nor the group is unhealthy, and the one node that fails elsewhere is removed as usual.
#[tokio::test]
async fn a_small_zone_that_goes_unready_is_not_deleted() -> Result<()> {
    let Some(world) = World::start([held("workers", 20)]).await? else { return Ok(()) };
    let autoscaler = world.autoscaler(&format!("{SHRINK} --scale-down-unready-time=1s --max-node-startup-time=1s"))?;
    let (stray, dark) = ("workers-0", ["workers-1", "workers-2", "workers-3", "workers-4"]);
    for node in world.list(NODES).await? {
        let name = node["metadata"]["name"].as_str().unwrap_or_default();
        let (zone, fails) = if dark.contains(&name) { ("small", true) } else { ("large", name == stray) };
        let kept = json!({SCALE_DOWN_DISABLED_ANNOTATION: (!fails).to_string()});
        world.patch(&path_of(&node), json!({"metadata": {"labels": {ZONE_LABEL: zone}, "annotations": kept}})).await?;
        if fails {
            world.set_status(&node, json!({"conditions": [{"type": "Ready", "status": "Unknown"}]})).await?;
        }
    }
    let unready = async || autoscaler.metric("cluster_autoscaler_nodes_count", &[r#""unready""#]).await;
    autoscaler.wait_for("the outage", async || Ok(unready().await? == 5.0)).await?;

    world.cloud.edit("workers", |group| group.min = 0);
    autoscaler.wait_for("a removal", async || Ok(!world.deleted().is_empty())).await?;
    // Long past three times the unready time, for which an unhealthy group alone would keep them.
    autoscaler.loops(25).await?;
    assert_eq!(world.deleted(), [stray]);
    assert_eq!(autoscaler.metric("cluster_autoscaler_cluster_safe_to_autoscale", &[]).await?, 1.0);
    for node in dark {
        assert!(world.marks(node).await?.is_empty(), "{node}");
    }
    Ok(())
}

#[tokio::test]
async fn limits_that_hold_back_scaling_are_counted() -> Result<()> {
    let Some(world) = World::start([group("workers", 1)]).await? else { return Ok(()) };
    let autoscaler = world.autoscaler(&format!("{SHRINK} --cores-total=0:4 --memory-total=16:999"))?;
    let skipped = async |labels| autoscaler.metric("cluster_autoscaler_skipped_scale_events_count", labels).await;
    autoscaler.wait_for("the minimum", async || Ok(skipped(&[r#""down""#, "Memory"]).await? > 0.0)).await?;
    world.create(replica_set("web", 2, "3")).await?;
    autoscaler.wait_for("the maximum", async || Ok(skipped(&[r#""up""#, "Cpu"]).await? > 0.0)).await?;
    assert_eq!(skipped(&[r#""up""#, "Memory"]).await? + skipped(&[r#""down""#, "Cpu"]).await?, 0.0);
    Ok(())
}

#[tokio::test]
async fn a_clean_exit_frees_the_nodes_that_were_being_drained() -> Result<()> {
    let Some(world) = World::start([group("workers", 1)]).await? else { return Ok(()) };
    let flags = format!("{SHRINK} --node-delete-delay-after-taint=1h --max-bulk-soft-taint-count=0");
    let autoscaler = world.autoscaler(&flags)?;
    autoscaler.wait_for("a taint", async || Ok(!world.marks("workers-0").await?.is_empty())).await?;
    autoscaler.signal("TERM")?;
    assert!(autoscaler.exit_status().await?.success());
    assert!(world.marks("workers-0").await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_dry_run_says_what_it_would_do_and_writes_nothing() -> Result<()> {
    let mut tainted = group("spare", 1);
    tainted.template.taints.push(core_types::Taint::new("spare", "", core_types::TaintEffect::NoSchedule));
    let Some(world) = World::start([group("workers", 0), tainted]).await? else { return Ok(()) };
    let reads = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]}]);
    let proxy = Proxy::start(&world.limited_user("reader", reads).await?).await?;
    let autoscaler = behind(&proxy, &world, &format!("{SHRINK} --dry-run --debugging-snapshot-enabled"))?;
    let would = async |direction| autoscaler.metric("cluster_autoscaler_dry_run_nodes_total", &[direction]).await;
    autoscaler.wait_for("a removal", async || Ok(would("down").await? >= 1.0)).await?;
    autoscaler.loops(10).await?;
    assert_eq!(would("down").await?, 1.0, "it is counted once");

    let mut web = replica_set("web", 2, "3");
    web["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "PASSWORD", "value": "hunter2"}]);
    world.create(web).await?;
    autoscaler.wait_for("an increase", async || Ok(would("up").await? >= 2.0)).await?;
    autoscaler.loops(10).await?;
    assert_eq!(would("up").await?, 2.0, "each node is counted once");
    autoscaler.says("no permission to create pods/eviction").await?;

    let snapshot = autoscaler.page("/snapshotz").await?;
    assert!(!snapshot.contains("hunter2") && !autoscaler.log().contains("hunter2"));
    let replayed = serde_json::from_str::<planner::Recording>(&snapshot)?.replay(planner::Plugins::default())?.plan;
    assert_eq!(
        replayed.scale_up.increases.iter().map(|it| (&*it.group, it.count())).collect::<Vec<_>>(),
        [("workers", 2)]
    );

    autoscaler.signal("TERM")?;
    assert!(autoscaler.exit_status().await?.success());
    let mut writes = proxy.requests();
    writes.retain(|line| !line.starts_with("GET") && !line.ends_with("/selfsubjectaccessreviews"));
    assert_eq!((writes, world.resizes(), world.deleted()), Default::default());
    Ok(())
}
