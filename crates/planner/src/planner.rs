use std::sync::Arc;
use std::time::Duration;

use core_types::{Cloud, Pod, Timestamp};

use crate::decision::Decision;
use crate::memory::Memory;
use crate::scale_up::{Stall, explain};
use crate::totals::Totals;
use crate::{Cluster, Interruption, Now, Outcome, Plan, Processors, Progress, Settings, Verdict};

/// How long a decision is repeated while nothing changes. Plug-ins may have reasons that the planner cannot see.
const LONGEST_REST: Duration = Duration::from_mins(1);

/// A decision that called for nothing, and what it was made from.
pub(crate) struct Rest {
    plan: Plan,
    since: Timestamp,
    revision: u64,
    cloud: Cloud,
}

/// Decides which nodes to add and remove, and sees removals through. It does no I/O and reads no clock.
///
/// Call [`decide`](Self::decide) at every scan, and soon after a pod becomes pending. Carry out the steps that it
/// returns, and [`record`](Self::record) how each ends. Call [`advance`](Self::advance) after recording, at
/// [`Progress::next_run`], and after any change to the cluster while [`is_at_work`](Self::is_at_work).
///
/// Every `now`, and each reading's [`read_at`](Cloud::read_at), is by a steady clock: one that starts at the date and
/// never jumps. Where the wall clock can, [tell the planner](Self::set_wall_clock) before deciding or advancing.
pub struct Planner {
    pub(crate) settings: Settings,
    pub(crate) processors: Processors,
    pub(crate) memory: Memory,
    pub(crate) rest: Option<Rest>,
    /// The groups as the latest decision found them.
    stalls: Vec<Stall>,
    gpu_label: core_types::Name,
}

impl Planner {
    /// A planner that remembers nothing. What must survive a restart is read back from the cluster.
    pub fn new(settings: Settings, processors: Processors) -> Self {
        let (stalls, gpu_label) = Default::default();
        Self { settings, processors, memory: Memory::default(), rest: None, stalls, gpu_label }
    }

    /// The settings that it decides by.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// For whoever learns of pending pods while a decision is being made.
    pub fn interruption(&self) -> Interruption {
        self.processors.interruption.clone()
    }

    /// While pending pods keep arriving, decisions neither add nor remove nodes, so that a rollout is planned whole.
    pub fn set_gathering(&mut self, gathering: bool) {
        if self.memory.gathering != gathering {
            self.memory.gathering = gathering;
            self.rest = None;
        }
    }

    /// Notes that the wall clock shows `date` at `now`. It gives the age of objects and opens disruption windows, and
    /// no timer depends on it.
    pub fn set_wall_clock(&mut self, date: Timestamp, now: Timestamp) {
        if self.memory.skew.follow(date, now) {
            self.rest = None;
        }
    }

    /// Makes a decision. `cluster` is left as it was, and `cloud` may be older than our latest calls.
    pub fn decide(&mut self, cluster: &mut Cluster, cloud: &Cloud, now: Timestamp) -> Plan {
        let now = Now::new(now, self.memory.skew, self.settings.ignore_waits);
        let mut plan = self.repeat(cluster, cloud, &now).unwrap_or_else(|| self.decide_afresh(cluster, cloud, &now));
        self.processors.report(&plan, &mut self.memory.outbox);
        plan.progress.notices.extend(self.memory.outbox.flush(&now).notices);
        plan
    }

    fn repeat(&mut self, cluster: &Cluster, cloud: &Cloud, now: &Now) -> Option<Plan> {
        let rest = self.rest.as_mut()?;
        rest.cloud.read_at = cloud.read_at;
        let stands = rest.revision == cluster.revision
            && (rest.since..rest.plan.progress.next_run).contains(&now.time())
            && rest.cloud == *cloud;
        stands.then(|| Plan { at: now.date(), ..rest.plan.clone() })
    }

    fn decide_afresh(&mut self, cluster: &mut Cluster, cloud: &Cloud, now: &Now) -> Plan {
        self.rest = None;
        now.reached(now.time() + LONGEST_REST);
        let (plan, stalls) =
            Decision::new(&self.settings, &mut self.processors, &mut self.memory, now).make(cluster, cloud);
        (self.stalls, self.gpu_label) = (stalls, cloud.gpu_label.clone());
        if !plan.is_productive()
            && plan.progress.steps.is_empty()
            && plan.progress.notices.is_empty()
            && self.memory.is_settled()
        {
            self.rest =
                Some(Rest { plan: plan.clone(), since: now.time(), revision: cluster.revision, cloud: cloud.clone() });
        }
        plan
    }

    /// Notes how a step ended. An outcome that comes twice, or too late, is ignored.
    pub fn record(&mut self, outcome: Outcome, now: Timestamp) {
        self.rest = None;
        self.memory.record(outcome, &self.settings, &Now::new(now, self.memory.skew, false));
    }

    /// Takes the removals and the steering under way as far as they can go now. It starts nothing, and costs little.
    pub fn advance(&mut self, cluster: &Cluster, now: Timestamp) -> Progress {
        let now = Now::new(now, self.memory.skew, self.settings.ignore_waits);
        self.memory.give_up_on_lost_outcomes(&self.settings, &now);
        self.memory.advance_removals(cluster, &self.settings, &self.processors, &now);
        let Memory { steering, promises, outbox, .. } = &mut self.memory;
        steering.renew(cluster, promises, outbox, &now);
        let progress = outbox.flush(&now);
        if !progress.steps.is_empty() || !progress.notices.is_empty() {
            self.rest = None;
        }
        progress
    }

    /// Whether any node is being removed, or any pod steered.
    pub fn is_at_work(&self) -> bool {
        self.memory.removals.nodes().next().is_some() || self.memory.steering.is_active()
    }

    /// What each group, as the latest decision found it, could do for `pod` if that needed a new node.
    pub fn explain_pod(&self, cluster: &mut Cluster, pod: &Arc<Pod>) -> Vec<Verdict> {
        let nodes = cluster.inventory.nodes.values().map(Arc::as_ref);
        let totals = Totals::of(nodes, &self.settings.limits, &*self.processors.custom_resources, &self.gpu_label);
        let mut fork = cluster.snapshot.fork();
        if let Some(node) = &pod.node {
            fork.remove_pod(pod, node);
        }
        explain(&mut fork, &self.stalls, &totals, pod)
    }
}
