//! kube-controller-manager's own HPA controller in both members.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use federation_hpa::MemberState;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::*;
use crate::harness::path_of;

/// Serves the paths and the shape of metrics-server's API.
const METRICS_API: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pods.metrics.k8s.io
  annotations: {api-approved.kubernetes.io: 'unapproved, a stand-in for tests'}
spec:
  group: metrics.k8s.io
  scope: Namespaced
  names: {kind: PodMetrics, listKind: PodMetricsList, plural: pods, singular: pod}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";
const POD_METRICS: &str = "/apis/metrics.k8s.io/v1beta1/namespaces/default/pods";

/// Starts every pod, and spreads over them a load that needs `load` replicas. With 0 there are no metrics.
async fn play_kubelet(member: &Api, load: u64) -> Result<()> {
    let pods = member.list("/api/v1/namespaces/default/pods").await?;
    let reported = member.list(POD_METRICS).await?;
    let cpu = format!("{}m", 10 * TARGET_PERCENT * load / pods.len().max(1) as u64);
    let containers = json!([{"name": "main", "usage": {"cpu": cpu}}]);
    for pod in &pods {
        let (name, long_ago) = (&pod["metadata"]["name"], "2020-01-01T00:00:00Z");
        if pod["status"]["phase"] != "Running" {
            let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": long_ago});
            member.set_status(pod, json!({"phase": "Running", "startTime": long_ago, "conditions": [ready]})).await?;
        }
        let path = format!("{POD_METRICS}/{}", name.as_str().unwrap_or_default());
        let metrics = json!({
            "apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics",
            "metadata": {"name": name, "labels": pod["metadata"]["labels"]},
            "timestamp": "2021-01-01T00:00:00Z", "window": "15s", "containers": containers,
        });
        match reported.iter().find(|metrics| metrics["metadata"]["name"] == *name) {
            None if load > 0 => member.call(http::Method::POST, POD_METRICS, Some(&metrics)).await?,
            Some(_) if load == 0 => member.delete(&path).await?,
            Some(old) if old["containers"] != containers => member.patch(&path, metrics).await?,
            _ => continue,
        };
    }
    // Pods that are gone report nothing.
    for stale in reported.iter().filter(|old| pods.iter().all(|pod| pod["metadata"]["name"] != old["metadata"]["name"]))
    {
        member.delete(&format!("{POD_METRICS}/{}", stale["metadata"]["name"].as_str().unwrap_or_default())).await?;
    }
    Ok(())
}

async fn runs(program: &Program, member: &Api, replicas: std::ops::RangeInclusive<u64>) -> Result<()> {
    let ready = async || {
        Ok(member.get(WORKLOAD).await?["status"]["readyReplicas"]
            .as_u64()
            .is_some_and(|ready| replicas.contains(&ready)))
    };
    program.wait_for(&format!("{replicas:?} ready pods"), ready).await
}

#[tokio::test]
async fn bounds_follow_the_load_under_the_real_hpa_controller() -> Result<()> {
    let Some(mut clusters) = Cluster::start_many::<2>().await? else { return Ok(()) };
    let flags = prepare(&clusters).await?;
    let loads = Arc::new([4, 4].map(AtomicU64::new));
    let mut kubelets = JoinSet::new();
    for (index, cluster) in clusters.iter_mut().enumerate() {
        cluster.create_all(METRICS_API).await?;
        let pace =
            ["--horizontal-pod-autoscaler-sync-period=1s", "--horizontal-pod-autoscaler-downscale-stabilization=3s"];
        cluster.start_controllers("deployment,replicaset,horizontalpodautoscaling", &pace)?;
        let (member, loads) = (Api::clone(cluster), loads.clone());
        kubelets.spawn(async move {
            loop {
                play_kubelet(&member, loads[index].load(Ordering::Relaxed)).await.ok();
                sleep(Duration::from_millis(200)).await;
            }
        });
    }
    let load = |new: [u64; 2]| loads.iter().zip(new).for_each(|(load, new)| load.store(new, Ordering::Relaxed));
    let [a, b] = &clusters;
    let theirs = path_of(&b.create(foreign("shop", "shop")).await?);
    let shop = path_of(&a.create(federated("shop")).await?);
    a.create(federated("web")).await?;
    let mut program = federate(&flags)?;

    reach(&program, &clusters, [10, 10], CEILING).await?;
    let summed = async || {
        let status = status(a).await?;
        Ok((status.current_replicas, status.desired_replicas, status.cpu_utilization) == (8, 8, Some(50)))
    };
    program.wait_for("the members' sums", summed).await?;

    load([1, 30]);
    reach(&program, &clusters, [1, 19], CEILING).await?;
    runs(&program, b, 19..=19).await?;
    let limited = async || {
        let status = status(a).await?;
        Ok(status.current_replicas == 20
            && status.members.iter().map(|row| row.wanted_replicas).eq([Some(1), Some(30)]))
    };
    program.wait_for("the status to show what b wants", limited).await?;

    // Neither rest nor a restart writes anything.
    program.crash_and_restart().await?;
    let decided = async || Ok(program.metric("federation_member_up", &[]).await? == 2.0);
    program.wait_for("both members", decided).await?;
    sleep(Duration::from_secs(3)).await;
    assert!(program.metric("federation_reconcile_duration_seconds_count", &[]).await? > 0.0);
    assert_eq!(program.metric("federation_writes_total", &[]).await?, 0.0);

    // Whether its metrics fail or it hangs, b keeps its share although a wants it.
    load([1, 0]);
    state(&program, a, "b", MemberState::MetricsFailing).await?;
    load([12, 0]);
    program.wait_for("a to want more", async || Ok(status(a).await?.members[0].wanted_replicas == Some(12))).await?;
    assert_eq!([maximum(a).await?, maximum(b).await?], [1, 19]);
    b.signal_server("STOP")?;
    load([12, 2]);
    state(&program, a, "b", MemberState::Silent).await?;
    assert_eq!(maximum(a).await?, 1);
    b.signal_server("CONT")?;
    runs(&program, a, 11..=CEILING).await?;
    runs(&program, b, 1..=3).await?;
    assert!(maximum(b).await? + maximum(a).await? <= CEILING);

    a.delete(FEDERATED).await?;
    a.delete(&shop).await?;
    let gone = async || Ok([a.find(FEDERATED).await?, a.find(&shop).await?] == [None::<Value>, None]);
    program.wait_for("the deletion", gone).await?;
    assert_eq!([maximum(a).await?, maximum(b).await?], [0, 0]);
    assert_eq!(b.get(&theirs).await?["spec"]["maxReplicas"], 7);
    runs(&program, a, 11..=CEILING).await
}
