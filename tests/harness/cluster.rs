//! A real control plane, with RBAC on.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use http::Method;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Api, Process, free_port, isolated, path_of, wait_for};

const SERVERS: [&str; 4] = ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager"];

/// etcd and kube-apiserver. It dereferences to an administrator's [`Api`].
pub(crate) struct Cluster {
    /// An administrator's kubeconfig file.
    pub(crate) kubeconfig: PathBuf,
    api: Api,
    url: String,
    server_command: String,
    processes: Vec<Process>,
    folder: TempDir,
    _turn: Arc<File>,
}

impl Cluster {
    /// Starts a cluster, or says that the test is skipped if the servers are not on `PATH`. Under CI that is an error.
    pub(crate) async fn start() -> Result<Option<Self>> {
        Ok(Self::start_many().await?.map(|[cluster]| cluster))
    }

    /// Starts several clusters for one test. Calling `start` twice instead could wait for ever for a second turn.
    pub(crate) async fn start_many<const N: usize>() -> Result<Option<[Self; N]>> {
        if !Self::installed(&SERVERS)? {
            return Ok(None);
        }
        let turn = Arc::new(take_turn().await?);
        let clusters = futures::future::try_join_all((0..N).map(|_| Self::boot(turn.clone()))).await?;
        Ok(clusters.try_into().ok())
    }

