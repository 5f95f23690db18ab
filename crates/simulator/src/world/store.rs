//! The API server's objects. Every write is published, and wakes the controllers that it concerns.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use core_types::{Kind, Name, NamespacedName, Node, Object, ObjectKey, Pod, Resources, Scheduling, Timestamp};
use scheduling::{Profile, Snapshot};

/// What a watch reports.
#[derive(Clone, Debug)]
pub(crate) enum Change {
    Set(Object),
    Removed(ObjectKey),
}

impl Change {
    pub(crate) fn kind(&self) -> Kind {
        match self {
            Self::Set(object) => object.key().kind,
            Self::Removed(key) => key.kind,
        }
    }
}

/// The pods of one workload, by name.
pub(super) type Members = BTreeMap<Name, Arc<Pod>>;

/// A pod's place in the scheduler's queue. DaemonSet pods lead, as they reach a real node before it is ready.
/// Nominated pods go before their equals, which stands in for the room that the real scheduler holds for them.
type Turn = (Reverse<(bool, i32, bool)>, Timestamp, NamespacedName);

fn turn(pod: &Pod) -> Option<Turn> {
    let waits = pod.node.is_none() && pod.scheduling != Scheduling::Other;
    let rank = (pod.shape.daemon_set, pod.shape.priority.unwrap_or(0), pod.nominated_node.is_some());
    waits.then(|| (Reverse(rank), pod.created, pod.key()))
}

/// What has happened since each controller last ran.
#[derive(Default)]
pub(super) struct Unseen {
    pub(super) workloads: BTreeSet<usize>,
    pub(super) nodes: BTreeSet<Name>,
    pub(super) by_scheduler: bool,
}

pub(crate) struct Store {
    pub(crate) snapshot: Snapshot,
    /// The requests of all pods that have nodes.
    pub(crate) requested: Resources,
    pub(crate) allocatable: Resources,
    pub(crate) changes: Vec<Change>,
    pub(super) unseen: Unseen,
    /// By workload.
    pub(super) members: Vec<Members>,
    workload_of: HashMap<NamespacedName, usize>,
    queue: BTreeMap<Turn, Arc<Pod>>,
    /// Everything but pods and nodes.
    others: BTreeMap<ObjectKey, Object>,
}

impl Store {
    pub(super) fn new(profile: Profile, workloads: usize) -> Self {
        Self {
            snapshot: Snapshot::new(profile),
            requested: Resources::default(),
            allocatable: Resources::default(),
            changes: Vec::new(),
            unseen: Unseen { workloads: (0..workloads).collect(), ..Unseen::default() },
            members: vec![Members::new(); workloads],
            workload_of: HashMap::new(),
            queue: BTreeMap::new(),
            others: BTreeMap::new(),
        }
    }

    /// Everything, as a list would give it.
    pub(crate) fn objects(&self) -> impl Iterator<Item = Object> {
        let nodes = self.nodes().map(|node| node.clone().into());
        let pods = self.members.iter().flat_map(Members::values).map(|pod| Pod::clone(pod).into());
        self.others.values().cloned().chain(nodes).chain(pods)
    }

    pub(super) fn set_object(&mut self, object: Object) {
        if self.others.insert(object.key(), object.clone()).as_ref() != Some(&object) {
            self.snapshot.set_object(object.clone());
            self.changes.push(Change::Set(object));
        }
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.snapshot.nodes().map(|info| &**info.node())
    }

    pub(crate) fn node(&self, name: &str) -> Option<&Node> {
        self.snapshot.node(name).map(|info| &**info.node())
    }

    pub(crate) fn pods_on(&self, node: &str) -> &[Arc<Pod>] {
        self.snapshot.pods_on(node)
    }

    pub(super) fn set_node(&mut self, node: Node) {
        self.forget_capacity(&node.name);
        self.allocatable += &node.allocatable;
        self.unseen.nodes.insert(node.name.clone());
        self.unseen.by_scheduler = true;
        self.changes.push(Change::Set(node.clone().into()));
        self.snapshot.set_node(Arc::new(node));
    }

    /// Whether there is such a node.
    pub(super) fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) -> bool {
        let Some(mut node) = self.node(name).cloned() else { return false };
        edit(&mut node);
        if self.node(name) != Some(&node) {
            self.set_node(node);
        }
        true
    }

    pub(super) fn remove_node(&mut self, name: &Name) {
        self.forget_capacity(name);
        self.snapshot.remove_node(name);
        self.unseen.by_scheduler = true;
        self.changes.push(Change::Removed(ObjectKey { kind: Kind::Node, name: NamespacedName::new("", name) }));
    }

    fn forget_capacity(&mut self, node: &str) {
        if let Some(known) = self.snapshot.node(node) {
            self.allocatable -= &known.node().allocatable;
        }
    }

    /// The pods that wait for a node, in the scheduler's order.
    pub(crate) fn waiting(&self) -> impl ExactSizeIterator<Item = &Arc<Pod>> {
        self.queue.values()
    }

    /// The pod of this name and uid, and its workload.
    pub(crate) fn pod(&self, name: &NamespacedName, uid: &Name) -> Option<(&Arc<Pod>, usize)> {
        let workload = *self.workload_of.get(name)?;
        self.members[workload].get(&name.name).filter(|pod| pod.uid == *uid).map(|pod| (pod, workload))
    }

    /// Adds a pod, unless its name is taken.
    pub(super) fn add_pod(&mut self, pod: Pod, workload: usize) {
        if let Entry::Vacant(entry) = self.workload_of.entry(pod.key()) {
            entry.insert(workload);
            self.unseen.by_scheduler = true;
            self.insert(pod, workload);
        }
    }

    pub(super) fn edit_pod(&mut self, pod: &Pod, edit: impl FnOnce(&mut Pod)) {
        let Some((old, workload)) = self.take(pod) else { return };
        let mut new = Pod::clone(&old);
        edit(&mut new);
        self.unseen.by_scheduler |= (&old.node, old.deleted) != (&new.node, new.deleted);
        self.insert(new, workload);
    }

    pub(super) fn remove_pod(&mut self, pod: &Pod) {
        let Some((old, _)) = self.take(pod) else { return };
        self.workload_of.remove(&old.key());
        self.unseen.by_scheduler = true;
        self.unseen.nodes.extend(old.node.clone().filter(|_| old.shape.daemon_set));
        self.changes.push(Change::Removed(ObjectKey { kind: Kind::Pod, name: old.key() }));
    }

    fn insert(&mut self, pod: Pod, workload: usize) {
        self.changes.push(Change::Set(pod.clone().into()));
        let pod = Arc::new(pod);
        if let Some(node) = &pod.node {
            self.requested += &pod.shape.requests;
            self.snapshot.add_pod(pod.clone(), node);
        }
        self.queue.extend(turn(&pod).map(|turn| (turn, pod.clone())));
        self.members[workload].insert(pod.name.clone(), pod);
        self.unseen.workloads.insert(workload);
    }

    /// Takes out the stored version of `pod`.
    fn take(&mut self, pod: &Pod) -> Option<(Arc<Pod>, usize)> {
        let (_, workload) = self.pod(&pod.key(), &pod.uid)?;
        let stored = self.members[workload].remove(&pod.name)?;
        if let Some(node) = &stored.node {
            self.requested -= &stored.shape.requests;
            self.snapshot.remove_pod(&stored, node);
        }
        if let Some(turn) = turn(&stored) {
            self.queue.remove(&turn);
        }
        self.unseen.workloads.insert(workload);
        Some((stored, workload))
    }
}
