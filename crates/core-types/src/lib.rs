//! The model that every part of the autoscaler shares: pods, nodes and node groups cut down to what decisions read,
//! and the traits that several crates implement.
//!
//! ```
//! use core_types::{GIB, Node, Quantity, Resources, Selector};
//!
//! let cpu: Quantity = "1.5".parse()?;
//! let request = Resources::new(cpu.milli(), 2 * GIB);
//! let mut node = Node::new("node-1", Resources::new(4000, 16 * GIB).with_pods(110));
//! node.labels.set("disk", "ssd");
//!
//! assert_eq!(node.allocatable.room_for(&request), 2);
//! assert!("disk in (ssd, nvme)".parse::<Selector>()?.matches(&node.labels));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Nothing here reads a clock or the network. The `k8s-objects` crate converts Kubernetes objects to these types; with
//! its feature `k8s-openapi`, that is `node.to_model()?.allocatable.room_for(&pod.to_model()?.shape.requests)`.

mod boolean;
mod cloud;
mod constraints;
mod duration;
mod expander;
mod group;
mod labels;
mod name;
mod node;
mod object;
mod pod;
mod pod_group;
mod pool;
mod price;
mod quantity;
mod reason;
mod resources;
mod selector;
mod storage;
mod taint;
mod timestamp;
pub mod well_known;
mod workload;

pub use boolean::parse_bool;
pub use cloud::{Cloud, CloudError, CloudProvider, CloudReader, Machine, Refresh, comparable_id};
pub use constraints::{
    HostPort, NodeSelector, NodeSelectorTerm, PodAffinityTerm, Preferences, Protocol, SpreadConstraint, Weighted,
};
pub use duration::{DurationError, format_duration, parse_duration};
pub use expander::{Expander, ExpanderContext, ExpansionOption, Warning};
pub use group::{GroupOptions, Instance, InstanceError, InstanceState, NodeGroup, Template};
pub use labels::{Labelled, Labels};
pub use name::{Name, NamespacedName};
pub use node::{Node, NodeConditions};
pub use object::{ConfigMap, Kind, Namespace, Object, ObjectKey};
pub use pod::{Eviction, Owner, Phase, Pod, PodShape, SafeToEvict, Scheduling};
pub use pod_group::PodGroup;
pub use pool::{Interner, Pool};
pub use price::{PodPricing, Price};
pub use quantity::{Notation, Quantity, QuantityError};
pub use reason::{BlockingPod, BlockingReason, ProcessorError, Unremovable, UnremovableReason};
pub use resources::{GIB, MIB, Resources};
pub use selector::{Operator, Requirement, Selector, SelectorError};
pub use storage::*;
pub use taint::{Taint, TaintEffect, Toleration, ValueMatch};
pub use timestamp::{Timestamp, TimestampError};
pub use workload::{Controller, Controllers, DaemonSet, DisruptionBudget};
