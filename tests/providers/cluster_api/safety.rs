//! Crashes, concurrent edits, rollouts and late machines never cost a machine that was not named.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use core_types::{CloudError, CloudProvider, Machine};
use kube_edge::Client;
use providers::cluster_api::ClusterApi;
use serde_json::json;
use tokio::{runtime::Handle, task::block_in_place, time::sleep};

use super::{
    DEPLOYMENT,
    controllers::{Controllers, MARK, OBEDIENT},
    start,
};
use crate::{harness::Cluster, providers::nodes};

/// One group, `w`, with the running Machines `w-0` to `w-2`. Left to itself, Cluster API would remove `w-0` first.
struct Scene {
    controllers: Controllers,
    client: Client,
    kind: &'static str,
    id: String,
}

impl Scene {
    async fn new((cluster, client): &(Cluster, Client), namespace: &'static str, kind: &'static str) -> Result<Self> {
        let controllers = Controllers::new(cluster, cluster, namespace).await?;
        controllers.group(kind, "w", [0, 3, 9]).await?;
        controllers.settle().await?;
        Ok(Self { controllers, client: client.clone(), kind, id: format!("{kind}/{namespace}/w") })
    }

    /// A provider that has just started.
    async fn provider(&self) -> Result<ClusterApi> {
        self.controllers.provider(&self.client).await
    }

    /// One whose process dies after so many writes.
    async fn crashing(&self, writes: usize) -> Result<ClusterApi> {
        let done = AtomicUsize::new(0);
        let guard = move || if done.fetch_add(1, Ordering::Relaxed) < writes { Ok(()) } else { Err("crashed".into()) };
        self.controllers.provider(&self.client.guarded(guard)).await
    }

    /// One to which something happens after so many writes, between its last reading and its next write.
    async fn interrupted(
        &self,
        writes: usize,
        event: impl AsyncFn(&Controllers) -> Result<()> + Send + Sync + 'static,
    ) -> Result<ClusterApi> {
        let (done, controllers) = (AtomicUsize::new(0), self.controllers.clone());
        let guard = move || {
            if done.fetch_add(1, Ordering::Relaxed) == writes {
                block_in_place(|| Handle::current().block_on(event(&controllers))).unwrap();
            }
            Ok(())
        };
        self.controllers.provider(&self.client.guarded(guard)).await
    }

    async fn delete(&self, provider: &ClusterApi, names: &[&str]) -> Result<Result<(), CloudError>> {
        let is_named = |node: &core_types::Node| {
            names.iter().any(|name| *node.name == format!("{name}.{}", self.controllers.namespace))
        };
        let named = nodes(&self.controllers.workload).await?.into_iter().filter(is_named);
        Ok(provider
            .delete(&self.id, &named.map(|node| Machine::Registered(node.into())).collect::<Vec<_>>(), false)
            .await)
    }

    async fn set_replicas(&self, replicas: u32) -> Result<()> {
        self.controllers.patch(self.kind, "w", json!({"spec": {"replicas": replicas}})).await
    }

    async fn expect(&self, machines: &str) -> Result<()> {
        self.controllers.reconcile().await?;
        assert_eq!(self.controllers.machines("w").await?, machines, "in {}", self.controllers.namespace);
        Ok(())
    }
}

