use std::hash::Hash;
use std::sync::Arc;

use hashbrown::HashSet;

use crate::{Labels, Name, Node, Owner, Pod, PodShape};

/// Keeps one shared copy of each value, and forgets those that nobody else holds.
#[derive(Debug)]
pub struct Interner<T: ?Sized> {
    values: HashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T: ?Sized> Default for Interner<T> {
    fn default() -> Self {
        Self { values: HashSet::new(), sweep_at: 0 }
    }
}

impl<T: ?Sized + Eq + Hash> Interner<T> {
    /// Replaces `value` with the shared copy of it.
    pub fn share(&mut self, value: &mut Arc<T>) {
        if self.values.len() >= self.sweep_at {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            // Sweeping at each doubling costs a constant per value.
            self.sweep_at = (2 * self.values.len()).max(1024);
        }
        *value = self.values.get_or_insert_with(&**value, |_| value.clone()).clone();
    }
}

/// Makes pods and nodes share what they have in common, which is most of their size.
#[derive(Debug, Default)]
pub struct Pool {
    names: Interner<str>,
    shapes: Interner<PodShape>,
    owners: Interner<Owner>,
}

impl Pool {
    /// Replaces `name` with the shared copy of it.
    pub fn share_name(&mut self, name: &mut Name) {
        self.names.share(&mut name.0);
    }

    /// Shares the keys and values of `labels`.
    pub fn share_labels(&mut self, labels: &mut Labels) {
        let mut shared = |name: &Name| {
            let mut name = name.clone();
            self.share_name(&mut name);
            name
        };
        *labels = labels.iter().map(|(key, value)| (shared(key), shared(value))).collect();
    }

    /// Shares the pod's shape, owner and node name. Equal shapes are then the same allocation.
    pub fn share_pod(&mut self, pod: &mut Pod) {
        self.shapes.share(&mut pod.shape);
        if let Some(owner) = &mut pod.owner {
            self.owners.share(owner);
        }
        for name in [&mut pod.node, &mut pod.only_node].into_iter().flatten() {
            self.share_name(name);
        }
        if !pod.own_labels.is_empty() {
            self.share_labels(&mut pod.own_labels);
        }
    }

    /// Shares the node's name, labels and annotations.
    pub fn share_node(&mut self, node: &mut Node) {
        self.share_name(&mut node.name);
        self.share_labels(&mut node.labels);
        self.share_labels(&mut node.annotations);
    }
}
