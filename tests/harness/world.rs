//! A cluster whose nodes come from a test cloud. The scheduler and the workload controllers are real; a background task
//! plays the machines and their kubelets.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use core_types::{GIB, Node, Resources};
use providers::grpc::test_cloud::{Group, TestCloud};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{Api, Cluster, Program, binary, path_of, wait_for};

pub(crate) const PODS: &str = "/api/v1/namespaces/default/pods";
pub(crate) const NODES: &str = "/api/v1/nodes";

/// What Cluster Autoscaler's chart grants, which a drop-in replacement has to live within.
const UPSTREAM_ROLE: &str = include_str!("upstream-role.yaml");

/// Brisk loops, and no waiting for requests.
const QUICK: &str =
    "--scan-interval=200ms --kube-client-qps=200 --kube-client-burst=200 --leader-elect-retry-period=200ms";

/// Flags under which an unneeded node goes within seconds.
pub(crate) const SHRINK: &str = "--scale-down-unneeded-time=1s --scale-down-delay-after-add=2s \
    --scale-down-delay-after-failure=1s --node-delete-delay-after-taint=200ms --unremovable-node-recheck-timeout=1s";

/// A group of up to ten nodes of 4 cores and 16 GiB, of which `running` exist, named `<id>-0` and onwards.
pub(crate) fn group(id: &str, running: u32) -> Group {
    Group::new(id, 0, 10, Node::new("template", Resources::new(4000, 16 * GIB).with_pods(110))).with_running(running)
}

/// A ReplicaSet in the default namespace, whose pods are labelled `app=<name>`.
pub(crate) fn replica_set(name: &str, replicas: u32, cpu: &str) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": name, "namespace": "default"},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": {
            "metadata": {"labels": {"app": name}},
            "spec": {"containers": [{"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}}]},
        }},
    })
}

/// The rules of Cluster Autoscaler's role.
pub(crate) fn upstream_role() -> Result<Value> {
    Ok(serde_saphyr::from_str(UPSTREAM_ROLE)?)
}

/// It dereferences to its [`Cluster`].
pub(crate) struct World {
    pub(crate) cluster: Cluster,
    pub(crate) cloud: Arc<TestCloud>,
    /// The kubeconfig file of an account with [`upstream_role`].
    pub(crate) limited: PathBuf,
    /// The file for `--cloud-config`.
    pub(crate) cloud_config: PathBuf,
    booting: Arc<AtomicBool>,
    unregistering: Arc<AtomicBool>,
    machines: JoinHandle<()>,
}

impl World {
    /// Returns once the groups' running machines have registered; `None` if the test is skipped.
    pub(crate) async fn start(groups: impl IntoIterator<Item = Group>) -> Result<Option<Self>> {
        Self::around(TestCloud::start(groups).await?).await
    }

    pub(crate) async fn around(cloud: TestCloud) -> Result<Option<Self>> {
        let Some(mut cluster) = Cluster::start().await? else { return Ok(None) };
        cluster.start_controllers("replicaset,disruption", &[])?;
        cluster.start_scheduler().await?;
        let limited = cluster.limited_user("cluster-autoscaler", upstream_role()?).await?;
        let cloud_config = cluster.write("cloud.yaml", &cloud.config_file())?;
        let (cloud, [booting, unregistering]) = (Arc::new(cloud), [true; 2].map(|on| Arc::new(AtomicBool::new(on))));
        let machines = Machines {
            api: Api::clone(&cluster),
            cloud: cloud.clone(),
            booting: booting.clone(),
            unregistering: unregistering.clone(),
        };
        machines.step().await?;
        let machines = tokio::spawn(machines.run());
        Ok(Some(Self { cluster, cloud, limited, cloud_config, booting, unregistering, machines }))
    }

    /// The node autoscaler's command, without a way to reach the API server. `flags` are split at white space.
    pub(crate) fn command(&self, flags: &str) -> Command {
        let mut command = binary();
        command.arg("--cloud-provider=externalgrpc").arg("--cloud-config").arg(&self.cloud_config);
        command.args(QUICK.split_whitespace()).args(flags.split_whitespace());
        command
    }

    /// Starts the node autoscaler under [`upstream_role`].
    pub(crate) fn autoscaler(&self, flags: &str) -> Result<Program> {
        let mut command = self.command(flags);
        command.arg("--kubeconfig").arg(&self.limited);
        Program::spawn(command)
    }

    /// Whether requested machines boot, as they do at first.
    pub(crate) fn set_booting(&self, booting: bool) {
        self.booting.store(booting, Ordering::Relaxed);
    }

    /// Whether the nodes of deleted machines are removed, as they are at first.
    pub(crate) fn set_unregistering(&self, unregistering: bool) {
        self.unregistering.store(unregistering, Ordering::Relaxed);
    }

