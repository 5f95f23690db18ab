//! The flags that shape decisions about nodes. The daemon, `plan`, `explain` and `simulate` all take them.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use planner::{RemovalSettings, Settings};
use providers::grpc::GrpcExpander;
use scheduling::{Profile, SchedulerConfiguration};

use super::{
    Binder, FlagSet,
    compound::{BIN_PACKING, CHAIN, CORES, GIBIBYTES, Gate, PERCENTAGE, POSITIVE_DURATION, SECONDS, STAGES},
};
use crate::exit::BadInput;

/// The planner's settings as flags give them, before the files that they name are read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Deciding {
    pub(crate) settings: Settings,
    prices: Option<PathBuf>,
    scheduler_config: Option<PathBuf>,
    expander_url: Option<String>,
    expander_certificate: Option<PathBuf>,
    /// The flags left at a default that is not Cluster Autoscaler's.
    pub(crate) own_defaults: Vec<&'static str>,
}

/// Each flag whose default here differs, set to Cluster Autoscaler's.
pub(super) const UPSTREAM_DEFAULTS: [&str; 3] =
    ["--expander=least-waste", "--salvo-scale-up=false", "--node-deletion-candidate-ttl=0s"];

impl FlagSet for Deciding {
    fn bind(&mut self, flags: &mut Binder) {
        self.bind_scale_up(flags);
        self.bind_cost(flags);
        self.bind_scheduling(flags);
        let settings = &mut self.settings;
        for bind in [limits, balancing, scale_down, protection, removal, new_nodes, failures] {
            bind(settings, flags);
        }
        retired(flags);
        let left_alone = |setting: &&str| setting[2..].split('=').next().is_some_and(|name| !flags.given(name));
        self.own_defaults = UPSTREAM_DEFAULTS.into_iter().filter(left_alone).collect();
    }
}

impl Deciding {
    /// Checks the flags against each other, and reads the files that they name.
    pub(crate) fn load(&self) -> anyhow::Result<Settings> {
        let mut settings = self.settings.clone();
        let Settings { removal, pods, .. } = &settings;
        ensure!(
            removal.priority_stages.is_empty()
                || removal.max_grace_period == RemovalSettings::default().max_grace_period,
            BadInput::new("--drain-priority-config replaces --max-graceful-termination-sec: give only one of them")
        );
        for name in &pods.bypassed_schedulers {
            ensure!(
                pods.allowed_schedulers.is_empty() || pods.allowed_schedulers.contains(name),
                BadInput::new(format!("{name} is in --bypassed-scheduler-names but not in --allowed-scheduler-names"))
            );
        }
        if let Some(path) = &self.prices {
            settings.prices = inspect::read_yaml(path).context(BadInput::new("--prices"))?;
        }
        if let Some(path) = &self.scheduler_config {
            settings.scheduler = read_profile(path).context(BadInput::new("--scheduler-config-file"))?;
        }
        Ok(settings)
    }

    pub(crate) fn grpc_expander(&self) -> anyhow::Result<GrpcExpander> {
        let (url, certificate) = (self.expander_url.as_ref().zip(self.expander_certificate.as_ref()))
            .context(BadInput::new("--expander=grpc needs --grpc-expander-url and --grpc-expander-cert"))?;
        GrpcExpander::new(url, certificate).context(BadInput::new("--grpc-expander-url and --grpc-expander-cert"))
    }
}

fn read_profile(path: &Path) -> Result<Profile, inspect::InputError> {
    let file: SchedulerConfiguration = inspect::read_yaml(path)?;
    file.try_into().map_err(|error| inspect::InputError::new(path, None, error))
}

#[rustfmt::skip]
impl Deciding {
    fn bind_scale_up(&mut self, flags: &mut Binder) {
        let Settings { scale_up: up, pods, scan_interval, .. } = &mut self.settings;
        flags.heading("Scale-up");
        flags.spelled("scan-interval", scan_interval, POSITIVE_DURATION,
            "Longest pause between two decisions");
        flags.spelled("expander", &mut up.expanders, CHAIN,
            "How to choose groups, as a chain of: cheapest, grpc, least-nodes, least-waste, most-pods, price, priority, random");
        flags.one("grpc-expander-url", &mut self.expander_url,
            "Address of the grpc expander's server");
        flags.one("grpc-expander-cert", &mut self.expander_certificate,
            "PEM file that the grpc expander trusts");
        flags.one("new-pod-scale-up-delay", &mut pods.scale_up_delay,
            "Age up to which a pending pod adds no node");
        flags.one("expendable-pods-priority-cutoff", &mut pods.expendable_priority_cutoff,
            "Pods of lower priority neither add a node nor keep one");
        flags.one("enforce-node-group-min-size", &mut up.enforce_min_size,
            "Grow groups that are below their minimum, even with no pod pending");
        flags.one("salvo-scale-up", &mut up.salvo,
            "Grow as many groups in one decision as the pending pods need");
        flags.one("salvo-scale-up-budget", &mut up.salvo_budget,
            "Time after which a salvo turns to no further group");
        flags.one("max-nodes-per-scaleup", &mut up.max_nodes,
            "Most nodes for one group in one decision; 0 for no limit");
        flags.one("max-nodegroup-binpacking-duration", &mut up.max_group_binpacking_time,
            "Time for estimating one group; 0 for no limit");
        flags.one("max-binpacking-time", &mut up.max_binpacking_time,
            "Time for estimating all groups");
        flags.spelled("estimator", &mut (), BIN_PACKING,
            "How the nodes for one group are counted; there is one way");
    }

