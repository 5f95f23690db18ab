//! Which domain each node is in, and which nodes a constraint looks at.

use core_types::{Labels, Name, Node, NodeSelector, Pod, SpreadConstraint, Toleration};
use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use crate::collections::{Counts, Registry};
use crate::node_info::{NodeId, Nodes};

/// One value of a topology label. Like a node's id it never settles a tie.
pub(crate) type Domain = u32;

/// The domains of one label.
#[derive(Clone, Debug, Default)]
pub(super) struct Topology {
    of_node: Vec<Option<Domain>>,
    /// How many nodes have each value.
    domains: Registry<Name, u32>,
}

impl Topology {
    pub(super) fn new(key: &str, nodes: &Nodes) -> Self {
        let mut topology = Self::default();
        nodes.iter().for_each(|(id, info)| topology.add(key, id, &info.node));
        topology
    }

    pub(super) fn domain(&self, node: NodeId) -> Option<Domain> {
        *self.of_node.get(node)?
    }

    pub(super) fn add(&mut self, key: &str, id: NodeId, node: &Node) {
        let Some(value) = node.labels.get(key) else { return };
        let domain = self.domains.id(value.clone(), |_, _| 0);
        self.domains[domain] += 1;
        self.of_node.resize(self.of_node.len().max(id + 1), None);
        self.of_node[id] = Some(domain as Domain);
    }

    pub(super) fn remove(&mut self, id: NodeId) {
        let Some(domain) = self.of_node.get_mut(id).and_then(Option::take) else { return };
        self.domains[domain as usize] -= 1;
        if self.domains[domain as usize] == 0 {
            self.domains.remove(domain as usize);
        }
    }
}

/// Which nodes count. By default all do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Eligibility {
    needed_labels: SmallVec<Name, 2>,
    selector: Labels,
    affinity: Option<NodeSelector>,
    only_node: Option<Name>,
    /// Absent if taints do not matter.
    tolerations: Option<Vec<Toleration>>,
}

impl Eligibility {
    /// The nodes that `constraint` counts, which have the labels of all of `together`.
    pub(crate) fn of_spread(constraint: &SpreadConstraint, together: &[SpreadConstraint], pod: &Pod) -> Self {
        let mut eligibility = Self {
            needed_labels: together.iter().map(|other| other.topology_key.clone()).collect(),
            tolerations: constraint.honor_taints.then(|| pod.shape.tolerations.clone()),
            ..Self::default()
        };
        if constraint.honor_node_affinity {
            eligibility.selector = pod.shape.node_selector.clone();
            eligibility.affinity = pod.shape.node_affinity.clone();
            eligibility.only_node = pod.only_node.clone();
        }
        eligibility
    }

    fn admits(&self, node: &Node) -> bool {
        let tolerate = |tolerations: &Vec<Toleration>| {
            node.taints.iter().all(|taint| !taint.repels() || tolerations.iter().any(|one| one.tolerates(taint)))
        };
        self.selector.iter().all(|(key, value)| node.labels.has(key, value))
            && self.needed_labels.iter().all(|key| node.labels.contains(key))
            && self.affinity.as_ref().is_none_or(|affinity| affinity.matches(node))
            && self.only_node.as_ref().is_none_or(|only| *only == node.name)
            && self.tolerations.as_ref().is_none_or(tolerate)
    }
}

/// The eligible nodes of one topology. Many workloads share one.
#[derive(Clone, Debug, Default)]
pub(super) struct Scope {
    members: FixedBitSet,
    /// How many members each domain has.
    domains: Counts<Domain>,
}

impl Scope {
    pub(super) fn new(eligibility: &Eligibility, topology: &Topology, nodes: &Nodes) -> Self {
        let mut scope = Self::default();
        nodes.iter().for_each(|(id, info)| scope.add(eligibility, topology, id, &info.node));
        scope
    }

    pub(super) fn add(&mut self, eligibility: &Eligibility, topology: &Topology, id: NodeId, node: &Node) {
        if let Some(domain) = topology.domain(id).filter(|_| eligibility.admits(node)) {
            self.members.grow_and_insert(id);
            self.domains.add(domain, 1);
        }
    }

    pub(super) fn remove(&mut self, topology: &Topology, id: NodeId) {
        if let Some(domain) = self.domain(topology, id) {
            self.members.remove(id);
            self.domains.add(domain, -1);
        }
    }

    /// The domain of a member.
    pub(super) fn domain(&self, topology: &Topology, id: NodeId) -> Option<Domain> {
        topology.domain(id).filter(|_| self.members.contains(id))
    }

    pub(super) fn domain_count(&self) -> usize {
        self.domains.len()
    }
}
