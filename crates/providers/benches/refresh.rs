//! The time and the calls that a refresh of 500 groups with 5,000 machines takes, against servers in this process.
//! Times include the server's own work.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/providers/aws/script.rs"]
mod script;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::Uri;
use core_types::{CloudReader, GIB, GroupOptions, Node, Refresh, Resources, Timestamp};
use kube_edge::{Client, Connection, RateLimit};
use providers::cluster_api::{self, ClusterApi};
use providers::grpc::ExternalGrpc;
use providers::grpc::test_cloud::{Group, TestCloud};
use providers::kwok::Kwok;
use serde_json::{Value, json};

const GROUPS: usize = 500;
const MACHINES_EACH: usize = 10;
const PAGE: usize = 500;
const INTERVAL: Duration = Duration::from_secs(10);

fn groups() -> impl Iterator<Item = String> + Clone {
    (0..GROUPS).map(|index| format!("g{index}-"))
}

fn machines() -> impl Iterator<Item = (String, String)> {
    groups().flat_map(|group| (0..MACHINES_EACH).map(move |index| (group.clone(), format!("{group}{index}"))))
}

/// Connects and reads once, and then reads for so many simulated `minutes`, which should outlast the provider's caches.
async fn measure(
    name: &str,
    minutes: u32,
    connect: impl Future<Output = impl CloudReader>,
    nodes: Vec<Node>,
    calls: impl Fn() -> usize,
) {
    let (nodes, defaults): (Vec<_>, _) = (nodes.into_iter().map(Arc::new).collect(), GroupOptions::default());
    let ids: HashSet<_> = nodes.iter().map(|node| &node.provider_id).collect();
    assert_eq!(ids.len(), GROUPS * MACHINES_EACH);
    let start = Instant::now();
    let (provider, connecting) = (connect.await, start.elapsed());
    let refresh = async |round: u32| {
        let start = Instant::now();
        let request = Refresh { now: Timestamp::EPOCH + INTERVAL * round, nodes: &nodes, defaults: &defaults };
        let (cloud, elapsed) = (provider.refresh(request).await.unwrap(), start.elapsed());
        assert_eq!(
            cloud.groups.iter().filter(|group| group.error.is_none() && group.template.is_some()).count(),
            GROUPS
        );
        assert!(
            cloud.groups.iter().all(|it| it.target as usize == MACHINES_EACH && it.instances.len() == MACHINES_EACH)
        );
        assert!(ids == cloud.groups.iter().flat_map(|group| &group.instances).map(|instance| &instance.id).collect());
        elapsed
    };
    let (first, first_calls) = (connecting + refresh(0).await, calls());
    let (rounds, mut total) = (minutes * 60 / INTERVAL.as_secs() as u32, Duration::ZERO);
    for round in 1..=rounds {
        total += refresh(round).await;
    }
    let later_calls = (calls() - first_calls) as f64 / f64::from(minutes);
    println!(
        "{name:12} first {first:8.1?} {first_calls:5} calls; at rest {:8.1?} each, {later_calls:.0} calls a minute",
        total / rounds
    );
}

/// A list in pages of the size that clients ask for, each naming the next by its index; any other document, whole.
fn pages(document: Value) -> Vec<String> {
    let Some(items) = document["items"].as_array().filter(|items| !items.is_empty()) else {
        return vec![document.to_string()];
    };
    let page = |(next, page): (usize, &[Value])| {
        let next = if next * PAGE < items.len() { next.to_string() } else { String::new() };
        json!({"metadata": {"resourceVersion": "1", "continue": next}, "items": page}).to_string()
    };
    (1..).zip(items.chunks(PAGE)).map(page).collect()
}

/// An API server with these documents, by path, in which nothing changes.
async fn api_server(documents: impl IntoIterator<Item = (String, Value)>) -> (Client, impl Fn() -> usize) {
    let documents: Arc<HashMap<_, _>> = Arc::new(documents.into_iter().map(|(path, it)| (path, pages(it))).collect());
    let (listener, calls) =
        (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicUsize::new(0)));
    let (url, counter) = (format!("http://{}", listener.local_addr().unwrap()), calls.clone());
    let routes = axum::Router::new().fallback(async move |uri: Uri| {
        counter.fetch_add(1, Ordering::Relaxed);
        let query: HashMap<_, _> = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).collect();
        if query.contains_key("watch") {
            return Body::from_stream(futures::stream::pending::<std::io::Result<String>>());
        }
        let page: usize = query.get("continue").and_then(|page| page.parse().ok()).unwrap_or(0);
        Body::from(documents[uri.path()][page].clone())
    });
    tokio::spawn(axum::serve(listener, routes).into_future());
    (Client::connect(Connection::Url(url), RateLimit::NONE).await.unwrap(), move || calls.load(Ordering::Relaxed))
}

