//! Sending one request: the limit, the guard, the deadline and the answer's status.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Method, Response};
use http_body_util::BodyExt;
use kube::client::Body;

use crate::connect::{ConnectError, Connection};
use crate::error::{ApiError, Failure, Status, Verb};
use crate::resource::Target;
use crate::throttle::{RateLimit, Throttle};
use crate::watch::{Encoding, Json};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(30);
/// Far above any page, and above the largest lists of servers that do not page.
pub(crate) const MAX_ANSWER_BYTES: usize = 512 << 20;

type Guard = dyn Fn() -> Result<(), String> + Send + Sync;

/// A connection to one API server. Clones share its sockets and its rate limit.
#[derive(Clone)]
pub struct Client {
    transport: kube::Client,
    limit: RateLimit,
    throttle: Option<Arc<Throttle>>,
    guards: Vec<Arc<Guard>>,
    deadline: Duration,
    compresses_lists: bool,
}

/// A request, before it is turned into HTTP.
pub(crate) struct Request<'a> {
    pub(crate) verb: Verb,
    pub(crate) uri: Option<String>,
    pub(crate) encoding: &'a dyn Encoding,
    pub(crate) content_type: &'static str,
    pub(crate) body: Vec<u8>,
}

impl Request<'_> {
    pub(crate) fn new(verb: Verb, target: &Target) -> Self {
        Self::at(verb, target.uri())
    }

    pub(crate) fn at(verb: Verb, uri: Option<String>) -> Self {
        Self { verb, uri, encoding: &Json, content_type: Json.media_type(), body: Vec::new() }
    }

    fn into_http(self) -> Result<http::Request<Body>, Failure> {
        let method = match self.verb {
            Verb::Get | Verb::List | Verb::Watch => Method::GET,
            Verb::Create => Method::POST,
            Verb::Update => Method::PUT,
            Verb::Patch => Method::PATCH,
            Verb::Delete => Method::DELETE,
        };
        let uri = self.uri.ok_or_else(|| Failure::Withheld("not a valid name".to_owned()))?;
        let mut request = http::Request::builder().method(method).uri(uri).header(ACCEPT, self.encoding.media_type());
        if self.verb.writes() {
            request = request.header(CONTENT_TYPE, self.content_type);
        }
        request.body(self.body.into()).map_err(|error| Failure::Withheld(error.to_string()))
    }
}

impl Client {
    /// Loads the address and credentials. Nothing is sent yet.
    pub async fn connect(connection: Connection, limit: RateLimit) -> Result<Self, ConnectError> {
        let mut config = connection.resolve().await?;
        config.default_retry = false;
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("autoscaler/", env!("CARGO_PKG_VERSION")))));
        let compresses_lists = !config.disable_compression;
        let transport = kube::Client::try_from(config).map_err(|error| ConnectError::Credentials(error.to_string()))?;
        let client =
            Self { transport, limit, throttle: None, guards: Vec::new(), deadline: DEFAULT_DEADLINE, compresses_lists };
        Ok(client.with_own_limit(limit))
    }

    /// The namespace of the pod or of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.transport.default_namespace()
    }

    /// How fast it may send requests.
    pub fn limit(&self) -> RateLimit {
        self.limit
    }

    /// A client whose requests neither wait for this one's nor hold them up.
    pub fn with_own_limit(&self, limit: RateLimit) -> Self {
        Self { limit, throttle: Throttle::new(limit).map(Arc::new), ..self.clone() }
    }

    /// A client that gives each request this long in place of 30 s, not counting its wait for the rate limit.
    pub fn with_deadline(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    pub(crate) fn deadline(&self) -> Duration {
        self.deadline
    }

    /// A client that asks `guard` just before each write, after the rate limit, and withholds the write on an error.
    pub fn guarded(&self, guard: impl Fn() -> Result<(), String> + Send + Sync + 'static) -> Self {
        let mut client = self.clone();
        client.guards.push(Arc::new(guard));
        client
    }

    /// A client that withholds every write.
    pub fn read_only(&self) -> Self {
        self.guarded(|| Err("this client only reads".to_owned()))
    }

    pub(crate) fn unguarded(&self) -> Self {
        Self { guards: Vec::new(), ..self.clone() }
    }

    /// Sends a request and reads its whole answer.
    pub(crate) async fn exchange(&self, request: Request<'_>, about: impl fmt::Display) -> Result<Vec<u8>, ApiError> {
        let verb = request.verb;
        let answer = self.admitted(verb, async { read_to_end(self.send(request).await?.into_body()).await }).await;
        answer.map_err(|failure| ApiError::new(verb, about, failure))
    }

    /// Sends a request whose answer is a stream. The deadline covers only its start.
    pub(crate) async fn open(&self, request: Request<'_>) -> Result<Response<Body>, Failure> {
        self.admitted(request.verb, self.send(request)).await
    }

    async fn admitted<T>(&self, verb: Verb, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        if let Some(throttle) = &self.throttle {
            throttle.admit().await;
        }
        if verb.writes() {
            self.guards.iter().try_for_each(|guard| guard()).map_err(Failure::Withheld)?;
        }
        tokio::time::timeout(self.deadline, call).await.unwrap_or(Err(Failure::TimedOut(self.deadline)))
    }

    async fn send(&self, request: Request<'_>) -> Result<Response<Body>, Failure> {
        let (verb, encoding, mut request) = (request.verb, request.encoding, request.into_http()?);
        if verb == Verb::List && self.compresses_lists {
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let response = self.transport.send(request).await.map_err(|error| Failure::transport(&error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        // A proxy in front of the server may answer with anything.
        let mut status = read_to_end(body).await.ok().and_then(|body| encoding.status(&body)).unwrap_or_default();
        if status.message.is_empty() {
            status.message = head.status.canonical_reason().unwrap_or("refused").to_owned();
        }
        let retry_after = retry_after.map(Duration::from_secs);
        Err(Failure::Refused(Status { code: head.status.as_u16(), retry_after, ..status }))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("limit", &self.limit).field("deadline", &self.deadline).finish_non_exhaustive()
    }
}

/// The next piece of an answer, or `None` at its end.
pub(crate) async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>, Failure> {
    let frame = body.frame().await.transpose().map_err(|error| Failure::transport(&error))?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

async fn read_to_end(mut body: Body) -> Result<Vec<u8>, Failure> {
    let mut answer = Vec::new();
    while let Some(chunk) = next_chunk(&mut body).await? {
        if answer.len() + chunk.len() > MAX_ANSWER_BYTES {
            return Err(Failure::malformed(format_args!("larger than {} MiB", MAX_ANSWER_BYTES >> 20)));
        }
        answer.extend_from_slice(&chunk);
    }
    Ok(answer)
}
