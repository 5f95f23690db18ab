//! Reads Kubernetes objects into the autoscaler's model, keeping only what decisions need.
//!
//! ```
//! use core_types::{Kind, Object};
//! use k8s_objects::Decoder;
//!
//! let json = br#"{
//!     "metadata": {"name": "web-0", "namespace": "shop"},
//!     "spec": {
//!         "initContainers": [{"name": "proxy", "restartPolicy": "Always", "resources": {"requests": {"cpu": "100m"}}}],
//!         "containers": [{"name": "web", "resources": {"requests": {"cpu": 2}}}]
//!     }
//! }"#;
//! let Object::Pod(pod) = Decoder::default().json(Kind::Pod, json)? else { unreachable!() };
//! assert_eq!(pod.shape.requests.cpu, 2100);
//! # Ok::<(), k8s_objects::Error>(())
//! ```
//!
//! - [`Decoder`] reads objects as an API server holds them, from JSON or protobuf.
//! - [`Workload`] reads a manifest as the pods that it would give rise to.
//! - [`pod_to_protobuf`] and [`node_to_protobuf`] go the other way, for plug-ins.
//! - [`ObjectMeta`], [`LabelSelector`] and [`wire`] are parts for wire types of your own.
//! - With the `k8s-openapi` feature, `ToModel` converts that crate's values.

// The exported macros name this crate, and are used in it too.
extern crate self as k8s_objects;

#[macro_use]
pub mod wire;

mod affinity;
mod decoder;
mod error;
mod meta;
mod node;
#[cfg(feature = "k8s-openapi")]
mod openapi;
mod pod;
mod requests;
mod selector;
mod shape;
mod storage;
mod taint;
mod volume;
mod workload;

pub use decoder::Decoder;
pub use error::Error;
pub use meta::{ObjectMeta, OwnerReference};
pub use node::node_to_protobuf;
#[cfg(feature = "k8s-openapi")]
pub use openapi::ToModel;
pub use pod::pod_to_protobuf;
pub use selector::{LabelSelector, SelectorRequirement};
pub use taint::parse_taint_effect;
pub use workload::Workload;
