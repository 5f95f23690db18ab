//! Shares one horizontal pod autoscaler's minimum and maximum among clusters, whose own HPAs do the scaling.
//!
//! ```
//! use core_types::Timestamp;
//! use federation_hpa::{Allocator, Bounds, Demand, Local, Member, Reading, Request};
//!
//! let member = |current, wanted| {
//!     let (bounds, reading) = (Bounds::new(2, 50), Reading::Wants(wanted));
//!     Member::new(Some(Local { bounds, current, desired: current, last_scale: None, reading }))
//! };
//! let members = [member(50, 72), member(4, 4)];
//! let request = Request { total: Bounds::new(4, 100), members: &members, edited: false, now: Timestamp::EPOCH };
//!
//! assert_eq!(Demand.allocate(&request).shares, [Some(Bounds::new(2, 90)), Some(Bounds::new(2, 10))]);
//! ```
//!
//! There are two levels. An [`Allocator`] says where the bounds should be: [`Demand`] by the members' metrics,
//! [`Stepwise`] a replica at a time. [`reconcile`] takes a whole [`FederatedHpa`] and what is known of each member, and
//! returns the status to store and the writes that are safe to make now. Neither reads a clock or the network.
//!
//! # From API objects
//!
//! [`Hpa`], [`Workload`] and [`FederatedHpa`] deserialise from the API's JSON. [`Hpa::from_object`] takes any type that
//! serialises to it, such as `k8s_openapi`'s:
//!
//! ```
//! # use core_types::Timestamp;
//! # use federation_hpa::{Allocation, Allocator, Bounds, Demand, Hpa, Member, Request};
//! fn share(hpas: &[impl serde::Serialize], total: Bounds, now: Timestamp) -> serde_json::Result<Allocation> {
//!     let member = |hpa| Ok(Member::new(Some(Hpa::from_object(hpa)?.local)));
//!     let members = hpas.iter().map(member).collect::<serde_json::Result<Vec<_>>>()?;
//!     Ok(Demand.allocate(&Request { total, members: &members, edited: false, now }))
//! }
//!
//! let hpa = serde_json::json!({"spec": {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": 3}});
//! let allocation = share(&[&hpa, &hpa], Bounds::new(2, 10), Timestamp::EPOCH)?;
//! assert_eq!(allocation.shares, [Some(Bounds::new(1, 5)); 2]);
//! # Ok::<(), serde_json::Error>(())
//! ```

mod allocator;
mod hpa;
mod reading;
mod reconcile;
mod resource;
mod status;
mod template;
mod workload;

pub use allocator::{Allocation, Allocator, Bounds, Demand, Local, Member, Pods, Reading, Request, Stepwise};
pub use hpa::Hpa;
pub use reconcile::{Contact, Plan, Seen, Sighting, Step, Write, reconcile};
pub use resource::{FederatedHpa, Metadata, Spec, TargetRef};
pub use status::{Condition, MemberState, MemberStatus, Raise, Status};
pub use workload::Workload;

/// The CustomResourceDefinition of [`FederatedHpa`], as one YAML document.
pub const CRD: &str = include_str!("crd.yaml");
