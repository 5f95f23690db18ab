//! The model of the cluster, kept up from changes to its objects.

mod pods;

use std::collections::BTreeMap;
use std::sync::Arc;

use core_types::{
    ConfigMap, Controller, Controllers, DaemonSet, Kind, Name, NamespacedName, Node, Object, ObjectKey, Pod, Pool,
};
pub(crate) use pods::Pods;
use scale_down_processors::DisruptionBudgets;
use scheduling::Snapshot;

use crate::Settings;
use crate::expanders::Priority;
use crate::pause::{PAUSE_CONFIG_MAP, Pause};

/// What an update means for whoever schedules decisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Nothing that decisions read has changed.
    Unchanged,
    /// The next decision will see it.
    Changed,
    /// A pod has begun to wait for a node, and more may follow.
    PodPending,
    /// A decision should follow soon: a node has joined that pods are steered to, or the pause has changed.
    Urgent,
}

/// Everything that decisions read of a cluster. Fill it completely before the first one.
pub struct Cluster {
    /// The nodes, with the pods that use room on them.
    pub(crate) snapshot: Snapshot,
    pub(crate) inventory: Inventory,
    /// Rises with every change.
    pub(crate) revision: u64,
    pool: Pool,
    config_map_names: Vec<Name>,
    steers_pods: bool,
}

/// The part of a [`Cluster`] that what-if changes never touch.
pub(crate) struct Inventory {
    pub(crate) nodes: BTreeMap<Name, Arc<Node>>,
    pub(crate) pods: Pods,
    pub(crate) daemon_sets: BTreeMap<NamespacedName, DaemonSet>,
    pub(crate) controllers: Controllers,
    pub(crate) budgets: DisruptionBudgets,
    pub(crate) config_maps: BTreeMap<Name, Arc<ConfigMap>>,
    pub(crate) pause: Pause,
}

impl Cluster {
    /// An empty cluster, for a planner with the same settings.
    pub fn new(settings: &Settings) -> Self {
        let built_in = [Priority::CONFIG_MAP, PAUSE_CONFIG_MAP].map(Name::from);
        Self {
            snapshot: Snapshot::new(settings.scheduler.clone()),
            inventory: Inventory {
                nodes: BTreeMap::new(),
                pods: Pods::new(settings.pods.clone()),
                daemon_sets: BTreeMap::new(),
                controllers: Controllers::new(),
                budgets: DisruptionBudgets::default(),
                config_maps: BTreeMap::new(),
                pause: Pause::default(),
            },
            revision: 0,
            pool: Pool::default(),
            config_map_names: built_in.into_iter().chain(settings.config_maps.iter().cloned()).collect(),
            steers_pods: settings.scale_up.steer_pods,
        }
    }

    /// Adds or replaces an object. Give it only the ConfigMaps of the autoscaler's namespace; it keeps those it reads.
    pub fn set(&mut self, object: impl Into<Object>) -> Effect {
        let object = object.into();
        let effect = match object {
            Object::Pod(mut pod) => {
                self.pool.share_pod(&mut pod);
                return self.set_pooled(pod);
            }
            Object::Node(node) => self.set_node(*node),
            Object::ConfigMap(map) => self.set_config_map(map),
            Object::DaemonSet(ref set) => {
                self.inventory.controllers.insert(object.key(), None);
                changed_if(self.inventory.daemon_sets.insert(set.name.clone(), set.clone()).as_ref() != Some(set))
            }
            Object::Controller(Controller { replicas, .. }) => {
                changed_if(self.inventory.controllers.insert(object.key(), replicas) != Some(replicas))
            }
            Object::DisruptionBudget(budget) => {
                let effect = changed_if(self.inventory.budgets.get(&budget.name) != Some(&budget));
                self.inventory.budgets.set(budget);
                effect
            }
            _ => {
                self.snapshot.set_object(object);
                Effect::Changed
            }
        };
        self.revised(effect)
    }

    /// As [`set`](Self::set), for a caller that puts all of this cluster's pods through one [`Pool`] of its own.
    pub fn set_pooled(&mut self, pod: Pod) -> Effect {
        let effect = self.inventory.pods.set(pod, &mut self.snapshot);
        self.revised(effect)
    }

