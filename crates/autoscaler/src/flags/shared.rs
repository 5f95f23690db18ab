//! Groups of flags that several commands take.

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use controllers::http::Server;
use kube_edge::{Client, Connection, LeaseTiming, RateLimit};

use super::{Binder, FlagSet, OBJECT_NAME};
use crate::exit::BadInput;

/// How a daemon reaches its API server.
#[derive(Clone, Debug, Default)]
pub(crate) struct Api {
    pub(crate) kubeconfig: Option<PathBuf>,
    url: Option<String>,
    pub(crate) limit: RateLimit,
    /// Takes the place of the rest when a person's command, and no daemon, asks a provider.
    as_kubectl: Option<Cluster>,
}

impl From<&Cluster> for Api {
    fn from(cluster: &Cluster) -> Self {
        Self { kubeconfig: cluster.kubeconfig.clone(), as_kubectl: Some(cluster.clone()), ..Self::default() }
    }
}

impl FlagSet for Api {
    fn bind(&mut self, flags: &mut Binder) {
        flags.heading("API server");
        flags.one("kubeconfig", &mut self.kubeconfig, "How to reach the cluster, when not running inside it");
        flags.one("kubernetes", &mut self.url, "URL of an API server that needs no credentials");
        flags.one("kube-client-qps", &mut self.limit.qps, "Sustained requests a second");
        flags.alias("kube-api-qps");
        flags.one("kube-client-burst", &mut self.limit.burst, "Requests that may go at once");
        flags.alias("kube-api-burst");
    }
}

impl Api {
    pub(crate) fn with_limit(qps: f64, burst: u32) -> Self {
        Self { limit: RateLimit { qps, burst }, ..Self::default() }
    }

    pub(crate) async fn connect(&self) -> anyhow::Result<Client> {
        match &self.as_kubectl {
            Some(cluster) => cluster.connect().await,
            None => connect(Connection::for_daemon(self.kubeconfig.clone(), self.url.clone()), self.limit).await,
        }
    }
}

/// How a command that a person runs finds a cluster: as kubectl does.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cluster {
    pub(crate) kubeconfig: Option<PathBuf>,
    pub(crate) context: Option<String>,
}

impl FlagSet for Cluster {
    fn bind(&mut self, flags: &mut Binder) {
        flags.heading("API server");
        flags.one("kubeconfig", &mut self.kubeconfig, "File to read in place of $KUBECONFIG or ~/.kube/config");
        flags.one("context", &mut self.context, "Context to use in place of the current one");
    }
}

impl Cluster {
    /// A client that refuses to write.
    pub(crate) async fn connect(&self) -> anyhow::Result<Client> {
        let connection = Connection::Kubeconfig { path: self.kubeconfig.clone(), context: self.context.clone() };
        Ok(connect(connection, RateLimit::NONE).await?.read_only())
    }
}

async fn connect(connection: Connection, limit: RateLimit) -> anyhow::Result<Client> {
    let source = match &connection {
        Connection::Kubeconfig { path: Some(path), .. } => format!("--kubeconfig={}", path.display()),
        // The URL itself may hold a password.
        Connection::Url(_) => "--kubernetes".into(),
        _ => "cannot find the cluster".into(),
    };
    Client::connect(connection, limit).await.context(BadInput::new(source))
}

/// Leader election. Each daemon has a rule of its own for the Lease's namespace.
#[derive(Clone, Debug)]
pub(crate) struct Election {
    pub(crate) enabled: bool,
    pub(crate) name: String,
    lock: String,
    lease: Duration,
    renew_deadline: Duration,
    retry: Duration,
}

impl Election {
    /// On by default, through the Lease of this name.
    pub(crate) fn named(name: &str) -> Self {
        let [lease, renew_deadline, retry] = [15, 10, 2].map(Duration::from_secs);
        Self { enabled: true, name: name.into(), lock: "leases".into(), lease, renew_deadline, retry }
    }

    /// Call this from the daemon's own [`FlagSet::bind`].
    pub(crate) fn bind(&mut self, flags: &mut Binder) {
        flags.heading("Leader election");
        flags.one("leader-elect", &mut self.enabled, "Act only while holding the Lease");
        flags.spelled("leader-elect-resource-name", &mut self.name, OBJECT_NAME, "Name of the Lease");
        flags.one("leader-elect-resource-lock", &mut self.lock, "Kind of lock; only leases exists");
        flags.one("leader-elect-lease-duration", &mut self.lease, "A standby takes a Lease unrenewed for this long");
        flags.one("leader-elect-renew-deadline", &mut self.renew_deadline, "The leader exits if unrenewed this long");
        flags.one("leader-elect-retry-period", &mut self.retry, "Pause between tries to take or renew the Lease");
    }

    /// The checked durations, unless election is off.
    pub(crate) fn timing(&self) -> anyhow::Result<Option<LeaseTiming>> {
        if !self.enabled {
            return Ok(None);
        }
        if self.lock != "leases" {
            return Err(BadInput::new(format!("--leader-elect-resource-lock={}: expected leases", self.lock)).into());
        }
        let timing = LeaseTiming::new(self.lease, self.renew_deadline, self.retry);
        timing.map(Some).context(BadInput::new("--leader-elect-lease-duration, -renew-deadline and -retry-period"))
    }

    /// This process as a candidate, unless election is off.
    pub(crate) fn candidate(&self, client: &Client, namespace: &str) -> anyhow::Result<Option<kube_edge::Election>> {
        Ok(self.timing()?.map(|timing| kube_edge::Election::new(client, namespace, &self.name, timing)))
    }
}

/// Where a daemon serves `/metrics` and `/health-check`.
#[derive(Clone, Debug)]
pub(crate) struct Address(pub(crate) String);

impl Address {
    /// Call this from the daemon's own [`FlagSet::bind`].
    pub(crate) fn bind(&mut self, flags: &mut Binder) {
        flags.heading("Monitoring");
        flags.one("address", &mut self.0, "Where to serve /metrics and /health-check, as host:port or :port");
    }

    pub(crate) async fn listen(&self) -> anyhow::Result<Server> {
        Server::bind(&self.0).await.context(BadInput::new("--address"))
    }
}
