//! Pods coming and going leave nothing behind in the node autoscaler's memory. No real API server is fast enough to
//! supply them, so this one is scripted.
#![cfg(target_os = "linux")]

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use axum::{Router, body::Body};
use core_types::{MIB, Node, Pod, PodShape, Resources};
use futures::stream;
use http::{Method, Uri};
use k8s_objects::{node_to_protobuf, pod_to_protobuf};
use providers::grpc::test_cloud::TestCloud;
use tokio::{
    net::TcpListener,
    sync::{Mutex, mpsc},
};

use crate::harness::{Program, binary, world::group};

/// How many pods exist at a time.
const WAVE: usize = 1000;

#[tokio::test]
async fn memory_stays_flat_as_pods_come_and_go() -> Result<()> {
    churn(60_000).await
}

#[tokio::test]
#[ignore = "takes minutes unless optimised"]
async fn memory_stays_flat_over_a_million_pods() -> Result<()> {
    churn(1_000_000).await
}

async fn churn(pods: usize) -> Result<()> {
    let cloud = TestCloud::start([group("workers", 10)]).await?;
    let config = tempfile::NamedTempFile::new()?;
    std::fs::write(&config, cloud.config_file())?;
    let nodes = cloud.nodes();
    let (url, events) = serve(&nodes).await?;
    let mut command = binary();
    command.args(["--cloud-provider=externalgrpc", "--leader-elect=false", "--scan-interval=200ms"]);
    command.args(["--max-bulk-soft-taint-count=0", "--kubernetes", &url, "--cloud-config"]).arg(config.path());
    let autoscaler = Program::spawn(command)?;

    let (waves, mut resident) = (pods / WAVE, Vec::new());
    for wave in 0..waves {
        // A count of pending pods that no other wave has shows when the autoscaler has come this far.
        let is_checkpoint = (wave + 1) % (waves / 3) == 0;
        let pending = if is_checkpoint { 20 + resident.len() } else { 10 };
        let pods: Vec<_> = (0..WAVE).map(|index| pod(wave * WAVE + index, index < pending, &nodes)).collect();
        events.send(pods.iter().flat_map(|pod| event("ADDED", pod)).collect()).await?;
        if is_checkpoint {
            let seen = async || autoscaler.metric("cluster_autoscaler_unschedulable_pods_count", &[]).await;
            autoscaler.wait_for("the wave", async || Ok(seen().await? == pending as f64)).await?;
            resident.push(autoscaler.metric("process_resident_memory_bytes", &[]).await? / MIB as f64);
        }
        events.send(pods.iter().flat_map(|pod| event("DELETED", pod)).collect()).await?;
    }
    println!("MiB resident after each third of {pods} pods: {resident:.1?}");
    assert!(resident[0] > 0.0 && resident[2] - resident[0] < 4.0, "{resident:?}");
    Ok(())
}

/// Every pod has a name, a shape and an owner of its own, and few share a namespace. Pending ones fit no group.
fn pod(serial: usize, pending: bool, nodes: &[Node]) -> Vec<u8> {
    let (name, cpu) = (format!("pod-{serial}"), if pending { 64_000 } else { 1 });
    let mut shape = PodShape::requesting(Resources::new(cpu, MIB));
    shape.namespace = format!("team-{}", serial / 10).into();
    shape.labels.set("run", name.as_str());
    let pod = Pod::pending(name.as_str(), shape).owned_by("Job", &name);
    pod_to_protobuf(&if pending { pod } else { pod.running_on(&nodes[serial % nodes.len()].name) })
}

/// A server with these nodes and nothing else, whose watch of pods carries what is sent. It accepts every write.
async fn serve(nodes: &[Node]) -> Result<(String, mpsc::Sender<Vec<u8>>)> {
    let list = |items: Vec<Vec<u8>>| {
        envelope(&[field(1, &field(2, b"1")), items.iter().flat_map(|item| field(2, item)).collect()].concat())
    };
    let (no_pods, nodes) = (list(Vec::new()), list(nodes.iter().map(node_to_protobuf).collect()));
    let (sender, events) = mpsc::channel::<Vec<u8>>(1);
    let events = Arc::new(Mutex::new(events));
    let routes = Router::new().fallback(move |method: Method, uri: Uri| async move {
        match (uri.path(), uri.query().is_some_and(|query| query.contains("watch=true"))) {
            _ if method != Method::GET => Body::from("{}"),
            ("/api/v1/pods", true) => Body::from_stream(stream::unfold(events, |events| async move {
                let chunk = events.lock().await.recv().await?;
                Some((Ok::<_, Infallible>(chunk), events))
            })),
            (_, true) => Body::from_stream(stream::once(async {
                tokio::time::sleep(Duration::from_secs(20)).await;
                Ok::<_, Infallible>("")
            })),
            ("/api/v1/pods", false) => Body::from(no_pods),
            ("/api/v1/nodes", false) => Body::from(nodes),
            _ => Body::from(r#"{"metadata": {"resourceVersion": "1"}, "items": []}"#),
        }
    });
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok((url, sender))
}

fn event(kind: &str, object: &[u8]) -> Vec<u8> {
    let event = [field(1, kind.as_bytes()), field(2, &field(1, &envelope(object)))].concat();
    [&(event.len() as u32).to_be_bytes(), event.as_slice()].concat()
}

fn envelope(message: &[u8]) -> Vec<u8> {
    [b"k8s\0", field(2, message).as_slice()].concat()
}

fn field(number: u32, value: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::bytes::encode(number, &value.to_vec(), &mut bytes);
    bytes
}
