//! The `vpa_updater_` metrics.

use std::collections::{HashMap, HashSet};

use core_types::NamespacedName;
use prometheus::{IntCounterVec, IntGaugeVec, Registry, Result};
use vpa_priority::{Action, Hold, Plan, UpdateMode, Vpa};

use crate::metrics::Family;
use crate::vertical::monitoring::{Steps, size_label};

pub(super) struct Metrics {
    pub(super) steps: Steps,
    controlled: IntGaugeVec,
    evictions: Method,
    resizes: Method,
    infeasible: IntCounterVec,
    /// The series of each VPA, to be removed with it.
    series: HashMap<NamespacedName, Series>,
}

#[derive(Default)]
struct Series {
    seen_in_pass: bool,
    counters: HashMap<(&'static str, Vec<String>), IntCounterVec>,
}

/// The metrics of evictions, or of resizes. Only the former have the label `update_mode`.
struct Method {
    has_mode: bool,
    due_pods: IntGaugeVec,
    due_vpas: IntGaugeVec,
    updated_vpas: IntGaugeVec,
    updated_in_pass: HashSet<NamespacedName>,
    updated: IntCounterVec,
    failed: IntCounterVec,
}

impl Method {
    fn new(family: Family<'_>, [due, done, attempt]: [&str; 3], has_mode: bool) -> Result<Self> {
        let base = &["vpa_size_log2", "update_mode"][..1 + usize::from(has_mode)];
        let [of_vpa, of_failure] = [&["vpa_name", "vpa_namespace"][..], &["vpa_name", "vpa_namespace", "reason"]];
        Ok(Self {
            has_mode,
            due_pods: family.gauge(&format!("{due}_pods_total"), "Pods due for this kind of update", base)?,
            due_vpas: family.gauge(&format!("vpas_with_{due}_pods_total"), "VPAs with such pods", base)?,
            updated_vpas: family.gauge(
                &format!("vpas_with_{done}_pods_total"),
                "VPAs with such an update in this pass",
                base,
            )?,
            updated_in_pass: HashSet::new(),
            updated: family.counter(&format!("{done}_pods_total"), "Updates made", &[base, of_vpa].concat())?,
            failed: family.counter(
                &format!("failed_{attempt}_attempts_total"),
                "Updates that failed",
                &[base, of_failure].concat(),
            )?,
        })
    }

    fn labels(&self, vpa: &Vpa, pods: usize) -> Vec<String> {
        [size_label(pods)].into_iter().chain(self.has_mode.then(|| vpa.spec.mode().as_str().to_owned())).collect()
    }
}

impl Metrics {
    pub(super) fn new(registry: &Registry) -> Result<Self> {
        let family = Family(registry, "vpa_updater");
        Ok(Self {
            steps: Steps::new(family)?,
            controlled: family.gauge(
                "controlled_pods_total",
                "Pods that may be updated",
                &["vpa_size_log2", "update_mode"],
            )?,
            evictions: Method::new(family, ["evictable", "evicted", "eviction"], true)?,
            resizes: Method::new(family, ["in_place_updatable", "in_place_updated", "in_place_update"], false)?,
            infeasible: family.counter(
                "in_place_infeasible_skip_pods_total",
                "Resizes not tried, as an earlier one was infeasible",
                &["vpa_size_log2", "vpa_name", "vpa_namespace"],
            )?,
            series: HashMap::new(),
        })
    }

    pub(super) fn begin_pass(&mut self) {
        self.controlled.reset();
        for method in [&mut self.evictions, &mut self.resizes] {
            [&method.due_pods, &method.due_vpas, &method.updated_vpas].into_iter().for_each(IntGaugeVec::reset);
            method.updated_in_pass.clear();
        }
        for (_, gone) in self.series.extract_if(|_, series| !std::mem::take(&mut series.seen_in_pass)) {
            for ((_, labels), counter) in gone.counters {
                counter.remove_label_values(&labels).ok();
            }
        }
    }

    pub(super) fn count_plan(&mut self, vpa: &Vpa, plan: &Plan) {
        if let Some(series) = self.series.get_mut(&vpa.name) {
            series.seen_in_pass = true;
        }
        self.controlled.with_label_values(&self.evictions.labels(vpa, plan.pods)).add(plan.pods as i64);
        let evictions = plan.updates.iter().filter(|update| update.action == Action::Evict).count();
        let waiting = plan.held.iter().filter(|(_, hold)| matches!(hold, Hold::Tolerance | Hold::RateLimit(_))).count();
        let mut due = [evictions, plan.updates.len() - evictions];
        due[usize::from(matches!(vpa.spec.mode(), UpdateMode::InPlace | UpdateMode::InPlaceOrRecreate))] += waiting;
        for (method, pods) in [&self.evictions, &self.resizes].into_iter().zip(due) {
            let labels = method.labels(vpa, plan.pods);
            method.due_pods.with_label_values(&labels).add(pods as i64);
            method.due_vpas.with_label_values(&labels).add((pods > 0).into());
            method.updated_vpas.with_label_values(&labels).add(0);
        }
    }

    pub(super) fn count_update(&mut self, vpa: &Vpa, pods: usize, action: Action, succeeded: bool) {
        let (method, reason) = match action {
            Action::Evict => (&mut self.evictions, "EvictionError"),
            Action::Resize { .. } => (&mut self.resizes, "InPlaceUpdateError"),
        };
        let labels = method.labels(vpa, pods);
        if succeeded && method.updated_in_pass.insert(vpa.name.clone()) {
            method.updated_vpas.with_label_values(&labels).inc();
        }
        let counter = if succeeded { &method.updated } else { &method.failed }.clone();
        self.count(reason, counter, vpa, labels, (!succeeded).then_some(reason));
    }

    pub(super) fn count_infeasible(&mut self, vpa: &Vpa, pods: usize) {
        self.count("infeasible", self.infeasible.clone(), vpa, vec![size_label(pods)], None);
    }

    fn count(
        &mut self,
        topic: &'static str,
        counter: IntCounterVec,
        vpa: &Vpa,
        mut labels: Vec<String>,
        reason: Option<&str>,
    ) {
        labels.extend([&*vpa.name.name, &vpa.name.namespace].into_iter().chain(reason).map(str::to_owned));
        counter.with_label_values(&labels).inc();
        let series = self.series.entry(vpa.name.clone()).or_default();
        series.seen_in_pass = true;
        series.counters.insert((topic, labels), counter);
    }
}
