use std::collections::BTreeMap;
use std::time::Duration;

use core_types::{Name, Timestamp};
use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use crate::fleet::{Fleet, Group, NodeState};
use crate::{Now, StepId};

/// How long the scheduler has to fill a ready node as planned.
const KEPT_WHEN_READY: Duration = Duration::from_secs(30);

/// How long it takes the scheduler to go through its queue after a node has turned ready.
const FILLING: Duration = Duration::from_secs(3);

/// Longer than nodes usually take, and short enough that a stuck one holds no pod up for long.
const INHERITED_FOR: Duration = Duration::from_mins(5);

/// A node that was bought, and the pods that it was bought for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Promise {
    /// Known once a node of the group has registered.
    pub(super) node: Option<Name>,
    /// Their uids.
    pub(super) pods: Vec<Name>,
    pub(super) ready_since: Option<Timestamp>,
    /// The call that asked for its node, unless that has failed.
    call: Option<StepId>,
}

/// The packing behind each purchase, by group. Packing the same pods afresh might come out worse, and buy twice.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Promises {
    by_group: BTreeMap<Name, Vec<Promise>>,
    /// When the first decision was made, and whether nodes were on their way before we had bought any.
    start: Option<(Timestamp, bool)>,
    has_bought: bool,
}

impl Promises {
    pub(crate) fn add(&mut self, group: &Name, pods: Vec<Name>, call: StepId) {
        self.has_bought = true;
        self.by_group.entry(group.clone()).or_default().push(Promise {
            node: None,
            pods,
            ready_since: None,
            call: Some(call),
        });
    }

    /// Notes that a call has failed. If fewer nodes come than were promised, it is that call's which are missing.
    pub(crate) fn doubt(&mut self, call: StepId) {
        self.by_group.values_mut().flatten().for_each(|promise| promise.call = promise.call.filter(|id| *id != call));
    }

    /// Takes these pods, by uid, off the nodes that they were bought for before.
    pub(crate) fn withdraw(&mut self, pods: &HashSet<&Name>) {
        self.by_group.values_mut().flatten().for_each(|promise| promise.pods.retain(|uid| !pods.contains(uid)));
    }

    pub(super) fn of(&self, group: &Name) -> &[Promise] {
        self.by_group.get(group).map_or(&[], Vec::as_slice)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Promise> {
        self.by_group.values().flatten()
    }

    /// The uids of all promised pods, while the scheduler is filling any of their nodes. It does that its own way, and
    /// which pods it leaves over is not known until it has finished.
    pub(crate) fn being_scheduled(&self, now: &Now) -> HashSet<&Name> {
        let latest = self.iter().filter_map(|promise| promise.ready_since).max();
        let filling = latest.is_some_and(|ready| !now.waited(ready + FILLING));
        self.iter().filter(|_| filling).flat_map(|promise| &promise.pods).collect()
    }

    /// The time of the restart, while a predecessor's nodes are still coming. Their packing went with it.
    pub(crate) fn lost_at(&self, fleet: &Fleet, now: &Now) -> Option<Timestamp> {
        let (start, _) = self.start.filter(|(_, inherited)| *inherited)?;
        let is_coming = fleet.groups.iter().any(|group| group.status.upcoming > 0);
        (is_coming && !now.waited(start + INHERITED_FOR)).then_some(start)
    }

    /// Hands promises to the nodes that have just registered, and drops those that are kept or cannot be.
    pub(crate) fn update(&mut self, fleet: &Fleet, now: &Now) {
        // A group may not be readable at first.
        let (_, inherited) = self.start.get_or_insert((now.time(), false));
        *inherited |= !self.has_bought && fleet.groups.iter().any(|group| group.status.upcoming > 0);
        self.by_group.retain(|id, promises| {
            let Some(group) = fleet.group(id) else { return false };
            assign(promises, group, fleet);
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

/// Gives the group's new nodes to its promises, in the order of asking and those of failed calls last.
fn assign(promises: &mut Vec<Promise>, group: &Group, fleet: &Fleet) {
    promises.sort_by_key(|promise| promise.call.is_none());
    let mut nodes: Vec<Name> = fleet.members_of(group).filter(|it| it.is_new).map(|it| it.node.name.clone()).collect();
    if group.timed_out() > 0 {
        // Those were asked for first, so the nodes that are starting belong to later promises than it seemed.
        let starting = promises.iter_mut().filter(|it| it.ready_since.is_none()).filter_map(|it| it.node.take());
        nodes.splice(..0, starting);
        let open = promises.iter().filter(|promise| promise.node.is_none()).count();
        let mut lost = 0..open.saturating_sub(nodes.len() + group.awaited as usize).min(group.timed_out() as usize);
        promises.retain(|promise| promise.node.is_some() || lost.next().is_none());
    }
    for (promise, node) in promises.iter_mut().filter(|promise| promise.node.is_none()).zip(nodes) {
        promise.node = Some(node);
    }
}
