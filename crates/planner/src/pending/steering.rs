use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use core_types::{Name, Timestamp};
use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::promises::{Promise, Promises};
use crate::cluster::Pods;
use crate::outbox::Outbox;
use crate::{Action, Now};

/// The scheduler clears a nomination each time it fails to place the pod, which it tries whenever a node joins.
const RETRY_AFTER: Duration = Duration::from_millis(200);
/// A scheduler that keeps clearing a nomination is not argued with.
const MAX_TRIES: u32 = 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Nomination {
    node: Name,
    next_try: Timestamp,
    tries: u32,
}

/// The nominations that are ours, by the uid of the pod.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Steering(BTreeMap<Name, Nomination>);

impl Steering {
    /// Nominates each pod to the node that was bought for it, once that has registered, until the promise lapses.
    pub(crate) fn steer(&mut self, pods: &Pods, promises: &Promises, outbox: &mut Outbox, now: &Now) {
        let hosts = promises.iter().filter_map(|promise| Some((promise.node.as_ref()?, &promise.pods)));
        let wanted: HashMap<&Name, &Name> =
            hosts.flat_map(|(node, uids)| uids.iter().map(move |uid| (uid, node))).collect();
        let nominated =
            |action: &Action| if let Action::Nominate { uid, .. } = action { Some(uid.clone()) } else { None };
        let under_way: HashSet<Name> = outbox.under_way().filter_map(nominated).collect();
        // If the scheduler turns a pod away from a ready node, the room has gone, and the pod needs another.
        let is_judged = |promise: &&Promise| promise.ready_since.is_some_and(|since| now.time() > since);
        let judged: HashSet<&Name> = promises.iter().filter(is_judged).flat_map(|promise| &promise.node).collect();
        let mut previous = mem::take(&mut self.0);
        for pod in pods.unbound() {
            let (wanted, current) = (wanted.get(&pod.uid).copied(), pod.nominated_node.as_ref());
            let fresh = |node: &Name| Nomination { node: node.clone(), next_try: now.time(), tries: 0 };
            let ours =
                previous.remove(&pod.uid).filter(|ours| current.or(wanted).is_none_or(|node| *node == ours.node));
            let Some(mut ours) = ours.or_else(|| wanted.filter(|_| current.is_none()).map(fresh)) else { continue };
            let to = wanted.filter(|node| **node == ours.node);
            let is_worth_it = ours.tries < MAX_TRIES && !judged.contains(&ours.node);
            let may_ask = !under_way.contains(&pod.uid) && (to.is_none() || is_worth_it);
            if to != current && may_ask && now.reached(ours.next_try) {
                let (uid, from, to) = (pod.uid.clone(), current.cloned(), to.cloned());
                outbox.send(Action::Nominate { pod: pod.key(), uid, from, to }, now);
                ours.tries += 1;
                ours.next_try = now.time() + RETRY_AFTER * ours.tries.min(MAX_TRIES);
            }
            self.0.insert(pod.uid.clone(), ours);
        }
    }
}
