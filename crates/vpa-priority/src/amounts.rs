//! Amounts of CPU, memory and other resources.

use std::collections::BTreeMap;
use std::fmt;

use core_types::{Name, Notation, Quantity};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Something that a container asks for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Resource {
    /// Counted in millicores.
    Cpu,
    /// Counted in bytes.
    Memory,
    /// Compared with a recommendation that names it, but never set.
    Other(Name),
}

impl Resource {
    /// The resources that are recommended and set.
    pub const SCALED: [Self; 2] = [Self::Cpu, Self::Memory];

    /// The name that Kubernetes uses.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::Other(name) => name,
        }
    }

    /// A quantity in this resource's unit, rounded up.
    pub fn amount(&self, quantity: Quantity) -> i64 {
        if *self == Self::Cpu { quantity.milli() } else { quantity.units() }
    }

    /// An amount in this resource's unit, as a quantity.
    pub fn quantity(&self, amount: i64) -> Quantity {
        if *self == Self::Cpu { Quantity::from_milli(amount) } else { Quantity::from_units(amount, Notation::Binary) }
    }
}

impl From<&str> for Resource {
    fn from(name: &str) -> Self {
        Self::SCALED.into_iter().find(|known| known.as_str() == name).unwrap_or_else(|| Self::Other(name.into()))
    }
}

impl From<String> for Resource {
    fn from(name: String) -> Self {
        name.as_str().into()
    }
}

impl From<Resource> for String {
    fn from(resource: Resource) -> Self {
        resource.as_str().to_owned()
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A quantity for each of some resources, CPU first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ResourceList(Vec<(Resource, Quantity)>);

impl ResourceList {
    /// So many millicores and bytes.
    pub fn new(millicores: i64, bytes: i64) -> Self {
        Self(vec![
            (Resource::Cpu, Resource::Cpu.quantity(millicores)),
            (Resource::Memory, Resource::Memory.quantity(bytes)),
        ])
    }

    /// The exact quantity of a resource.
    pub fn get(&self, resource: &Resource) -> Option<Quantity> {
        self.position(resource).ok().map(|index| self.0[index].1)
    }

    /// Millicores of CPU, or whole units of anything else.
    pub fn amount(&self, resource: &Resource) -> Option<i64> {
        self.get(resource).map(|quantity| resource.amount(quantity))
    }

    /// Adds or replaces a resource's amount.
    pub fn set(&mut self, resource: &Resource, amount: i64) {
        let quantity = resource.quantity(amount);
        match self.position(resource) {
            Ok(index) => self.0[index].1 = quantity,
            Err(index) => self.0.insert(index, (resource.clone(), quantity)),
        }
    }

    /// Changes a resource's amount, if it has one, and says whether that made a difference.
    pub fn adjust(&mut self, resource: &Resource, change: impl FnOnce(i64) -> i64) -> bool {
        let Some(before) = self.amount(resource) else { return false };
        let after = change(before);
        if after != before {
            self.set(resource, after);
        }
        after != before
    }

    /// Each resource and its quantity.
    pub fn iter(&self) -> impl Iterator<Item = (&Resource, Quantity)> {
        self.0.iter().map(|(resource, quantity)| (resource, *quantity))
    }

    /// Whether it names no resource.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An amount that is set, for the many places where Kubernetes reads 0 as "none".
    pub(crate) fn positive(&self, resource: &Resource) -> Option<i64> {
        self.amount(resource).filter(|amount| *amount > 0)
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&Resource) -> bool) {
        self.0.retain(|(resource, _)| keep(resource));
    }

    fn position(&self, resource: &Resource) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, _)| other.cmp(resource))
    }
}

impl FromIterator<(Resource, Quantity)> for ResourceList {
    fn from_iter<I: IntoIterator<Item = (Resource, Quantity)>>(entries: I) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        entries.shrink_to_fit();
        Self(entries)
    }
}

/// Reads as `cpu=100m memory=1Gi`.
impl fmt::Display for ResourceList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (resource, quantity)) in self.iter().enumerate() {
            write!(f, "{}{resource}={quantity}", if index == 0 { "" } else { " " })?;
        }
        Ok(())
    }
}

impl Serialize for ResourceList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(resource, quantity)| (resource.as_str(), quantity)))
    }
}

impl<'de> Deserialize<'de> for ResourceList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::<BTreeMap<Resource, Quantity>>::deserialize(deserializer)?.into_iter().flatten().collect())
    }
}

/// `amount × numerator / denominator`, rounded down and saturating. A denominator of 0 leaves the amount as it is.
pub(crate) fn scale(amount: i64, numerator: i64, denominator: i64) -> i64 {
    let product = i128::from(amount) * i128::from(numerator);
    product.checked_div(denominator.into()).map_or(amount, |scaled| scaled.try_into().unwrap_or(i64::MAX))
}

/// As [`scale`], but rounded up.
pub(crate) fn scale_up(amount: i64, numerator: i64, denominator: i64) -> i64 {
    let remainder = (i128::from(amount) * i128::from(numerator)).checked_rem(denominator.into());
    scale(amount, numerator, denominator).saturating_add(remainder.is_some_and(|rest| rest > 0).into())
}

pub(crate) fn total(amounts: impl IntoIterator<Item = i64>) -> i64 {
    amounts.into_iter().fold(0, i64::saturating_add)
}
