//! Keeps purchases within each supply's maximum and the quotas.

use super::layout::Pattern;
use super::problem::{Bin, Problem};

/// On what terms the nodes of an offer, or of a bin, are sold.
#[derive(Clone)]
pub(super) struct Terms {
    pub(super) cost: f64,
    pub(super) max: u32,
    pub(super) all_or_nothing: bool,
    /// What one node uses of each quota.
    pub(super) uses: Vec<i64>,
}

impl Terms {
    /// How many nodes are paid for if `count` are used.
    fn paid(&self, count: u32) -> u32 {
        if self.all_or_nothing && count > 0 { self.max } else { count }
    }
}

impl AsRef<Self> for Terms {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// The nodes in use of each supply, and what the limits still allow.
#[derive(Clone)]
pub(super) struct Basket<'a, S = Bin> {
    supplies: &'a [S],
    pub(super) counts: Vec<u32>,
    most: Vec<u32>,
    pub(super) quotas: Vec<i64>,
}

impl<'a> Basket<'a> {
    /// An empty one, that takes at most so many nodes of each bin.
    pub(super) fn within(problem: &'a Problem, most: Vec<u32>) -> Self {
        Self { most, ..Self::of(problem, &[]) }
    }

    pub(super) fn of(problem: &'a Problem, nodes: &[Pattern]) -> Self {
        let mut basket = Self::new(&problem.bins, &problem.quotas);
        nodes.iter().for_each(|node| basket.add(node.bin));
        basket
    }
}

impl<'a, S: AsRef<Terms>> Basket<'a, S> {
    pub(super) fn new(supplies: &'a [S], quotas: &[i64]) -> Self {
        let most = supplies.iter().map(|supply| supply.as_ref().max).collect();
        Self { supplies, counts: vec![0; supplies.len()], most, quotas: quotas.to_vec() }
    }

    /// How many more nodes must be paid for to use one more.
    pub(super) fn step(&self, supply: usize) -> u32 {
        let (terms, count) = (self.supplies[supply].as_ref(), self.counts[supply]);
        terms.paid(count + 1) - terms.paid(count)
    }

    pub(super) fn allows(&self, supply: usize) -> bool {
        let (step, uses) = (i64::from(self.step(supply)), &self.supplies[supply].as_ref().uses);
        self.counts[supply] < self.most[supply]
            && uses.iter().zip(&self.quotas).all(|(uses, left)| uses.saturating_mul(step) <= *left.max(&0))
    }

    pub(super) fn add(&mut self, supply: usize) {
        self.charge(supply, 1);
        self.counts[supply] += 1;
    }

    pub(super) fn remove(&mut self, supply: usize) {
        self.counts[supply] -= 1;
        self.charge(supply, -1);
    }

    fn charge(&mut self, supply: usize, sign: i64) {
        let nodes = sign * i64::from(self.step(supply));
        for (left, uses) in self.quotas.iter_mut().zip(&self.supplies[supply].as_ref().uses) {
            *left = left.saturating_sub(uses.saturating_mul(nodes));
        }
    }

    pub(super) fn cost(&self) -> f64 {
        let terms = self.supplies.iter().map(S::as_ref);
        terms.zip(&self.counts).map(|(terms, count)| terms.cost * f64::from(terms.paid(*count))).sum()
    }
}
