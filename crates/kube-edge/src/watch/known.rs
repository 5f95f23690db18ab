//! The names that a watch has reported, so that a new list reveals what vanished in between.

use std::fmt;
use std::sync::Arc;

use hashbrown::HashMap;

/// Names an object within its kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Empty for kinds without a namespace. Keys of one watch share this string.
    pub namespace: Arc<str>,
    /// The object's name. The watch keeps this string anyway, so a reader that shares it pays nothing more.
    pub name: Arc<str>,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

/// Each name carries the number of the list that last saw it.
#[derive(Default)]
pub(super) struct Known {
    namespaces: HashMap<Arc<str>, HashMap<Arc<str>, u32>>,
    list: u32,
}

impl Known {
    pub(super) fn begin_list(&mut self) {
        self.list = self.list.wrapping_add(1);
    }

    pub(super) fn see(&mut self, namespace: &str, name: &str) -> Key {
        let (namespace, names) = entry(&mut self.namespaces, namespace);
        let (name, list) = entry(names, name);
        *list = self.list;
        Key { namespace, name }
    }

    pub(super) fn forget(&mut self, namespace: &str, name: &str) -> Key {
        let (namespace, names) = entry(&mut self.namespaces, namespace);
        names.remove(name);
        if names.is_empty() {
            self.namespaces.remove(&namespace);
        }
        Key { namespace, name: name.into() }
    }

    /// Forgets and returns what the latest list did not see.
    pub(super) fn end_list(&mut self) -> Vec<Key> {
        let mut vanished = Vec::new();
        self.namespaces.retain(|namespace, names| {
            let unseen = names.extract_if(|_, list| *list != self.list);
            vanished.extend(unseen.map(|(name, _)| Key { namespace: namespace.clone(), name }));
            !names.is_empty()
        });
        vanished.sort_unstable();
        vanished
    }
}

/// The map's own copy of `key`, and its value. Both are added if need be.
fn entry<'m, V: Default>(map: &'m mut HashMap<Arc<str>, V>, key: &str) -> (Arc<str>, &'m mut V) {
    let (key, value) = map.raw_entry_mut().from_key(key).or_insert_with(|| (key.into(), V::default()));
    (key.clone(), value)
}
