//! Nodes sorted into classes, so that taints and labels are judged once for many.

use std::collections::BTreeSet;
use std::sync::Arc;

use core_types::{Labels, Name, Node, NodeSelector, PodShape, Taint, Toleration, well_known};
use hashbrown::HashMap;

use crate::room::Room;
use crate::{Filter, Profile, RoomIndex};

/// Nodes with the same taints, and the same values of the labels that pods have read so far.
#[derive(Debug)]
pub(super) struct Class {
    sample: Arc<Node>,
    /// Where its nodes are in the placer's order, ascending. One that has left keeps a closed place.
    positions: Vec<usize>,
    rooms: RoomIndex,
}

impl Class {
    pub(super) fn set(&mut self, position: usize, room: Room) {
        match self.positions.binary_search(&position) {
            Ok(index) => self.rooms.set_room(index, room),
            Err(index) => {
                self.positions.insert(index, position);
                self.rooms.insert(index, room);
            }
        }
    }

    /// The first position from `start` on that may have the room.
    pub(super) fn next(&self, needed: &Room, start: usize) -> Option<usize> {
        let index = self.positions.partition_point(|position| *position < start);
        self.rooms.next_with(needed, index).map(|index| self.positions[index])
    }
}

/// What a pod asks of a node's taints and labels.
type Demands = (Vec<Toleration>, Labels, Option<NodeSelector>);

#[derive(Debug, Default)]
pub(super) struct Classes {
    /// The labels that classes go by. The host name is never among them.
    keys: BTreeSet<Name>,
    ids: HashMap<(Vec<Taint>, Vec<Option<Name>>), usize>,
    pub(super) all: Vec<Class>,
    /// How many classes have been judged for some demands, and those that may meet them.
    verdicts: HashMap<Demands, (usize, Vec<usize>)>,
}

impl Classes {
    /// Makes classes go by these labels too. If any is new, all classes are forgotten and this returns true.
    pub(super) fn refine<'a>(&mut self, keys: impl Iterator<Item = &'a Name>) -> bool {
        let known = self.keys.len();
        self.keys.extend(keys.filter(|key| *key != well_known::HOSTNAME_LABEL).cloned());
        let refined = self.keys.len() > known;
        if refined {
            *self = Self { keys: std::mem::take(&mut self.keys), ..Self::default() };
        }
        refined
    }

    pub(super) fn of(&mut self, node: &Arc<Node>) -> usize {
        let taints = node.taints.iter().filter(|taint| taint.repels()).cloned().collect();
        let values = self.keys.iter().map(|key| node.labels.get(key).cloned()).collect();
        *self.ids.entry((taints, values)).or_insert_with(|| {
            self.all.push(Class { sample: node.clone(), positions: Vec::new(), rooms: RoomIndex::default() });
            self.all.len() - 1
        })
    }

    /// The classes whose taints and labels do not rule `shape` out. They must go by its [`selected_keys`].
    pub(super) fn admitting(&mut self, shape: &PodShape, profile: &Profile) -> impl Iterator<Item = &Class> + use<'_> {
        let demands = (shape.tolerations.clone(), shape.node_selector.clone(), shape.node_affinity.clone());
        let (judged, admitted) = self.verdicts.entry(demands).or_default();
        if *judged < self.all.len() {
            let mut terms = shape.node_affinity.iter().flat_map(|affinity| &affinity.terms);
            let by_host = terms.any(|term| !term.name.is_empty())
                || selected_keys(shape).any(|key| key == well_known::HOSTNAME_LABEL);
            admitted.extend((*judged..self.all.len()).filter(|id| {
                let node = &self.all[*id].sample;
                (!profile.runs(Filter::TaintToleration) || shape.untolerated(node).is_none())
                    && (!profile.runs(Filter::NodeAffinity) || by_host || shape.selects(node))
            }));
            *judged = self.all.len();
        }
        admitted.iter().map(|id| &self.all[*id])
    }
}

/// The node labels that the node selector and the required node affinity read.
pub(super) fn selected_keys(shape: &PodShape) -> impl Iterator<Item = &Name> {
    let terms = shape.node_affinity.iter().flat_map(|affinity| &affinity.terms);
    let required = terms.flat_map(|term| term.labels.requirements()).map(|required| &required.key);
    shape.node_selector.iter().map(|(key, _)| key).chain(required)
}
