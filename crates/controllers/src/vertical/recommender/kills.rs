//! Kills are noted as the watches report them, since their pod may be gone by the next pass.

use std::collections::VecDeque;

use core_types::{Name, Quantity};
use k8s_objects::{ObjectMeta, record};
use vpa_priority::{Namespace, Pod, WorkloadRef};
use vpa_recommender::Kill;

/// Only a standby, which takes none, comes near this.
const MAX_KILLS: usize = 100_000;
const MAX_DEPARTED: usize = 4096;

record! {
    /// A kubelet's `Evicted` event.
    pub(in crate::vertical) struct Eviction {
        metadata: ObjectMeta,
        involved_object: Involved,
    }

    pub(in crate::vertical) struct Involved {
        name: Name,
    }
}

#[derive(Clone)]
pub(super) struct Victim {
    pub(super) namespace: Name,
    pub(super) name: Name,
    pub(super) workload: WorkloadRef,
}

impl Victim {
    fn new(namespace: &Name, objects: &Namespace, pod: &Pod) -> Option<Self> {
        let workload = objects.workload_of(pod.owner.as_ref()?, &pod.labels)?.clone();
        Some(Self { namespace: namespace.clone(), name: pod.name.clone(), workload })
    }
}

#[derive(Default)]
pub(in crate::vertical) struct Kills {
    waiting: VecDeque<(Victim, Kill)>,
    /// An event can arrive after its pod has gone.
    departed: VecDeque<Victim>,
}

impl Kills {
    /// Call this while `objects` still holds the pod's earlier state.
    pub(in crate::vertical) fn pod_changing(
        &mut self,
        namespace: &Name,
        objects: &Namespace,
        name: &str,
        new: Option<&Pod>,
    ) {
        let (old, victim) = (objects.pod(name), |pod| Victim::new(namespace, objects, pod));
        if let Some(new) = new {
            for noted in Kill::between(old, new).filter_map(|kill| Some((victim(new)?, kill))) {
                push(&mut self.waiting, noted, MAX_KILLS);
            }
        } else if let Some(departed) = old.and_then(victim) {
            push(&mut self.departed, departed, MAX_DEPARTED);
        }
    }

    pub(in crate::vertical) fn pod_evicted(&mut self, namespace: &Name, objects: &Namespace, event: &Eviction) {
        let name = &event.involved_object.name;
        let departed = || self.departed.iter().rfind(|pod| pod.name == *name && pod.namespace == *namespace).cloned();
        let Some(victim) = objects.pod(name).and_then(|pod| Victim::new(namespace, objects, pod)).or_else(departed)
        else {
            return;
        };
        let list = |key| event.metadata.annotations.get(key).into_iter().flat_map(|list| list.split(','));
        let offenders = list("offending_containers").zip(list("offending_containers_usage"));
        // Kubelets name the starved resource once, however many containers offend.
        for ((container, usage), starved) in offenders.zip(list("starved_resource").cycle()) {
            if let ("memory", Ok(usage)) = (starved, usage.parse::<Quantity>())
                && objects.pod(name).is_none_or(|pod| pod.shape.container(container).is_some())
            {
                let at = event.metadata.creation_timestamp;
                let kill = Kill { container: container.into(), at, base: usage.units(), ran_for: None };
                push(&mut self.waiting, (victim.clone(), kill), MAX_KILLS);
            }
        }
    }

    pub(super) fn take(&mut self) -> VecDeque<(Victim, Kill)> {
        std::mem::take(&mut self.waiting)
    }
}

fn push<T>(queue: &mut VecDeque<T>, item: T, most: usize) {
    if queue.len() >= most {
        queue.pop_front();
    }
    queue.push_back(item);
}
