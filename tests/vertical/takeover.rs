//! The three parts in place of upstream's, each with only its predecessor's permissions.

use anyhow::Result;
use serde_json::json;

use super::world::{CHECKPOINTS, World, asked, checkpoint, object, on_loopback, passes, target, template, vpa};
use crate::harness::Program;

/// Each of `rules` is groups, resources and verbs.
async fn start(world: &World, part: &str, flags: &str, rules: &[[&str; 3]]) -> Result<Program> {
    let of_all = [
        ["autoscaling.k8s.io", "verticalpodautoscalers", "get,list,watch"],
        ["", "pods,nodes,limitranges,replicationcontrollers", "get,list,watch"],
        ["apps,batch", "daemonsets,deployments,replicasets,statefulsets,jobs,cronjobs", "get,list,watch"],
        ["*", "*/scale", "get,watch"],
    ];
    let rules = of_all.iter().chain(rules).map(|rule| {
        let [groups, resources, verbs] = rule.map(|list| list.split(',').collect::<Vec<_>>());
        json!({"apiGroups": groups, "resources": resources, "verbs": verbs})
    });
    let kubeconfig = world.limited_user(part, rules.collect()).await?;
    world.vpa(&format!("{part} --kubeconfig={} --v=1 --stderrthreshold=info {flags}", kubeconfig.display()))
}

/// A custom kind with a scale subresource, which owns a ReplicaSet.
async fn roll_out(world: &World, name: &str) -> Result<()> {
    let definition = "
        apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: rollouts.example.com}
        spec:
          group: example.com
          scope: Namespaced
          names: {kind: Rollout, plural: rollouts}
          versions:
            - name: v1
              served: true
              storage: true
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
              subresources:
                scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas, labelSelectorPath: .spec.selector}";
    world.create_all(definition).await?;
    let spec = json!({"replicas": 2, "selector": format!("app={name}")});
    let rollout = world.create(object("example.com/v1", "Rollout", name, spec)).await?;
    let spec = json!({"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": template(name)});
    let mut replicas = object("apps/v1", "ReplicaSet", name, spec);
    replicas["metadata"]["ownerReferences"] = json!([{"apiVersion": "example.com/v1", "kind": "Rollout", "name": name, "uid": rollout["metadata"]["uid"], "controller": true}]);
    world.create(replicas).await?;
    world.running(name, 2).await
}

