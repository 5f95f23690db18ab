//! Node objects with no machine behind them, which a separately installed kwok controller keeps looking alive.

mod config;
mod group;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use core_types::{Cloud, CloudError, CloudProvider, CloudReader, Instance, Machine, Name, Node, NodeGroup, Refresh};
use kube_edge::{Client, Resource};
use serde_json::Value;
use tokio::time::Instant;

use self::config::Config;
use self::group::{Group, provider_id};
use crate::StartError;
use crate::error::from_api;
use crate::roster::{self, Roster, lock};

/// The usual name of the ConfigMap with the settings.
pub const DEFAULT_CONFIG_MAP: &str = "kwok-provider-config";
/// How long a node that we created may stay out of the readings' nodes before we take it as deleted by another.
const WATCH_LAG: Duration = Duration::from_mins(1);

/// The provider. It must be given the nodes of the cluster that its client reaches.
pub struct Kwok {
    client: Client,
    config: Config,
    groups: BTreeMap<Name, Result<Group, String>>,
    roster: Roster,
    /// By node name.
    members: Mutex<BTreeMap<Name, Member>>,
}

#[derive(Clone)]
struct Member {
    group: Name,
    provider_id: Name,
    uid: Name,
    state: State,
}

impl Member {
    fn is_present(&self) -> bool {
        !matches!(self.state, State::Deleted(_))
    }
}

#[derive(Clone, Copy)]
enum State {
    /// We made it at this time, and no reading has shown it yet.
    Created(Instant),
    Seen,
    /// We deleted it at this time, but readings may still show it.
    Deleted(Instant),
}

impl Kwok {
    /// Reads the settings from the ConfigMap `name` in `namespace`, and then the templates.
    pub async fn connect(client: Client, namespace: &str, name: &str) -> Result<Self, StartError> {
        let config = Config::read(&client, namespace, name).await?;
        let groups = group::from_templates(config.templates(&client, namespace).await?, &config)?;
        Ok(Self { client, config, groups, roster: Roster::default(), members: Mutex::default() })
    }

    fn members_of(&self, group: &str) -> Vec<(Name, Member)> {
        let members = lock(&self.members);
        let present = members.iter().filter(|(_, it)| it.group == group && it.is_present());
        present.map(|(name, member)| (name.clone(), member.clone())).collect()
    }

    fn observe<'n>(&self, nodes: impl Iterator<Item = &'n Node>) {
        let mut members = lock(&self.members);
        members.retain(|_, member| match member.state {
            State::Created(at) | State::Deleted(at) => at.elapsed() < WATCH_LAG,
            State::Seen => false,
        });
        for (node, group) in nodes.filter_map(|node| Some((node, config::group_of_fake(node)?))) {
            if !members.get(&node.name).is_some_and(|it| it.uid == node.uid && !it.is_present()) {
                let (provider_id, uid) = (node.provider_id.clone(), node.uid.clone());
                members
                    .insert(node.name.clone(), Member { group: group.clone(), provider_id, uid, state: State::Seen });
            }
        }
    }

    async fn remove(&self, name: Name, member: Member) -> Result<(), CloudError> {
        self.client.delete(&Resource::NODES.named(&name), Some(&member.uid)).await.map_err(from_api)?;
        lock(&self.members).insert(name, Member { state: State::Deleted(Instant::now()), ..member });
        Ok(())
    }
}

#[async_trait]
impl CloudReader for Kwok {
    async fn refresh(&self, request: Refresh<'_>) -> Result<Cloud, CloudError> {
        self.observe(request.nodes.iter().map(|node| &**node));
        let mut running = BTreeMap::<Name, Vec<Instance>>::new();
        for member in lock(&self.members).values().filter(|member| member.is_present()) {
            running.entry(member.group.clone()).or_default().push(Instance::running(&member.provider_id));
        }
        let describe = |(id, group): (&Name, &Result<Group, String>)| {
            let instances = running.remove(id).unwrap_or_default();
            let group = match group {
                Ok(Group { min, max, template, .. }) => NodeGroup {
                    target: roster::count(&instances),
                    template: Some(template.clone()),
                    options: request.defaults.clone(),
                    ..NodeGroup::new(id, *min, *max)
                },
                Err(error) => roster::unreadable(id, error),
            };
            NodeGroup { instances, ..group }
        };
        let mut groups = self.groups.iter().map(describe).collect();
        self.roster.complete(&mut groups, &roster::Nodes::new(request.nodes), request.now);
        let (gpu_label, gpu_types) = self.config.gpus();
        Ok(Cloud { read_at: request.now, groups, gpu_label, gpu_types, ..Cloud::default() })
    }
}

#[async_trait]
impl CloudProvider for Kwok {
    async fn increase(&self, id: &str, count: u32) -> Result<(), CloudError> {
        let (bounds, _turn) = self.roster.take_turn(id).await?;
        roster::raised(&bounds, roster::count(self.members_of(id)), count)?;
        let Some(Ok(group)) = self.groups.get(id) else {
            return Err(CloudError::Refused(format!("there is no group {id}")));
        };
        for done in 0..count {
            let (name, manifest) = group.new_node();
            let created = self.client.create::<Value>(&Resource::NODES.all(), &manifest).await;
            let uid = created.map_err(|error| roster::after(done, from_api(error)))?["metadata"]["uid"]
                .as_str()
                .map(Name::from);
            let (provider_id, state) = (provider_id(&name).into(), State::Created(Instant::now()));
            lock(&self.members)
                .insert(name.into(), Member { group: id.into(), provider_id, uid: uid.unwrap_or_default(), state });
        }
        Ok(())
    }

    /// Every node is made at once, so there is never any demand to withdraw.
    async fn decrease(&self, id: &str, count: u32) -> Result<(), CloudError> {
        let size = roster::count(self.members_of(id));
        roster::withdrawn(&self.roster.group(id)?, size, count, size).map(drop)
    }

    async fn delete(&self, id: &str, machines: &[Machine], force: bool) -> Result<(), CloudError> {
        let (bounds, _turn) = self.roster.take_turn(id).await?;
        let mut members = self.members_of(id);
        if let Some(machine) =
            machines.iter().find(|machine| members.iter().all(|(_, it)| it.provider_id != *machine.id()))
        {
            return Err(roster::foreign(machine, id));
        }
        let size = roster::count(&members);
        members.retain(|(_, member)| machines.iter().any(|machine| *machine.id() == member.provider_id));
        roster::lowered(&bounds, size, roster::count(&members), force)?;
        for (done, (name, member)) in (0..).zip(members) {
            self.remove(name, member).await.map_err(|error| roster::after(done, error))?;
        }
        Ok(())
    }

    /// Deletes every fake node of its groups.
    async fn shut_down(&self) {
        for (name, member) in self.groups.keys().flat_map(|id| self.members_of(id)).collect::<Vec<_>>() {
            if let Err(error) = self.remove(name, member).await {
                return tracing::warn!(%error, "fake nodes are left behind");
            }
        }
    }
}
