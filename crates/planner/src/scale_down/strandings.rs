//! Keeps drains from being undone over and over.
//!
//! The scheduler may place evicted pods worse than the plan did. A node is then bought for those left over, and the
//! same drain looks good again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use core_types::{Name, Owner, Pod, Timestamp};
use serde::{Deserialize, Serialize};

use crate::cluster::Pods;
use crate::removal::Removals;
use crate::{Increase, Now};

/// For how long after a drain a purchase is put down to it.
const AFTERMATH: Duration = Duration::from_mins(10);
/// How long a stranding is remembered: once the workload has changed size, and while it has not.
const SHORT_MEMORY: Duration = Duration::from_hours(1);
const LONG_MEMORY: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Workload {
    owner: Arc<Owner>,
    /// How many pods it had before any was evicted.
    replicas: u32,
    /// When it was last being drained, or was stranded.
    at: Timestamp,
    /// Whether it had been stranded before. Once may be bad luck.
    again: bool,
}

/// Workloads, by the uids of their owners.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Strandings {
    moved: BTreeMap<Name, Workload>,
    stranded: BTreeMap<Name, Workload>,
}

impl Strandings {
    /// Notes the workloads that are being drained, and forgets what is long past.
    pub(crate) fn watch(&mut self, removals: &Removals, pods: &Pods, now: &Now) {
        self.moved.retain(|_, moved| now.time() < moved.at + AFTERMATH);
        self.stranded.retain(|_, Workload { owner, replicas, at, .. }| {
            now.time() < *at + if pods.settled_replicas(owner) == *replicas { LONG_MEMORY } else { SHORT_MEMORY }
        });
        let moves = removals.nodes().flat_map(|doomed| &doomed.removal.moves);
        for owner in moves.filter_map(|(pod, _)| pods.get(pod)?.owner.as_ref()) {
            let (at, again) = (now.time(), false);
            let fresh = || Workload { owner: owner.clone(), replicas: pods.settled_replicas(owner), at, again };
            self.moved.entry(owner.uid.clone()).or_insert_with(fresh).at = at;
        }
    }

    /// A drained workload that needs a new node, although it has not grown, was stranded.
    pub(crate) fn note_purchase(&mut self, increase: &Increase, pods: &Pods, now: &Now) {
        for owner in increase.pods.iter().filter_map(|pod| pods.get(pod)?.owner.as_ref()) {
            if let Some(moved) = self.moved.remove(&owner.uid).filter(|it| pods.settled_replicas(owner) <= it.replicas)
            {
                // One drain may lead to several purchases, as when the first is refused.
                let earlier = self.stranded.get(&owner.uid).map(|stranded| stranded.at);
                if earlier.is_none_or(|at| now.time() >= at + AFTERMATH) {
                    let again = earlier.is_some();
                    self.stranded.insert(owner.uid.clone(), Workload { at: now.time(), again, ..moved });
                }
            }
        }
    }

    /// The owner of one of `pods` that is not to be moved again.
    pub(super) fn spared_among(&self, pods: &[Arc<Pod>]) -> Option<&Owner> {
        let owns = |owner: &Owner, pod: &Pod| pod.owner.as_ref().is_some_and(|it| it.uid == owner.uid);
        let spared = self.stranded.values().filter(|workload| workload.again);
        spared.map(|workload| &*workload.owner).find(|owner| pods.iter().any(|pod| owns(owner, pod)))
    }
}
