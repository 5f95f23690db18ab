use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use core_types::{
    Cloud, GroupOptions, Labels, Name, Node, NodeGroup, Price, Quantity, Resources, Selector, Taint, TaintEffect,
    parse_duration, well_known,
};
use serde::{Deserialize, Deserializer, de};
use serde_saphyr::Spanned;

use super::infer::pool;
use super::{UNBOUNDED, enrol, infer_groups};
use crate::{InputError, read_yaml};

/// The kubelet's default.
const POD_SLOTS: i64 = 110;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GroupsFile {
    groups: Vec<Spanned<GroupSpec>>,
}

/// One group, as a `--groups` file or a scenario describes it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GroupSpec {
    /// Its id.
    pub name: Name,
    /// Its smallest size.
    #[serde(default)]
    pub min: u32,
    /// Its largest size, if it has one.
    pub max: Option<u32>,
    /// The labels of its nodes. Without them, it has the nodes of the pool or inferred group of the same name.
    pub node_selector: Option<Labels>,
    /// The price of one node.
    pub price: Option<Price>,
    /// Whether it is only ever empty or at its maximum.
    #[serde(default)]
    pub zero_or_max: bool,
    /// How many nodes a simulation starts it with.
    pub nodes: Option<u32>,
    /// How long its simulated machines take to become ready.
    #[serde(default, deserialize_with = "duration")]
    pub boot_time: Option<Duration>,
    /// Needed to grow from zero.
    template: Option<NewNode>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct NewNode {
    allocatable: BTreeMap<Name, Quantity>,
    zone: Option<Name>,
    instance_type: Option<Name>,
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    taints: Vec<NewTaint>,
}

/// Unlike a [`Taint`], it refuses a misspelt key.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct NewTaint {
    key: Name,
    #[serde(default)]
    value: Name,
    effect: TaintEffect,
}

fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    parse_duration(&String::deserialize(input)?).map(Some).map_err(de::Error::custom)
}

/// Reads a `--groups` file, and finds each group's members among `nodes`. The other nodes are in no group.
pub fn read_groups(path: &Path, nodes: &[Arc<Node>], options: &GroupOptions) -> Result<Cloud, InputError> {
    resolve_groups(path, &read_yaml::<GroupsFile>(path)?.groups, nodes, options)
}

/// As [`read_groups`], for groups already read from `path`. They keep their order.
pub fn resolve_groups(
    path: &Path,
    specs: &[Spanned<GroupSpec>],
    nodes: &[Arc<Node>],
    options: &GroupOptions,
) -> Result<Cloud, InputError> {
    let inferred = infer_groups(nodes, options).cloud;
    let mut cloud = Cloud { balancing_ignored_labels: inferred.balancing_ignored_labels.clone(), ..Cloud::default() };
    for spec in specs {
        let (line, spec) = (spec.referenced.line().try_into().ok(), &spec.value);
        let members = spec.members(nodes, &inferred);
        let group = spec.check(&members, &cloud).and_then(|()| spec.group(options));
        let group = group.map_err(|cause| InputError::new(path, line, format!("group {:?}: {cause}", spec.name)))?;
        enrol(&mut cloud, group, &members);
    }
    Ok(cloud)
}

impl GroupSpec {
    fn members<'a>(&self, nodes: &'a [Arc<Node>], inferred: &Cloud) -> Vec<&'a Arc<Node>> {
        let selector = self.node_selector.as_ref().map(Selector::from);
        let belongs = |node: &&Arc<Node>| match &selector {
            Some(selector) => selector.matches(&node.labels),
            None => {
                [inferred.claimed_nodes.get(&node.name), pool(node).map(|(_, name)| name)].contains(&Some(&self.name))
            }
        };
        nodes.iter().filter(belongs).collect()
    }

    fn check(&self, members: &[&Arc<Node>], earlier: &Cloud) -> Result<(), String> {
        if earlier.groups.iter().any(|group| group.id == self.name) {
            return Err("an earlier group has the same name".into());
        }
        if let Some((node, group)) = members.iter().find_map(|node| earlier.claimed_nodes.get_key_value(&node.name)) {
            return Err(format!("the node {node} is already in the group {group}"));
        }
        if members.is_empty() && self.template.is_none() {
            return Err("no node belongs to it; correct its name or nodeSelector, or give it a template".into());
        }
        Ok(())
    }

    fn group(&self, options: &GroupOptions) -> Result<NodeGroup, String> {
        let (min, max) = (self.min, self.max.unwrap_or(UNBOUNDED).min(UNBOUNDED));
        if min > max {
            return Err(format!("its min of {min} is above its max of {max}"));
        }
        if self.zero_or_max && self.max.is_none() {
            return Err("zeroOrMax needs a max".into());
        }
        let options = GroupOptions { zero_or_max: self.zero_or_max, ..options.clone() };
        let template = self.template.as_ref().map(|template| self.new_node(template)).transpose()?;
        let template = template.map(|node| Arc::new(node.into()));
        Ok(NodeGroup { template, price: self.price, options, ..NodeGroup::new(&self.name, min, max) })
    }

    fn new_node(&self, template: &NewNode) -> Result<Node, String> {
        let mut allocatable = Resources::default().with_pods(POD_SLOTS);
        for (name, quantity) in &template.allocatable {
            allocatable.set_quantity(name, *quantity);
        }
        if allocatable.cpu <= 0 || allocatable.memory <= 0 {
            return Err("its template needs allocatable cpu and memory".into());
        }
        let implied = [
            ("kubernetes.io/os", Some("linux")),
            ("kubernetes.io/arch", Some("amd64")),
            (well_known::ZONE_LABEL, template.zone.as_deref()),
            (well_known::INSTANCE_TYPE_LABEL, template.instance_type.as_deref()),
        ];
        let implied: Labels = implied.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        let labels = [Some(&implied), self.node_selector.as_ref(), Some(&template.labels)];
        Ok(Node {
            labels: labels.into_iter().flatten().flat_map(Labels::iter).collect(),
            taints: template.taints.iter().map(|taint| Taint::new(&taint.key, &taint.value, taint.effect)).collect(),
            ..Node::new(&self.name, allocatable)
        })
    }
}
