//! The updater's loop. Each few updates come from a fresh plan, so a long pass never acts on what it saw at its start.

mod act;
mod confirm;
mod metrics;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use core_types::{NamespacedName, Timestamp, format_duration};
use kube_edge::{Duplicates, Leadership, Recorder, Severity};
use prometheus::Registry;
use tokio::time::{Instant, sleep, sleep_until};
use vpa_priority::{Action, Hold, Observed, Outcome, Plan, PriorityProcessor, Updater, Vpa};

use self::confirm::confirm;
use self::metrics::Metrics;
use super::monitoring::Findings;
use super::{Context, Error, UpdaterConfig, now};

const UPDATES_PER_PLAN: usize = 10;
/// A workload behind a spent disruption budget is not to use up the pass.
const FAILED_EVICTIONS_PER_PASS: usize = 10;
/// How long a live look at a VPA and its pods vouches for the watches.
const CONFIRMED_FOR: Duration = Duration::from_secs(10);
const SHORTEST_PASS: Duration = Duration::from_secs(5);
const SHORTEST_WAIT: Duration = Duration::from_millis(10);

pub(super) struct UpdaterLoop {
    config: UpdaterConfig,
    context: Context,
    metrics: Metrics,
    events: Recorder,
    updater: Updater,
    findings: Findings,
    /// When each VPA last had a live look in this pass.
    confirmed: HashMap<NamespacedName, Instant>,
    webhook_alive_until: Timestamp,
    webhook_was_alive: bool,
}

impl UpdaterLoop {
    pub(super) fn new(
        config: UpdaterConfig,
        priority: Arc<dyn PriorityProcessor>,
        context: Context,
        registry: &Registry,
    ) -> Result<Self, Error> {
        Ok(Self {
            metrics: Metrics::new(registry)?,
            events: if context.dry_run {
                Recorder::DISABLED
            } else {
                Recorder::spawn(&context.client, "vpa-updater", Duplicates::Count)
            },
            updater: Updater::new(config.settings.clone(), priority),
            findings: Findings::default(),
            confirmed: HashMap::new(),
            webhook_alive_until: if config.needs_webhook { Timestamp::EPOCH } else { Timestamp::MAX },
            webhook_was_alive: true,
            config,
            context,
        })
    }

    pub(super) async fn run(mut self, leadership: Leadership) {
        let shared = self.context.shared.clone();
        shared.listed().await;
        self.context.client = leadership.guard(&self.context.client).guarded(move || shared.check_current());
        loop {
            let began = Instant::now();
            self.context.heartbeat.beat(self.config.interval);
            match self.context.shared.check_current() {
                Ok(()) => self.pass(began + self.config.interval.max(SHORTEST_PASS)).await,
                Err(cause) => tracing::warn!(cause, "updating no pods"),
            }
            sleep_until(began + self.config.interval).await;
        }
    }

    async fn pass(&mut self, deadline: Instant) {
        let _total = self.metrics.steps.start("total");
        self.look_for_webhook().await;
        self.updater.begin_pass(now());
        self.metrics.begin_pass();
        self.confirmed.clear();
        let due = self.survey();

        let _step = self.metrics.steps.start("EvictPods");
        // Every VPA has a turn before any waits for the rate limit, which holds up no resize that restarts nothing.
        let mut limited = VecDeque::new();
        for vpa in due {
            if self.update(&vpa, deadline).await.is_some() {
                limited.push_back(vpa);
            }
        }
        while let Some(vpa) = limited.pop_front() {
            match self.update(&vpa, deadline).await {
                Some(wait) if wait >= deadline.saturating_duration_since(Instant::now()) => return,
                Some(wait) => {
                    limited.push_back(vpa);
                    sleep(wait.max(SHORTEST_WAIT)).await;
                    if self.webhook_was_alive {
                        self.look_for_webhook().await;
                    }
                }
                None => {}
            }
        }
    }