    fn bind_cost(&mut self, flags: &mut Binder) {
        let Settings { consolidation, scale_up, .. } = &mut self.settings;
        flags.heading("Cost");
        flags.one("prices", &mut self.prices,
            "YAML file of hourly prices by group or instance type, which override the provider's");
        flags.one("steer-pods", &mut scale_up.steer_pods,
            "Nominate each pending pod for the node bought for it");
        flags.one("consolidation", &mut consolidation.enabled,
            "Replace nodes with cheaper ones, evicting their pods");
        flags.spelled("consolidation-min-savings", &mut consolidation.min_savings, PERCENTAGE,
            "Least share of the replaced nodes' price that a replacement must save");
        flags.one("consolidation-to-spot", &mut consolidation.to_spot,
            "Let consolidation move pods from on-demand nodes to spot nodes");
    }

    fn bind_scheduling(&mut self, flags: &mut Binder) {
        let pods = &mut self.settings.pods;
        flags.heading("Schedulers");
        flags.one("scheduler-config-file", &mut self.scheduler_config,
            "KubeSchedulerConfiguration whose disabled filters and NodeResourcesFit arguments are simulated");
        flags.list("allowed-scheduler-names", &mut pods.allowed_schedulers,
            "See only the pods of these schedulers");
        flags.list("bypassed-scheduler-names", &mut pods.bypassed_schedulers,
            "Help the pods of these schedulers without waiting for their verdict");
        flags.list::<Gate>("feature-gates", &mut Vec::new(),
            "Kubernetes feature gates; one that would change the simulation is refused");
    }
}

#[rustfmt::skip]
fn limits(Settings { limits, .. }: &mut Settings, flags: &mut Binder) {
    flags.heading("Cluster limits");
    flags.one("max-nodes-total", &mut limits.max_nodes,
        "Most nodes, unmanaged ones included; 0 for no limit");
    flags.spelled("cores-total", &mut limits.cores, CORES,
        "Bounds on the cores of all nodes");
    flags.spelled("memory-total", &mut limits.memory, GIBIBYTES,
        "Bounds on the memory of all nodes, in GiB");
    flags.each("gpu-total", &mut limits.gpus,
        "Bounds on the GPUs of one type, which is the value of the provider's GPU label");
}

#[rustfmt::skip]
fn balancing(settings: &mut Settings, flags: &mut Binder) {
    let balancing = &mut settings.scale_up.balancing;
    flags.heading("Balancing");
    flags.one("balance-similar-node-groups", &mut balancing.enabled,
        "Spread each scale-up over similar groups, smallest first");
    flags.each("balancing-label", &mut balancing.labels,
        "Call groups similar exactly when they agree on these labels");
    flags.each("balancing-ignore-label", &mut balancing.ignored_labels,
        "A label in which similar groups may differ");
    flags.one("memory-difference-ratio", &mut balancing.memory_difference_ratio,
        "Share by which similar groups' memory may differ");
    flags.one("max-allocatable-difference-ratio", &mut balancing.max_allocatable_difference_ratio,
        "Share by which their allocatable resources may differ");
    flags.one("max-free-difference-ratio", &mut balancing.max_free_difference_ratio,
        "Share by which their room after DaemonSets may differ");
}

