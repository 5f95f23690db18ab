//! A cluster with our definitions, one node, a stand-in for its kubelet, and a metrics API.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use axum::routing::get;
use axum::{Json, Router};
use controllers::http::Server;
use core_types::Timestamp;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::harness::{Api, Cluster, Program, binary, free_port, wait_for};

pub(super) const PODS: &str = "/api/v1/namespaces/default/pods";
pub(crate) const VPAS: &str = "/apis/autoscaling.k8s.io/v1/namespaces/default/verticalpodautoscalers";
pub(crate) const CHECKPOINTS: &str = "/apis/autoscaling.k8s.io/v1/namespaces/default/verticalpodautoscalercheckpoints";
pub(crate) const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
const METRICS: &str = "/apis/metrics.k8s.io/v1beta1";

/// What pods ask for at first. Their limits are twice that.
pub(super) fn asked() -> Value {
    json!({"cpu": "100m", "memory": "128Mi"})
}

/// The target for 500m and 1Gi.
pub(crate) fn target() -> Value {
    json!({"cpu": "587m", "memory": "1238659775"})
}

pub(super) fn now() -> Timestamp {
    Timestamp::from_seconds(Timestamp::from(SystemTime::now()).seconds())
}

/// By workload. One that is not listed reports no usage.
type Usage = Arc<Mutex<BTreeMap<String, Value>>>;

pub(super) struct World {
    _tasks: JoinSet<()>,
    usage: Usage,
    pub(super) cluster: Cluster,
}

impl World {
    pub(super) async fn start() -> Result<Option<Self>> {
        let Some(mut cluster) = Cluster::start().await? else { return Ok(None) };
        cluster.start_controllers("deployment,replicaset,disruption", &[])?;
        cluster.create_all(&String::from_utf8(binary().arg("crds").output()?.stdout)?).await?;
        let room = json!({"cpu": "8", "memory": "32Gi", "pods": "110"});
        let status = json!({"capacity": room, "allocatable": room});
        cluster
            .create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}, "status": status}))
            .await?;

        let (mut tasks, usage) = (JoinSet::new(), Usage::default());
        tasks.spawn(start_pods(Api::clone(&cluster)));
        serve_usage(&cluster, usage.clone(), &mut tasks).await?;
        Ok(Some(Self { _tasks: tasks, usage, cluster }))
    }

    pub(super) fn set_usage(&self, workload: &str, usage: Option<(&str, &str)>) {
        let mut all = self.usage.lock().unwrap_or_else(PoisonError::into_inner);
        all.remove(workload);
        all.extend(usage.map(|(cpu, memory)| (workload.to_owned(), json!({"cpu": cpu, "memory": memory}))));
    }

    /// Creates a Deployment, and waits until its pods run.
    pub(super) async fn deploy(&self, name: &str, replicas: usize) -> Result<()> {
        let spec =
            json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template(name)});
        self.create(object("apps/v1", "Deployment", name, spec)).await?;
        self.running(name, replicas).await
    }

    pub(super) async fn running(&self, name: &str, replicas: usize) -> Result<()> {
        let running = |pod: &&Value| pod["status"]["phase"] == "Running";
        wait_for(name, async || Ok(self.pods(name).await?.iter().filter(running).count() == replicas)).await
    }

    pub(super) async fn pods(&self, workload: &str) -> Result<Vec<Value>> {
        self.list(&format!("{PODS}?labelSelector=app%3D{workload}")).await
    }

    /// The `requests` or `limits` of each of a workload's pods.
    pub(super) async fn sizes(&self, workload: &str, field: &str) -> Result<Vec<Value>> {
        Ok(self
            .pods(workload)
            .await?
            .iter()
            .map(|pod| pod["spec"]["containers"][0]["resources"][field].clone())
            .collect())
    }

    pub(super) async fn status(&self, vpa: &str) -> Result<Value> {
        Ok(self.get(&format!("{VPAS}/{vpa}")).await?["status"].take())
    }

    pub(super) async fn target(&self, vpa: &str) -> Result<Value> {
        Ok(self.status(vpa).await?["recommendation"]["containerRecommendations"][0]["target"].clone())
    }

    /// The message of a condition that holds.
    pub(super) async fn condition(&self, vpa: &str, kind: &str) -> Result<String> {
        let status = self.status(vpa).await?;
        let found = status["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|it| it["type"] == kind && it["status"] == "True");
        Ok(found.with_context(|| format!("{vpa} lacks {kind}: {status}"))?["message"]
            .as_str()
            .unwrap_or_default()
            .to_owned())
    }

    /// The objects that have had an event with this reason.
    pub(super) async fn events(&self, reason: &str) -> Result<Vec<Value>> {
        let events = self.list(&format!("/api/v1/namespaces/default/events?fieldSelector=reason%3D{reason}")).await?;
        Ok(events.iter().map(|event| event["involvedObject"]["name"].clone()).collect())
    }

    /// Runs `autoscaler vpa` with these arguments, as an administrator unless they name another kubeconfig.
    pub(super) fn vpa(&self, arguments: &str) -> Result<Program> {
        let kubeconfig = format!("--kubeconfig={}", self.kubeconfig.display());
        Program::start(["vpa", &kubeconfig].into_iter().chain(arguments.split_whitespace()))
    }

    /// The flags for a certificate from files.
    pub(super) fn certificate_files(&self) -> Result<String> {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let paths: [PathBuf; 2] =
            [self.write("cert.pem", &made.cert.pem())?, self.write("key.pem", &made.signing_key.serialize_pem())?];
        let [certificate, key] = paths.each_ref().map(|path| path.display());
        Ok(format!("--tls-cert-file={certificate} --client-ca-file={certificate} --tls-private-key={key}"))
    }
}

