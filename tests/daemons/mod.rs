//! The node autoscaler, `vpa` and `federate` side by side in one cluster, so that each fault is staged once for all.

mod bad_input;
mod outages;
mod takeover;

use std::cell::OnceCell;
use std::path::Path;

use anyhow::{Result, ensure};
use http::Method;
use providers::grpc::test_cloud::Group;
use serde_json::{Value, json};

use crate::federation::{self, FEDERATED, HPA};
use crate::harness::world::{PODS, SHRINK, World, group, replica_set};
use crate::harness::{Program, binary, wait_for};
use crate::vertical::world::{CHECKPOINTS, checkpoint, object, on_loopback, target, template, vpa};

const RECOMMENDER: &str = "--recommender-interval=500ms";
const UPDATER: &str = "--updater-interval=500ms";

/// A cluster that gives each daemon one piece of work a round. It dereferences to its [`World`].
struct Stage {
    world: World,
    round: u32,
    first_hpa: OnceCell<Value>,
}

impl Stage {
    /// The group `workers` is there besides `groups`.
    async fn start(groups: impl IntoIterator<Item = Group>) -> Result<Option<Self>> {
        let groups = groups.into_iter().chain([group("workers", 0)]);
        let Some(world) = World::start(groups).await? else { return Ok(None) };
        federation::install_definitions(&world).await?;
        world.create(federation::deployment("web")).await?;
        world.create(federation::federated("web")).await?;
        // For the pods that `vpa` sizes, which are thus no business of the node autoscaler's.
        let room = json!({"cpu": "64", "memory": "256Gi", "pods": "110"});
        let node = json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}, "spec": {"unschedulable": true},
            "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
        });
        world.create(node).await?;
        Ok(Some(Self { world, round: 0, first_hpa: OnceCell::new() }))
    }

    fn nodes(&self, kubeconfig: &Path, flags: &str) -> Result<Program> {
        let mut command = self.command(&format!("{SHRINK} {flags}"));
        command.arg("--kubeconfig").arg(kubeconfig);
        Program::spawn(command)
    }

    /// All three daemons, without elections.
    async fn daemons(&self, kubeconfig: &Path, flags: &str) -> Result<[Program; 3]> {
        let flags = format!("--leader-elect=false {flags}");
        let daemons = [
            self.nodes(kubeconfig, &format!("--debugging-snapshot-enabled {flags}"))?,
            start(kubeconfig, &format!("vpa {RECOMMENDER} {UPDATER} {} {flags}", on_loopback()?))?,
            federate(kubeconfig, &flags)?,
        ];
        daemons[0].loops(1).await?;
        daemons[1].says("registered the webhook").await?;
        self.await_share().await?;
        Ok(daemons)
    }

    /// Adds a pod that needs a node, two that need resizing, and a replica to the federated maximum.
    async fn demand(&mut self) -> Result<()> {
        self.demand_with(|_| {}).await
    }

    /// The same, with changes to the template of every pod.
    async fn demand_with(&mut self, edit: impl Fn(&mut Value)) -> Result<()> {
        self.round += 1;
        let (pending, sized) = (format!("pending-{}", self.round), format!("sized-{}", self.round));
        let spec = json!({"replicas": 2, "selector": {"matchLabels": {"app": sized}}, "template": template(&sized)});
        for mut set in [replica_set(&pending, 1, "3"), object("apps/v1", "ReplicaSet", &sized, spec)] {
            edit(&mut set["spec"]["template"]);
            self.create(set).await?;
        }
        wait_for("the pods to resize", async || Ok(self.running(&sized).await?.len() == 2)).await?;
        self.call(Method::POST, CHECKPOINTS, Some(&checkpoint(&sized))).await?;
        let mut vpa = vpa(&sized, "Recreate");
        vpa["spec"]["targetRef"]["kind"] = json!("ReplicaSet");
        self.create(vpa).await?;
        self.patch(FEDERATED, json!({"spec": {"maxReplicas": self.maximum()}})).await.map(drop)
    }

    fn maximum(&self) -> u64 {
        federation::CEILING + u64::from(self.round)
    }

    async fn await_share(&self) -> Result<()> {
        wait_for("the HPA", async || Ok(federation::maximum(self).await? == self.maximum())).await
    }

    /// Waits until the latest round's work is done, and checks that all rounds together took no more than they had to.
    async fn served(&self, [nodes, updater, federate]: [&Program; 3]) -> Result<()> {
        let (pending, rounds) = (format!("pending-{}", self.round), self.round as usize);
        nodes.wait_for("a node for the pod", async || Ok(self.running(&pending).await?.len() == 1)).await?;
        let resized = async || {
            let pods = self.list(&format!("{PODS}?labelSelector=app%3Dsized-{rounds}")).await?;
            Ok(pods.iter().filter(|pod| pod["spec"]["containers"][0]["resources"]["requests"] == target()).count() == 2)
        };
        updater.wait_for("the new sizes", resized).await?;
        self.await_share().await?;
        federate.check_alive()?;

        assert_eq!((self.resizes(), self.deleted()), (vec!["workers+1".to_owned(); rounds], vec![]));
        let evictions = updater.metric("vpa_updater_evicted_pods_total", &[]).await?;
        ensure!(evictions <= f64::from(2 * self.round), "{evictions} evictions in {rounds} rounds");
        let uid = self.get(HPA).await?["metadata"]["uid"].take();
        assert_eq!(self.first_hpa.get_or_init(|| uid.clone()), &uid, "the HPA has been replaced");
        Ok(())
    }
}

impl std::ops::Deref for Stage {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

/// `words` are split at white space.
fn start(kubeconfig: &Path, words: &str) -> Result<Program> {
    let mut command = binary();
    command.args(words.split_whitespace()).arg("--kubeconfig").arg(kubeconfig);
    Program::spawn(command)
}

/// The cluster is both the hub and its one member.
fn federate(kubeconfig: &Path, flags: &str) -> Result<Program> {
    let mut command = binary();
    command.args(["federate", "--namespace=kube-system"]).args(flags.split_whitespace());
    command.arg(format!("--member=a={}", kubeconfig.display())).arg("--kubeconfig").arg(kubeconfig);
    Program::spawn(command)
}
