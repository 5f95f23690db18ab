//! The Cluster API provider, under the documented role. The tests play Cluster API's controllers.

mod controllers;
mod modes;
mod safety;

use std::sync::Mutex;

use anyhow::{Context, Result};
use async_trait::async_trait;
use core_types::{CloudProvider, GIB, InstanceState, Name, Node, NodeGroup, Resources, Taint, TaintEffect};
use kube_edge::Client;
use providers::{
    cluster_api::{ClusterApi, Settings},
    contract::{self, Fixture, Mishap},
};
use serde_json::{Value, json};

use self::controllers::{Controllers, MAX_SIZE, MIN_SIZE, install};
use super::{client, command, grow_and_shrink, nodes, read, text, upstream_role_and};
use crate::harness::{
    Cluster, Program, wait_for_value,
    world::{World, upstream_role},
};

const DEPLOYMENT: &str = "MachineDeployment";

/// A cluster that manages itself, and a client with the documented role.
async fn start() -> Result<Option<(Cluster, Client)>> {
    let Some(cluster) = Cluster::start().await? else { return Ok(None) };
    let client = client(&cluster.limited_user("autoscaler", install(&cluster).await?).await?).await?;
    Ok(Some((cluster, client)))
}

fn filtered(filters: &[&str]) -> Result<Settings> {
    let filters = filters.iter().map(|filter| format!("clusterapi:{filter}").parse());
    Ok(Settings { filters: filters.collect::<Result<_, _>>()?, ..Settings::default() })
}

impl Controllers {
    async fn provider(&self, client: &Client) -> Result<ClusterApi> {
        let provider =
            ClusterApi::connect(client.clone(), filtered(&[&format!("namespace={}", self.namespace)])?).await?;
        read(&provider, nodes(&self.workload).await?).await?;
        Ok(provider)
    }

    /// Reads until the group of this name is as expected.
    async fn read_until(
        &self,
        provider: &ClusterApi,
        name: &str,
        holds: impl Fn(&NodeGroup) -> bool,
    ) -> Result<NodeGroup> {
        wait_for_value(name, async || {
            let groups = read(provider, nodes(&self.workload).await?).await?.groups;
            let group =
                groups.into_iter().find(|group| group.id.ends_with(&format!("/{name}"))).context("no such group")?;
            anyhow::ensure!(holds(&group), "{group:?}");
            Ok(Some(group))
        })
        .await
    }
}

struct Managed {
    controllers: Controllers,
    kind: &'static str,
    provider: ClusterApi,
    disowned: Mutex<Vec<Value>>,
}

#[async_trait]
impl Fixture for Managed {
    fn provider(&self) -> &dyn CloudProvider {
        &self.provider
    }

    fn groups(&self) -> [Name; 2] {
        ["a", "b"].map(|name| format!("{}/{}/{name}", self.kind, self.controllers.namespace).into())
    }

    async fn nodes(&self, group: &str) -> Vec<Node> {
        let (prefix, suffix) = (group.rsplit('/').next().unwrap(), self.controllers.namespace);
        let all = nodes(&self.controllers.workload).await.unwrap();
        all.into_iter().filter(|node| node.name.starts_with(prefix) && node.name.ends_with(suffix)).collect()
    }

    async fn settle(&self) {
        self.controllers.settle().await.unwrap();
    }

    async fn set_mishap(&self, group: &str, mishap: Mishap, present: bool) -> bool {
        let (controllers, group) = (&self.controllers, group.rsplit('/').next().unwrap());
        let kept = match mishap {
            Mishap::Unlisted => return false,
            Mishap::Broken => {
                controllers
                    .annotate(self.kind, group, json!({MIN_SIZE: if present { "one" } else { "1" }}))
                    .await
                    .unwrap();
                return true;
            }
            Mishap::PartlyListed => 1,
            Mishap::EmptilyListed => 0,
        };
        // Machines drop out of their group while they have no owner, as during a move or a restore.
        let mut machines = controllers.list("Machine").await.unwrap();
        machines.retain(|machine| present && text(&machine["metadata"]["name"]).starts_with(group));
        let changed: Vec<_> = machines.into_iter().skip(kept).collect();
        let restored = std::mem::replace(&mut *self.disowned.lock().unwrap(), changed.clone());
        for machine in changed.iter().chain(&restored) {
            let owners = if present { &Value::Null } else { &machine["metadata"]["ownerReferences"] };
            let patch = json!({"metadata": {"ownerReferences": owners}});
            controllers.patch("Machine", text(&machine["metadata"]["name"]), patch).await.unwrap();
        }
        true
    }
}

