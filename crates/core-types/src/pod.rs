use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    ClaimRef, HostPort, InlineVolume, Kind, Labelled, Labels, Name, NamespacedName, Node, NodeSelector,
    PodAffinityTerm, Preferences, Resources, SpreadConstraint, Taint, Timestamp, Toleration, well_known,
};

/// What the `safe-to-evict` annotation says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SafeToEvict {
    /// `true`
    Yes,
    /// `false`
    No,
    /// `on-completion`
    OnCompletion,
}

/// What decides whether a pod may be evicted, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Eviction {
    /// The `safe-to-evict` annotation.
    pub safe: Option<SafeToEvict>,
    /// The first volume on the node's disk that `safe-to-evict-local-volumes` does not list.
    pub local_volume: Option<Name>,
    /// The `enable-ds-eviction` annotation.
    pub daemon_set: Option<bool>,
    /// `terminationGracePeriodSeconds`.
    pub grace_period: Option<Duration>,
}

/// Everything that the replicas of a workload have in common. Pods of one shape share a single copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct PodShape {
    /// The pods' namespace.
    pub namespace: Name,
    /// All labels except those in [`well_known::PER_POD_LABELS`].
    pub labels: Labels,
    /// What the scheduler reserves: containers, sidecars, resizes under way, pod-level requests and overhead.
    pub requests: Resources,
    /// `spec.priority`.
    pub priority: Option<i32>,
    /// `spec.priorityClassName`.
    pub priority_class: Name,
    /// Whether `spec.preemptionPolicy` is `Never`.
    pub never_preempts: bool,
    /// `spec.schedulerName`; absent for the default scheduler.
    pub scheduler: Option<Name>,
    /// `spec.tolerations`.
    pub tolerations: Vec<Toleration>,
    /// `spec.nodeSelector`.
    pub node_selector: Labels,
    /// Required node affinity, apart from [`Pod::only_node`].
    pub node_affinity: Option<NodeSelector>,
    /// Required pod affinity.
    pub affinity: Vec<PodAffinityTerm>,
    /// Required pod anti-affinity.
    pub anti_affinity: Vec<PodAffinityTerm>,
    /// `DoNotSchedule` constraints.
    pub spread: Vec<SpreadConstraint>,
    /// What only scoring reads.
    pub preferences: Preferences,
    /// The host ports of containers and sidecars.
    pub host_ports: Vec<HostPort>,
    /// Disks named in the pod itself.
    pub inline_volumes: Vec<InlineVolume>,
    /// Whether and how it may be evicted.
    pub eviction: Eviction,
    /// The `pod-scale-up-delay` annotation.
    pub scale_up_delay: Option<Duration>,
    /// Whether it stands for a static pod, which only its kubelet can start or stop.
    pub mirror: bool,
    /// Whether a DaemonSet controls it, or the `daemonset-pod` annotation says so.
    pub daemon_set: bool,
    /// Why it cannot be simulated: it is unreadable, or uses device claims. Such a pod pins its node and adds none.
    pub unsupported: Option<Name>,
}

impl PodShape {
    /// Pods in the `default` namespace with these requests and no constraint.
    pub fn requesting(requests: Resources) -> Self {
        Self { namespace: "default".into(), requests, ..Self::default() }
    }

    fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    /// The name of the scheduler that places it.
    pub fn scheduler_name(&self) -> &str {
        self.scheduler.as_deref().unwrap_or(well_known::DEFAULT_SCHEDULER)
    }

    /// Whether it requires anything of other pods: affinity, anti-affinity or a spread.
    pub fn heeds_neighbours(&self) -> bool {
        !(self.affinity.is_empty() && self.anti_affinity.is_empty() && self.spread.is_empty())
    }

    /// Whether any toleration covers `taint`.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// The first taint that keeps it off `node`.
    pub fn untolerated<'a>(&self, node: &'a Node) -> Option<&'a Taint> {
        node.taints.iter().find(|taint| taint.repels() && !self.tolerates(taint))
    }

    /// Whether `node` passes the node selector and the required node affinity.
    pub fn selects(&self, node: &Node) -> bool {
        self.node_selector.iter().all(|(key, value)| node.labels.has(key, value))
            && self.node_affinity.as_ref().is_none_or(|affinity| affinity.matches(node))
    }
}

/// The controller that owns a pod, in the pod's namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Owner {
    /// Such as `ReplicaSet`.
    pub kind: Name,
    /// The controller's name.
    pub name: Name,
    /// The controller's uid.
    pub uid: Name,
}

