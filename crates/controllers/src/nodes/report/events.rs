//! Kubernetes events, with Cluster Autoscaler's reasons and words.

use core_types::NamespacedName;
use itertools::Itertools;
use kube_edge::Severity::{Normal, Warning};
use kube_edge::{ObjectRef, Recorder, Severity};
use planner::{
    Abandonment, Cluster, Halt, Increase, Notice, Obstacle, Plan, Removal, RemovalCause, ScaleUpFailure, Unhelped,
};

/// Events name a few of a drained node's pods.
const MAX_PODS_NAMED: usize = 30;

pub(super) struct Events<'a> {
    pub(super) recorder: &'a Recorder,
    pub(super) cluster: &'a Cluster,
    /// The status ConfigMap, if there is one.
    pub(super) status: Option<ObjectRef>,
}

impl Events<'_> {
    pub(super) fn decided(&self, plan: &Plan) {
        match plan.halt {
            Some(Halt::Paused) | None => {}
            Some(halt) => self.on_status(Warning, "ClusterUnhealthy", halt.to_string()),
        }
        for choice in &plan.scale_up.choices {
            self.on_status(Normal, "ScaleUpChosen", format!("Scale-up: {choice}"));
        }
        for Increase { group, from, to, max, .. } in &plan.scale_up.increases {
            let message = format!("Scale-up: setting group {group} size to {to} instead of {from} (max: {max})");
            self.on_status(Normal, "ScaledUpGroup", message);
        }
        for Unhelped { pods, obstacle } in &plan.scale_up.unhelped {
            if *obstacle == Obstacle::MaxNodesTotal {
                let nodes = plan.status.counts.registered();
                self.on_status(Warning, "MaxNodesTotalReached", format!("Max total nodes in cluster reached: {nodes}"));
            }
            if matches!(obstacle, Obstacle::Refused(_) | Obstacle::MaxNodesTotal | Obstacle::Unsupported(_)) {
                self.on_pods(pods, "NotTriggerScaleUp", &format!("pod didn't trigger scale-up: {obstacle}"));
            }
        }
    }

    pub(super) fn notice(&self, notice: &Notice) {
        match notice {
            Notice::ScaledUp(Increase { group, from, to, max, pods, .. }) => {
                let message = format!("Scale-up: group {group} size set to {to} instead of {from} (max: {max})");
                self.on_status(Normal, "ScaledUpGroup", message);
                let message = format!("pod triggered scale-up: [{{{group} {from}->{to} (max: {max})}}]");
                self.on_pods(pods, "TriggeredScaleUp", &message);
            }
            Notice::ScaleUpFailed { group, count, failure } => self.scale_up_failed(group, *count, failure),
            Notice::Withdrawn { error: None, .. } | Notice::Unmarked { error: None, .. } => {}
            Notice::Withdrawn { group, error: Some(error), .. } => {
                let message =
                    format!("Failed to decrease target size for group {group} after scale-up timeout: {error}");
                self.on_status(Warning, "FailedToRevertScaleUp", message);
            }
            Notice::MachinesDeleted { machines, error, .. } => {
                for id in machines.iter().map(|machine| machine.id()) {
                    match error {
                        None => self.on_status(Normal, "DeleteUnregistered", format!("Removed unregistered node {id}")),
                        Some(error) => {
                            let message = format!("Failed to remove node {id}: {error}");
                            self.on_status(Warning, "DeleteUnregisteredFailed", message);
                        }
                    }
                }
            }
            Notice::IdMismatch { .. } => self.on_status(Warning, "ProviderIDMismatch", notice.to_string()),
            Notice::Orphaned { .. } => self.on_status(Warning, "OrphanedMachine", notice.to_string()),
            Notice::Marked(removal) => self.marked(removal),
            Notice::Evicted { pod, uid, error } => {
                let (severity, reason, message) = match error {
                    None => (Normal, "ScaleDown", "deleting pod for node scale down"),
                    Some(_) => (Warning, "ScaleDownFailed", "failed to delete pod for ScaleDown"),
                };
                self.recorder.record(ObjectRef::pod(&*pod.namespace, &*pod.name, &**uid), severity, reason, message);
            }
            Notice::Removed(removal) => self.removed(removal),
            Notice::Abandoned { removal, cause } => {
                let attempt = match cause {
                    Abandonment::Marking(_) => "mark the node as toBeDeleted/unschedulable",
                    _ if is_empty(removal) => "delete empty node",
                    _ => "drain and delete node",
                };
                self.on_node(&removal.node, Warning, "ScaleDownFailed", &format!("failed to {attempt}: {cause}"));
            }
            Notice::Unmarked { node, error: Some(error) } => {
                let message = format!("failed to clean ToBeDeletedByClusterAutoscaler on node {node}: {error}");
                self.on_node(node, Warning, "ClusterAutoscalerCleanup", &message);
            }
            Notice::Replacing(_) | Notice::Replaced(_) => self.on_status(Normal, "Consolidation", notice.to_string()),
            Notice::NotReplaced { .. } => self.on_status(Warning, "ConsolidationFailed", notice.to_string()),
            Notice::Warning(warning) => {
                if let Some(map) = &warning.config_map {
                    let map = ObjectRef::config_map(&map.namespace, &map.name, "");
                    self.recorder.record(map, Warning, &warning.reason, &warning.message);
                }
            }
        }
    }

    fn scale_up_failed(&self, group: &str, count: u32, failure: &ScaleUpFailure) {
        let (reason, message) = match failure {
            ScaleUpFailure::Call(error) => {
                ("FailedToScaleUpGroup", format!("Scale-up failed for group {group}: {error}"))
            }
            ScaleUpFailure::Machines(error) => {
                let class = if error.out_of_resources { "OutOfResource" } else { "Other" };
                let cause = format!("{class}.{}; source errors: {}", error.code, error.message);
                ("ScaleUpFailed", format!("Failed adding {count} nodes to group {group} due to {cause}"))
            }
            ScaleUpFailure::TimedOut(limit) => {
                let limit = core_types::format_duration(*limit);
                ("ScaleUpTimedOut", format!("Nodes added to group {group} failed to register within {limit}"))
            }
        };
        self.on_status(Warning, reason, message);
    }

    fn marked(&self, removal: &Removal) {
        let Removal { node, utilization, moves, .. } = removal;
        self.on_node(node, Normal, "ScaleDown", "marked the node as toBeDeleted/unschedulable");
        if is_empty(removal) {
            return self.on_status(Normal, "ScaleDownEmpty", format!("Scale-down: removing empty node \"{node}\""));
        }
        let (cpu, memory, gpu) = (utilization.cpu, utilization.memory, utilization.gpu.unwrap_or(0.0));
        let shares = format!("{{{cpu} {memory} {gpu} 0 {} {}}}", utilization.resource, utilization.value);
        let pods = moves.iter().take(MAX_PODS_NAMED).map(|(pod, _)| &pod.name).format(",");
        let message = format!("Scale-down: removing node {node}, utilization: {shares}, pods to reschedule: {pods}");
        self.on_status(Normal, "ScaleDown", message);
    }

    fn removed(&self, removal: &Removal) {
        let node = &removal.node;
        self.on_node(node, Normal, "ScaleDown", "nodes removed by cluster autoscaler");
        if is_empty(removal) {
            self.on_status(Normal, "ScaleDownEmpty", format!("Scale-down: empty node {node} removed"));
        } else {
            self.on_status(Normal, "ScaleDown", format!("Scale-down: node {node} removed with drain"));
        }
    }

    fn on_status(&self, severity: Severity, reason: &str, message: String) {
        if let Some(status) = &self.status {
            self.recorder.record(status.clone(), severity, reason, message);
        }
    }

    fn on_node(&self, node: &str, severity: Severity, reason: &str, message: &str) {
        self.recorder.record(ObjectRef::node(node), severity, reason, message);
    }

    fn on_pods(&self, pods: &[NamespacedName], reason: &str, message: &str) {
        let pods = pods.iter().take_while(|_| self.recorder.has_room_for_pods());
        for pod in pods.filter_map(|pod| self.cluster.pod(pod)) {
            self.recorder.record(ObjectRef::pod(&**pod.namespace(), &*pod.name, &*pod.uid), Normal, reason, message);
        }
    }
}

fn is_empty(removal: &Removal) -> bool {
    removal.cause == RemovalCause::Empty || removal.moves.is_empty()
}
