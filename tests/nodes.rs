//! The node autoscaler, with no more permissions than Cluster Autoscaler's chart grants.

use anyhow::{Context, Result};
use providers::grpc::test_cloud::{Fault, ServerTls, TestCloud};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::harness::{
    Program, path_of,
    world::{NODES, SHRINK, World, group, replica_set, upstream_role},
};

const STATUS: &str = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status";
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cluster-autoscaler";
const DELETION_TAINT: &str = "ToBeDeletedByClusterAutoscaler";

async fn status(world: &World) -> Result<Value> {
    Ok(serde_saphyr::from_str(world.get(STATUS).await?["data"]["status"].as_str().context("no status")?)?)
}

async fn holder(world: &World) -> Result<String> {
    Ok(world.get(LEASE).await?["spec"]["holderIdentity"].as_str().unwrap_or_default().into())
}

async fn expect_event(world: &World, autoscaler: &Program, reason: &str, words: &str) -> Result<()> {
    let recorded = async || Ok(world.events(reason).await?.iter().any(|message| message.contains(words)));
    autoscaler.wait_for(&format!("the event {reason}: {words}"), recorded).await
}

/// Creates a ReplicaSet, and waits until the scheduler has turned down all of its pods.
async fn leave_pending(world: &World, name: &str, replicas: u32, cpu: &str) -> Result<String> {
    let set = path_of(&world.create(replica_set(name, replicas, cpu)).await?);
    let turned_down = async || {
        let pods = world.list(&format!("/api/v1/pods?labelSelector=app%3D{name}")).await?;
        Ok(pods.iter().filter(|pod| pod["status"]["conditions"][0]["reason"] == "Unschedulable").count()
            == replicas as usize)
    };
    crate::harness::wait_for("the scheduler's verdict", turned_down).await?;
    Ok(set)
}

#[tokio::test]
async fn grows_a_group_from_zero_shrinks_it_again_and_reports_both() -> Result<()> {
    let Some(world) = World::start([group("workers", 0)]).await? else { return Ok(()) };
    let web = leave_pending(&world, "web", 5, "1500m").await?;
    leave_pending(&world, "giant", 1, "64").await?;
    let autoscaler = world.autoscaler(&format!("{SHRINK} --emit-per-nodegroup-metrics"))?;

    autoscaler.wait_for("the pods to run", async || Ok(world.running("web").await?.len() == 5)).await?;
    assert_eq!(world.resizes(), ["workers+3"]);
    expect_event(&world, &autoscaler, "TriggeredScaleUp", "[{workers 0->3 (max: 10)}]").await?;
    expect_event(&world, &autoscaler, "NotTriggerScaleUp", "1 Insufficient cpu").await?;
    let counted =
        async || Ok(status(&world).await?["nodeGroups"][0]["health"]["nodeCounts"]["registered"]["ready"] == 3);
    autoscaler.wait_for("the status", counted).await?;
    assert_eq!(status(&world).await?["autoscalerStatus"], "Running");
    assert_eq!(autoscaler.page("/health-check").await?, "OK");
    assert_eq!(autoscaler.metric("cluster_autoscaler_scaled_up_nodes_total", &[]).await?, 3.0);
    let target = autoscaler.metric("cluster_autoscaler_node_group_target_count", &[r#"node_group="workers""#]).await?;
    assert_eq!(target, 3.0);

    world.patch(&web, json!({"spec": {"replicas": 0}})).await?;
    let removed = async || Ok(autoscaler.metric("cluster_autoscaler_scaled_down_nodes_total", &[]).await? == 3.0);
    autoscaler.wait_for("the nodes to go", removed).await?;
    assert_eq!(world.deleted(), ["workers-0", "workers-1", "workers-2"]);
    assert_eq!(world.resizes(), ["workers+3"]);
    assert!(!autoscaler.log().contains("no permission"));
    Ok(())
}

#[tokio::test]
async fn drains_a_node_only_once_its_budget_allows() -> Result<()> {
    let Some(world) = World::start([group("workers", 2)]).await? else { return Ok(()) };
    world.run_on("busy", "3", &["workers-0"]).await?;
    world.run_on("guarded", "500m", &["workers-1"]).await?;
    let budget = world.create(json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "guard", "namespace": "default"},
        "spec": {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "guarded"}}},
    }));
    let budget = path_of(&budget.await?);
    let autoscaler = world.autoscaler(SHRINK)?;

    let blocked = async || autoscaler.metric("cluster_autoscaler_unremovable_nodes_count", &["BlockedByPod"]).await;
    autoscaler.wait_for("the budget to be heeded", async || Ok(blocked().await? == 1.0)).await?;
    autoscaler.loops(15).await?;
    assert_eq!(world.running("guarded").await?, ["workers-1"]);
    assert!(world.marks("workers-1").await?.is_empty());

    world.patch(&budget, json!({"spec": {"maxUnavailable": 1}})).await?;
    autoscaler.wait_for("the pod to move", async || Ok(world.running("guarded").await? == ["workers-0"])).await?;
    expect_event(&world, &autoscaler, "ScaleDown", "node workers-1 removed with drain").await?;
    assert_eq!(world.deleted(), ["workers-1"]);
    assert_eq!(autoscaler.metric("cluster_autoscaler_evicted_pods_total", &["succeeded"]).await?, 1.0);
    assert!(world.resizes().is_empty());
    Ok(())
}

