//! A pod's life, as the API server and its kubelet run it.

use std::sync::Arc;
use std::time::Duration;

use core_types::{Name, Phase, Pod, Scheduling, well_known};

use super::{Behaviour, Event, World};

/// How long a pod takes to stop, if its grace period allows that.
const STOP_TIME: Duration = Duration::from_secs(10);

impl World<'_> {
    /// Takes in a pod that was there before the simulation.
    pub(super) fn adopt_pod(&mut self, mut pod: Pod, workload: usize) {
        if pod.node.is_none() {
            pod.created = self.now;
        } else if pod.phase == Phase::Pending {
            self.agenda.add(self.now + self.scenario.pod_start_time, Event::PodStarted(Arc::new(pod.clone())));
        }
        self.store.add_pod(pod, workload);
    }

    pub(super) fn create_pod(&mut self, pod: Pod, workload: usize) {
        self.pods_created += 1;
        // An odd factor never repeats a value, and leaves names in no order, as random suffixes do.
        let uid = Name::from(format!("{:08x}", self.pods_created.wrapping_mul(0x9e37_79b1)));
        let name = match &pod.owner {
            Some(owner) if pod.name.is_empty() => format!("{}-{uid}", owner.name).into(),
            _ => pod.name.clone(),
        };
        let pod = Pod { name, uid, created: self.now, scheduling: Scheduling::Unprocessed, ..pod };
        self.store.add_pod(pod, workload);
    }

    pub(super) fn bind_pod(&mut self, pod: &Arc<Pod>, node: Name) {
        self.note_wait(pod);
        self.store.edit_pod(pod, |pod| {
            (pod.node, pod.nominated_node, pod.scheduling) = (Some(node), None, Scheduling::Other);
        });
        self.agenda.add(self.now + self.scenario.pod_start_time, Event::PodStarted(pod.clone()));
    }

    fn note_wait(&mut self, pod: &Pod) {
        if !pod.belongs_to_node() {
            self.tally.waits.push(self.now.since(pod.created));
        }
    }

    /// The stored version of `pod` and its workload, if a kubelet is looking after it.
    fn tended(&self, pod: &Pod) -> Option<(Arc<Pod>, usize)> {
        let (stored, workload) = self.store.pod(&pod.key(), &pod.uid)?;
        stored.node.as_ref().filter(|node| !self.down.contains(*node)).map(|_| (stored.clone(), workload))
    }

    pub(super) fn start_pod(&mut self, pod: &Pod) {
        let Some((pod, workload)) = self.tended(pod).filter(|(pod, _)| pod.deleted.is_none()) else { return };
        self.store.edit_pod(&pod, |pod| (pod.phase, pod.ready) = (Phase::Running, true));
        if let Behaviour::Job { run_time: Some(run_time), .. } = self.workloads[workload].behaviour {
            self.agenda.add(self.now + run_time, Event::PodSucceeded(pod));
        }
    }

    pub(super) fn complete_pod(&mut self, pod: &Pod) {
        let Some((pod, workload)) = self.tended(pod).filter(|(pod, _)| pod.deleted.is_none()) else { return };
        if let Behaviour::Job { left, .. } = &mut self.workloads[workload].behaviour {
            *left = left.saturating_sub(1);
        }
        self.store.remove_pod(&pod);
    }

    /// Begins a graceful deletion, with the pod's own grace period unless one is given.
    pub(super) fn delete_pod(&mut self, pod: &Arc<Pod>, grace_period: Option<Duration>) {
        if pod.node.is_none() {
            self.note_wait(pod);
            self.store.remove_pod(pod);
        } else if pod.deleted.is_none() {
            let grace_period =
                grace_period.or(pod.shape.eviction.grace_period).unwrap_or(well_known::DEFAULT_GRACE_PERIOD);
            let deadline = self.now + grace_period;
            self.store.edit_pod(pod, |pod| pod.deleted = Some(deadline));
            self.agenda.add(deadline.min(self.now + STOP_TIME), Event::PodExited(pod.clone()));
        }
    }

    pub(super) fn reap_pod(&mut self, pod: &Pod) {
        if let Some((pod, _)) = self.tended(pod) {
            self.store.remove_pod(&pod);
        }
    }
}
