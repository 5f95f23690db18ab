//! The daemon's own settings. Those that shape decisions belong to the planner.

use std::time::Duration;

/// How the daemon paces itself and reports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// Where the status ConfigMap and those that steer the planner live.
    pub namespace: String,
    /// The name of the status ConfigMap.
    pub status_config_map_name: String,
    /// Whether to keep the status ConfigMap, and the events about it.
    pub write_status_config_map: bool,
    /// Whether a pending pod, a timer or a finished action starts a loop before the scan interval is over.
    pub frequent_loops: bool,
    /// The health check fails when no loop has begun for this long.
    pub max_inactivity: Duration,
    /// The health check fails when no loop has succeeded for this long.
    pub max_failing_time: Duration,
    /// Extends the two limits above until the first success.
    pub max_startup_time: Duration,
    /// Whether to record an event that repeats one of the last five minutes.
    pub record_duplicated_events: bool,
    /// Whether to export each group's sizes, health and back-off.
    pub emit_per_node_group_metrics: bool,
    /// Whether to serve `/snapshotz`.
    pub debugging_snapshot: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            namespace: "kube-system".to_owned(),
            status_config_map_name: "cluster-autoscaler-status".to_owned(),
            write_status_config_map: true,
            frequent_loops: true,
            max_inactivity: Duration::from_mins(10),
            max_failing_time: Duration::from_mins(15),
            max_startup_time: Duration::from_mins(20),
            record_duplicated_events: false,
            emit_per_node_group_metrics: false,
            debugging_snapshot: false,
        }
    }
}
