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

mod bin_packing;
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
