use std::collections::BTreeMap;

use core_types::Timestamp;

/// Things that are to happen, in order of time and then of arrival.
#[derive(Clone, Debug)]
pub(crate) struct Agenda<T> {
    entries: BTreeMap<(Timestamp, u64), T>,
    added: u64,
}

impl<T> Default for Agenda<T> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), added: 0 }
    }
}

impl<T> Agenda<T> {
    pub(crate) fn add(&mut self, at: Timestamp, entry: T) {
        self.added += 1;
        self.entries.insert((at, self.added), entry);
    }

    pub(crate) fn next_due(&self) -> Timestamp {
        self.entries.first_key_value().map_or(Timestamp::MAX, |((at, _), _)| *at)
    }

    pub(crate) fn pop_due(&mut self, now: Timestamp) -> Option<T> {
        self.entries.first_entry().filter(|entry| entry.key().0 <= now).map(|entry| entry.remove())
    }
}
