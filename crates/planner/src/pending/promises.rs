use std::collections::BTreeMap;
use std::time::Duration;

use core_types::{Name, Timestamp};
use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use crate::Now;
use crate::fleet::{Fleet, NodeState};

/// How long the scheduler has to fill a ready node as planned.
const KEPT_WHEN_READY: Duration = Duration::from_secs(30);

/// How long it takes the scheduler to go through its queue after a node has turned ready.
const FILLING: Duration = Duration::from_secs(3);

/// A node that was bought, and the pods that it was bought for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Promise {
    /// Known once a node of the group has registered.
    pub(super) node: Option<Name>,
    /// Their uids.
    pub(super) pods: Vec<Name>,
    ready_since: Option<Timestamp>,
}

/// The packing behind each purchase, by group. Packing the same pods afresh might come out worse, and buy twice.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Promises(BTreeMap<Name, Vec<Promise>>);

impl Promises {
    pub(crate) fn add(&mut self, group: &Name, pods: Vec<Name>) {
        self.0.entry(group.clone()).or_default().push(Promise { node: None, pods, ready_since: None });
    }

    /// Takes these pods, by uid, off the nodes that they were bought for before.
    pub(crate) fn withdraw(&mut self, pods: &HashSet<&Name>) {
        self.0.values_mut().flatten().for_each(|promise| promise.pods.retain(|uid| !pods.contains(uid)));
    }

    pub(super) fn of(&self, group: &Name) -> &[Promise] {
        self.0.get(group).map_or(&[], Vec::as_slice)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Promise> {
        self.0.values().flatten()
    }

    /// The uids of all promised pods, while the scheduler is filling any of their nodes. It does that its own way, and
    /// which pods it leaves over is not known until it has finished.
    pub(crate) fn being_scheduled(&self, now: &Now) -> HashSet<&Name> {
        let latest = self.iter().filter_map(|promise| promise.ready_since).max();
        let filling = latest.is_some_and(|ready| !now.waited(ready + FILLING));
        self.iter().filter(|_| filling).flat_map(|promise| &promise.pods).collect()
    }

    /// Hands promises to the nodes that have just registered, and drops those that are kept or cannot be.
    pub(crate) fn update(&mut self, fleet: &Fleet, now: &Now) {
        self.0.retain(|id, promises| {
            let Some(group) = fleet.group(id) else { return false };
            let newcomers = fleet.members_of(group).filter(|member| member.is_new);
            for (promise, member) in promises.iter_mut().filter(|promise| promise.node.is_none()).zip(newcomers) {
                promise.node = Some(member.node.name.clone());
            }
            let mut awaited = 0..group.awaited;
            promises.retain_mut(|promise| {
                let Some(name) = &promise.node else { return awaited.next().is_some() };
                match fleet.member(name).filter(|it| !it.node.is_marked_for_deletion()).map(|member| member.state) {
                    Some(NodeState::Starting | NodeState::Warming) => true,
                    Some(NodeState::Ready) => {
                        !now.reached(*promise.ready_since.get_or_insert(now.time()) + KEPT_WHEN_READY)
                    }
                    _ => false,
                }
            });
            !promises.is_empty()
        });
    }
}
