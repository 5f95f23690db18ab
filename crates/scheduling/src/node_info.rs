use std::array;
use std::sync::Arc;

use core_types::{Node, Pod, Resources};
use slab::Slab;

use crate::scoring::Load;

/// A node's place in [`Nodes`]. It follows arrival order and is reused, so it never settles a tie.
pub(crate) type NodeId = usize;
pub(crate) type Nodes = Slab<NodeInfo>;

/// A node and the pods on it.
#[derive(Clone, Debug)]
pub struct NodeInfo {
    pub(crate) node: Arc<Node>,
    pods: Vec<Arc<Pod>>,
    /// How the name of each pod begins, which mostly orders it without a look at the others.
    initials: Vec<u64>,
    pub(crate) load: Load,
    terminating: u32,
}

impl NodeInfo {
    pub(crate) fn new(node: Arc<Node>) -> Self {
        Self { node, pods: Vec::new(), initials: Vec::new(), load: Load::default(), terminating: 0 }
    }

    /// The node.
    pub fn node(&self) -> &Arc<Node> {
        &self.node
    }

    /// Its pods, ordered by name and then namespace.
    pub fn pods(&self) -> &[Arc<Pod>] {
        &self.pods
    }

    /// The sum of their requests, with their number as `pods`.
    pub fn requested(&self) -> &Resources {
        &self.load.requested
    }

    /// Whether any of them is being deleted.
    pub fn has_terminating_pods(&self) -> bool {
        self.terminating > 0
    }

    /// What is left, which is negative where the node is overcommitted.
    pub fn free(&self) -> Resources {
        let mut free = self.node.allocatable.clone();
        free -= &self.load.requested;
        free
    }

    pub(crate) fn add(&mut self, pod: Arc<Pod>) {
        fn order(pod: &Pod) -> (&str, &str, &str) {
            (&pod.name, pod.namespace(), &pod.uid)
        }
        self.load.add(&pod.shape, 1);
        self.terminating += u32::from(pod.deleted.is_some());
        let initials = u64::from_be_bytes(array::from_fn(|at| pod.name.as_bytes().get(at).copied().unwrap_or(0)));
        let alike =
            self.initials.partition_point(|it| *it < initials)..self.initials.partition_point(|it| *it <= initials);
        let position = alike.start + self.pods[alike].partition_point(|other| order(other) <= order(&pod));
        self.initials.insert(position, initials);
        self.pods.insert(position, pod);
    }

    /// Whether the pod was there.
    pub(crate) fn remove(&mut self, pod: &Arc<Pod>) -> bool {
        let Some(position) = self.pods.iter().rposition(|other| Arc::ptr_eq(other, pod)) else { return false };
        self.pods.remove(position);
        self.initials.remove(position);
        self.terminating -= u32::from(pod.deleted.is_some());
        // A sum that has saturated has forgotten its parts.
        if self.requested().iter().any(|(_, amount)| amount == i64::MAX) {
            self.load = Load::default();
            self.pods.iter().for_each(|pod| self.load.add(&pod.shape, 1));
        } else {
            self.load.add(&pod.shape, -1);
        }
        true
    }

    pub(crate) fn into_parts(self) -> (Arc<Node>, Vec<Arc<Pod>>) {
        (self.node, self.pods)
    }
}
