//! How many pods of some kind each topology domain has.
//!
//! A count is built when first asked for, follows every change from then on, and is dropped once nobody asks.

mod label_index;
mod query;
mod tally;
mod terms;
mod topology;
mod watchers;

use core_types::{Labels, Name, Node, Pod, PodAffinityTerm, PodGroup};
use hashbrown::HashSet;
use smallvec::SmallVec;

use self::label_index::LabelIndex;
use self::query::Namespaces;
pub(crate) use self::query::Query;
use self::tally::{Subject, Tally};
use self::terms::Terms;
pub(crate) use self::topology::{Domain, Eligibility};
use self::topology::{Scope, Topology};
use self::watchers::Watchers;
use crate::collections::{Counts, Registry};
use crate::node_info::{NodeId, Nodes};

/// The weight that kube-scheduler gives a required affinity term of a pod that is already on a node.
const REQUIRED_AFFINITY_WEIGHT: i32 = 1;
/// Building a tally counts as this much work, which bounds how many pile up between sweeps.
const TALLY_WORK: usize = 16;

/// Names a number per domain. It lasts until the snapshot next changes, or [`Census::tidy`] is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gauge {
    /// Pods of some kind.
    Tally(usize),
    /// Pods that have some anti-affinity term.
    Repulsion(usize),
    /// The summed weights of some preference.
    Attraction(usize),
}

/// The numbers of a [`Gauge`].
#[derive(Clone, Copy)]
pub(crate) struct Reading<'a> {
    /// The topology label.
    pub(crate) key: &'a Name,
    topology: &'a Topology,
    counts: &'a Counts<Domain>,
}