async fn aws() {
    let script =
        script::Script::start(groups().map(|name| (name.clone(), script::Group::new(&name, MACHINES_EACH)))).await;
    let nodes = groups().flat_map(|group| script.state().nodes(&group)).collect();
    measure("aws", 60, async { script.provider(script::Script::settings()) }, nodes, || script.state().calls.len())
        .await;
}

async fn grpc() {
    let template = Node::new("template", Resources::new(4000, 16 * GIB).with_pods(110));
    let groups = groups().map(|id| Group::new(&id, 0, 20, template.clone()).with_running(MACHINES_EACH as u32));
    let cloud = TestCloud::start(groups).await.unwrap();
    let connect = async { ExternalGrpc::new(&cloud.config()).unwrap() };
    measure("externalgrpc", 2, connect, cloud.nodes(), || cloud.state().calls.values().sum()).await;
}

async fn cluster_api() {
    let metadata = |name: &str, owner: &str, owner_name: &str| {
        let annotations = json!({"cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "20"});
        json!({"namespace": "default", "name": name, "annotations": annotations, "ownerReferences": [{"kind": owner, "name": owner_name}]})
    };
    let scalable = |name: String, owner: &str| {
        let machine =
            json!({"spec": {"infrastructureRef": {"apiGroup": "infra.test", "kind": "Template", "name": name}}});
        json!({"metadata": metadata(&name, owner, &name), "spec": {"replicas": MACHINES_EACH, "template": machine}})
    };
    let machine = |(group, name): (String, String)| json!({"metadata": metadata(&name, "MachineSet", &group), "spec": {"providerID": name}, "status": {"nodeRef": {"name": name}}});
    let template = |name: String| json!({"metadata": metadata(&name, "", ""), "status": {"capacity": {"cpu": 4, "memory": "16Gi"}}});
    let list = |items: Vec<Value>| json!({"metadata": {"resourceVersion": "1"}, "items": items});
    let documents = [
        ("", json!({"groups": [{"name": "infra.test", "versions": [{"groupVersion": "infra.test/v1"}]}]})),
        ("/infra.test/v1", json!({"resources": [{"name": "templates", "kind": "Template"}]})),
        ("/infra.test/v1/templates", list(groups().map(template).collect())),
        (
            "/cluster.x-k8s.io",
            json!({"versions": [{"version": "v1beta2"}], "preferredVersion": {"version": "v1beta2"}}),
        ),
        (
            "/cluster.x-k8s.io/v1beta2/machinedeployments",
            list(groups().map(|name| scalable(name, "Cluster")).collect()),
        ),
        (
            "/cluster.x-k8s.io/v1beta2/machinesets",
            list(groups().map(|name| scalable(name, "MachineDeployment")).collect()),
        ),
        ("/cluster.x-k8s.io/v1beta2/machinepools", list(Vec::new())),
        ("/cluster.x-k8s.io/v1beta2/machines", list(machines().map(machine).collect())),
    ];
    let (client, calls) = api_server(documents.map(|(path, document)| (format!("/apis{path}"), document))).await;
    let nodes = machines().map(|(_, name)| Node::new(name, Resources::default())).collect();
    let connect = async { ClusterApi::connect(client, cluster_api::Settings::default()).await.unwrap() };
    measure("clusterapi", 10, connect, nodes, calls).await;
}

async fn kwok() {
    let templates: Vec<_> = groups().map(|name| json!({"metadata": {"labels": {"group": name}}})).collect();
    let config = json!({"readNodesFrom": "configmap", "configmap": {"name": "kwok"}, "nodegroups": {"fromNodeLabelKey": "group"}});
    let data = json!({"data": {"config": config.to_string(), "templates": json!({"items": templates}).to_string()}});
    let (client, calls) = api_server([("/api/v1/namespaces/default/configmaps/kwok".into(), data)]).await;
    let nodes = machines().map(|(group, name)| Node {
        annotations: [("kwok.x-k8s.io/node", "fake"), ("cluster-autoscaler.kwok.nodegroup/name", &group)].into(),
        ..Node::new(format!("kwok:{name}"), Resources::default())
    });
    measure("kwok", 2, async { Kwok::connect(client, "default", "kwok").await.unwrap() }, nodes.collect(), calls).await;
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    aws().await;
    cluster_api().await;
    grpc().await;
    kwok().await;
}
