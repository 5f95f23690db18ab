//! The two containers that the indexes are made of.

use std::hash::{BuildHasher, Hash};
use std::ops::{Index, IndexMut};

use hashbrown::hash_map::Entry;
use hashbrown::{DefaultHashBuilder, Equivalent, HashMap, HashTable};
use slab::Slab;

/// A number for each key, of which only those other than zero take room.
#[derive(Clone, Debug)]
pub(crate) struct Counts<K>(HashMap<K, i32>);

impl<K> Default for Counts<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + Hash> Counts<K> {
    pub(crate) fn get(&self, key: &(impl Equivalent<K> + Hash + ?Sized)) -> i32 {
        self.0.get(key).copied().unwrap_or(0)
    }

    /// Returns the new number.
    pub(crate) fn add(&mut self, key: K, change: i32) -> i32 {
        match self.0.entry(key) {
            Entry::Occupied(entry) if entry.get() + change == 0 => entry.remove() + change,
            Entry::Occupied(mut entry) => {
                *entry.get_mut() += change;
                *entry.get()
            }
            Entry::Vacant(_) if change == 0 => 0,
            Entry::Vacant(entry) => *entry.insert(change),
        }
    }

    /// How many keys have a number other than zero.
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A map whose entries also have small ids, which last until the entry is removed.
#[derive(Clone, Debug)]
pub(crate) struct Registry<K, V> {
    ids: HashTable<usize>,
    entries: Slab<(K, V)>,
    hasher: DefaultHashBuilder,
}

impl<K, V> Default for Registry<K, V> {
    fn default() -> Self {
        Self { ids: HashTable::new(), entries: Slab::new(), hasher: DefaultHashBuilder::default() }
    }
}

impl<K: Eq + Hash, V> Registry<K, V> {
    /// The id of `key`, whose value is made from the key and the id if it is new.
    pub(crate) fn id(&mut self, key: K, make: impl FnOnce(&K, usize) -> V) -> usize {
        let hash = self.hasher.hash_one(&key);
        if let Some(id) = self.ids.find(hash, |id| self.entries[*id].0 == key) {
            return *id;
        }
        let value = make(&key, self.entries.vacant_key());
        let id = self.entries.insert((key, value));
        self.ids.insert_unique(hash, id, |id| self.hasher.hash_one(&self.entries[*id].0));
        id
    }

    pub(crate) fn remove(&mut self, id: usize) -> (K, V) {
        let (key, value) = self.entries.remove(id);
        if let Ok(entry) = self.ids.find_entry(self.hasher.hash_one(&key), |other| *other == id) {
            entry.remove();
        }
        (key, value)
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(usize, &K, &mut V) -> bool) {
        self.entries.retain(|id, (key, value)| keep(id, key, value));
        self.ids.retain(|id| self.entries.contains(*id));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.entries.iter().map(|(_, entry)| entry)
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.entries.iter_mut().map(|(_, (key, value))| (&*key, value))
    }

    pub(crate) fn key(&self, id: usize) -> &K {
        &self.entries[id].0
    }
}

impl<K, V> Index<usize> for Registry<K, V> {
    type Output = V;

    fn index(&self, id: usize) -> &V {
        &self.entries[id].1
    }
}

impl<K, V> IndexMut<usize> for Registry<K, V> {
    fn index_mut(&mut self, id: usize) -> &mut V {
        &mut self.entries[id].1
    }
}
