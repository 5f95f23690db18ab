//! Changes a group's replicas so that only the intended machines can go.
//!
//! Cluster API removes the Machines beyond the replicas, marked ones first. So a deletion marks its Machines, makes
//! sure that no others are marked, and then sets the replicas to the number of unmarked Machines. Each step is chosen
//! from objects read afresh, and the last is refused if the group has changed since. Nothing is counted down, so after
//! a crash at any point the same request can simply be made again.

use std::time::{Duration, SystemTime};

use core_types::{CloudError, InstanceState, Machine, Name, NamespacedName, NodeGroup, Timestamp, comparable_id};
use k8s_objects::ObjectMeta;
use kube_edge::{ApiError, Json, Target};
use serde::de::IgnoredAny;
use serde_json::json;

use super::ClusterApi;
use super::objects::{Family, Kind, Mark, Member, OPAQUE_POOL, OWN_MARK, Scalable};
use crate::error::from_api;
use crate::roster::{self, count, lock};

const MAX_STEPS: usize = 20;
/// Lets the caches of Cluster API's controllers see a mark before they see the replicas fall.
const PAUSE: Duration = Duration::from_millis(500);
/// Longer names are hashed before they go into a label.
const MAX_LABEL_VALUE: usize = 63;

#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    Increase(u32),
    Withdraw(u32),
    Delete { machines: &'a [Machine], force: bool },
}

enum Step<'a> {
    /// Cluster API has yet to act on an earlier change.
    Wait,
    /// `leaving` are all the Machines that are to go, those of earlier deletions included.
    Remark {
        add: Vec<&'a Member>,
        remove: Vec<&'a Member>,
        leaving: Vec<&'a Member>,
    },
    Scale {
        replicas: u32,
        condemned: Vec<&'a Member>,
    },
}

/// A group's objects as they are now.
struct Live {
    head: Scalable,
    sets: Vec<Scalable>,
    members: Vec<Member>,
}

