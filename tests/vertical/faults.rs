//! Crashes in the middle of a write, and watches that fail or hang.

use anyhow::Result;
use serde_json::json;

use super::updater::pods_asking_for;
use super::world::{CHECKPOINTS, PODS, VPAS, World, now, object, on_loopback, passes, recommending, target, vpa};
use crate::harness::Program;
use crate::harness::proxy::{Proxy, Weather};

fn behind(proxy: &Proxy, world: &World, arguments: &str) -> Result<Program> {
    world.vpa(&format!("{arguments} --kubeconfig={}", proxy.kubeconfig.display()))
}

#[tokio::test]
async fn a_crash_at_any_write_loses_no_history_and_evicts_no_more() -> Result<()> {
    let Some(world) = World::start().await? else { return Ok(()) };
    let proxy = Proxy::start(&world.kubeconfig).await?;
    pods_asking_for(&world, &["100m", "200m", "300m", "400m", "410m", "420m"]).await?;
    let flags = "updater --updater-interval=300ms --use-admission-controller-status=false";
    proxy.set(Weather::Loses("100m/eviction"));
    let mut updater = behind(&proxy, &world, flags)?;
    for next in [Weather::LosesAnswerTo("200m/eviction"), Weather::Fine] {
        proxy.crash_at_the_loss(&mut updater, next).await?;
    }
    passes(&updater, "updater", 3).await?;
    let left: Vec<_> = world.list(PODS).await?.iter().map(|pod| pod["metadata"]["name"].clone()).collect();
    assert_eq!(left, ["400m", "410m", "420m"]);
    drop(updater);

    world.deploy("web", 2).await?;
    world.create(vpa("web", "Off")).await?;
    world.set_usage("web", Some(("500m", "1Gi")));
    proxy.set(Weather::Loses("web/status"));
    let mut recommender = behind(&proxy, &world, "recommender --recommender-interval=300ms")?;
    let [create, replace] = ["POST /apis/autoscaling.k8s.io", "checkpoints/web-main"].map(Weather::LosesAnswerTo);
    for next in [create, replace, Weather::Fine] {
        proxy.crash_at_the_loss(&mut recommender, next).await?;
    }
    // With neither usage nor a status, only the checkpoint is left to go by.
    recommender.signal("STOP")?;
    world.set_usage("web", None);
    world.patch(&format!("{VPAS}/web/status"), json!({"status": {"recommendation": null}})).await?;
    recommender.crash_and_restart().await?;
    recommender.wait_for("the same target", async || Ok(world.target("web").await? == target())).await?;
    assert_eq!(world.list(CHECKPOINTS).await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn no_pod_is_evicted_on_what_hung_watches_show() -> Result<()> {
    let Some(world) = World::start().await? else { return Ok(()) };
    pods_asking_for(&world, &["100m", "200m", "300m", "400m"]).await?;
    world.deploy("web", 2).await?;
    world.create(recommending("web", "Recreate")).await?;
    let proxy = Proxy::start(&world.kubeconfig).await?;
    let updater = behind(&proxy, &world, "updater --updater-interval=300ms")?;
    passes(&updater, "updater", 1).await?;

    // One workload loses the half that was to stay, and the other's VPA is switched off.
    proxy.set(Weather::Stalled);
    for pod in ["300m", "400m"] {
        world.delete(&format!("{PODS}/{pod}")).await?;
    }
    world.patch(&format!("{VPAS}/web"), json!({"spec": {"updatePolicy": {"updateMode": "Off"}}})).await?;
    // Evictions have only been waiting for a sign of the webhook.
    let renewed = now().to_string().replace('Z', ".000000Z");
    let mut lease =
        object("coordination.k8s.io/v1", "Lease", "vpa-admission-controller", json!({"renewTime": renewed}));
    lease["metadata"]["namespace"] = json!("kube-system");
    world.create(lease).await?;
    updater.says("the webhook is running\n").await?;
    passes(&updater, "updater", 1).await?;
    assert_eq!(proxy.count("/eviction"), 0);
    assert!(["db", "web"].iter().all(|vpa| updater.log().contains(&format!("for now vpa=default/{vpa}"))));
    Ok(())
}

#[tokio::test]
async fn a_webhook_whose_watches_fail_stops_inviting_evictions() -> Result<()> {
    let Some(world) = World::start().await? else { return Ok(()) };
    let proxy = Proxy::start(&world.kubeconfig).await?;
    let flags = format!("admission-controller --status-lease-update-interval=100ms {}", on_loopback()?);
    let webhook = behind(&proxy, &world, &flags)?;
    let (renewals, rounds) = (|| proxy.count("PUT /apis/coordination.k8s.io"), || proxy.count("/secrets/"));
    webhook.wait_for("a renewal", async || Ok(renewals() > 0)).await?;
    let more_rounds = async |more| {
        let goal = rounds() + more;
        webhook.wait_for("more upkeep", async || Ok(rounds() >= goal)).await
    };

    proxy.set(Weather::Forgetful);
    webhook.says("a watch is out of date").await?;
    more_rounds(1).await?;
    let before = renewals();
    more_rounds(10).await?;
    assert_eq!(renewals(), before);
    proxy.set(Weather::Fine);
    webhook.wait_for("another renewal", async || Ok(renewals() > before)).await
}
