//! The workload controllers: which pods to create and delete, given those that exist.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use core_types::{
    Controller, DaemonSet, Kind, Labels, Name, NamespacedName, Object, Owner, Pod, PodShape, Resources, Timestamp,
};

use super::store::Members;
use crate::scenario::Amount;

#[derive(Clone, Debug)]
pub(crate) enum Behaviour {
    /// Nothing replaces its pods.
    Bare,
    Replicas {
        surge: Amount,
        unavailable: Amount,
    },
    /// `known` holds the pods of a dump, whose replacements keep their claims.
    Stateful {
        ordered: bool,
        known: BTreeMap<Name, Pod>,
    },
    /// `left` counts the pods that have yet to succeed. Without a run time, none ever does.
    Job {
        completions: u32,
        left: u32,
        run_time: Option<Duration>,
    },
    Daemon(DaemonSet),
}

impl Behaviour {
    pub(crate) fn rolling(surge: Option<Amount>, unavailable: Option<Amount>) -> Self {
        let [surge, unavailable] = [surge, unavailable].map(|amount| amount.unwrap_or(Amount::Percent(25)));
        Self::Replicas { surge, unavailable }
    }

    pub(crate) fn job(completions: u32) -> Self {
        Self::Job { completions, left: completions, run_time: None }
    }

