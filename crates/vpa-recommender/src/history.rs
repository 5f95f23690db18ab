//! All that is known of one container's usage, across a workload's pods.

use std::sync::Arc;
use std::time::Duration;

use core_types::{Name, Timestamp};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use vpa_priority::PodShape;

use crate::RecommenderSettings;
use crate::histogram::Histogram;

const CPU_SAMPLE_WEIGHT: f64 = 0.1;
/// A container killed this soon cannot be said to run.
const QUICK_KILL: Duration = Duration::from_mins(10);
/// The largest amount, in millicores or bytes.
pub(crate) const MAX_AMOUNT: i64 = 100_000_000_000_000;

#[derive(Clone, Debug)]
pub(crate) struct History {
    /// In cores.
    pub(crate) cpu: Histogram,
    /// In bytes. It holds the peaks of unfinished intervals too.
    pub(crate) memory: Histogram,
    /// The times of the first and last CPU samples.
    pub(crate) span: Option<(Timestamp, Timestamp)>,
    pub(crate) cpu_samples: u64,
    pub(crate) pods: HashMap<Name, PodHistory>,
    pub(crate) lately: Lately,
    /// That of the newest pod, kept for when there is none.
    pub(crate) shape: Option<Arc<PodShape>>,
    /// Rises with every change.
    pub(crate) revision: u64,
}

/// What the histograms cannot tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Lately {
    /// When anything was last recorded, on our own clock.
    pub(crate) touched: Timestamp,
    /// The time of the latest memory sample or kill.
    latest: Timestamp,
    /// The highest memory sample of the interval that `latest` falls in, and of the one before.
    peaks: [i64; 2],
    /// The largest bump for a container that cannot get going, and when it was killed.
    needed: Option<(i64, Timestamp)>,
    /// The memory target that upstream had published, margin included, and when we took over.
    #[serde(skip_serializing_if = "Option::is_none")]
    inherited: Option<(i64, Timestamp)>,
}

/// One pod's part in a [`History`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PodHistory {
    last_cpu: Timestamp,
    last_memory: Option<Timestamp>,
    pub(crate) interval: Option<Interval>,
}

/// A pod's unfinished memory interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Interval {
    pub(crate) end: Timestamp,
    /// The highest sample, bumps apart.
    pub(crate) observed: i64,
    /// What stands in the histogram.
    pub(crate) peak: i64,
}

impl PodHistory {
    pub(crate) fn resume(interval: Interval) -> Self {
        Self { interval: Some(interval), ..Self::default() }
    }

    fn raise_peak(&mut self, histogram: &mut Histogram, bytes: i64, at: Timestamp, length: Duration) -> &mut Interval {
        let begun = |end| Interval { end, observed: 0, peak: bytes };
        let next = match self.interval {
            None => begun(Timestamp::from_seconds(at.seconds()) + length),
            Some(Interval { end, .. }) if at >= end => {
                let missed = at.since(end).div_duration_f64(length) as u32;
                begun(end + length.saturating_mul(missed.saturating_add(1)))
            }
            Some(open) if bytes > open.peak => {
                histogram.add(open.peak as f64, -1.0, open.end);
                Interval { peak: bytes, ..open }
            }
            Some(open) => return self.interval.insert(open),
        };
        histogram.add(bytes as f64, 1.0, next.end);
        self.interval.insert(next)
    }
}

impl Lately {
    fn advance(&mut self, to: Timestamp, length: Duration) {
        let [from, until] = [self.latest, to].map(|time| time.since(Timestamp::EPOCH).div_duration_f64(length) as u64);
        match until.saturating_sub(from) {
            0 => {}
            1 => self.peaks = [0, self.peaks[0]],
            _ => self.peaks = [0, 0],
        }
        self.latest = self.latest.max(to);
        for floor in [&mut self.needed, &mut self.inherited] {
            floor.take_if(|(_, set)| self.latest.since(*set) > length);
        }
    }

    /// Keeps the higher of each figure, so it does not matter whether the two overlap.
    fn merge(&mut self, mut other: Self, length: Duration) {
        self.advance(other.latest, length);
        other.advance(self.latest, length);
        self.touched = self.touched.max(other.touched);
        self.peaks = [0, 1].map(|age| self.peaks[age].max(other.peaks[age]));
        self.needed = self.needed.max(other.needed);
        self.inherited = self.inherited.max(other.inherited);
    }

    pub(crate) fn inherit(&mut self, target: Option<i64>, now: Timestamp) {
        self.inherited = target.map(|bytes| (bytes, now));
    }

