//! A small Kubernetes client for controllers that must stay light and predictable.
//!
//! - [`Client`] sends single requests. Each has a deadline, and none is retried behind the caller's back.
//! - [`Watch`] lists and then watches one resource, and says when its reader is up to date.
//! - [`Election`] picks one leader among replicas, through a Lease.
//! - [`Recorder`] writes events without ever holding up its caller.
//!
//! ```no_run
//! use kube_edge::{Change, Client, Connection, RateLimit, Resource, Watch};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::connect(Connection::InCluster, RateLimit::default()).await?;
//! let mut nodes = Watch::json::<serde_json::Value>(&client, Resource::NODES.all());
//! loop {
//!     for change in nodes.next().await {
//!         if let Change::Removed(node) = change {
//!             println!("{node} is gone");
//!         }
//!     }
//! }
//! # }
//! ```

mod client;
mod connect;
mod discovery;
mod election;
mod error;
mod events;
mod resource;
mod throttle;
mod verbs;
mod watch;

pub use client::Client;
pub use connect::{ConnectError, Connection};
pub use discovery::Served;
pub use election::{Election, InvalidTiming, Leader, Leadership, LeaseLost, LeaseTiming};
pub use error::{ApiError, Failure, Status, Verb};
pub use events::{Duplicates, ObjectRef, Recorder, Severity};
pub use kube::config::Kubeconfig;
pub use resource::{Resource, Target};
pub use throttle::RateLimit;
pub use watch::{Change, Encoding, Frame, Identity, Json, Key, Page, Protobuf, Watch};