impl ClusterApi {
    /// Waits a little for Cluster API to act on our deletions. If the replicas rose first, it would keep a machine that
    /// has been drained, and make no new one.
    async fn await_departures(&self, id: &str) {
        let is_condemned = |member: &Member| lock(&self.unseen).condemned.get(&member.uid).is_some_and(|it| it == id);
        for _ in 0..MAX_STEPS {
            let Ok(inventory) = self.watches.inventory().await else { return };
            if !inventory.members.iter().any(|member| !member.deleting && is_condemned(member)) {
                return;
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    pub(super) async fn resize(&self, id: &str, request: Request<'_>) -> Result<(), CloudError> {
        let (known, _turn) = self.roster.take_turn(id).await?;
        if let Request::Increase(_) = request {
            self.await_departures(id).await;
        }
        let mut marked = Vec::new();
        let outcome = self.converge(known, request, &mut marked).await;
        // After any other failure the replicas may have fallen, and the marks must stay to say who goes.
        if let Err(CloudError::Refused(_)) = outcome {
            for name in marked {
                if let Err(error) = self.set_mark(&name, false).await {
                    tracing::warn!(%error, "a Machine keeps its deletion mark until the group's next deletion");
                }
            }
        }
        outcome
    }

    async fn converge(
        &self,
        mut group: NodeGroup,
        request: Request<'_>,
        marked: &mut Vec<NamespacedName>,
    ) -> Result<(), CloudError> {
        let id = &group.id.clone();
        let refused = |why: String| CloudError::Refused(format!("group {id}: {why}"));
        let (kind, name) = Kind::parse_id(id).ok_or_else(|| refused("no such group".into()))?;
        let object = self.api.resource(kind).namespace(&name.namespace).named(&name.name);
        // Cluster API may take a Machine that we have just marked in place of one that an earlier deletion marked. That
        // one is then ours to remove.
        let mut leaving: Vec<Member> = Vec::new();
        for _ in 0..MAX_STEPS {
            let live = self.read_live(kind, &object, request).await.map_err(|error| refused(error.to_string()))?;
            if !self.settings.manages(&live.head) {
                return Err(refused("it is no longer a node group".into()));
            }
            (group.min, group.max) = self.settings.bounds(&live.head).map_err(refused)?;
            match next_step(&live, &group, request, &leaving, &self.settings.group)? {
                Step::Wait => {}
                Step::Remark { add, remove, leaving: all } => {
                    leaving.extend(all.into_iter().cloned());
                    lock(&self.unseen).condemned.retain(|uid, _| remove.iter().all(|spared| spared.uid != *uid));
                    for (member, present) in add.iter().map(|it| (it, true)).chain(remove.iter().map(|it| (it, false)))
                    {
                        marked.extend(present.then(|| member.name.clone()));
                        self.set_mark(&member.name, present).await.map_err(|error| refused(error.to_string()))?;
                    }
                }
                Step::Scale { replicas, condemned } => match self.set_replicas(&object, &live.head, replicas).await {
                    Ok(()) => {
                        lock(&self.unseen).condemned.extend(condemned.iter().map(|it| (it.uid.clone(), id.clone())));
                        if let Request::Delete { machines, .. } = request {
                            self.roster.forget(id, machines);
                        }
                        return Ok(());
                    }
                    Err(error) if error.is_conflict() => continue,
                    Err(error) => return Err(from_api(error)),
                },
            }
            tokio::time::sleep(PAUSE).await;
        }
        Err(refused("it keeps changing, or Cluster API has not caught up with it".into()))
    }

    async fn read_live(&self, kind: Kind, object: &Target, request: Request<'_>) -> Result<Live, ApiError> {
        let client = &self.api.client;
        let mut live =
            Live { head: Scalable::new(kind, client.get(object).await?), sets: Vec::new(), members: Vec::new() };
        if let Request::Increase(_) = request {
            return Ok(live);
        }
        let (Scalable { id, metadata, spec, .. }, sets, members) = (&live.head, &mut live.sets, &mut live.members);
        let selector = match kind {
            Kind::MachinePool if metadata.name.len() > MAX_LABEL_VALUE => String::new(),
            Kind::MachinePool => format!("{}/pool-name={}", self.settings.group, metadata.name),
            _ => spec
                .selector
                .match_labels
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .collect::<Vec<_>>()
                .join(","),
        };
        if kind == Kind::MachineDeployment {
            let listed = client
                .list(&self.api.resource(Kind::MachineSet).namespace(&metadata.namespace).labels(&selector))
                .await?;
            sets.extend(listed.into_iter().map(|set| Scalable::new(Kind::MachineSet, set)));
            sets.retain(|set| set.deployment().as_ref() == Some(id));
        }
        let machines = self.api.machines().namespace(&metadata.namespace).labels(&selector);
        let keep = |json: &[u8]| Member::from_json(&self.api.mark, json).map(|member| members.push(member));
        client.list_each(&machines, &Json, keep).await?;
        members
            .retain(|member| member.owner.as_ref().is_some_and(|it| it == id || sets.iter().any(|set| set.id == *it)));
        Ok(live)
    }

    async fn set_mark(&self, name: &NamespacedName, present: bool) -> Result<(), ApiError> {
        let value = format!("{OWN_MARK} {}", Timestamp::from(SystemTime::now()));
        let edit = |machine: &mut serde_json::Value| {
            let Some(metadata) = machine.get_mut("metadata").and_then(|metadata| metadata.as_object_mut()) else {
                return;
            };
            match metadata.entry("annotations").or_insert(json!({})).as_object_mut() {
                Some(annotations) if present => drop(annotations.insert(self.api.mark.clone(), json!(value))),
                Some(annotations) => drop(annotations.remove(&self.api.mark)),
                None => {}
            }
        };
        match self.api.client.modify(&self.api.machines().namespace(&name.namespace).named(&name.name), edit).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Fails with a conflict unless the object is still `head`.
    async fn set_replicas(&self, object: &Target, head: &Scalable, replicas: u32) -> Result<(), ApiError> {
        let changes = head.spec.replicas != Some(replicas);
        if changes {
            let ObjectMeta { namespace, name, resource_version, .. } = &head.metadata;
            let scale = json!({
                "apiVersion": "autoscaling/v1", "kind": "Scale", "spec": {"replicas": replicas},
                "metadata": {"namespace": namespace, "name": name, "resourceVersion": resource_version},
            });
            // Every role written for Cluster Autoscaler allows an update, but only recent ones allow a patch.
            self.api.client.update::<IgnoredAny>(&object.clone().subresource("scale"), &scale).await?;
        }
        let generation = head.metadata.generation + i64::from(changes);
        lock(&self.unseen).replicas.insert(head.metadata.uid.clone(), (generation, replicas));
        Ok(())
    }
}

fn refusal(group: &NodeGroup, why: impl std::fmt::Display) -> CloudError {
    CloudError::Refused(format!("group {} cannot shrink: {why}", group.id))
}

fn next_step<'a>(
    live: &'a Live,
    group: &NodeGroup,
    request: Request<'_>,
    leaving: &[Member],
    api_group: &str,
) -> Result<Step<'a>, CloudError> {
    let Live { head, sets, members } = live;
    let living = members.iter().filter(|member| !member.deleting).collect();
    let family = Family { head, replicas: head.spec.replicas.unwrap_or(0), sets: sets.iter().collect(), living };
    let scale = |replicas| Step::Scale { replicas, condemned: Vec::new() };
    // An edit that starts a rollout shows in the MachineSets only once the controller has seen it.
    let is_behind = head.kind == Kind::MachineDeployment
        && head.status.observed_generation.is_some_and(|observed| observed < head.metadata.generation);
    match request {
        Request::Increase(count) => roster::raised(group, family.replicas, count).map(scale),
        _ if is_behind => Ok(Step::Wait),
        Request::Withdraw(count) => withdraw(&family, group, count),
        Request::Delete { machines, force } if family.is_opaque_pool() => {
            empty_pool(&family, group, machines, force).map(scale)
        }
        Request::Delete { machines, force } => {
            let is_gone = |member: &&Member| members.iter().all(|present| present.uid != member.uid);
            let find = |machine| {
                let found = find_member(members, machine, api_group);
                let found = found.or_else(|| find_member(leaving, machine, api_group).filter(is_gone));
                found.ok_or_else(|| roster::foreign(machine, &group.id))
            };
            let named = machines.iter().map(find).chain(leaving.iter().map(Ok)).collect::<Result<Vec<_>, _>>()?;
            // Azure's pools remove a marked Machine at once, and would replace it unless the replicas followed.
            let is_taken = |member: &&Member| member.deleting && leaving.iter().any(|ours| ours.uid == member.uid);
            let shortfall = family.replicas.saturating_sub(family.size());
            let is_stuck = |member: &&Member| member.node.is_none() && !member.deleting;
            let given_up = match head.kind {
                Kind::MachinePool => count(members.iter().filter(is_taken)).min(shortfall),
                // A stuck Machine bars a withdrawal, and unmet replicas bar its deletion, so both go together.
                _ if shortfall > 0 && named.iter().all(is_stuck) => {
                    check_listed(&family, group)?;
                    check_unexposed(&family, group, &named)?;
                    shortfall
                }
                _ => 0,
            };
            let replicas = roster::lowered(group, family.replicas, given_up, force)?;
            delete(&Family { replicas, ..family }, group, &named, force)
        }
    }
}

/// A machine without a node is found only while Cluster API agrees that it has none.
fn find_member<'a>(members: &'a [Member], machine: &Machine, api_group: &str) -> Option<&'a Member> {
    let Machine::Registered(node) = machine else {
        let is_named = |member: &Member| [&member.stand_in_id(), &member.provider_id].contains(&machine.id());
        return members.iter().find(|member| (member.node.is_none() || member.lost_node) && is_named(member));
    };
    let annotation = |name| node.annotations.get(&format!("{api_group}/{name}")).cloned().unwrap_or_default();
    let annotated = NamespacedName::new(annotation("cluster-namespace"), annotation("machine"));
    let id = &node.provider_id;
    // A node's name may pass to another machine.
    let could_be = |other: &Name| id.is_empty() || other.is_empty() || comparable_id(other) == comparable_id(id);
    let tests: [&dyn Fn(&&Member) -> bool; 4] = [
        &|member| !id.is_empty() && member.provider_id == *id,
        &|member| member.name == annotated,
        &|member| member.node.as_ref() == Some(&node.name) && could_be(&member.provider_id),
        &|member| member.node.is_none() && !id.is_empty() && comparable_id(&member.provider_id) == comparable_id(id),
    ];
    tests.into_iter().find_map(|test| members.iter().find(test))
}

