use std::collections::BTreeMap;
use std::sync::Arc;

use core_types::{Kind, Labels, Name, Namespace, Node, Object, ObjectKey, Pod, Template};
use hashbrown::HashMap;

use crate::census::Census;
use crate::fork::Undo;
use crate::journal::Journal;
use crate::node_info::{NodeId, Nodes};
use crate::storage::Storage;
use crate::{NodeInfo, Profile};

/// The nodes of a cluster, the pods on them, and the other objects that the scheduler reads.
///
/// It is meant to last, and to be updated as events arrive. [`fork`](Self::fork) tries changes out.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub(crate) profile: Profile,
    pub(crate) nodes: Nodes,
    pub(crate) ids: HashMap<Name, NodeId>,
    pub(crate) in_order: BTreeMap<Name, NodeId>,
    /// Pods whose node is not known. They count for nothing until it is.
    parked: HashMap<Name, Vec<Arc<Pod>>>,
    pub(crate) census: Census,
    pub(crate) storage: Storage,
    pub(crate) journal: Journal,
    /// Present while a fork is open.
    pub(crate) undo: Option<Vec<Undo>>,
}

impl Snapshot {
    /// An empty cluster, whose scheduler is configured so.
    pub fn new(profile: Profile) -> Self {
        Self { profile, ..Self::default() }
    }

    /// How the scheduler is configured.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// The node called `name`.
    pub fn node(&self, name: &str) -> Option<&NodeInfo> {
        self.ids.get(name).map(|id| &self.nodes[*id])
    }

    /// The pods on `node`, of which an unknown one has none.
    pub fn pods_on(&self, node: &str) -> &[Arc<Pod>] {
        self.node(node).map_or(&[], NodeInfo::pods)
    }

    /// Every node, in name order.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &NodeInfo> + DoubleEndedIterator + Clone {
        self.in_order.values().map(|id| &self.nodes[*id])
    }

    /// How many nodes there are.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Adds a node, or replaces the one of that name and keeps its pods.
    pub fn set_node(&mut self, node: Arc<Node>) {
        let name = node.name.clone();
        if let Some(&id) = self.ids.get(&name) {
            let old = self.nodes[id].node.clone();
            let recount = old.labels != node.labels || old.taints != node.taints;
            if recount {
                self.count_out(id);
            }
            self.nodes[id].node = node;
            if recount {
                self.count_in(id);
            }
            self.record(&name, || Undo::SetNode(old));
        } else {
            let mut info = NodeInfo::new(node);
            self.parked.remove(&name).into_iter().flatten().for_each(|pod| info.add(pod));
            let id = self.nodes.insert(info);
            self.ids.insert(name.clone(), id);
            self.in_order.insert(name.clone(), id);
            self.count_in(id);
            self.record(&name, || Undo::RemoveNode(name.clone()));
        }
    }

    /// Removes a node, if it is there. Its pods are parked, and return if it does.
    pub fn remove_node(&mut self, name: &str) {
        let Some((name, id)) = self.ids.remove_entry(name) else { return };
        self.in_order.remove(&name);
        self.count_out(id);
        let (node, pods) = self.nodes.remove(id).into_parts();
        if !pods.is_empty() {
            self.parked.insert(name.clone(), pods);
        }
        self.record(&name, || Undo::SetNode(node));
    }

    /// Adds a copy of the template's node called `name`, with the template's pods.
    pub fn add_from_template(&mut self, template: &Template, name: Name) {
        self.set_node(Arc::new(template.node.renamed(&name)));
        for pod in &template.pods {
            self.add_pod(pod.clone(), &name);
        }
    }

    /// Puts `pod` on `node` without any check. If there is no such node, the pod is parked until there is.
    pub fn add_pod(&mut self, pod: Arc<Pod>, node: &Name) {
        self.record(node, || Undo::RemovePod(pod.clone(), node.clone()));
        match self.ids.get(node) {
            Some(&id) => {
                self.count(&pod, id, 1);
                self.nodes[id].add(pod);
            }
            None => self.parked.entry(node.clone()).or_default().push(pod),
        }
    }

    /// Takes this very pod, not merely an equal one, off `node`, if it is there.
    pub fn remove_pod(&mut self, pod: &Arc<Pod>, node: &str) {
        let node = if let Some((name, &id)) = self.ids.get_key_value(node) {
            let name = name.clone();
            if !self.nodes[id].remove(pod) {
                return;
            }
            self.count(pod, id, -1);
            name
        } else {
            let Some((name, pods)) = self.parked.get_key_value_mut(node) else { return };
            let Some(position) = pods.iter().position(|other| Arc::ptr_eq(other, pod)) else { return };
            let name = name.clone();
            pods.swap_remove(position);
            if pods.is_empty() {
                self.parked.remove(node);
            }
            name
        };
        self.record(&node, || Undo::AddPod(pod.clone(), node.clone()));
    }

    /// Adds or replaces a namespace or a storage object, and ignores any other kind. No fork takes this back.
    pub fn set_object(&mut self, object: Object) {
        match object {
            Object::Namespace(Namespace { name, labels }) => self.set_namespace(name, Some(labels)),
            other => self.storage.set(other),
        }
    }

    /// Removes a namespace or a storage object, and ignores any other kind. No fork takes this back.
    pub fn remove_object(&mut self, key: &ObjectKey) {
        match key.kind {
            Kind::Namespace => self.set_namespace(key.name.name.clone(), None),
            _ => self.storage.remove(key),
        }
    }

    /// Copies of the namespaces and storage objects, by kind and name.
    pub fn objects(&self) -> impl Iterator<Item = Object> {
        let namespaces = self.census.namespaces().iter();
        namespaces
            .map(|(name, labels)| Object::Namespace(Namespace { name: name.clone(), labels: labels.clone() }))
            .chain(self.storage.objects())
    }

    fn set_namespace(&mut self, name: Name, labels: Option<Labels>) {
        self.census.set_namespace(name, labels);
        self.journal.note_all();
    }

    fn record(&mut self, node: &Name, undo: impl FnOnce() -> Undo) {
        self.journal.note(node, self.nodes.len());
        if let Some(log) = &mut self.undo {
            log.push(undo());
        }
    }

    fn count(&mut self, pod: &Arc<Pod>, node: NodeId, sign: i32) {
        self.census.count(pod, node, sign, &self.nodes);
        self.storage.count(pod, sign);
    }

    fn count_in(&mut self, id: NodeId) {
        self.census.add_node(id, &self.nodes[id].node);
        self.count_pods(id, 1);
    }

    fn count_out(&mut self, id: NodeId) {
        self.count_pods(id, -1);
        self.census.remove_node(id);
    }

    fn count_pods(&mut self, id: NodeId, sign: i32) {
        for pod in self.nodes[id].pods().to_vec() {
            self.count(&pod, id, sign);
        }
    }
}
