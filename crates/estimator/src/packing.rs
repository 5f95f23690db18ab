//! Putting pods on new nodes under the real filters.

use std::collections::VecDeque;

use core_types::well_known::HOSTNAME_LABEL;
use core_types::{Name, PodGroup, Resources, Template};
use scheduling::{Fork, Misfit, Placer, RoomIndex, Snapshot};

/// Simulated nodes are named with this, which no real node's name can start with.
const NAME_PREFIX: &str = "~new-";

/// For each group, whether a fresh node of `template` takes one of its pods now, or may once others are placed.
pub(crate) fn admitted(snapshot: &mut Snapshot, groups: &[PodGroup], template: &Template) -> Vec<bool> {
    let mut fork = snapshot.fork();
    fork.add_from_template(template, NAME_PREFIX.into());
    let mut admits = |pod| fork.check(pod, NAME_PREFIX).err().is_none_or(|misfit| misfit.depends_on_neighbours());
    groups.iter().map(|group| admits(group.sample())).collect()
}

/// A sort of node that a [`Packing`] may open.
pub(crate) struct Kind<'a> {
    pub(crate) template: &'a Template,
    pub(crate) free: Resources,
    /// By pod group.
    pub(crate) admits: Vec<bool>,
}

impl<'a> Kind<'a> {
    pub(crate) fn new(snapshot: &mut Snapshot, groups: &[PodGroup], template: &'a Template) -> Self {
        Self { template, free: template.free(), admits: admitted(snapshot, groups, template) }
    }
}

pub(crate) struct NewNode {
    pub(crate) kind: usize,
    pub(crate) pods: Vec<PodGroup>,
    free: Resources,
    /// Its name in the snapshot, where it is only if some pods need more than arithmetic.
    name: Option<Name>,
}

/// One group of pods, as far as it has been placed.
struct Demand {
    left: Option<PodGroup>,
    requests: Option<Resources>,
    /// Whether arithmetic is enough to place it. Its pods then never enter the snapshot.
    independent: bool,
}

/// How far the search for one group's places has got.
#[derive(Default)]
pub(crate) struct Cursor {
    /// The first node not yet tried.
    next: usize,
    /// Nodes that refused for now, longest ago first.
    waiting: VecDeque<usize>,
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
    /// Over the nodes that were there before.
    old_nodes: Option<Placer>,
}

impl<'a> Packing<'a> {
    pub(crate) fn new(snapshot: &'a mut Snapshot, groups: &[PodGroup], kinds: &'a [Kind<'a>]) -> Self {
        let demand = |(index, (group, independent)): (usize, (&PodGroup, bool))| Demand {
            left: kinds.iter().any(|kind| kind.admits[index]).then(|| group.clone()),
            requests: snapshot.profile().checked(&group.sample().shape.requests),
            independent,
        };
        let demands: Vec<_> = groups.iter().zip(snapshot.independent(groups)).enumerate().map(demand).collect();
        Self {
            needs_snapshot: demands.iter().any(|demand| demand.left.is_some() && !demand.independent),
            fork: snapshot.fork(),
            kinds,
            demands,
            nodes: Vec::new(),
            rooms: RoomIndex::default(),
            old_nodes: None,
        }
    }

    /// How many pods of the group have no place yet, of those that any kind admits.
    pub(crate) fn left(&self, group: usize) -> usize {
        self.demands[group].left.as_ref().map_or(0, |left| left.len())
    }

    pub(crate) fn finish(self) -> Vec<NewNode> {
        self.nodes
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
            node.pods.push(placed);
            self.rooms.set(position, &node.free);
            demand.left = rest;
        }
        (count, refusal)
    }

    /// Puts as many of the group's pods as fit on the open nodes, first fit.
    pub(crate) fn fill(&mut self, group: usize, cursor: &mut Cursor) {
        while self.left(group) > 0 {
            if let Some(position) = self.rooms.next(self.demands[group].requests.as_ref(), cursor.next) {
                cursor.next = position + 1;
                if !cursor.barred.contains(&self.nodes[position].kind) {
                    self.fill_node(position, group, cursor);
                }
                if cursor.barred.len() == self.kinds.len() {
                    return;
                }
            } else if !self.retry(group, cursor) && !self.spill(group) {
                return;
            }
        }
    }

    /// Whether the node took any.
    fn fill_node(&mut self, position: usize, group: usize, cursor: &mut Cursor) -> bool {
        let (count, refusal) = self.put(position, group, usize::MAX);
        match refusal {
            Some(misfit) if misfit.is_domain_wide() => cursor.barred.push(self.nodes[position].kind),
            Some(misfit) if misfit.depends_on_neighbours() => cursor.waiting.push_back(position),
            _ => {}
        }
        count > 0
    }

    /// Once other nodes have caught up, the node that has waited longest takes pods again; if it does not, none does.
    fn retry(&mut self, group: usize, cursor: &mut Cursor) -> bool {
        while let Some(position) = cursor.waiting.pop_front() {
            if self.fill_node(position, group, cursor) {
                return true;
            }
            if cursor.waiting.back() == Some(&position) {
                cursor.waiting.rotate_right(1);
                break;
            }
        }
        false
    }

    /// Pods on new nodes raise the minimum of a spread over hosts, which may open an old node to the next pod.
    fn spill(&mut self, group: usize) -> bool {
        let demand = &mut self.demands[group];
        let Some(left) = demand.left.as_ref().filter(|_| !self.nodes.is_empty()) else { return false };
        if !left.sample().shape.spread.iter().any(|constraint| constraint.topology_key == HOSTNAME_LABEL) {
            return false;
        }
        let old_nodes = self.old_nodes.get_or_insert_with(|| {
            let names = self.fork.nodes().map(|info| info.node().name.clone());
            Placer::new(&self.fork, names.filter(|name| !name.starts_with(NAME_PREFIX)))
        });
        let placed = old_nodes.place(&mut self.fork, left.sample()).is_some();
        if placed {
            demand.left = left.split(1).1;
        }
        placed
    }
}
