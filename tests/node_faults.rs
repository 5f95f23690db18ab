//! The node autoscaler while its API server, its provider or its own process fails.

use anyhow::Result;
use providers::grpc::test_cloud::{Fault, Group};
use serde_json::json;

use crate::harness::proxy::{Proxy, Weather};
use crate::harness::world::{NODES, SHRINK, World, group, replica_set};
use crate::harness::{Program, wait_for};

const CONFIG_MAPS: &str = "/api/v1/namespaces/kube-system/configmaps";
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cluster-autoscaler";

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

async fn says(autoscaler: &Program, words: &str) -> Result<()> {
    autoscaler.wait_for(words, async || Ok(autoscaler.log().contains(words))).await
}

#[tokio::test]
async fn it_outlives_a_restart_of_the_api_server() -> Result<()> {
    let Some(mut world) = World::start([held("workers", 1)]).await? else { return Ok(()) };
    let autoscaler = world.autoscaler(&format!("{SHRINK} --leader-elect=false"))?;
    world.run_on("old", "3", &["workers-0"]).await?;
    autoscaler.loops(1).await?;

    world.signal_server("KILL")?;
    world.cloud.edit("workers", |group| group.min = 0);
    blind_loops(&autoscaler, 3).await?;
    world.cluster.restart_server().await?;

    world.create(replica_set("new", 1, "3")).await?;
    pods_run(&world, &autoscaler, "new", 1).await?;
    assert_eq!((world.resizes(), world.deleted()), (vec!["workers+1".to_owned()], vec![]));
    Ok(())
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
    says(&autoscaler, "the watch has recovered").await?;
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
    says(&autoscaler, "Group workers cannot be read").await?;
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
async fn a_standby_takes_over_from_a_frozen_leader_which_then_only_exits() -> Result<()> {
    let Some(world) = World::start([group("workers", 0)]).await? else { return Ok(()) };
    let proxy = Proxy::start(&world.limited).await?;
    let leader = behind(&proxy, &world, "--write-status-configmap=false")?;
    leader.loops(1).await?;
    let standby = world.autoscaler("")?;
    says(&standby, "standing by").await?;
    assert_eq!(standby.page("/health-check").await?, "OK");
    assert!(!standby.page("/metrics").await?.contains("cluster_autoscaler_"));

    // The frozen leader's watch will deliver a pending pod, and no node for it.
    leader.signal("STOP")?;
    world.set_booting(false);
    world.create(replica_set("web", 1, "3")).await?;
    standby.wait_for("a scale-up", async || Ok(!world.resizes().is_empty())).await?;
    let before = proxy.requests().len();
    leader.signal("CONT")?;
    assert_eq!(leader.exit_status().await?.code(), Some(1));
    assert!(leader.log().contains("lost the lease"));
    // A renewal may have been on its way when it froze, which the server refuses.
    let mut writes = proxy.requests().split_off(before);
    writes.retain(|line| !line.starts_with("GET") && !line.contains(LEASE));
    assert_eq!((writes, world.resizes()), (vec![], vec!["workers+1".to_owned()]));

    standby.signal("TERM")?;
    assert!(standby.exit_status().await?.success());
    assert_eq!(world.get(LEASE).await?["spec"]["holderIdentity"], "");
    Ok(())
}

#[tokio::test]
async fn a_crash_at_any_step_of_a_scale_up_buys_nothing_twice() -> Result<()> {
    let Some(world) = World::start([group("workers", 0)]).await? else { return Ok(()) };
    let mut autoscaler = world.autoscaler("--leader-elect=false --startup-taint=warming")?;
    let warming = core_types::Taint::new("warming", "", core_types::TaintEffect::NoSchedule);
    world.cloud.edit("workers", |group| group.template.taints.push(warming));
    world.set_booting(false);
    world.create(replica_set("web", 1, "3")).await?;

    autoscaler.wait_for("the request", async || Ok(!world.resizes().is_empty())).await?;
    autoscaler.crash_and_restart().await?;
    autoscaler.loops(5).await?;

    world.set_booting(true);
    autoscaler.wait_for("the node", async || Ok(world.marks("workers-0").await? == ["warming"])).await?;
    autoscaler.crash_and_restart().await?;
    autoscaler.loops(5).await?;

    world.patch(&format!("{NODES}/workers-0"), json!({"spec": {"taints": []}})).await?;
    autoscaler.crash_and_restart().await?;
    pods_run(&world, &autoscaler, "web", 1).await?;
    autoscaler.loops(5).await?;
    assert_eq!(world.resizes(), ["workers+1"]);
    Ok(())
}

#[tokio::test]
async fn a_crash_at_any_step_of_a_drain_loses_no_pod_and_leaves_no_taint() -> Result<()> {
    let nodes = ["workers-0", "workers-1", "workers-2", "workers-3", "workers-4"];
    let Some(world) = World::start([held("workers", 5)]).await? else { return Ok(()) };
    world.run_on("web", "100m", &nodes).await?;
    let proxy = Proxy::start(&world.limited).await?;
    let mut autoscaler =
        behind(&proxy, &world, &format!("{SHRINK} --leader-elect=false --max-bulk-soft-taint-count=0"))?;

    let (mark, read, evict) = ("PUT /api/v1/nodes/", "spec.nodeName", "/eviction");
    let steps = [
        (mark, Weather::LosesAnswerTo(mark)),
        (read, Weather::Loses(read)),
        (evict, Weather::Loses(evict)),
        (evict, Weather::LosesAnswerTo(evict)),
    ];
    for (removed, (request, weather)) in (1..).zip(steps) {
        let seen = proxy.count(request);
        proxy.set(weather);
        world.cloud.edit("workers", |group| group.min -= 1);
        autoscaler.wait_for(request, async || Ok(proxy.count(request) > seen)).await?;
        autoscaler.signal("STOP")?;
        proxy.set(Weather::Fine);
        autoscaler.crash_and_restart().await?;

        let at_rest = async || {
            let (deleted, running) = (world.deleted(), world.running("web").await?);
            let mut rests = deleted.len() == removed && running.len() == nodes.len();
            for node in nodes.into_iter().filter(|node| !deleted.iter().any(|gone| gone == node)) {
                rests &= world.marks(node).await?.is_empty();
            }
            Ok(rests)
        };
        autoscaler.wait_for(&format!("rest after {weather:?}"), at_rest).await?;
        // Nothing collects the pods of a deleted node here, so one that was not evicted would still be listed.
        assert!(world.running("web").await?.iter().all(|node| !world.deleted().contains(node)), "{weather:?}");
    }
    assert!(world.resizes().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_zone_that_goes_unready_is_not_deleted() -> Result<()> {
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
async fn the_pause_stops_a_drain_half_way() -> Result<()> {
    const PODS: usize = 30;
    let Some(world) = World::start([held("workers", 2)]).await? else { return Ok(()) };
    world.run_on("web", "10m", &["workers-0"; PODS]).await?;
    world.run_on("anchor", "3", &["workers-1"]).await?;
    let proxy = Proxy::start(&world.limited).await?;
    // So slow that most evictions are still waiting when the pause comes.
    let autoscaler = behind(&proxy, &world, &format!("{SHRINK} --kube-client-qps=2 --kube-client-burst=1"))?;
    world.cloud.edit("workers", |group| group.min = 0);
    autoscaler.wait_for("an eviction", async || Ok(proxy.count("/eviction") > 0)).await?;

    let name = json!({"name": "autoscaler-pause", "namespace": "kube-system"});
    world
        .create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": name, "data": {"removals": "all"}}))
        .await?;
    autoscaler.wait_for("no taint", async || Ok(world.marks("workers-0").await?.is_empty())).await?;
    let shown = async || Ok(world.get(&format!("{CONFIG_MAPS}/cluster-autoscaler-status")).await?["data"].to_string());
    wait_for("the status", async || shown().await.map(|status: String| status.contains("Removals are paused"))).await?;
    assert_eq!(autoscaler.metric("cluster_autoscaler_paused", &[r#"what="removals""#]).await?, 1.0);
    assert!(proxy.count("/eviction") < PODS && world.deleted().is_empty());

    world.delete(&format!("{CONFIG_MAPS}/autoscaler-pause")).await?;
    autoscaler.wait_for("the removal", async || Ok(world.deleted() == ["workers-0"])).await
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
    says(&autoscaler, "no permission to create pods/eviction").await?;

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
