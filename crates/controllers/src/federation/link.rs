//! The tasks that talk to one member.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use core_types::{Name, NamespacedName};
use federation_hpa::{Hpa, Step, Workload, Write};
use kube_edge::{ApiError, Change, Client, Failure, ObjectRef, RateLimit, Resource, Watch};
use serde::de::IgnoredAny;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::CONCURRENT_WRITES;
use super::driver::{Message, Shared};
use super::index::Kind;

const HPAS: Resource = Resource::new("autoscaling", "v2", "horizontalpodautoscalers");
/// For a probe or a write.
const DEADLINE: Duration = Duration::from_secs(5);
const PROBE_PERIOD: Duration = Duration::from_secs(5);

const DISCOVERY_PERIOD: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long the watch gets to show a write before it is planned again.
const CHANGE_SHOWS_WITHIN: Duration = Duration::from_secs(5);
/// Longer than a watch can hang unnoticed, since room set aside for an HPA that never shows is in the end given away.
const CREATE_SHOWS_WITHIN: Duration = Duration::from_secs(60);

/// What a member's tasks report.
pub(super) enum News {
    Probe(Result<(), ApiError>),
    Hpas(Vec<Change<Hpa>>),
    Workloads(Kind, Vec<Change<Workload>>),
    /// The kind cannot be watched, for this reason.
    Unwatchable(Kind, String),
    /// The kind is being looked up again, so what is known of it no longer holds.
    Moved(Kind),
    /// A write failed, for this reason.
    Refused(NamespacedName, String),
    /// A write has had its time to show, or one that failed is worth trying again.
    Over(NamespacedName),
}

/// Tells a task's news from that of one that it has replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct TaskId(u64);

/// Dropping it stops the task.
pub(super) struct Task {
    pub(super) id: TaskId,
    _stop: DropGuard,
}

#[derive(Clone)]
pub(super) struct Link {
    member: Name,
    client: Client,
    writers: Arc<Semaphore>,
    shared: Arc<Shared>,
}

/// A link in the hands of one task.
struct Errand {
    link: Link,
    id: TaskId,
    stop: CancellationToken,
}

impl Link {
    pub(super) fn new(member: &Name, client: &Client, shared: &Arc<Shared>) -> Self {
        let (client, writers) = (shared.leadership.guard(client), Arc::new(Semaphore::new(CONCURRENT_WRITES)));
        Self { member: member.clone(), client, writers, shared: shared.clone() }
    }

    /// Watches the HPAs, and probes: a watch alone cannot tell a quiet server from one that hangs.
    pub(super) fn listen(&self) -> Task {
        self.spawn(async |errand| {
            errand.stop.run_until_cancelled(async { tokio::join!(errand.watch_hpas(), errand.probe()) }).await;
        })
    }

    pub(super) fn follow(&self, kind: Kind) -> Task {
        self.spawn(async move |errand| errand.stop.run_until_cancelled(errand.watch_workloads(kind)).await)
    }

    pub(super) fn write(&self, federated: ObjectRef, step: Step) -> Task {
        self.spawn(async move |errand| errand.write(federated, step).await)
    }

    fn spawn<F: Future<Output: Send> + Send + 'static>(&self, work: impl FnOnce(Errand) -> F) -> Task {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (id, stop) = (TaskId(NEXT_ID.fetch_add(1, Ordering::Relaxed)), CancellationToken::new());
        tokio::spawn(work(Errand { link: self.clone(), id, stop: stop.clone() }));
        Task { id, _stop: stop.drop_guard() }
    }

    /// Returns when a refused write is worth trying again. Trying for real would take room from the other members at
    /// every attempt, so it asks by dry runs.
    async fn await_acceptance(&self, key: &NamespacedName, write: &Write) {
        // A deletion's options are in its body, where `dryRun` in the query does not reach.
        if matches!(write, Write::Delete(_)) {
            return sleep(LONGEST_PAUSE / 2).await;
        }
        for pause in ExponentialBuilder::new().with_max_delay(LONGEST_PAUSE).without_max_times().build() {
            sleep(pause).await;
            if !self.send(key, write, true).await.is_err_and(|error| is_refusal(&error, write)) {
                return;
            }
        }
    }

    async fn send(&self, key: &NamespacedName, write: &Write, dry_run: bool) -> Result<(), ApiError> {
        let client = self.client.with_deadline(DEADLINE);
        let hpas = HPAS.namespace(&key.namespace).query("dryRun", if dry_run { "All" } else { "" });
        let sent = match write {
            Write::Create(hpa) => client.create::<IgnoredAny>(&hpas, hpa).await.map(drop),
            Write::Patch(patch) => {
                // A dry run drops the first operation: a conflict over the version would hide the verdict.
                let operations = patch.as_array().and_then(|all| all.get(usize::from(dry_run)..));
                client.json_patch::<IgnoredAny>(&hpas.named(&key.name), &operations).await.map(drop)
            }

            Write::Delete(uid) => client.delete(&hpas.named(&key.name), Some(uid)).await,
        };
        self.shared.metrics.count_write(&self.member, &sent);
        sent
    }
}

