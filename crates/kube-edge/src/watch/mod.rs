//! The list-watch loop.

mod encoding;
mod known;
mod listing;
mod protobuf;

use std::fmt::Display;
use std::mem;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use kube::client::Body;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

pub use self::encoding::{Encoding, Frame, Identity, Json, Page};
pub use self::known::Key;
use self::known::Known;
pub(crate) use self::listing::{Freshness, Listing};
pub use self::protobuf::Protobuf;
use crate::client::{Client, MAX_ANSWER_BYTES, Request, next_chunk};
use crate::error::{ApiError, Failure, Verb};
use crate::resource::Target;
use crate::throttle::RateLimit;

/// How long a resumed watch runs before it is trusted: the backlog, or the news that it has expired, comes first.
const CATCH_UP: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

/// What a [`Watch`] tells its reader.
#[derive(Debug, PartialEq)]
pub enum Change<T> {
    /// The object now stands like this. It replaces whatever had that key, and may equal it.
    Applied(Key, T),
    /// The object exists, but the decoder refused it for this reason. It too replaces whatever had that key.
    Unreadable(Key, String),
    /// The object is gone.
    Removed(Key),
    /// The changes so far add up to the whole collection, and further ones will follow promptly.
    InSync,
    /// The server does not have this [optional](Watch::optional) kind, so the collection is empty. Stands in for `InSync`.
    Absent,
    /// Changes may be missing until the next `InSync`. Repeated for each failed attempt to recover.
    OutOfDate(ApiError),
}

type Decode<T> = Box<dyn FnMut(&Key, &[u8]) -> Result<T, String> + Send>;

/// Follows one collection for ever, recovering from every failure by itself.
///
/// It holds at most one page and the objects' names, never the objects. Having one request in flight at most, it is exempt from
/// the client's rate limit.
pub struct Watch<T> {
    client: Client,
    target: Target,
    encoding: &'static dyn Encoding,
    decode: Decode<T>,
    optional: bool,
    period: Duration,
    /// Of the next list. Only the first may be cached, so that the view never goes back in time.
    freshness: Freshness,
    known: Known,
    version: String,
    in_sync: bool,
    state: State,
    pause: Duration,
    backoff: ExponentialBackoff,
    changes: Vec<Change<T>>,
}

#[derive(Default)]
enum State {
    #[default]
    Unlisted,
    Listing(Box<Listing<'static>>),
    Disconnected,
    Watching(Stream),
}

struct Stream {
    body: Body,
    unread: Vec<u8>,
    opened: Instant,
}

impl Watch<()> {
    /// Watches a collection as JSON, decoded with serde. Objects in lists usually lack `kind` and `apiVersion`.
    pub fn json<T: DeserializeOwned>(client: &Client, target: Target) -> Watch<T> {
        Watch::new(client, target, &Json, |_, object| serde_json::from_slice(object))
    }
}

impl<T> Watch<T> {
    /// Watches a collection in any encoding; `decode` gets one object at a time.
    pub fn new<E: Display>(
        client: &Client,
        target: Target,
        encoding: &'static dyn Encoding,
        mut decode: impl FnMut(&Key, &[u8]) -> Result<T, E> + Send + 'static,
    ) -> Self {
        Self {
            client: client.with_own_limit(RateLimit::NONE),
            target,
            encoding,
            decode: Box::new(move |key, object| decode(key, object).map_err(|error| error.to_string())),
            optional: false,
            period: Duration::from_secs(30),
            freshness: if encoding.streams() { Freshness::Cached } else { Freshness::Current },
            known: Known::default(),
            version: String::new(),
            in_sync: false,
            state: State::Unlisted,
            pause: Duration::ZERO,
            backoff: backoff(),
            changes: Vec::new(),
        }
    }

    /// Takes a kind that the server does not have as [`Change::Absent`], and keeps looking out for it.
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// Has the server end each watch request after this long, in place of 30 s. A connection that stays silent for
    /// a quarter longer has hung.
    pub fn renewed_every(self, period: Duration) -> Self {
        Self { period: period.max(Duration::from_secs(1)), ..self }
    }

    /// Waits for the next changes. Dropping the future loses nothing, but costs a new list.
    pub async fn next(&mut self) -> Vec<Change<T>> {
        while self.changes.is_empty() {
            if !self.pause.is_zero() {
                sleep(mem::take(&mut self.pause)).await;
            }
            self.state = self.step().await.unwrap_or_else(|error| self.recover(error));
        }
        mem::take(&mut self.changes)
    }

    /// Sends each batch of changes into a channel, reading no faster than it drains, until the receiver is dropped.
    pub async fn forward<M>(mut self, sender: mpsc::Sender<M>, mut wrap: impl FnMut(Vec<Change<T>>) -> M) {
        let forward = async { while sender.send(wrap(self.next().await)).await.is_ok() {} };
        tokio::select! {
            () = forward => {}
            () = sender.closed() => {}
        }
    }

    async fn step(&mut self) -> Result<State, ApiError> {
        let watched = match mem::take(&mut self.state) {
            State::Unlisted => {
                self.known.begin_list();
                let freshness = mem::replace(&mut self.freshness, Freshness::Current);
                Ok(State::Listing(Listing::new(&self.client, &self.target, self.encoding, freshness).into()))
            }
            State::Listing(listing) => return self.list(listing).await,
            State::Disconnected => self.open().await,
            State::Watching(stream) => self.read(stream).await,
        };
        watched.map_err(|failure| ApiError::new(Verb::Watch, &self.target, failure))
    }

