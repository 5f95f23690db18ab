//! Vertical pod autoscaling: the recommender, the updater and the admission webhook, on one set of watches.

mod cluster;
mod config;
mod liveness;
mod monitoring;
mod patch;
mod recommender;
mod scales;
mod updater;
mod watches;
mod webhook;

use std::panic::resume_unwind;
use std::sync::Arc;

use kube_edge::{Client, Election, Leadership, LeaseLost, RateLimit};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use vpa_priority::PriorityProcessor;

use self::cluster::Shared;
pub use self::config::{
    Certificates, PrometheusConfig, RecommenderConfig, Registration, Scope, StatusLease, UpdaterConfig, WebhookConfig,
};
use self::monitoring::Heartbeat;
use self::recommender::RecommenderLoop;
use self::updater::UpdaterLoop;
use self::watches::Watches;
pub use self::webhook::CertificateError;
use self::webhook::Webhook;
use crate::http::{BindError, Server, process_registry};
use crate::leading::while_leading;
use crate::now;

/// Any of the three parts, in one process.
pub struct Daemon {
    /// The cluster.
    pub client: Client,
    /// Each part may make this many requests, so that none holds up another.
    pub limit: RateLimit,
    /// The namespaces to work in.
    pub scope: Scope,
    /// Write nothing, and log what would differ. No webhook is served, and no election is held.
    pub dry_run: bool,
    /// Writes recommendations, while it holds its Lease if there is an election.
    pub recommender: Option<(RecommenderConfig, Option<Election>)>,
    /// Evicts and resizes pods, likewise.
    pub updater: Option<(UpdaterConfig, Option<Election>)>,
    /// Sizes new pods, on every replica.
    pub webhook: Option<WebhookConfig>,
    /// Ranks pods for the updater.
    pub priority: Arc<dyn PriorityProcessor>,
    /// Serves `/metrics` and `/health-check`.
    pub server: Server,
}

/// Why the daemon could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another replica may be leading.
    #[error(transparent)]
    LeaseLost(#[from] LeaseLost),
    /// The webhook's port is unusable.
    #[error(transparent)]
    Bind(#[from] BindError),
    /// The webhook's certificate files are unusable.
    #[error(transparent)]
    Certificate(#[from] CertificateError),
    /// Prometheus' address or credentials are unusable.
    #[error("cannot set up the client for Prometheus: {0}")]
    Prometheus(String),
    /// A metric is declared wrongly.
    #[error(transparent)]
    Metrics(#[from] prometheus::Error),
}

/// What each part is given.
#[derive(Clone)]
struct Context {
    shared: Arc<Shared>,
    client: Client,
    scope: Scope,
    dry_run: bool,
    heartbeat: Heartbeat,
}

impl Daemon {
    /// Runs until `stop`, or until a Lease is lost.
    pub async fn run(self, stop: CancellationToken) -> Result<(), Error> {
        let Self { limit, scope, dry_run, .. } = self;
        let client = if dry_run { self.client.read_only() } else { self.client };
        let (shared, registry, stop) = (Arc::new(Shared::default()), process_registry(), stop.child_token());
        let (mut parts, mut heartbeats) = (JoinSet::new(), Vec::new());
        let mut context = |part| {
            let heartbeat = Heartbeat::new(part);
            heartbeats.push(heartbeat.clone());
            Context {
                shared: shared.clone(),
                client: client.with_own_limit(limit),
                scope: scope.clone(),
                dry_run,
                heartbeat,
            }
        };

        let mut background = Watches {
            client: &client,
            scope: &scope,
            shared: &shared,
            pods: self.recommender.is_some() || self.updater.is_some(),
            kills: self.recommender.is_some(),
            priority: self.priority.clone(),
        }
        .spawn(&registry)?;
        background.spawn(scales::follow(shared.clone(), client.with_own_limit(limit)));

        if let Some(config) = self.webhook.filter(|_| !dry_run) {
            let (webhook, stop) = (Webhook::new(config, context("webhook"), &registry).await?, stop.clone());
            parts.spawn(async move {
                webhook.run(stop).await;
                Ok(())
            });
        }
        if let Some((config, election)) = self.recommender {
            let part = RecommenderLoop::new(config, context("recommender"), &registry).await?;
            parts.spawn(lead(election.filter(|_| !dry_run), stop.clone(), |leadership| part.run(leadership)));
        }
        if let Some((config, election)) = self.updater {
            let part = UpdaterLoop::new(config, self.priority, context("updater"), &registry)?;
            parts.spawn(lead(election.filter(|_| !dry_run), stop.clone(), |leadership| part.run(leadership)));
        }
        let health = move || heartbeats.iter().try_for_each(Heartbeat::check);
        background.spawn(self.server.serve(crate::http::monitoring(registry, health), stop.clone()));

        let mut outcome = Ok(());
        loop {
            tokio::select! {
                // A watch that died would leave its objects looking current for ever.
                Some(Err(error)) = background.join_next() => resume_unwind(error.into_panic()),
                ended = parts.join_next() => match ended {
                    Some(ended) => outcome = outcome.and(ended.unwrap_or_else(|error| resume_unwind(error.into_panic()))),
                    None => return Ok(outcome?),
                },
            }
            stop.cancel();
        }
    }
}

async fn lead<F: Future<Output = ()>>(
    election: Option<Election>,
    stop: CancellationToken,
    work: impl FnOnce(Leadership) -> F,
) -> Result<(), LeaseLost> {
    while_leading(election, &stop, |leadership| stop.run_until_cancelled(work(leadership))).await.map(drop)
}
