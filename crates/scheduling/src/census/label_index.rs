use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use core_types::{Name, Pod};
use hashbrown::HashSet;

use super::query::{Anchor, Mark, Query, labels_of};
use crate::node_info::{NodeId, Nodes};

/// With no more candidates than this, a better anchor is not worth indexing another key for.
const FEW: usize = 256;

/// Finds the nodes that may hold pods of a query. It covers only the label keys that queries have needed.
#[derive(Clone, Debug, Default)]
pub(super) struct LabelIndex {
    keys: HashSet<Name>,
    /// How many pods with each mark each node has.
    pods: BTreeMap<(Mark, u32), i32>,
}

impl LabelIndex {
    pub(super) fn count(&mut self, pod: &Pod, node: NodeId, sign: i32) {
        if self.keys.is_empty() {
            return;
        }
        for (key, value) in labels_of(pod) {
            if self.keys.contains(key) {
                self.add(Mark::new(key, value, Some(pod.namespace())), node, sign);
            }
        }
    }

    fn add(&mut self, mark: Mark, node: NodeId, change: i32) {
        match self.pods.entry((mark, node as u32)) {
            Entry::Occupied(entry) if entry.get() + change == 0 => drop(entry.remove()),
            entry => *entry.or_default() += change,
        }
    }

    /// Every pod that matches `query`, among some that do not, with its node.
    pub(super) fn candidates<'a>(
        &mut self,
        query: &Query,
        nodes: &'a Nodes,
    ) -> impl Iterator<Item = (NodeId, &'a Arc<Pod>)> + use<'a> {
        let mut anchors = query.anchors();
        anchors.sort_by_key(|anchor| !self.keys.contains(&anchor.key));
        let mut best: Option<Vec<NodeId>> = None;
        for anchor in &anchors {
            let fewest = best.as_ref().map_or(usize::MAX, Vec::len);
            if fewest <= FEW {
                break;
            }
            self.cover(&anchor.key, nodes);
            let found: Vec<_> = self.holders(anchor).take(fewest).collect();
            if found.len() < fewest {
                best = Some(found);
            }
        }
        let mut holders = best.unwrap_or_default();
        holders.sort_unstable();
        holders.dedup();
        holders.into_iter().flat_map(|id| nodes[id].pods().iter().map(move |pod| (id, pod)))
    }

    fn holders(&self, anchor: &Anchor) -> impl Iterator<Item = NodeId> {
        let entries = anchor.marks.iter().flat_map(|mark| self.pods.range((*mark, 0)..=(mark.last(), u32::MAX)));
        entries.map(|((_, node), _)| *node as NodeId)
    }

    fn cover(&mut self, key: &Name, nodes: &Nodes) {
        if !self.keys.insert(key.clone()) {
            return;
        }
        for (id, info) in nodes {
            for pod in info.pods() {
                if let Some((key, value)) = labels_of(pod).find(|(other, _)| key == other) {
                    self.add(Mark::new(key, value, Some(pod.namespace())), id, 1);
                }
            }
        }
    }
}