#[rustfmt::skip]
fn scale_down(Settings { scale_down: down, groups, .. }: &mut Settings, flags: &mut Binder) {
    flags.heading("Scale-down");
    flags.one("scale-down-enabled", &mut down.enabled,
        "Remove nodes that are not needed");
    flags.one("scale-down-unready-enabled", &mut down.unready_enabled,
        "Remove unready nodes too");
    flags.one("scale-down-utilization-threshold", &mut groups.utilization_threshold,
        "Requested share of CPU or memory above which a node stays");
    flags.one("scale-down-gpu-utilization-threshold", &mut groups.gpu_utilization_threshold,
        "Requested share of GPUs above which a GPU node stays");
    flags.one("ignore-daemonsets-utilization", &mut groups.ignore_daemon_sets_utilization,
        "Leave DaemonSet pods out of that share");
    flags.one("ignore-mirror-pods-utilization", &mut down.ignore_mirror_pods_utilization,
        "Leave static pods out of that share");
    flags.one("scale-down-unneeded-time", &mut groups.unneeded_time,
        "How long a ready node is unneeded before it goes");
    flags.one("scale-down-unready-time", &mut groups.unready_time,
        "How long an unready node is unneeded before it goes");
    flags.one("scale-down-delay-after-add", &mut down.delay_after_add,
        "Pause in removals after a scale-up");
    flags.one("scale-down-delay-after-delete", &mut down.delay_after_delete,
        "Pause in removals after one starts");
    flags.one("scale-down-delay-after-failure", &mut down.delay_after_failure,
        "Pause in removals after one fails");
    flags.one("scale-down-delay-type-local", &mut down.delays_per_group,
        "Apply those pauses only to the group concerned");
    flags.one("max-scale-down-parallelism", &mut down.max_parallelism,
        "Most removals at once");
    flags.one("max-drain-parallelism", &mut down.max_drain_parallelism,
        "Most removals at once that evict pods");
    flags.one("unremovable-node-recheck-timeout", &mut down.recheck_timeout,
        "Pause before a node whose pods could not move is tried again");
    flags.one("scale-down-simulation-timeout", &mut down.simulation_timeout,
        "Time for finding removable nodes in one decision");
    flags.one("max-bulk-soft-taint-count", &mut down.max_soft_taints,
        "Most changes to candidate taints in one decision; 0 sets none");
    flags.one("node-deletion-candidate-ttl", &mut down.candidate_ttl,
        "After a restart, candidate taints up to this age keep their nodes' timers running");
}

#[rustfmt::skip]
fn protection(Settings { scale_down: down, .. }: &mut Settings, flags: &mut Binder) {
    flags.heading("Pods that keep their node");
    flags.one("skip-nodes-with-system-pods", &mut down.drain.skip_nodes_with_system_pods,
        "Pods in kube-system without a disruption budget do");
    flags.one("blocking-system-pod-distruption-timeout", &mut down.drain.system_pod_timeout,
        "Age up to which those system pods do");
    flags.one("skip-nodes-with-local-storage", &mut down.drain.skip_nodes_with_local_storage,
        "Pods with a hostPath volume, or an emptyDir on disk, do");
    flags.one("skip-nodes-with-custom-controller-pods", &mut down.drain.skip_nodes_with_custom_controller_pods,
        "Pods whose controller is missing or of an unknown kind do");
    flags.one("min-replica-count", &mut down.drain.min_replica_count,
        "Pods whose ReplicaSet or ReplicationController wants fewer replicas do");
    flags.each("disruption-window", &mut down.windows,
        "All pods do outside these hours, written like \"Mon-Fri 22:00-06:00 Europe/Berlin\"");
}

#[rustfmt::skip]
fn removal(Settings { removal, .. }: &mut Settings, flags: &mut Binder) {
    flags.heading("Draining");
    flags.one("cordon-node-before-terminating", &mut removal.cordon,
        "Cordon a node as well as tainting it");
    flags.one("node-delete-delay-after-taint", &mut removal.delay_after_taint,
        "Pause between tainting and evicting, for the scheduler to notice");
    flags.one("dynamic-node-delete-delay-after-taint-enabled", &mut removal.dynamic_delay,
        "Derive that pause from how long taints take to be seen");
    flags.spelled("max-graceful-termination-sec", &mut removal.max_grace_period, SECONDS,
        "Cap on an evicted pod's grace period; 0 for no cap");
    flags.spelled("drain-priority-config", &mut removal.priority_stages, STAGES,
        "Evict in stages of rising priority, each with its own cap on grace periods");
    flags.one("max-pod-eviction-time", &mut removal.max_eviction_time,
        "How long a refused eviction is retried");
    flags.one("daemonset-eviction-for-empty-nodes", &mut removal.evict_daemon_sets_when_empty,
        "Evict DaemonSet pods from an otherwise empty node");
    flags.one("daemonset-eviction-for-occupied-nodes", &mut removal.evict_daemon_sets_when_occupied,
        "Evict DaemonSet pods along with a node's other pods");
    flags.one("node-deletion-delay-timeout", &mut removal.deletion_delay_timeout,
        "Longest wait for a node's delay-deletion annotations to go");
    flags.one("node-deletion-batcher-interval", &mut removal.batch_interval,
        "Time for gathering a group's drained nodes into one call to the provider");
}