#[tokio::test]
async fn turns_to_another_group_when_one_is_out_of_stock() -> Result<()> {
    let Some(world) = World::start([group("scarce", 0), group("ample", 0)]).await? else { return Ok(()) };
    world.cloud.edit("scarce", |group| group.fault = Some(Fault::OutOfStock));
    world
        .create(json!({
            "apiVersion": "v1", "kind": "ConfigMap", "data": {"priorities": "20: [scarce]\n10: [ample]"},
            "metadata": {"name": "cluster-autoscaler-priority-expander", "namespace": "kube-system"},
        }))
        .await?;
    leave_pending(&world, "web", 1, "1").await?;
    let autoscaler = world.autoscaler("--expander=priority")?;

    autoscaler.wait_for("the pod to run", async || Ok(world.running("web").await? == ["ample-0"])).await?;
    expect_event(&world, &autoscaler, "ScaleUpFailed", "to group scarce due to OutOfResource").await?;
    autoscaler.wait_for("the failed machine to go", async || Ok(world.deleted() == ["scarce-0"])).await?;
    assert_eq!(world.resizes(), ["scarce+1", "ample+1"]);
    Ok(())
}

#[tokio::test]
async fn reaches_a_provider_that_demands_a_client_certificate() -> Result<()> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let issue = |name: &str| -> Result<_> {
        let key = KeyPair::generate()?;
        Ok((CertificateParams::new([name.into()])?.signed_by(&key, &authority)?.pem(), key.serialize_pem()))
    };
    let ((cert, key), (client_cert, client_key), trusted) =
        (issue("127.0.0.1")?, issue("autoscaler")?, authority.pem());
    let tls = ServerTls { cert: &cert, key: &key, client_ca: Some(&trusted) };
    let Some(world) = World::around(TestCloud::start_with_tls([group("workers", 0)], tls).await?).await? else {
        return Ok(());
    };
    let config = json!({
        "address": world.cloud.address(), "grpc_timeout": "30s", "cacert": world.write("ca.pem", &trusted)?,
        "cert": world.write("client.pem", &client_cert)?, "key": world.write("client.key", &client_key)?,
    });
    std::fs::write(&world.cloud_config, config.to_string())?;
    leave_pending(&world, "web", 1, "1").await?;

    let autoscaler = world.autoscaler("--v=6")?;
    autoscaler.wait_for("the pod to run", async || Ok(world.running("web").await? == ["workers-0"])).await?;
    let kubeconfig: Value = serde_json::from_slice(&std::fs::read(&world.limited)?)?;
    for secret in [client_key.lines().nth(1), kubeconfig["users"][0]["user"]["token"].as_str()] {
        assert!(!autoscaler.log().contains(secret.context("no secret")?), "the log holds a credential");
    }
    Ok(())
}

