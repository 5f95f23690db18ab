use std::collections::VecDeque;
use std::sync::Arc;

use core_types::Name;

/// The nodes that changed lately, from which a [`Placer`](crate::Placer) catches up.
#[derive(Clone, Debug, Default)]
pub(crate) struct Journal {
    recent: VecDeque<Name>,
    revision: u64,
    readers: Reader,
}

/// Changes are kept only while somebody holds one of these.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reader(Arc<()>);

impl Journal {
    /// Keeps about as many changes as there are nodes: a reader further behind may as well start afresh.
    pub(crate) fn note(&mut self, node: &Name, node_count: usize) {
        if Arc::strong_count(&self.readers.0) == 1 {
            return self.note_all();
        }
        if self.recent.len() > node_count.max(1024) {
            self.recent.pop_front();
        }
        self.recent.push_back(node.clone());
        self.revision += 1;
    }

    /// Notes a change that may concern any node.
    pub(crate) fn note_all(&mut self) {
        self.recent.clear();
        self.revision += 1;
    }

    pub(crate) fn reader(&self) -> Reader {
        self.readers.clone()
    }

    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    /// The nodes changed after `revision`, unless some have been forgotten.
    pub(crate) fn since(&self, revision: u64) -> Option<impl Iterator<Item = &Name>> {
        let missed = usize::try_from(self.revision.checked_sub(revision)?).ok()?;
        Some(self.recent.range(self.recent.len().checked_sub(missed)?..))
    }
}
