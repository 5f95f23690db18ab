//! The evictions of one removal: which pods, in what order, and for how long.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use core_types::{Name, NamespacedName, Pod, Timestamp, well_known};
use serde::{Deserialize, Serialize};

use super::Scene;
use crate::outbox::Outbox;
use crate::{Abandonment, Action, Cluster, Notice, Now, RemovalSettings};

const RETRY_AFTER: Duration = Duration::from_secs(10);
/// Allowed on top of a pod's grace period for it to go.
const EXIT_MARGIN: Duration = Duration::from_secs(30);

impl RemovalSettings {
    /// The stage in which a pod is evicted, by its lowest priority, and the cap on its grace period.
    fn stage(&self, pod: &Pod) -> (i32, Duration) {
        let below = self.priority_stages.range(..=pod.shape.priority.unwrap_or(0)).next_back();
        below
            .or(self.priority_stages.first_key_value())
            .map_or((0, self.max_grace_period), |(stage, cap)| (*stage, *cap))
    }

    fn grace_period(&self, pod: &Pod) -> Duration {
        let own = pod.shape.eviction.grace_period.unwrap_or(well_known::DEFAULT_GRACE_PERIOD);
        let (_, cap) = self.stage(pod);
        if cap.is_zero() { own } else { own.min(cap) }
    }

    /// How long an evicted pod is waited for.
    pub(super) fn exit_time(&self, pod: &Pod) -> Duration {
        self.grace_period(pod).max(self.stage(pod).1).saturating_add(EXIT_MARGIN)
    }
}

/// Whether something is left to stop the pod. It then gets its whole exit time, by our own clock: its deletion
/// timestamp is the API server's, and would cut that short if ours ran ahead.
pub(super) fn has_kubelet(pod: &Pod, cluster: &Cluster) -> bool {
    pod.node.as_ref().and_then(|node| cluster.node(node)).is_some_and(|node| node.conditions.ready)
}

/// A pod that is still on a node which is being removed.
pub(super) struct Remaining {
    pub(super) pod: Arc<Pod>,
    /// Whether the node stays unless it goes. Otherwise it is asked once, and not waited for.
    pub(super) required: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Progress {
    Asked,
    Refused { at: Timestamp, error: String },
    Leaving { since: Timestamp },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Victim {
    pod: NamespacedName,
    required: bool,
    first_asked: Timestamp,
    exit_time: Duration,
    progress: Progress,
}

/// By the pods' uids.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Evictions {
    victims: BTreeMap<Name, Victim>,
    begun: bool,
    /// When an eviction was last accepted. Pods that wait their turn under one budget count their time from then.
    last_accepted: Timestamp,
}

impl Evictions {
    pub(super) fn have_begun(&self) -> bool {
        self.begun
    }

    /// The evictions to ask for now, given the pods that are left: those of the lowest stage that has any.
    pub(super) fn due<'r>(&mut self, remaining: &'r [Remaining], scene: Scene<'_>) -> Vec<(&'r Arc<Pod>, Action)> {
        let (settings, now) = (&scene.settings.removal, scene.now.time());
        self.victims.retain(|uid, _| remaining.iter().any(|left| left.pod.uid == *uid));
        let required = remaining.iter().filter(|left| left.required);
        let stage = required.map(|left| settings.stage(&left.pod).0).min().unwrap_or(i32::MAX);
        let mut due = Vec::new();
        for Remaining { pod, required } in remaining.iter().filter(|left| settings.stage(&left.pod).0 <= stage) {
            let is_known = self.victims.contains_key(&pod.uid);
            let victim = self.victims.entry(pod.uid.clone()).or_insert_with(|| Victim {
                pod: pod.key(),
                required: *required,
                first_asked: now,
                exit_time: settings.exit_time(pod),
                progress: Progress::Asked,
            });
            match victim.progress {
                Progress::Leaving { .. } => {}
                _ if pod.deleted.is_some() => victim.progress = Progress::Leaving { since: now },
                _ if is_known && !required => {}
                _ => {
                    victim.progress = Progress::Asked;
                    let grace_period = settings.grace_period(pod);
                    due.push((pod, Action::Evict { pod: pod.key(), uid: pod.uid.clone(), grace_period }));
                }
            }
        }
        self.begun |= !due.is_empty();
        due
    }

    pub(super) fn record(&mut self, uid: &Name, error: Option<String>, now: &Now) {
        if let Some(victim) = self.victims.get_mut(uid) {
            let at = now.time();
            if error.is_none() {
                self.last_accepted = at;
            }
            victim.progress = error.map_or(Progress::Leaving { since: at }, |error| Progress::Refused { at, error });
        }
    }

    /// Whether it is time for another look at the node: its pods seem to be gone, or a refused one is due a retry.
    pub(super) fn need_review(&self, scene: Scene<'_>, outbox: &mut Outbox) -> Result<bool, Abandonment> {
        let Scene { cluster, settings, now, .. } = scene;
        let (mut all_gone, mut retry) = (true, false);
        for (uid, victim) in self.victims.iter().filter(|(_, victim)| victim.required) {
            let pod = cluster.pod(&victim.pod).filter(|pod| pod.uid == *uid);
            all_gone &= pod.is_none_or(|pod| {
                !has_kubelet(pod, cluster)
                    && pod.long_terminating_from().is_some_and(|from| now.reached(now.time_of(from)))
            });
            match &victim.progress {
                Progress::Refused { at, error }
                    if *at + RETRY_AFTER
                        > victim.first_asked.max(self.last_accepted) + settings.removal.max_eviction_time =>
                {
                    let (pod, uid) = (victim.pod.clone(), uid.clone());
                    outbox.tell(Notice::Evicted { pod: pod.clone(), uid, error: Some(error.clone()) });
                    return Err(Abandonment::Eviction(pod, error.clone()));
                }
                Progress::Refused { at, .. } => retry |= now.reached(*at + RETRY_AFTER),
                Progress::Leaving { since } => retry |= now.reached(*since + victim.exit_time),
                Progress::Asked => {}
            }
        }
        Ok(all_gone || retry)
    }

    /// A pod that the latest look found still there, although its time is up.
    pub(super) fn lingering(&self, now: &Now) -> Option<&NamespacedName> {
        let is_late = |victim: &&Victim| matches!(victim.progress, Progress::Leaving { since } if now.time() >= since + victim.exit_time);
        self.victims.values().filter(|victim| victim.required).find(is_late).map(|victim| &victim.pod)
    }
}