impl Owner {
    /// Its kind, if that is one of [`Kind::CONTROLLERS`].
    pub fn known_kind(&self) -> Option<Kind> {
        Kind::CONTROLLERS.into_iter().find(|kind| self.kind == kind.name())
    }
}

/// Where a pod is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Phase {
    /// Not all containers have started.
    #[default]
    Pending,
    /// Started, or in an unknown state.
    Running,
    /// `Succeeded` or `Failed`.
    Finished,
}

/// What the scheduler has said of a pod, by its `PodScheduled` condition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scheduling {
    /// Nothing yet.
    #[default]
    Unprocessed,
    /// It fits no node.
    Unschedulable,
    /// Anything else: it is scheduled, or held by a gate or an error.
    Other,
}

/// A pod, cut down to what node scaling reads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
    /// Unique within the shape's namespace.
    pub name: Name,
    /// Tells it from an earlier pod of the same name.
    pub uid: Name,
    /// What it shares with its replicas.
    #[serde(skip_serializing_if = "PodShape::is_blank")]
    pub shape: Arc<PodShape>,
    /// The labels in [`well_known::PER_POD_LABELS`].
    pub own_labels: Labels,
    /// Only the annotations that a processor has asked for.
    pub annotations: Labels,
    /// Its controller.
    pub owner: Option<Arc<Owner>>,
    /// The persistent volume claims that it mounts.
    pub claims: Box<[ClaimRef]>,
    /// The one node that its affinity names, as a DaemonSet's pods do.
    pub only_node: Option<Name>,
    /// `spec.nodeName`.
    pub node: Option<Name>,
    /// `status.nominatedNodeName`.
    pub nominated_node: Option<Name>,
    /// When it was created.
    pub created: Timestamp,
    /// `metadata.deletionTimestamp`.
    pub deleted: Option<Timestamp>,
    /// `status.phase`.
    pub phase: Phase,
    /// The scheduler's verdict.
    pub scheduling: Scheduling,
    /// Whether its `Ready` condition is true.
    pub ready: bool,
}

impl Pod {
    /// A pod without a controller that the scheduler has found no node for.
    pub fn pending(name: impl Into<Name>, shape: impl Into<Arc<PodShape>>) -> Self {
        let name = name.into();
        Self { uid: name.clone(), name, shape: shape.into(), scheduling: Scheduling::Unschedulable, ..Self::default() }
    }

    /// The same pod, running and ready on `node`.
    pub fn running_on(self, node: impl Into<Name>) -> Self {
        Self { node: Some(node.into()), phase: Phase::Running, scheduling: Scheduling::Other, ready: true, ..self }
    }

    /// The same pod, controlled by `name` of `kind`.
    pub fn owned_by(self, kind: &str, name: &str) -> Self {
        Self { owner: Some(Arc::new(Owner { kind: kind.into(), name: name.into(), uid: name.into() })), ..self }
    }

    /// Its namespace.
    #[inline]
    pub fn namespace(&self) -> &Name {
        &self.shape.namespace
    }

    /// All of its labels.
    pub fn labels(&self) -> impl Iterator<Item = (&Name, &Name)> + Clone {
        self.shape.labels.iter().chain(self.own_labels.iter())
    }

    /// Its namespace and name.
    pub fn key(&self) -> NamespacedName {
        NamespacedName::new(self.namespace(), &self.name)
    }

    /// Whether it comes and goes with its node, as DaemonSet and static pods do.
    #[inline]
    pub fn belongs_to_node(&self) -> bool {
        self.shape.daemon_set || self.shape.mirror
    }

    /// When a deleted pod should have ended long ago: once its grace period and a further 30 s have passed.
    #[inline]
    pub fn long_terminating_from(&self) -> Option<Timestamp> {
        let grace = self.shape.eviction.grace_period.unwrap_or(well_known::DEFAULT_GRACE_PERIOD);
        Some(self.deleted? + grace + Duration::from_secs(30) + Duration::from_nanos(1))
    }

    /// Whether [that time](Self::long_terminating_from) has come.
    #[inline]
    pub fn is_long_terminating(&self, now: Timestamp) -> bool {
        self.long_terminating_from().is_some_and(|from| now >= from)
    }

    /// The pod that its controller would make if it were evicted: the same, with no node.
    pub fn replacement(&self) -> Self {
        Self {
            node: None,
            nominated_node: None,
            deleted: None,
            phase: Phase::Pending,
            scheduling: Scheduling::Unschedulable,
            ready: false,
            ..self.clone()
        }
    }
}

impl Labelled for Pod {
    fn label(&self, key: &str) -> Option<&Name> {
        self.shape.labels.get(key).or_else(|| self.own_labels.get(key))
    }
}
