//! Which pods to evict or resize now, and in what order.

mod backoff;
mod budget;
mod candidate;
mod plan;
mod rate;

use std::sync::Arc;
use std::time::Duration;

use core_types::{Name, NamespacedName, Phase, Timestamp};
use hashbrown::{HashMap, HashSet};

use self::backoff::Backoff;
use self::budget::Budget;
use self::candidate::{Candidate, Sizer};
pub use self::plan::{Action, Hold, Outcome, Plan, Update};
use self::rate::Bucket;
use crate::{Namespace, NodeSizes, Pod, PriorityProcessor, Sizing, Vpa, WorkloadRef};

/// When pods are updated, and how many at once.
#[derive(Clone, Debug, PartialEq)]
pub struct UpdaterSettings {
    /// The smallest [`resource_diff`](crate::PodPriority::resource_diff) for which a pod within its bounds is updated.
    pub update_threshold: f64,
    /// How long a pod within its bounds runs before it may be disrupted.
    pub lifetime_threshold: Duration,
    /// A container killed for memory within this time of starting gets its pod updated at once.
    pub quick_oom_threshold: Duration,
    /// An owner with fewer live pods has none disrupted, unless its VPA says otherwise.
    pub min_replicas: u32,
    /// The share of an owner's pods that may be down at once.
    pub eviction_tolerance: f64,
    /// Evictions a second, and as many resizes that restart a container; 0 or less for no limit.
    pub rate_limit: f64,
    /// How many of each may go at once.
    pub rate_burst: u32,
}

impl Default for UpdaterSettings {
    fn default() -> Self {
        Self {
            update_threshold: 0.1,
            lifetime_threshold: Duration::from_hours(12),
            quick_oom_threshold: Duration::from_mins(10),
            min_replicas: 2,
            eviction_tolerance: 0.5,
            rate_limit: 1.0,
            rate_burst: 10,
        }
    }
}

/// What a plan is made from.
#[derive(Clone, Copy, Debug)]
pub struct Observed<'a> {
    /// The VPA's namespace.
    pub namespace: &'a Namespace,
    /// The cluster's largest nodes.
    pub nodes: &'a NodeSizes,
    /// Whether the webhook is there to size replacements.
    pub webhook_is_alive: bool,
    /// The time.
    pub now: Timestamp,
}

/// Chooses pods to update, within the disruption limits.
///
/// Each pass starts with [`begin_pass`](Self::begin_pass). Then, for each VPA: [`plan`](Self::plan), carry out the
/// first few updates, [`record`](Self::record) how each went, and plan again until nothing is left. Carry out no plan
/// after recording an update of another.
pub struct Updater {
    settings: UpdaterSettings,
    processor: Arc<dyn PriorityProcessor>,
    evictions: Bucket,
    restarts: Bucket,
    memories: HashMap<NamespacedName, Memory>,
}

/// What is remembered of one VPA.
#[derive(Default)]
struct Memory {
    pods: HashMap<PodId, PodMemory>,
    backoff: Backoff,
    /// By direct owner, in this pass.
    disruptions: HashMap<Arc<WorkloadRef>, u32>,
    planned_in_pass: bool,
}

/// A name and a uid.
type PodId = (Name, Name);

fn id(pod: &Pod) -> PodId {
    (pod.name.clone(), pod.uid.clone())
}

#[derive(Clone, Default)]
struct PodMemory {
    /// The watch may not show it yet.
    evicted: bool,
    resizing_since: Option<Timestamp>,
    /// What the API server said that the node cannot hold.
    infeasible: Option<Arc<Sizing>>,
    in_pass: Attempt,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Attempt {
    #[default]
    None,
    ResizeRefused,
    Finished,
    Restarted,
}

impl Updater {
    /// An updater that remembers nothing yet.
    pub fn new(settings: UpdaterSettings, processor: Arc<dyn PriorityProcessor>) -> Self {
        let bucket = Bucket::new(settings.rate_limit, settings.rate_burst);
        Self { settings, processor, evictions: bucket, restarts: bucket, memories: HashMap::new() }
    }

    /// Renews each owner's allowance, lets refused updates be tried again, and forgets VPAs that are gone.
    pub fn begin_pass(&mut self, now: Timestamp) {
        self.memories.retain(|_, memory| {
            memory.disruptions.clear();
            memory.pods.values_mut().for_each(|pod| pod.in_pass = Attempt::None);
            std::mem::take(&mut memory.planned_in_pass) || memory.backoff.is_in_force(now)
        });
    }

