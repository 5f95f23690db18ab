//! Spares a quiet cluster the same fruitless search again and again.

use std::sync::Arc;

use core_types::{Name, NodeGroup, Template};
use hashbrown::HashSet;

/// A large cluster has more sets than this, and never stays the same for long.
const MOST_REMEMBERED: usize = 10_000;

/// All that decides whether a set of nodes can be replaced.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Premises {
    /// Of the cluster.
    pub(super) revision: u64,
    /// The nodes that may be drained.
    pub(super) sources: Vec<Name>,
    pub(super) destinations: Vec<Name>,
    /// Each group, with its template if it has nodes to sell.
    pub(super) groups: Vec<(NodeGroup, Option<Arc<Template>>)>,
}

/// The sets of nodes for which no move was found, while the premises hold.
#[derive(Clone, Debug, Default)]
pub(super) struct DeadEnds {
    premises: Premises,
    sets: HashSet<Vec<Name>>,
}

impl DeadEnds {
    /// Forgets the sets unless they were found under these premises.
    pub(super) fn suppose(&mut self, premises: Premises) {
        if premises != self.premises || self.sets.len() > MOST_REMEMBERED {
            *self = Self { premises, sets: HashSet::new() };
        }
    }

    pub(super) fn add(&mut self, set: Vec<Name>) {
        self.sets.insert(set);
    }

    pub(super) fn contains(&self, set: &[Name]) -> bool {
        self.sets.contains(set)
    }
}
