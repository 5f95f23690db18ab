use std::array;

use core_types::{GIB, Resources};

/// GiB per core along which CPU and memory are also measured together. Without these, a range of nodes of which some
/// have only CPU left and others only memory would seem to have both.
const DIAGONALS: [f32; 3] = [1.0, 4.0, 16.0];
/// Other resources share this many lanes.
const SHARED_LANES: usize = 5;
const FIRST_SHARED_LANE: usize = 4 + DIAGONALS.len();

/// Resources reduced to a few numbers, such that what fits is never larger in any of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Room([f32; FIRST_SHARED_LANE + SHARED_LANES]);

impl Room {
    /// Where nothing fits.
    pub(crate) const CLOSED: Self = Self([-1.0; _]);

    fn new(resources: &Resources, pods: i64) -> Self {
        let mut lanes = [0.0; _];
        let basic = [pods, resources.cpu, resources.memory, resources.ephemeral_storage];
        let basic @ [_, cpu, memory, _] = basic.map(|amount| amount.max(0) as f32);
        lanes[..4].copy_from_slice(&basic);
        lanes[4..FIRST_SHARED_LANE].copy_from_slice(&DIAGONALS.map(|gib| memory.min(cpu * (gib * GIB as f32 / 1e3))));
        for (name, amount) in resources.others() {
            let lane = FIRST_SHARED_LANE + name.bytes().map(usize::from).sum::<usize>() % SHARED_LANES;
            lanes[lane] = f32::max(lanes[lane], *amount as f32);
        }
        Self(lanes)
    }

    pub(crate) fn offered(free: &Resources) -> Self {
        Self::new(free, free.pods)
    }

    /// For requests as [`Profile::checked`](crate::Profile::checked) gives them.
    pub(crate) fn needed(requests: Option<&Resources>) -> Self {
        requests.map_or(Self([0.0; _]), |requests| Self::new(requests, 1))
    }

    fn holds(&self, needed: &Self) -> bool {
        self.0.iter().zip(&needed.0).fold(true, |holds, (offered, needed)| holds & (offered >= needed))
    }

    fn max(&self, other: &Self) -> Self {
        Self(array::from_fn(|lane| if self.0[lane] > other.0[lane] { self.0[lane] } else { other.0[lane] }))
    }
}

/// The free room of a row of nodes, in which the next one with enough is found in logarithmic time.
#[derive(Clone, Debug, Default)]
pub struct RoomIndex {
    /// A binary heap: entry `i` is the maximum of `2i` and `2i + 1`, and the second half holds the nodes.
    tree: Vec<Room>,
    len: usize,
}

impl RoomIndex {
    /// Appends a node with this much room.
    pub fn push(&mut self, free: &Resources) {
        self.insert(self.len, Room::offered(free));
    }

    /// Changes the room of the node at `position`.
    pub fn set(&mut self, position: usize, free: &Resources) {
        self.set_room(position, Room::offered(free));
    }

    /// The first position from `start` on that may have room for a pod whose requests
    /// [`Profile::checked`](crate::Profile::checked) gave. It misses none, but what it finds must be checked.
    pub fn next(&self, requests: Option<&Resources>, start: usize) -> Option<usize> {
        self.next_with(&Room::needed(requests), start)
    }

    fn width(&self) -> usize {
        self.tree.len() / 2
    }

    pub(crate) fn insert(&mut self, position: usize, room: Room) {
        if position == self.len && self.len < self.width() {
            self.len += 1;
            return self.set_room(position, room);
        }
        let mut leaves = self.tree[self.width()..][..self.len].to_vec();
        leaves.insert(position, room);
        self.len = leaves.len();
        let width = self.len.next_power_of_two();
        self.tree = vec![Room::CLOSED; 2 * width];
        self.tree[width..][..self.len].copy_from_slice(&leaves);
        for parent in (1..width).rev() {
            self.tree[parent] = self.tree[2 * parent].max(&self.tree[2 * parent + 1]);
        }
    }

    pub(crate) fn set_room(&mut self, position: usize, mut room: Room) {
        let mut at = self.width() + position;
        while at > 0 && self.tree[at] != room {
            self.tree[at] = room;
            room = room.max(&self.tree[at ^ 1]);
            at /= 2;
        }
    }

    pub(crate) fn next_with(&self, needed: &Room, start: usize) -> Option<usize> {
        if start >= self.len || !self.tree[1].holds(needed) {
            return None;
        }
        let mut at = self.width() + start;
        loop {
            if !self.tree[at].holds(needed) {
                // On to the subtree that begins where this one ends.
                at = (at + 1) >> (at + 1).trailing_zeros();
                if at == 1 {
                    return None;
                }
            } else if at < self.width() {
                at *= 2;
            } else {
                return Some(at - self.width());
            }
        }
    }
}
