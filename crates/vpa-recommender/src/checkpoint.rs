//! The VerticalPodAutoscalerCheckpoint resource.
//!
//! Its status is upstream's, except that the memory histogram includes the peaks of unfinished intervals. An annotation
//! says whose those are, so that after a restart a higher peak replaces its predecessor in place of counting twice.

use core_types::{Labels, Name, Timestamp};
use serde::{Deserialize, Serialize};

use crate::RecommenderSettings;
use crate::histogram::SavedHistogram;
use crate::history::{History, Interval, Lately, MAX_AMOUNT, PodHistory};

const VERSION: &str = "v3";
const ANNOTATION: &str = "autoscaler.internal/recent-usage";
/// An object's annotations may total 256 KiB. The peaks of any further pods are simply taken as finished.
const MAX_INTERVAL_BYTES: usize = 64 << 10;

/// One container's history, as the API stores it. It serialises without `apiVersion` and `kind`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// Where it is stored.
    pub metadata: CheckpointMetadata,
    /// Whose history it is.
    pub spec: CheckpointSpec,
    /// The history.
    pub status: CheckpointStatus,
}

/// A [`Checkpoint`]'s `metadata`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckpointMetadata {
    /// The VPA's namespace.
    pub namespace: Name,
    /// By convention `<vpa>-<container>`.
    pub name: Name,
    /// They hold what upstream's status has no field for.
    pub annotations: Labels,
}

/// A [`Checkpoint`]'s `spec`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CheckpointSpec {
    /// The VPA.
    pub vpa_object_name: Name,
    /// The container.
    pub container_name: Name,
}

/// A [`Checkpoint`]'s `status`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CheckpointStatus {
    version: String,
    last_update_time: Option<Timestamp>,
    first_sample_start: Option<Timestamp>,
    last_sample_start: Option<Timestamp>,
    total_samples_count: u64,
    cpu_histogram: SavedHistogram,
    memory_histogram: SavedHistogram,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RecentUsage {
    /// The status that it belongs to. Upstream would rewrite that and leave this behind.
    last_update_time: Timestamp,
    memory: Lately,
    /// Each pod, its interval's end in Unix seconds, its highest sample, and its peak.
    intervals: Vec<(Name, i64, i64, i64)>,
}

/// Why a checkpoint cannot be loaded.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CheckpointError {
    /// It is of another format.
    #[error("status.version is {0:?}, not {VERSION}")]
    Version(String),
    /// A histogram's total is negative or absurd.
    #[error("a histogram's totalWeight is {0}")]
    TotalWeight(f64),
    /// A histogram names a bucket that does not exist.
    #[error("a histogram has no bucket {0}")]
    Bucket(i64),
}

impl Checkpoint {
    /// Adds the annotations of a stored checkpoint that are not ours.
    pub fn keep_annotations(&mut self, stored: &Labels) {
        self.metadata.annotations = stored.iter().chain(self.metadata.annotations.iter()).collect();
    }

    /// The annotations that are not ours.
    pub fn foreign_annotations(&self) -> Labels {
        self.metadata.annotations.iter().filter(|(key, _)| *key != ANNOTATION).collect()
    }

    pub(crate) fn save(history: &History, namespace: &Name, spec: CheckpointSpec, now: Timestamp) -> Self {
        let whole = |time: Timestamp| Timestamp::from_seconds(time.seconds());
        let open = history.pods.iter().filter_map(|(pod, history)| Some((pod.clone(), history.interval?)));
        let mut intervals: Vec<_> = open.map(|(pod, it)| (pod, it.end.seconds(), it.observed, it.peak)).collect();
        intervals.sort_unstable();
        let mut bytes = 0;
        intervals.retain(|(pod, ..)| {
            bytes += pod.len() + 40;
            bytes <= MAX_INTERVAL_BYTES
        });
        let recent = RecentUsage { last_update_time: whole(now), memory: history.lately.clone(), intervals };
        Self {
            metadata: CheckpointMetadata {
                namespace: namespace.clone(),
                name: format!("{}-{}", spec.vpa_object_name, spec.container_name).into(),
                annotations: serde_json::to_string(&recent).into_iter().map(|text| (ANNOTATION, text)).collect(),
            },
            spec,
            status: CheckpointStatus {
                version: VERSION.to_owned(),
                last_update_time: Some(whole(now)),
                first_sample_start: history.span.map(|(first, _)| whole(first)),
                last_sample_start: history.span.map(|(_, last)| whole(last)),
                total_samples_count: history.cpu_samples,
                cpu_histogram: history.cpu.save(),
                memory_histogram: history.memory.save(),
            },
        }
    }

    /// `published` is the uncapped memory target in the VPA's status.
    pub(crate) fn load(
        &self,
        published: Option<i64>,
        settings: &RecommenderSettings,
        now: Timestamp,
    ) -> Result<History, CheckpointError> {
        let status = &self.status;
        if status.version != VERSION {
            return Err(CheckpointError::Version(status.version.clone()));
        }
        let mut history = History::new(settings);
        history.cpu.load(&status.cpu_histogram, status.last_sample_start.unwrap_or(now))?;
        history.memory.load(&status.memory_histogram, status.last_sample_start.unwrap_or(now))?;
        history.span = status.first_sample_start.zip(status.last_sample_start);
        history.cpu_samples = status.total_samples_count;
        history.lately.touched = now;

        let recent = self.metadata.annotations.get(ANNOTATION).and_then(|text| serde_json::from_str(text).ok());
        if let Some(recent) = recent.filter(|it: &RecentUsage| Some(it.last_update_time) == status.last_update_time) {
            history.lately = recent.memory;
            for (pod, end, observed, peak) in recent.intervals {
                let [observed, peak] = [observed, peak].map(|bytes| bytes.clamp(0, MAX_AMOUNT));
                history
                    .pods
                    .insert(pod, PodHistory::resume(Interval { end: Timestamp::from_seconds(end), observed, peak }));
            }
        } else {
            history.lately.inherit(published, now);
        }
        Ok(history)
    }
}
