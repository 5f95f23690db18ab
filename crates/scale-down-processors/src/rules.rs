//! The built-in [`DrainabilityRule`](crate::DrainabilityRule)s.

use core_types::{BlockingReason, Kind, NamespacedName, ObjectKey, Owner, Phase, Pod, SafeToEvict, Timestamp};

use crate::{DrainContext, Drainability};

/// A rule that is a plain function.
type Rule = fn(&Pod, &DrainContext<'_>) -> Option<Drainability>;

/// The built-in rules in their order. A pod on which none has a verdict may be evicted.
pub(crate) const BUILT_IN: &[Rule] = &[
    mirror,
    ended,
    controller,
    daemon_set,
    unsupported,
    safe_to_evict,
    replicated,
    system,
    not_safe_to_evict,
    local_storage,
];

/// Skips a static pod, which cannot be evicted.
fn mirror(pod: &Pod, _: &DrainContext<'_>) -> Option<Drainability> {
    pod.shape.mirror.then_some(Drainability::Skip)
}

/// Skips a pod that has finished, or should have terminated long ago.
fn ended(pod: &Pod, context: &DrainContext<'_>) -> Option<Drainability> {
    (pod.phase == Phase::Finished || pod.is_long_terminating(context.now)).then_some(Drainability::Skip)
}

/// Blocks on a pod whose controller is of a known kind, but is missing or wants too few replicas.
fn controller(pod: &Pod, context: &DrainContext<'_>) -> Option<Drainability> {
    let owner = pod.owner.as_deref().filter(|_| context.settings.skip_nodes_with_custom_controller_pods)?;
    let key = ObjectKey { kind: owner.known_kind()?, name: NamespacedName::new(pod.namespace(), &owner.name) };
    let Some(replicas) = context.controllers.get(&key) else {
        return Some(Drainability::Block(BlockingReason::ControllerNotFound));
    };
    let too_few = matches!(key.kind, Kind::ReplicaSet | Kind::ReplicationController)
        && replicas.is_some_and(|replicas| replicas < context.settings.min_replica_count);
    too_few.then_some(Drainability::Block(BlockingReason::MinReplicasReached))
}

/// Allows a DaemonSet's pod, which goes with its node.
fn daemon_set(pod: &Pod, _: &DrainContext<'_>) -> Option<Drainability> {
    pod.shape.daemon_set.then_some(Drainability::Allow)
}

/// Blocks on a pod that cannot be simulated, as nobody knows whether it would fit elsewhere.
fn unsupported(pod: &Pod, _: &DrainContext<'_>) -> Option<Drainability> {
    pod.shape.unsupported.clone().map(|why| Drainability::Block(BlockingReason::Unsupported(why)))
}

/// Follows a `safe-to-evict` annotation of `true` or `on-completion`.
fn safe_to_evict(pod: &Pod, _: &DrainContext<'_>) -> Option<Drainability> {
    match pod.shape.eviction.safe? {
        SafeToEvict::Yes => Some(Drainability::Allow),
        SafeToEvict::OnCompletion => Some(Drainability::AwaitCompletion),
        SafeToEvict::No => None,
    }
}

/// Blocks on a pod that nothing is known to replace.
fn replicated(pod: &Pod, context: &DrainContext<'_>) -> Option<Drainability> {
    let trusted =
        |owner: &Owner| !context.settings.skip_nodes_with_custom_controller_pods || owner.known_kind().is_some();
    (!pod.owner.as_deref().is_some_and(trusted)).then_some(Drainability::Block(BlockingReason::NotReplicated))
}

/// Blocks on a young `kube-system` pod that has no disruption budget. A pod of unknown age counts as young.
fn system(pod: &Pod, context: &DrainContext<'_>) -> Option<Drainability> {
    let blocks = context.settings.skip_nodes_with_system_pods
        && *pod.namespace() == "kube-system"
        && (pod.created == Timestamp::EPOCH || context.now.since(pod.created) <= context.settings.system_pod_timeout)
        && context.budgets.budgets().covering(pod).next().is_none();
    blocks.then_some(Drainability::Block(BlockingReason::UnmovableKubeSystemPod))
}

/// Follows a `safe-to-evict` annotation of `false`.
fn not_safe_to_evict(pod: &Pod, _: &DrainContext<'_>) -> Option<Drainability> {
    (pod.shape.eviction.safe == Some(SafeToEvict::No))
        .then_some(Drainability::Block(BlockingReason::NotSafeToEvictAnnotation))
}

/// Blocks on a pod that would lose data kept on the node's disk.
fn local_storage(pod: &Pod, context: &DrainContext<'_>) -> Option<Drainability> {
    let volume = pod.shape.eviction.local_volume.as_ref().filter(|_| context.settings.skip_nodes_with_local_storage)?;
    Some(Drainability::Block(BlockingReason::LocalStorageRequested(volume.clone())))
}
