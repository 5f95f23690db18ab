//! The `PodTopologySpread` and `InterPodAffinity` filters.

use core_types::{Name, Pod};
use smallvec::SmallVec;

use crate::census::{Census, Eligibility, Gauge, Query};
use crate::node_info::{NodeId, Nodes};
use crate::{Filter, Misfit, Profile};

/// What a pod requires of the pods around a node. While this stays equal, adding pods never makes a node acceptable.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Neighbours(SmallVec<(Gauge, Rule), 3>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rule {
    /// The domain may have this many before the pod comes.
    AtMost(i64),
    /// The domain must have one.
    Near,
    /// The pod is the first of a kind that keeps together, so any domain will do.
    Anywhere,
    /// The domain must have none of the pods that it avoids.
    Avoid,
    /// The domain must have none of the pods that avoid it.
    Avoided,
}

impl Neighbours {
    pub(super) fn new(pod: &Pod, census: &mut Census, nodes: &Nodes, profile: &Profile) -> Self {
        let mut neighbours = Self::default();
        if profile.runs(Filter::PodTopologySpread) {
            neighbours.add_spread(pod, census, nodes);
        }
        if profile.runs(Filter::InterPodAffinity) {
            neighbours.add_affinity(pod, census, nodes);
            neighbours.add_anti_affinity(pod, census, nodes);
        }
        neighbours
    }

    fn add_spread(&mut self, pod: &Pod, census: &mut Census, nodes: &Nodes) {
        for constraint in &pod.shape.spread {
            let query = Query::of_spread(&constraint.selector, pod);
            let eligibility = Eligibility::of_spread(constraint, &pod.shape.spread, pod);
            let gauge = census.tally([query], &constraint.topology_key, eligibility, nodes);
            let minimum = i64::from(census.minimum(gauge, constraint.min_domains));
            let itself = i64::from(constraint.selector.matches(pod));
            self.0.push((gauge, Rule::AtMost(minimum + i64::from(constraint.max_skew) - itself)));
        }
    }

    /// Only a pod that matches all of the terms satisfies any of them.
    fn add_affinity(&mut self, pod: &Pod, census: &mut Census, nodes: &Nodes) {
        let terms = &pod.shape.affinity;
        let queries = || terms.iter().map(|term| Query::of_term(term, pod));
        let gauges: Vec<_> = terms
            .iter()
            .map(|term| census.tally(queries(), &term.topology_key, Eligibility::default(), nodes))
            .collect();
        let first = gauges.iter().all(|gauge| census.read(*gauge).is_zero_everywhere())
            && queries().all(|query| query.matches(pod, census.namespaces()));
        self.0.extend(gauges.into_iter().map(|gauge| (gauge, if first { Rule::Anywhere } else { Rule::Near })));
    }

    fn add_anti_affinity(&mut self, pod: &Pod, census: &mut Census, nodes: &Nodes) {
        for term in &pod.shape.anti_affinity {
            let gauge = census.tally([Query::of_term(term, pod)], &term.topology_key, Eligibility::default(), nodes);
            self.0.push((gauge, Rule::Avoid));
        }
        self.0.extend(census.repulsions(pod).into_iter().map(|gauge| (gauge, Rule::Avoided)));
    }

    pub(super) fn check(&self, census: &Census, node: NodeId) -> Result<(), Misfit> {
        for (gauge, rule) in &self.0 {
            let reading = census.read(*gauge);
            let misfit = match (rule, reading.at(node)) {
                (Rule::AtMost(_), None) => Misfit::SpreadLabel,
                (Rule::AtMost(most), Some(count)) if i64::from(count) > *most => Misfit::Spread,
                (Rule::Near | Rule::Anywhere, None) | (Rule::Near, Some(0)) => Misfit::Affinity,
                (Rule::Avoid, Some(1..)) => Misfit::AntiAffinity,
                (Rule::Avoided, Some(1..)) => Misfit::Repelled,
                _ => continue,
            };
            return Err(misfit(reading.key.clone()));
        }
        Ok(())
    }

    /// The node labels that the verdict depends on.
    pub(crate) fn label_keys<'a>(&self, census: &'a Census) -> impl Iterator<Item = &'a Name> {
        self.0.iter().map(|(gauge, _)| census.read(*gauge).key)
    }
}