#[rustfmt::skip]
fn new_nodes(Settings { nodes, groups, .. }: &mut Settings, flags: &mut Binder) {
    flags.heading("New nodes");
    flags.one("max-node-provision-time", &mut groups.max_provision_time,
        "How long a requested node may take to arrive");
    flags.one("max-node-startup-time", &mut groups.max_startup_time,
        "Age up to which a node that is not ready counts as starting");
    flags.each("startup-taint", &mut nodes.startup_taints,
        "Key of a taint that marks a node as still starting");
    flags.alias("ignore-taint");
    flags.each("startup-taint-prefix", &mut nodes.startup_taint_prefixes,
        "The same for every key that starts like this");
    flags.each("status-taint", &mut nodes.status_taints,
        "Key of a taint that ready nodes may carry but new ones will not");
    flags.one("force-ds", &mut nodes.force_daemon_sets,
        "Count every DaemonSet that suits a new node, even if live nodes lack its pod");
    flags.one("scale-from-unschedulable", &mut nodes.scale_from_unschedulable,
        "Expect new nodes to be uncordoned even if the live ones are cordoned");
    flags.one("node-info-cache-expire-time", &mut nodes.template_cache_time,
        "How long a group's last live node serves as its template");
}

#[rustfmt::skip]
fn failures(Settings { health, .. }: &mut Settings, flags: &mut Binder) {
    flags.heading("Failures");
    flags.one("ok-total-unready-count", &mut health.ok_unready_count,
        "Unready nodes that never make a cluster or group unhealthy");
    flags.one("max-total-unready-percentage", &mut health.max_unready_percentage,
        "Beyond that count, the percentage of unready nodes at which scaling stops");
    flags.one("scale-up-from-zero", &mut health.scale_up_from_zero,
        "Act even when the whole cluster has no ready node");
    flags.one("initial-node-group-backoff-duration", &mut health.initial_backoff,
        "How long a group is passed over after failing to grow");
    flags.one("max-node-group-backoff-duration", &mut health.max_backoff,
        "Most that this doubles to as failures repeat");
    flags.one("node-group-backoff-reset-timeout", &mut health.backoff_reset,
        "Time after which a group's failures are forgotten");
    flags.one("force-delete-failed-nodes", &mut health.force_delete_failed,
        "Delete machines that failed to start, even below a group's minimum");
    flags.one("force-delete-unregistered-nodes", &mut health.force_delete_unregistered,
        "Delete machines that never registered, even below a group's minimum");
}

/// Cluster Autoscaler's flags for things that we lack, or have no need of.
fn retired(flags: &mut Binder) {
    flags.unsupported(
        "async-node-groups capacity-buffer-controller-enabled capacity-buffer-pod-injection-enabled
         capacity-quotas-enabled check-capacity-batch-processing enable-csi-node-aware-scheduling
         enable-graceful-degradation enable-proactive-scaleup enable-provisioning-requests
         max-node-skip-eval-time-tracker-enabled node-removal-latency-tracking-enabled
         scaleup-simulation-for-skipped-node-groups-enabled",
    );
    flags.no_effect::<bool>(
        "capacity-buffer-pod-dry-run-enabled enable-inter-pod-affinity-hostname-fast-path fastpath-binpacking-enabled
         gce-expander-ephemeral-storage-support node-autoprovisioning-enabled parallel-drain parallel-scale-up",
    );
    flags.no_effect::<i64>(
        "check-capacity-provisioning-request-max-batch-size cluster-snapshot-parallelism
         max-autoprovisioned-node-group-count max-empty-bulk-delete pod-injection-limit
         provisioning-request-max-backoff-cache-size scale-down-candidates-pool-min-count
         scale-down-non-empty-candidates-count scheduler-verbosity",
    );
    flags.no_effect::<Duration>(
        "check-capacity-provisioning-request-batch-timebox max-bulk-soft-taint-time pending-pods-batching-timeout
         provisioning-request-initial-backoff-time provisioning-request-max-backoff-time",
    );
    flags.no_effect::<f64>("scale-down-candidates-pool-ratio");
    flags.no_effect::<String>("check-capacity-processor-instance");
    flags.no_effect::<std::num::NonZeroU32>("predicate-parallelism");
    flags.always_on("enable-dynamic-resource-allocation");
}
