//! What the three parts can be told. The defaults are upstream's.

use std::path::PathBuf;
use std::time::Duration;

use core_types::Labels;
use kube_edge::{Resource, Target};
use vpa_priority::UpdaterSettings;
use vpa_recommender::RecommenderSettings;

const MINUTE: Duration = Duration::from_mins(1);

/// The namespaces to work in.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The only one; all if empty.
    pub namespace: String,
    /// Those to leave out.
    pub ignored: Vec<String>,
}

impl Scope {
    pub(super) fn of(&self, resource: &Resource) -> Target {
        resource.namespace(&self.namespace)
    }

    pub(super) fn ignores(&self, namespace: &str) -> bool {
        self.ignored.iter().any(|ignored| ignored == namespace)
    }
}

/// The recommender's loop.
#[derive(Clone)]
pub struct RecommenderConfig {
    /// It serves the VPAs that name it.
    pub name: String,
    /// How often it reads usage and writes recommendations.
    pub interval: Duration,
    /// How many writes may be under way at once.
    pub workers: usize,
    /// How long a pass may spend on writing checkpoints.
    pub checkpoints_timeout: Duration,
    /// How often the checkpoints of deleted VPAs are deleted.
    pub checkpoints_gc_interval: Duration,
    /// Where history comes from, in place of checkpoints.
    pub prometheus: Option<PrometheusConfig>,
    /// How usage becomes a recommendation.
    pub settings: RecommenderSettings,
}

impl Default for RecommenderConfig {
    fn default() -> Self {
        Self {
            name: "default".into(),
            interval: MINUTE,
            workers: 10,
            checkpoints_timeout: MINUTE,
            checkpoints_gc_interval: 10 * MINUTE,
            prometheus: None,
            settings: RecommenderSettings::default(),
        }
    }
}

/// Where past usage is, and how it is labelled. It holds credentials, and so cannot be printed.
#[derive(Clone)]
pub struct PrometheusConfig {
    /// The server's URL.
    pub address: String,
    /// Whether to accept any certificate.
    pub insecure: bool,
    /// For basic authentication.
    pub username: Option<String>,
    /// For basic authentication.
    pub password: Option<String>,
    /// Takes precedence over basic authentication.
    pub bearer_token: Option<String>,
    /// Likewise.
    pub bearer_token_file: Option<PathBuf>,
    /// How long one query may take.
    pub timeout: Duration,
    /// How far back to read.
    pub length: Duration,
    /// The time between samples.
    pub resolution: Duration,
    /// The job that scrapes cAdvisor; any if empty.
    pub job: String,
    /// The counter of CPU seconds.
    pub cpu_metric: String,
    /// The gauge of bytes.
    pub memory_metric: String,
    /// The labels of those two that hold the namespace, the pod and the container.
    pub container_labels: [String; 3],
    /// A query whose series carry pods' labels.
    pub pod_metric: String,
    /// Its labels that hold the namespace and the pod.
    pub pod_labels: [String; 2],
    /// What it puts before each of a pod's labels.
    pub pod_label_prefix: String,
}

impl Default for PrometheusConfig {
    fn default() -> Self {
        Self {
            address: "http://prometheus.monitoring.svc".into(),
            insecure: false,
            username: None,
            password: None,
            bearer_token: None,
            bearer_token_file: None,
            timeout: 5 * MINUTE,
            length: Duration::from_hours(8 * 24),
            resolution: Duration::from_hours(1),
            job: "kubernetes-cadvisor".into(),
            cpu_metric: "container_cpu_usage_seconds_total".into(),
            memory_metric: "container_memory_working_set_bytes".into(),
            container_labels: ["namespace", "pod_name", "name"].map(Into::into),
            pod_metric: r#"up{job="kubernetes-pods"}"#.into(),
            pod_labels: ["kubernetes_namespace", "kubernetes_pod_name"].map(Into::into),
            pod_label_prefix: "pod_label_".into(),
        }
    }
}

/// The Lease through which the webhook shows that it is there.
#[derive(Clone, Debug)]
pub struct StatusLease {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl Default for StatusLease {
    fn default() -> Self {
        Self { namespace: "kube-system".into(), name: "vpa-admission-controller".into() }
    }
}

/// The updater's loop.
#[derive(Clone, Debug)]
pub struct UpdaterConfig {
    /// How often it goes through the pods.
    pub interval: Duration,
    /// Whether pods are disrupted only while the webhook renews its Lease.
    pub needs_webhook: bool,
    /// That Lease.
    pub lease: StatusLease,
    /// How long a renewal counts for.
    pub lease_timeout: Duration,
    /// When pods are updated, and how many at once.
    pub settings: UpdaterSettings,
}

impl Default for UpdaterConfig {
    fn default() -> Self {
        let (lease, settings) = Default::default();
        Self { interval: MINUTE, needs_webhook: true, lease, lease_timeout: MINUTE, settings }
    }
}

/// The admission webhook.
#[derive(Clone, Debug)]
pub struct WebhookConfig {
    /// Where it listens.
    pub port: u16,
    /// What it identifies itself with.
    pub certificates: Certificates,
    /// Whether TLS 1.2 is accepted beside 1.3.
    pub allows_tls12: bool,
    /// The standard names of the TLS 1.2 cipher suites to accept; all if empty.
    pub ciphers: Vec<String>,
    /// How the API server is to call it.
    pub registration: Registration,
    /// The Lease that it renews.
    pub lease: StatusLease,
    /// How often it renews that, and looks after its certificate and registration.
    pub upkeep_interval: Duration,
    /// Whether VPAs in mode `InPlace` are admitted.
    pub allows_in_place: bool,
}

/// Where the webhook's certificate comes from.
#[derive(Clone, Debug)]
pub enum Certificates {
    /// PEM files, which are read again whenever they change.
    Files {
        /// The certificate chain.
        certificate: PathBuf,
        /// Its private key.
        key: PathBuf,
        /// What the API server is to trust, if not its own roots.
        authority: Option<PathBuf>,
    },
    /// It makes and renews its own, shared among replicas through a Secret in the service's namespace.
    SelfMade {
        /// The Secret's name.
        secret: String,
        /// How long each certificate is valid. It is replaced after two thirds of that.
        lifetime: Duration,
    },
}

/// The webhook's entry in the API server.
#[derive(Clone, Debug)]
pub struct Registration {
    /// Whether to write it.
    pub enabled: bool,
    /// The service's namespace.
    pub namespace: String,
    /// The service in front of the webhook.
    pub service: String,
    /// What to call in place of the service.
    pub url: Option<http::Uri>,
    /// How long the API server waits for an answer.
    pub timeout_seconds: u32,
    /// Whether the API server refuses pods while the webhook is unreachable.
    pub fails_closed: bool,
    /// The labels of the configuration object.
    pub labels: Labels,
}

impl Default for Registration {
    fn default() -> Self {
        Self {
            enabled: true,
            namespace: "kube-system".into(),
            service: "vpa-webhook".into(),
            url: None,
            timeout_seconds: 30,
            fails_closed: false,
            labels: Labels::default(),
        }
    }
}