    /// Creates a ReplicaSet with one pod on each of `nodes`, and waits until they run.
    pub(crate) async fn run_on(&self, name: &str, cpu: &str, nodes: &[&str]) -> Result<()> {
        // The pods come first, and the ReplicaSet adopts them.
        let set = replica_set(name, nodes.len().try_into()?, cpu);
        for (index, node) in nodes.iter().enumerate() {
            let mut pod = set["spec"]["template"].clone();
            (pod["apiVersion"], pod["kind"], pod["spec"]["nodeName"]) = (json!("v1"), json!("Pod"), json!(node));
            pod["metadata"]["name"] = json!(format!("{name}-{index}"));
            pod["metadata"]["namespace"] = json!("default");
            self.create(pod).await?;
        }
        let controllers_see_pods = async || Ok(self.running(name).await?.len() == nodes.len());
        wait_for("the pods to run", controllers_see_pods).await?;
        let set = path_of(&self.create(set).await?);
        wait_for("the pods to be adopted", async || Ok(self.get(&set).await?["status"]["readyReplicas"] == nodes.len()))
            .await
    }

    /// The node of each running pod labelled `app=<name>`, in order.
    pub(crate) async fn running(&self, name: &str) -> Result<Vec<String>> {
        let pods =
            self.list(&format!("{PODS}?labelSelector=app%3D{name}&fieldSelector=status.phase%3DRunning")).await?;
        let alive = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        let mut nodes: Vec<_> = alive.filter_map(|pod| pod["spec"]["nodeName"].as_str().map(String::from)).collect();
        nodes.sort();
        Ok(nodes)
    }

    /// The keys of a node's taints, and `cordoned` if it is.
    pub(crate) async fn marks(&self, node: &str) -> Result<Vec<String>> {
        let spec = &self.get(&format!("{NODES}/{node}")).await?["spec"];
        let taints = spec["taints"].as_array().into_iter().flatten().filter_map(|taint| taint["key"].as_str());
        Ok(taints.chain((spec["unschedulable"] == true).then_some("cordoned")).map(String::from).collect())
    }

    /// The messages of all events with this reason.
    pub(crate) async fn events(&self, reason: &str) -> Result<Vec<String>> {
        let events = self.list(&format!("/api/v1/events?fieldSelector=reason%3D{reason}")).await?;
        Ok(events.iter().filter_map(|event| event["message"].as_str().map(String::from)).collect())
    }

    /// Each resize so far, such as `workers+2`.
    pub(crate) fn resizes(&self) -> Vec<String> {
        self.cloud.state().resizes.iter().map(|(group, delta)| format!("{group}{delta:+}")).collect()
    }

    /// The nodes whose machines have been deleted, in order of name.
    pub(crate) fn deleted(&self) -> Vec<String> {
        let mut names: Vec<_> = self.cloud.state().deleted.iter().map(ToString::to_string).collect();
        names.sort();
        names
    }
}

impl std::ops::Deref for World {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.machines.abort();
    }
}

impl Program {
    /// Waits until the node autoscaler has gone through so many more loops.
    pub(crate) async fn loops(&self, more: u32) -> Result<()> {
        let done =
            async || self.metric("cluster_autoscaler_function_duration_seconds_count", &[r#"function="main""#]).await;
        let goal = done().await.unwrap_or_default() + f64::from(more);
        self.wait_for("more loops", async || Ok(done().await? >= goal)).await
    }
}

struct Machines {
    api: Api,
    cloud: Arc<TestCloud>,
    booting: Arc<AtomicBool>,
    unregistering: Arc<AtomicBool>,
}

impl Machines {
    async fn run(self) {
        loop {
            // A step can race with the scheduler, or meet an outage that the test staged. The next one catches up.
            self.step().await.ok();
            tokio::time::sleep(Duration::from_millis(150)).await;
        }
    }

    async fn step(&self) -> Result<()> {
        if self.booting.load(Ordering::Relaxed) {
            self.cloud.boot();
        }
        let mut unregistered: BTreeMap<_, _> =
            self.cloud.nodes().into_iter().map(|node| (node.name.clone(), node)).collect();
        for node in self.api.list(NODES).await? {
            let name = node["metadata"]["name"].as_str().unwrap_or_default();
            let is_gone =
                unregistered.remove(name).is_none() && self.cloud.state().deleted.iter().any(|gone| *gone == name);
            if is_gone && self.unregistering.load(Ordering::Relaxed) {
                self.api.delete(&path_of(&node)).await?;
            }
        }
        for node in unregistered.values() {
            self.api.create(registration(node)).await?;
        }
        for pod in self.api.list("/api/v1/pods?fieldSelector=spec.nodeName!%3D").await? {
            if pod["metadata"]["deletionTimestamp"].is_string() {
                self.api.delete(&format!("{}?gracePeriodSeconds=0", path_of(&pod))).await?;
            } else if pod["status"]["phase"] == "Pending" {
                let ready = ["PodScheduled", "Ready"].map(|kind| json!({"type": kind, "status": "True"}));
                self.api.set_status(&pod, json!({"phase": "Running", "conditions": ready})).await?;
            }
        }
        Ok(())
    }
}

fn registration(node: &Node) -> Value {
    let amounts = |resources: &Resources| -> Value {
        resources.quantities().map(|(name, amount)| (name, amount.to_string())).collect()
    };
    let labels: Value = node.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": node.name, "labels": labels},
        "spec": {"providerID": node.provider_id, "taints": node.taints},
        "status": {
            "capacity": amounts(&node.capacity), "allocatable": amounts(&node.allocatable),
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}
