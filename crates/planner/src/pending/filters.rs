use std::sync::Arc;
use std::time::Duration;

use core_types::{Name, Pod, ProcessorError, well_known};

use crate::{Now, Obstacle, PodSettings, Unhelped};

/// GPU nodes are dear, so pods that need them are given time to be bought for together.
const GPU_GATHERING: Duration = Duration::from_secs(30);

/// The pods that fit no node, existing or upcoming.
#[derive(Debug, Default)]
pub struct PodList {
    pub(crate) pods: Vec<Arc<Pod>>,
    pub(crate) unhelped: Vec<Unhelped>,
}

impl PodList {
    /// The pods that new nodes would be bought for.
    pub fn pods(&self) -> &[Arc<Pod>] {
        &self.pods
    }

    /// Takes out each pod that `obstacle` gives a reason for.
    pub fn leave_out(&mut self, mut obstacle: impl FnMut(&Pod) -> Option<Obstacle>) {
        self.pods.retain(|pod| {
            let Some(obstacle) = obstacle(pod) else { return true };
            match self.unhelped.last_mut() {
                Some(last) if last.obstacle == obstacle => last.pods.push(pod.key()),
                _ => self.unhelped.push(Unhelped { pods: vec![pod.key()], obstacle }),
            }
            false
        });
    }

    /// Takes out the pods that `waits` picks, as ones that a later decision may help.
    pub fn defer(&mut self, why: impl Into<Name>, mut waits: impl FnMut(&Pod) -> bool) {
        let obstacle = Obstacle::Deferred(why.into());
        self.leave_out(|pod| waits(pod).then(|| obstacle.clone()));
    }
}

/// Changes which pods new nodes are bought for. If one fails, nothing is bought for any pod in that decision.
pub trait PodListProcessor: Send {
    /// Made-up pods to find room for as well, such as spare capacity. Their names and uids must be unique and stable.
    fn extra_pods(&mut self, _now: &Now) -> Result<Vec<Pod>, ProcessorError> {
        Ok(Vec::new())
    }

    /// Leaves out the pods that are to get no node now.
    fn filter(&mut self, _pods: &mut PodList, _now: &Now) -> Result<(), ProcessorError> {
        Ok(())
    }
}

pub(crate) fn built_in(settings: &PodSettings) -> Vec<Box<dyn PodListProcessor>> {
    let mut processors: Vec<Box<dyn PodListProcessor>> =
        vec![Box::new(DaemonSetPods), Box::new(YoungPods(settings.scale_up_delay))];
    if settings.bypassed_schedulers.is_empty() {
        processors.push(Box::new(YoungGpuPods));
    }
    processors
}

struct DaemonSetPods;

impl PodListProcessor for DaemonSetPods {
    fn filter(&mut self, pods: &mut PodList, _: &Now) -> Result<(), ProcessorError> {
        let obstacle = Obstacle::Ignored("it belongs to a DaemonSet, and so to its one node".into());
        pods.leave_out(|pod| pod.shape.daemon_set.then(|| obstacle.clone()));
        Ok(())
    }
}

struct YoungPods(Duration);

impl PodListProcessor for YoungPods {
    fn filter(&mut self, pods: &mut PodList, now: &Now) -> Result<(), ProcessorError> {
        pods.defer("it is younger than its scale-up delay", |pod| {
            let delay = pod.shape.scale_up_delay.unwrap_or_default().max(self.0);
            // Without a delay, a clock that lags behind the API server's must not hold the pod back.
            !delay.is_zero() && !now.waited(now.time_of(pod.created) + delay)
        });
        Ok(())
    }
}

struct YoungGpuPods;

impl PodListProcessor for YoungGpuPods {
    fn filter(&mut self, pods: &mut PodList, now: &Now) -> Result<(), ProcessorError> {
        let wants_gpu = |pod: &Pod| {
            pod.shape.requests.others().iter().any(|(name, _)| well_known::GPU_RESOURCES.contains(&name.as_str()))
        };
        let oldest = pods.pods().iter().filter(|pod| wants_gpu(pod)).map(|pod| pod.created).min();
        if oldest.is_some_and(|created| !now.waited(now.time_of(created) + GPU_GATHERING)) {
            pods.defer("pods that need GPUs wait 30s for others, to share nodes", wants_gpu);
        }
        Ok(())
    }
}
