//! Pods coming and going leave nothing behind in the memory of the node autoscaler or of `vpa`; `federate` reads no pods.
//! No real API server is fast enough to supply them, so this one is scripted.
#![cfg(target_os = "linux")]

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use axum::{Router, body::Body};
use core_types::{MIB, Node, Pod, PodShape, Resources, Timestamp};
use futures::stream;
use http::{Method, Uri};
use k8s_objects::{node_to_protobuf, pod_to_protobuf};
use providers::grpc::test_cloud::TestCloud;
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    sync::{Mutex, mpsc},
};

use crate::harness::world::{group, replica_set};
use crate::harness::{Program, binary};
use crate::vertical::world::vpa;

/// How many pods exist at a time.
const WAVE: usize = 1000;
/// One pod in so many has a VPA, and reports its usage.
const MEASURED: usize = 4;
/// The time of every sample, so that each counts once.
static START: LazyLock<SystemTime> = LazyLock::new(SystemTime::now);

#[derive(Clone, Copy, Debug)]
enum Daemon {
    Nodes,
    Vpa,
}

#[tokio::test]
async fn memory_stays_flat_as_pods_come_and_go() -> Result<()> {
    churn(Daemon::Nodes, 60_000).await?;
    churn(Daemon::Vpa, 60_000).await
}

#[tokio::test]
#[ignore = "takes minutes unless optimised"]
async fn memory_stays_flat_over_a_million_pods() -> Result<()> {
    churn(Daemon::Nodes, 1_000_000).await?;
    churn(Daemon::Vpa, 1_000_000).await
}

async fn churn(daemon: Daemon, pods: usize) -> Result<()> {
    let cloud = TestCloud::start([group("workers", 10)]).await?;
    let config = tempfile::NamedTempFile::new()?;
    std::fs::write(&config, cloud.config_file())?;
    let (nodes, first_serial) = (cloud.nodes(), Arc::new(AtomicUsize::new(0)));
    let (url, events) = serve(&nodes, first_serial.clone()).await?;
    let mut command = binary();
    match daemon {
        Daemon::Nodes => command
            .args(["--cloud-provider=externalgrpc", "--scan-interval=200ms", "--max-bulk-soft-taint-count=0"])
            .arg("--cloud-config")
            .arg(config.path()),
        Daemon::Vpa => command.args(["vpa", "--dry-run", "--recommender-interval=50ms", "--updater-interval=200ms"]),
    };
    command.args(["--leader-elect=false", "--kubernetes", &url]);
    let program = Program::spawn(command)?;

    let (waves, mut resident) = (pods / WAVE, Vec::new());
    for wave in 0..waves {
        // A count of pending pods that no other wave has shows when the node autoscaler has come this far.
        let is_checkpoint = (wave + 1) % (waves / 3) == 0;
        let pending = if is_checkpoint { 20 + resident.len() } else { 10 };
        let pods: Vec<_> = (0..WAVE).map(|index| pod(wave * WAVE + index, index < pending, &nodes)).collect();
        events.send(pods.iter().flat_map(|pod| event("ADDED", pod)).collect()).await?;
        first_serial.store(wave * WAVE, Ordering::Relaxed);
        let sign = match daemon {
            Daemon::Nodes => is_checkpoint.then_some(("cluster_autoscaler_unschedulable_pods_count", pending)),
            // Each wave stays until its usage has been taken in, since that is kept by pod.
            Daemon::Vpa => {
                Some(("vpa_quality_usage_sample_missing_recommendation_count", (wave + 1) * WAVE / MEASURED))
            }
        };
        if let Some((metric, value)) = sign {
            program.wait_for("the wave", async || Ok(program.metric(metric, &[]).await? == value as f64)).await?;
        }
        if is_checkpoint {
            resident.push(program.metric("process_resident_memory_bytes", &[]).await? / MIB as f64);
        }
        events.send(pods.iter().flat_map(|pod| event("DELETED", pod)).collect()).await?;
    }
    println!("{daemon:?}: MiB resident after each third of {pods} pods: {resident:.1?}");
    assert!(resident[0] > 0.0 && resident[2] - resident[0] < 4.0, "{daemon:?}: {resident:?}");
    Ok(())
}

/// Every pod has a name and a shape of its own. Those that no VPA is for each have an owner too, and few share a
/// namespace. Pending ones fit no group.
fn pod(serial: usize, pending: bool, nodes: &[Node]) -> Vec<u8> {
    let (name, cpu) = (format!("pod-{serial}"), if pending { 64_000 } else { 1 });
    let mut shape = PodShape::requesting(Resources::new(cpu, MIB));
    shape.labels = [("run", name.as_str()), ("app", "web")].into();
    let is_measured = serial.is_multiple_of(MEASURED);
    shape.namespace = if is_measured { "default".into() } else { format!("team-{}", serial / 10).into() };
    let (kind, owner) = if is_measured { ("ReplicaSet", "web") } else { ("Job", name.as_str()) };
    let pod = Pod::pending(name.as_str(), shape).owned_by(kind, owner);
    pod_to_protobuf(&if pending { pod } else { pod.running_on(&nodes[serial % nodes.len()].name) })
}

/// What the lists that come as JSON hold, during the wave that begins with this pod.
fn items(path: &str, first_serial: usize) -> Vec<Value> {
    let usage = |serial| {
        let containers = json!([{"name": "main", "usage": {"cpu": "1"}}]);
        let metadata = json!({"namespace": "default", "name": format!("pod-{serial}")});
        json!({"metadata": metadata, "timestamp": Timestamp::from(*START), "containers": containers})
    };
    match path {
        "/apis/apps/v1/replicasets" => vec![replica_set("web", (WAVE / MEASURED) as u32, "1m")],
        "/apis/autoscaling.k8s.io/v1/verticalpodautoscalers" => {
            let mut vpa = vpa("web", "Recreate");
            vpa["spec"]["targetRef"]["kind"] = json!("ReplicaSet");
            vec![vpa]
        }
        "/apis/metrics.k8s.io/v1beta1/pods" => {
            (first_serial..first_serial + WAVE).step_by(MEASURED).map(usage).collect()
        }
        _ => Vec::new(),
    }
}

/// A server with these nodes and the [`items`], whose watch of pods carries what is sent. It accepts every write.
async fn serve(nodes: &[Node], first_serial: Arc<AtomicUsize>) -> Result<(String, mpsc::Sender<Vec<u8>>)> {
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
            (path, false) => {
                let items = items(path, first_serial.load(Ordering::Relaxed));
                Body::from(json!({"metadata": {"resourceVersion": "1"}, "items": items}).to_string())
            }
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
