//! The provider's ConfigMaps.

use std::collections::BTreeMap;

use core_types::{Name, Node};
use k8s_objects::record;
use kube_edge::{Client, Resource};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{ConfigError, StartError};

pub(super) const NAME_ANNOTATION: &str = "cluster-autoscaler.kwok.nodegroup/name";
/// The kwok controller looks after the nodes on which this is `fake`.
pub(super) const MANAGED_ANNOTATION: &str = "kwok.x-k8s.io/node";

record! {
    pub(super) struct Config {
        read_nodes_from: String,
        nodegroups: Grouping,
        nodes: NodeSettings,
        configmap: TemplateSource,
    }

    pub(super) struct Grouping {
        from_node_label_key: String,
        from_node_annotation_key: String,
    }

    pub(super) struct NodeSettings {
        skip_taint: bool,
        gpu_config: Option<Gpus>,
    }

    pub(super) struct Gpus {
        gpu_label_key: Name,
        #[serde(rename = "availableGPUTypes")]
        types: Option<BTreeMap<Name, IgnoredAny>>,
    }

    pub(super) struct TemplateSource {
        name: String,
    }
}

fn fault(name: &str, cause: impl std::fmt::Display) -> StartError {
    ConfigError(format!("ConfigMap {name}: {cause}")).into()
}

async fn entry(client: &Client, namespace: &str, name: &str, key: &str) -> Result<String, StartError> {
    let found = client.find::<Value>(&Resource::CONFIG_MAPS.namespace(namespace).named(name)).await;
    let found = found.map_err(|error| StartError::Unavailable(error.to_string()))?;
    let found = found.ok_or_else(|| fault(name, format!("it does not exist in the namespace {namespace}")))?;
    found["data"][key].as_str().map(str::to_owned).ok_or_else(|| fault(name, format!("it has no key {key:?}")))
}

impl Config {
    pub(super) async fn read(client: &Client, namespace: &str, name: &str) -> Result<Self, StartError> {
        let text = entry(client, namespace, name, "config").await?;
        let config: Self = serde_saphyr::from_str(&text).map_err(|error| fault(name, error.without_snippet()))?;
        config.check().map(|()| config).map_err(|cause| fault(name, cause))
    }

    fn check(&self) -> Result<(), &'static str> {
        if !matches!(&*self.read_nodes_from, "cluster" | "configmap") {
            return Err("readNodesFrom must be cluster or configmap");
        }
        if self.read_nodes_from == "configmap" && self.configmap.name.is_empty() {
            return Err("configmap.name is missing");
        }
        if self.nodegroups.from_node_label_key.is_empty() == self.nodegroups.from_node_annotation_key.is_empty() {
            return Err("nodegroups needs exactly one of fromNodeLabelKey and fromNodeAnnotationKey");
        }
        if self.nodes.gpu_config.as_ref().is_some_and(|gpus| gpus.gpu_label_key.is_empty() || gpus.types.is_none()) {
            return Err("nodes.gpuConfig needs both gpuLabelKey and availableGPUTypes");
        }
        Ok(())
    }

    /// The manifests of the nodes that may be templates.
    pub(super) async fn templates(&self, client: &Client, namespace: &str) -> Result<Vec<Value>, StartError> {
        if self.read_nodes_from == "cluster" {
            return client
                .list(&Resource::NODES.all())
                .await
                .map_err(|error| StartError::Unavailable(error.to_string()));
        }
        let name = &self.configmap.name;
        let text = entry(client, namespace, name, "templates").await?;
        let documents: Vec<Value> =
            serde_saphyr::from_multiple(&text).map_err(|error| fault(name, error.without_snippet()))?;
        let nodes = documents.iter().flat_map(|document| match &document["items"] {
            Value::Array(items) => items.as_slice(),
            _ => std::slice::from_ref(document),
        });
        Ok(nodes.filter(|node| !node.is_null()).cloned().collect())
    }

    pub(super) fn group_of_template<'n>(&self, node: &'n Value) -> Option<&'n str> {
        let get = |map: &str, key: &str| node["metadata"][map][key].as_str().filter(|value| !value.is_empty());
        let Grouping { from_node_label_key: label, from_node_annotation_key: annotation } = &self.nodegroups;
        let value = get("labels", label).or_else(|| get("annotations", annotation))?;
        get("annotations", NAME_ANNOTATION).or(Some(value))
    }

    /// The GPU label, and the types.
    pub(super) fn gpus(&self) -> (Name, Vec<Name>) {
        let Some(Gpus { gpu_label_key, types }) = &self.nodes.gpu_config else { return Default::default() };
        (gpu_label_key.clone(), types.iter().flat_map(BTreeMap::keys).cloned().collect())
    }
}

/// The group of a node that this provider made. A real node is in none, and so is never deleted.
pub(super) fn group_of_fake(node: &Node) -> Option<&Name> {
    let is_fake = node.provider_id.starts_with("kwok") && node.annotations.has(MANAGED_ANNOTATION, "fake");
    node.annotations.get(NAME_ANNOTATION).filter(|_| is_fake)
}
