//! Cluster API's resources, and its controllers as far as they make and remove Machines.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    harness::{Api, Cluster, path_of, world::NODES},
    providers::{registration, text},
};

pub(super) const GROUP: &str = "cluster.x-k8s.io";
pub(super) const MARK: &str = "cluster.x-k8s.io/delete-machine";
pub(super) const MIN_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
pub(super) const MAX_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
pub(super) const OBEDIENT: &str = "autoscaler.internal/removes-marked-machines";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
const REVISION: &str = "machinedeployment.clusters.x-k8s.io/revision";

/// Serves v1beta1 and v1beta2, and returns the rules of the documented role.
pub(super) async fn install(cluster: &Cluster) -> Result<Value> {
    let kinds = ["MachineDeployment", "MachineSet", "MachinePool", "Machine"].map(|kind| (GROUP, kind));
    let definitions = kinds.into_iter().chain([(INFRASTRUCTURE, "TestMachineTemplate")]).map(|(group, kind)| {
        let plural = format!("{}s", kind.to_lowercase());
        let scale = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
        let versions = ["v1beta2", "v1beta1"].map(|name| {
            json!({
                "name": name, "served": true, "storage": name == "v1beta2", "subresources": {"status": {}, "scale": scale},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            })
        });
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions},
        });
        definition.to_string()
    });
    cluster.create_all(&definitions.collect::<Vec<_>>().join("\n---\n")).await?;
    let role: Value = serde_saphyr::from_str(include_str!("../../../docs/providers/cluster-api-role.yaml"))?;
    Ok(role["rules"].clone())
}

