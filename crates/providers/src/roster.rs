//! What every provider does alike: it checks requests against the last reading, and distrusts a listing that shrinks.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use core_types::{CloudError, Instance, InstanceState, Machine, Name, Node, NodeGroup, Timestamp};
use hashbrown::{HashMap, HashSet};
use tokio::sync::OwnedMutexGuard;

/// How long a group that is no longer listed is taken to be a fault of the listing, if its nodes still run.
const VANISHED_GROUP_GRACE: Duration = Duration::from_mins(5);

/// No holder of these locks leaves its value half changed, so a panic elsewhere need not spread.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The cluster's nodes, by provider id.
pub(crate) struct Nodes<'a>(HashMap<&'a str, &'a Arc<Node>>);

impl<'a> Nodes<'a> {
    pub(crate) fn new(nodes: &'a [Arc<Node>]) -> Self {
        Self(nodes.iter().filter(|node| !node.provider_id.is_empty()).map(|node| (&*node.provider_id, node)).collect())
    }

    pub(crate) fn get(&self, id: &str) -> Option<&'a Arc<Node>> {
        self.0.get(id).copied()
    }

    /// Whether the machine's kubelet vouches for it, and nobody is about to remove it.
    pub(crate) fn is_alive(&self, id: &str) -> bool {
        self.get(id).is_some_and(|node| node.conditions.ready && !node.is_marked_for_deletion())
    }
}

/// The groups as they were last read.
#[derive(Default)]
pub(crate) struct Roster {
    entries: Mutex<HashMap<Name, Entry>>,
    turns: Mutex<HashMap<Name, Arc<tokio::sync::Mutex<()>>>>,
}

struct Entry {
    group: NodeGroup,
    listed_at: Timestamp,
}

impl Roster {
    /// Completes a listing with what it must have left out, and remembers the result.
    ///
    /// A machine stays in its group while its node is ready and the listing falls short of the group's target. A group
    /// with such machines stays for a while too, with an error.
    pub(crate) fn complete(&self, groups: &mut Vec<NodeGroup>, nodes: &Nodes<'_>, now: Timestamp) {
        let mut entries = lock(&self.entries);
        let mut before = std::mem::take(&mut *entries);
        let listed: HashSet<Name> = groups.iter().flat_map(|group| &group.instances).map(|it| it.id.clone()).collect();
        let omitted = |group: &NodeGroup| -> Vec<Instance> {
            let staying = group.instances.iter().filter(|instance| instance.state != InstanceState::Deleting);
            staying.filter(|it| !listed.contains(&it.id) && nodes.is_alive(&it.id)).cloned().collect()
        };
        for group in groups.iter_mut() {
            let last = before.remove(&group.id).map(|entry| entry.group);
            if let Some(last) = &last
                && (group.error.is_some() || staying(&group.instances) < group.target)
            {
                group.instances.extend(omitted(last));
            }
            // One failed reading must not fail the deletion of a node that is already drained.
            let kept = last.filter(|_| group.error.is_some()).unwrap_or_else(|| group.clone());
            entries.insert(group.id.clone(), Entry { group: kept, listed_at: now });
        }
        for (id, entry) in before {
            let instances = omitted(&entry.group);
            if !instances.is_empty() && now.since(entry.listed_at) < VANISHED_GROUP_GRACE {
                groups.push(NodeGroup {
                    instances,
                    ..unreadable(&id, "it is no longer listed, but its nodes still run")
                });
                entries.insert(id, entry);
            }
        }
        groups.sort_by(|a, b| a.id.cmp(&b.id));
    }

    /// A group that may be changed.
    pub(crate) fn group(&self, id: &str) -> Result<NodeGroup, CloudError> {
        match lock(&self.entries).get(id).map(|entry| &entry.group) {
            None => Err(CloudError::Refused(format!("there is no group {id}"))),
            Some(NodeGroup { error: Some(error), .. }) => Err(CloudError::Refused(format!("group {id}: {error}"))),
            Some(group) => Ok(group.clone()),
        }
    }

    /// As [`group`](Self::group), once no other change to it is under way.
    pub(crate) async fn take_turn(&self, id: &str) -> Result<(NodeGroup, OwnedMutexGuard<()>), CloudError> {
        let turn = {
            let mut turns = lock(&self.turns);
            turns.retain(|_, turn| Arc::strong_count(turn) > 1);
            turns.entry(id.into()).or_default().clone()
        };
        let turn = turn.lock_owned().await;
        Ok((self.group(id)?, turn))
    }

    /// Notes that a group has been taken out of our hands on purpose.
    pub(crate) fn dismiss(&self, id: &str) {
        lock(&self.entries).remove(id);
    }

    /// Notes that these machines are expected to leave the listing.
    pub(crate) fn forget(&self, group: &str, machines: &[Machine]) {
        if let Some(Entry { group, .. }) = lock(&self.entries).get_mut(group) {
            let leaving = |instance: &&mut Instance| machines.iter().any(|machine| *machine.id() == instance.id);
            group.instances.iter_mut().filter(leaving).for_each(|instance| instance.state = InstanceState::Deleting);
        }
    }
}

pub(crate) fn unreadable(id: impl Into<Name>, error: impl ToString) -> NodeGroup {
    NodeGroup { id: id.into(), error: Some(error.to_string()), ..NodeGroup::default() }
}

pub(crate) fn count(items: impl IntoIterator) -> u32 {
    items.into_iter().count().try_into().unwrap_or(u32::MAX)
}

/// How many of these count towards the target.
pub(crate) fn staying(instances: &[Instance]) -> u32 {
    count(instances.iter().filter(|instance| instance.state != InstanceState::Deleting))
}

pub(crate) fn foreign(machine: &Machine, group: &str) -> CloudError {
    CloudError::Refused(format!("the machine {:?} is not in group {group}", machine.id()))
}

/// The target after an increase.
pub(crate) fn raised(group: &NodeGroup, target: u32, count: u32) -> Result<u32, CloudError> {
    let NodeGroup { id, max, .. } = group;
    let raised = target.checked_add(count).filter(|raised| raised <= max);
    raised.ok_or_else(|| {
        CloudError::Refused(format!("group {id} cannot grow from {target} by {count}: its maximum is {max}"))
    })
}

/// The target after a deletion or withdrawal. Only `force` takes it below the minimum.
pub(crate) fn lowered(group: &NodeGroup, target: u32, count: u32, force: bool) -> Result<u32, CloudError> {
    let (id, min) = (&group.id, if force { 0 } else { group.min });
    let lowered = target.checked_sub(count).filter(|lowered| *lowered >= min || count == 0);
    lowered.ok_or_else(|| {
        CloudError::Refused(format!("group {id} cannot shrink from {target} by {count}: its minimum is {min}"))
    })
}

/// The target after withdrawing demand, which must leave room for the machines that exist.
pub(crate) fn withdrawn(group: &NodeGroup, target: u32, count: u32, existing: u32) -> Result<u32, CloudError> {
    let lowered = lowered(group, target, count, false)?;
    if lowered < existing {
        return Err(CloudError::Refused(format!(
            "group {} cannot go from {target} to {lowered}: it has {existing} machines, and would pick one to end",
            group.id
        )));
    }
    Ok(lowered)
}

/// A refusal promises that nothing changed, which is no longer so once part of a request is `done`.
pub(crate) fn after(done: u32, error: CloudError) -> CloudError {
    if done == 0 { error } else { CloudError::Failed(format!("after {done} succeeded: {error}")) }
}
