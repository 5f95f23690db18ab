//! The API server is the judge of our protobuf field numbers, in both directions.

use anyhow::{Context, Result};
use core_types::{Kind, Object};
use k8s_objects::{Decoder, node_to_protobuf};
use kube_edge::{Json, Protobuf, Resource};
use serde_json::Value;

use super::client;
use crate::harness::{Cluster, path_of};

const SAMPLES: &str = include_str!("../../crates/k8s-objects/tests/objects/samples.yaml");

/// `runtime.Unknown`, in which the API server expects a message.
fn envelope(kind: &str, message: &[u8]) -> Vec<u8> {
    let field = |number: u8, bytes: &[u8]| {
        [&[number << 3 | 2, bytes.len() as u8 | 0x80, (bytes.len() >> 7) as u8], bytes].concat()
    };
    [b"k8s\0", &*field(1, &[field(1, b"v1"), field(2, kind.as_bytes())].concat()), &field(2, message)].concat()
}

#[tokio::test]
async fn protobuf_and_json_say_the_same() -> Result<()> {
    let Some(cluster) = Cluster::start().await? else { return Ok(()) };
    let (client, decoder) = (client(&cluster.kubeconfig).await?, Decoder::keeping_annotations(["kept"]));
    let created = cluster.create_all(SAMPLES).await?;
    // A pod that is bound stays while it is being deleted.
    cluster
        .delete(&path_of(created.iter().find(|it| it["metadata"]["name"] == "everything").context("no pod")?))
        .await?;

    for (kind, resource) in [(Kind::Pod, Resource::PODS), (Kind::Node, Resource::NODES)] {
        let from_protobuf = |bytes: &[u8]| match kind {
            Kind::Pod => decoder.pod_from_protobuf(bytes).map(Object::from),
            _ => decoder.node_from_protobuf(bytes).map(Object::from),
        };
        let (mut read, mut expected) = (Vec::new(), Vec::new());
        client
            .list_each(&resource.all(), &Protobuf, |bytes| from_protobuf(bytes).map(|object| read.push(object)))
            .await?;
        client
            .list_each(&resource.all(), &Json, |json| decoder.json(kind, json).map(|object| expected.push(object)))
            .await?;
        assert_eq!(read.len(), created.iter().filter(|object| object["kind"] == kind.name()).count());
        assert_eq!(read, expected);
    }

    // Pods written by us lack an image, which plug-ins do not miss, so it is a node that the server is asked to read.
    let source = created.iter().find(|object| object["kind"] == "Node").context("no node")?;
    let Object::Node(node) = decoder.value(Kind::Node, source)? else { anyhow::bail!("not a node") };
    let request = http::Request::post("/api/v1/nodes").header("content-type", "application/vnd.kubernetes.protobuf");
    let copy = node.renamed("copy");
    let stored: Value = cluster.0.request(request.body(envelope("Node", &node_to_protobuf(&copy)))?).await?;
    let Object::Node(stored) = decoder.value(Kind::Node, &stored)? else { anyhow::bail!("not a node") };
    assert_eq!(*stored, core_types::Node { uid: stored.uid.clone(), created: stored.created, ..copy });
    Ok(())
}