    /// Reports on every VPA, and returns those with something to do, the most urgent first.
    fn survey(&mut self) -> Vec<NamespacedName> {
        let _step = self.metrics.steps.start("FilterPods");
        self.findings.begin_pass();
        let (vpas, mut due) = (self.context.shared.read().vpas(), Vec::new());
        for listed in vpas {
            let Some((vpa, plan)) = self.plan(&listed.name) else { continue };
            self.metrics.count_plan(&vpa, &plan);
            for (pod, hold) in &plan.held {
                tracing::debug!(vpa = %vpa.name, %pod, "not updating a pod: {hold}");
                if *hold == Hold::Infeasible {
                    self.report_infeasible(&vpa, pod, plan.pods);
                }
            }
            let first = plan.updates.first();
            if let Some(first) = first.filter(|_| self.context.dry_run) {
                let verb = if first.action == Action::Evict { "evict" } else { "resize" };
                self.findings
                    .log(&vpa.name, format!("would {verb} {} pods, first {}", plan.updates.len(), first.pod.name));
            } else if !self.context.dry_run && (first.is_some() || plan.retry_after().is_some()) {
                due.push((first.map(|update| update.priority).unwrap_or_default(), vpa.name.clone()));
            }
        }
        due.sort_by(|(a, _), (b, _)| a.urgency(b));
        due.into_iter().map(|(_, vpa)| vpa).collect()
    }

    /// Updates a VPA's pods as far as the limits allow, and says how long to wait if it is the rate limit that stops it.
    async fn update(&mut self, name: &NamespacedName, deadline: Instant) -> Option<Duration> {
        let mut failed_evictions = 0;
        while Instant::now() < deadline && failed_evictions < FAILED_EVICTIONS_PER_PASS {
            self.context.shared.check_current().ok()?;
            let (vpa, plan) = self.plan(name)?;
            if plan.updates.is_empty() {
                return plan.retry_after();
            }
            let updates = plan.updates.iter().take(UPDATES_PER_PLAN);
            let disrupts = updates.clone().any(|update| update.action != Action::Resize { restarts: false });
            if disrupts && self.confirmed.get(name).is_none_or(|at| at.elapsed() > CONFIRMED_FOR) {
                let confirmed = confirm(&self.context, name).await;
                confirmed.inspect_err(|cause| tracing::warn!(vpa = %name, %cause, "disrupting no pod for now")).ok()?;
                self.confirmed.insert(name.clone(), Instant::now());
                continue;
            }
            for update in updates {
                let planned = Instant::now();
                let outcome = self.carry_out(&vpa, update, plan.pods).await;
                self.updater.record(name, update, outcome);
                self.context.heartbeat.beat(self.config.interval);
                failed_evictions += usize::from(update.action == Action::Evict && outcome != Outcome::Done);
                // After a slow answer, the rest of the plan is no longer fresh.
                if planned.elapsed() > Duration::from_secs(1) {
                    break;
                }
            }
        }
        None
    }

    fn plan(&mut self, name: &NamespacedName) -> Option<(Arc<Vpa>, Plan)> {
        let (cluster, now) = (self.context.shared.read(), now());
        let (namespace, vpa) = cluster.vpa(name)?;
        let observed =
            Observed { namespace, nodes: &cluster.node_sizes, webhook_is_alive: now < self.webhook_alive_until, now };
        let plan = self.updater.plan(vpa, observed)?;
        if let Some(pause) = plan.backed_off.map(format_duration) {
            let message = format!(
                "An evicted pod's replacement has the same resources, so no pod is evicted for {pause}. \
                 Check that the webhook is called for these pods, and that nothing undoes its changes."
            );
            tracing::warn!(vpa = %name, "{message}");
            self.events.record(act::vpa_reference(vpa), Severity::Warning, "EvictionBackOff", message);
        }
        Some((vpa.clone(), plan))
    }

    async fn look_for_webhook(&mut self) {
        if now() < self.webhook_alive_until {
            return;
        }
        let renewal = self.config.lease.last_renewal(&self.context.client).await;
        self.webhook_alive_until = renewal.as_ref().map_or(Timestamp::EPOCH, |at| *at + self.config.lease_timeout);
        let is_alive = now() < self.webhook_alive_until;
        if is_alive && !self.webhook_was_alive {
            tracing::info!("the webhook is running");
        } else if !is_alive && self.webhook_was_alive {
            let cause =
                renewal.map_or_else(|error| error.to_string(), |at| format!("its Lease was last renewed at {at}"));
            tracing::warn!(cause, "evicting no pods until the webhook is running");
        }
        self.webhook_was_alive = is_alive;
    }
}
