//! The metrics that describe the latest plan. Those that Cluster Autoscaler has keep its names, labels and meaning.

use std::sync::{Arc, Mutex, PoisonError};

use core_types::well_known::{CANDIDATE_TAINT, DELETION_TAINT};
use itertools::Itertools;
use planner::{Bounds, Cluster, GroupStatus, Limits, PauseLevel, Plan};
use prometheus::core::{Collector, Desc, Describer};
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, Opts};

use super::METRIC_PREFIX;

/// Replaced whole by each plan, so that a scrape never mixes two plans and no series outlives its subject.
#[derive(Clone)]
pub(super) struct Gauges {
    latest: Arc<Mutex<Vec<MetricFamily>>>,
    /// Tells this collector from others in a registry.
    identity: Desc,
    limits: Limits,
    per_group: bool,
}

impl Gauges {
    pub(super) fn new(limits: Limits, per_group: bool) -> prometheus::Result<Self> {
        let identity = Opts::new("plan", "The latest plan.").namespace(METRIC_PREFIX).describe()?;
        Ok(Self { latest: Arc::default(), identity, limits, per_group })
    }

    pub(super) fn decided(&self, plan: &Plan, cluster: &Cluster) {
        let mut sheet = Sheet::default();
        sheet.cluster(plan, cluster);
        sheet.limits(&self.limits, &plan.status.groups);
        sheet.work(plan);
        if self.per_group {
            sheet.groups(&plan.status.groups);
        }
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = sheet.0;
    }
}

impl Collector for Gauges {
    fn desc(&self) -> Vec<&Desc> {
        vec![&self.identity]
    }

    fn collect(&self) -> Vec<MetricFamily> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

#[derive(Default)]
struct Sheet(Vec<MetricFamily>);

impl Sheet {
    fn cluster(&mut self, plan: &Plan, cluster: &Cluster) {
        let (status, counts) = (&plan.status, &plan.status.counts);
        self.one("cluster_safe_to_autoscale", "Whether enough nodes are ready to scale.", status.healthy);
        self.one("cluster_cpu_current_cores", "Cores of the nodes not being deleted.", status.cores as f64);
        self.one("cluster_memory_current_bytes", "Memory of the nodes not being deleted.", status.memory as f64);
        let states = [
            (["ready"], counts.ready),
            (["unready"], counts.unready),
            (["notStarted"], counts.not_started),
            (["suspended"], counts.suspended),
            (["unregistered"], counts.unregistered),
            (["longUnregistered"], counts.long_unregistered),
        ];
        self.many("nodes_count", "Nodes and machines by state.", ["state"], states);
        let groups = [(["autoscaled"], status.groups.len() as f64), (["autoprovisioned"], 0.0)];
        self.many("node_groups_count", "Node groups.", ["node_group_type"], groups);
        let taints = cluster.nodes().flat_map(|node| &node.taints).counts_by(|taint| taint_type(&taint.key));
        let taints = taints.into_iter().map(|(kind, count)| ([kind], count as f64));
        self.many("node_taints_count", "Taints on nodes.", ["type"], taints);

        let paused = status.groups.iter().filter(|group| group.pause > status.pause);
        let paused = [("", status.pause)].into_iter().chain(paused.map(|group| (&*group.id, group.pause)));
        let paused = paused.flat_map(|(group, level)| {
            [
                ([group, "removals"], level >= PauseLevel::Removals),
                ([group, "everything"], level >= PauseLevel::Everything),
            ]
        });
        self.many("paused", "What is paused, for one group or, without one, for all.", ["node_group", "what"], paused);
        let costs = status.groups.iter().filter_map(|group| Some(group.price?.hourly() * f64::from(group.target)));
        if let Some(cost) = costs.sum1::<f64>() {
            self.one("cluster_hourly_price", "What the groups that have a price cost an hour, at their targets.", cost);
        }
    }