#[tokio::test]
async fn every_kind_keeps_the_contract_in_both_versions() -> Result<()> {
    let Some((cluster, client)) = start().await? else { return Ok(()) };
    let cases = [
        (DEPLOYMENT, "one", "v1beta2"),
        (DEPLOYMENT, "two", "v1beta1"),
        ("MachineSet", "sets", "v1beta1"),
        ("MachinePool", "pools", "v1beta2"),
    ];
    let checks = cases.map(async |(kind, namespace, version)| {
        let controllers = Controllers::new(&cluster, &cluster, namespace).await?;
        for name in ["a", "b"] {
            controllers.group(kind, name, [contract::MIN, contract::SIZE, contract::MAX]).await?;
        }
        let settings = Settings { version: Some(version.into()), ..filtered(&[&format!("namespace={namespace}")])? };
        let provider = ClusterApi::connect(client.clone(), settings).await?;
        let fixture = Managed { controllers, kind, provider, disowned: Mutex::default() };
        assert_eq!(contract::verify(&fixture).await.context(namespace)?, [Mishap::Unlisted]);
        anyhow::Ok(())
    });
    futures::future::try_join_all(checks).await.map(drop)
}

#[tokio::test]
async fn finds_groups_and_describes_them() -> Result<()> {
    let Some((cluster, client)) = start().await? else { return Ok(()) };
    let (red, blue) =
        (Controllers::new(&cluster, &cluster, "red").await?, Controllers::new(&cluster, &cluster, "blue").await?);
    for name in ["annotated", "inverted", "old", "paused", "plain", "unknown"] {
        red.group(DEPLOYMENT, name, [0, 0, 5]).await?;
    }
    red.group(DEPLOYMENT, "fixed", [0, 0, 0]).await?;
    blue.group("MachineSet", "failing", [0, 3, 5]).await?;
    let capacity = [
        ("cpu", "16"),
        ("gpu-type", "nvidia.com/gpu"),
        ("gpu-count", "2"),
        ("maxPods", "50"),
        ("labels", "a=1, b=x=y"),
        ("taints", "gpu=yes:NoSchedule,bad,bare:NoExecute"),
    ];
    let capacity: Value = capacity
        .into_iter()
        .map(|(key, value)| (format!("capacity.cluster-autoscaler.kubernetes.io/{key}"), value))
        .collect();
    red.annotate(DEPLOYMENT, "annotated", capacity).await?;
    red.annotate(DEPLOYMENT, "annotated", json!({"cluster.x-k8s.io/autoscaling-options-maxnodeprovisiontime": "1h"}))
        .await?;
    let machine = json!({
        "metadata": {"labels": {"node-role.kubernetes.io/worker": "", "pool.node.cluster.x-k8s.io/x": "1", "private": "1"}},
        "spec": {"taints": [{"key": "gpu", "value": "no", "effect": "NoSchedule"}]},
    });
    red.patch(DEPLOYMENT, "annotated", json!({"spec": {"template": machine}})).await?;
    red.annotate(DEPLOYMENT, "inverted", json!({MIN_SIZE: "3", MAX_SIZE: "2"})).await?;
    red.annotate(DEPLOYMENT, "paused", json!({"cluster.x-k8s.io/paused": ""})).await?;
    let old = json!({"apiGroup": null, "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1"});
    for (name, reference) in [("old", old), ("unknown", json!({"name": "absent"}))] {
        red.patch(DEPLOYMENT, name, json!({"spec": {"template": {"spec": {"infrastructureRef": reference}}}})).await?;
    }
    red.reconcile().await?;
    blue.reconcile().await?;
    let machines = blue.list("Machine").await?;
    cluster.set_status(&machines[0], json!({"phase": "Failed", "failureMessage": "no quota"})).await?;
    cluster
        .set_status(&machines[1], json!({"phase": "Failed", "deprecated": {"v1beta1": {"failureMessage": "no image"}}}))
        .await?;

    let groups = async |filters: &[&str]| {
        anyhow::Ok(read(&ClusterApi::connect(client.clone(), filtered(filters)?).await?, Vec::new()).await?.groups)
    };
    let [annotated, inverted, old, plain, unknown, failing] = &groups(&[]).await?[..] else {
        anyhow::bail!("{:?}", groups(&[]).await?)
    };
    let node = |group: &NodeGroup| group.template.as_ref().map(|template| template.node.clone()).context("no template");
    for group in [old, plain] {
        assert_eq!(node(group)?.allocatable, Resources::new(2000, 8 * GIB).with_pods(110));
        assert!(
            node(group)?.labels.has("kubernetes.io/arch", "arm64")
                && node(group)?.labels.has("kubernetes.io/os", "linux")
        );
    }
    assert_eq!(
        (&*annotated.id, annotated.options.max_provision_time.as_secs()),
        ("MachineDeployment/red/annotated", 3600)
    );
    let annotated = node(annotated)?;
    assert_eq!(annotated.allocatable, Resources::new(16_000, 8 * GIB).with_pods(50).with("nvidia.com/gpu", 2));
    assert_eq!(
        annotated.taints,
        [Taint::new("gpu", "yes", TaintEffect::NoSchedule), Taint::new("bare", "", TaintEffect::NoExecute)]
    );
    let own_labels: Vec<_> = annotated
        .labels
        .iter()
        .filter(|(key, _)| !key.starts_with("kubernetes.io/"))
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    assert_eq!(own_labels, ["a=1", "b=x=y", "node-role.kubernetes.io/worker=", "pool.node.cluster.x-k8s.io/x=1"]);
    assert_eq!(inverted.error.as_deref(), Some("its min-size annotation, 3, is above its max-size, 2"));
    assert!(
        unknown
            .error
            .as_ref()
            .unwrap()
            .starts_with("it cannot grow from zero: there is no TestMachineTemplate red/absent")
    );
    assert!(failing.instances.iter().all(|instance| instance.state == InstanceState::Creating));
    let instances: Vec<_> =
        failing.instances.iter().map(|it| (&*it.id, it.error.as_ref().map(|error| &*error.message))).collect();
    let expected = [
        ("failed-machine-blue_failing-0", Some("no quota")),
        ("failed-machine-blue_failing-1", Some("no image")),
        ("pending-machine-blue_failing-2", None),
    ];
    assert_eq!(instances, expected);

    let cases: [(&[&str], usize); 5] = [
        (&["namespace=blue"], 1),
        (&["namespace=blue", "namespace=red"], 6),
        (&["namespace=blue", "cluster.x-k8s.io/pool-name=plain"], 2),
        (&["namespace=red,clusterName=workload"], 5),
        (&["namespace=red,clusterName=other"], 0),
    ];
    for (filters, expected) in cases {
        assert_eq!(groups(filters).await?.len(), expected, "{filters:?}");
    }

    let stranger = super::client(&cluster.limited_user("stranger", upstream_role()?).await?).await?;
    let refusal = read(&ClusterApi::connect(stranger, Settings::default()).await?, Vec::new()).await.unwrap_err();
    assert!(refusal.to_string().starts_with("no permission to list machinedeployments"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn grows_from_zero_and_shrinks_again() -> Result<()> {
    let Some(world) = World::start([]).await? else { return Ok(()) };
    let rules = upstream_role_and(&install(&world).await?)?;
    let controllers = Controllers::new(&world, &world, "machines").await?;
    controllers.group(DEPLOYMENT, "workers", [0, 0, 5]).await?;
    let mut command = command("clusterapi", &world.limited_user("single", rules).await?);
    command.arg("--node-group-auto-discovery=clusterapi:clusterName=workload");
    grow_and_shrink(&world, &Program::spawn(command)?, async || controllers.settle().await).await
}
