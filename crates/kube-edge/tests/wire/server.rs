//! A server that hands each request to the test, which answers as it likes.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Method, Response, Uri};
use kube_edge::{Client, Connection, RateLimit};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

pub(crate) struct Server {
    pub(crate) client: Client,
    calls: mpsc::UnboundedReceiver<Call>,
}

pub(crate) struct Call {
    /// Such as `GET /api/v1/pods?limit=500`.
    pub(crate) line: String,
    pub(crate) body: Value,
    takes_gzip: bool,
    answer: oneshot::Sender<Response<Body>>,
}

/// The open answer to a watch; dropping it ends the answer.
pub(crate) struct Stream(mpsc::UnboundedSender<String>);

impl Server {
    pub(crate) async fn start() -> Self {
        let (sender, calls) = mpsc::unbounded_channel();
        let routes = Router::new().fallback(move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let (answer, answered) = oneshot::channel();
            let body = serde_json::from_slice(&body).unwrap_or_default();
            let takes_gzip = headers.get("accept-encoding").is_some_and(|it| it == "gzip");
            sender.send(Call { line: format!("{method} {uri}"), body, takes_gzip, answer }).ok();
            async move {
                match answered.await {
                    Ok(response) => response,
                    Err(_) => std::future::pending().await,
                }
            }
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { client: Client::connect(Connection::Url(url), RateLimit::NONE).await.expect("a client"), calls }
    }

    pub(crate) async fn next(&mut self) -> Call {
        let call = tokio::time::timeout(Duration::from_secs(60), self.calls.recv()).await;
        call.ok().flatten().expect("a request")
    }

    /// The next request, whose line must contain `part`.
    pub(crate) async fn expect(&mut self, part: &str) -> Call {
        let call = self.next().await;
        assert!(call.line.contains(part), "expected {part}, got {}", call.line);
        call
    }
}

impl Call {
    pub(crate) fn ok(self, body: Value) {
        self.answer(200, body.to_string().into());
    }

    pub(crate) fn echo(self) {
        let body = self.body.clone();
        self.ok(body);
    }

    pub(crate) fn refuse(self, code: u16) {
        self.answer(code, json!({"kind": "Status", "code": code, "message": "scripted"}).to_string().into());
    }

    pub(crate) fn stream(self) -> Stream {
        let (sender, mut chunks) = mpsc::unbounded_channel();
        let chunks =
            futures::stream::poll_fn(move |cx| chunks.poll_recv(cx).map(|chunk| chunk.map(Ok::<_, Infallible>)));
        self.answer(200, Body::from_stream(chunks));
        Stream(sender)
    }

    pub(crate) fn gzipped(self, packed: Vec<u8>) {
        assert!(self.takes_gzip, "{} did not ask for gzip", self.line);
        self.answer
            .send(Response::builder().header("content-encoding", "gzip").body(packed.into()).expect("a reply"))
            .ok();
    }

    pub(crate) fn answer(self, code: u16, body: Body) {
        self.answer.send(Response::builder().status(code).body(body).expect("a valid status")).ok();
    }
}

impl Stream {
    /// Sends an event in two pieces, as a network may.
    pub(crate) fn send(&self, kind: &str, object: Value) {
        let mut head = format!("{}\n", json!({"type": kind, "object": object}));
        let tail = head.split_off(head.len() / 2);
        for piece in [head, tail] {
            self.0.send(piece).expect("an open watch");
        }
    }
}
