//! From manifests to the model. The end-to-end tests check the protobuf field numbers against a real API server.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod faults;
mod kinds;
mod pods;
mod workloads;

use core_types::{Kind, Node, Object, Pod};
use k8s_objects::Decoder;
use serde_json::Value;

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn object(kind: Kind, text: &str) -> Object {
    Decoder::default().value(kind, &yaml(text)).unwrap()
}

fn pod(text: &str) -> Pod {
    let Object::Pod(pod) = object(Kind::Pod, text) else { panic!("not a pod") };
    pod
}

fn node(text: &str) -> Node {
    let Object::Node(node) = object(Kind::Node, text) else { panic!("not a node") };
    *node
}

fn sample(name: &str) -> String {
    let samples: Vec<Value> = serde_saphyr::from_multiple(include_str!("samples.yaml")).unwrap();
    samples.iter().find(|sample| sample["metadata"]["name"] == name).unwrap().to_string()
}
