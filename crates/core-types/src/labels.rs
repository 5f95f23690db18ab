use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Name;

/// Anything that a [`Selector`](crate::Selector) can test.
pub trait Labelled {
    /// The value of the label `key`.
    fn label(&self, key: &str) -> Option<&Name>;
}

/// Labels or annotations, in key order. Cloning copies nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels(Arc<[(Name, Name)]>);

impl Labels {
    /// The value of `key`.
    #[inline]
    pub fn get(&self, key: &str) -> Option<&Name> {
        let index = self.0.binary_search_by(|(other, _)| other.as_str().cmp(key)).ok()?;
        Some(&self.0[index].1)
    }

    /// Whether `key` is present.
    #[inline]
    pub fn contains(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Whether `key` has exactly this value.
    #[inline]
    pub fn has(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|found| found == value)
    }

    /// Keys and values, in key order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Name, &Name)> + Clone {
        self.0.iter().map(|(key, value)| (key, value))
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds or replaces one entry. This rebuilds the set, so collect many at once instead.
    pub fn set(&mut self, key: impl Into<Name>, value: impl Into<Name>) {
        *self = self.0.iter().cloned().chain([(key.into(), value.into())]).collect();
    }

    /// Keeps the entries whose keys pass `keep`.
    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        *self = self.iter().filter(|(key, _)| keep(key)).collect();
    }
}

impl Labelled for Labels {
    fn label(&self, key: &str) -> Option<&Name> {
        self.get(key)
    }
}

/// Of entries with one key, the last wins.
impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut entries: Vec<(Name, Name)> =
            entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        if entries.is_empty() {
            return Self::default();
        }
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            entries.reverse();
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            entries.dedup_by(|a, b| a.0 == b.0);
        }
        Self(entries.into())
    }
}

impl<K: Into<Name>, V: Into<Name>, const N: usize> From<[(K, V); N]> for Labels {
    fn from(entries: [(K, V); N]) -> Self {
        entries.into_iter().collect()
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(BTreeMap::<Name, Name>::deserialize(deserializer)?.into_iter().collect())
    }
}
