use core_types::{Pod, SafeToEvict, Timestamp};
use scale_down_processors::DrainSettings;

const KNOWN_CONTROLLERS: [&str; 4] = ["ReplicaSet", "ReplicationController", "StatefulSet", "Job"];

/// Why `pod` must never be evicted, whatever the budgets allow. `has_budget` says whether any covers it.
pub fn protection(pod: &Pod, has_budget: bool, settings: &DrainSettings, now: Timestamp) -> Option<&'static str> {
    let eviction = &pod.shape.eviction;
    let is_system = settings.skip_nodes_with_system_pods && *pod.namespace() == "kube-system";
    Some(match (&pod.owner, eviction.safe) {
        _ if pod.shape.mirror => "it is a static pod",
        _ if pod.shape.daemon_set => return None,
        _ if pod.shape.unsupported.is_some() => "it cannot be simulated",
        (_, Some(SafeToEvict::Yes)) => return None,
        (_, Some(SafeToEvict::No)) => "it is annotated as not safe to evict",
        (_, Some(SafeToEvict::OnCompletion)) => "it must run to its end",
        (None, _) => "it has no controller",
        (Some(owner), _)
            if settings.skip_nodes_with_custom_controller_pods && !KNOWN_CONTROLLERS.contains(&&*owner.kind) =>
        {
            "its controller is of an unknown kind"
        }
        _ if is_system && !has_budget && now.since(pod.created) <= settings.system_pod_timeout => {
            "it is a young system pod"
        }
        _ if settings.skip_nodes_with_local_storage && eviction.local_volume.is_some() => {
            "it has data on the node's disk"
        }
        _ => return None,
    })
}
