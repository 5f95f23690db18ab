//! What operators choose. The defaults are those of the flags, which the comments name.

use std::collections::BTreeMap;
use std::time::Duration;

use core_types::{GIB, GroupOptions, Name};
use price_expander::PriceTable;
use scale_down_processors::DrainSettings;
use scheduling::Profile;
use serde::{Deserialize, Serialize};

use crate::DisruptionWindow;
use crate::balancing::BalancingSettings;

/// Everything that shapes decisions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// `--scan-interval`
    pub scan_interval: Duration,
    /// Settles ties between equal options.
    pub seed: u64,
    /// Takes every timer, cooldown and wait for young pods as elapsed, and lifts the limits on removals at once.
    pub ignore_waits: bool,
    /// `--dry-run`: plans say what would be done, but hold no step, and later ones do not take it as done.
    pub dry_run: bool,
    /// The options of groups that have none of their own.
    pub groups: GroupOptions,
    /// `--prices`, which take precedence over the provider's.
    pub prices: PriceTable,
    /// `--scheduler-config-file` and `--feature-gates`
    pub scheduler: Profile,
    /// ConfigMaps that custom expanders read, besides the built-in ones.
    pub config_maps: Vec<Name>,
    /// Which pods count.
    pub pods: PodSettings,
    /// How nodes become ready, and templates.
    pub nodes: NodeSettings,
    /// What failures lead to.
    pub health: HealthSettings,
    /// Bounds on the whole cluster.
    pub limits: Limits,
    /// How nodes are added.
    pub scale_up: ScaleUpSettings,
    /// Which nodes are removed, and when.
    pub scale_down: ScaleDownSettings,
    /// How a node is removed.
    pub removal: RemovalSettings,
    /// When nodes are replaced with cheaper ones.
    pub consolidation: ConsolidationSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            scan_interval: Duration::from_secs(10),
            seed: 0,
            ignore_waits: false,
            dry_run: false,
            groups: GroupOptions::default(),
            prices: PriceTable::default(),
            scheduler: Profile::default(),
            config_maps: Vec::new(),
            pods: PodSettings::default(),
            nodes: NodeSettings::default(),
            health: HealthSettings::default(),
            limits: Limits::default(),
            scale_up: ScaleUpSettings::default(),
            scale_down: ScaleDownSettings::default(),
            removal: RemovalSettings::default(),
            consolidation: ConsolidationSettings::default(),
        }
    }
}

/// Which pods count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodSettings {
    /// `--allowed-scheduler-names`; empty allows all.
    pub allowed_schedulers: Vec<Name>,
    /// `--bypassed-scheduler-names`
    pub bypassed_schedulers: Vec<Name>,
    /// `--expendable-pods-priority-cutoff`
    pub expendable_priority_cutoff: i32,
    /// `--new-pod-scale-up-delay`
    pub scale_up_delay: Duration,
    /// Pod annotations that custom processors read, and that are therefore kept.
    pub annotations: Vec<Name>,
}

impl Default for PodSettings {
    fn default() -> Self {
        Self {
            allowed_schedulers: Vec::new(),
            bypassed_schedulers: Vec::new(),
            expendable_priority_cutoff: -10,
            scale_up_delay: Duration::ZERO,
            annotations: Vec::new(),
        }
    }
}

/// How nodes become ready, and templates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeSettings {
    /// `--startup-taint` and `--ignore-taint`
    pub startup_taints: Vec<Name>,
    /// `--startup-taint-prefix`
    pub startup_taint_prefixes: Vec<Name>,
    /// `--status-taint`
    pub status_taints: Vec<Name>,
    /// `--force-ds`
    pub force_daemon_sets: bool,
    /// `--scale-from-unschedulable`
    pub scale_from_unschedulable: bool,
    /// `--node-info-cache-expire-time`
    pub template_cache_time: Duration,
}

impl Default for NodeSettings {
    fn default() -> Self {
        Self {
            startup_taints: Vec::new(),
            startup_taint_prefixes: Vec::new(),
            status_taints: Vec::new(),
            force_daemon_sets: false,
            scale_from_unschedulable: false,
            template_cache_time: Duration::from_hours(87_600),
        }
    }
}

/// What failures lead to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HealthSettings {
    /// `--ok-total-unready-count`
    pub ok_unready_count: u32,
    /// `--max-total-unready-percentage`
    pub max_unready_percentage: f64,
    /// `--scale-up-from-zero`
    pub scale_up_from_zero: bool,
    /// `--initial-node-group-backoff-duration`
    pub initial_backoff: Duration,
    /// `--max-node-group-backoff-duration`
    pub max_backoff: Duration,
    /// `--node-group-backoff-reset-timeout`
    pub backoff_reset: Duration,
    /// `--force-delete-failed-nodes`
    pub force_delete_failed: bool,
    /// `--force-delete-unregistered-nodes`
    pub force_delete_unregistered: bool,
}

impl Default for HealthSettings {
    fn default() -> Self {
        Self {
            ok_unready_count: 3,
            max_unready_percentage: 45.0,
            scale_up_from_zero: true,
            initial_backoff: Duration::from_mins(5),
            max_backoff: Duration::from_mins(30),
            backoff_reset: Duration::from_hours(3),
            force_delete_failed: false,
            force_delete_unregistered: false,
        }
    }
}

/// The least and most of a resource, over all nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    /// Nothing is removed below this.
    pub min: i64,
    /// Nothing is added above this.
    pub max: i64,
}