impl std::ops::Deref for World {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

/// The flags for a webhook on loopback.
pub(crate) fn on_loopback() -> Result<String> {
    let port = free_port()?;
    Ok(format!("--port={port} --webhook-port={port} --register-by-url --webhook-address=https://127.0.0.1"))
}

/// Waits until a part, `recommender` or `updater`, has made so many more whole passes.
pub(crate) async fn passes(program: &Program, part: &str, more: u32) -> Result<()> {
    let (name, mut first) = (format!("vpa_{part}_execution_latency_seconds_count"), None);
    let enough = async || {
        let count = program.metric(&name, &[r#"step="total""#]).await?;
        Ok(count > *first.get_or_insert(count) + f64::from(more))
    };
    program.wait_for("more passes", enough).await
}

pub(crate) fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "default"}, "spec": spec})
}

pub(crate) fn template(app: &str) -> Value {
    let resources = json!({"requests": asked(), "limits": {"cpu": "200m", "memory": "256Mi"}});
    let containers = json!([{"name": "main", "image": "app", "resources": resources}]);
    let spec = json!({"nodeName": "node", "terminationGracePeriodSeconds": 0, "containers": containers});
    json!({"metadata": {"labels": {"app": app}}, "spec": spec})
}

/// A VPA for the Deployment of the same name.
pub(crate) fn vpa(name: &str, mode: &str) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    let spec = json!({"targetRef": target, "updatePolicy": {"updateMode": mode}});
    object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", name, spec)
}

/// A VPA that already recommends [`target`], with bounds on CPU.
pub(crate) fn recommending(name: &str, mode: &str) -> Value {
    let main =
        json!({"containerName": "main", "target": target(), "lowerBound": {"cpu": "500m"}, "upperBound": {"cpu": "1"}});
    let mut vpa = vpa(name, mode);
    vpa["status"] = json!({"recommendation": {"containerRecommendations": [main]}});
    vpa
}

/// Eight days at 500m and 1Gi, as upstream writes them.
pub(crate) fn checkpoint(vpa: &str) -> Value {
    let week_ago = now() - Duration::from_hours(8 * 24);
    let histogram =
        |bucket: &str| json!({"referenceTimestamp": now(), "bucketWeights": {bucket: 10000}, "totalWeight": 207.7});
    let spec = json!({"vpaObjectName": vpa, "containerName": "main"});
    let mut checkpoint =
        object("autoscaling.k8s.io/v1", "VerticalPodAutoscalerCheckpoint", &format!("{vpa}-main"), spec);
    checkpoint["metadata"]["annotations"] = json!({"example.com/backup": "daily"});
    checkpoint["status"] = json!({
        "version": "v3", "lastUpdateTime": now(), "firstSampleStart": week_ago, "lastSampleStart": now(),
        "totalSamplesCount": 11520, "cpuHistogram": histogram("25"), "memoryHistogram": histogram("37"),
    });
    checkpoint
}

async fn start_pods(api: Api) {
    loop {
        for pod in api.list(&format!("{PODS}?fieldSelector=status.phase%3DPending")).await.unwrap_or_default() {
            let ready = json!([{"type": "Ready", "status": "True"}]);
            api.set_status(&pod, json!({"phase": "Running", "conditions": ready, "startTime": now()})).await.ok();
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn serve_usage(cluster: &Cluster, usage: Usage, tasks: &mut JoinSet<()>) -> Result<()> {
    let api = Api::clone(cluster);
    let pods = async move || {
        let pods = api.list(PODS).await.unwrap_or_default();
        let usage = usage.lock().unwrap_or_else(PoisonError::into_inner);
        let items = pods.iter().filter_map(|pod| {
            let containers = json!([{"name": "main", "usage": usage.get(pod["metadata"]["labels"]["app"].as_str()?)?}]);
            Some(json!({"metadata": pod["metadata"], "timestamp": now(), "window": "15s", "containers": containers}))
        });
        Json(json!({"kind": "PodMetricsList", "metadata": {}, "items": items.collect::<Vec<_>>()}))
    };
    let kinds = json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "metrics.k8s.io/v1beta1", "resources": []});
    let routes = Router::new().route(METRICS, get(Json(kinds))).route(&format!("{METRICS}/pods"), get(pods));

    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let provider =
        rustls::crypto::CryptoProvider::get_default().context("the cluster's client has chosen no provider")?;
    let tls = rustls::ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let tls = tls.with_no_client_auth().with_single_cert(vec![made.cert.into()], key.into())?;
    let server = Server::bind("127.0.0.1:0").await?.with_tls(Arc::new(tls));
    let service = json!({"namespace": "default", "name": "usage", "port": server.local_addr()?.port()});
    tasks.spawn(server.serve(routes, Default::default()));

    cluster
        .create(object("v1", "Service", "usage", json!({"type": "ExternalName", "externalName": "localhost"})))
        .await?;
    let registration = json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1beta1.metrics.k8s.io"},
        "spec": {
            "group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100,
            "insecureSkipTLSVerify": true, "service": service,
        },
    });
    cluster.create(registration).await?;
    wait_for("the metrics API", async || Ok(cluster.get(&format!("{METRICS}/pods")).await.is_ok())).await
}
