//! Cluster API, AWS and kwok against real servers, and the simulator's cloud against the same contract.

#![allow(clippy::unwrap_used, reason = "the contract's fixtures fail by panicking")]

mod aws;
mod cluster_api;
mod kwok;
mod simulated;
mod wire_types;

use std::{path::Path, process::Command, sync::Arc, time::SystemTime};

use anyhow::Result;
use core_types::{Cloud, CloudReader, GroupOptions, Kind, Node, Object, Refresh};
use k8s_objects::Decoder;
use kube_edge::{Client, Connection, RateLimit};
use serde_json::{Value, json};

use crate::harness::{
    Api, Program, binary, path_of,
    world::{NODES, SHRINK, World, replica_set, upstream_role},
};

async fn client(kubeconfig: &Path) -> Result<Client> {
    let connection = Connection::Kubeconfig { path: Some(kubeconfig.into()), context: None };
    Ok(Client::connect(connection, RateLimit::NONE).await?)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

async fn nodes(api: &Api) -> Result<Vec<Node>> {
    let decode = |node: &Value| match Decoder::default().value(Kind::Node, node)? {
        Object::Node(node) => Ok(*node),
        other => anyhow::bail!("{other:?} is no node"),
    };
    api.list(NODES).await?.iter().map(decode).collect()
}

async fn read(provider: &dyn CloudReader, nodes: Vec<Node>) -> Result<Cloud> {
    let nodes: Vec<_> = nodes.into_iter().map(Arc::new).collect();
    Ok(provider
        .refresh(Refresh { now: SystemTime::now().into(), nodes: &nodes, defaults: &GroupOptions::default() })
        .await?)
}

/// A ready node with 2 cores.
fn registration(name: &str, provider_id: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "spec": {"providerID": provider_id},
        "status": {"capacity": {"cpu": "2", "memory": "8Gi", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// Cluster Autoscaler's role, and these rules.
fn upstream_role_and(rules: &Value) -> Result<Value> {
    Ok([&upstream_role()?, rules].into_iter().filter_map(Value::as_array).flatten().cloned().collect())
}

fn command(provider: &str, kubeconfig: &Path) -> Command {
    let mut command = binary();
    command.arg(format!("--cloud-provider={provider}")).arg("--kubeconfig").arg(kubeconfig);
    scale_down_quickly(&mut command);
    command
}

fn scale_down_quickly(command: &mut Command) {
    command.args(["--scan-interval=200ms", "--kube-client-qps=200", "--leader-elect=false"]);
    command.args(SHRINK.split_whitespace());
}

/// Takes an empty group of 2-core nodes to three, to the one that keeps its pod, and back to none. `play` acts as the
/// cloud, once.
async fn grow_and_shrink(world: &World, autoscaler: &Program, play: impl AsyncFn() -> Result<()>) -> Result<()> {
    let mut set = replica_set("web", 3, "1500m");
    set["spec"]["template"]["spec"]["tolerations"] = json!([{"key": "kwok-provider", "operator": "Exists"}]);
    let set = path_of(&world.create(set).await?);
    let mut hosts = Vec::new();
    for replicas in [3, 1, 0] {
        world.patch(&set, json!({"spec": {"replicas": replicas}})).await?;
        let fits = async || {
            play().await?;
            let names: Vec<_> = nodes(world).await?.iter().map(|node| node.name.to_string()).collect();
            Ok(names.len() == replicas && world.running("web").await? == names)
        };
        autoscaler.wait_for(&format!("{replicas} pods on as many nodes"), fits).await?;
        let now = world.running("web").await?;
        assert!(hosts.is_empty() || now.iter().all(|host| hosts.contains(host)), "{now:?} should be among {hosts:?}");
        hosts = now;
    }
    Ok(())
}
