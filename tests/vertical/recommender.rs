//! Usage, kills, restarts and standbys.

use anyhow::{Context, Result};
use core_types::{GIB, Quantity};
use serde_json::{Value, json};

use super::world::{CHECKPOINTS, LEASES, VPAS, World, now, on_loopback, passes, recommending, target, vpa};
use crate::harness::{path_of, wait_for};

fn memory(amounts: &Value) -> Result<i64> {
    Ok(amounts["memory"].as_str().context("no memory")?.parse::<Quantity>()?.units())
}

fn killed() -> Value {
    let end = json!({"exitCode": 137, "reason": "OOMKilled", "startedAt": now(), "finishedAt": now()});
    let waiting = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    json!({"containerStatuses": [{"name": "main", "restartCount": 1, "state": waiting, "lastState": {"terminated": end}}]})
}

#[tokio::test]
async fn a_standby_resumes_from_the_checkpoints_of_a_leader_that_was_killed() -> Result<()> {
    let Some(world) = World::start().await? else { return Ok(()) };
    world.deploy("web", 2).await?;
    // Its checkpoint's usual name would be too long.
    let (long_name, mut twin) = ("x".repeat(253), vpa("web", "Off"));
    twin["metadata"]["name"] = json!(long_name);
    world.create(twin).await?;
    let web = world.create(vpa("web", "Off")).await?;
    world.set_usage("web", Some(("500m", "1Gi")));

    let flags = "recommender --recommender-interval=300ms --leader-elect";
    let leader = world.vpa(flags)?;
    leader.wait_for("checkpoints", async || Ok(world.list(CHECKPOINTS).await?.len() == 2)).await?;
    assert_eq!([world.target("web").await?, world.target(&long_name).await?], [target(), target()]);
    assert!(world.find(&format!("{LEASES}/vpa-recommender-lease")).await?.is_some());
    assert!(leader.metric("vpa_quality_cpu_recommendation_lower_equal_usage_diffs_cores_count", &[]).await? > 0.0);

    let standby = world.vpa(flags)?;
    standby.wait_for("its port", async || Ok(standby.page("/health-check").await? == "OK")).await?;
    world.set_usage("web", None);
    passes(&leader, "recommender", 2).await?;
    assert_eq!(standby.metric("vpa_recommender_metric_server_responses", &[]).await?, 0.0);
    leader.signal("KILL")?;
    world.set_status(&web, json!({"recommendation": null})).await?;
    standby.wait_for("the same target", async || Ok(world.target("web").await? == target())).await?;
    passes(&standby, "recommender", 1).await?;
    assert_eq!(world.list(CHECKPOINTS).await?.len(), 2);

    world.delete("/apis/apps/v1/namespaces/default/deployments/web?propagationPolicy=Background").await?;
    standby
        .wait_for("the loss to show", async || Ok(world.condition("web", "ConfigUnsupported").await.is_ok()))
        .await?;
    assert_eq!(world.target("web").await?, target());
    Ok(())
}

#[tokio::test]
async fn kills_count_even_if_their_pods_are_gone_by_the_next_pass() -> Result<()> {
    let Some(world) = World::start().await? else { return Ok(()) };
    for name in ["killed", "evicted"] {
        world.deploy(name, 1).await?;
        world.create(vpa(name, "Off")).await?;
    }
    let recommender = world.vpa("recommender --recommender-interval=4s --pod-recommendation-min-memory-mb=1")?;
    recommender.wait_for("a pass", async || Ok(world.status("killed").await?.is_object())).await?;

    let [first, second] = [world.pods("killed").await?.remove(0), world.pods("evicted").await?.remove(0)];
    world.set_status(&first, killed()).await?;
    world.delete(&path_of(&first)).await?;
    world.delete(&path_of(&second)).await?;
    let annotations =
        json!({"offending_containers": "main", "offending_containers_usage": "1Gi", "starved_resource": "memory"});
    let event = json!({
        "apiVersion": "v1", "kind": "Event", "reason": "Evicted",
        "metadata": {"name": "evicted", "namespace": "default", "annotations": annotations},
        "involvedObject": {"kind": "Pod", "namespace": "default", "name": second["metadata"]["name"]},
    });
    world.create(event).await?;
    // 128Mi + 100Mi and 1Gi x 1.2, each to the end of its bucket, with the margin.
    for (name, bytes) in [("killed", "297164212"), ("evicted", "1555165137")] {
        recommender.wait_for(name, async || Ok(world.target(name).await?.is_object())).await?;
        assert_eq!(world.target(name).await?, json!({"memory": bytes}));
    }
    Ok(())
}