    pub(crate) fn is_replicated(&self) -> bool {
        matches!(self, Self::Replicas { .. } | Self::Stateful { .. })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Workload {
    /// What the timeline calls it.
    pub(crate) name: NamespacedName,
    pub(crate) behaviour: Behaviour,
    /// A pod of the current revision, on no node.
    pub(crate) template: Pod,
    pub(crate) replicas: u32,
    /// Counts that override `replicas`, each with the timeline entry that set it. The last one holds.
    pub(super) overrides: Vec<(usize, u32)>,
    revision: u32,
}

pub(super) enum Order {
    /// With no name, the pod is given one.
    Create(Pod),
    Delete(Arc<Pod>),
}

pub(super) fn is_available(pod: &Pod) -> bool {
    pod.ready && pod.deleted.is_none()
}

impl Workload {
    pub(crate) fn new(name: NamespacedName, behaviour: Behaviour, template: Pod, replicas: u32) -> Self {
        let template = Pod { name: Name::default(), ..template };
        Self { name, behaviour, template, replicas, overrides: Vec::new(), revision: 1 }
    }

    pub(super) fn desired(&self) -> u32 {
        self.overrides.last().map_or(self.replicas, |(_, replicas)| *replicas)
    }

    /// How many pods a disruption budget expects of it.
    pub(super) fn expected(&self, pods: &Members) -> u32 {
        if self.behaviour.is_replicated() { self.desired() } else { pods.len() as u32 }
    }

    /// The object that owns its new pods, if the autoscaler reads that kind.
    pub(super) fn controller(&self) -> Option<Object> {
        if let Behaviour::Daemon(set) = &self.behaviour {
            return Some(Object::DaemonSet(DaemonSet { shape: self.template.shape.clone(), ..set.clone() }));
        }
        let owner = self.template.owner.as_ref()?;
        let kind = owner.known_kind().filter(|kind| *kind != Kind::DaemonSet)?;
        let name = NamespacedName::new(&self.name.namespace, &owner.name);
        Some(Object::Controller(Controller { kind, name, replicas: (kind != Kind::Job).then(|| self.desired()) }))
    }

    /// Begins a new revision, in which the non-zero `requests` replace the present ones.
    pub(super) fn roll_out(&mut self, requests: &Resources) {
        self.revision += 1;
        let mut shape = PodShape::clone(&self.template.shape);
        requests.iter().for_each(|(resource, amount)| shape.requests.set(resource, amount));
        self.template.shape = Arc::new(shape);
        if let Some(owner) = self.template.owner.as_mut().filter(|owner| owner.kind == Kind::ReplicaSet.name()) {
            let name = Name::from(format!("{}-r{}", self.name.name, self.revision));
            let uid = format!("{}/{name}", self.name.namespace).into();
            *owner = Arc::new(Owner { kind: owner.kind.clone(), name, uid });
        }
    }

    /// Pods of a dump may differ from each other, yet none is out of date until a rollout begins.
    fn is_current(&self, pod: &Pod) -> bool {
        self.revision == 1 || Arc::ptr_eq(&pod.shape, &self.template.shape)
    }

    pub(super) fn reconcile(&self, pods: &Members, now: Timestamp) -> Vec<Order> {
        let active = || pods.values().filter(|pod| pod.deleted.is_none());
        match &self.behaviour {
            Behaviour::Bare | Behaviour::Daemon(_) => Vec::new(),
            Behaviour::Job { left, .. } => {
                self.create((self.desired().min(*left) as usize).saturating_sub(active().count()))
            }
            Behaviour::Stateful { ordered, known } => self.reconcile_ordinals(pods, *ordered, known),
            Behaviour::Replicas { surge, unavailable } => {
                let (new, old): (Vec<_>, Vec<_>) = active().partition(|pod| self.is_current(pod));
                let desired = self.desired() as usize;
                let surge = surge.rounded_up(self.desired()) as usize;
                let unavailable = (unavailable.rounded_down(self.desired()) as usize).max(usize::from(surge == 0));
                let room = (desired + surge).saturating_sub(new.len() + old.len());
                let mut orders = self.create(desired.saturating_sub(new.len()).min(room));
                let staying = old.len() + new.iter().filter(|pod| pod.ready).count();
                let spare = staying.saturating_sub(desired.saturating_sub(unavailable));
                orders.extend(least_missed(old, spare, now));
                let surplus = new.len().saturating_sub(desired);
                orders.extend(least_missed(new, surplus, now));
                orders
            }
        }
    }

    fn create(&self, count: usize) -> Vec<Order> {
        (0..count).map(|_| Order::Create(self.template.clone())).collect()
    }

    fn reconcile_ordinals(&self, pods: &Members, ordered: bool, known: &BTreeMap<Name, Pod>) -> Vec<Order> {
        let mut orders = Vec::new();
        for ordinal in 0..self.desired() {
            let name = Name::from(format!("{}-{ordinal}", self.name.name));
            let pod = pods.get(&name);
            if pod.is_none() {
                let claims = known.get(&name).unwrap_or(&self.template).claims.clone();
                let own_labels = Labels::from([("statefulset.kubernetes.io/pod-name", &name)]);
                orders.push(Order::Create(Pod { name, claims, own_labels, ..self.template.clone() }));
            }
            if ordered && !pod.is_some_and(|pod| is_available(pod)) {
                return orders;
            }
        }
        let ordinal = |pod: &Pod| pod.name.rsplit('-').next().and_then(|digits| digits.parse::<u32>().ok());
        let mut highest_first: Vec<_> = pods.values().collect();
        highest_first.sort_by_key(|pod| Reverse(ordinal(pod)));
        let surplus = highest_first.iter().take_while(|pod| ordinal(pod) >= Some(self.desired()));
        let is_steady =
            orders.is_empty() && pods.len() == self.desired() as usize && pods.values().all(|pod| is_available(pod));
        let outdated = highest_first.iter().find(|pod| is_steady && !self.is_current(pod));
        let doomed = surplus.take(if ordered { 1 } else { usize::MAX }).chain(outdated);
        orders.extend(doomed.filter(|pod| pod.deleted.is_none()).map(|pod| Order::Delete(Arc::clone(pod))));
        orders
    }
}

/// Deletes `count` of `pods` in a ReplicaSet's order: unbound, unready, on a crowded node, then young.
fn least_missed(mut pods: Vec<&Arc<Pod>>, count: usize, now: Timestamp) -> impl Iterator<Item = Order> {
    if count > 0 {
        let mut crowds: HashMap<&Option<Name>, usize> = HashMap::new();
        pods.iter().for_each(|pod| *crowds.entry(&pod.node).or_default() += 1);
        let age = |pod: &Pod| now.since(pod.created).as_secs().checked_ilog2();
        pods.sort_by_cached_key(|pod| (pod.node.is_some(), pod.ready, Reverse(crowds[&pod.node]), age(pod)));
    }
    pods.into_iter().take(count).map(|pod| Order::Delete(pod.clone()))
}
