//! First fit over many nodes.

mod classes;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use core_types::well_known::HOSTNAME_LABEL;
use core_types::{Name, Node, Pod, PodShape};
use hashbrown::HashMap;
use smallvec::SmallVec;

use self::classes::{Classes, selected_keys};
use crate::filters::{Neighbours, Prepared};
use crate::journal::Reader;
use crate::node_info::NodeId;
use crate::room::Room;
use crate::{Filter, Misfit, Snapshot};

/// Puts pods on the first node of a list that takes them, without trying the nodes one by one.
///
/// It belongs to the snapshot that it was made for, and follows whatever happens to that between calls, forks rolling
/// back included. Nodes that are cordoned or absent are passed over for as long as they are.
#[derive(Debug)]
pub struct Placer {
    entries: Vec<Entry>,
    positions: HashMap<Name, usize>,
    classes: Classes,
    /// The snapshot's revision that the classes reflect.
    revision: u64,
    _reader: Reader,
    /// Positions to look at again whatever the snapshot says.
    stale: Vec<usize>,
    last: Option<LastSearch>,
}

#[derive(Debug)]
struct Entry {
    name: Name,
    excluded: bool,
    id: NodeId,
    /// The node as it was when last open to pods, and its class.
    seen: Option<(Arc<Node>, usize)>,
}

/// Lets a replica go on from where the one before it ended, instead of being refused by the same nodes.
#[derive(Debug)]
struct LastSearch {
    shape: Arc<PodShape>,
    neighbours: Neighbours,
    /// The snapshot's revision once the pod was placed.
    revision: u64,
    ended_at: usize,
}

impl Placer {
    /// Tries `nodes` in this order.
    pub fn new(snapshot: &Snapshot, nodes: impl IntoIterator<Item = Name>) -> Self {
        let mut placer = Self {
            entries: Vec::new(),
            positions: HashMap::new(),
            classes: Classes::default(),
            revision: snapshot.journal.revision(),
            _reader: snapshot.journal.reader(),
            stale: Vec::new(),
            last: None,
        };
        nodes.into_iter().for_each(|name| placer.push(snapshot, name));
        placer
    }

    /// Appends a node to the list, unless it is there.
    pub fn push(&mut self, snapshot: &Snapshot, name: Name) {
        let position = self.entries.len();
        if *self.positions.entry(name.clone()).or_insert(position) == position {
            self.entries.push(Entry { name, excluded: false, id: 0, seen: None });
            self.refresh(snapshot, position);
        }
    }

    /// Puts no pod on `node` until it is included again.
    pub fn exclude(&mut self, node: &str) {
        self.set_excluded(node, true);
    }

    /// Undoes [`exclude`](Self::exclude).
    pub fn include(&mut self, node: &str) {
        self.set_excluded(node, false);
    }

    /// Adds `pod` to the first node that passes every filter, and names that node.
    pub fn place(&mut self, snapshot: &mut Snapshot, pod: &Arc<Pod>) -> Option<Name> {
        let prepared = snapshot.prepare(pod).ok()?;
        self.catch_up(snapshot);
        let is_replica = pod.claims.is_empty() && pod.only_node.is_none();
        let last = self.last.take().filter(|last| {
            is_replica
                && last.revision == self.revision
                && Arc::ptr_eq(&last.shape, &pod.shape)
                && last.neighbours == prepared.neighbours
        });
        let found = match pod.only_node.as_ref().filter(|_| snapshot.profile.runs(Filter::NodeAffinity)) {
            Some(only) => self.positions.get(only).copied().filter(|position| {
                self.entries[*position].open_id(snapshot).is_some_and(|id| prepared.check(snapshot, id).is_ok())
            }),
            None => self.search(snapshot, &pod.shape, &prepared, last.map_or(0, |last| last.ended_at)),
        };
        let node = found.map(|position| self.entries[position].name.clone());
        if let Some(node) = &node {
            snapshot.add_pod(pod.clone(), node);
        }
        self.last = is_replica.then(|| LastSearch {
            shape: pod.shape.clone(),
            neighbours: prepared.neighbours,
            revision: snapshot.journal.revision(),
            ended_at: found.unwrap_or(self.entries.len()),
        });
        node
    }

    fn search(&mut self, snapshot: &Snapshot, shape: &PodShape, prepared: &Prepared, start: usize) -> Option<usize> {
        let keys = prepared.neighbours.label_keys(&snapshot.census).chain(prepared.volumes.label_keys());
        if self.classes.refine(keys.chain(selected_keys(shape))) {
            self.entries.iter_mut().for_each(|entry| entry.seen = None);
            self.refresh_all(snapshot);
        }
        let needed = Room::needed(snapshot.profile.checked(&shape.requests).as_ref());
        let classes: SmallVec<_, 8> = self.classes.admitting(shape, &snapshot.profile).collect();
        let next = |class: usize, start| Some(Reverse((classes[class].next(&needed, start)?, class)));
        let mut candidates: BinaryHeap<_> = (0..classes.len()).filter_map(|class| next(class, start)).collect();
        while let Some(Reverse((position, class))) = candidates.pop() {
            match prepared.check(snapshot, self.entries[position].id) {
                Ok(()) => return Some(position),
                Err(misfit) if holds_for_class(&misfit, prepared) => {}
                Err(_) => candidates.extend(next(class, position + 1)),
            }
        }
        None
    }

    fn set_excluded(&mut self, node: &str, excluded: bool) {
        if let Some(&position) = self.positions.get(node) {
            self.entries[position].excluded = excluded;
            self.stale.push(position);
            self.last = None;
        }
    }

    fn catch_up(&mut self, snapshot: &Snapshot) {
        match snapshot.journal.since(self.revision) {
            Some(changed) => self.stale.extend(changed.filter_map(|name| self.positions.get(name))),
            None => self.refresh_all(snapshot),
        }
        self.revision = snapshot.journal.revision();
        self.stale.dedup();
        while let Some(position) = self.stale.pop() {
            self.refresh(snapshot, position);
        }
    }

    fn refresh_all(&mut self, snapshot: &Snapshot) {
        (0..self.entries.len()).for_each(|position| self.refresh(snapshot, position));
    }

    fn refresh(&mut self, snapshot: &Snapshot, position: usize) {
        let entry = &mut self.entries[position];
        let open = entry.open_id(snapshot).map(|id| (id, &snapshot.nodes[id]));
        let unchanged = |node: &Arc<Node>| open.is_some_and(|(_, info)| Arc::ptr_eq(node, info.node()));
        if let Some((_, class)) = entry.seen.take_if(|(node, _)| !unchanged(node)) {
            self.classes.all[class].set(position, Room::CLOSED);
        }
        if let Some((id, info)) = open {
            let (_, class) = entry.seen.get_or_insert_with(|| (info.node().clone(), self.classes.of(info.node())));
            self.classes.all[*class].set(position, Room::offered(&info.free()));
            entry.id = id;
        }
    }
}

impl Entry {
    /// The node's id, if it may be given pods.
    fn open_id(&self, snapshot: &Snapshot) -> Option<NodeId> {
        snapshot.ids.get(&self.name).copied().filter(|id| !self.excluded && !snapshot.nodes[*id].node().unschedulable)
    }
}

/// Whether the refusal rests only on labels that all nodes of a class share.
fn holds_for_class(misfit: &Misfit, prepared: &Prepared) -> bool {
    match misfit {
        Misfit::VolumeAffinity => prepared.volumes.label_keys().all(|key| key != HOSTNAME_LABEL),
        _ => misfit.is_domain_wide(),
    }
}