impl Errand {
    async fn tell(&self, news: News) {
        self.link.shared.tell(Message::Member(self.link.member.clone(), self.id, news)).await;
    }

    async fn watch_hpas(&self) {
        let mut watch = Watch::json(&self.link.client, HPAS.all());
        loop {
            self.tell(News::Hpas(watch.next().await)).await;
        }
    }

    async fn probe(&self) {
        let client = self.link.client.with_own_limit(RateLimit::NONE).with_deadline(DEADLINE);
        let one = HPAS.namespace("default").query("limit", "1");
        loop {
            let answer = client.get::<IgnoredAny>(&one).await.map(drop);
            let pause = if answer.is_ok() { PROBE_PERIOD } else { PROBE_PERIOD / 5 };
            self.tell(News::Probe(answer)).await;
            sleep(pause).await;
        }
    }

    async fn watch_workloads(&self, kind: Kind) {
        loop {
            let news = match self.link.client.discover(&kind.group, &kind.name).await {
                Ok(Some(served)) if served.scalable => self.watch_resource(&kind, &served.resource).await,
                Ok(Some(_)) => News::Unwatchable(kind.clone(), format!("a {} cannot be scaled", kind.name)),
                Ok(None) => News::Workloads(kind.clone(), vec![Change::Absent]),
                Err(error) => News::Unwatchable(kind.clone(), error.to_string()),
            };
            self.tell(news).await;
            sleep(DISCOVERY_PERIOD).await;
        }
    }

    /// Ends when the server no longer has the resource, as when a version of a custom kind is retired.
    async fn watch_resource(&self, kind: &Kind, resource: &Resource) -> News {
        let mut watch = Watch::json(&self.link.client, resource.all());
        loop {
            let changes = watch.next().await;
            if matches!(changes.last(), Some(Change::OutOfDate(error)) if error.is_not_found()) {
                return News::Moved(kind.clone());
            }
            self.tell(News::Workloads(kind.clone(), changes)).await;
        }
    }

    /// Stopping this task spares only the request itself, whose event would be lost if the watch were quicker.
    async fn write(&self, federated: ObjectRef, step: Step) -> Option<()> {
        let key = NamespacedName::new(federated.namespace.clone(), federated.name.clone());
        let turn = self.stop.run_until_cancelled(self.link.writers.acquire()).await?;
        let sent = self.link.send(&key, &step.write, false).await;
        drop(turn);

        let creating = matches!(step.write, Write::Create(_));
        let aftermath = async {
            match &sent {
                Err(error) if is_refusal(error, &step.write) => {
                    self.tell(News::Refused(key.clone(), error.to_string())).await;
                    self.link.await_acceptance(&key, &step.write).await;
                }
                _ => sleep(if creating { CREATE_SHOWS_WITHIN } else { CHANGE_SHOWS_WITHIN }).await,
            }
            self.tell(News::Over(key.clone())).await;
        };
        if sent.is_ok() {
            self.link.shared.events.step_made(federated, &step);
        }
        self.stop.run_until_cancelled(aftermath).await
    }
}

/// Whether the member itself objects, or is unwell. Otherwise someone else was first, which the watch will show.
fn is_refusal(error: &ApiError, write: &Write) -> bool {
    let is_gone = error.is_not_found() && !matches!(write, Write::Create(_));
    !(error.is_conflict() || is_gone || matches!(error.failure, Failure::Withheld(_)))
}
