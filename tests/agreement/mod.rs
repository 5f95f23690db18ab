//! Our filters against kube-scheduler's, on random clusters. `AGREEMENT_CLUSTERS` says how many; the default is one.
//!
//! The scheduler is given an extender, which it tells of the nodes that passed its filters. The extender notes them and
//! refuses them all, so no pod is bound and every pod is judged against the same cluster.

mod generate;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use axum::{Json, Router, routing::post};
use core_types::{Kind, Object, Pod};
use k8s_objects::Decoder;
use scheduling::{Misfit, Snapshot};
use serde_json::{Value, json};

use self::generate::Generator;
use crate::harness::{Cluster, path_of, wait_for_value};

const COLLECTIONS: [(Kind, &str); 9] = [
    (Kind::Node, "/api/v1/nodes"),
    (Kind::Pod, "/api/v1/pods"),
    (Kind::Namespace, "/api/v1/namespaces"),
    (Kind::PersistentVolume, "/api/v1/persistentvolumes"),
    (Kind::PersistentVolumeClaim, "/api/v1/persistentvolumeclaims"),
    (Kind::StorageClass, "/apis/storage.k8s.io/v1/storageclasses"),
    (Kind::CsiNode, "/apis/storage.k8s.io/v1/csinodes"),
    (Kind::CsiDriver, "/apis/storage.k8s.io/v1/csidrivers"),
    (Kind::CsiStorageCapacity, "/apis/storage.k8s.io/v1/csistoragecapacities"),
];

/// Every verdict that a run must come to often enough to count as tested.
const VERDICTS: &str = "Fits Claim Cordoned Taint NodeAffinity Ports Insufficient DiskConflict VolumeLimit \
    VolumeAffinity NoVolume NoStorage VolumeZone SpreadLabel Spread Affinity AntiAffinity Repelled";

/// By pod name, the nodes that passed the scheduler's filters.
type Passed = Arc<Mutex<BTreeMap<String, BTreeSet<String>>>>;

#[tokio::test]
async fn the_filters_agree_with_kube_scheduler() -> Result<()> {
    let clusters = std::env::var("AGREEMENT_CLUSTERS").map_or(Ok(1), |count| count.parse())?;
    let mut verdicts = BTreeMap::new();
    for seed in 0..clusters {
        let Some(mut cluster) = Cluster::start().await? else { return Ok(()) };
        compare(&mut cluster, seed, &mut verdicts).await.with_context(|| format!("cluster {seed}"))?;
    }
    println!("{} verdicts agree: {verdicts:?}", verdicts.values().sum::<usize>());
    for verdict in VERDICTS.split_whitespace() {
        ensure!(verdicts.get(verdict) >= Some(&10), "too few verdicts of {verdict}: {verdicts:?}");
    }
    Ok(())
}

async fn compare(cluster: &mut Cluster, seed: u64, verdicts: &mut BTreeMap<String, usize>) -> Result<()> {
    populate(cluster, Generator::new(seed)).await?;
    let passed = Passed::default();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let server = tokio::spawn(axum::serve(listener, extender(passed.clone())).into_future());
    cluster
        .start_scheduler_with(json!({
            "extenders": [{"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": true, "httpTimeout": "60s"}],
            "profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
            "podInitialBackoffSeconds": 600, "podMaxBackoffSeconds": 600,
        }))
        .await?;
    let judged = wait_for_value("a verdict on each pod", async || {
        let pods = cluster.list("/api/v1/pods?fieldSelector=spec.nodeName%3D").await?;
        Ok(pods.iter().all(|pod| pod["status"]["conditions"].is_array()).then_some(pods))
    });
    let judged = judged.await?;
    server.abort();

    let mut snapshot = read_snapshot(cluster).await?;
    let names: Vec<_> = snapshot.nodes().map(|info| info.node().name.to_string()).collect();
    let passed = passed.lock().expect("not poisoned");
    let mut disagreements = Vec::new();
    for object in &judged {
        let Object::Pod(pod) = Decoder::default().strict().value(Kind::Pod, object)? else { unreachable!() };
        let ours: Vec<_> = names.iter().map(|node| snapshot.check(&pod, node)).collect();
        let fitting: BTreeSet<_> =
            names.iter().zip(&ours).filter(|(_, ours)| ours.is_ok()).map(|(node, _)| node).collect();
        let theirs: BTreeSet<_> = passed.get(pod.name.as_str()).into_iter().flatten().collect();
        let message = object["status"]["conditions"][0]["message"].as_str().unwrap_or_default();
        if fitting != theirs || !gives_same_reasons(&pod, &ours, message) {
            let spec = &object["spec"];
            disagreements
                .push(format!("{}: {spec}\n  theirs: {theirs:?}, {message}\n  ours: {fitting:?}, {ours:?}", pod.key()));
        }
        for verdict in ours {
            let name = verdict.map_or_else(|misfit| format!("{misfit:?}"), |()| "Fits".into());
            *verdicts.entry(name.split('(').next().unwrap_or_default().into()).or_default() += 1;
        }
    }
    ensure!(disagreements.is_empty(), "{} pods differ:\n{}", disagreements.len(), disagreements.join("\n"));
    Ok(())
}

