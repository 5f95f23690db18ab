use std::{path::Path, process::Command};

use anyhow::{Context, Result};
use core_types::{GIB, Node, Resources};
use providers::grpc::test_cloud::Group;
use serde_json::{Value, json};

use super::{answer, assert_says};
use crate::harness::{
    binary, wait_for,
    world::{NODES, PODS, SHRINK, World, group, replica_set},
};

/// Four nodes: one busy, one with a pod that fits the first, one that a budget holds and one that is empty. Of three
/// pending pods, two fit a group that has no node yet.
async fn scene() -> Result<Option<World>> {
    let large = Group::new("large", 0, 10, Node::new("template", Resources::new(8000, 32 * GIB).with_pods(110)));
    let Some(world) = World::start([group("small", 4), large]).await? else { return Ok(None) };
    world.run_on("db", "2500m", &["small-0"]).await?;
    world.run_on("web", "500m", &["small-1"]).await?;
    world.run_on("api", "500m", &["small-2"]).await?;
    let budget = json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "api", "namespace": "default"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "api"}}},
    });
    world.create(budget).await?;
    world.create(replica_set("batch", 2, "7")).await?;
    world.create(replica_set("giant", 1, "64")).await?;
    let turned_down = async || {
        let pods = world.list(PODS).await?;
        Ok(pods.iter().filter(|pod| pod["status"]["conditions"][0]["reason"] == "Unschedulable").count() == 3)
    };
    wait_for("the scheduler's verdicts", turned_down).await?;
    Ok(Some(world))
}

/// Runs off the test's thread, which serves the cloud.
async fn run(mut command: Command) -> Result<Value> {
    tokio::task::spawn_blocking(move || answer(&mut command)).await?
}

/// With the very flags that the daemon gets.
async fn plan(world: &World, kubeconfig: &Path, more: &[&Path]) -> Result<Value> {
    let mut command = world.command(&format!("plan {SHRINK}"));
    command.env("KUBECONFIG", kubeconfig).args(more);
    run(command).await
}

fn verdict(plan: &Value) -> [&Value; 4] {
    ["add", "remove", "pending", "kept"].map(|key| &plan[key])
}

async fn lister(world: &World, name: &str, resources: &[&str]) -> Result<std::path::PathBuf> {
    world.limited_user(name, json!([{"apiGroups": ["*"], "resources": resources, "verbs": ["list"]}])).await
}

#[tokio::test]
async fn plan_predicts_what_the_daemon_then_does() -> Result<()> {
    let Some(world) = scene().await? else { return Ok(()) };
    let reader = lister(&world, "reader", &["*"]).await?;
    let predicted = plan(&world, &reader, &[]).await?;
    assert_eq!((&predicted["add"], &predicted["remove"]), (&json!({"large": 2}), &json!(["small-1", "small-3"])));
    assert_says(&predicted["pending"], &["default/giant-", "Insufficient cpu (large, small)"]);
    assert_says(&predicted["kept"]["small-2"], &["the disruption budget default/api"]);
    assert_eq!((world.resizes(), world.deleted()), (vec![], vec![]));

    let mut items = Vec::new();
    for path in [NODES, PODS, "/apis/apps/v1/replicasets", "/apis/policy/v1/poddisruptionbudgets"] {
        items.extend(world.list(path).await?);
    }
    let dump = serde_saphyr::to_string(&json!({"apiVersion": "v1", "items": items, "kind": "List"}))?;
    let from_dump = plan(&world, &reader, &[&world.write("dump.yaml", &dump)?]).await?;
    assert_eq!(verdict(&from_dump), verdict(&predicted));

    let autoscaler = world.autoscaler(SHRINK)?;
    let done = async || Ok(world.deleted().len() >= 2 && world.running("batch").await?.len() == 2);
    autoscaler.wait_for("the daemon to act", done).await?;
    let settled = async || Ok(world.list(NODES).await?.len() == 4 && world.running("web").await?.len() == 1);
    autoscaler.wait_for("the cluster to settle", settled).await?;
    autoscaler.loops(15).await?;
    assert_eq!(world.resizes(), ["large+2"]);
    assert_eq!(json!(world.deleted()), predicted["remove"]);

    let after = plan(&world, &reader, &[]).await?;
    assert_eq!(verdict(&after)[..3], [&json!({}), &json!([]), &predicted["pending"]]);
    Ok(())
}

#[tokio::test]
async fn a_snapshot_replays_and_a_narrow_role_is_enough() -> Result<()> {
    let Some(world) = scene().await? else { return Ok(()) };
    let narrow = lister(&world, "narrow", &["nodes", "pods"]).await?;
    let mut command = binary();
    command.args(["plan", "--context=other"]).env("KUBECONFIG", &narrow);
    assert_says(run(command).await.err().context("there is no such context")?, &["other"]);
    let partial = plan(&world, &narrow, &[]).await?;
    assert_eq!(partial["add"], json!({"large": 2}));
    assert_says(&partial["lacking"], &["PodDisruptionBudget", "ReplicaSet"]);

    world.set_booting(false);
    let autoscaler = world.autoscaler("--debugging-snapshot-enabled")?;
    autoscaler.wait_for("the scale-up", async || Ok(world.resizes() == ["large+2"])).await?;
    autoscaler.loops(2).await?;
    let snapshot = world.write("snapshot.json", &autoscaler.page("/snapshotz").await?)?;
    let replay = |words: &[&str]| {
        let mut command = binary();
        command.args(words).arg("--replay").arg(&snapshot);
        run(command)
    };
    // Unlike a fresh plan, it remembers the nodes on their way and the timers that are still running.
    let replayed = replay(&["plan"]).await?;
    assert_eq!(verdict(&replayed)[..3], [&json!({}), &json!([]), &partial["pending"]]);
    assert_eq!(replay(&["explain", "node/small-3"]).await?["kept"]["reason"], "NotUnneededLongEnough");
    Ok(())
}
