use serde::{Deserialize, Serialize};

use crate::{Name, Notation, Quantity};

/// Bytes in a mebibyte.
pub const MIB: i64 = 1 << 20;
/// Bytes in a gibibyte.
pub const GIB: i64 = 1 << 30;

const CPU: &str = "cpu";
const MEMORY: &str = "memory";
const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
const PODS: &str = "pods";

/// Amounts of resources: CPU in millicores, the rest in whole units. Absent means 0, and arithmetic saturates.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    /// Millicores.
    pub cpu: i64,
    /// Bytes.
    pub memory: i64,
    /// Bytes.
    pub ephemeral_storage: i64,
    /// Pod slots. A pod's own requests leave this at 0; see [`add_pod`](Self::add_pod).
    pub pods: i64,
    /// In name order, without zeros.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    others: Vec<(Name, i64)>,
}

impl Resources {
    /// So many millicores and bytes of memory.
    pub fn new(cpu: i64, memory: i64) -> Self {
        Self { cpu, memory, ..Self::default() }
    }

    /// The same, with so many pod slots.
    pub fn with_pods(self, pods: i64) -> Self {
        Self { pods, ..self }
    }

    /// The same, with `amount` of the resource `name`.
    pub fn with(mut self, name: &str, amount: i64) -> Self {
        self.set(name, amount);
        self
    }

    /// The amount of the resource `name`.
    pub fn get(&self, name: &str) -> i64 {
        match name {
            CPU => self.cpu,
            MEMORY => self.memory,
            EPHEMERAL_STORAGE => self.ephemeral_storage,
            PODS => self.pods,
            _ => self.find(name).map_or(0, |index| self.others[index].1),
        }
    }

    /// Sets the amount of the resource `name`.
    pub fn set(&mut self, name: &str, amount: i64) {
        match name {
            CPU => self.cpu = amount,
            MEMORY => self.memory = amount,
            EPHEMERAL_STORAGE => self.ephemeral_storage = amount,
            PODS => self.pods = amount,
            _ => match self.find(name) {
                Ok(index) if amount == 0 => drop(self.others.remove(index)),
                Ok(index) => self.others[index].1 = amount,
                Err(_) if amount == 0 => {}
                Err(index) => self.others.insert(index, (name.into(), amount)),
            },
        }
    }

    /// Sets the resource `name` from a quantity, rounded up as the scheduler rounds it.
    pub fn set_quantity(&mut self, name: &str, quantity: Quantity) {
        self.set(name, if name == CPU { quantity.milli() } else { quantity.units() });
    }

    fn find(&self, name: &str) -> Result<usize, usize> {
        self.others.binary_search_by(|(other, _)| other.as_str().cmp(name))
    }

    /// Extended resources and huge pages, in name order.
    pub fn others(&self) -> &[(Name, i64)] {
        &self.others
    }

    /// Every non-zero amount.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        [(CPU, self.cpu), (MEMORY, self.memory), (EPHEMERAL_STORAGE, self.ephemeral_storage), (PODS, self.pods)]
            .into_iter()
            .filter(|(_, amount)| *amount != 0)
            .chain(self.others.iter().map(|(name, amount)| (name.as_str(), *amount)))
    }

    /// Every non-zero amount, as Kubernetes writes it.
    pub fn quantities(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.iter().map(|(name, amount)| match name {
            CPU => (name, Quantity::from_milli(amount)),
            _ if amount % 1024 == 0 => (name, Quantity::from_units(amount, Notation::Binary)),
            _ => (name, Quantity::from_units(amount, Notation::Decimal)),
        })
    }

    /// How many devices there are: the sum of the resources that a vendor has named, such as GPUs.
    pub fn accelerators(&self) -> i64 {
        self.others
            .iter()
            .filter(|(name, _)| name.contains('/'))
            .fold(0, |sum, (_, amount)| sum.saturating_add(*amount))
    }

    fn combine(&mut self, other: &Self, combine: impl Fn(i64, i64) -> i64) {
        self.cpu = combine(self.cpu, other.cpu);
        self.memory = combine(self.memory, other.memory);
        self.ephemeral_storage = combine(self.ephemeral_storage, other.ephemeral_storage);
        self.pods = combine(self.pods, other.pods);
        for (name, amount) in &other.others {
            self.set(name, combine(self.get(name), *amount));
        }
    }

    /// Adds `other` so many times; a negative count subtracts.
    #[inline]
    pub fn add_times(&mut self, other: &Self, times: i64) {
        self.combine(other, |mine, theirs| mine.saturating_add(theirs.saturating_mul(times)));
    }

    /// Adds a pod's requests, and one pod slot.
    #[inline]
    pub fn add_pod(&mut self, requests: &Self) {
        self.add_pods(requests, 1);
    }

    /// Adds the requests and slots of `count` like pods; a negative count subtracts.
    #[inline]
    pub fn add_pods(&mut self, requests: &Self, count: i64) {
        self.add_times(requests, count);
        self.pods = self.pods.saturating_add(count);
    }

    /// Raises each amount to at least that of `other`.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    /// How many pods with these requests fit in this much free room. What a pod does not ask for never limits it.
    pub fn room_for(&self, requests: &Self) -> u32 {
        let asked = requests.iter().filter(|(_, amount)| *amount > 0);
        let room = asked.map(|(name, amount)| self.get(name) / amount).fold(self.pods, i64::min);
        room.max(0).try_into().unwrap_or(u32::MAX)
    }
}

impl std::ops::AddAssign<&Resources> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.add_times(other, 1);
    }
}

impl std::ops::SubAssign<&Resources> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        self.add_times(other, -1);
    }
}

impl<N: AsRef<str>> FromIterator<(N, Quantity)> for Resources {
    fn from_iter<I: IntoIterator<Item = (N, Quantity)>>(quantities: I) -> Self {
        let mut resources = Self::default();
        for (name, quantity) in quantities {
            resources.set_quantity(name.as_ref(), quantity);
        }
        resources
    }
}
