//! Groups, each made from a node that serves as its template.

use std::collections::BTreeMap;
use std::sync::Arc;

use core_types::well_known::{CANDIDATE_TAINT, DELETION_TAINT, HOSTNAME_LABEL, UNREADY_TAINTS, UNSCHEDULABLE_TAINT};
use core_types::{Kind, Name, Node, Object, Template};
use k8s_objects::Decoder;
use serde_json::{Value, json};

use super::config::{Config, MANAGED_ANNOTATION, NAME_ANNOTATION};
use crate::ConfigError;

const DEFAULT_MAX: u32 = 200;
/// Keeps real workloads off nodes that will never run them.
const TAINT: &str = "kwok-provider";

pub(super) struct Group {
    pub(super) min: u32,
    pub(super) max: u32,
    pub(super) template: Arc<Template>,
    /// What its nodes' names start with.
    prefix: String,
    manifest: Value,
}

pub(super) fn provider_id(node: &str) -> String {
    format!("kwok:{node}")
}

/// The first template of each group defines it.
pub(super) fn from_templates(
    nodes: Vec<Value>,
    config: &Config,
) -> Result<BTreeMap<Name, Result<Group, String>>, ConfigError> {
    let mut groups = BTreeMap::new();
    for node in &nodes {
        if let Some(id) = config.group_of_template(node) {
            groups.entry(id.into()).or_insert_with(|| Group::new(id, node, config));
        }
    }
    if groups.is_empty() {
        return Err(ConfigError(format!(
            "none of the {} template nodes has the key that nodegroups names",
            nodes.len()
        )));
    }
    Ok(groups)
}

fn decode(manifest: &Value) -> Result<Node, String> {
    match Decoder::default()
        .strict()
        .value(Kind::Node, manifest)
        .map_err(|error| format!("in its template, {error}"))?
    {
        Object::Node(node) if node.unreadable.is_none() => Ok(*node),
        _ => Err("its template has a taint with an unknown effect".into()),
    }
}

impl Group {
    fn new(id: &str, source: &Value, config: &Config) -> Result<Self, String> {
        let node = decode(source)?;
        let bound = |name, default| match node.annotations.get(&format!("cluster-autoscaler.kwok.nodegroup/{name}")) {
            Some(text) => text.trim().parse().map_err(|_| format!("its {name} annotation is {text:?}, not a count")),
            None => Ok(default),
        };
        let (min, max) = (bound("min-count", 0)?, bound("max-count", DEFAULT_MAX)?);
        if min > max {
            return Err(format!("its min-count annotation, {min}, is above its max-count, {max}"));
        }

        // What belongs to the one node, such as its addresses, cordon and pod network, is left behind.
        let passing = [CANDIDATE_TAINT, DELETION_TAINT, UNSCHEDULABLE_TAINT, TAINT];
        let is_lasting = |taint: &&Value| !passing.iter().chain(&UNREADY_TAINTS).any(|key| taint["key"] == *key);
        let mut taints: Vec<_> =
            source["spec"]["taints"].as_array().into_iter().flatten().filter(is_lasting).cloned().collect();
        taints
            .extend((!config.nodes.skip_taint).then(|| json!({"key": TAINT, "value": "true", "effect": "NoSchedule"})));
        let mut manifest = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"labels": node.labels, "annotations": node.annotations},
            "spec": {"taints": taints},
            "status": {
                "capacity": source["status"]["capacity"],
                "allocatable": source["status"]["allocatable"],
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        });
        manifest["metadata"]["annotations"][MANAGED_ANNOTATION] = json!("fake");
        manifest["metadata"]["annotations"][NAME_ANNOTATION] = json!(id);

        // The whole name must also fit in the host name label.
        let words: Vec<_> = id.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let prefix: String = words.join("-").to_ascii_lowercase().chars().take(57).collect();
        let template = Arc::new(decode(&manifest)?.renamed(format!("template-{prefix}")).into());
        Ok(Self { min, max, template, prefix, manifest })
    }

    /// The name and manifest of one more node.
    pub(super) fn new_node(&self) -> (String, Value) {
        let suffix: String = (0..5).map(|_| fastrand::digit(36)).collect();
        let (name, mut node) = (format!("{}-{suffix}", self.prefix), self.manifest.clone());
        node["metadata"]["name"] = json!(name);
        node["metadata"]["labels"][HOSTNAME_LABEL] = json!(name);
        node["metadata"]["annotations"]["metrics.k8s.io/resource-metrics-path"] =
            json!(format!("/metrics/nodes/{name}/metrics/resource"));
        node["spec"]["providerID"] = json!(provider_id(&name));
        (name, node)
    }
}
