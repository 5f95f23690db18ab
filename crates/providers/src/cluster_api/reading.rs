//! From Cluster API's objects to node groups.

use core_types::{
    Cloud, Instance, InstanceError, InstanceState, Name, NamespacedName, Node, NodeGroup, Refresh, comparable_id,
};
use hashbrown::{HashMap, HashSet};

use super::Settings;
use super::infrastructure::Infrastructure;
use super::objects::{Family, Kind, Member, Scalable};
use super::store::Inventory;
use super::template::{CAPACITY_PREFIX, template};
use crate::declared;
use crate::roster::unreadable;

/// What we have done that the watches do not show yet.
#[derive(Default)]
pub(super) struct Unseen {
    /// By the object's uid: its new generation and replicas.
    pub(super) replicas: HashMap<Name, (i64, u32)>,
    /// By the uid of each Machine that is to go: its group.
    pub(super) condemned: HashMap<Name, Name>,
}

impl Unseen {
    pub(super) fn drop_seen(&mut self, inventory: &Inventory) {
        self.replicas.retain(|uid, (generation, _)| {
            inventory.scalables.iter().any(|it| it.metadata.uid == *uid && it.metadata.generation < *generation)
        });
        self.condemned.retain(|uid, _| inventory.members.iter().any(|member| member.uid == *uid && !member.deleting));
    }
}

pub(super) struct Reading<'a> {
    settings: &'a Settings,
    infrastructure: &'a Infrastructure,
    unseen: &'a Unseen,
    request: Refresh<'a>,
    /// By the id of the owner.
    sets: HashMap<Name, Vec<&'a Scalable>>,
    members: HashMap<&'a Name, Vec<&'a Member>>,
    nodes: NodeIndex<'a>,
}

/// The ways in which a Machine leads to its Node.
#[derive(Default)]
struct NodeIndex<'a> {
    by_id: HashMap<&'a str, &'a Node>,
    /// Absent where several nodes share one.
    by_comparable_id: HashMap<&'a str, Option<&'a Node>>,
    by_name: HashMap<&'a str, &'a Node>,
    by_machine: HashMap<NamespacedName, &'a Node>,
}

impl<'a> NodeIndex<'a> {
    fn new(nodes: impl Iterator<Item = &'a Node>, group: &str) -> Self {
        let (namespace, machine) = (format!("{group}/cluster-namespace"), format!("{group}/machine"));
        let mut index = Self::default();
        for node in nodes {
            index.by_name.insert(&node.name, node);
            if !node.provider_id.is_empty() {
                index.by_id.insert(&node.provider_id, node);
                index
                    .by_comparable_id
                    .entry(comparable_id(&node.provider_id))
                    .and_modify(|it| *it = None)
                    .or_insert(Some(node));
            }
            if let (Some(namespace), Some(machine)) = (node.annotations.get(&namespace), node.annotations.get(&machine))
            {
                index.by_machine.insert(NamespacedName::new(namespace, machine), node);
            }
        }
        index
    }

    fn with_id(&self, id: &str) -> Option<&'a Node> {
        self.by_id.get(id).copied().or_else(|| *self.by_comparable_id.get(comparable_id(id))?)
    }

    fn of(&self, member: &Member) -> Option<&'a Node> {
        // Another cluster's Machine may refer to a node of the same name, so ids that differ overrule names.
        let named = || {
            let node = self.by_name.get(member.node.as_deref()?)?;
            (node.provider_id.is_empty() || member.provider_id.is_empty()).then_some(*node)
        };
        self.with_id(&member.provider_id).or_else(|| self.by_machine.get(&member.name).copied()).or_else(named)
    }
}

impl<'a> Reading<'a> {
    pub(super) fn new(
        settings: &'a Settings,
        inventory: &'a Inventory,
        infrastructure: &'a Infrastructure,
        unseen: &'a Unseen,
        request: Refresh<'a>,
    ) -> Self {
        let (mut sets, mut members) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (deployment, set) in inventory.scalables.iter().filter_map(|set| Some((set.deployment()?, &**set))) {
            sets.entry(deployment).or_default().push(set);
        }
        for (owner, member) in inventory.members.iter().filter_map(|member| Some((member.owner.as_ref()?, &**member))) {
            members.entry(owner).or_default().push(member);
        }
        let nodes = NodeIndex::new(request.nodes.iter().map(|node| &**node), &settings.group);
        Self { settings, infrastructure, unseen, request, sets, members, nodes }
    }

