//! Weighted max-min fairness, in integers.

use std::cmp::Reverse;

use super::sum;

/// Levels are fixed-point numbers, fine enough that one step adds at most one replica to any member.
const FRACTION_BITS: u32 = u16::BITS;

/// Replicas that are handed out in tiers: each call serves one, and gets only what the earlier ones left.
pub(super) struct Pool {
    pub(super) spare: u64,
    pub(super) shares: Vec<u32>,
    weights: Vec<u16>,
    precedence: Vec<u32>,
}

/// A member that has room in the tier being served.
struct Taker {
    index: usize,
    weight: u64,
    offset: u64,
    from: u64,
    to: u64,
}

impl Taker {
    fn at(&self, level: u64) -> u64 {
        (self.offset + ((level * self.weight) >> FRACTION_BITS)).max(self.from).min(self.to)
    }
}

impl Pool {
    /// Takes each member's weight and precedence. An odd replica goes to the one furthest below its precedence.
    pub(super) fn new(spare: u64, members: impl Iterator<Item = (u16, u32)>) -> Self {
        let (weights, precedence): (Vec<_>, _) = members.unzip();
        Self { spare, shares: vec![0; weights.len()], weights, precedence }
    }

    /// Raises shares towards their `brim`, the lowest for its weight first.
    pub(super) fn level_up(&mut self, brim: impl Fn(usize) -> u32) {
        self.pour(brim, |_| 0);
    }

    /// Raises shares towards their `brim`, adding in proportion to weight whatever they already have.
    pub(super) fn top_up(&mut self, brim: impl Fn(usize) -> u32) {
        self.pour(brim, |share| share);
    }

    fn pour(&mut self, brim: impl Fn(usize) -> u32, offset: fn(u64) -> u64) {
        if self.spare == 0 {
            return;
        }
        let taker = |(index, (&share, &weight)): (usize, (&u32, &u16))| {
            let (from, to) = (u64::from(share), u64::from(brim(index)));
            (from < to).then(|| Taker { index, weight: weight.max(1).into(), offset: offset(from), from, to })
        };
        let takers: Vec<_> = self.shares.iter().zip(&self.weights).enumerate().filter_map(taker).collect();
        let level = highest_level(&takers, self.spare);
        let before = sum(self.shares.iter().copied());
        for taker in &takers {
            self.shares[taker.index] = taker.at(level) as u32;
        }
        self.spare -= sum(self.shares.iter().copied()) - before;

        let next_in_line = takers.iter().filter(|taker| taker.at(level + 1) > taker.at(level));
        let mut tied: Vec<_> = next_in_line.map(|taker| taker.index).collect();
        tied.sort_by_key(|&index| Reverse(i64::from(self.precedence[index]) - i64::from(self.shares[index])));
        for (index, _) in tied.into_iter().zip(0..self.spare) {
            self.shares[index] += 1;
            self.spare -= 1;
        }
    }
}

/// The highest level to which `spare` can bring all the takers.
fn highest_level(takers: &[Taker], spare: u64) -> u64 {
    let affordable = |level| takers.iter().map(|taker| taker.at(level) - taker.from).sum::<u64>() <= spare;
    let full = takers.iter().map(|taker| taker.to.min(taker.from + spare)).max().unwrap_or(0) << FRACTION_BITS;
    if affordable(full) {
        return full;
    }
    let (mut low, mut high) = (0, full);
    while high - low > 1 {
        let middle = low.midpoint(high);
        if affordable(middle) { low = middle } else { high = middle }
    }
    low
}