/// The objects of one namespace of the management cluster. Nothing happens until a test says so.
#[derive(Clone)]
pub(super) struct Controllers {
    pub(super) management: Api,
    pub(super) workload: Api,
    pub(super) namespace: &'static str,
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn is_owned(object: &Value, owner: &Value) -> bool {
    object["metadata"]["ownerReferences"][0]["uid"] == owner["metadata"]["uid"]
}

impl Controllers {
    /// Creates the namespace, with a template `small` whose machines have 2 cores.
    pub(super) async fn new(management: &Api, workload: &Api, namespace: &'static str) -> Result<Self> {
        management.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})).await?;
        let template = json!({
            "apiVersion": format!("{INFRASTRUCTURE}/v1beta2"), "kind": "TestMachineTemplate",
            "metadata": {"namespace": namespace, "name": "small"},
            "status": {"capacity": {"cpu": "2", "memory": "8Gi"}, "nodeInfo": {"architecture": "arm64"}},
        });
        management.create(template).await?;
        Ok(Self { management: management.clone(), workload: workload.clone(), namespace })
    }

    pub(super) fn path(&self, kind: &str, name: &str) -> String {
        format!("/apis/{GROUP}/v1beta2/namespaces/{}/{}s/{name}", self.namespace, kind.to_lowercase())
    }

    pub(super) async fn list(&self, kind: &str) -> Result<Vec<Value>> {
        self.management.list(self.path(kind, "").trim_end_matches('/')).await
    }

    pub(super) async fn patch(&self, kind: &str, name: &str, patch: Value) -> Result<()> {
        self.management.patch(&self.path(kind, name), patch).await.map(drop)
    }

    pub(super) async fn annotate(&self, kind: &str, name: &str, annotations: Value) -> Result<()> {
        self.patch(kind, name, json!({"metadata": {"annotations": annotations}})).await
    }

    /// Creates a group, whose Machines will be `<name>-0` and onwards.
    pub(super) async fn group(&self, kind: &str, name: &str, [min, replicas, max]: [u32; 3]) -> Result<Value> {
        let labels = json!({format!("{GROUP}/pool-name"): name});
        let reference = json!({"apiGroup": INFRASTRUCTURE, "kind": "TestMachineTemplate", "name": "small"});
        let group = json!({
            "apiVersion": format!("{GROUP}/v1beta2"), "kind": kind,
            "metadata": {
                "namespace": self.namespace, "name": name, "labels": labels,
                "annotations": {MIN_SIZE: min.to_string(), MAX_SIZE: max.to_string(), OBEDIENT: "true"},
            },
            "spec": {
                "clusterName": "workload", "replicas": replicas, "selector": {"matchLabels": labels},
                "template": {"spec": {"infrastructureRef": reference}},
            },
        });
        self.management.create(group).await
    }

    fn child(&self, owner: &Value, kind: &str, child: &str) -> Value {
        let reference = json!({
            "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name(owner), "uid": owner["metadata"]["uid"],
        });
        let labels = &owner["metadata"]["labels"];
        let metadata =
            json!({"namespace": self.namespace, "name": child, "labels": labels, "ownerReferences": [reference]});
        json!({"apiVersion": owner["apiVersion"], "kind": kind, "metadata": metadata})
    }

    /// Adds a MachineSet to a MachineDeployment. Like Cluster API's own, it has the deployment's annotations.
    pub(super) async fn add_set(&self, deployment: &Value, revision: u32, replicas: u32) -> Result<()> {
        let mut set = self.child(deployment, "MachineSet", &format!("{}-rev{revision}", name(deployment)));
        set["metadata"]["annotations"] = deployment["metadata"]["annotations"].clone();
        set["metadata"]["annotations"][REVISION] = json!(revision.to_string());
        set["spec"] = json!({"replicas": replicas});
        self.management.create(set).await.map(drop)
    }

    /// Makes and removes Machines until every group has its replicas.
    pub(super) async fn reconcile(&self) -> Result<()> {
        for deployment in self.list("MachineDeployment").await? {
            let sets: Vec<_> =
                self.list("MachineSet").await?.into_iter().filter(|set| is_owned(set, &deployment)).collect();
            let replicas = &deployment["spec"]["replicas"];
            match &sets[..] {
                [] => self.add_set(&deployment, 1, serde_json::from_value(replicas.clone())?).await?,
                [set] => self.patch("MachineSet", name(set), json!({"spec": {"replicas": replicas}})).await?,
                _ => {}
            }
        }
        for owner in self.list("MachineSet").await?.into_iter().chain(self.list("MachinePool").await?) {
            self.scale(&owner).await?;
        }
        Ok(())
    }

    async fn scale(&self, owner: &Value) -> Result<()> {
        let (all, replicas) = (self.list("Machine").await?, serde_json::from_value(owner["spec"]["replicas"].clone())?);
        let mut own: Vec<_> = all.iter().filter(|machine| is_owned(machine, owner)).collect();
        // Marked ones first, then those without a node, then by name.
        own.sort_by_key(|it| (it["metadata"]["annotations"][MARK].is_null(), it["status"]["nodeRef"].is_object()));
        for machine in &own[..own.len().saturating_sub(replicas)] {
            self.management.delete(&path_of(machine)).await?;
            if let Some(node) = machine["status"]["nodeRef"]["name"].as_str() {
                self.workload.delete(&format!("{NODES}/{node}")).await?;
            }
        }
        let group = text(&owner["metadata"]["labels"][format!("{GROUP}/pool-name")]);
        let serial = |machine: &Value| name(machine).strip_prefix(group)?.strip_prefix('-')?.parse::<usize>().ok();
        let next = all.iter().filter_map(serial).max().map_or(0, |last| last + 1);
        for serial in (next..).take(replicas.saturating_sub(own.len())) {
            self.management.create(self.child(owner, "Machine", &format!("{group}-{serial}"))).await?;
        }
        Ok(())
    }

    /// Gives every Machine a node, whose provider id starts differently from the Machine's.
    pub(super) async fn boot(&self) -> Result<()> {
        for machine in self.list("Machine").await?.iter().filter(|machine| machine["status"]["nodeRef"].is_null()) {
            let node = format!("{}.{}", name(machine), self.namespace);
            self.patch("Machine", name(machine), json!({"spec": {"providerID": format!("test:////{node}")}})).await?;
            self.workload.create(registration(&node, &format!("test://zone/{node}"))).await?;
            self.management.set_status(machine, json!({"phase": "Running", "nodeRef": {"name": node}})).await?;
        }
        let machines = self.list("Machine").await?;
        for pool in self.list("MachinePool").await? {
            let ids: Vec<_> =
                machines.iter().filter(|it| is_owned(it, &pool)).map(|it| &it["spec"]["providerID"]).collect();
            self.patch("MachinePool", name(&pool), json!({"spec": {"providerIDList": ids}})).await?;
        }
        Ok(())
    }

    pub(super) async fn settle(&self) -> Result<()> {
        self.reconcile().await?;
        self.boot().await
    }

    /// The names of a group's Machines, each followed by `!` if it is marked for deletion.
    pub(super) async fn machines(&self, group: &str) -> Result<String> {
        let show = |it: &Value| {
            format!("{}{}", name(it), if it["metadata"]["annotations"][MARK].is_null() { "" } else { "!" })
        };
        let names: Vec<_> = self.list("Machine").await?.iter().map(show).collect();
        Ok(names.into_iter().filter(|name| name.starts_with(&format!("{group}-"))).collect::<Vec<_>>().join(" "))
    }
}
