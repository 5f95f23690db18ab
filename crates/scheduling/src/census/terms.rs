use core_types::Pod;

use super::query::{Anchor, Namespaces, Query};
use super::topology::Domain;
use super::watchers::Watchers;
use crate::collections::{Counts, Registry};

/// Affinity terms of the pods on nodes, which bear on other pods too, with their weight in each domain.
#[derive(Clone, Debug, Default)]
pub(super) struct Terms {
    /// By query and topology.
    terms: Registry<(Query, usize), Term>,
    pub(super) watchers: Watchers,
}

#[derive(Clone, Debug)]
struct Term {
    holders: i32,
    weights: Counts<Domain>,
    anchor: Anchor,
}

impl Terms {
    /// Counts in, or with a negative sign out, one pod in `domain` that has the term.
    pub(super) fn count(&mut self, query: Query, topology: usize, domain: Domain, weight: i32, sign: i32) {
        let id = self.terms.id((query, topology), |(query, _), id| Term {
            holders: 0,
            weights: Counts::default(),
            anchor: self.watchers.add(query, id),
        });
        let term = &mut self.terms[id];
        term.holders += sign;
        term.weights.add(domain, sign * weight);
        if term.holders == 0 {
            let ((query, _), term) = self.terms.remove(id);
            self.watchers.remove(&query, id, &term.anchor);
        }
    }

    /// The ids of the terms that are about `pod`.
    pub(super) fn about(&self, pod: &Pod, namespaces: &Namespaces) -> impl Iterator<Item = usize> {
        self.watchers.candidates(pod).into_iter().filter(|id| self.terms.key(*id).0.matches(pod, namespaces))
    }

    pub(super) fn topology(&self, id: usize) -> usize {
        self.terms.key(id).1
    }

    pub(super) fn weights(&self, id: usize) -> &Counts<Domain> {
        &self.terms[id].weights
    }

    pub(super) fn topologies(&self) -> impl Iterator<Item = usize> {
        self.terms.iter().map(|((_, topology), _)| *topology)
    }
}
