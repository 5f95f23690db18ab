//! Reads the groups in as few calls as is safe. At rest, that is one for each group.

use std::sync::Arc;
use std::time::Duration;

use core_types::{
    Cloud, CloudError, Instance, InstanceState, Name, Node, NodeGroup, Price, Refresh, Template, Timestamp,
};
use futures::{StreamExt, stream};
use hashbrown::{HashMap, HashSet};
use k8s_objects::Decoder;

use super::connection::Connection;
use super::messages::{self, AboutNode, GpuTypes, GroupOfNode, Groups, Options, OptionsReply, OptionsRequest, Text};
use super::pricing::to_price;
use crate::roster::{Nodes, Roster, count, unreadable};

const CALLS_AT_ONCE: usize = 16;
/// For the instances, template, options and price of a group in which nothing is happening.
const SETTLED_LASTS: Duration = Duration::from_mins(1);
/// An empty group's template is all that is known of its nodes, so a change to it should show soon.
const EMPTY_LASTS: Duration = Duration::from_secs(5);
const CLAIM_LASTS: Duration = Duration::from_mins(5);

/// What earlier readings have learnt.
#[derive(Default)]
pub(super) struct Memory {
    groups: HashMap<Name, Known>,
    gpu_label: Option<Name>,
    gpu_types: Option<Vec<Name>>,
    /// By the name and provider id of a node that no group lists: the group that claims it, and when it was asked.
    claims: HashMap<(Name, Name), (Option<Name>, Timestamp)>,
}

#[derive(Default)]
struct Known {
    instances: Vec<Instance>,
    listed_at: Option<Timestamp>,
    template: Option<Arc<Template>>,
    /// Absent until the server has said whether the group has any.
    options: Option<Option<Options>>,
    price: Option<Price>,
    described_at: Option<Timestamp>,
}

/// One reading.
pub(super) struct Reading<'a> {
    pub(super) connection: &'a Connection,
    pub(super) request: Refresh<'a>,
    pub(super) nodes: Nodes<'a>,
}

impl Memory {
    /// Has the next reading list the group's instances.
    pub(super) fn mark_changed(&mut self, group: &str) {
        if let Some(known) = self.groups.get_mut(group) {
            known.listed_at = None;
        }
    }
}