    /// The least memory target for the first interval after a takeover. It stands in for the peaks that upstream knew
    /// of and left out of its checkpoint.
    pub(crate) fn inherited(&self) -> Option<i64> {
        self.inherited.map(|(bytes, _)| bytes.clamp(0, MAX_AMOUNT))
    }

    /// The highest memory usage of the last one to two intervals.
    pub(crate) fn peak(&self) -> i64 {
        self.peaks[0].max(self.peaks[1]).min(MAX_AMOUNT)
    }

    /// Memory that a container has shown it needs, by being killed before it got going. The histogram alone would let
    /// the peaks of earlier and other pods outvote it.
    pub(crate) fn needed(&self) -> Option<i64> {
        self.needed.map(|(bytes, _)| bytes.clamp(0, MAX_AMOUNT))
    }
}

impl History {
    pub(crate) fn new(settings: &RecommenderSettings) -> Self {
        Self {
            cpu: Histogram::new(0.01, settings.cpu.half_life),
            memory: Histogram::new(1e7, settings.memory.half_life),
            span: None,
            cpu_samples: 0,
            pods: HashMap::new(),
            lately: Lately::default(),
            shape: None,
            revision: 0,
        }
    }

    pub(crate) fn add_cpu(&mut self, pod: &Name, millicores: i64, at: Timestamp) -> bool {
        let pod = self.pods.entry_ref(pod).or_default();
        if at <= pod.last_cpu {
            return false;
        }
        pod.last_cpu = at;
        self.cpu.add(millicores as f64 / 1000.0, CPU_SAMPLE_WEIGHT, at);
        self.span = Some(self.span.map_or((at, at), |(first, last)| (first.min(at), last.max(at))));
        self.cpu_samples = self.cpu_samples.saturating_add(1);
        true
    }

    pub(crate) fn add_memory(&mut self, pod: &Name, bytes: i64, at: Timestamp, settings: &RecommenderSettings) -> bool {
        let pod = self.pods.entry_ref(pod).or_default();
        if pod.last_memory > Some(at) {
            return false;
        }
        pod.last_memory = Some(at);
        let interval = pod.raise_peak(&mut self.memory, bytes, at, settings.memory_interval);
        interval.observed = interval.observed.max(bytes);
        self.lately.advance(at, settings.memory_interval);
        if self.lately.latest.since(at) <= settings.memory_interval {
            self.lately.peaks[0] = self.lately.peaks[0].max(bytes);
        }
        true
    }

    /// Counts a kill as a sample somewhat above `base` and the pod's own usage, and returns that sample.
    pub(crate) fn add_kill(
        &mut self,
        pod: &Name,
        base: i64,
        at: Timestamp,
        ran_for: Option<Duration>,
        settings: &RecommenderSettings,
    ) -> Option<i64> {
        if self.lately.latest.since(at) > settings.memory_interval {
            return None;
        }
        let pod = self.pods.entry_ref(pod).or_default();
        let observed = pod.interval.map_or(0, |interval| interval.observed);
        let used = base.max(observed) as f64;
        let bumped = ((used + settings.oom_min_bump).max(used * settings.oom_bump_ratio) as i64).min(MAX_AMOUNT);
        pod.raise_peak(&mut self.memory, bumped, at, settings.memory_interval);
        self.lately.advance(at, settings.memory_interval);
        if ran_for.is_some_and(|ran_for| observed == 0 || ran_for < QUICK_KILL) {
            self.lately.needed = self.lately.needed.max(Some((bumped, at)));
        }
        Some(bumped)
    }

    /// Takes in a restored history. Two that overlap hold the same samples, so the one that goes further back wins.
    pub(crate) fn absorb(&mut self, restored: Self, settings: &RecommenderSettings) {
        self.lately.merge(restored.lately, settings.memory_interval);
        match (restored.span, self.span) {
            (Some((first, last)), Some((own_first, own_last))) if last < own_first => {
                self.cpu.merge(restored.cpu);
                self.memory.merge(restored.memory);
                self.span = Some((first, own_last));
                self.cpu_samples = self.cpu_samples.saturating_add(restored.cpu_samples);
            }
            (Some((first, _)), Some((own_first, _))) if first.seconds() >= own_first.seconds() => {}
            (None, _) if self.revision > 0 => {}
            _ => {
                (self.cpu, self.memory, self.pods) = (restored.cpu, restored.memory, restored.pods);
                (self.span, self.cpu_samples) = (restored.span, restored.cpu_samples);
            }
        }
        self.revision += 1;
    }
}
