use core_types::{Name, Pod};
use hashbrown::HashMap;
use smallvec::SmallVec;

use super::query::{Anchor, Mark, Query, labels_of};
use crate::collections::Counts;

/// Finds the queries that may match a pod, without trying them all.
#[derive(Clone, Debug, Default)]
pub(super) struct Watchers {
    by_mark: HashMap<Mark, SmallVec<usize, 2>>,
    keys: Counts<Name>,
    /// How many of the queries can tell apart pods of one shape.
    on_own_labels: usize,
}

impl Watchers {
    /// Files `query` where it has the least company, and says where that is.
    pub(super) fn add(&mut self, query: &Query, id: usize) -> Anchor {
        let company = |anchor: &Anchor| -> usize {
            anchor.marks.iter().filter_map(|mark| self.by_mark.get(mark)).map(SmallVec::len).sum()
        };
        let anchor = query.anchors().into_iter().min_by_key(company).expect("a query has an anchor");
        for mark in &anchor.marks {
            self.by_mark.entry(*mark).or_default().push(id);
        }
        self.keys.add(anchor.key.clone(), 1);
        self.on_own_labels += usize::from(query.reads_own_labels());
        anchor
    }

    pub(super) fn remove(&mut self, query: &Query, id: usize, anchor: &Anchor) {
        for mark in &anchor.marks {
            let ids = self.by_mark.entry(*mark).or_default();
            ids.retain(|other| *other != id);
            if ids.is_empty() {
                self.by_mark.remove(mark);
            }
        }
        self.keys.add(anchor.key.clone(), -1);
        self.on_own_labels -= usize::from(query.reads_own_labels());
    }

    /// The ids of all queries that match `pod`, among some that do not.
    pub(super) fn candidates(&self, pod: &Pod) -> SmallVec<usize, 8> {
        if self.keys.is_empty() {
            return SmallVec::new();
        }
        let mut ids: SmallVec<_, _> = labels_of(pod)
            .filter(|(key, _)| self.keys.get(*key) > 0)
            .map(|(key, value)| Mark::new(key, value, Some(pod.namespace())))
            .flat_map(|mark| [mark, mark.in_any_namespace()])
            .filter_map(|mark| self.by_mark.get(&mark))
            .flatten()
            .copied()
            .collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    pub(super) fn read_own_labels(&self) -> bool {
        self.on_own_labels > 0
    }
}
