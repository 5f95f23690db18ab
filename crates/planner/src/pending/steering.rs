//! Tells the scheduler which node was bought for each pod.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use core_types::{Name, Pod, Timestamp};
use hashbrown::{HashMap, HashSet};
use scheduling::Snapshot;
use serde::{Deserialize, Serialize};

use super::promises::Promises;
use super::seating::size;
use crate::outbox::Outbox;
use crate::{Action, Cluster, Now, PauseLevel};

/// Time for a write to show in the watch. It grows with each try.
const RETRY_AFTER: Duration = Duration::from_millis(200);
/// A scheduler that keeps clearing a nomination is not argued with.
const MAX_TRIES: u32 = 20;
/// The rest between two renewals, for each unbound pod, which keeps them to a small share of the time.
const REST_PER_POD: Duration = Duration::from_micros(50);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Nomination {
    node: Name,
    next_try: Timestamp,
    tries: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Steering {
    /// The nominations that are ours, by the uid of the pod.
    ours: BTreeMap<Name, Nomination>,
    next_renewal: Timestamp,
}

impl Steering {
    pub(crate) fn is_active(&self) -> bool {
        !self.ours.is_empty()
    }

    /// Whether the pod's nomination is only our wish, and no word from the scheduler that it will fit there.
    pub(crate) fn has_nominated(&self, pod: &Pod) -> bool {
        self.ours.get(&pod.uid).is_some_and(|ours| pod.nominated_node.as_ref() == Some(&ours.node))
    }

    /// The first node to turn ready makes the scheduler try every pod, and clear the nominations of those that it
    /// cannot place. Their own nodes follow within moments, so restoring them cannot wait for a decision.
    pub(crate) fn renew(&mut self, cluster: &Cluster, promises: &Promises, outbox: &mut Outbox, now: &Now) {
        if self.is_active() && cluster.inventory.pause.all != PauseLevel::Everything && now.reached(self.next_renewal) {
            self.steer(cluster, promises, outbox, now);
        }
    }

    /// Nominates each pod to the node that was bought for it, once that has registered, until the promise lapses.
    pub(crate) fn steer(&mut self, cluster: &Cluster, promises: &Promises, outbox: &mut Outbox, now: &Now) {
        // Large pods go first, as they are the ones that find no other room.
        let mut pods: Vec<_> = cluster.inventory.pods.unbound().collect();
        pods.sort_by_cached_key(|pod| Reverse(size(pod)));
        self.next_renewal = now.time() + REST_PER_POD * pods.len() as u32;
        let destinations = destinations(&pods, promises, &cluster.snapshot);
        let nominated =
            |action: &Action| if let Action::Nominate { uid, .. } = action { Some(uid.clone()) } else { None };
        let under_way: HashSet<Name> = outbox.under_way().filter_map(nominated).collect();
        let mut previous = mem::take(&mut self.ours);
        for (pod, wanted) in pods.into_iter().zip(destinations) {
            let current = pod.nominated_node.as_ref();
            let fresh = |node: &Name| Nomination { node: node.clone(), next_try: now.time(), tries: 0 };
            let ours =
                previous.remove(&pod.uid).filter(|ours| current.or(wanted).is_none_or(|node| *node == ours.node));
            let Some(mut ours) = ours.or_else(|| wanted.filter(|_| current.is_none()).map(fresh)) else { continue };
            let to = wanted.filter(|node| **node == ours.node);
            let may_ask = !under_way.contains(&pod.uid) && (to.is_none() || ours.tries < MAX_TRIES);
            if to != current && may_ask && now.reached(ours.next_try) {
                let (uid, from, to) = (pod.uid.clone(), current.cloned(), to.cloned());
                outbox.send(Action::Nominate { pod: pod.key(), uid, from, to }, now);
                ours.tries += 1;
                ours.next_try = now.time() + RETRY_AFTER * ours.tries.min(MAX_TRIES);
            }
            self.ours.insert(pod.uid.clone(), ours);
        }
    }
}

/// The node that each pod was promised, unless that is ready and its room has gone. The scheduler holds room for a
/// nominated pod, so one too many would keep the others off.
fn destinations<'a>(pods: &[&Arc<Pod>], promises: &'a Promises, snapshot: &Snapshot) -> Vec<Option<&'a Name>> {
    let promised: HashMap<_, _> = promises.iter().flat_map(|it| it.pods.iter().map(move |uid| (uid, it))).collect();
    let mut rooms = HashMap::new();
    let destination = |pod: &&Arc<Pod>| {
        let promise = promised.get(&pod.uid)?;
        let node = promise.node.as_ref()?;
        if promise.ready_since.is_some() {
            let room = rooms.entry(node).or_insert_with(|| snapshot.node(node).map(|info| info.free())).as_mut();
            room.filter(|room| room.room_for(&pod.shape.requests) > 0)?.add_pods(&pod.shape.requests, -1);
        }
        Some(node)
    };
    pods.iter().map(destination).collect()
}
