//! The histories of all workloads.

use std::collections::BTreeMap;
use std::time::Duration;

use core_types::{Name, Timestamp};
use hashbrown::HashMap;
use vpa_priority::{Namespace, Resource, Vpa, WorkloadRef};

use crate::history::{History, MAX_AMOUNT};
use crate::{Checkpoint, CheckpointError, CheckpointSpec, Kill, RecommenderSettings};

/// How long the history of a workload without a VPA outlives its last sample.
const UNCLAIMED_LIFE: Duration = Duration::from_hours(1);
/// A sample from a node whose clock is further ahead would make all others weightless.
const MAX_SKEW: Duration = Duration::from_hours(60 * 24);

/// By container name.
pub(crate) type Histories = BTreeMap<Name, Box<History>>;

/// The pod that a sample or a kill comes from.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// Its namespace.
    pub namespace: &'a Name,
    /// Its topmost controller.
    pub workload: &'a WorkloadRef,
    /// Its name.
    pub pod: &'a Name,
}

/// One measurement of one container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    /// CPU or memory.
    pub resource: Resource,
    /// Millicores or bytes.
    pub amount: i64,
    /// When it was measured.
    pub at: Timestamp,
}

/// Keeps usage by workload and container name, so that it outlasts pods, rollouts and any trouble with a VPA.
#[derive(Debug, Default)]
pub struct Recommender {
    pub(crate) settings: RecommenderSettings,
    namespaces: HashMap<Name, HashMap<WorkloadRef, Histories>>,
}

impl Recommender {
    /// A recommender that knows nothing yet.
    pub fn new(mut settings: RecommenderSettings) -> Self {
        settings.memory_interval = settings.memory_interval.max(Duration::from_secs(1));
        Self { settings, namespaces: HashMap::new() }
    }

    /// Whether this workload's usage is wanted.
    pub fn tracks(&self, namespace: &Namespace, workload: &WorkloadRef) -> bool {
        !self.settings.memory_saver || namespace.is_targeted(workload)
    }

    /// Adds a sample, and says whether it counted. Negative ones do not, nor those out of order for their pod.
    pub fn add_sample(&mut self, source: Source<'_>, container: &Name, sample: &Sample, now: Timestamp) -> bool {
        let (amount, at) = (sample.amount.min(MAX_AMOUNT), sample.at);
        let added = self.change(source, container, at, now, |history, settings| {
            let added = match sample.resource {
                Resource::Cpu if amount >= 0 => history.add_cpu(source.pod, amount, at),
                Resource::Memory if amount >= 0 => history.add_memory(source.pod, amount, at, settings),
                _ => false,
            };
            added.then_some(())
        });
        added.is_some()
    }

    /// Adds a kill, and returns the bytes that it counts as, unless it is too old to matter.
    pub fn add_kill(&mut self, source: Source<'_>, kill: &Kill, now: Timestamp) -> Option<i64> {
        self.change(source, &kill.container, kill.at, now, |history, settings| {
            history.add_kill(source.pod, kill.base, kill.at, kill.ran_for, settings)
        })
    }

    fn change<T>(
        &mut self,
        source: Source<'_>,
        container: &Name,
        at: Timestamp,
        now: Timestamp,
        change: impl FnOnce(&mut History, &RecommenderSettings) -> Option<T>,
    ) -> Option<T> {
        if at.since(now) > MAX_SKEW {
            return None;
        }
        let history = history(&mut self.namespaces, source.namespace, source.workload, container, &self.settings);
        let changed = change(history, &self.settings)?;
        history.lately.touched = now;
        history.revision += 1;
        Some(changed)
    }

    /// Takes in one of a VPA's checkpoints.
    pub fn restore(&mut self, vpa: &Vpa, checkpoint: &Checkpoint, now: Timestamp) -> Result<(), CheckpointError> {
        let container = &checkpoint.spec.container_name;
        let published = vpa.status.recommendation.as_ref().and_then(|it| it.container(container));
        let memory = published.and_then(|it| it.uncapped_target.amount(&Resource::Memory));
        let restored = checkpoint.load(memory, &self.settings, now)?;
        if let Some(target) = &vpa.spec.target {
            history(&mut self.namespaces, &vpa.name.namespace, target, container, &self.settings)
                .absorb(restored, &self.settings);
        }
        Ok(())
    }

    /// Each of a VPA's containers that has a history, with a number that changes whenever that does.
    pub fn revisions(&self, vpa: &Vpa) -> impl Iterator<Item = (&Name, u64)> {
        self.histories(vpa).into_iter().flatten().map(|(container, history)| (container, history.revision))
    }

    /// The checkpoint of one of a VPA's containers.
    pub fn checkpoint(&self, vpa: &Vpa, container: &Name, now: Timestamp) -> Option<Checkpoint> {
        let spec = CheckpointSpec { vpa_object_name: vpa.name.name.clone(), container_name: container.clone() };
        Some(Checkpoint::save(self.histories(vpa)?.get(container)?, &vpa.name.namespace, spec, now))
    }

    /// Forgets pods that are gone, whose usage stays in their workload's history, and histories that nothing feeds.
    /// Notes the shape of each VPA's newest pod.
    pub fn sweep<'a>(&mut self, namespace: impl Fn(&str) -> Option<&'a Namespace>, now: Timestamp) {
        let claimed_life = self.settings.memory_interval.saturating_mul(self.settings.memory_interval_count);
        self.namespaces.retain(|name, workloads| {
            let namespace = namespace(name);
            workloads.retain(|workload, histories| {
                let claimed = namespace.filter(|it| it.is_targeted(workload));
                let life = if claimed.is_some() { claimed_life } else { UNCLAIMED_LIFE };
                let newest = claimed.and_then(|it| it.pods_of(workload).into_iter().max_by_key(|pod| pod.created));
                histories.retain(|_, history| {
                    if let Some(newest) = newest {
                        history.shape = Some(newest.shape.clone());
                    }
                    history.pods.retain(|pod, _| namespace.is_some_and(|namespace| namespace.pod(pod).is_some()));
                    if history.pods.capacity() > 4 * history.pods.len() {
                        history.pods.shrink_to_fit();
                    }
                    now.since(history.lately.touched) < life
                });
                !histories.is_empty()
            });
            !workloads.is_empty()
        });
    }

    /// How many container histories it holds.
    pub fn history_count(&self) -> usize {
        self.namespaces.values().flat_map(HashMap::values).map(BTreeMap::len).sum()
    }

    pub(crate) fn histories(&self, vpa: &Vpa) -> Option<&Histories> {
        self.namespaces.get(&vpa.name.namespace)?.get(vpa.spec.target.as_ref()?)
    }
}

fn history<'a>(
    namespaces: &'a mut HashMap<Name, HashMap<WorkloadRef, Histories>>,
    namespace: &Name,
    workload: &WorkloadRef,
    container: &Name,
    settings: &RecommenderSettings,
) -> &'a mut History {
    let histories = namespaces.entry_ref(namespace).or_default().entry_ref(workload).or_default();
    histories.entry(container.clone()).or_insert_with(|| Box::new(History::new(settings)))
}
