use std::cell::Cell;
use std::time::Duration;

use core_types::Timestamp;
use serde::{Deserialize, Serialize};

/// Two clocks are never read at quite the same instant.
const JITTER: Duration = Duration::from_secs(1);

/// How far the wall clock is ahead of the steady one, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Skew(i64);

impl Skew {
    /// Takes in a reading of both clocks, and says whether the wall clock has jumped.
    pub(crate) fn follow(&mut self, wall: Timestamp, steady: Timestamp) -> bool {
        let skew = wall.nanos().saturating_sub(steady.nanos());
        let has_jumped = Duration::from_nanos(skew.abs_diff(self.0)) > JITTER;
        if has_jumped {
            self.0 = skew;
        }
        has_jumped
    }
}

/// The time of a decision. Every timer is tested through it, so it knows when the next one runs out.
///
/// Timers run on a steady clock, which counts elapsed time. The dates on objects and in plans are by the wall clock,
/// which may jump.
#[derive(Debug)]
pub struct Now {
    time: Timestamp,
    skew: Skew,
    ignore_waits: bool,
    next: Cell<Timestamp>,
}

impl Now {
    pub(crate) fn new(time: Timestamp, skew: Skew, ignore_waits: bool) -> Self {
        Self { time, skew, ignore_waits, next: Cell::new(Timestamp::MAX) }
    }

    /// The instant, by the steady clock.
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// The instant, by the wall clock.
    pub fn date(&self) -> Timestamp {
        self.date_of(self.time)
    }

    /// What the wall clock shows at `time`.
    pub fn date_of(&self, time: Timestamp) -> Timestamp {
        Timestamp::from_nanos(time.nanos().saturating_add(self.skew.0))
    }

    /// What the steady clock shows at `date`, such as that of a pod's creation.
    pub fn time_of(&self, date: Timestamp) -> Timestamp {
        Timestamp::from_nanos(date.nanos().saturating_sub(self.skew.0))
    }

    /// Whether the steady clock has come to `deadline`. If not, another decision is due by then.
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
