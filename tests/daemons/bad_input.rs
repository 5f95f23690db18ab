//! Objects that the API server accepts, but that are absurd or hold secrets. A test build panics on any overflow.

use anyhow::{Context, Result};
use core_types::{Resources, Taint, TaintEffect};
use providers::grpc::test_cloud::GROUP_LABEL;
use serde_json::{Value, json};

use super::Stage;
use crate::federation::{FEDERATED, maximum};
use crate::harness::world::{group, replica_set};
use crate::vertical::world::{CHECKPOINTS, VPAS, object, passes, recommending};

#[tokio::test]
async fn absurd_objects_overflow_nothing_and_hold_up_no_other_work() -> Result<()> {
    let keys = || (0..10_000).map(|key| format!("k{key}"));
    let mut vast = group("vast", 1);
    (vast.min, vast.max) = (1, 1);
    vast.template.labels = keys().map(|key| (key, "v")).chain([(GROUP_LABEL.into(), "vast")]).collect();
    vast.template.taints.push(Taint::new("vast", "", TaintEffect::NoSchedule));
    // Any more cores or memory would use up the default of `--cores-total` or `--memory-total`.
    vast.template.capacity = Resources::new(300_000_000, 1 << 52).with_pods(i64::MAX).with("nvidia.com/gpu", i64::MAX);
    vast.template.allocatable = vast.template.capacity.clone();
    let Some(mut stage) = Stage::start([vast]).await? else { return Ok(()) };
    let daemons = stage.daemons(&stage.kubeconfig, "").await?;

    let (labels, most): (Value, _) = (keys().map(|key| (key, "v")).collect(), json!({"cpu": "8Ei", "memory": "8Ei"}));
    let among = json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": Vec::from_iter(keys())}]});
    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": among}]);
    let demands = json!({
        "nodeSelector": labels, "tolerations": [{"operator": "Exists"}],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}},
    });
    for (name, replicas, mut spec) in [("bound", 2, json!({"nodeName": "vast-0"})), ("unbound", 1, demands)] {
        spec["containers"] = json!([{"name": "main", "image": "app", "resources": {"requests": most, "limits": most}}]);
        let (mut set, mut vpa) = (replica_set(name, replicas, "1"), recommending(name, "Initial"));
        let mut template = json!({"metadata": {"labels": labels}, "spec": spec});
        template["metadata"]["labels"]["app"] = json!(name);
        set["spec"]["template"] = template;
        stage.create(set).await?;
        let pods = format!("/api/v1/pods?labelSelector=app%3D{name}");
        daemons[0].wait_for(name, async || Ok(stage.list(&pods).await?.len() == replicas as usize)).await?;
        // Pods of this VPA are weighed in every pass, but are too few to be evicted.
        vpa["spec"]["targetRef"]["kind"] = json!("ReplicaSet");
        vpa["spec"]["updatePolicy"] = json!({"updateMode": "Recreate", "minReplicas": i32::MAX});
        vpa["spec"]["resourcePolicy"] = json!({"containerPolicies": [{"containerName": "*", "maxAllowed": most}]});
        stage.create(vpa).await?;
    }
    let budget = json!({"maxUnavailable": i32::MAX, "selector": {"matchLabels": labels}});
    stage.create(object("policy/v1", "PodDisruptionBudget", "vast", budget)).await?;

    stage.demand().await?;
    stage.served(daemons.each_ref()).await?;
    let [nodes, vpa, federate] = &daemons;
    stage.patch(FEDERATED, json!({"spec": {"minReplicas": i32::MAX, "maxReplicas": i32::MAX}})).await?;
    federate.wait_for("the largest share", async || Ok(maximum(&stage).await? == i32::MAX as u64)).await?;
    nodes.wait_for("a verdict", async || Ok(!stage.events("NotTriggerScaleUp").await?.is_empty())).await?;
    passes(vpa, "recommender", 1).await?;
    passes(vpa, "updater", 1).await
}

#[tokio::test]
async fn nothing_that_is_logged_served_or_stored_holds_a_credential_or_an_environment_value() -> Result<()> {
    const PASSWORD: &str = "hunter2";
    let Some(mut stage) = Stage::start([]).await? else { return Ok(()) };
    let daemons = stage.daemons(&stage.kubeconfig, "--v=9").await?;
    let hide = |template: &mut Value| {
        let container = &mut template["spec"]["containers"][0];
        (container["env"], container["args"]) = (json!([{"name": "PASSWORD", "value": PASSWORD}]), json!([PASSWORD]));
        let applied = template.to_string();
        template["metadata"]["annotations"] = json!({"kubectl.kubernetes.io/last-applied-configuration": applied});
    };
    stage.demand_with(hide).await?;
    stage.served(daemons.each_ref()).await?;

    let mut shown = vec![daemons[0].page("/snapshotz").await?];
    for daemon in &daemons {
        shown.extend([daemon.log(), daemon.page("/metrics").await?]);
    }
    for path in ["/api/v1/events", "/api/v1/configmaps", VPAS, CHECKPOINTS, FEDERATED] {
        shown.push(stage.get(path).await?.to_string());
    }
    let shown = shown.concat();
    let kubeconfig: Value = serde_json::from_slice(&std::fs::read(&stage.kubeconfig)?)?;
    let certificate = stage.get("/api/v1/namespaces/default/secrets/vpa-webhook-certificate").await?;
    for secret in [
        &json!(PASSWORD),
        &json!("PRIVATE KEY"),
        &kubeconfig["users"][0]["user"]["token"],
        &certificate["data"]["tls.key"],
    ] {
        assert!(!shown.contains(secret.as_str().context("no secret")?), "{secret}");
    }
    Ok(())
}