/// A Machine made during the withdrawal has no node, so Cluster API removes it before any healthy, unmarked one.
fn withdraw<'a>(family: &Family<'a>, group: &NodeGroup, demand: u32) -> Result<Step<'a>, CloudError> {
    let pool = &family.head.spec.provider_ids;
    if let Some(rollout) = family.rollout() {
        return Err(refusal(group, rollout));
    }
    if family.head.kind == Kind::MachinePool && !(pool.is_empty() && family.living.is_empty()) {
        return Err(refusal(group, "the pool may be starting a machine, and could then end a running one"));
    }
    check_listed(family, group)?;
    let replicas = roster::withdrawn(group, family.replicas, demand, family.size())?;
    let left_over: Vec<_> = family.living.iter().copied().filter(|it| it.mark == Some(Mark::Autoscaler)).collect();
    if !left_over.is_empty() {
        return Ok(Step::Remark { add: Vec::new(), remove: left_over, leaving: Vec::new() });
    }
    check_unexposed(family, group, &[])?;
    Ok(Step::Scale { replicas, condemned: Vec::new() })
}

/// A short listing looks like unmet replicas.
fn check_listed(family: &Family<'_>, group: &NodeGroup) -> Result<(), CloudError> {
    let running = count(group.instances.iter().filter(|it| it.state == InstanceState::Running));
    if running > family.size() { Err(refusal(group, "some of its running machines are not listed")) } else { Ok(()) }
}

