//! The admission webhook: serving reviews, and the upkeep that lets the API server and the updater rely on it.

mod certificate;
mod registration;
mod review;
mod self_made;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use kube_edge::ApiError;
use prometheus::{HistogramVec, IntCounterVec, Registry};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

pub use self::certificate::CertificateError;
use self::certificate::{Credentials, Identity};
use self::registration::Registrar;
use self::review::{Review, Subject};
use super::cluster::Shared;
use super::monitoring::{LATENCY_BUCKETS, Steps};
use super::{Certificates, Context, Error, WebhookConfig};
use crate::http::Server;
use crate::metrics::Family;

/// The API server takes objects of up to 3 MiB, and a review may hold two.
const MAX_REVIEW_BYTES: usize = 8 << 20;
/// How long a pod waits for its controller, created an instant before it, to show in our watch.
const CATCH_UP: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(2);

pub(super) struct Webhook {
    server: Server,
    reviewer: Arc<Reviewer>,
    upkeep: Upkeep,
}

impl Webhook {
    pub(super) async fn new(config: WebhookConfig, context: Context, registry: &Registry) -> Result<Self, Error> {
        let (identity, tls) = Identity::with_tls(&config)?;
        let server = Server::bind(&format!(":{}", config.port)).await?.with_tls(Arc::new(tls));
        let family = Family(registry, "vpa_admission_controller");
        let reviewer = Reviewer {
            shared: context.shared.clone(),
            allows_in_place: config.allows_in_place,
            steps: Steps::new(family)?,
            pods: family.counter("admission_pods_total", "Pods admitted", &["applied"])?,
            latency: family.histogram(
                "admission_latency_seconds",
                "Time to answer",
                &["status", "resource"],
                &LATENCY_BUCKETS,
            )?,
        };
        let mut upkeep = Upkeep { config, context, identity, registrar: Registrar::default(), trust: None };
        if let Certificates::Files { .. } = upkeep.config.certificates {
            upkeep.load_certificate().await?;
        }
        Ok(Self { server, reviewer: Arc::new(reviewer), upkeep })
    }

    pub(super) async fn run(self, stop: CancellationToken) {
        let routes = Router::new().fallback(post(answer)).layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES));
        let serve = self.server.serve(routes.with_state(self.reviewer), stop.clone());
        tokio::join!(serve, stop.run_until_cancelled(self.upkeep.run()));
    }
}

struct Reviewer {
    shared: Arc<Shared>,
    allows_in_place: bool,
    steps: Steps,
    pods: IntCounterVec,
    latency: HistogramVec,
}

async fn answer(State(reviewer): State<Arc<Reviewer>>, body: Bytes) -> Result<Json<Value>, (StatusCode, &'static str)> {
    let (began, _total) = (Instant::now(), reviewer.steps.start("total"));
    let observe =
        |labels: [&str; 2]| reviewer.latency.with_label_values(&labels).observe(began.elapsed().as_secs_f64());
    let Some(review) = Review::read(&body) else {
        observe(["error", "unknown"]);
        return Err((StatusCode::BAD_REQUEST, "expected an AdmissionReview"));
    };
    if let Subject::Pod(pod) = &review.subject {
        let caught_up = async {
            reviewer.shared.listed().await;
            while pod.has_unseen_owner(&reviewer.shared.read()) {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(CATCH_UP, caught_up).await.ok();
    }
    let verdict = review.judge(&reviewer.shared.read(), reviewer.allows_in_place);
    let patched = !verdict.patch.is_empty();
    let resource = match review.subject {
        Subject::Pod(_) => {
            reviewer.pods.with_label_values(&[patched.to_string()]).inc();
            "Pod"
        }
        Subject::Vpa(_) => "VPA",
        Subject::Other => "unknown",
    };
    observe([
        if verdict.refusal.is_some() {
            "error"
        } else if patched {
            "applied"
        } else {
            "skipped"
        },
        resource,
    ]);
    Ok(Json(review.response(verdict)))
}

struct Upkeep {
    config: WebhookConfig,
    context: Context,
    identity: Arc<Identity>,
    registrar: Registrar,
    /// What the API server is to trust, once there is a certificate.
    trust: Option<Vec<u8>>,
}

impl Upkeep {
    async fn run(mut self) {
        let interval = self.config.upkeep_interval;
        self.context.heartbeat.beat(interval);
        loop {
            if let Err(error) = self.load_certificate().await {
                tracing::warn!(%error, "cannot refresh the webhook's certificate");
            }
            let announced = self.announce().await.unwrap_or_else(|error| {
                tracing::warn!(%error, "cannot announce the webhook");
                false
            });
            sleep(if announced { interval } else { interval.min(RETRY) }).await;
        }
    }

    async fn load_certificate(&mut self) -> Result<(), CertificateError> {
        let registration = &self.config.registration;
        let Credentials { certificate, key, trust } = match &self.config.certificates {
            Certificates::Files { certificate, key, authority } => {
                Credentials::read(certificate, key, authority.as_deref()).await?
            }
            Certificates::SelfMade { secret, lifetime } => {
                self_made::obtain(&self.context.client, registration, secret, *lifetime, &self.identity).await?
            }
        };
        self.identity.set(&certificate, &key)?;
        self.trust = Some(trust);
        Ok(())
    }

    /// Renews the Lease, but only once a replacement pod would really be sized.
    async fn announce(&mut self) -> Result<bool, ApiError> {
        let (Some(trust), Context { client, scope, shared, heartbeat, .. }) = (&self.trust, &self.context) else {
            return Ok(false);
        };
        heartbeat.beat(self.config.upkeep_interval);
        if timeout(RETRY, shared.listed()).await.is_err() || shared.check_current().is_err() {
            return Ok(false);
        }
        if self.config.registration.enabled
            && self.registrar.ensure(client, &self.config.registration, scope, trust).await?
        {
            tracing::info!("registered the webhook");
            // API servers learn of it through a watch of their own.
            sleep(Duration::from_secs(1)).await;
        }
        self.config.lease.renew(client).await.map(|()| true)
    }
}