    /// Removes an object, if it is there.
    pub fn remove(&mut self, key: &ObjectKey) -> Effect {
        let (inventory, name) = (&mut self.inventory, &key.name.name);
        let effect = match key.kind {
            Kind::Pod => changed_if(inventory.pods.remove(&key.name, &mut self.snapshot)),
            Kind::Node => {
                self.snapshot.remove_node(name);
                changed_if(inventory.nodes.remove(name).is_some())
            }
            Kind::ConfigMap => match inventory.config_maps.remove(name) {
                Some(_) if name == PAUSE_CONFIG_MAP => {
                    inventory.pause = Pause::default();
                    Effect::Urgent
                }
                removed => changed_if(removed.is_some()),
            },
            Kind::DaemonSet => {
                inventory.daemon_sets.remove(&key.name);
                changed_if(inventory.controllers.remove(key).is_some())
            }
            Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet | Kind::Job => {
                changed_if(inventory.controllers.remove(key).is_some())
            }
            Kind::PodDisruptionBudget => changed_if(inventory.budgets.remove(&key.name)),
            _ => {
                self.snapshot.remove_object(key);
                Effect::Changed
            }
        };
        self.revised(effect)
    }

    fn revised(&mut self, effect: Effect) -> Effect {
        self.revision += u64::from(effect != Effect::Unchanged);
        effect
    }

    fn set_node(&mut self, mut node: Node) -> Effect {
        let effect = match self.inventory.nodes.get(&node.name) {
            Some(known) if **known == node => return Effect::Unchanged,
            Some(known) if known.provider_id == node.provider_id => Effect::Changed,
            _ if self.steers_pods => Effect::Urgent,
            _ => Effect::Changed,
        };
        self.pool.share_node(&mut node);
        let node = Arc::new(node);
        self.snapshot.set_node(node.clone());
        self.inventory.nodes.insert(node.name.clone(), node);
        effect
    }

    fn set_config_map(&mut self, map: ConfigMap) -> Effect {
        let (maps, name) = (&mut self.inventory.config_maps, map.name.name.clone());
        if !self.config_map_names.contains(&name) || maps.get(&name).is_some_and(|known| **known == map) {
            return Effect::Unchanged;
        }
        let mut effect = Effect::Changed;
        if name == PAUSE_CONFIG_MAP {
            self.inventory.pause = Pause::read(&map);
            effect = Effect::Urgent;
        }
        maps.insert(name, Arc::new(map));
        effect
    }

    /// The nodes, in name order.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Arc<Node>> {
        self.inventory.nodes.values()
    }

    /// The node of this name.
    pub fn node(&self, name: &str) -> Option<&Arc<Node>> {
        self.inventory.nodes.get(name)
    }

    /// The pods that have not finished and whose scheduler is allowed, in no particular order.
    pub fn pods(&self) -> impl ExactSizeIterator<Item = &Arc<Pod>> {
        self.inventory.pods.iter()
    }

    /// The pod of this name.
    pub fn pod(&self, name: &NamespacedName) -> Option<&Arc<Pod>> {
        self.inventory.pods.get(name)
    }

    /// The pods that use room on a node, which expendable ones do not.
    pub fn pods_on(&self, node: &str) -> &[Arc<Pod>] {
        self.snapshot.pods_on(node)
    }

    /// Every object, from which [`set`](Self::set) rebuilds this cluster.
    pub fn objects(&self) -> impl Iterator<Item = Object> {
        let Inventory { nodes, pods, daemon_sets, controllers, budgets, config_maps, .. } = &self.inventory;
        let controllers = controllers.iter().filter(|(key, _)| key.kind != Kind::DaemonSet);
        let controller = |(key, replicas): (&ObjectKey, &Option<u32>)| {
            Object::Controller(Controller { kind: key.kind, name: key.name.clone(), replicas: *replicas })
        };
        (self.snapshot.objects())
            .chain(nodes.values().map(|node| Node::clone(node).into()))
            .chain(daemon_sets.values().cloned().map(Object::DaemonSet))
            .chain(controllers.map(controller))
            .chain(budgets.iter().cloned().map(Object::DisruptionBudget))
            .chain(config_maps.values().map(|map| Object::ConfigMap(ConfigMap::clone(map))))
            .chain(pods.iter().map(|pod| Pod::clone(pod).into()))
    }
}

impl<O: Into<Object>> Extend<O> for Cluster {
    fn extend<I: IntoIterator<Item = O>>(&mut self, objects: I) {
        for object in objects {
            self.set(object);
        }
    }
}

fn changed_if(changed: bool) -> Effect {
    if changed { Effect::Changed } else { Effect::Unchanged }
}
