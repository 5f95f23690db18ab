//! An HTTP server with limits on size, time and connections, and the routes that every daemon has.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{Registry, TextEncoder};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

const MAX_CONNECTIONS: usize = 512;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// For the next request's headers; longer than the 90 s for which Go's clients keep idle connections.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// Frees the connections of clients that stop reading.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(600);
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

/// An address that cannot be listened on.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address:?}: {cause}")]
pub struct BindError {
    address: String,
    cause: io::Error,
}

/// A bound port. Request bodies are limited to 2 MiB, unless a route sets another `DefaultBodyLimit`.
pub struct Server {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl Server {
    /// Listens on `host:port`, or with `:port` on every interface.
    pub async fn bind(address: &str) -> Result<Self, BindError> {
        let listener = match address.strip_prefix(':').and_then(|port| port.parse::<u16>().ok()) {
            // The first takes both families; the second serves hosts without IPv6.
            Some(port) => TcpListener::bind([SocketAddr::from(([0; 8], port)), ([0; 4], port).into()].as_slice()).await,
            None => TcpListener::bind(address).await,
        };
        Ok(Self { listener: listener.map_err(|cause| BindError { address: address.to_owned(), cause })?, tls: None })
    }

    /// Serves HTTPS in place of HTTP.
    pub fn with_tls(self, config: Arc<rustls::ServerConfig>) -> Self {
        Self { tls: Some(config.into()), ..self }
    }

    /// The bound address, which tells the port when 0 was asked for.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until `shutdown`, then gives requests under way a moment to finish.
    pub async fn serve(self, routes: Router, shutdown: CancellationToken) {
        let mut connections = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                () = shutdown.cancelled() => break,
                Some(_) = connections.join_next() => continue,
                accepted = self.listener.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
            };
            let Ok((socket, _)) = accepted.inspect_err(|error| tracing::warn!(%error, "cannot accept a connection"))
            else {
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            socket.set_nodelay(true).ok();
            let (tls, routes, shutdown) = (self.tls.clone(), routes.clone(), shutdown.clone());
            connections.spawn(async move {
                let Some(tls) = tls else { return converse(socket, routes, shutdown).await };
                match timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await.unwrap_or_else(|late| Err(late.into())) {
                    Ok(stream) => converse(stream, routes, shutdown).await,
                    Err(error) => tracing::debug!(%error, "TLS handshake failed"),
                }
            });
        }
        timeout(SHUTDOWN_GRACE, connections.join_all()).await.ok();
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: Router,
    shutdown: CancellationToken,
) {
    let mut builder = auto::Builder::new(TokioExecutor::new()).http1_only();
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
    let service = TowerToHyperService::new(routes.layer(middleware::from_fn(within_time)));
    let connection = builder.serve_connection(TokioIo::new(stream), service);
    tokio::pin!(connection);
    tokio::select! {
        _ = &mut connection => return,
        _ = timeout(CONNECTION_LIFETIME, shutdown.cancelled()) => connection.as_mut().graceful_shutdown(),
    }
    timeout(REQUEST_TIMEOUT, connection).await.ok();
}

async fn within_time(request: Request, next: Next) -> Response {
    timeout(REQUEST_TIMEOUT, next.run(request)).await.unwrap_or_else(|_| StatusCode::REQUEST_TIMEOUT.into_response())
}

/// `/metrics` from a registry, and `/health-check`: 200 `OK`, or 500 with the check's complaint.
pub fn monitoring(
    registry: Registry,
    health: impl Fn() -> Result<(), String> + Clone + Send + Sync + 'static,
) -> Router {
    let metrics = move || {
        let text = TextEncoder::new().encode_to_string(&registry.gather());
        let text = text.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()));
        std::future::ready(text.map(|text| ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)))
    };
    let health =
        move || std::future::ready(health().map(|()| "OK").map_err(|why| (StatusCode::INTERNAL_SERVER_ERROR, why)));
    Router::new().route("/metrics", get(metrics)).route("/health-check", get(health))
}

/// A new registry that also shows the default one, which has the process's own CPU, memory and file figures, and whatever
/// providers and embedders register there.
pub(crate) fn process_registry() -> Registry {
    struct Global;

    impl Collector for Global {
        fn desc(&self) -> Vec<&Desc> {
            Vec::new()
        }

        fn collect(&self) -> Vec<MetricFamily> {
            prometheus::gather()
        }
    }

    let registry = Registry::new();
    registry.register(Box::new(Global)).expect("an empty registry takes any collector");
    registry
}

#[cfg(test)]
mod tests {
    use axum::body::Bytes;
    use axum::routing::post;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    /// The answer's status code; none if the server hangs up without one.
    async fn status(address: SocketAddr, request: &str) -> io::Result<Option<String>> {
        let (mut socket, mut answer) = (TcpStream::connect(address).await?, String::new());
        socket.write_all(request.as_bytes()).await.ok();
        socket.read_to_string(&mut answer).await.ok();
        Ok(answer.split(' ').nth(1).map(str::to_owned))
    }

    #[tokio::test]
    async fn neither_oversized_headers_nor_a_stalled_client_get_in_the_way() -> Result<(), Box<dyn std::error::Error>> {
        let (server, stop) = (Server::bind("127.0.0.1:0").await?, CancellationToken::new());
        let address = server.local_addr()?;
        let serving = tokio::spawn(server.serve(monitoring(process_registry(), || Ok(())), stop.clone()));
        let mut stalled = TcpStream::connect(address).await?;
        stalled.write_all(b"GET /metr").await?;

        let request =
            |size| format!("GET /health-check HTTP/1.1\r\nConnection: close\r\nPad: {}\r\n\r\n", "x".repeat(size));
        assert!(matches!(status(address, &request(4 * MAX_HEADER_BYTES)).await?.as_deref(), Some("431") | None));
        assert_eq!(status(address, &request(MAX_HEADER_BYTES / 2)).await?.as_deref(), Some("200"));
        stop.cancel();
        Ok(timeout(REQUEST_TIMEOUT / 2, serving).await??)
    }

    #[tokio::test(start_paused = true)]
    async fn bodies_are_limited_in_size_and_every_stage_of_a_request_in_time() -> io::Result<()> {
        let routes =
            Router::new().route("/", post(async |_: Bytes| ())).route("/slow", get(std::future::pending::<()>));
        let upload = |size| format!("POST / HTTP/1.1\r\nConnection: close\r\nContent-Length: {size}\r\n\r\n");
        for (request, code, limit) in [
            (upload(2 << 20) + &"x".repeat(2 << 20), Some("200"), Duration::ZERO),
            (upload(3 << 20) + &"x".repeat(3 << 20), Some("413"), Duration::ZERO),
            (upload(10) + "half", Some("408"), REQUEST_TIMEOUT),
            ("GET /slow HTTP/1.1\r\nConnection: close\r\n\r\n".into(), Some("408"), REQUEST_TIMEOUT),
            ("GET /sl".into(), None, IDLE_TIMEOUT),
        ] {
            let ((mut client, server), mut answer) = (tokio::io::duplex(4 << 20), String::new());
            client.write_all(request.as_bytes()).await?;
            let began = tokio::time::Instant::now();
            converse(server, routes.clone(), CancellationToken::new()).await;
            client.read_to_string(&mut answer).await?;
            assert_eq!((answer.split(' ').nth(1), began.elapsed().as_secs()), (code, limit.as_secs()), "{request:.60}");
        }
        Ok(())
    }
}