#[track_caller]
fn assert_refused(outcome: Result<(), CloudError>, cause: &str) {
    assert!(matches!(&outcome, Err(CloudError::Refused(why)) if why.contains(cause)), "{outcome:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn only_the_named_machine_ever_goes() -> Result<()> {
    let Some(stage) = start().await? else { return Ok(()) };
    futures::try_join!(
        crashes(&stage),
        concurrent_edits(&stage),
        rollouts(&stage),
        late_machines(&stage),
        pools(&stage)
    )
    .map(drop)
}

async fn crashes(stage: &(Cluster, Client)) -> Result<()> {
    // After the mark: the next deletion names another machine, and must not take the marked one.
    let scene = Scene::new(stage, "marked", DEPLOYMENT).await?;
    assert!(scene.delete(&scene.crashing(1).await?, &["w-1"]).await?.is_err());
    scene.expect("w-0 w-1! w-2").await?;
    scene.delete(&scene.provider().await?, &["w-2"]).await??;
    scene.expect("w-0 w-1").await?;

    // Nor does the mark stand in the way of a withdrawal.
    assert!(scene.delete(&scene.crashing(1).await?, &["w-1"]).await?.is_err());
    scene.set_replicas(3).await?;
    scene.provider().await?.decrease(&scene.id, 1).await?;
    scene.expect("w-0 w-1").await?;

    // After the replicas fell: the same request again, and a further one, before Cluster API has acted.
    let scene = Scene::new(stage, "lowered", DEPLOYMENT).await?;
    for name in ["w-1", "w-1", "w-2"] {
        scene.delete(&scene.provider().await?, &[name]).await??;
    }
    scene.expect("w-0").await
}

async fn concurrent_edits(stage: &(Cluster, Client)) -> Result<()> {
    let to = |replicas: u32| {
        async move |it: &Controllers| it.patch(DEPLOYMENT, "w", json!({"spec": {"replicas": replicas}})).await
    };
    let scene = Scene::new(stage, "shrunk", DEPLOYMENT).await?;
    scene.delete(&scene.interrupted(1, to(2)).await?, &["w-1"]).await??;
    scene.expect("w-0 w-2").await?;

    // Cluster API acts on an earlier deletion just then, and takes the Machine that this one has marked.
    let scene = Scene::new(stage, "swapped", DEPLOYMENT).await?;
    scene.delete(&scene.provider().await?, &["w-2"]).await??;
    let act = async |it: &Controllers| {
        it.reconcile().await?;
        it.annotate(DEPLOYMENT, "w", json!({"seen": "yes"})).await
    };
    scene.delete(&scene.interrupted(1, act).await?, &["w-1"]).await??;
    scene.expect("w-0").await?;

    // An increase comes while a deletion is under way, and before Cluster API has acted on that.
    let scene = Scene::new(stage, "regrown", DEPLOYMENT).await?;
    let provider = scene.provider().await?;
    let delete_and_act_late = async {
        scene.delete(&provider, &["w-1"]).await??;
        sleep(Duration::from_secs(1)).await;
        scene.controllers.reconcile().await
    };
    let increase_once_marked = async {
        while !scene.controllers.machines("w").await?.contains('!') {
            sleep(Duration::from_millis(20)).await;
        }
        anyhow::Ok(provider.increase(&scene.id, 1).await?)
    };
    futures::try_join!(delete_and_act_late, increase_once_marked)?;
    scene.expect("w-0 w-2 w-3").await?;

    let scene = Scene::new(stage, "grown", DEPLOYMENT).await?;
    assert_refused(scene.delete(&scene.interrupted(1, to(5)).await?, &["w-1"]).await?, "fewer Machines than replicas");
    scene.expect("w-0 w-1 w-2 w-3 w-4").await?;

    let scene = Scene::new(stage, "foreign", DEPLOYMENT).await?;
    let mark_another = async |it: &Controllers| it.annotate("Machine", "w-0", json!({MARK: "yes"})).await;
    let provider = scene.interrupted(0, mark_another).await?;
    assert_refused(scene.delete(&provider, &["w-1"]).await?, "foreign/w-0 has a delete-machine annotation");
    scene.controllers.read_until(&provider, "w", |group| group.hold.is_some()).await?;
    scene.expect("w-0! w-1 w-2").await
}

async fn rollouts(stage: &(Cluster, Client)) -> Result<()> {
    // It starts between the mark and the lowering.
    let scene = Scene::new(stage, "rolling", DEPLOYMENT).await?;
    let roll = async |it: &Controllers| {
        it.patch(DEPLOYMENT, "w", json!({"spec": {"template": {"spec": {"version": "next"}}}})).await?;
        it.add_set(&it.list(DEPLOYMENT).await?[0], 2, 1).await
    };
    let provider = scene.interrupted(1, roll).await?;
    assert_refused(scene.delete(&provider, &["w-1"]).await?, "a rollout is under way");
    scene.expect("w-0 w-1 w-2 w-3").await?;
    scene.controllers.read_until(&provider, "w", |group| group.hold.is_some() && group.instances.len() == 4).await?;
    provider.increase(&scene.id, 3).await?;
    assert_refused(provider.decrease(&scene.id, 1).await, "a rollout is under way");

    // The controller has yet to see the edit, and makes the new MachineSet while we wait for it.
    let scene = Scene::new(stage, "lagging", DEPLOYMENT).await?;
    let (controllers, provider) = (&scene.controllers, scene.provider().await?);
    let deployment = controllers.list(DEPLOYMENT).await?.remove(0);
    controllers.management.set_status(&deployment, json!({"observedGeneration": 0})).await?;
    let catch_up = async {
        sleep(Duration::from_secs(1)).await;
        controllers.add_set(&deployment, 2, 1).await?;
        controllers.management.set_status(&deployment, json!({"observedGeneration": 1})).await
    };
    assert_refused(futures::try_join!(scene.delete(&provider, &["w-1"]), catch_up)?.0, "");
    scene.expect("w-0 w-1 w-2 w-3").await
}

async fn late_machines(stage: &(Cluster, Client)) -> Result<()> {
    // Machines are made while their demand is being withdrawn.
    let scene = Scene::new(stage, "made", DEPLOYMENT).await?;
    scene.set_replicas(5).await?;
    scene.interrupted(0, async |it: &Controllers| it.reconcile().await).await?.decrease(&scene.id, 2).await?;
    scene.expect("w-0 w-1 w-2").await?;

    // A machine that may have pods would rank with them if it were unhealthy, being updated, or thought to have no node.
    scene.set_replicas(4).await?;
    for status in [
        json!({"conditions": [{"type": "NodeHealthy", "status": "False"}]}),
        json!({"conditions": [], "phase": "Updating"}),
        json!({"phase": "Provisioned", "nodeRef": null}),
    ] {
        scene.controllers.management.set_status(&scene.controllers.list("Machine").await?[0], status).await?;
        assert_refused(scene.provider().await?.decrease(&scene.id, 1).await, "made/w-0 could be removed");
    }

    // The last of those is stuck, and a replica is unmet. Both go at once.
    let stuck = [Machine::Unregistered("test:////w-0.made".into())];
    scene.provider().await?.delete(&scene.id, &stuck, false).await?;
    scene.expect("w-1 w-2").await?;

    // One whose node is not in this cluster goes only once Cluster API agrees that it has none.
    let scene = Scene::new(stage, "nodeless", "MachineSet").await?;
    let (provider, nodeless) = (scene.provider().await?, [Machine::Unregistered("test:////w-1.nodeless".into())]);
    assert_refused(provider.delete(&scene.id, &nodeless, false).await, "is not in group");
    let deleted = json!({"conditions": [{"type": "NodeHealthy", "status": "False", "reason": "NodeDeleted"}]});
    scene.controllers.management.set_status(&scene.controllers.list("Machine").await?[1], deleted).await?;
    provider.delete(&scene.id, &nodeless, false).await?;
    scene.expect("w-0 w-2").await?;

    // One that seemed lost gets its node while it is being deleted.
    let scene = Scene::new(stage, "joined", "MachineSet").await?;
    scene.set_replicas(5).await?;
    scene.controllers.reconcile().await?;
    let lost = |name: &str| [Machine::Unregistered(format!("pending-machine-joined_{name}").into())];
    scene.provider().await?.delete(&scene.id, &lost("w-4"), false).await?;
    scene.expect("w-0 w-1 w-2 w-3").await?;
    let provider = scene.interrupted(0, async |it: &Controllers| it.boot().await).await?;
    assert_refused(provider.delete(&scene.id, &lost("w-3"), false).await, "is not in group");
    scene.expect("w-0 w-1 w-2 w-3").await
}

async fn pools(stage: &(Cluster, Client)) -> Result<()> {
    const CANNOT_CHOOSE: &str = "cannot be told which machine";
    let scene = Scene::new(stage, "opaque", "MachinePool").await?;
    let (controllers, provider) = (&scene.controllers, scene.provider().await?);
    let of_kind = |kind: &str| json!({"spec": {"template": {"spec": {"infrastructureRef": {"kind": kind}}}}});
    controllers.annotate("MachinePool", "w", json!({OBEDIENT: null})).await?;
    for kind in ["AWSMachinePool", "OCIMachinePool", "UnheardOfMachinePool"] {
        controllers.patch("MachinePool", "w", of_kind(kind)).await?;
        assert_refused(scene.delete(&provider, &["w-1"]).await?, CANNOT_CHOOSE);
    }

    controllers.patch("MachinePool", "w", of_kind("AzureMachinePool")).await?;
    for name in ["w-0", "w-1", "w-2"] {
        controllers.management.delete(&controllers.path("Machine", name)).await?;
    }
    let group = controllers.read_until(&provider, "w", |group| group.hold.is_some()).await?;
    assert_eq!(group.instances.first().context("no instance")?.id, "test://zone/w-0.opaque");
    assert_refused(scene.delete(&provider, &["w-1"]).await?, CANNOT_CHOOSE);
    scene.set_replicas(4).await?;
    assert_refused(provider.decrease(&scene.id, 1).await, "could then end a running one");

    scene.set_replicas(3).await?;
    scene.delete(&provider, &["w-0", "w-1", "w-2"]).await??;
    assert_eq!(controllers.list("MachinePool").await?[0]["spec"]["replicas"], 0);

    // Azure's pools start to remove a Machine as soon as it is marked.
    let scene = Scene::new(stage, "eager", "MachinePool").await?;
    scene.controllers.annotate("MachinePool", "w", json!({OBEDIENT: null})).await?;
    scene.controllers.patch("MachinePool", "w", of_kind("AzureMachinePool")).await?;
    let take = async |it: &Controllers| {
        it.patch("Machine", "w-1", json!({"metadata": {"finalizers": ["test.example/draining"]}})).await?;
        it.management.delete(&it.path("Machine", "w-1")).await?;
        it.annotate("MachinePool", "w", json!({"seen": "yes"})).await
    };
    scene.delete(&scene.interrupted(1, take).await?, &["w-1"]).await??;
    assert_eq!(scene.controllers.list("MachinePool").await?[0]["spec"]["replicas"], 2);
    Ok(())
}