    /// Whether these programs are on `PATH`. If not, says that the test is skipped; under CI that is an error.
    pub(crate) fn installed(programs: &[&str]) -> Result<bool> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let found = |name: &str| std::env::split_paths(&path).any(|folder| folder.join(name).is_file());
        let Some(missing) = programs.iter().find(|name| !found(name)) else { return Ok(true) };
        ensure!(std::env::var_os("CI").is_none(), "{missing} is not on PATH, and no test may be skipped under CI");
        let thread = std::thread::current();
        // The test runner would swallow `eprintln!`.
        writeln!(std::io::stderr(), "skipped {}: {missing} is not on PATH", thread.name().unwrap_or("a test"))?;
        Ok(false)
    }

    async fn boot(turn: Arc<File>) -> Result<Self> {
        let folder = TempDir::new()?;
        let file = |name: &str, text: &str| std::fs::write(folder.path().join(name), text);
        let (signing, secret) = (rcgen::KeyPair::generate()?, rcgen::KeyPair::generate()?);
        let token: String = secret.public_key_raw().iter().map(|byte| format!("{byte:02x}")).collect();
        file("accounts.key", &signing.serialize_pem())?;
        file("accounts.pub", &signing.public_key_pem())?;
        file("tokens.csv", &format!("{token},admin,admin,system:masters\n"))?;

        let (store, peer, port) = (free_port()?, free_port()?, free_port()?);
        let (store, peer) = (format!("http://127.0.0.1:{store}"), format!("http://127.0.0.1:{peer}"));
        let url = format!("https://127.0.0.1:{port}");
        let kubeconfig = write_kubeconfig(folder.path().join("admin.kubeconfig"), &url, &token)?;
        let config = Kubeconfig::read_from(&kubeconfig)?;
        let api = Api(client(kube::Config::from_custom_kubeconfig(config, &KubeConfigOptions::default()).await?)?);
        let mut cluster =
            Self { kubeconfig, api, url, server_command: String::new(), processes: Vec::new(), folder, _turn: turn };

        let health = Api(client(kube::Config::new(store.parse()?))?);
        let etcd = cluster.spawn(&format!(
            "etcd --data-dir=etcd --unsafe-no-fsync --heartbeat-interval=20 --election-timeout=200
             --listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peer}
             --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        ))?;
        etcd.wait_for("etcd", async || Ok(health.get("/health").await?["health"] == "true")).await?;
        cluster.server_command = format!(
            "kube-apiserver --etcd-servers={store} --cert-dir=. --bind-address=127.0.0.1 --secure-port={port}
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --token-auth-file=tokens.csv
             --authorization-mode=RBAC --service-account-issuer=test --service-account-key-file=accounts.pub
             --service-account-signing-key-file=accounts.key
             --disable-admission-plugins=ServiceAccount,TaintNodesByCondition"
        );
        cluster.processes.extend([cluster.start_server().await?, etcd]);
        Ok(cluster)
    }

    async fn start_server(&self) -> Result<Process> {
        let server = self.spawn(&self.server_command)?;
        let ready = async || {
            self.api.0.request_text(http::Request::get("/readyz").body(Vec::new())?).await?;
            Ok(self.find("/api/v1/namespaces/default").await?.is_some())
        };
        server.wait_for("kube-apiserver", ready).await?;
        Ok(server)
    }

    /// Starts kube-apiserver again, once a signal has ended it.
    pub(crate) async fn restart_server(&mut self) -> Result<()> {
        self.processes[0].exit_status().await?;
        self.processes[0] = self.start_server().await?;
        Ok(())
    }

    /// Signals kube-apiserver: `STOP` makes it hang without closing its connections, until `CONT`.
    pub(crate) fn signal_server(&self, signal: &str) -> Result<()> {
        self.processes[0].signal(signal)
    }

    /// Starts kube-scheduler, and returns once it has turned a pod down.
    pub(crate) async fn start_scheduler(&mut self) -> Result<()> {
        self.start_scheduler_with(json!({})).await
    }

    /// The same, with these top-level entries in its configuration.
    pub(crate) async fn start_scheduler_with(&mut self, entries: Value) -> Result<()> {
        let mut config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": self.kubeconfig, "qps": 500, "burst": 500},
            "leaderElection": {"leaderElect": false}, "podMaxBackoffSeconds": 1,
        });
        entries.as_object().into_iter().flatten().for_each(|(key, value)| config[key] = value.clone());
        self.write("scheduler.json", &config.to_string())?;
        let scheduler = self.spawn("kube-scheduler --config=scheduler.json --secure-port=0")?;
        let probe = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe", "namespace": "default"},
            "spec": {"nodeSelector": {"no": "node"}, "containers": [{"name": "main", "image": "app"}]},
        });
        let probe = path_of(&self.create(probe).await?);
        let turned_down = async || Ok(self.get(&probe).await?["status"]["conditions"].is_array());
        scheduler.wait_for("kube-scheduler", turned_down).await?;
        self.delete(&probe).await?;
        self.processes.push(scheduler);
        Ok(())
    }

    /// Starts kube-controller-manager with these comma-separated controllers, and any further flags.
    pub(crate) fn start_controllers(&mut self, controllers: &str, flags: &[&str]) -> Result<()> {
        let manager = self.spawn(&format!(
            "kube-controller-manager --kubeconfig=admin.kubeconfig --leader-elect=false --secure-port=0
             --controllers={controllers} {}",
            flags.join(" ")
        ))?;
        self.processes.push(manager);
        Ok(())
    }

    /// The kubeconfig file of a new account that may do only what these ClusterRole `rules` allow.
    pub(crate) async fn limited_user(&self, name: &str, rules: Value) -> Result<PathBuf> {
        let (group, version) = ("rbac.authorization.k8s.io", "rbac.authorization.k8s.io/v1");
        let (named, account) = (json!({"name": name}), json!({"name": name, "namespace": "default"}));
        self.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})).await?;
        self.create(json!({"apiVersion": version, "kind": "ClusterRole", "metadata": named, "rules": rules})).await?;
        self.create(json!({
            "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": named,
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
        }))
        .await?;
        let first = &rules[0];
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
            "spec": {"user": format!("system:serviceaccount:default:{name}"), "resourceAttributes": {
                "group": first["apiGroups"][0], "resource": first["resources"][0], "verb": first["verbs"][0],
                "name": first["resourceNames"][0],
            }},
        });
        wait_for("the role", async || Ok(self.create(review.clone()).await?["status"]["allowed"] == true)).await?;
        self.kubeconfig_of("default", name).await
    }

    /// The kubeconfig file of an existing service account.
    pub(crate) async fn kubeconfig_of(&self, namespace: &str, account: &str) -> Result<PathBuf> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
        let reply = self.call(Method::POST, &path, Some(&request)).await?;
        let token = reply["status"]["token"].as_str().context("no token")?;
        write_kubeconfig(self.folder.path().join(format!("{namespace}.{account}.kubeconfig")), &self.url, token)
    }

    /// Writes a file that lasts as long as the cluster.
    pub(crate) fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text)?;
        Ok(path)
    }

    /// Creates every object in a YAML stream, and waits until each CustomResourceDefinition among them is served.
    pub(crate) async fn create_all(&self, yaml: &str) -> Result<Vec<Value>> {
        let mut created = Vec::new();
        for object in serde_saphyr::from_multiple::<Value>(yaml)?.into_iter().filter(Value::is_object) {
            created.push(self.create(object).await?);
        }
        for definition in created.iter().filter(|object| object["kind"] == "CustomResourceDefinition") {
            let spec = &definition["spec"];
            let parts = [&spec["group"], &spec["versions"][0]["name"], &spec["names"]["plural"]];
            let path = format!("/apis/{}", parts.map(|part| part.as_str().unwrap_or_default()).join("/"));
            wait_for(&path, async || Ok(self.find(&path).await?.is_some())).await?;
        }
        Ok(created)
    }

    fn spawn(&self, line: &str) -> Result<Process> {
        let mut words = line.split_whitespace();
        let program = Path::new(words.next().unwrap_or_default());
        Process::spawn(isolated(program).args(words).current_dir(&self.folder))
    }
}

impl std::ops::Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

pub(crate) fn client(mut config: kube::Config) -> Result<kube::Client> {
    config.proxy_url = None;
    config.default_retry = false;
    config.read_timeout = Some(Duration::from_secs(60));
    Ok(config.try_into()?)
}

pub(super) fn write_kubeconfig(path: PathBuf, url: &str, token: &str) -> Result<PathBuf> {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": url, "insecure-skip-tls-verify": true}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    });
    std::fs::write(&path, config.to_string())?;
    Ok(path)
}

/// Lets only a few tests run control planes at once. File locks hold across processes too, as cargo-nextest needs.
async fn take_turn() -> Result<File> {
    let turns = (std::thread::available_parallelism()?.get() / 2).clamp(2, 6);
    loop {
        for turn in 0..turns {
            let file = File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("control-plane-{turn}.lock")))?;
            if file.try_lock().is_ok() {
                return Ok(file);
            }
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