    pub(super) fn add_group(&self, head: &'a Scalable, cloud: &mut Cloud) {
        let sets = self.sets.get(&head.id).cloned().unwrap_or_default();
        let owners = sets.iter().copied().chain([head]);
        let members: Vec<_> = owners.filter_map(|owner| self.members.get(&owner.id)).flatten().copied().collect();
        let written = self.unseen.replicas.get(&head.metadata.uid).map(|(_, replicas)| *replicas);
        let living = members.iter().copied().filter(|member| !member.deleting).collect();
        let family = Family { head, replicas: written.or(head.spec.replicas).unwrap_or(0), sets, living };

        let mut instances = Vec::with_capacity(members.len());
        let mut sample = None;
        // If the replicas went up again before Cluster API acted, the machines that we condemned stay.
        let has_surplus = family.size() > family.replicas;
        for member in &members {
            let node = self.nodes.of(member);
            let leaving = member.deleting || (has_surplus && self.unseen.condemned.contains_key(&member.uid));
            instances.push(instance(member, node, leaving));
            let claimed = node.filter(|node| node.provider_id.is_empty());
            cloud.claimed_nodes.extend(claimed.map(|node| (node.name.clone(), head.id.clone())));
            sample = sample.or(node);
        }
        if head.kind == Kind::MachinePool {
            let known: HashSet<_> = members.iter().map(|member| comparable_id(&member.provider_id)).collect();
            for id in head.spec.provider_ids.iter().filter(|id| !known.contains(comparable_id(id))) {
                let node = self.nodes.with_id(id);
                let state = if family.replicas == 0 { InstanceState::Deleting } else { InstanceState::Running };
                instances.push(Instance { id: node.map_or(id, |node| &node.provider_id).clone(), state, error: None });
                sample = sample.or(node);
            }
        }
        let group = self.group(&family, sample).unwrap_or_else(|error| unreadable(&head.id, error));
        cloud.groups.push(NodeGroup { instances, ..group });
    }

    fn group(&self, family: &Family<'_>, sample: Option<&Node>) -> Result<NodeGroup, String> {
        let head = family.head;
        if let Some(fault) = family.sets.iter().chain([&head]).find_map(|scalable| scalable.fault.as_ref()) {
            return Err(format!("it cannot be read: {fault}"));
        }
        head.spec.replicas.ok_or("it has no spec.replicas")?;
        let (min, max) = self.settings.bounds(head)?;
        let infrastructure = self.infrastructure.describe(head);
        let template = template(head, infrastructure.as_ref().ok().copied(), sample, &self.settings.default_arch)?;
        if template.is_none() && family.replicas == 0 {
            let cause = infrastructure.err().unwrap_or_else(|| "its infrastructure template states no capacity".into());
            return Err(format!("it cannot grow from zero: {cause}, and it lacks {CAPACITY_PREFIX}cpu or memory"));
        }
        let annotations = head.metadata.annotations.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let prefix = format!("{}/autoscaling-options-", self.settings.group);
        Ok(NodeGroup {
            target: family.replicas,
            template,
            options: declared::options(annotations, &prefix, self.request.defaults),
            hold: family.obstacle().or_else(|| family.foreign_mark(|_| false)),
            ..NodeGroup::new(&head.id, min, max)
        })
    }
}

fn instance(member: &Member, node: Option<&Node>, leaving: bool) -> Instance {
    let has_joined = node.is_some() || member.node.is_some();
    let mut ids = node.map(|node| &node.provider_id).into_iter().chain([&member.provider_id]);
    // Under its provider id, a node that has joined unnoticed can be found before the Machine is deleted.
    let id = ids
        .find(|id| (has_joined || member.failure.is_none()) && !id.is_empty())
        .cloned()
        .unwrap_or_else(|| member.stand_in_id());
    if leaving {
        return Instance { id, state: InstanceState::Deleting, error: None };
    }
    if has_joined {
        return Instance::running(id);
    }
    let error = |message| InstanceError { out_of_resources: false, code: "ProvisioningFailed".into(), message };
    Instance { id, state: InstanceState::Creating, error: member.failure.clone().map(error).map(Box::new) }
}