    async fn list(&mut self, mut listing: Box<Listing<'static>>) -> Result<State, ApiError> {
        let apply = |object: &[u8]| {
            match self.encoding.identity(object) {
                Ok(identity) => self.apply(&identity, object),
                Err(error) => tracing::warn!(resource = %self.target, %error, "skipping an object without a name"),
            }
            Ok(())
        };
        let Some(version) = listing.step(apply).await? else { return Ok(State::Listing(listing)) };
        self.version = version;
        self.end_list(Change::InSync);
        Ok(State::Disconnected)
    }

    fn end_list(&mut self, verdict: Change<T>) {
        self.changes.extend(self.known.end_list().into_iter().map(Change::Removed));
        self.changes.push(verdict);
        self.in_sync = true;
    }

    fn apply(&mut self, identity: &Identity<'_>, object: &[u8]) {
        let key = self.known.see(&identity.namespace, &identity.name);
        self.changes.push(match (self.decode)(&key, object) {
            Ok(object) => Change::Applied(key, object),
            Err(error) => Change::Unreadable(key, error),
        });
    }

    async fn open(&mut self) -> Result<State, Failure> {
        let watch = (self.target.clone().query("watch", "true").query("allowWatchBookmarks", "true"))
            .query("resourceVersion", &self.version)
            .query("timeoutSeconds", &self.period.as_secs().to_string());
        let request = Request { encoding: self.encoding, ..Request::new(Verb::Watch, &watch) };
        let body = self.client.with_deadline(self.period / 4).open(request).await?.into_body();
        Ok(State::Watching(Stream { body, unread: Vec::new(), opened: Instant::now() }))
    }

    async fn read(&mut self, mut stream: Stream) -> Result<State, Failure> {
        let patience = if self.in_sync { self.period + self.period / 4 } else { CATCH_UP };
        let read = timeout(patience, next_chunk(&mut stream.body)).await;
        let settled = stream.opened.elapsed() >= CATCH_UP;
        match read {
            Ok(chunk) => match chunk? {
                Some(chunk) => self.consume(&mut stream.unread, &chunk)?,
                None if settled => return Ok(self.settle(State::Disconnected)),
                None => return Err(Failure::Transport("the server ended the watch at once".to_owned())),
            },
            Err(_) if self.in_sync => return Err(Failure::TimedOut(patience)),
            Err(_) => {}
        }
        Ok(if settled { self.settle(State::Watching(stream)) } else { State::Watching(stream) })
    }

    fn settle(&mut self, state: State) -> State {
        self.backoff = backoff();
        if !mem::replace(&mut self.in_sync, true) {
            self.changes.push(Change::InSync);
        }
        state
    }

    fn consume(&mut self, unread: &mut Vec<u8>, chunk: &[u8]) -> Result<(), Failure> {
        unread.extend_from_slice(chunk);
        let mut rest = unread.as_slice();
        while let Some((frame, after)) = self.encoding.frame_len(rest).and_then(|len| rest.split_at_checked(len)) {
            self.handle(self.encoding.frame(frame).map_err(Failure::Malformed)?)?;
            rest = after;
        }
        unread.drain(..unread.len() - rest.len());
        if unread.len() > MAX_ANSWER_BYTES {
            return Err(Failure::malformed("an event without an end"));
        }
        Ok(())
    }

    fn handle(&mut self, frame: Frame<'_>) -> Result<(), Failure> {
        let object = match frame {
            Frame::Applied(object) | Frame::Deleted(object) | Frame::Bookmark(object) => object,
            Frame::Error(status) => return Err(Failure::Refused(status)),
        };
        let identity = self.encoding.identity(object).map_err(Failure::Malformed)?;
        match frame {
            Frame::Applied(_) => self.apply(&identity, object),
            Frame::Deleted(_) => {
                self.changes.push(Change::Removed(self.known.forget(&identity.namespace, &identity.name)))
            }
            Frame::Bookmark(_) | Frame::Error(_) => {}
        }
        if !identity.resource_version.is_empty() {
            (*identity.resource_version).clone_into(&mut self.version);
        }
        Ok(())
    }

    fn recover(&mut self, error: ApiError) -> State {
        if self.optional && error.verb == Verb::List && error.is_not_found() {
            self.known.begin_list();
            self.end_list(Change::Absent);
            self.pause = self.period;
            return State::Unlisted;
        }
        let asked = error.status().and_then(|status| status.retry_after).unwrap_or_default();
        self.pause = self.backoff.next().unwrap_or(LONGEST_PAUSE).max(asked.min(self.period));
        let state = if can_resume(&error) { State::Disconnected } else { State::Unlisted };
        self.in_sync = false;
        self.changes.push(Change::OutOfDate(error));
        state
    }
}

/// Whether a new watch request can take up where the failed one ended, which spares the server a list.
fn can_resume(error: &ApiError) -> bool {
    error.verb == Verb::Watch
        && match &error.failure {
            Failure::Transport(_) | Failure::TimedOut(_) => true,
            Failure::Refused(status) => matches!(status.code, 401 | 403 | 429 | 502 | 503),
            Failure::Malformed(_) | Failure::Withheld(_) => false,
        }
}

/// Jitter up to doubles each pause.
fn backoff() -> ExponentialBackoff {
    let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_delay(LONGEST_PAUSE / 2);
    delays.with_jitter().without_max_times().build()
}