#[tokio::test]
async fn upstreams_objects_checkpoints_and_roles_are_taken_over() -> Result<()> {
    let Some(world) = World::start().await? else { return Ok(()) };
    let workloads = [
        ("web", 4, "Auto"),
        ("off", 2, "Off"),
        ("single", 1, "Recreate"),
        ("guarded", 2, "Recreate"),
        ("resized", 1, "InPlace"),
    ];
    let budget = json!({"maxUnavailable": 0, "selector": {"matchLabels": {"app": "guarded"}}});
    world.create(object("policy/v1", "PodDisruptionBudget", "guarded", budget)).await?;
    for (name, replicas, mode) in workloads {
        world.deploy(name, replicas).await?;
        world.create(vpa(name, mode)).await?;
    }
    roll_out(&world, "custom").await?;
    let (mut custom, mut broken) = (vpa("custom", "Recreate"), vpa("broken", "Recreate"));
    custom["spec"]["targetRef"] = json!({"apiVersion": "example.com/v1", "kind": "Rollout", "name": "custom"});
    broken["spec"]["resourcePolicy"] =
        json!({"containerPolicies": [{"containerName": "*", "maxAllowed": {"cpu": "lots"}}]});
    for vpa in [custom, broken, vpa("aimless", "Recreate")] {
        world.create(vpa).await?;
    }
    for name in workloads.map(|(name, ..)| name).into_iter().chain(["custom", "deleted"]) {
        world.call(http::Method::POST, CHECKPOINTS, Some(&checkpoint(name))).await?;
    }
    let resized = world.pods("resized").await?.remove(0)["metadata"].take();

    let events = ["", "events", "create,get,list,watch,patch,update"];
    let rules = [
        events,
        ["metrics.k8s.io", "pods", "get,list"],
        ["autoscaling.k8s.io", "verticalpodautoscalers/status", "get,patch"],
        ["autoscaling.k8s.io", "verticalpodautoscalercheckpoints", "get,list,watch,create,patch,delete"],
    ];
    let recommender =
        start(&world, "recommender", "--recommender-interval=300ms --checkpoints-gc-interval=1s", &rules).await?;
    let rules = [
        events,
        ["", "pods/eviction", "create"],
        ["", "pods,pods/resize", "patch"],
        ["coordination.k8s.io", "leases", "get,list,watch"],
    ];
    let updater = start(&world, "updater", "--updater-interval=300ms --feature-gates=InPlace=true", &rules).await?;

    // No usage is reported, so this comes from the checkpoints. Without the webhook, only the resize goes ahead.
    recommender.wait_for("a recommendation", async || Ok(world.target("web").await? == target())).await?;
    updater
        .wait_for("the resize", async || Ok(world.events("InPlaceResizedByVPA").await? == [resized["name"].clone()]))
        .await?;
    passes(&updater, "updater", 2).await?;
    assert_eq!(world.sizes("web", "requests").await?, vec![asked(); 4]);
    let pod = world.pods("resized").await?.remove(0);
    assert_eq!(
        (&pod["metadata"]["uid"], &pod["metadata"]["annotations"]["vpaInPlaceUpdated"]),
        (&resized["uid"], &json!("true"))
    );
    assert_eq!(world.sizes("resized", "requests").await?, [target()]);

    let rules = [
        ["admissionregistration.k8s.io", "mutatingwebhookconfigurations", "create,delete,get,list,patch"],
        ["coordination.k8s.io", "leases", "create,update,get,list,watch"],
    ];
    let flags = format!("--reload-cert {} {}", on_loopback()?, world.certificate_files()?);
    let webhook = start(&world, "admission-controller", &flags, &rules).await?;
    for (name, replicas) in [("web", 4), ("custom", 2)] {
        updater.wait_for(name, async || Ok(world.sizes(name, "requests").await? == vec![target(); replicas])).await?;
    }
    passes(&updater, "updater", 2).await?;
    assert_eq!(world.sizes("web", "limits").await?, vec![json!({"cpu": "1174m", "memory": "2477319550"}); 4]);
    for (name, replicas) in [("off", 2), ("single", 1), ("guarded", 2)] {
        assert_eq!(world.sizes(name, "requests").await?, vec![asked(); replicas], "{name}");
    }
    assert_eq!(updater.metric("vpa_updater_evicted_pods_total", &[r#"vpa_name="web""#]).await?, 4.0);
    assert!(updater.metric("vpa_updater_failed_eviction_attempts_total", &[r#"vpa_name="guarded""#]).await? > 0.0);
    assert_eq!(webhook.metric("vpa_admission_controller_admission_pods_total", &[r#"applied="true""#]).await?, 6.0);
    for reason in ["EvictedByVPA", "EvictedPod"] {
        updater.wait_for(reason, async || Ok(world.events(reason).await?.len() == 6)).await?;
    }

    assert!(world.condition("broken", "ConfigUnsupported").await?.contains("containerPolicies[0].maxAllowed.cpu"));
    assert!(world.condition("aimless", "ConfigUnsupported").await?.contains("Deployment aimless"));
    let orphan = format!("{CHECKPOINTS}/deleted-main");
    recommender.wait_for("the orphan to go", async || Ok(world.find(&orphan).await?.is_none())).await?;
    let kept = world.get(&format!("{CHECKPOINTS}/web-main")).await?;
    assert_eq!(kept["metadata"]["annotations"]["example.com/backup"], "daily");
    for program in [recommender, updater, webhook] {
        assert!(!program.log().contains("no permission"));
        assert_eq!(program.page("/health-check").await?, "OK");
        program.signal("TERM")?;
        assert!(program.exit_status().await?.success());
    }
    Ok(())
}