/// Bounds on the whole cluster, unmanaged nodes included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    /// `--max-nodes-total`; 0 for no limit.
    pub max_nodes: u32,
    /// `--cores-total`, in cores.
    pub cores: Bounds,
    /// `--memory-total`, in bytes.
    pub memory: Bounds,
    /// `--gpu-total`, by the value of the provider's GPU label.
    pub gpus: BTreeMap<Name, Bounds>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_nodes: 0,
            cores: Bounds { min: 0, max: 320_000 },
            memory: Bounds { min: 0, max: 6_400_000 * GIB },
            gpus: BTreeMap::new(),
        }
    }
}

/// How nodes are added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScaleUpSettings {
    /// `--expander`
    pub expanders: Vec<Name>,
    /// `--salvo-scale-up`
    pub salvo: bool,
    /// `--salvo-scale-up-budget`
    pub salvo_budget: Duration,
    /// `--max-nodes-per-scaleup`, for one group in one decision; 0 for no limit.
    pub max_nodes: u32,
    /// `--max-nodegroup-binpacking-duration`; 0 for no limit.
    pub max_group_binpacking_time: Duration,
    /// `--max-binpacking-time`
    pub max_binpacking_time: Duration,
    /// `--balance-similar-node-groups`, and what makes groups similar.
    pub balancing: BalancingSettings,
    /// `--enforce-node-group-min-size`
    pub enforce_min_size: bool,
    /// `--steer-pods`
    pub steer_pods: bool,
}

impl Default for ScaleUpSettings {
    fn default() -> Self {
        Self {
            expanders: vec![crate::Cheapest::NAME.into()],
            salvo: true,
            salvo_budget: Duration::from_mins(1),
            max_nodes: 1000,
            max_group_binpacking_time: Duration::from_secs(10),
            max_binpacking_time: Duration::from_mins(5),
            balancing: BalancingSettings::default(),
            enforce_min_size: false,
            steer_pods: false,
        }
    }
}

/// Which nodes are removed, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScaleDownSettings {
    /// `--scale-down-enabled`
    pub enabled: bool,
    /// `--scale-down-unready-enabled`
    pub unready_enabled: bool,
    /// `--scale-down-delay-after-add`
    pub delay_after_add: Duration,
    /// `--scale-down-delay-after-delete`
    pub delay_after_delete: Duration,
    /// `--scale-down-delay-after-failure`
    pub delay_after_failure: Duration,
    /// `--scale-down-delay-type-local`
    pub delays_per_group: bool,
    /// `--ignore-mirror-pods-utilization`
    pub ignore_mirror_pods_utilization: bool,
    /// `--unremovable-node-recheck-timeout`
    pub recheck_timeout: Duration,
    /// `--scale-down-simulation-timeout`
    pub simulation_timeout: Duration,
    /// `--max-scale-down-parallelism`
    pub max_parallelism: u32,
    /// `--max-drain-parallelism`
    pub max_drain_parallelism: u32,
    /// `--max-bulk-soft-taint-count`
    pub max_soft_taints: u32,
    /// `--node-deletion-candidate-ttl`
    pub candidate_ttl: Duration,
    /// Which pods keep their nodes.
    pub drain: DrainSettings,
    /// `--disruption-window`; with none, drains may start at any time.
    pub windows: Vec<DisruptionWindow>,
}

impl Default for ScaleDownSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            unready_enabled: true,
            delay_after_add: Duration::from_mins(10),
            delay_after_delete: Duration::ZERO,
            delay_after_failure: Duration::from_mins(3),
            delays_per_group: false,
            ignore_mirror_pods_utilization: false,
            recheck_timeout: Duration::from_mins(5),
            simulation_timeout: Duration::from_secs(30),
            max_parallelism: 10,
            max_drain_parallelism: 1,
            max_soft_taints: 10,
            candidate_ttl: Duration::from_mins(30),
            drain: DrainSettings::default(),
            windows: Vec::new(),
        }
    }
}

/// How a node is removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RemovalSettings {
    /// `--cordon-node-before-terminating`
    pub cordon: bool,
    /// `--node-delete-delay-after-taint`
    pub delay_after_taint: Duration,
    /// `--dynamic-node-delete-delay-after-taint-enabled`
    pub dynamic_delay: bool,
    /// `--max-graceful-termination-sec`; 0 for no cap.
    pub max_grace_period: Duration,
    /// `--drain-priority-config`: each stage's lowest priority, and its cap on grace periods.
    pub priority_stages: BTreeMap<i32, Duration>,
    /// `--max-pod-eviction-time`
    pub max_eviction_time: Duration,
    /// `--daemonset-eviction-for-empty-nodes`
    pub evict_daemon_sets_when_empty: bool,
    /// `--daemonset-eviction-for-occupied-nodes`
    pub evict_daemon_sets_when_occupied: bool,
    /// `--node-deletion-delay-timeout`
    pub deletion_delay_timeout: Duration,
    /// `--node-deletion-batcher-interval`
    pub batch_interval: Duration,
}

impl Default for RemovalSettings {
    fn default() -> Self {
        Self {
            cordon: true,
            delay_after_taint: Duration::from_secs(5),
            dynamic_delay: false,
            max_grace_period: Duration::from_mins(10),
            priority_stages: BTreeMap::new(),
            max_eviction_time: Duration::from_mins(2),
            evict_daemon_sets_when_empty: false,
            evict_daemon_sets_when_occupied: true,
            deletion_delay_timeout: Duration::from_mins(2),
            batch_interval: Duration::ZERO,
        }
    }
}

/// When nodes are replaced with cheaper ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ConsolidationSettings {
    /// `--consolidation`
    pub enabled: bool,
    /// `--consolidation-min-savings`, as a share of the replaced nodes' price.
    pub min_savings: f64,
    /// `--consolidation-to-spot`: whether pods may be moved from on-demand nodes to spot nodes.
    pub to_spot: bool,
}

impl Default for ConsolidationSettings {
    fn default() -> Self {
        Self { enabled: false, min_savings: 0.1, to_spot: false }
    }
}
