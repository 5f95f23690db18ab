//! A snapshot of the cluster, and kube-scheduler's rules over it: does this pod fit there, why not, and where would it
//! land.
//!
//! ```
//! use std::sync::Arc;
//!
//! use core_types::{GIB, Node, Pod, PodShape, Resources};
//! use scheduling::{Placer, Snapshot};
//!
//! let mut snapshot = Snapshot::default();
//! snapshot.set_node(Arc::new(Node::new("a", Resources::new(4000, 16 * GIB).with_pods(110))));
//! let pod = Arc::new(Pod::pending("web", PodShape::requesting(Resources::new(3000, GIB))));
//!
//! let mut what_if = snapshot.fork();
//! let mut placer = Placer::new(&what_if, ["a".into()]);
//! assert_eq!(placer.place(&mut what_if, &pod), Some("a".into()));
//! assert_eq!(what_if.check(&pod, "a").unwrap_err().to_string(), "Insufficient cpu");
//!
//! drop(what_if);
//! assert!(snapshot.check(&pod, "a").is_ok());
//! ```
//!
//! The rules are those of Kubernetes 1.34. No result depends on the order in which objects arrived.

mod census;
mod collections;
mod configuration;
mod filters;
mod fork;
mod journal;
mod misfit;
mod node_info;

mod placer;
mod profile;
mod room;
pub mod scoring;
mod snapshot;
mod storage;

pub use configuration::{ConfigurationError, SchedulerConfiguration};
pub use fork::Fork;
pub use misfit::{ClaimFault, Misfit};
pub use node_info::NodeInfo;
pub use placer::Placer;
pub use profile::{Filter, Profile, ResourceScoring, ScoringStrategy};
pub use room::RoomIndex;
pub use scoring::Scheduler;
pub use snapshot::Snapshot;
