use anyhow::Result;
use async_trait::async_trait;
use core_types::{CloudError, CloudProvider, Machine, Name, Node};
use providers::{
    contract::{self, Fixture, Mishap},
    kwok::Kwok,
};
use serde_json::{Value, json};

use super::{client, command, grow_and_shrink, nodes, read, registration, upstream_role_and};
use crate::harness::{Cluster, Program, world::World};

const FROM_CONFIG_MAP: &str = "
apiVersion: v1alpha1
readNodesFrom: configmap
nodegroups:
  fromNodeLabelKey: pool
nodes:
configmap: {name: templates}
kwok: {}
";

async fn config_map(cluster: &Cluster, name: &str, key: &str, text: &str) -> Result<()> {
    let metadata = json!({"name": name, "namespace": "default"});
    cluster
        .create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {key: text}}))
        .await
        .map(drop)
}

fn template(pool: &str, min: impl ToString, max: impl ToString) -> Value {
    let mut node = registration(&pool.to_lowercase(), "real://1");
    node["metadata"]["labels"]["pool"] = json!(pool);
    node["metadata"]["annotations"] = json!({
        "cluster-autoscaler.kwok.nodegroup/min-count": min.to_string(),
        "cluster-autoscaler.kwok.nodegroup/max-count": max.to_string(),
    });
    node
}

struct Fakes<'a>(&'a Cluster, Kwok);

#[async_trait]
impl Fixture for Fakes<'_> {
    fn provider(&self) -> &dyn CloudProvider {
        &self.1
    }

    fn groups(&self) -> [Name; 2] {
        ["a", "Big.Ones"].map(Name::from)
    }

    async fn nodes(&self, group: &str) -> Vec<Node> {
        nodes(self.0).await.unwrap().into_iter().filter(|node| node.labels.has("pool", group)).collect()
    }

    async fn settle(&self) {}

    /// The nodes are the listing, and the templates are read only once.
    async fn set_mishap(&self, _: &str, _: Mishap, _: bool) -> bool {
        false
    }
}

#[tokio::test]
async fn keeps_the_contract_and_never_touches_a_real_node() -> Result<()> {
    let Some(cluster) = Cluster::start().await? else { return Ok(()) };
    let client = client(&cluster.kubeconfig).await?;
    let documents = [("a", "1"), ("Big.Ones", "1"), ("odd", "few")]
        .map(|(pool, min)| template(pool, min, contract::MAX).to_string());
    config_map(&cluster, "templates", "templates", &documents.join("\n---\n")).await?;
    config_map(&cluster, "config", "config", FROM_CONFIG_MAP).await?;
    let fakes = Fakes(&cluster, Kwok::connect(client.clone(), "default", "config").await?);
    let odd = read(&fakes.1, Vec::new()).await?.groups.remove(2);
    assert_eq!(odd.error.as_deref(), Some(r#"its min-count annotation is "few", not a count"#));
    for group in fakes.groups() {
        fakes.1.increase(&group, contract::SIZE).await?;
    }
    // A watch that lags behind shows none of them yet.
    assert_eq!(read(&fakes.1, Vec::new()).await?.groups[0].target, contract::SIZE);
    contract::verify(&fakes).await?;
    fakes.1.shut_down().await;
    assert_eq!(nodes(&cluster).await?, []);

    cluster.create(template("real", 0, 5)).await?;
    config_map(&cluster, "copy", "config", "{readNodesFrom: cluster, nodegroups: {fromNodeLabelKey: pool}}").await?;
    let (copier, real) = (Kwok::connect(client.clone(), "default", "copy").await?, nodes(&cluster).await?);
    assert_eq!(read(&copier, real.clone()).await?.groups[0].target, 0);
    copier.increase("real", 1).await?;
    let copy = nodes(&cluster).await?.remove(1);
    assert!(copy.labels.has("kubernetes.io/hostname", &copy.name) && copy.taint("kwok-provider").is_some());
    assert_eq!((&copy.allocatable, &*copy.provider_id), (&real[0].allocatable, &*format!("kwok:{}", copy.name)));
    let refusal = copier.delete("real", &[Machine::Registered(real[0].clone().into())], true).await;
    assert!(matches!(refusal, Err(CloudError::Refused(_))));
    copier.shut_down().await;
    assert_eq!(nodes(&cluster).await?, real);

    config_map(&cluster, "keyless", "config", "readNodesFrom: cluster").await?;
    for (name, cause) in
        [("absent", "does not exist"), ("templates", "no key \"config\""), ("keyless", "exactly one of")]
    {
        let error = Kwok::connect(client.clone(), "default", name).await.err().unwrap().to_string();
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn grows_from_zero_and_shrinks_again() -> Result<()> {
    let Some(world) = World::start([]).await? else { return Ok(()) };
    config_map(&world, "kwok-provider-config", "config", FROM_CONFIG_MAP).await?;
    config_map(&world, "templates", "templates", &json!({"kind": "List", "items": [template("a", 0, 5)]}).to_string())
        .await?;
    let rules = json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["create", "delete"]}]);
    let mut command = command("kwok", &world.limited_user("kwok", upstream_role_and(&rules)?).await?);
    command.env("POD_NAMESPACE", "default");
    grow_and_shrink(&world, &Program::spawn(command)?, async || Ok(())).await
}
