use core_types::Pod;
use smallvec::SmallVec;

use super::query::{Anchor, Namespaces, Query};
use super::topology::Domain;
use crate::collections::Counts;

/// What a [`Tally`] counts: the pods that match all of one or more queries, on the nodes of a scope.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Subject {
    pub(super) queries: SmallVec<Query, 1>,
    pub(super) topology: usize,
    pub(super) scope: usize,
}

impl Subject {
    pub(super) fn includes(&self, pod: &Pod, namespaces: &Namespaces) -> bool {
        self.queries.iter().all(|query| query.matches(pod, namespaces))
    }
}

/// How many pods of a [`Subject`] each domain has.
#[derive(Clone, Debug)]
pub(super) struct Tally {
    pub(super) pods: Counts<Domain>,
    /// Entry `n` is the number of domains with more than `n` pods, so that the minimum needs no walk over domains.
    above: Vec<u32>,
    pub(super) anchor: Anchor,
    /// Whether it was asked for since the last sweep.
    pub(super) used: bool,
}

impl Tally {
    pub(super) fn new(anchor: Anchor) -> Self {
        Self { pods: Counts::default(), above: Vec::new(), anchor, used: true }
    }

    pub(super) fn count(&mut self, domain: Domain, sign: i32) {
        let now = self.pods.add(domain, sign);
        let level = now.min(now - sign) as usize;
        self.above.resize(self.above.len().max(level + 1), 0);
        self.above[level] = self.above[level].saturating_add_signed(sign);
    }

    /// The count of the emptiest of so many domains.
    pub(super) fn minimum(&self, domains: usize) -> i32 {
        self.above.partition_point(|above| *above as usize >= domains.max(1)) as i32
    }
}