impl Reading<'_> {
    pub(super) async fn cloud(&self, memory: &mut Memory, roster: &Roster) -> Result<Cloud, CloudError> {
        optional(self.connection.call::<()>("Refresh", ()).await)?;
        let Groups { groups: mut listed } = self.connection.call("NodeGroups", ()).await?;
        listed.retain(|group| !group.id.is_empty());
        listed.sort_by(|a, b| a.id.cmp(&b.id));
        listed.dedup_by(|a, b| a.id == b.id);
        self.learn_gpus(memory).await;

        let mut before = std::mem::take(&mut memory.groups);
        let reads =
            stream::iter(listed).map(|group| {
                let mut known = before.remove(group.id.as_str()).unwrap_or_default();
                async move {
                    (self.group(&group, &mut known).await.unwrap_or_else(|error| unreadable(group.id, error)), known)
                }
            });
        let mut groups = Vec::new();
        for (group, known) in reads.buffer_unordered(CALLS_AT_ONCE).collect::<Vec<_>>().await {
            memory.groups.insert(group.id.clone(), known);
            groups.push(group);
        }
        roster.complete(&mut groups, &self.nodes, self.request.now);
        self.ask_about_strays(&groups, memory).await;

        let claims = memory.claims.iter().filter_map(|((node, _), (group, _))| Some((node.clone(), group.clone()?)));
        Ok(Cloud {
            read_at: self.request.now,
            claimed_nodes: claims.filter(|(_, group)| memory.groups.contains_key(group)).collect(),
            groups,
            gpu_label: memory.gpu_label.clone().unwrap_or_default(),
            gpu_types: memory.gpu_types.clone().unwrap_or_default(),
            balancing_ignored_labels: Vec::new(),
        })
    }

    fn is_fresh(&self, read_at: Option<Timestamp>, lasts: Duration) -> bool {
        read_at.is_some_and(|read_at| (read_at..read_at + lasts).contains(&self.request.now))
    }

    async fn learn_gpus(&self, memory: &mut Memory) {
        if memory.gpu_label.is_none() {
            let label = optional(self.connection.call::<Text>("GPULabel", ()).await);
            memory.gpu_label = label.ok().map(|label| label.unwrap_or_default().text.into());
        }
        if memory.gpu_types.is_none() {
            let types = optional(self.connection.call::<GpuTypes>("GetAvailableGPUTypes", ()).await);
            memory.gpu_types =
                types.ok().map(|types| types.unwrap_or_default().types.into_keys().map(Name::from).collect());
        }
    }

    async fn group(&self, listed: &messages::Group, known: &mut Known) -> Result<NodeGroup, CloudError> {
        let id = listed.id.as_str();
        let (min, max) = match (listed.min.try_into(), listed.max.try_into()) {
            (Ok(min), Ok(max)) if min <= max => (min, max),
            _ => return Err(CloudError::Failed(format!("its bounds {}:{} make no sense", listed.min, listed.max))),
        };
        let target = self.connection.target(id).await?;
        let is_settled =
            |instance: &Instance| instance.state == InstanceState::Running && self.nodes.is_alive(&instance.id);
        let settled = count(&known.instances) == target && known.instances.iter().all(is_settled);
        if !(settled && self.is_fresh(known.listed_at, SETTLED_LASTS)) {
            known.instances = self.connection.instances(id).await?;
            known.listed_at = Some(self.request.now);
        }
        if !self.is_fresh(known.described_at, if target == 0 { EMPTY_LASTS } else { SETTLED_LASTS }) {
            self.describe(id, known).await;
        }
        let defaults = self.request.defaults;
        Ok(NodeGroup {
            target,
            instances: known.instances.clone(),
            template: known.template.clone(),
            options: known.options.iter().flatten().next().map_or_else(|| defaults.clone(), |own| own.over(defaults)),
            price: known.price,
            hold: known.options.is_none().then(|| "its options cannot be read".into()),
            ..NodeGroup::new(id, min, max)
        })
    }

    /// Reads the template, options and price. Whichever fails keeps its last value.
    async fn describe(&self, id: &str, known: &mut Known) {
        let report =
            |what: &str, error: CloudError| tracing::warn!(group = id, %error, "cannot read the group's {what}");
        let request = OptionsRequest { id: id.into(), defaults: Some(self.request.defaults.into()) };
        let (template, options) =
            futures::join!(self.template(id), self.connection.call::<OptionsReply>("NodeGroupGetOptions", request));
        match optional(template) {
            // An unchanged template keeps its allocation, which makes it quick to compare.
            Ok(template) if template.as_ref() == known.template.as_deref() => {}
            Ok(template) => known.template = template.map(Arc::new),
            Err(error) => report("template", error),
        }
        match optional(options) {
            Ok(reply) => known.options = Some(reply.and_then(|reply| reply.options)),
            Err(error) => report("options", error),
        }
        let member = || known.instances.iter().find_map(|instance| self.nodes.get(&instance.id)).map(|node| &**node);
        if let Some(node) = known.template.as_ref().map(|template| &template.node).or_else(member) {
            let request = AboutNode::new(node).for_an_hour(self.request.now);
            match optional(self.connection.call("PricingNodePrice", request).await.and_then(to_price)) {
                Ok(price) => known.price = price,
                Err(error) => report("price", error),
            }
        }
        known.described_at = Some(self.request.now);
    }

    async fn template(&self, id: &str) -> Result<Template, CloudError> {
        let reply: messages::Template = self.connection.call("NodeGroupTemplateNodeInfo", Text::from(id)).await?;
        let bytes = [reply.node, reply.old_node].into_iter().find(|bytes| !bytes.is_empty());
        let node = Decoder::default().node_from_protobuf(&bytes.ok_or(CloudError::NotImplemented)?);
        let mut node = node.map_err(|error| CloudError::Failed(error.to_string()))?;
        node.conditions.ready = true;
        node.unreadable.take().map_or(Ok(node.into()), |fault| Err(CloudError::Failed(fault.to_string())))
    }

    /// Asks which group each unlisted node is in, but only while some group is short of nodes.
    async fn ask_about_strays(&self, groups: &[NodeGroup], memory: &mut Memory) {
        let registered = |group: &NodeGroup| count(group.instances.iter().filter_map(|it| self.nodes.get(&it.id)));
        let mut before = std::mem::take(&mut memory.claims);
        if groups.iter().all(|group| registered(group) >= group.target) {
            return;
        }
        let listed: HashSet<&Name> = groups.iter().flat_map(|group| &group.instances).map(|it| &it.id).collect();
        let key = |node: &Node| (node.name.clone(), node.provider_id.clone());
        let mut questions = Vec::new();
        for node in self.request.nodes.iter().filter(|node| !listed.contains(&node.provider_id)) {
            let claim = before.remove_entry(&key(node));
            if !self.is_fresh(claim.as_ref().map(|(_, (_, asked_at))| *asked_at), CLAIM_LASTS) {
                questions.push(async move {
                    (key(node), self.connection.call::<GroupOfNode>("NodeGroupForNode", AboutNode::new(node)).await)
                });
            }
            memory.claims.extend(claim);
        }
        // Those left over when the time is up are asked in the next reading.
        let answers = stream::iter(questions).buffer_unordered(CALLS_AT_ONCE);
        for (key, answer) in answers.take_until(tokio::time::sleep(self.connection.deadline)).collect::<Vec<_>>().await
        {
            if let Ok(reply) = optional(answer) {
                let group = reply.and_then(|reply| reply.group).filter(|group| !group.id.is_empty());
                memory.claims.insert(key, (group.map(|group| group.id.into()), self.request.now));
            }
        }
    }
}

impl Connection {
    pub(super) async fn target(&self, group: &str) -> Result<u32, CloudError> {
        let messages::Size { size } = self.call("NodeGroupTargetSize", Text::from(group)).await?;
        size.try_into().map_err(|_| CloudError::Failed(format!("its target is {size}")))
    }

    pub(super) async fn instances(&self, group: &str) -> Result<Vec<Instance>, CloudError> {
        let messages::Instances { instances } = self.call("NodeGroupNodes", Text::from(group)).await?;
        Ok(instances.into_iter().filter(|instance| !instance.id.is_empty()).map(Instance::from).collect())
    }
}

/// For a call that a server need not implement.
fn optional<T>(answer: Result<T, CloudError>) -> Result<Option<T>, CloudError> {
    match answer {
        Err(CloudError::NotImplemented) => Ok(None),
        answer => answer.map(Some),
    }
}
