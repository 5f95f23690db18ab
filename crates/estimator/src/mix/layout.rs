//! Solutions of a [`Problem`].

use super::problem::{Problem, Size};

/// So many pods of each of some items.
pub(super) type Contents = Vec<(usize, u32)>;

/// One node and its pods.
#[derive(Clone)]
pub(super) struct Pattern {
    pub(super) bin: usize,
    pub(super) pods: Contents,
}

impl Pattern {
    pub(super) fn value(&self, values: &[f64]) -> f64 {
        self.pods.iter().map(|(item, count)| values[*item] * f64::from(*count)).sum()
    }

    pub(super) fn volume(&self, problem: &Problem) -> Size {
        let mut volume = Size::default();
        self.pods.iter().for_each(|(item, count)| problem.items[*item].take_from(&mut volume, -f64::from(*count)));
        volume
    }

    /// Whether a node of `bin` would hold the same pods, whose volume is given.
    pub(super) fn fits(&self, problem: &Problem, bin: usize, volume: &Size) -> bool {
        let bin = &problem.bins[bin];
        volume.iter().zip(&bin.room).all(|(volume, room)| volume <= room)
            && self.pods.iter().all(|(item, _)| bin.takes[*item])
    }
}

/// Nodes with their pods, and the pods that got none.
#[derive(Clone, Default)]
pub(super) struct Layout {
    pub(super) nodes: Vec<Pattern>,
    pub(super) unplaced: Contents,
}

impl Layout {
    pub(super) fn unplaced_count(&self) -> u32 {
        self.unplaced.iter().map(|(_, count)| count).sum()
    }
}