fn check_unexposed(family: &Family<'_>, group: &NodeGroup, leaving: &[&Member]) -> Result<(), CloudError> {
    let stays = |member: &Member| leaving.iter().all(|other| other.uid != member.uid);
    family.living.iter().find(|member| member.is_exposed() && stays(member)).map_or(
        Ok(()),
        |Member { name, .. }| {
            Err(refusal(group, format!("the Machine {name} could be removed before one that is starting")))
        },
    )
}

/// When every machine goes, it does not matter that the cloud chooses.
fn empty_pool(family: &Family<'_>, group: &NodeGroup, machines: &[Machine], force: bool) -> Result<u32, CloudError> {
    let pool = &family.head.spec.provider_ids;
    let same = |id: &Name, machine: &Machine| comparable_id(id) == comparable_id(machine.id());
    if let Some(machine) = machines.iter().find(|machine| !pool.iter().any(|id| same(id, machine))) {
        return Err(roster::foreign(machine, &group.id));
    }
    if family.replicas.max(family.size()) > count(pool)
        || !pool.iter().all(|id| machines.iter().any(|machine| same(id, machine)))
    {
        return Err(refusal(group, OPAQUE_POOL));
    }
    roster::lowered(group, family.replicas, family.replicas, force)
}

fn delete<'a>(family: &Family<'a>, group: &NodeGroup, named: &[&Member], force: bool) -> Result<Step<'a>, CloudError> {
    let is_named = |member: &Member| named.iter().any(|named| named.uid == member.uid);
    let (condemned, others): (Vec<&Member>, Vec<_>) = family.living.iter().partition(|member| is_named(member));
    if condemned.is_empty() {
        return Ok(Step::Scale { replicas: family.replicas, condemned });
    }
    if let Some(obstacle) = family.obstacle() {
        return Err(refusal(group, obstacle));
    }
    // Marks that the surplus covers belong to deletions under way. With no surplus, they are left over.
    let marked: Vec<_> = others.iter().copied().filter(|member| member.mark.is_some()).collect();
    let (under_way, remove) = match family.size() - family.replicas {
        surplus if surplus >= count(&marked) => (marked, Vec::new()),
        0 => family.foreign_mark(is_named).map_or(Ok((Vec::new(), marked)), |why| Err(refusal(group, why)))?,
        _ => return Ok(Step::Wait),
    };
    let kept = count(&others) - count(&under_way);
    let replicas = roster::lowered(group, family.replicas, family.replicas.saturating_sub(kept), force)?;
    let add: Vec<_> = condemned.iter().copied().filter(|member| member.mark.is_none()).collect();
    Ok(if add.is_empty() && remove.is_empty() {
        Step::Scale { replicas, condemned }
    } else {
        Step::Remark { add, remove, leaving: [condemned, under_way].concat() }
    })
}
