//! How many nodes pending pods need, and which.
//!
//! ```
//! use std::sync::Arc;
//! use std::time::Instant;
//!
//! use core_types::{GIB, Node, NodeGroup, Pod, PodGroup, PodShape, Resources, Template};
//! use estimator::{BinPacking, EstimationContext, Estimator, StaticThreshold, ThresholdLimiter};
//! use scheduling::Snapshot;
//!
//! let shape = Arc::new(PodShape::requesting(Resources::new(1500, GIB)));
//! let pods = PodGroup::gather((0..9).map(|i| Arc::new(Pod::pending(format!("web-{i}"), shape.clone()))));
//! let template = Template::from(Node::new("template", Resources::new(4000, 16 * GIB).with_pods(110)));
//! let group = NodeGroup::new("workers", 0, 100);
//!
//! let start = Instant::now();
//! let limiter = ThresholdLimiter::standard(StaticThreshold::default(), Arc::new(move || start.elapsed()));
//! let estimate =
//!     BinPacking::new(limiter).estimate(&mut Snapshot::default(), &pods, &template, &EstimationContext::new(&group));
//!
//! assert_eq!(estimate.nodes.len(), 5);
//! assert_eq!(estimate.limit, None);
//! ```
//!
//! An [`Estimator`] answers for one node group at a time. [`cheapest_mix`] plans across all of them at once.
//!
//! # From API objects
//!
//! The `k8s-objects` crate, with its feature `k8s-openapi`, converts them:
//!
//! ```
//! # use std::{sync::Arc, time::Duration};
//! # use core_types::{NodeGroup, PodGroup, Template};
//! # use estimator::{BinPacking, EstimationContext, Estimator, StaticThreshold, ThresholdLimiter};
//! # use scheduling::Snapshot;
//! use k8s_objects::{Error, ToModel};
//! use k8s_openapi::api::core::v1 as api;
//!
//! fn nodes_needed(pending: &[api::Pod], like: &api::Node) -> Result<usize, Error> {
//!     let pods = pending.iter().map(|pod| pod.to_model().map(Arc::new)).collect::<Result<Vec<_>, _>>()?;
//!     let (template, group) = (Template::from(like.to_model()?), NodeGroup::new("workers", 0, 100));
//!     let limiter = ThresholdLimiter::standard(StaticThreshold::default(), Arc::new(|| Duration::ZERO));
//!     let (mut cluster, context) = (Snapshot::default(), EstimationContext::new(&group));
//!     Ok(BinPacking::new(limiter).estimate(&mut cluster, &PodGroup::gather(pods), &template, &context).nodes.len())
//! }
//! # let pod: api::Pod = serde_json::from_str(r#"{"spec": {"containers": [{"resources": {"requests": {"cpu": "3"}}}]}}"#)?;
//! # let node: api::Node = serde_json::from_str(r#"{"status": {"allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110"}}}"#)?;
//! # assert_eq!(nodes_needed(&[pod.clone(), pod], &node)?, 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bin_packing;
mod kind;
mod limiter;
mod mix;
mod order;
mod packing;
mod threshold;

pub use bin_packing::{BinPacking, Estimate, Estimator};
pub use limiter::{Clock, Estimation, EstimationLimiter, LimitHit, ThresholdLimiter};
pub use mix::{Mix, MixRequest, Offer, Purchase, Quota, RunnerUp, cheapest_mix};
pub use order::{EstimationPodOrderer, LargestFirst};
pub use threshold::{
    Cap, ClusterCapacityThreshold, EstimationContext, SimilarGroupsThreshold, StaticThreshold, Threshold,
};
