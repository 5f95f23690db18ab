//! What each reason means, and what an operator can do about it.

use core_types::UnremovableReason::{self, *};
use core_types::well_known::{SAFE_LOCAL_VOLUMES_ANNOTATION, SAFE_TO_EVICT_ANNOTATION, SCALE_DOWN_DISABLED_ANNOTATION};
use core_types::{BlockingReason, Pod};

pub(crate) fn meaning(reason: UnremovableReason) -> &'static str {
    match reason {
        ScaleDownDisabledAnnotation => "it is annotated scale-down-disabled",
        ScaleDownUnreadyDisabled => "it is not ready, and such nodes are not removed",
        NotAutoscaled => "it is in no managed group",
        NotUnneededLongEnough | NotUnreadyLongEnough => "it has not been unneeded for long enough",
        NodeGroupMinSizeReached => "its group is at its minimum",
        NodeGroupMaxDeletionCountReached => "as many removals as are allowed at once are under way",
        AtomicScaleDownFailed => "its group goes whole or not at all",
        MinimalResourceLimitExceeded => "the cluster would fall below a minimum",
        CurrentlyBeingDeleted => "it is being removed already",
        NotUnderutilized => "its requests are above the utilization threshold",
        NotUnneededOtherReason => "it is still needed",
        RecentlyUnremovable => "it could not be emptied a short while ago",
        NoPlaceToMovePods => "its pods fit no other node",
        BlockedByPod => "one of its pods may not be evicted",
        UnexpectedError => "it could not be judged",
        BlockedByOnCompletionPod => "one of its pods must first run to its end",
    }
}

/// What would lift this reason, unless that depends on a pod or is said by the reason's detail.
pub(super) fn release_node(reason: UnremovableReason) -> Option<String> {
    let advice = match reason {
        ScaleDownDisabledAnnotation => &format!("remove the annotation {SCALE_DOWN_DISABLED_ANNOTATION}"),
        ScaleDownUnreadyDisabled => "repair the node, or set --scale-down-unready-enabled=true",
        NotAutoscaled => "put it in a group that the provider or --groups lists",
        NotUnneededLongEnough => "wait, or shorten --scale-down-unneeded-time",
        NotUnreadyLongEnough => "wait, or shorten --scale-down-unready-time",
        NodeGroupMinSizeReached => "lower the group's minimum size",
        NodeGroupMaxDeletionCountReached => "wait, or raise --max-scale-down-parallelism or --max-drain-parallelism",
        AtomicScaleDownFailed => "release the other nodes of its group",
        MinimalResourceLimitExceeded => "lower the minimum in --cores-total, --memory-total or --gpu-total",
        NotUnderutilized => {
            "lower its pods' requests, or raise --scale-down-utilization-threshold \
             (--scale-down-gpu-utilization-threshold on a GPU node)"
        }
        RecentlyUnremovable => "it is tried again after --unremovable-node-recheck-timeout",
        NoPlaceToMovePods => MAKE_ROOM,
        CurrentlyBeingDeleted | NotUnneededOtherReason | UnexpectedError | BlockedByPod | BlockedByOnCompletionPod => {
            return None;
        }
    };
    Some(advice.into())
}

pub(super) const MAKE_ROOM: &str = "make room on the other nodes, or loosen the pod's constraints";

/// What would let `pod` be evicted, unless the reason itself says so.
pub(super) fn release_pod(pod: &Pod, reason: &BlockingReason) -> Option<String> {
    let annotate = format!("annotate it {SAFE_TO_EVICT_ANNOTATION}=true");
    Some(match reason {
        BlockingReason::ControllerNotFound => "delete the pod, or create its controller again".into(),
        BlockingReason::MinReplicasReached => "add replicas, or lower --min-replica-count".into(),
        BlockingReason::NotReplicated if pod.owner.is_some() => {
            format!("{annotate}, or set --skip-nodes-with-custom-controller-pods=false")
        }
        BlockingReason::NotReplicated => format!("run it under a controller, or {annotate}"),
        BlockingReason::UnmovableKubeSystemPod => {
            format!("give it a disruption budget, {annotate}, or set --skip-nodes-with-system-pods=false")
        }
        BlockingReason::NotSafeToEvictAnnotation => format!("remove its annotation {SAFE_TO_EVICT_ANNOTATION}"),
        BlockingReason::LocalStorageRequested(volume) => format!(
            "list {volume} in its annotation {SAFE_LOCAL_VOLUMES_ANNOTATION}, \
             or set --skip-nodes-with-local-storage=false"
        ),
        BlockingReason::NotEnoughPdb(budget) if pod.ready => {
            format!("add ready replicas, or loosen the budget {budget}")
        }
        BlockingReason::NotEnoughPdb(budget) => {
            format!("the pod is not ready, so set unhealthyPodEvictionPolicy: AlwaysAllow on the budget {budget}")
        }
        BlockingReason::Unsupported(_) => "move or delete the pod yourself".into(),
        BlockingReason::Other(_) => return None,
    })
}
