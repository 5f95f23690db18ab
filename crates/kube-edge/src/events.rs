//! Core `v1` events, written in the background.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use dashmap::{DashMap, Entry};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::client::Client;
use crate::error::ApiError;
use crate::resource::Resource;
use crate::throttle::RateLimit;

const QUEUE_LENGTH: usize = 1000;
const FASTEST: RateLimit = RateLimit { qps: 50.0, burst: 100 };
const QUIET_PERIOD: Duration = Duration::from_secs(5 * 60);
/// Two quiet periods' worth of events at the fastest rate.
const MAX_REMEMBERED: usize = 32_000;
const MAX_MESSAGE_BYTES: usize = 4096;

/// The object that an event is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    /// Such as `v1` or `apps/v1`.
    pub api_version: &'static str,
    /// Such as `Pod`.
    pub kind: &'static str,
    /// Empty for kinds without a namespace.
    pub namespace: Arc<str>,
    /// The object's name.
    pub name: Arc<str>,
    /// `kubectl describe` shows only events that carry the object's uid.
    pub uid: Arc<str>,
}

impl ObjectRef {
    /// A pod.
    pub fn pod(namespace: impl Into<Arc<str>>, name: impl Into<Arc<str>>, uid: impl Into<Arc<str>>) -> Self {
        Self { api_version: "v1", kind: "Pod", namespace: namespace.into(), name: name.into(), uid: uid.into() }
    }

    /// A ConfigMap.
    pub fn config_map(namespace: &str, name: &str, uid: &str) -> Self {
        Self { kind: "ConfigMap", ..Self::pod(namespace, name, uid) }
    }

    /// A node. As in the kubelet's events, its name stands in for its uid, which `kubectl describe` accepts.
    pub fn node(name: impl Into<Arc<str>>) -> Self {
        let name = name.into();
        Self { api_version: "v1", kind: "Node", namespace: "".into(), uid: name.clone(), name }
    }
}

/// An event's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Severity {
    /// Things are going as they should.
    Normal,
    /// Someone may have to look.
    Warning,
}

/// What becomes of an event that resembles one of the last five minutes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duplicates {
    /// It is dropped if object and reason are the same. For pods only: other objects' events must match in their
    /// message too.
    Drop,
    /// It is recorded; an exact repeat raises the earlier event's count.
    Count,
}

/// Queues events for a background task, dropping them when it falls behind.
///
/// Events have a rate limit of their own, so they never delay other requests. Those about pods, which come in floods,
/// have a queue of their own and go last.
#[derive(Clone, Debug)]
pub struct Recorder(Option<Arc<Queues>>);

#[derive(Debug)]
struct Queues {
    pods: mpsc::Sender<Event>,
    others: mpsc::Sender<Event>,
    history: History,
}

#[derive(Debug)]
struct Event {
    object: ObjectRef,
    severity: Severity,
    reason: String,
    message: String,
    at: Timestamp,
    series: Series,
}

/// Exact repeats of an event, which share one API object.
#[derive(Clone, Copy, Debug)]
struct Series {
    id: u64,
    count: u32,
    message: u64,
    last: Instant,
}

#[derive(Debug)]
struct History {
    duplicates: Duplicates,
    hasher: RandomState,
    series: DashMap<u64, Series>,
}

impl Recorder {
    /// Records nothing.
    pub const DISABLED: Self = Self(None);

    /// Starts the background task, which ends after the last clone is dropped. `component` is the events' source.
    pub fn spawn(client: &Client, component: &str, duplicates: Duplicates) -> Self {
        let (pods, mut pod_events) = mpsc::channel(QUEUE_LENGTH);
        let (others, mut other_events) = mpsc::channel(QUEUE_LENGTH);
        let (client, component) = (client.with_own_limit(client.limit().at_most(FASTEST)), component.to_owned());
        tokio::spawn(async move {
            let mut failing = false;
            loop {
                let event: Event = tokio::select! {
                    biased;
                    Some(event) = other_events.recv() => event,
                    Some(event) = pod_events.recv() => event,
                    else => return,
                };
                let failure = event.write(&client, &component).await.err();
                if let Some(error) = failure.as_ref().filter(|_| !failing) {
                    tracing::warn!(%error, "events are being lost");
                }
                failing = failure.is_some();
            }
        });
        let history = History { duplicates, hasher: RandomState::new(), series: DashMap::new() };
        Self(Some(Arc::new(Queues { pods, others, history })))
    }

    /// Whether an event about a pod would be queued, for callers that have thousands to word.
    pub fn has_room_for_pods(&self) -> bool {
        self.0.as_ref().is_some_and(|queues| queues.pods.capacity() > 0)
    }

    /// Queues an event, unless it is a duplicate or the queue is full. It never waits, and works on any thread.
    pub fn record(&self, object: ObjectRef, severity: Severity, reason: &str, message: impl AsRef<str>) {
        let Some(queues) = &self.0 else { return };
        let about_pod = object.kind == "Pod";
        let Ok(slot) = (if about_pod { &queues.pods } else { &queues.others }).try_reserve() else { return };
        let message = message.as_ref();
        let message = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
        let history = &queues.history;
        let topic = history.hasher.hash_one((&object, reason, (!about_pod).then_some(message)));
        if let Some(series) = history.admit(topic, message) {
            let (reason, message) = (reason.to_owned(), message.to_owned());
            slot.send(Event { object, severity, reason, message, at: Timestamp::now(), series });
        }
    }
}

impl History {
    fn admit(&self, topic: u64, message: &str) -> Option<Series> {
        let (now, message) = (Instant::now(), self.hasher.hash_one(message));
        let first = Series { id: self.hasher.hash_one((topic, message, now)), count: 1, message, last: now };
        let series = match self.series.entry(topic) {
            Entry::Vacant(unheard) => *unheard.insert(first),
            Entry::Occupied(mut earlier) => {
                let earlier = earlier.get_mut();
                if self.duplicates == Duplicates::Drop && now - earlier.last < QUIET_PERIOD {
                    return None;
                }
                let repeat = Series { count: earlier.count.saturating_add(1), last: now, ..*earlier };
                *earlier = if earlier.message == message { repeat } else { first };
                *earlier
            }
        };
        if self.series.len() >= MAX_REMEMBERED {
            self.series.retain(|_, series| now - series.last < QUIET_PERIOD);
            if self.series.len() >= MAX_REMEMBERED * 3 / 4 {
                self.series.clear();
            }
        }
        Some(series)
    }
}

impl Event {
    async fn write(&self, client: &Client, component: &str) -> Result<(), ApiError> {
        let Self { object, series, .. } = self;
        let events =
            Resource::EVENTS.namespace(if object.namespace.is_empty() { "default" } else { &object.namespace });
        // Names hold 253 bytes, and no part of one may end in punctuation.
        let stem = object.name[..object.name.floor_char_boundary(230)].trim_end_matches(['-', '.']);
        let name = format!("{stem}.{:016x}", series.id);
        let at = format!("{:.0}", self.at);
        if series.count > 1 {
            let patch = json!({"count": series.count, "lastTimestamp": at});
            match client.merge_patch::<IgnoredAny>(&events.clone().named(&name), &patch).await {
                Err(error) if error.is_not_found() => {}
                result => return result.map(drop),
            }
        }
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name},
            "involvedObject": object,
            "type": self.severity,
            "reason": self.reason,
            "message": self.message,
            "source": {"component": component},
            "reportingComponent": component,
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": series.count,
        });
        client.create::<IgnoredAny>(&events, &event).await.map(drop)
    }
}