impl Reading<'_> {
    pub(crate) fn domain(&self, node: NodeId) -> Option<Domain> {
        self.topology.domain(node)
    }

    /// The number for the node's domain, if the node has the label.
    pub(crate) fn at(&self, node: NodeId) -> Option<i32> {
        self.domain(node).map(|domain| self.counts.get(&domain))
    }

    pub(crate) fn is_zero_everywhere(&self) -> bool {
        self.counts.is_empty()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Census {
    namespaces: Namespaces,
    labels: LabelIndex,
    topologies: Registry<Name, Topology>,
    scopes: Registry<(usize, Eligibility), Scope>,
    tallies: Registry<Subject, Tally>,
    watchers: Watchers,
    repulsions: Terms,
    attractions: Terms,
    pods: usize,
    work_since_sweep: usize,
}

impl Census {
    pub(crate) fn namespaces(&self) -> &Namespaces {
        &self.namespaces
    }

    pub(crate) fn set_namespace(&mut self, name: Name, labels: Option<Labels>) {
        if self.namespaces.get(&name) != labels.as_ref() {
            self.retain_tallies(|subject, _| !subject.queries.iter().any(Query::reads_namespace_labels));
        }
        match labels {
            Some(labels) => self.namespaces.insert(name, labels),
            None => self.namespaces.remove(&name),
        };
    }

    /// Comes before counting the node's pods in.
    pub(crate) fn add_node(&mut self, id: NodeId, node: &Node) {
        for (key, topology) in self.topologies.iter_mut() {
            topology.add(key, id, node);
        }
        for ((topology, eligibility), scope) in self.scopes.iter_mut() {
            scope.add(eligibility, &self.topologies[*topology], id, node);
        }
    }

    /// Comes after counting the node's pods out.
    pub(crate) fn remove_node(&mut self, id: NodeId) {
        for ((topology, _), scope) in self.scopes.iter_mut() {
            scope.remove(&self.topologies[*topology], id);
        }
        for (_, topology) in self.topologies.iter_mut() {
            topology.remove(id);
        }
    }

    /// Counts a pod in, or with a negative sign out.
    pub(crate) fn count(&mut self, pod: &Pod, node: NodeId, sign: i32, nodes: &Nodes) {
        self.tidy();
        self.pods = self.pods.saturating_add_signed(sign as isize);
        self.labels.count(pod, node, sign);
        for id in self.watchers.candidates(pod) {
            let subject = self.tallies.key(id);
            if let Some(domain) = self.scopes[subject.scope].domain(&self.topologies[subject.topology], node)
                && subject.includes(pod, &self.namespaces)
            {
                self.tallies[id].count(domain, sign);
            }
        }

        let mut count_term = |terms: &mut Terms, term: &PodAffinityTerm, weight| {
            let topology = self.topologies.id(term.topology_key.clone(), |key, _| Topology::new(key, nodes));
            if let Some(domain) = self.topologies[topology].domain(node) {
                terms.count(Query::of_term(term, pod), topology, domain, weight, sign);
            }
        };
        let shape = &pod.shape;
        shape.anti_affinity.iter().for_each(|term| count_term(&mut self.repulsions, term, 1));
        shape.affinity.iter().for_each(|term| count_term(&mut self.attractions, term, REQUIRED_AFFINITY_WEIGHT));
        shape.preferences.pods.iter().for_each(|wish| count_term(&mut self.attractions, &wish.term, wish.weight));
    }

    /// Counts the pods that match all of one or more `queries` on eligible nodes, by the label `key`.
    pub(crate) fn tally(
        &mut self,
        queries: impl IntoIterator<Item = Query>,
        key: &Name,
        eligibility: Eligibility,
        nodes: &Nodes,
    ) -> Gauge {
        let topology_id = self.topologies.id(key.clone(), |key, _| Topology::new(key, nodes));
        let topology = &self.topologies[topology_id];
        let scope_id = self.scopes.id((topology_id, eligibility), |(_, rule), _| Scope::new(rule, topology, nodes));
        let subject = Subject { queries: queries.into_iter().collect(), topology: topology_id, scope: scope_id };
        let id = self.tallies.id(subject, |subject, id| {
            self.work_since_sweep += TALLY_WORK;
            let mut tally = Tally::new(self.watchers.add(&subject.queries[0], id));
            for (node, pod) in self.labels.candidates(&subject.queries[0], nodes) {
                if let Some(domain) = self.scopes[scope_id].domain(topology, node)
                    && subject.includes(pod, &self.namespaces)
                {
                    tally.count(domain, 1);
                }
            }
            tally
        });
        self.tallies[id].used = true;
        Gauge::Tally(id)
    }

    /// The anti-affinity terms of pods on nodes that are about `pod`, ordered by topology label.
    pub(crate) fn repulsions(&self, pod: &Pod) -> SmallVec<Gauge, 2> {
        let mut gauges: SmallVec<_, _> = self.repulsions.about(pod, &self.namespaces).map(Gauge::Repulsion).collect();
        gauges.sort_by_key(|gauge| self.read(*gauge).key);
        gauges
    }

    /// The preferences of pods on nodes that are about `pod`.
    pub(crate) fn attractions(&self, pod: &Pod) -> impl Iterator<Item = Gauge> {
        self.attractions.about(pod, &self.namespaces).map(Gauge::Attraction)
    }

    pub(crate) fn read(&self, gauge: Gauge) -> Reading<'_> {
        let (topology, counts) = match gauge {
            Gauge::Tally(id) => (self.tallies.key(id).topology, &self.tallies[id].pods),
            Gauge::Repulsion(id) => (self.repulsions.topology(id), self.repulsions.weights(id)),
            Gauge::Attraction(id) => (self.attractions.topology(id), self.attractions.weights(id)),
        };
        Reading { key: self.topologies.key(topology), topology: &self.topologies[topology], counts }
    }

    /// A tally's count in its emptiest eligible domain, or 0 while there are fewer than `min_domains`.
    pub(crate) fn minimum(&self, gauge: Gauge, min_domains: u32) -> i32 {
        let Gauge::Tally(id) = gauge else { return 0 };
        let domains = self.scopes[self.tallies.key(id).scope].domain_count();
        if domains < min_domains as usize { 0 } else { self.tallies[id].minimum(domains) }
    }

    /// For each group, whether a required term or constraint of any of them may select its pods, or one of a pod on a
    /// node may select only some.
    pub(crate) fn watched(&self, groups: &[PodGroup]) -> Vec<bool> {
        let mut queries = Vec::new();
        for pod in groups.iter().map(PodGroup::sample) {
            let shape = &pod.shape;
            queries.extend(shape.affinity.iter().chain(&shape.anti_affinity).map(|term| Query::of_term(term, pod)));
            queries.extend(shape.spread.iter().map(|constraint| Query::of_spread(&constraint.selector, pod)));
        }
        let mut watchers = Watchers::default();
        for (id, query) in queries.iter().enumerate() {
            watchers.add(query, id);
        }
        let own_labels_matter = watchers.read_own_labels() || self.repulsions.watchers.read_own_labels();
        let is_watched = |group: &PodGroup| {
            let pod = group.sample();
            (own_labels_matter && group.iter().any(|pod| !pod.own_labels.is_empty()))
                || watchers.candidates(pod).iter().any(|id| queries[*id].matches(pod, &self.namespaces))
        };
        groups.iter().map(is_watched).collect()
    }

    /// Notes a unit of work, and now and then drops what was not asked for since last time. The interval grows with
    /// the cluster, so that building again what was dropped too soon costs a constant per unit.
    pub(crate) fn tidy(&mut self) {
        self.work_since_sweep += 1;
        if self.work_since_sweep < 4 * self.pods.max(4096) {
            return;
        }
        self.work_since_sweep = 0;
        self.retain_tallies(|_, tally| std::mem::take(&mut tally.used));
        let scopes: HashSet<_> = self.tallies.iter().map(|(subject, _)| subject.scope).collect();
        self.scopes.retain(|id, _, _| scopes.contains(&id));
        let topologies: HashSet<_> = (self.scopes.iter().map(|((topology, _), _)| *topology))
            .chain(self.repulsions.topologies())
            .chain(self.attractions.topologies())
            .collect();
        self.topologies.retain(|id, _, _| topologies.contains(&id));
        if scopes.is_empty() {
            self.labels = LabelIndex::default();
        }
    }

    fn retain_tallies(&mut self, mut keep: impl FnMut(&Subject, &mut Tally) -> bool) {
        self.tallies.retain(|id, subject, tally| {
            let kept = keep(subject, tally);
            if !kept {
                self.watchers.remove(&subject.queries[0], id, &tally.anchor);
            }
            kept
        });
    }
}