#[tokio::test]
async fn a_standby_waits_until_the_leader_is_stopped() -> Result<()> {
    let Some(world) = World::start([group("workers", 0)]).await? else { return Ok(()) };
    // A lease that cannot expire during the test: the standby gets it only by being handed it.
    let flags = "--leader-elect-lease-duration=1h --leader-elect-renew-deadline=10m";
    let leader = world.autoscaler(flags)?;
    leader.loops(1).await?;
    let (first, standby) = (holder(&world).await?, world.autoscaler(flags)?);
    standby.wait_for("the standby", async || Ok(standby.log().contains("standing by"))).await?;
    assert_eq!(standby.page("/health-check").await?, "OK");
    assert!(!standby.page("/metrics").await?.contains("cluster_autoscaler_"));

    leader.signal("TERM")?;
    assert_eq!(leader.exit_status().await?.code(), Some(0));
    world.create(replica_set("web", 1, "1")).await?;
    standby.wait_for("the pod to run", async || Ok(world.running("web").await? == ["workers-0"])).await?;
    assert!(![first.as_str(), ""].contains(&holder(&world).await?.as_str()));
    Ok(())
}

#[tokio::test]
async fn stopping_in_mid_drain_leaves_nothing_that_upstream_would_not_clear() -> Result<()> {
    let Some(world) = World::start([group("workers", 2)]).await? else { return Ok(()) };
    world.run_on("busy", "3", &["workers-0"]).await?;
    world.run_on("small", "500m", &["workers-1"]).await?;
    let autoscaler = world.autoscaler(&format!("{SHRINK} --node-delete-delay-after-taint=1h"))?;
    let marked = async || Ok(world.marks("workers-1").await?.contains(&DELETION_TAINT.into()));
    autoscaler.wait_for("the drain to begin", marked).await?;

    autoscaler.signal("TERM")?;
    assert_eq!(autoscaler.exit_status().await?.code(), Some(0));
    // Cluster Autoscaler removes its two taints, but a cordon only together with the deletion taint.
    let mut left = world.marks("workers-1").await?;
    let tainted = left.contains(&DELETION_TAINT.into());
    left.retain(|mark| !(mark.ends_with("ClusterAutoscaler") || tainted && mark == "cordoned"));
    assert_eq!(left, [""; 0]);
    assert!(world.get(&format!("{NODES}/workers-1")).await?["metadata"]["finalizers"].is_null());
    assert!(world.find(STATUS).await?.is_none());
    assert_eq!((world.running("small").await?, world.deleted()), (vec!["workers-1".into()], vec![]));
    Ok(())
}

#[tokio::test]
async fn names_missing_permissions_and_decides_nothing_from_half_a_picture() -> Result<()> {
    let Some(world) = World::start([group("workers", 1)]).await? else { return Ok(()) };
    let mut rules = upstream_role()?;
    let lacking = ["pods/eviction", "poddisruptionbudgets"].map(|resource| json!([resource]));
    rules.as_array_mut().context("no rules")?.retain(|rule| !lacking.contains(&rule["resources"]));
    let mut command = world.command(SHRINK);
    command.arg("--kubeconfig").arg(world.limited_user("lacking", rules).await?);
    let autoscaler = Program::spawn(command)?;

    for words in ["create pods/eviction", "list poddisruptionbudgets"] {
        autoscaler.wait_for(words, async || Ok(autoscaler.log().contains(words))).await?;
    }
    assert!(world.marks("workers-0").await?.is_empty());
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/lacking";
    world.patch(role, json!({"rules": upstream_role()?})).await?;
    autoscaler.wait_for("the empty node to go", async || Ok(world.deleted() == ["workers-0"])).await
}

#[tokio::test]
async fn steers_a_pod_to_the_node_that_was_bought_for_it() -> Result<()> {
    let Some(world) = World::start([group("workers", 0)]).await? else { return Ok(()) };
    // No scheduler takes this pod, so a nomination can only be ours.
    let mut set = replica_set("web", 1, "3");
    set["spec"]["template"]["spec"]["schedulerName"] = json!("absent");
    world.create(set).await?;
    let autoscaler = world.autoscaler("--steer-pods --bypassed-scheduler-names=absent")?;
    let is_nominated = async || {
        let (pods, nodes) = (world.list("/api/v1/pods").await?, world.list(NODES).await?);
        Ok(pods
            .iter()
            .any(|pod| nodes.iter().any(|node| pod["status"]["nominatedNodeName"] == node["metadata"]["name"])))
    };
    autoscaler.wait_for("a nomination", is_nominated).await
}
