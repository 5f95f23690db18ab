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

/// The nodes in use of each bin, and what the limits still allow.
#[derive(Clone)]
pub(super) struct Basket<'a> {
    problem: &'a Problem,
    pub(super) counts: Vec<u32>,
    most: Vec<u32>,
    pub(super) quotas: Vec<i64>,
}

impl<'a> Basket<'a> {
    /// An empty one, that takes at most so many nodes of each bin.
    pub(super) fn within(problem: &'a Problem, most: Vec<u32>) -> Self {
        Self { problem, counts: vec![0; most.len()], most, quotas: problem.quotas.clone() }
    }

    pub(super) fn of(problem: &'a Problem, nodes: &[Pattern]) -> Self {
        let mut basket = Self::within(problem, problem.bins.iter().map(|bin| bin.max).collect());
        nodes.iter().for_each(|node| basket.add(node.bin));
        basket
    }

    /// How many nodes are paid for if `count` are used.
    fn paid(&self, bin: usize, count: u32) -> u32 {
        let bin = &self.problem.bins[bin];
        if bin.all_or_nothing && count > 0 { bin.max } else { count }
    }

    /// How many more nodes must be paid for to use one more.
    pub(super) fn step(&self, bin: usize) -> u32 {
        self.paid(bin, self.counts[bin] + 1) - self.paid(bin, self.counts[bin])
    }

    pub(super) fn allows(&self, bin: usize) -> bool {
        let (step, uses) = (i64::from(self.step(bin)), &self.problem.bins[bin].uses);
        self.counts[bin] < self.most[bin]
            && uses.iter().zip(&self.quotas).all(|(uses, left)| uses.saturating_mul(step) <= *left.max(&0))
    }

    pub(super) fn add(&mut self, bin: usize) {
        self.charge(bin, 1);
        self.counts[bin] += 1;
    }

    pub(super) fn remove(&mut self, bin: usize) {
        self.counts[bin] -= 1;
        self.charge(bin, -1);
    }

    fn charge(&mut self, bin: usize, sign: i64) {
        let nodes = sign * i64::from(self.step(bin));
        for (left, uses) in self.quotas.iter_mut().zip(&self.problem.bins[bin].uses) {
            *left = left.saturating_sub(uses.saturating_mul(nodes));
        }
    }

    pub(super) fn cost(&self) -> f64 {
        let bins = self.problem.bins.iter().zip(&self.counts).enumerate();
        bins.map(|(index, (bin, count))| bin.cost * f64::from(self.paid(index, *count))).sum()
    }
}