    fn limits(&mut self, limits: &Limits, groups: &[GroupStatus]) {
        let room: f64 = groups.iter().map(|group| f64::from(group.max)).sum();
        let room = if limits.max_nodes > 0 { room.min(limits.max_nodes.into()) } else { room };
        self.one("max_nodes_count", "The most nodes that the groups may have together.", room);
        let bounds = |Bounds { min, max }| [(["minimum"], min as f64), (["maximum"], max as f64)];
        self.many("cpu_limits_cores", "Bounds on the cluster's cores.", ["direction"], bounds(limits.cores));
        self.many("memory_limits_bytes", "Bounds on the cluster's memory.", ["direction"], bounds(limits.memory));
    }

    fn work(&mut self, plan: &Plan) {
        let (up, down) = (&plan.scale_up, &plan.scale_down);
        let pods = [(["unschedulable"], up.unschedulable as f64), (["scheduler_unprocessed"], up.unprocessed as f64)];
        self.many("unschedulable_pods_count", "Pods that wait for a node.", ["type"], pods);
        self.one("scale_down_in_cooldown", "Whether a cooldown holds back removals.", down.in_cooldown);
        self.one("unneeded_nodes_count", "Nodes that the cluster could do without.", down.unneeded.len() as f64);
        self.one("pending_node_deletions", "Nodes being removed.", down.in_progress as f64);
        let reasons = down.unremovable.iter().counts_by(|node| node.reason);
        let reasons = reasons.into_iter().map(|(reason, count)| ([reason.to_string()], count as f64));
        self.many("unremovable_nodes_count", "Nodes that stay, by reason.", ["reason"], reasons);
    }

    fn groups(&mut self, groups: &[GroupStatus]) {
        let mut each = |name, help, value: fn(&GroupStatus) -> Option<f64>| {
            self.many(name, help, ["node_group"], groups.iter().filter_map(|group| Some(([&group.id], value(group)?))));
        };
        each("node_group_min_count", "A group's smallest size.", |group| Some(group.min.into()));
        each("node_group_max_count", "A group's largest size.", |group| Some(group.max.into()));
        each("node_group_target_count", "A group's target size.", |group| Some(group.target.into()));
        each("node_group_healthiness", "Whether a group is healthy.", |group| Some(group.healthy.into()));
        each("node_group_hourly_price", "What one node of a group costs an hour.", |group| Some(group.price?.hourly()));
        let backoffs = groups.iter().map(|group| {
            ([&*group.id, group.backoff.as_ref().map_or("", |backoff| &backoff.code)], group.backoff.is_some())
        });
        self.many("node_group_backoff_status", "Whether a group is backed off.", ["node_group", "reason"], backoffs);
    }

    fn one(&mut self, name: &str, help: &str, value: impl Into<f64>) {
        self.many(name, help, [], [([""; 0], value)]);
    }

    fn many<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&str; N],
        series: impl IntoIterator<Item = ([impl AsRef<str> + std::fmt::Debug; N], impl Into<f64>)>,
    ) {
        let family = GaugeVec::new(Opts::new(name, help).namespace(METRIC_PREFIX), &labels).expect("a valid name");
        for (labels, value) in series {
            family.with_label_values(&labels).set(value.into());
        }
        self.0.extend(family.collect());
    }
}

/// Users' own keys are not labels, since there may be any number of them.
fn taint_type(key: &str) -> &str {
    match key.split_once('/').map(|(prefix, _)| prefix) {
        Some("node.kubernetes.io" | "node.cloudprovider.kubernetes.io") => key,
        Some("ignore-taint.cluster-autoscaler.kubernetes.io") => "ignore-taint.cluster-autoscaler.kubernetes.io/",
        Some("startup-taint.cluster-autoscaler.kubernetes.io") => "startup-taint",
        Some("status-taint.cluster-autoscaler.kubernetes.io") => "status-taint",
        _ if [DELETION_TAINT, CANDIDATE_TAINT].contains(&key) => key,
        _ => "other",
    }
}
