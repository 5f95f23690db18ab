//! The size of node that suits a cluster, and how far another is from it.

use core_types::{MIB, Node, Resources};

/// Names the node that a cluster would ideally be made of.
pub trait PreferredNodeProvider: Send {
    /// The ideal node for a cluster that has `cluster_size` nodes.
    fn preferred_node(&self, cluster_size: usize) -> Node;
}

/// Doubles the node each time the cluster about triples: from 1 core for up to 2 nodes to 32 cores above 200.
#[derive(Clone, Copy, Debug, Default)]
pub struct SimplePreferredNodeProvider;

impl PreferredNodeProvider for SimplePreferredNodeProvider {
    fn preferred_node(&self, cluster_size: usize) -> Node {
        let cores = match cluster_size {
            0..=2 => 1,
            3..=6 => 2,
            7..=20 => 4,
            21..=60 => 8,
            61..=200 => 16,
            _ => 32,
        };
        Node::new("CA-PreferredNode", Resources::new(cores * 1000, cores * 3750 * MIB).with_pods(100))
    }
}

/// Measures how badly a node differs from the preferred one.
pub trait NodeUnfitness: Send {
    /// From 1 for a perfect match up to infinity for a useless node.
    fn unfitness(&self, preferred: &Node, evaluated: &Node) -> f64;
}

/// The ratio of the larger CPU capacity to the smaller; infinite if either node has none.
#[derive(Clone, Copy, Debug, Default)]
pub struct SimpleNodeUnfitness;

impl NodeUnfitness for SimpleNodeUnfitness {
    fn unfitness(&self, preferred: &Node, evaluated: &Node) -> f64 {
        let (a, b) = (preferred.capacity.cpu, evaluated.capacity.cpu);
        if a.min(b) > 0 { a.max(b) as f64 / a.min(b) as f64 } else { f64::INFINITY }
    }
}
