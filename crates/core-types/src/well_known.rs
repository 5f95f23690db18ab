//! Names that Kubernetes, Cluster Autoscaler and their users have agreed on.

use std::time::Duration;

/// The label that is unique to each node.
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
/// A node's zone.
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
/// A node's region.
pub const REGION_LABEL: &str = "topology.kubernetes.io/region";
/// A node's machine type.
pub const INSTANCE_TYPE_LABEL: &str = "node.kubernetes.io/instance-type";
/// Stable node labels and their older names.
pub const BETA_LABELS: [(&str, &str); 3] = [
    (INSTANCE_TYPE_LABEL, "beta.kubernetes.io/instance-type"),
    (REGION_LABEL, "failure-domain.beta.kubernetes.io/region"),
    (ZONE_LABEL, "failure-domain.beta.kubernetes.io/zone"),
];
/// Labels that differ for every pod of a workload, and so are kept out of its shape.
pub const PER_POD_LABELS: [&str; 3] =
    ["apps.kubernetes.io/pod-index", "batch.kubernetes.io/job-completion-index", "statefulset.kubernetes.io/pod-name"];

/// Keeps pods off a node that is being removed. Its value is the time in Unix seconds.
pub const DELETION_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
/// Steers pods away from a node that may be removed. Its value is the time in Unix seconds.
pub const CANDIDATE_TAINT: &str = "DeletionCandidateOfClusterAutoscaler";
/// The taint that mirrors a cordon.
pub const UNSCHEDULABLE_TAINT: &str = "node.kubernetes.io/unschedulable";
/// Taints that make a node count as not ready.
pub const UNREADY_TAINTS: [&str; 3] =
    ["node.kubernetes.io/not-ready", "node.kubernetes.io/disk-pressure", "node.kubernetes.io/network-unavailable"];

/// On a node, with the value `true`: never remove it.
pub const SCALE_DOWN_DISABLED_ANNOTATION: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// On a node: its deletion waits for annotations that start with this to go.
pub const DELAY_DELETION_PREFIX: &str = "delay-deletion.cluster-autoscaler.kubernetes.io/";
/// On a pod: `true`, `false` or `on-completion`.
pub const SAFE_TO_EVICT_ANNOTATION: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// On a pod: the local volumes that may be lost, comma-separated.
pub const SAFE_LOCAL_VOLUMES_ANNOTATION: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

/// The resources that count as GPUs.
pub const GPU_RESOURCES: [&str; 5] =
    ["nvidia.com/gpu", "habana.ai/gaudi", "gpu.intel.com/xe", "amd.com/gpu", "microsoft.com/directx"];

/// The scheduler of pods that name none.
pub const DEFAULT_SCHEDULER: &str = "default-scheduler";
/// The grace period of pods that state none.
pub const DEFAULT_GRACE_PERIOD: Duration = Duration::from_secs(30);
