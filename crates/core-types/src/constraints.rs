//! What a pod asks of its node and its neighbours.

use serde::{Deserialize, Serialize};

use crate::{Name, Node, Selector};

/// One alternative of a [`NodeSelector`]. With no requirement at all it matches nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeSelectorTerm {
    /// `matchExpressions`.
    pub labels: Selector,
    /// `matchFields`, each of which tests the node's name.
    pub name: Selector,
}

impl NodeSelectorTerm {
    /// Whether `node` meets every requirement.
    pub fn matches(&self, node: &Node) -> bool {
        !(self.labels.is_empty() && self.name.is_empty())
            && self.labels.matches(&node.labels)
            && self.name.requirements().iter().all(|requirement| requirement.accepts(Some(&node.name)))
    }
}

/// Required node affinity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeSelector {
    /// Alternatives, of which one must match.
    pub terms: Vec<NodeSelectorTerm>,
}

impl NodeSelector {
    /// Whether any term matches `node`.
    pub fn matches(&self, node: &Node) -> bool {
        self.terms.iter().any(|term| term.matches(node))
    }
}

/// The pods to be near, or away from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PodAffinityTerm {
    /// Nodes with the same value of this label are near each other.
    pub topology_key: Name,
    /// Selects the pods.
    pub selector: Selector,
    /// Their namespaces. With neither these nor a selector of namespaces, the pod's own is meant.
    pub namespaces: Vec<Name>,
    /// Selects further namespaces.
    pub namespace_selector: Option<Selector>,
}

/// Keeps the number of matching pods even over domains.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SpreadConstraint {
    /// The node label whose values are the domains.
    pub topology_key: Name,
    /// Selects the pods counted, with `matchLabelKeys` merged in.
    pub selector: Selector,
    /// How far a domain may be above the emptiest.
    pub max_skew: u32,
    /// With fewer domains than this, the emptiest counts as 0.
    pub min_domains: u32,
    /// Whether only nodes that pass the pod's node affinity count.
    pub honor_node_affinity: bool,
    /// Whether only nodes whose taints the pod tolerates count.
    pub honor_taints: bool,
}

impl SpreadConstraint {
    /// A skew of at most 1, with Kubernetes' defaults for the rest.
    pub fn even(topology_key: impl Into<Name>, selector: Selector) -> Self {
        let topology_key = topology_key.into();
        Self { topology_key, selector, max_skew: 1, min_domains: 1, honor_node_affinity: true, honor_taints: false }
    }
}

/// A preference and its strength.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Weighted<T> {
    /// From 1 to 100, or as much below zero for anti-affinity.
    pub weight: i32,
    /// What is preferred.
    pub term: T,
}

/// Wishes that never refuse a node, but change its score.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Preferences {
    /// Preferred node affinity.
    pub nodes: Vec<Weighted<NodeSelectorTerm>>,
    /// Preferred pod affinity and anti-affinity.
    pub pods: Vec<Weighted<PodAffinityTerm>>,
    /// `ScheduleAnyway` constraints.
    pub spread: Vec<SpreadConstraint>,
    /// Millicores that scoring adds to the requests, for containers that ask for no CPU.
    pub assumed_cpu: i64,
    /// Bytes that scoring adds to the requests, for containers that ask for no memory.
    pub assumed_memory: i64,
}

/// The protocol of a port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

/// A port that a pod takes on its node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HostPort {
    /// Above 0.
    pub port: u16,
    /// Ports of different protocols never clash.
    pub protocol: Protocol,
    /// Absent for all of the node's addresses, which `0.0.0.0` means too.
    pub address: Option<Name>,
}

impl HostPort {
    /// Whether one node cannot serve both.
    pub fn clashes_with(&self, other: &Self) -> bool {
        self.port == other.port
            && self.protocol == other.protocol
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}
