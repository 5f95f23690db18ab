use std::cell::Cell;

use core_types::Timestamp;

/// The time of a decision. Every timer is tested through it, so it knows when the next one runs out.
#[derive(Debug)]
pub struct Now {
    time: Timestamp,
    ignore_waits: bool,
    next: Cell<Timestamp>,
}

impl Now {
    pub(crate) fn new(time: Timestamp, ignore_waits: bool) -> Self {
        Self { time, ignore_waits, next: Cell::new(Timestamp::MAX) }
    }

    /// The instant.
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// Whether `deadline` has come. If not, another decision is due by then.
    pub fn reached(&self, deadline: Timestamp) -> bool {
        if self.time < deadline {
            self.next.set(self.next.get().min(deadline));
        }
        self.time >= deadline
    }

    /// The same for a wait out of caution, which `plan` takes as over.
    pub fn waited(&self, until: Timestamp) -> bool {
        self.ignore_waits || self.reached(until)
    }

    pub(crate) fn next_deadline(&self) -> Timestamp {
        self.next.get()
    }
}
