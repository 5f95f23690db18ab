//! Stands between a program and its API server, to see its requests and to fail them.

use std::{
    path::Path,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Result;
use axum::{
    Router,
    body::{Body, Bytes},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream::once};
use http::{
    StatusCode,
    header::{AUTHORIZATION, HOST},
    request::Parts,
};
use kube::config::{KubeConfigOptions, Kubeconfig};
use tempfile::{NamedTempFile, TempPath};
use tokio::{net::TcpListener, sync::watch, task::JoinHandle};

use super::Program;

/// How the API server seems to behave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Weather {
    Fine,
    /// Watches end, and every request is answered with 429.
    Overloaded,
    /// Watches end, and are answered with 410. Other requests pass.
    Forgetful,
    /// The watches that are open stay so, and never carry anything again. New requests pass.
    Stalled,
    /// A request whose line holds this text never arrives.
    Loses(&'static str),
    /// A request whose line holds this text is carried out, but its answer never arrives.
    LosesAnswerTo(&'static str),
}

/// Serves plain HTTP on loopback, and passes requests on with the credentials of a kubeconfig.
pub(crate) struct Proxy {
    /// For `--kubernetes`.
    pub(crate) url: String,
    /// A kubeconfig file that leads here.
    pub(crate) kubeconfig: TempPath,
    weather: watch::Sender<Weather>,
    /// Whether this weather has swallowed a request or an answer yet.
    has_lost: Arc<AtomicBool>,
    lines: Arc<Mutex<Vec<String>>>,
    server: JoinHandle<std::io::Result<()>>,
}

impl Proxy {
    pub(crate) async fn start(kubeconfig: &Path) -> Result<Self> {
        let (file, options) = (Kubeconfig::read_from(kubeconfig)?, KubeConfigOptions::default());
        let client = super::cluster::client(kube::Config::from_custom_kubeconfig(file, &options).await?)?;
        let ((weather, forecast), lines) = (watch::channel(Weather::Fine), Arc::new(Mutex::new(Vec::new())));
        let has_lost = Arc::new(AtomicBool::new(false));
        let (seen, loss) = (lines.clone(), has_lost.clone());
        let routes = Router::new().fallback(move |head: Parts, body: Bytes| {
            let line = format!("{} {}", head.method, head.uri);
            seen.lock().unwrap_or_else(PoisonError::into_inner).push(line.clone());
            relay(client, (forecast, loss), line, http::Request::from_parts(head, body.into()))
        });
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let kubeconfig = NamedTempFile::new()?.into_temp_path();
        super::cluster::write_kubeconfig(kubeconfig.to_path_buf(), &url, "unused")?;
        let server = tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(Self { url, kubeconfig, weather, has_lost, lines, server })
    }

    pub(crate) fn set(&self, weather: Weather) {
        self.has_lost.store(false, Ordering::Relaxed);
        self.weather.send_replace(weather);
    }

    /// Waits until a request or its answer has been lost, and then kills the program, and restarts it in other weather.
    pub(crate) async fn crash_at_the_loss(&self, program: &mut Program, next: Weather) -> Result<()> {
        let what = format!("{:?}", *self.weather.borrow());
        program.wait_for(&what, async || Ok(self.has_lost.load(Ordering::Relaxed))).await?;
        program.signal("STOP")?;
        self.set(next);
        program.crash_and_restart().await
    }

    /// The requests so far, each such as `GET /api/v1/nodes?limit=500`.
    pub(crate) fn requests(&self) -> Vec<String> {
        self.lines.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// How many requests so far hold `text` in their line.
    pub(crate) fn count(&self, text: &str) -> usize {
        self.requests().iter().filter(|line| line.contains(text)).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn relay(
    client: kube::Client,
    (forecast, has_lost): (watch::Receiver<Weather>, Arc<AtomicBool>),
    line: String,
    mut request: http::Request<kube::client::Body>,
) -> Response {
    let weather = *forecast.borrow();
    let lose = || {
        has_lost.store(true, Ordering::Relaxed);
        std::future::pending()
    };
    match weather {
        Weather::Overloaded => return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response(),
        Weather::Forgetful if line.contains("watch=true") => return StatusCode::GONE.into_response(),
        Weather::Loses(text) if line.contains(text) => return lose().await,
        _ => {}
    }
    request.headers_mut().remove(HOST);
    request.headers_mut().remove(AUTHORIZATION);
    let Ok(response) = client.send(request).await else { return StatusCode::BAD_GATEWAY.into_response() };
    if matches!(weather, Weather::LosesAnswerTo(text) if line.contains(text)) {
        return lose().await;
    }
    let (mut watched, cuts) = (forecast.clone(), [Weather::Overloaded, Weather::Forgetful, Weather::Stalled]);
    let cut = async move { drop(watched.wait_for(|now| *now != weather && cuts.contains(now)).await) };
    let silence = async move {
        if weather != Weather::Stalled && *forecast.borrow() == Weather::Stalled {
            std::future::pending::<()>().await;
        }
        Ok(Bytes::new())
    };
    response.map(|body| Body::from_stream(Body::new(body).into_data_stream().take_until(cut).chain(once(silence))))
}
