use std::collections::BTreeMap;
use std::sync::Arc;

use core_types::{Name, Owner, Pod, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Now;
use crate::cluster::Pods;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Owed {
    owner: Arc<Owner>,
    /// How many pods the owner had before the evictions.
    replicas: u32,
    /// The evicted pods, each with the node where it had room.
    pods: Vec<(Arc<Pod>, Option<Name>)>,
    until: Timestamp,
}

/// Room held for evicted pods until their replacements appear, by the uid of their owner.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Reservations(BTreeMap<Name, Owed>);

fn is_running(pod: &Pod, pods: &Pods) -> bool {
    pods.get(&pod.key()).is_some_and(|known| known.uid == pod.uid && known.deleted.is_none())
}

impl Owed {
    fn missing(&self, pods: &Pods) -> usize {
        self.replicas.saturating_sub(pods.settled_replicas(&self.owner)) as usize
    }
}

impl Reservations {
    pub(super) fn add(&mut self, pod: &Arc<Pod>, room: Option<&Name>, until: Timestamp, pods: &Pods) {
        let Some(owner) = pod.owner.as_ref().filter(|_| !pod.belongs_to_node()) else { return };
        let fresh = || Owed { owner: owner.clone(), replicas: 0, pods: Vec::new(), until };
        let owed = self.0.entry(owner.uid.clone()).or_insert_with(fresh);
        owed.replicas = owed.replicas.max(pods.settled_replicas(owner));
        owed.until = owed.until.max(until);
        owed.pods.retain(|(known, _)| known.uid != pod.uid);
        owed.pods.push((pod.clone(), room.cloned()));
    }

    pub(super) fn expire(&mut self, pods: &Pods, now: &Now) {
        self.0.retain(|_, owed| {
            if owed.missing(pods) == 0 {
                owed.pods.retain(|(pod, _)| is_running(pod, pods));
            }
            !owed.pods.is_empty() && !now.reached(owed.until)
        });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The evicted pods that nothing stands for yet.
    pub(crate) fn unreplaced<'a>(&'a self, pods: &'a Pods) -> impl Iterator<Item = &'a (Arc<Pod>, Option<Name>)> {
        let gone = |(pod, _): &&(Arc<Pod>, _)| !is_running(pod, pods);
        self.0.values().flat_map(move |owed| owed.pods.iter().rev().filter(gone).take(owed.missing(pods)))
    }
}
