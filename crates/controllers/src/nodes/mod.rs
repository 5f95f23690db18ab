//! The node autoscaler's daemon: everything between the [`Planner`] and the world.
//!
//! Watches, provider readings and the outcomes of actions are posted to one thread, which owns the model and decides.
//! Its actions run as tasks, and its plans are reported as logs, events, metrics and the status ConfigMap.

mod config;
mod decider;
mod dispatch;
mod edits;
mod executor;
mod health;
mod observe;
mod pace;
mod permissions;
mod report;
mod snapshot;

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use core_types::{CloudProvider, Timestamp};
use kube_edge::{Client, Election, Leadership, LeaseLost};
use planner::Planner;
use prometheus::Registry;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub use self::config::Config;
use self::decider::{Decider, Message};
use self::dispatch::Dispatcher;
use self::executor::Executor;
use self::health::Health;
pub use self::observe::read_cluster;
use self::report::Reporter;
use crate::http::{Server, monitoring, process_registry};
use crate::leading::while_leading;
use crate::now;

/// For each of the four stages of leaving, which with the Lease's release fit a pod's usual 30 s.
const EXIT_STAGE: Duration = Duration::from_secs(5);

/// Why the daemon could not go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another replica may be leading.
    #[error(transparent)]
    LeaseLost(#[from] LeaseLost),
    /// A metric could not be registered.
    #[error("cannot set up metrics: {0}")]
    Metrics(#[from] prometheus::Error),
    /// The planner, a processor or a watch panicked.
    #[error("stopping after an internal error")]
    Crashed,
}

/// The node autoscaler, ready to run.
pub struct Daemon {
    /// How it paces itself and reports.
    pub config: Config,
    /// The cluster to scale.
    pub client: Client,
    /// Where nodes come from.
    pub provider: Arc<dyn CloudProvider>,
    /// What decides. If its settings ask for a dry run, nothing is written anywhere.
    pub planner: Planner,
    /// The election to win first, if any. A dry run takes no part in it.
    pub election: Option<Election>,
    /// Where `/metrics`, `/health-check` and `/snapshotz` are served.
    pub server: Server,
}

impl Daemon {
    /// Runs until `stop` is cancelled. After an error, the process should exit.
    pub async fn run(self, stop: CancellationToken) -> Result<(), Error> {
        let Self { config, client, provider, planner, election, server } = self;
        let (registry, health, (inbox, messages)) = (process_registry(), Health::new(&config), mpsc::channel());
        let checked = health.clone();
        let mut routes = monitoring(registry.clone(), move || checked.check(Instant::now()));
        if config.debugging_snapshot {
            routes = routes.merge(snapshot::route(inbox.clone(), health.clone()));
        }
        let _serving = AbortOnDropHandle::new(tokio::spawn(server.serve(routes, stop.clone())));
        let needed = permissions::needed(&config, planner.settings(), election.as_ref());
        let _checking = AbortOnDropHandle::new(tokio::spawn(permissions::check(client.clone(), needed)));

        let (client, election) =
            if planner.settings().dry_run { (client.read_only(), None) } else { (client, election) };
        let term = Term { config, client, provider, planner, registry, health, inbox, messages };
        while_leading(election, &stop, |leadership| term.run(leadership, stop.child_token())).await?.unwrap_or(Ok(()))
    }
}

/// What a replica needs once it leads.
struct Term {
    config: Config,
    client: Client,
    provider: Arc<dyn CloudProvider>,
    planner: Planner,
    registry: Registry,
    health: Health,
    inbox: Sender<Message>,
    messages: Receiver<Message>,
}

impl Term {
    async fn run(self, leadership: Leadership, stop: CancellationToken) -> Result<(), Error> {
        let Self { config, client, provider, planner, registry, health, inbox, messages } = self;
        let (client, dry_run) = (leadership.guard(&client), planner.settings().dry_run);
        let (reporter, mut status) = Reporter::new(&config, planner.settings(), &client, &registry, health)?;
        let (decoder, changes) = (observe::decoder(planner.settings()), inbox.clone());
        let deliver = move |batch| drop(changes.send(Message::Changed(batch)));
        let mut watches = observe::watch(&client, &config.namespace, &planner, deliver);
        let under_way = TaskTracker::new();
        let dispatcher = Dispatcher {
            runtime: Handle::current(),
            inbox: inbox.clone(),
            reader: provider.clone(),
            executor: (!dry_run).then(|| Executor::new(&client, provider.clone(), leadership.clone(), decoder).into()),
            under_way: under_way.clone(),
            stop: stop.clone(),
            drains: HashMap::new(),
            marked: HashSet::new(),
        };
        let decider = Decider::new(planner, config.frequent_loops, leadership, dispatcher, reporter);
        let mut deciding = spawn_blocking(move || decider.run(&messages));
        let halt = Halt { inbox, stop: stop.clone() };

        let publishing = async {
            if let Some(status) = &mut status {
                status.run().await;
            }
            std::future::pending().await
        };
        tokio::select! {
            () = stop.cancelled() => drop(halt),
            () = publishing => {}
            _ = &mut deciding => return Err(Error::Crashed),
            _ = watches.join_next() => return Err(Error::Crashed),
        }

        // A successor must find the effect of every call in the provider's answers.
        under_way.close();
        timeout(EXIT_STAGE, under_way.wait()).await.ok();
        let releasing = async {
            if let Ok(dispatcher) = deciding.await {
                dispatcher.release_nodes().await;
            }
        };
        timeout(EXIT_STAGE, releasing).await.ok();
        if let Some(status) = status {
            timeout(EXIT_STAGE, status.delete()).await.ok();
        }
        if !dry_run {
            timeout(EXIT_STAGE, provider.shut_down()).await.ok();
        }
        Ok(())
    }
}

/// Ends the deciding thread however the term ends.
struct Halt {
    inbox: Sender<Message>,
    stop: CancellationToken,
}

impl Drop for Halt {
    fn drop(&mut self) {
        self.stop.cancel();
        self.inbox.send(Message::Stop).ok();
    }
}

/// The planner's clock, which starts at the date and counts elapsed time.
fn steady_now() -> Timestamp {
    static START: LazyLock<(Timestamp, Instant)> = LazyLock::new(|| (now(), Instant::now()));
    START.0 + START.1.elapsed()
}
