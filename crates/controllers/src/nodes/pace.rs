//! When to read the provider, and when to decide.

use std::time::{Duration, Instant};

/// Pods are planned together while they arrive less than this apart…
const QUIET_GAP: Duration = Duration::from_millis(250);
/// …for this long at most.
const LONGEST_GATHERING: Duration = Duration::from_secs(5);
/// A provider that takes longer is not waited for, and its last reading serves.
const LONGEST_PATIENCE: Duration = Duration::from_secs(2);
const SHORTEST_REST: Duration = Duration::from_millis(100);

/// What to do now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    /// Start reading the provider, and call [`Pace::refreshed`] when that ends.
    Refresh,
    /// Run a loop, and call [`Pace::looped`]. While `gathering`, pending pods are still arriving.
    Decide { gathering: bool },
    /// Nothing until then, unless something happens.
    Wait(Instant),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reading {
    Used,
    UnderWay {
        since: Instant,
    },
    /// Still under way, and a loop has gone without it.
    Late,
    Fresh,
}

#[derive(Clone, Copy)]
struct Gathering {
    first: Instant,
    last: Instant,
}

impl Gathering {
    fn end(self) -> Instant {
        (self.last + QUIET_GAP).min(self.first + LONGEST_GATHERING)
    }
}

pub(super) struct Pace {
    scan_interval: Duration,
    /// Whether anything but the scan interval starts a loop.
    frequent: bool,
    next_scan: Instant,
    woken: Option<Instant>,
    gathering: Option<Gathering>,
    rest_until: Instant,
    reading: Reading,
}

impl Pace {
    pub(super) fn new(scan_interval: Duration, frequent: bool, now: Instant) -> Self {
        // Beyond these bounds the loop would spin, or its deadline overflow.
        let scan_interval = scan_interval.clamp(Duration::from_millis(10), Duration::from_hours(24 * 365));
        Self {
            scan_interval,
            frequent,
            next_scan: now,
            woken: None,
            gathering: None,
            rest_until: now,
            reading: Reading::Used,
        }
    }

    pub(super) fn pod_pending(&mut self, now: Instant) {
        if self.frequent {
            self.gathering.get_or_insert(Gathering { first: now, last: now }).last = now;
        }
    }

    /// Another loop may get further at this time.
    pub(super) fn wake_at(&mut self, at: Instant) {
        if self.frequent {
            self.woken = Some(self.woken.map_or(at, |earlier| earlier.min(at)));
        }
    }

    /// A loop must follow, frequent loops or not.
    pub(super) fn hurry(&mut self, now: Instant) {
        self.next_scan = self.next_scan.min(now.max(self.rest_until));
    }

    pub(super) fn refreshed(&mut self, now: Instant) {
        if self.reading == Reading::Late {
            self.hurry(now);
        }
        self.reading = Reading::Fresh;
    }

    /// The provider is read only if the cluster is `known`, since it is told the nodes.
    pub(super) fn turn(&mut self, now: Instant, known: bool) -> Turn {
        let early = self.woken.into_iter().chain(self.gathering.map(Gathering::end)).min().filter(|_| known);
        let due = early.map_or(self.next_scan, |early| early.max(self.rest_until).min(self.next_scan));
        let decide_at = match self.reading {
            // Reading while pods gather saves them the wait.
            Reading::Used if known && (now >= due || self.gathering.is_some()) => {
                self.reading = Reading::UnderWay { since: now };
                return Turn::Refresh;
            }
            Reading::UnderWay { since } => due.max(since + LONGEST_PATIENCE.min(self.scan_interval)),
            Reading::Used | Reading::Late | Reading::Fresh => due,
        };
        if now < decide_at {
            return Turn::Wait(decide_at);
        }
        self.reading = match self.reading {
            Reading::Used | Reading::Fresh => Reading::Used,
            Reading::UnderWay { .. } | Reading::Late => Reading::Late,
        };
        self.gathering.take_if(|gathering| gathering.end() <= now);
        self.woken = None;
        // Counted from when it was due, so that waiting for the provider does not stretch the interval.
        self.next_scan = (due + self.scan_interval).max(now);
        Turn::Decide { gathering: self.gathering.is_some() }
    }

    /// Early loops leave at least half of the time for the model to catch up.
    pub(super) fn looped(&mut self, began: Instant, now: Instant) {
        self.rest_until = now + (now - began).max(SHORTEST_REST);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The loops of the first 30 s, as their millisecond and whether they were gathering.
    fn loops(scan: u64, frequent: bool, refresh_takes: u64, pod_arrives: impl Fn(u64) -> bool) -> Vec<(u64, bool)> {
        let start = Instant::now();
        let (mut pace, mut refreshed_at, mut loops) =
            (Pace::new(Duration::from_millis(scan), frequent, start), None, vec![]);
        for time in (0..30_000).step_by(10) {
            let now = start + Duration::from_millis(time);
            if refreshed_at == Some(time) {
                pace.refreshed(now);
            }
            if pod_arrives(time) {
                pace.pod_pending(now);
            }
            match pace.turn(now, true) {
                Turn::Refresh => refreshed_at = Some(time + refresh_takes),
                Turn::Decide { gathering } => {
                    pace.looped(now, now);
                    loops.push((time, gathering));
                }
                Turn::Wait(until) => assert!(until > now),
            }
        }
        loops
    }

    #[test]
    fn a_lone_pod_waits_only_for_the_quiet_gap() {
        let lone = |time| time == 15_000;
        assert_eq!(loops(10_000, true, 100, lone), [(100, false), (10_100, false), (15_250, false), (25_350, false)]);
        assert_eq!(loops(10_000, false, 100, lone), [(100, false), (10_100, false), (20_100, false)]);
    }

    #[test]
    fn a_rollout_is_planned_whole_although_a_scan_falls_within_it() {
        let rollout = |time| (9_000..=12_000).contains(&time) && time % 50 == 0;
        assert_eq!(loops(10_000, true, 100, rollout)[1..3], [(10_000, true), (12_250, false)]);
    }

    #[test]
    fn pods_that_never_stop_arriving_are_still_served() {
        let times: Vec<_> = loops(60_000, true, 100, |time| time >= 1000).into_iter().filter(|(_, it)| !it).collect();
        assert_eq!(times[1..3], [(6000, false), (11_010, false)]);
    }

    #[test]
    fn a_hung_provider_does_not_stop_the_loop() {
        assert_eq!(loops(10_000, true, 600_000, |_| false), [(2000, false), (10_000, false), (20_000, false)]);
    }

    #[test]
    fn a_late_reading_is_used_as_soon_as_it_comes() {
        assert_eq!(loops(10_000, false, 3000, |_| false)[..3], [(2000, false), (3000, false), (15_000, false)]);
    }
}