    /// What to do for a VPA's pods now; nothing if it is not the one that updates its target.
    pub fn plan(&mut self, vpa: &Vpa, observed: Observed<'_>) -> Option<Plan> {
        let Observed { namespace, now, .. } = observed;
        let target = vpa.spec.target.as_ref()?;
        namespace.updating_vpa(target).filter(|winner| winner.name == vpa.name)?;
        let pods = namespace.pods_of(target);
        let mut sizer = Sizer::new(vpa, namespace.admitting_vpa(target)?, observed);

        let memory = self.memories.entry(vpa.name.clone()).or_default();
        memory.planned_in_pass = true;
        memory.forget_all_but(&pods);
        let backed_off = memory.backoff.judge_newcomers(&pods, now, |pod| sizer.replacement_differs(pod));
        let mut plan = Plan { backed_off, ..Plan::default() };

        let min_replicas = vpa.spec.update_policy.as_ref().and_then(|policy| policy.min_replicas);
        let min_replicas = min_replicas.map_or(self.settings.min_replicas, i32::unsigned_abs);
        let (mut budgets, mut candidates) = (Vec::new(), Vec::new());
        let live: Vec<_> = pods.iter().copied().filter(|pod| pod.is_live()).collect();
        for siblings in live.chunk_by(|a, b| a.owner == b.owner) {
            let Some(owner) = &siblings[0].owner else { continue };
            let mut budget = Budget::new(namespace.workload(owner), siblings.len(), &self.settings, min_replicas);
            budget.spend(memory.disruptions.get(owner).copied().unwrap_or(0));
            for &pod in siblings {
                let sizing = sizer.sizing(pod);
                let remembered = memory.look_at(pod, now);
                budget.count(pod.phase, remembered.evicted, remembered.in_pass == Attempt::Restarted);
                let priority = self.processor.update_priority(pod, vpa, &sizing.recommendation);
                let candidate = Candidate::new(pod, vpa, sizing, priority, remembered, &self.settings, now);
                candidates.extend(candidate.map(|candidate| (candidate, budgets.len())));
            }
            budgets.push(budget);
        }
        plan.pods = live.len();
        candidates.sort_by(|(a, _), (b, _)| a.priority.urgency(&b.priority).then_with(|| a.pod.name.cmp(&b.pod.name)));

        self.evictions.refill(now);
        self.restarts.refill(now);
        let (mut evictions, mut restarts) = (self.evictions, self.restarts);
        let mut probes = memory.backoff.evictions_allowed(now);
        for (candidate, budget) in candidates {
            let pod = candidate.pod;
            let verdict = candidate.action(observed, &mut sizer).and_then(|action| {
                let bucket = match action {
                    Action::Resize { restarts: false } => return Ok(action),
                    Action::Resize { restarts: true } => &mut restarts,
                    Action::Evict if probes == 0 => return Err(Hold::BackedOff),
                    Action::Evict => &mut evictions,
                };

                budgets[budget].check(pod.phase, candidate.is_starved)?;
                bucket.take().map_err(Hold::RateLimit)?;
                budgets[budget].disrupt(pod.phase);
                probes -= usize::from(action == Action::Evict);
                Ok(action)
            });
            match verdict {
                Ok(action) => plan.updates.push(candidate.into_update(action)),
                Err(hold) => plan.held.push((pod.name.clone(), hold)),
            }
        }
        if plan.updates.iter().any(|update| update.action == Action::Evict) {
            memory.backoff.expect_evictions(&pods, now);
        }
        Some(plan)
    }

    /// Notes how an update of a VPA's plan went.
    pub fn record(&mut self, vpa: &NamespacedName, update: &Update, outcome: Outcome) {
        let memory = self.memories.entry(vpa.clone()).or_default();
        let pod = memory.pods.entry(id(&update.pod)).or_default();
        let may_have_happened = matches!(outcome, Outcome::Done | Outcome::Unknown);
        pod.in_pass = Attempt::Finished;
        match (update.action, outcome) {
            (Action::Evict, Outcome::Done) => {
                pod.evicted = true;
                memory.backoff.evicted(&update.pod);
            }
            (Action::Evict, Outcome::Refused | Outcome::Infeasible) => {}
            (Action::Evict, Outcome::Unknown) => pod.in_pass = Attempt::Restarted,
            (Action::Resize { restarts }, Outcome::Done | Outcome::Unknown) => {
                (pod.infeasible, pod.resizing_since) = (None, None);
                pod.in_pass = if restarts { Attempt::Restarted } else { Attempt::Finished };
            }
            (Action::Resize { .. }, Outcome::Refused) => pod.in_pass = Attempt::ResizeRefused,
            (Action::Resize { .. }, Outcome::Infeasible) => {
                pod.in_pass = Attempt::ResizeRefused;
                pod.infeasible = Some(update.sizing.clone());
            }
        }
        let bucket = match update.action {
            Action::Evict if may_have_happened => &mut self.evictions,
            Action::Resize { restarts: true } if may_have_happened => &mut self.restarts,
            Action::Evict | Action::Resize { .. } => return,
        };
        bucket.take().ok();
        if let Some(owner) = update.pod.owner.clone().filter(|_| update.pod.phase != Phase::Pending) {
            *memory.disruptions.entry(owner).or_default() += 1;
        }
    }
}

impl Memory {
    fn forget_all_but(&mut self, pods: &[&Pod]) {
        if !self.pods.is_empty() {
            let present: HashSet<_> = pods.iter().map(|pod| (&pod.name, &pod.uid)).collect();
            self.pods.retain(|(name, uid), _| present.contains(&(name, uid)));
        }
    }

    /// What is remembered of a pod, after starting or clearing its resize timer.
    fn look_at(&mut self, pod: &Pod, now: Timestamp) -> PodMemory {
        if pod.resize.is_some() || pod.shape.containers.iter().any(|container| container.status.is_some()) {
            self.pods.entry(id(pod)).or_default().resizing_since.get_or_insert(now);
        } else if self.pods.is_empty() {
            return PodMemory::default();
        } else if let Some(remembered) = self.pods.get_mut(&id(pod)) {
            remembered.resizing_since = None;
        }
        self.pods.get(&id(pod)).cloned().unwrap_or_default()
    }
}