#[tokio::test]
async fn one_process_feeds_a_starving_pod_and_respects_node_size_and_recent_usage() -> Result<()> {
    let Some(world) = World::start().await? else { return Ok(()) };
    for name in ["starving", "huge", "capped"] {
        world.deploy(name, 1).await?;
    }
    let mut capped = vpa("capped", "Initial");
    capped["spec"]["resourcePolicy"] =
        json!({"containerPolicies": [{"containerName": "*", "maxAllowed": {"memory": "1Gi"}}]});
    for vpa in [vpa("starving", "Recreate"), vpa("huge", "Initial"), capped] {
        world.create(vpa).await?;
    }
    world.set_usage("huge", Some(("20", "1Gi")));
    world.set_usage("capped", Some(("500m", "3Gi")));
    let flags = format!("--recommender-interval=300ms --updater-interval=300ms --leader-elect {}", on_loopback()?);
    let program = world.vpa(&flags)?;

    let mut has = memory(&world.sizes("starving", "requests").await?[0])?;
    while has < GIB {
        world.running("starving", 1).await?;
        world.set_status(&world.pods("starving").await?[0], killed()).await?;
        let grown = async || {
            let before = has;
            has = memory(world.sizes("starving", "requests").await?.first().context("no pod")?)?;
            Ok(has > before)
        };
        program.wait_for("more memory", grown).await?;
    }

    for name in ["huge", "capped"] {
        world.delete(&path_of(&world.pods(name).await?[0])).await?;
        world.running(name, 1).await?;
    }
    assert_eq!(world.sizes("huge", "requests").await?[0]["cpu"], "8");
    assert_eq!(memory(&world.sizes("capped", "requests").await?[0])?, GIB);
    assert_eq!(memory(&world.sizes("capped", "limits").await?[0])?, 3 * GIB);

    program.signal("TERM")?;
    assert!(program.exit_status().await?.success());
    for lease in ["vpa-recommender-lease", "vpa-updater"] {
        assert_eq!(world.get(&format!("{LEASES}/{lease}")).await?["spec"]["holderIdentity"], "");
    }
    Ok(())
}

#[tokio::test]
async fn a_dry_run_writes_nothing_and_says_where_it_differs() -> Result<()> {
    let Some(world) = World::start().await? else { return Ok(()) };
    for (name, mode, cpu) in [("agreed", "Off", "500m"), ("disputed", "InPlace", "2")] {
        world.deploy(name, 2).await?;
        world.create(recommending(name, mode)).await?;
        world.set_usage(name, Some((cpu, "1Gi")));
    }
    let everything = async || {
        let mut objects = world.pods("disputed").await?;
        let hooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
        for path in [VPAS, CHECKPOINTS, hooks, "/api/v1/secrets", "/api/v1/events?fieldSelector=source%3Dvpa-updater"] {
            objects.extend(world.list(path).await?);
        }
        objects.extend(world.list(LEASES).await?.into_iter().filter(|lease| lease.to_string().contains("vpa-")));
        anyhow::Ok(objects)
    };
    let before = everything().await?;
    let program = world.vpa("--dry-run --leader-elect --recommender-interval=300ms --updater-interval=300ms")?;
    wait_for("a finding", async || Ok(program.log().contains("would recommend"))).await?;
    passes(&program, "updater", 3).await?;
    passes(&program, "recommender", 1).await?;

    let log = program.log();
    let findings: Vec<_> = log.lines().filter(|line| line.contains("dry run: would")).collect();
    assert!(findings.len() == 2 && findings.iter().all(|line| line.contains("default/disputed")), "{findings:?}");
    assert!(log.contains("would resize 2 pods") && log.contains("in place of main (cpu=587m memory=1238659775)"));
    assert_eq!(everything().await?, before);
    Ok(())
}
