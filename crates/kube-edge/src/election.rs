//! Leader election through a Lease, shared with any client that follows Kubernetes' convention.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::client::Client;
use crate::error::{ApiError, Verb};
use crate::resource::{Resource, Target};
use crate::throttle::RateLimit;

/// The three durations of an election.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaseTiming {
    lease: Duration,
    renew_deadline: Duration,
    retry: Duration,
}

/// Durations under which two replicas could lead at once, or none for long.
#[derive(Debug, thiserror::Error)]
#[error(
    "the lease duration ({:?}, a day at most) must exceed the renew deadline ({:?}), which must exceed the retry period ({:?}, above zero)",
    .0.lease, .0.renew_deadline, .0.retry
)]
pub struct InvalidTiming(LeaseTiming);

impl LeaseTiming {
    /// Others wait for `lease` after the last renewal they saw; the leader gives up `renew_deadline` after its last
    /// renewal; everyone tries again after `retry`.
    pub fn new(lease: Duration, renew_deadline: Duration, retry: Duration) -> Result<Self, InvalidTiming> {
        let timing = Self { lease, renew_deadline, retry };
        let valid =
            [Duration::ZERO, retry, renew_deadline, lease].is_sorted_by(|a, b| a < b) && lease.as_secs() <= 86_400;
        if valid { Ok(timing) } else { Err(InvalidTiming(timing)) }
    }
}

/// 15 s, 10 s and 2 s.
impl Default for LeaseTiming {
    fn default() -> Self {
        Self { lease: Duration::from_secs(15), renew_deadline: Duration::from_secs(10), retry: Duration::from_secs(2) }
    }
}

/// Why a leader must stop.
#[derive(Debug, thiserror::Error)]
pub enum LeaseLost {
    /// Someone else holds the Lease.
    #[error("lost the lease to {0:?}")]
    Taken(String),
    /// No renewal succeeded within the deadline.
    #[error("lost the lease: not renewed within {0:?}")]
    Expired(Duration),
}

/// A candidate for a Lease. It needs `get`, `create` and `update`, and ignores the client's rate limit.
///
/// Other hosts' clocks are never trusted: a Lease has expired once this process has seen it unchanged for its duration.
#[derive(Debug)]
pub struct Election {
    client: Client,
    leases: Target,
    name: String,
    identity: String,
    timing: LeaseTiming,
}

