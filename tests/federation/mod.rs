//! `autoscaler federate` with real API servers. The first cluster is both the hub and the member `a`.

mod faults;
mod lifecycle;
mod membership;
mod real_hpa;
mod scale;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::harness::{Api, Cluster, Program, binary, wait_for};

pub(crate) const FEDERATED: &str =
    "/apis/autoscaler.internal/v1alpha1/namespaces/default/federatedhorizontalpodautoscalers/web";
pub(crate) const HPA: &str = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers/web";
const WORKLOAD: &str = "/apis/apps/v1/namespaces/default/deployments/web";
const TARGET_PERCENT: u64 = 50;
pub(crate) const CEILING: u64 = 20;

pub(crate) async fn install_definitions(hub: &Cluster) -> Result<()> {
    hub.create_all(&String::from_utf8(binary().arg("crds").output()?.stdout)?).await.map(drop)
}

/// The hub's permissions, as the manual lists them.
fn hub_rules() -> Value {
    let federated = "federatedhorizontalpodautoscalers";
    json!([
        {"apiGroups": ["autoscaler.internal"], "resources": [federated], "verbs": ["list", "watch", "patch"]},
        {"apiGroups": ["autoscaler.internal"], "resources": [format!("{federated}/status")], "verbs": ["update"]},
        {"apiGroups": ["apps"], "resources": ["controllerrevisions"], "verbs": ["create", "get", "delete"]},
        {"apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch"]},
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["list", "watch"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "create", "update"]},
    ])
}

/// A member's permissions, as the manual lists them.
fn member_rules() -> Value {
    let verbs = ["list", "watch", "create", "patch", "delete"];
    json!([
        {"apiGroups": ["autoscaling"], "resources": ["horizontalpodautoscalers"], "verbs": verbs},
        {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["list", "watch"]},
    ])
}

/// Installs the definitions and the workload, and returns the flags for the members `a`, `b` and so on, with no more
/// than the permissions that they need.
async fn prepare(clusters: &[Cluster]) -> Result<Vec<String>> {
    install_definitions(&clusters[0]).await?;
    let mut flags = vec![flag("--kubeconfig", &clusters[0].limited_user("hub", hub_rules()).await?)];
    for (name, cluster) in ('a'..).zip(clusters) {
        cluster.create(deployment("web")).await?;
        flags.push(flag(&format!("--member={name}"), &cluster.limited_user("member", member_rules()).await?));
    }
    Ok(flags)
}

fn flag(name: &str, path: &Path) -> String {
    format!("{name}={}", path.display())
}

/// Starts the controller, without an election unless the flags say otherwise.
fn federate(flags: &[String]) -> Result<Program> {
    Program::start(["federate", "--leader-elect=false"].into_iter().chain(flags.iter().map(String::as_str)))
}

pub(crate) fn deployment(name: &str) -> Value {
    let container = json!({"name": "main", "image": "app", "resources": {"requests": {"cpu": "1"}}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}},
        },
        "status": {"replicas": 1, "readyReplicas": 1},
    })
}

pub(crate) fn federated(name: &str) -> Value {
    let cpu = json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": TARGET_PERCENT}});
    json!({
        "apiVersion": "autoscaler.internal/v1alpha1", "kind": "FederatedHorizontalPodAutoscaler",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
            "minReplicas": 2, "maxReplicas": CEILING, "metrics": [{"type": "Resource", "resource": cpu}],
        },
    })
}

/// Someone else's HPA.
fn foreign(name: &str, workload: &str) -> Value {
    json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": workload}, "maxReplicas": 7},
    })
}

/// The maximum of a member's HPA; 0 without one.
pub(crate) async fn maximum(member: &Api) -> Result<u64> {
    Ok(member.find(HPA).await?.and_then(|hpa| hpa["spec"]["maxReplicas"].as_u64()).unwrap_or(0))
}

/// Waits for two members' maxima, and fails if they ever add up to more than `ceiling` on the way.
async fn reach(program: &Program, [a, b]: &[Cluster; 2], expected: [u64; 2], ceiling: u64) -> Result<()> {
    let (mut seen, mut most) = ([0; 2], 0);
    let reached = program.wait_for("the maxima", async || {
        // Reading one member on both sides of the other gives a pair that was in force at one instant.
        let (before, between, after) = (maximum(a).await?, maximum(b).await?, maximum(a).await?);
        (seen, most) = ([after, between], most.max(before.min(after) + between));
        Ok(seen == expected)
    });
    reached.await.with_context(|| format!("expected {expected:?}, and saw {seen:?}"))?;
    ensure!(most <= ceiling, "the maxima added up to {most}");
    Ok(())
}

async fn status(hub: &Api) -> Result<federation_hpa::Status> {
    Ok(serde_json::from_value(hub.get(FEDERATED).await?["status"].take())?)
}

/// Waits for a member's row to show a state, and returns its message.
async fn state(program: &Program, hub: &Api, member: &str, state: federation_hpa::MemberState) -> Result<String> {
    let mut message = None;
    let shown = async || {
        message = status(hub).await?.member(member).filter(|row| row.state == state).map(|row| row.message.clone());
        Ok(message.is_some())
    };
    program.wait_for(&format!("{member} to be {state:?}"), shown).await?;
    Ok(message.unwrap_or_default())
}

async fn event(hub: &Api, reason: &str) -> Result<()> {
    let path = format!("/api/v1/namespaces/default/events?fieldSelector=reason%3D{reason}");
    wait_for(reason, async || Ok(!hub.list(&path).await?.is_empty())).await
}

/// Plays one turn of a member's HPA and workload controllers, under a load that needs this many replicas.
async fn report_load(member: &Api, load: u64) -> Result<()> {
    let hpa = member.get(HPA).await?;
    let replicas = load.min(hpa["spec"]["maxReplicas"].as_u64().unwrap_or(1));
    let workload = member.patch(WORKLOAD, json!({"spec": {"replicas": replicas}})).await?;
    member.set_status(&workload, json!({"replicas": replicas, "readyReplicas": replicas})).await?;
    let cpu = json!({"name": "cpu", "current": {"averageUtilization": TARGET_PERCENT * load / replicas}});
    let metrics = json!([{"type": "Resource", "resource": cpu}]);
    let status = json!({"currentReplicas": replicas, "desiredReplicas": replicas, "currentMetrics": metrics});
    member.set_status(&hpa, status).await.map(drop)
}