async fn populate(cluster: &Cluster, mut generator: Generator) -> Result<()> {
    for object in generator.cluster() {
        let created = cluster.create(object).await?;
        if created["kind"] == "Pod" {
            for claim in generator.ephemeral_claims(&created) {
                cluster.create(claim).await?;
            }
        }
        if generator.is_terminating(&created) {
            cluster.delete(&path_of(&created)).await?;
        }
    }
    Ok(())
}

fn extender(passed: Passed) -> Router {
    let filter = async move |Json(request): Json<Value>| {
        let pod = request["Pod"]["metadata"]["name"].as_str().unwrap_or_default().into();
        let nodes = serde_json::from_value(request["NodeNames"].clone()).unwrap_or_default();
        passed.lock().expect("not poisoned").insert(pod, nodes);
        Json(json!({"NodeNames": []}))
    };
    Router::new().route("/filter", post(filter))
}

async fn read_snapshot(cluster: &Cluster) -> Result<Snapshot> {
    let mut snapshot = Snapshot::default();
    for (kind, path) in COLLECTIONS {
        for object in cluster.list(path).await? {
            match Decoder::default().strict().value(kind, &object)? {
                Object::Node(node) => snapshot.set_node(node.into()),
                Object::Pod(pod) => {
                    pod.node.clone().into_iter().for_each(|node| snapshot.add_pod(pod.clone().into(), &node))
                }
                other => snapshot.set_object(other),
            }
        }
    }
    Ok(snapshot)
}

/// Whether the scheduler's message gives each of our reasons for as many nodes.
///
/// It words things otherwise where it rules nodes out by name or claim before filtering, and may give one node several
/// reasons about volumes where we give the first.
fn gives_same_reasons(pod: &Pod, ours: &[Result<(), Misfit>], message: &str) -> bool {
    let mut terms = pod.shape.node_affinity.iter().flat_map(|affinity| &affinity.terms);
    if pod.only_node.is_some() || terms.any(|term| !term.name.is_empty()) {
        return true;
    }
    let mut counts = BTreeMap::<_, usize>::new();
    for misfit in ours.iter().filter_map(|verdict| verdict.as_ref().err()) {
        if !matches!(misfit, Misfit::Claim(..) | Misfit::NoVolume | Misfit::NoStorage) {
            misfit.reasons().into_iter().for_each(|reason| *counts.entry(reason).or_default() += 1);
        }
    }
    let (taints, others): (Vec<_>, Vec<_>) = counts.iter().partition(|(reason, _)| reason.contains("untolerated"));
    // Later patch releases no longer name the taint.
    let tainted: usize = taints.iter().map(|(_, count)| **count).sum();
    let says = |(reason, count): &(&String, &usize)| message.contains(&format!(" {count} {reason}"));
    others.iter().all(says)
        && (taints.iter().all(says) || message.contains(&format!(" {tainted} node(s) had untolerated taint(s)")))
}
