//! Putting pods on new nodes under the real filters.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use core_types::{Name, Pod, PodGroup, Resources};
use scheduling::{Fork, Misfit, Placer, RoomIndex, Snapshot};

use crate::kind::Kind;

/// Simulated nodes are named with this, which no real node's name can start with.
pub(crate) const NAME_PREFIX: &str = "~new-";

pub(crate) struct NewNode {
    pub(crate) kind: usize,
    /// Parts of groups, with the positions of those groups.
    pub(crate) pods: Vec<(usize, PodGroup)>,
    free: Resources,
    /// Its name in the snapshot, where it is only if some pods need more than arithmetic.
    name: Option<Name>,
}

impl NewNode {
    pub(crate) fn into_pods(self) -> Vec<PodGroup> {
        self.pods.into_iter().map(|(_, pods)| pods).collect()
    }
}

/// One group of pods, as far as it has been placed.
struct Demand {
    left: Option<PodGroup>,
    /// Whether any kind admits it.
    admitted: bool,
    requests: Option<Resources>,
    /// Whether arithmetic is enough to place it. Its pods then never enter the snapshot.
    independent: bool,
}

/// How far the search for one group's places has got.
#[derive(Default)]
pub(crate) struct Cursor {
    /// The first node not yet tried.
    next: usize,
    /// The nodes of each kind that refused for now, longest ago first.
    waiting: BTreeMap<usize, VecDeque<usize>>,
    /// Kinds in a domain that refuses the pods.
    barred: Vec<usize>,
}

/// New nodes being filled. The snapshot is as it was once this is dropped.
pub(crate) struct Packing<'a> {
    fork: Fork<'a>,
    kinds: &'a [Kind<'a>],
    demands: Vec<Demand>,
    needs_snapshot: bool,
    nodes: Vec<NewNode>,
    rooms: RoomIndex,
    old_nodes: OldNodes,
}

/// The nodes that were there before. Pods on new nodes raise the minimum of a spread, which may open these to more.
#[derive(Default)]
pub(crate) struct OldNodes {
    placer: Option<Placer>,
    pub(crate) taken: Vec<(Name, Arc<Pod>)>,
}

impl OldNodes {
    /// Puts `pod` on one of them, if it is spread and one takes it.
    pub(crate) fn take(&mut self, snapshot: &mut Snapshot, pod: &Arc<Pod>) -> bool {
        if pod.shape.spread.is_empty() {
            return false;
        }
        let placer = self.placer.get_or_insert_with(|| {
            let names = snapshot.nodes().map(|info| info.node().name.clone());
            Placer::new(snapshot, names.filter(|name| !name.starts_with(NAME_PREFIX)))
        });
        placer.place(snapshot, pod).map(|node| self.taken.push((node, pod.clone()))).is_some()
    }
}

/// What a [`Packing`] came to.
pub(crate) struct Packed {
    pub(crate) nodes: Vec<NewNode>,
    pub(crate) on_old_nodes: Vec<(Name, Arc<Pod>)>,
    pub(crate) unplaced: Vec<PodGroup>,
}

