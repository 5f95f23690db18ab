use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use core_types::{Name, Node, Pod};

use crate::Snapshot;

/// What takes one change back.
#[derive(Clone, Debug)]
pub(crate) enum Undo {
    AddPod(Arc<Pod>, Name),
    RemovePod(Arc<Pod>, Name),
    SetNode(Arc<Node>),
    RemoveNode(Name),
}

/// A what-if: the snapshot, with its changes to nodes and pods taken back when this is dropped.
#[derive(Debug)]
#[must_use = "a fork takes its changes back when it is dropped"]
pub struct Fork<'a> {
    snapshot: &'a mut Snapshot,
    /// The length of the undo log to return to.
    mark: usize,
    outermost: bool,
}

impl Snapshot {
    /// Starts a what-if. It copies nothing, and may be forked in turn.
    pub fn fork(&mut self) -> Fork<'_> {
        let outermost = self.undo.is_none();
        let mark = self.undo.get_or_insert_default().len();
        Fork { snapshot: self, mark, outermost }
    }
}

impl Fork<'_> {
    /// Keeps the changes. An enclosing fork still takes them back.
    pub fn commit(mut self) {
        self.mark = usize::MAX;
    }
}

impl Drop for Fork<'_> {
    fn drop(&mut self) {
        // While the log is away from the snapshot, nothing is added to it.
        let mut log = self.snapshot.undo.take().unwrap_or_default();
        for undo in log.drain(self.mark.min(log.len())..).rev() {
            match undo {
                Undo::AddPod(pod, node) => self.snapshot.add_pod(pod, &node),
                Undo::RemovePod(pod, node) => self.snapshot.remove_pod(&pod, &node),
                Undo::SetNode(node) => self.snapshot.set_node(node),
                Undo::RemoveNode(node) => self.snapshot.remove_node(&node),
            }
        }
        self.snapshot.undo = (!self.outermost).then_some(log);
    }
}

impl Deref for Fork<'_> {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        self.snapshot
    }
}

impl DerefMut for Fork<'_> {
    fn deref_mut(&mut self) -> &mut Snapshot {
        self.snapshot
    }
}
