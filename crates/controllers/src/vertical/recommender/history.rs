//! Past usage from Prometheus.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use core_types::{Labels, Name, Timestamp};
use kube_edge::{ApiError, Client, Connection, RateLimit};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use prometheus::{HistogramVec, IntCounterVec, Registry};
use serde::Deserialize;
use serde_json::json;
use vpa_priority::{Namespace, Resource, WorkloadRef};
use vpa_recommender::{Recommender, Sample, Source};

use crate::metrics::Family;
use crate::vertical::monitoring::LATENCY_BUCKETS;
use crate::vertical::{Context, Error, PrometheusConfig, RecommenderConfig, now};

/// After this many, recommendations from live usage are better than none.
const ATTEMPTS: usize = 5;

pub(super) struct Prometheus {
    config: PrometheusConfig,
    client: Client,
    requests: IntCounterVec,
    durations: HistogramVec,
}

#[derive(Deserialize)]
struct Answer {
    data: Matrix,
}

#[derive(Deserialize)]
struct Matrix {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: BTreeMap<String, String>,
    /// Unix seconds, and a number.
    #[serde(default)]
    values: Vec<(f64, Box<str>)>,
}

impl Prometheus {
    /// The Kubernetes client is also a plain HTTPS client with these same ways to authenticate.
    pub(super) async fn connect(config: PrometheusConfig, registry: &Registry) -> Result<Self, Error> {
        let user = if config.bearer_token.is_some() || config.bearer_token_file.is_some() {
            json!({"token": config.bearer_token, "tokenFile": config.bearer_token_file})
        } else {
            json!({"username": config.username, "password": config.password})
        };
        let kubeconfig = json!({
            "clusters": [{"name": "it", "cluster": {"server": config.address, "insecure-skip-tls-verify": config.insecure}}],
            "users": [{"name": "it", "user": user}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        });
        let kubeconfig = serde_json::from_value(kubeconfig).map_err(|error| Error::Prometheus(error.to_string()))?;
        let client = Client::connect(Connection::Parsed(kubeconfig), RateLimit::NONE).await;
        let client = client.map_err(|error| Error::Prometheus(error.to_string()))?.with_deadline(config.timeout);

        let (family, labels) = (Family(registry, "vpa_recommender_prometheus_client_api_requests"), ["code", "method"]);
        let requests = family.counter("count", "Queries sent to Prometheus", &labels)?;
        let durations = family.histogram("duration_seconds", "Time that they took", &labels, &LATENCY_BUCKETS)?;
        Ok(Self { config, client, requests, durations })
    }

    /// A recommender that knows the past of each namespace that has a VPA. One at a time keeps the answers small.
    pub(super) async fn load(&self, context: &Context, config: &RecommenderConfig) -> Recommender {
        let mut recommender = Recommender::new(config.settings.clone());
        let mut unread: BTreeSet<_> = context.shared.read().vpas().iter().map(|it| it.name.namespace.clone()).collect();
        for attempt in 1..=ATTEMPTS {
            for namespace in std::mem::take(&mut unread) {
                if let Err(error) = self.load_namespace(context, &namespace, &mut recommender).await {
                    tracing::warn!(%namespace, attempt, error = %error.failure, "cannot read history from Prometheus");
                    unread.insert(namespace);
                }
            }
            if unread.is_empty() {
                return recommender;
            } else if attempt < ATTEMPTS {
                tokio::time::sleep(config.interval).await;
            }
        }
        tracing::error!(namespaces = unread.len(), "going on without these namespaces' history");
        recommender
    }

    async fn load_namespace(
        &self,
        context: &Context,
        namespace: &Name,
        into: &mut Recommender,
    ) -> Result<(), ApiError> {
        let PrometheusConfig { container_labels: [namespace_label, pod, container], job, .. } = &self.config;
        let job = if job.is_empty() { String::new() } else { format!("job={job:?},") };
        let filter =
            format!(r#"{{{job}{namespace_label}={namespace:?},{pod}!="",{container}!="",{container}!="POD"}}"#);
        let window = self.config.resolution.as_secs();
        // A container that restarts begins another series.
        let query = |function, metric| format!("max by ({pod},{container}) ({function}({metric}{filter}[{window}s]))");
        let cpu = self.over_time(&query("rate", &self.config.cpu_metric)).await?;
        let memory = self.over_time(&query("max_over_time", &self.config.memory_metric)).await?;
        let labels = self.pod_labels(namespace).await?;

        let now = now();
        for (resource, per_unit, all_series) in [(Resource::Cpu, 1000.0, cpu), (Resource::Memory, 1.0, memory)] {
            for series in all_series {
                let cluster = context.shared.read();
                let [pod, container] =
                    [pod, container].map(|label| series.metric.get(label).map(|it| Name::from(&**it)));
                let (Some(objects), Some(pod), Some(container)) = (cluster.namespaces.get(namespace), pod, container)
                else {
                    continue;
                };
                let Some(workload) = workload_of(objects, &pod, &container, labels.get(&*pod)) else { continue };
                for (seconds, value) in &series.values {
                    let Some(value) = value.parse::<f64>().ok().filter(|value| value.is_finite()) else { continue };
                    let at = Timestamp::from_seconds(*seconds as i64);
                    let sample = Sample { resource: resource.clone(), amount: (value * per_unit) as i64, at };
                    into.add_sample(Source { namespace, workload, pod: &pod }, &container, &sample, now);
                }
            }
        }
        Ok(())
    }

    /// The labels of each pod there has been, under the names that Prometheus gives them.
    async fn pod_labels(&self, namespace: &str) -> Result<HashMap<String, Labels>, ApiError> {
        let PrometheusConfig { pod_labels: [namespace_label, pod_label], pod_label_prefix: prefix, .. } = &self.config;
        let (metric, length) = (self.config.pod_metric.trim(), self.config.length.as_secs());
        // Upstream needs the range spelled out, so most installations have one.
        let range = match metric {
            _ if metric.ends_with(']') => String::new(),
            _ if metric.ends_with(')') => format!("[{length}s:{}s]", self.config.resolution.as_secs()),
            _ => format!("[{length}s]"),
        };
        let here = format!(r#"label_replace(vector(1), {namespace_label:?}, {namespace:?}, "", "")"#);
        let query = format!("last_over_time({metric}{range}) and on ({namespace_label}) {here}");
        let pods = self.query("query", &query, "").await?.into_iter().filter_map(|series| {
            let labels = series.metric.iter().filter_map(|(key, value)| Some((key.strip_prefix(&**prefix)?, &**value)));
            Some((series.metric.get(pod_label)?.clone(), labels.collect()))
        });
        Ok(pods.collect())
    }

    async fn over_time(&self, query: &str) -> Result<Vec<Series>, ApiError> {
        let (end, step) = (now(), self.config.resolution.as_secs());
        let range = format!("&start={}&end={}&step={step}", (end - self.config.length).seconds(), end.seconds());
        self.query("query_range", query, &range).await
    }

    async fn query(&self, endpoint: &str, query: &str, parameters: &str) -> Result<Vec<Series>, ApiError> {
        let path = format!("/api/v1/{endpoint}?query={}{parameters}", utf8_percent_encode(query, NON_ALPHANUMERIC));
        let began = Instant::now();
        let answer = self.client.get_path::<Answer>(&path).await;
        if let Some(code) = answer.as_ref().map_or_else(ApiError::code, |_| Some(200)) {
            let labels = [&code.to_string(), "get"];
            self.requests.with_label_values(&labels).inc();
            self.durations.with_label_values(&labels).observe(began.elapsed().as_secs_f64());
        }
        answer.map(|answer| answer.data.result).inspect_err(|_| tracing::debug!(query, "this query failed"))
    }
}

/// A pod that still exists is known by its owner, and one that is gone by its labels.
fn workload_of<'a>(
    objects: &'a Namespace,
    pod: &str,
    container: &str,
    labels: Option<&Labels>,
) -> Option<&'a WorkloadRef> {
    if let Some(pod) = objects.pod(pod) {
        return objects
            .workload_of(pod.owner.as_ref()?, &pod.labels)
            .filter(|_| pod.shape.container(container).is_some());
    }
    let labels = labels?;
    let label = |key: &str| labels.get(key).or_else(|| labels.get(&key.replace(['.', '/', '-'], "_")));
    objects.vpas().values().filter_map(|vpa| vpa.spec.target.as_ref()).find(|target| {
        let requirements = objects.workload(target).map_or(&[][..], |workload| workload.selector.requirements());
        !requirements.is_empty() && requirements.iter().all(|requirement| requirement.accepts(label(&requirement.key)))
    })
}