impl Election {
    /// A candidate named after the host, with a suffix that no other process has.
    pub fn new(client: &Client, namespace: &str, name: &str, timing: LeaseTiming) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "autoscaler".to_owned());
        Self {
            // Half the deadline, so that one hung request leaves time for another.
            client: client.with_own_limit(RateLimit::NONE).with_deadline(timing.renew_deadline / 2),
            leases: Resource::LEASES.namespace(namespace),
            name: name.to_owned(),
            identity: format!("{host}_{:016x}", RandomState::new().hash_one(std::process::id())),
            timing,
        }
    }

    /// The name under which this process holds the Lease.
    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// The permissions that it needs.
    pub fn permissions(&self) -> [(Verb, Target); 3] {
        let lease = self.leases.clone().named(&self.name);
        [(Verb::Create, self.leases.clone()), (Verb::Get, lease.clone()), (Verb::Update, lease)]
    }

    /// Waits until this process leads. Failures, a missing permission among them, are logged and tried again.
    pub async fn acquire(self) -> Leader {
        let mut rival = None;
        loop {
            let began = Moment::now();
            match self.try_acquire(&mut rival).await {
                Ok(Some(lease)) => {
                    tracing::info!(lease = self.name, identity = self.identity, "became the leader");
                    let term = Term { renewed: Mutex::new(Some(began)), length: self.timing.renew_deadline };
                    return Leader { election: self, lease, renewed: began, term: Arc::new(term) };
                }
                Ok(None) => {}
                Err(error) if error.is_conflict() => {}
                Err(error) => tracing::error!(%error, "cannot take part in the election"),
            }
            sleep(self.timing.retry).await;
        }
    }

    /// `rival` is the last record of another holder, and since when it has stood unchanged.
    async fn try_acquire(&self, rival: &mut Option<(LeaseSpec, Instant)>) -> Result<Option<Lease>, ApiError> {
        let current = self.read().await?;
        // A deleted Lease leaves its last record in force: that holder may still be acting.
        if let Some(lease) = &current {
            let holder = holder(lease);
            if holder.is_empty() || holder == self.identity {
                *rival = None;
            } else if rival.as_ref().map(|(spec, _)| spec) != lease.spec.as_ref() {
                if rival.as_ref().and_then(|(spec, _)| spec.holder_identity.as_deref()) != Some(holder) {
                    tracing::info!(lease = self.name, leader = holder, "standing by");
                }
                *rival = lease.spec.clone().map(|spec| (spec, Instant::now()));
            }
        }
        if let Some((spec, since)) = rival {
            let duration = spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
            if since.elapsed() < duration.map_or(self.timing.lease, Duration::from_secs) {
                return Ok(None);
            }
        }
        self.claim(current).await.map(Some)
    }

    async fn read(&self) -> Result<Option<Lease>, ApiError> {
        self.client.find(&self.leases.clone().named(&self.name)).await
    }

    async fn write(&self, lease: &Lease) -> Result<Lease, ApiError> {
        self.client.update(&self.leases.clone().named(&self.name), lease).await
    }

    /// Puts this process's name on the Lease, provided that it is still as given.
    async fn claim(&self, current: Option<Lease>) -> Result<Lease, ApiError> {
        let exists = current.is_some();
        let mut lease = current.unwrap_or_default();
        let now = Some(MicroTime(Timestamp::now()));
        let taking_over = holder(&lease) != self.identity;
        let spec = lease.spec.get_or_insert_default();
        if taking_over {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = now.clone();
            spec.lease_transitions = Some(spec.lease_transitions.unwrap_or(0).saturating_add(exists.into()));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(self.timing.lease.as_secs_f64().ceil() as i32);
        lease.metadata.name = Some(self.name.clone());
        if exists { self.write(&lease).await } else { self.client.create(&self.leases, &lease).await }
    }
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

/// The holder of a Lease. Dropping it ends its [`Leadership`].
#[derive(Debug)]
pub struct Leader {
    election: Election,
    lease: Lease,
    renewed: Moment,
    term: Arc<Term>,
}

impl Leader {
    /// A handle for whatever acts in this leader's name.
    pub fn leadership(&self) -> Leadership {
        Leadership(Some(self.term.clone()))
    }

    /// Renews the Lease until it is lost, after which the process should exit. Poll it on a task that never blocks.
    pub async fn hold(&mut self) -> LeaseLost {
        let LeaseTiming { renew_deadline, retry, .. } = self.election.timing;
        let lost = loop {
            let deadline = self.renewed.steady + renew_deadline;
            sleep_until(deadline.min(Instant::now() + retry)).await;
            let began = Moment::now();
            if began.steady >= deadline {
                break LeaseLost::Expired(renew_deadline);
            }
            match timeout_at(deadline, self.renew()).await {
                Ok(Ok(Ok(()))) => {
                    self.renewed = began;
                    self.term.set(Some(began));
                }
                Ok(Ok(Err(lost))) => break lost,
                Ok(Err(error)) => tracing::warn!(%error, "cannot renew the lease"),
                Err(_) => break LeaseLost::Expired(renew_deadline),
            }
        };
        self.term.set(None);
        lost
    }

    async fn renew(&mut self) -> Result<Result<(), LeaseLost>, ApiError> {
        self.lease = match self.election.claim(Some(self.lease.clone())).await {
            Err(error) if error.is_conflict() || error.is_not_found() => match self.election.read().await? {
                Some(lease) if holder(&lease) != self.election.identity => {
                    return Ok(Err(LeaseLost::Taken(holder(&lease).to_owned())));
                }
                current => self.election.claim(current).await?,
            },
            result => result?,
        };
        Ok(Ok(()))
    }

    /// Hands the Lease back, so that a standby need not wait for it to expire. Stop acting first.
    pub async fn release(self) {
        self.term.set(None);
        let release = async {
            // Read afresh: a renewal may have been under way when `hold` was dropped.
            let ours = self.election.read().await?.filter(|lease| holder(lease) == self.election.identity);
            let Some(mut lease) = ours else { return Ok(()) };
            lease.spec.get_or_insert_default().holder_identity = Some(String::new());
            self.election.write(&lease).await.map(drop)
        };
        if let Err(error) = release.await {
            tracing::warn!(%error, "cannot release the lease; it will expire");
        }
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        self.term.set(None);
    }
}

/// Tells whether this process may act.
#[derive(Clone, Debug)]
pub struct Leadership(Option<Arc<Term>>);

impl Leadership {
    /// For a process that runs without an election.
    pub const UNCONTESTED: Self = Self(None);

    /// Whether no other replica can have taken over yet. It goes by the clock, so it is right even in a process that
    /// has just woken from a freeze.
    pub fn is_certain(&self) -> bool {
        self.0.as_ref().is_none_or(|term| term.is_running())
    }

    /// A client that withholds writes while leadership is in doubt.
    pub fn guard(&self, client: &Client) -> Client {
        let leadership = self.clone();
        client.guarded(move || if leadership.is_certain() { Ok(()) } else { Err("the lease is in doubt".to_owned()) })
    }
}

#[derive(Debug)]
struct Term {
    renewed: Mutex<Option<Moment>>,
    length: Duration,
}

impl Term {
    fn set(&self, renewed: Option<Moment>) {
        *self.renewed.lock().unwrap_or_else(PoisonError::into_inner) = renewed;
    }

    fn is_running(&self) -> bool {
        self.renewed.lock().unwrap_or_else(PoisonError::into_inner).is_some_and(|at| at.elapsed() < self.length)
    }
}

/// The steady clock stands still while a machine is suspended, and the wall clock can be set back; together they
/// never understate the time that has passed.
#[derive(Clone, Copy, Debug)]
struct Moment {
    steady: Instant,
    wall: SystemTime,
}

impl Moment {
    fn now() -> Self {
        Self { steady: Instant::now(), wall: SystemTime::now() }
    }

    fn elapsed(self) -> Duration {
        self.steady.elapsed().max(self.wall.elapsed().unwrap_or_default())
    }
}
