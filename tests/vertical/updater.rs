//! The updater alone, on recommendations that are already in place.

use anyhow::Result;
use serde_json::{Value, json};

use super::world::{PODS, World, asked, object, passes, recommending, target, template};
use crate::harness::{Program, example, path_of};

const FLAGS: &str = "updater --updater-interval=300ms --use-admission-controller-status=false";

/// The pods of a StatefulSet whose controller is not running, so that none is replaced. Each is named for its CPU.
pub(super) async fn pods_asking_for(world: &World, requests: &[&str]) -> Result<()> {
    let spec =
        json!({"replicas": requests.len(), "selector": {"matchLabels": {"app": "db"}}, "template": template("db")});
    let uid = world.create(object("apps/v1", "StatefulSet", "db", spec)).await?["metadata"]["uid"].take();
    for cpu in requests {
        let mut pod = object("v1", "Pod", cpu, template("db")["spec"].take());
        pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": cpu, "memory": target()["memory"]}});
        pod["metadata"]["labels"] = json!({"app": "db"});
        pod["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": uid, "controller": true}]);
        world.create(pod).await?;
    }
    let mut vpa = recommending("db", "Recreate");
    vpa["spec"]["targetRef"]["kind"] = json!("StatefulSet");
    world.create(vpa).await?;
    world.running("db", requests.len()).await
}

/// The pods that are gone once the updater has nothing more to do, in the order of their eviction.
async fn evictions(world: &World, updater: &Program) -> Result<Vec<Value>> {
    passes(updater, "updater", 3).await?;
    let count = updater.metric("vpa_updater_evicted_pods_total", &[]).await? as usize;
    updater.wait_for("the events", async || Ok(world.events("EvictedByVPA").await?.len() == count)).await?;
    let mut events = world.list("/api/v1/events?fieldSelector=reason%3DEvictedByVPA").await?;
    events.sort_by_key(|event| event["metadata"]["resourceVersion"].as_str().and_then(|it| it.parse::<u64>().ok()));
    Ok(events.iter().map(|event| event["involvedObject"]["name"].clone()).collect())
}

#[tokio::test]
async fn the_neediest_half_is_evicted_in_order_and_a_crash_takes_no_more() -> Result<()> {
    let Some(world) = World::start().await? else { return Ok(()) };
    pods_asking_for(&world, &["2", "7", "400m", "100m", "3", "587m"]).await?;
    let mut updater = world.vpa(FLAGS)?;
    assert_eq!(evictions(&world, &updater).await?, ["100m", "400m", "7"]);

    updater.crash_and_restart().await?;
    passes(&updater, "updater", 3).await?;
    assert_eq!(world.list(PODS).await?.len(), 3);
    Ok(())
}

#[tokio::test]
async fn a_custom_priority_processor_changes_the_order() -> Result<()> {
    let Some(mut command) = example("priority_processor")? else { return Ok(()) };
    let Some(world) = World::start().await? else { return Ok(()) };
    pods_asking_for(&world, &["100m", "400m", "7", "587m"]).await?;
    world.patch(&format!("{PODS}/100m"), json!({"metadata": {"annotations": {"example.com/update-last": ""}}})).await?;
    command.arg("vpa").args(FLAGS.split(' ')).arg("--kubeconfig").arg(&world.kubeconfig);
    assert_eq!(evictions(&world, &Program::spawn(command)?).await?, ["400m", "7"]);
    Ok(())
}

#[tokio::test]
async fn evictions_that_change_nothing_are_backed_off_and_a_stuck_resize_is_evicted() -> Result<()> {
    let Some(world) = World::start().await? else { return Ok(()) };
    for (name, mode) in [("web", "Recreate"), ("resized", "InPlaceOrRecreate")] {
        world.deploy(name, 2).await?;
        world.create(recommending(name, mode)).await?;
    }
    let updater = world.vpa(FLAGS)?;
    updater.wait_for("the back-off", async || Ok(world.events("EvictionBackOff").await? == ["web"])).await?;
    updater
        .wait_for("the resizes", async || Ok(world.sizes("resized", "requests").await? == [target(), target()]))
        .await?;
    passes(&updater, "updater", 5).await?;
    assert_eq!(updater.metric("vpa_updater_evicted_pods_total", &[]).await?, 1.0);

    let stuck = world.pods("resized").await?.remove(0);
    let status = json!({
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}],
        "containerStatuses": [{"name": "main", "resources": {"requests": asked()}}],
    });
    world.set_status(&stuck, status).await?;
    updater.wait_for("the eviction", async || Ok(world.find(&path_of(&stuck)).await?.is_none())).await
}

#[tokio::test]
async fn a_takeover_evicts_ten_at_once_and_then_one_a_second() -> Result<()> {
    let Some(world) = World::start().await? else { return Ok(()) };
    let requests: Vec<_> = (101..131).map(|millicores| format!("{millicores}m")).collect();
    pods_asking_for(&world, &requests.iter().map(String::as_str).collect::<Vec<_>>()).await?;
    let began = std::time::Instant::now();
    let updater = world.vpa("updater --use-admission-controller-status=false")?;
    let half_gone = async || {
        let evicted = 30 - world.list(PODS).await?.len() as u64;
        assert!(evicted <= 10 + began.elapsed().as_secs(), "{evicted} after {:?}", began.elapsed());
        Ok(evicted == 15)
    };
    updater.wait_for("half of them to go", half_gone).await
}
