use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use core_types::{Name, NamespacedName, Owner, Phase, Pod, PodShape, Scheduling};
use hashbrown::{DefaultHashBuilder, HashMap, HashTable};
use scheduling::Snapshot;

use super::Effect;
use crate::PodSettings;

/// A cluster's pods by name, and which of them count.
pub(crate) struct Pods {
    settings: PodSettings,
    /// A table and not a map, since a key would be as large as the rest of the index.
    by_name: HashTable<Arc<Pod>>,
    hasher: DefaultHashBuilder,
    unbound: BTreeMap<NamespacedName, Arc<Pod>>,
    /// By the owner's uid.
    settled_replicas: HashMap<Name, u32>,
}

fn hash(hasher: &DefaultHashBuilder, namespace: &Name, name: &Name) -> u64 {
    hasher.hash_one((namespace, name))
}

fn is_named(pod: &Pod, namespace: &Name, name: &Name) -> bool {
    pod.name == *name && pod.namespace() == namespace
}

impl PodSettings {
    /// Whether a pod waits for a node that the scheduler has not found, or is not waited for to find.
    pub fn is_pending(&self, pod: &Pod) -> bool {
        let bypassed = || self.bypassed_schedulers.iter().any(|name| name == pod.shape.scheduler_name());
        pod.node.is_none()
            && pod.deleted.is_none()
            && pod.nominated_node.is_none()
            && (pod.scheduling == Scheduling::Unschedulable
                || (pod.scheduling == Scheduling::Unprocessed && bypassed()))
    }
}

impl Pods {
    pub(super) fn new(settings: PodSettings) -> Self {
        Self {
            settings,
            by_name: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
            unbound: BTreeMap::new(),
            settled_replicas: HashMap::new(),
        }
    }

    pub(crate) fn get(&self, name: &NamespacedName) -> Option<&Arc<Pod>> {
        self.find(&name.namespace, &name.name)
    }

    fn find(&self, namespace: &Name, name: &Name) -> Option<&Arc<Pod>> {
        self.by_name.find(hash(&self.hasher, namespace, name), |pod| is_named(pod, namespace, name))
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<Pod>> {
        self.by_name.iter()
    }

    /// The pods without a node that are not being deleted, in name order.
    pub(crate) fn unbound(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.unbound.values()
    }

    /// How many of an owner's pods decisions can see: those that have a node, or are known to need one.
    pub(crate) fn settled_replicas(&self, owner: &Owner) -> u32 {
        self.settled_replicas.get(&owner.uid).copied().unwrap_or(0)
    }

    fn is_visible(&self, pod: &Pod) -> bool {
        let allowed = &self.settings.allowed_schedulers;
        pod.phase != Phase::Finished
            && (allowed.is_empty() || allowed.iter().any(|name| name == pod.shape.scheduler_name()))
    }

    pub(crate) fn is_expendable(&self, shape: &PodShape) -> bool {
        shape.priority.is_some_and(|priority| priority < self.settings.expendable_priority_cutoff)
    }

    /// Whether a pod uses room on its node, and has a say in its removal.
    pub(crate) fn occupies(&self, pod: &Pod) -> bool {
        self.is_visible(pod) && !self.is_expendable(&pod.shape)
    }

    pub(crate) fn is_pending(&self, pod: &Pod) -> bool {
        self.settings.is_pending(pod)
    }

    fn settled_owner<'p>(&self, pod: &'p Pod) -> Option<&'p Name> {
        let placed = pod.deleted.is_none() && (pod.node.is_some() || pod.nominated_node.is_some());
        pod.owner.as_deref().filter(|_| placed || self.is_pending(pod)).map(|owner| &owner.uid)
    }

    pub(super) fn set(&mut self, pod: Pod, snapshot: &mut Snapshot) -> Effect {
        let known = self.find(pod.namespace(), &pod.name);
        if known.is_some_and(|known| **known == pod) {
            return Effect::Unchanged;
        }
        let was_pending = known.is_some_and(|known| known.uid == pod.uid && self.is_pending(known));
        let was_known = known.is_some() && self.remove(&pod.key(), snapshot);
        if !self.is_visible(&pod) {
            return super::changed_if(was_known);
        }
        let needs_help = self.is_pending(&pod) && !self.is_expendable(&pod.shape);
        self.insert(Arc::new(pod), snapshot);
        if needs_help && !was_pending { Effect::PodPending } else { Effect::Changed }
    }

    fn insert(&mut self, pod: Arc<Pod>, snapshot: &mut Snapshot) {
        if let Some(owner) = self.settled_owner(&pod) {
            *self.settled_replicas.entry_ref(owner).or_default() += 1;
        }
        match &pod.node {
            Some(node) if self.occupies(&pod) => snapshot.add_pod(pod.clone(), node),
            None if pod.deleted.is_none() => drop(self.unbound.insert(pod.key(), pod.clone())),
            _ => {}
        }
        let hash_of = |pod: &Arc<Pod>| hash(&self.hasher, pod.namespace(), &pod.name);
        self.by_name.insert_unique(hash_of(&pod), pod, hash_of);
    }

    pub(super) fn remove(&mut self, name: &NamespacedName, snapshot: &mut Snapshot) -> bool {
        let hash = hash(&self.hasher, &name.namespace, &name.name);
        let Ok(entry) = self.by_name.find_entry(hash, |pod| is_named(pod, &name.namespace, &name.name)) else {
            return false;
        };
        let (pod, _) = entry.remove();
        if let Some(owner) = self.settled_owner(&pod)
            && let Some(count) = self.settled_replicas.get_mut(owner)
        {
            *count -= 1;
            if *count == 0 {
                self.settled_replicas.remove(owner);
            }
        }
        match &pod.node {
            Some(node) if self.occupies(&pod) => snapshot.remove_pod(&pod, node),
            _ => drop(self.unbound.remove(name)),
        }
        true
    }
}
