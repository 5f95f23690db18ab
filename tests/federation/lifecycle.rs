//! One federated object, from its validation to its deletion.

use anyhow::Result;
use federation_hpa::MemberState;
use http::Method;
use serde_json::json;

use super::*;
use crate::harness::path_of;

#[tokio::test]
async fn specs_are_validated_copied_and_kept_off_other_hpas() -> Result<()> {
    let Some(clusters) = Cluster::start_many::<1>().await? else { return Ok(()) };
    let [hub] = &clusters;
    let program = federate(&prepare(&clusters).await?)?;
    let rival = path_of(&hub.create(foreign("older", "web")).await?);
    hub.create(federated("web")).await?;

    for (spec, complaint) in [
        (json!({"minReplicas": 21}), "minReplicas must not exceed maxReplicas"),
        (json!({"minReplicas": 0}), "spec.minReplicas"),
        (json!({"lostAfter": "5 minutes"}), "spec.lostAfter"),
        (json!({"allocator": "Fair"}), "spec.allocator"),
        (json!({"forbiddenWindow": "1m"}), "only to the Stepwise allocator"),
        (json!({"members": [{"name": "a", "minReplicas": 15}, {"name": "b", "minReplicas": 6}]}), "add up to more"),
        (json!({"members": [{"name": "a"}, {"name": "a"}]}), "Duplicate"),
        (json!({"metrics": [{"type": "Pods"}]}), "the field that its type names"),
        (json!({"clusterSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}), "need values"),
    ] {
        let refusal = hub.patch(FEDERATED, json!({ "spec": spec })).await.err().context("accepted")?;
        assert!(format!("{refusal:#}").contains(complaint), "{refusal:#}");
    }

    // Two HPAs on one workload would switch each other off.
    assert!(state(&program, hub, "a", MemberState::Conflict).await?.contains("older"));
    assert_eq!((maximum(hub).await?, status(hub).await?.unmanaged_replicas), (0, 1));
    hub.delete(&rival).await?;
    state(&program, hub, "a", MemberState::Active).await?;

    // The server respells the quantity and fills in the behaviour, neither of which is a reason to write again.
    let queue = json!({"metric": {"name": "queue"}, "target": {"type": "AverageValue", "averageValue": "0.5"}});
    let behavior = json!({"scaleDown": {"stabilizationWindowSeconds": 60}});
    let spec = json!({"metrics": [{"type": "External", "external": queue}], "behavior": behavior});
    hub.patch(FEDERATED, json!({ "spec": spec })).await?;
    let copied = async || Ok(hub.get(HPA).await?["spec"]["metrics"][0]["external"]["target"]["averageValue"] == "500m");
    program.wait_for("the new metric", copied).await?;
    hub.patch(HPA, json!({"spec": {"behavior": null}})).await?;
    let restored =
        async || Ok(hub.get(HPA).await?["spec"]["behavior"]["scaleDown"]["stabilizationWindowSeconds"] == 60);
    program.wait_for("an edit to be undone", restored).await?;
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert_eq!(program.metric("federation_writes_total", &[r#"member="a""#, "ok"]).await?, 3.0);

    hub.patch(FEDERATED, json!({"spec": {"scaleTargetRef": {"apiVersion": "v1", "kind": "Secret"}}})).await?;
    assert_eq!(state(&program, hub, "a", MemberState::Failing).await?, "a Secret cannot be scaled");
    hub.patch(FEDERATED, json!({"spec": {"scaleTargetRef": {"apiVersion": "example.com/v1", "kind": "Rollout"}}}))
        .await?;
    state(&program, hub, "a", MemberState::NoWorkload).await?;
    program.wait_for("the HPA to go", async || Ok(maximum(hub).await? == 0)).await?;
    assert_eq!(hub.get(WORKLOAD).await?["metadata"]["generation"], 1);
    Ok(())
}

#[tokio::test]
async fn orphaning_is_honoured_even_if_the_controller_was_away() -> Result<()> {
    let Some(mut clusters) = Cluster::start_many::<1>().await? else { return Ok(()) };
    let flags = prepare(&clusters).await?;
    clusters[0].start_controllers("garbagecollector", &[])?;
    let [hub] = &clusters;

    for (policy, left) in [("Orphan", CEILING), ("Foreground", 0)] {
        let program = federate(&flags)?;
        hub.create(federated("web")).await?;
        state(&program, hub, "a", MemberState::Active).await?;
        // The collector may not have heard of so new an object's witness unless it has caught up with a later one.
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "0"});
        let metadata = json!({"name": "later", "namespace": "default", "ownerReferences": [owner]});
        let later = json!({"apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata": metadata, "revision": 1, "data": {}});
        let later = path_of(&hub.create(later).await?);
        wait_for("the garbage collector", async || Ok(hub.find(&later).await?.is_none())).await?;
        drop(program);

        hub.call(Method::DELETE, FEDERATED, Some(&json!({ "propagationPolicy": policy }))).await?;
        let only_ours =
            async || Ok(hub.get(FEDERATED).await?["metadata"]["finalizers"].as_array().map(Vec::len) == Some(1));
        wait_for("the collector to take its finalizer off", only_ours).await?;
        let program = federate(&flags)?;
        let witnesses = async || hub.list("/apis/apps/v1/controllerrevisions").await;
        let gone = async || Ok(hub.find(FEDERATED).await?.is_none() && witnesses().await?.is_empty());
        program.wait_for("the deletion", gone).await?;
        assert_eq!(maximum(hub).await?, left, "{policy}");
    }
    Ok(())
}