impl<'a> Packing<'a> {
    pub(crate) fn new(snapshot: &'a mut Snapshot, groups: &[PodGroup], kinds: &'a [Kind<'a>]) -> Self {
        let demand = |(index, (group, independent)): (usize, (&PodGroup, bool))| Demand {
            left: Some(group.clone()),
            admitted: kinds.iter().any(|kind| kind.admits[index]),
            requests: snapshot.profile().checked(&group.sample().shape.requests),
            independent,
        };
        let demands: Vec<_> = groups.iter().zip(snapshot.independent(groups)).enumerate().map(demand).collect();
        Self {
            needs_snapshot: demands.iter().any(|demand| demand.admitted && !demand.independent),
            fork: snapshot.fork(),
            kinds,
            demands,
            nodes: Vec::new(),
            rooms: RoomIndex::default(),
            old_nodes: OldNodes::default(),
        }
    }

    /// How many pods of the group have no place yet, of those that any kind admits.
    pub(crate) fn left(&self, group: usize) -> usize {
        let demand = &self.demands[group];
        demand.left.as_ref().filter(|_| demand.admitted).map_or(0, |left| left.len())
    }

    pub(crate) fn finish(self) -> Packed {
        let unplaced = self.demands.into_iter().filter_map(|demand| demand.left).collect();
        Packed { nodes: self.nodes, on_old_nodes: self.old_nodes.taken, unplaced }
    }

    /// Adds an empty node, and returns its position.
    pub(crate) fn open(&mut self, kind: usize) -> usize {
        let name = self.needs_snapshot.then(|| Name::from(format!("{NAME_PREFIX}{}", self.nodes.len())));
        if let Some(name) = &name {
            self.fork.add_from_template(self.kinds[kind].template, name.clone());
        }
        let free = self.kinds[kind].free.clone();
        self.rooms.push(&free);
        self.nodes.push(NewNode { kind, pods: Vec::new(), free, name });
        self.nodes.len() - 1
    }

    /// Adds a node that [`would_take`](Self::would_take) the group's next pod, and goes on filling.
    pub(crate) fn open_for(&mut self, kind: usize, group: usize, cursor: &mut Cursor) {
        let position = self.open(kind);
        cursor.barred.clear();
        cursor.next = position + 1;
        self.fill_node(position, group, cursor);
        self.fill(group, cursor);
    }

    /// Whether an empty node of `kind` would take the group's next pod.
    pub(crate) fn would_take(&mut self, kind: usize, group: usize) -> bool {
        let (kind, demand) = (&self.kinds[kind], &self.demands[group]);
        let Some(left) = demand.left.as_ref().filter(|_| kind.admits[group]) else { return false };
        demand.independent || {
            let mut fork = self.fork.fork();
            fork.add_from_template(kind.template, NAME_PREFIX.into());
            fork.check(left.sample(), NAME_PREFIX).is_ok()
        }
    }

    /// Puts up to `most` of the group's pods on a node. Returns how many, and the refusal if a filter stopped it.
    pub(crate) fn put(&mut self, position: usize, group: usize, most: usize) -> (usize, Option<Misfit>) {
        let (node, demand) = (&mut self.nodes[position], &mut self.demands[group]);
        let Some(left) = demand.left.as_ref().filter(|_| self.kinds[node.kind].admits[group]) else { return (0, None) };
        let room = demand.requests.as_ref().map_or(usize::MAX, |requests| node.free.room_for(requests) as usize);
        let (mut count, mut refusal) = (most.min(room).min(left.len()), None);
        if let Some(name) = node.name.as_ref().filter(|_| !demand.independent) {
            for (placed, pod) in left[..count].iter().enumerate() {
                if let Err(misfit) = self.fork.check(pod, name) {
                    (count, refusal) = (placed, Some(misfit));
                    break;
                }
                self.fork.add_pod(pod.clone(), name);
            }
        }
        if let (Some(placed), rest) = left.split(count) {
            node.free.add_pods(&placed.sample().shape.requests, -(count as i64));
            node.pods.push((group, placed));
            self.rooms.set(position, &node.free);
            demand.left = rest;
        }
        (count, refusal)
    }

    /// Puts as many of the group's pods as fit on the open nodes, first fit.
    pub(crate) fn fill(&mut self, group: usize, cursor: &mut Cursor) {
        while self.left(group) > 0 {
            let all_barred = cursor.barred.len() == self.kinds.len();
            let next =
                if all_barred { None } else { self.rooms.next(self.demands[group].requests.as_ref(), cursor.next) };
            if let Some(position) = next {
                cursor.next = position + 1;
                self.fill_node(position, group, cursor);
            } else if self.retry(group, cursor) || self.spill(group) {
                cursor.barred.clear();
            } else {
                return;
            }
        }
    }

    fn fill_node(&mut self, position: usize, group: usize, cursor: &mut Cursor) {
        let kind = self.nodes[position].kind;
        let (_, refusal) = self.put(position, group, usize::MAX);
        if refusal.as_ref().is_some_and(Misfit::is_domain_wide) && !cursor.barred.contains(&kind) {
            cursor.barred.push(kind);
        }
        if refusal.as_ref().is_some_and(Misfit::depends_on_neighbours) {
            cursor.waiting.entry(kind).or_default().push_back(position);
        }
    }

    /// Once other nodes have caught up, the one of each kind that has waited longest takes pods again. If it does not,
    /// none of its kind does.
    fn retry(&mut self, group: usize, cursor: &mut Cursor) -> bool {
        let before = self.left(group);
        for waiting in cursor.waiting.values_mut() {
            while let Some(&position) = waiting.front() {
                let (count, refusal) = self.put(position, group, usize::MAX);
                match refusal.filter(Misfit::depends_on_neighbours) {
                    Some(_) if count == 0 => break,
                    Some(_) => waiting.rotate_left(1),
                    None => drop(waiting.pop_front()),
                }
            }
        }
        self.left(group) < before
    }

    /// Whether an old node took the group's next pod.
    pub(crate) fn spill(&mut self, group: usize) -> bool {
        let demand = &mut self.demands[group];
        let Some(left) = demand.left.as_ref().filter(|_| !self.nodes.is_empty()) else { return false };
        let placed = self.old_nodes.take(&mut self.fork, left.sample());
        if placed {
            demand.left = left.split(1).1;
        }
        placed
    }
}
