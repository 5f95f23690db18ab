//! The controller of federated HPAs.
//!
//! One task owns all state and calls [`federation_hpa::reconcile`]. Watches, probes and writes run on tasks of their own
//! and report to it, so a member that hangs holds up nothing.

mod driver;
mod events;
mod hub;
mod index;
mod link;
mod member;
mod metrics;
mod roster;
mod secrets;
mod source;

use std::sync::Arc;

use core_types::{Labels, Name, NamespacedName};
use federation_hpa::Allocator;
use kube_edge::{Client, Election, Key, LeaseLost, RateLimit};
use tokio_util::sync::CancellationToken;

use self::driver::Driver;
use self::metrics::Metrics;
use crate::http::{self, Server};
use crate::leading::while_leading;
use crate::now;

/// How many writes may be under way to one cluster.
const CONCURRENT_WRITES: usize = 16;

/// Everything that the controller runs with.
pub struct Federation {
    /// The cluster that holds the federated objects.
    pub hub: Client,
    /// The hub's namespace in which Secrets add members.
    pub namespace: String,
    /// The members that are always there. Each wins over a Secret for the same name.
    pub members: Vec<FixedMember>,
    /// The rate limit for each member that a Secret adds.
    pub limit: RateLimit,
    /// For the objects whose spec names no allocator.
    pub allocator: Box<dyn Allocator>,
    /// The election to win before acting, if there is one.
    pub election: Option<Election>,
    /// Serves `/metrics` and `/health-check`.
    pub server: Server,
}

/// A member that is known at the start.
pub struct FixedMember {
    /// Its name in specs, statuses and metrics.
    pub name: Name,
    /// What cluster selectors test.
    pub labels: Labels,
    /// Its API server.
    pub client: Client,
}

impl Federation {
    /// Runs until `stop`, or until the Lease is lost. Every other failure is reported and tried again.
    pub async fn run(self, stop: CancellationToken) -> Result<(), Error> {
        let Self { hub, namespace, members, limit, allocator, election, server } = self;
        let registry = http::process_registry();
        let metrics = Arc::new(Metrics::register(&registry)?);
        let health = metrics.clone();
        tokio::spawn(server.serve(http::monitoring(registry, move || health.check()), stop.clone()));

        let work = |leadership| {
            let settings = driver::Settings { hub, namespace, members, limit, allocator, leadership, metrics };
            stop.run_until_cancelled(Driver::run(settings))
        };
        while_leading(election, &stop, work).await?;
        Ok(())
    }
}

/// Why the controller ended.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another replica may be acting.
    #[error(transparent)]
    Lease(#[from] LeaseLost),
    /// The metrics could not be set up.
    #[error(transparent)]
    Metrics(#[from] prometheus::Error),
}

fn name_of(key: Key) -> NamespacedName {
    NamespacedName::new(key.namespace, key.name)
}
