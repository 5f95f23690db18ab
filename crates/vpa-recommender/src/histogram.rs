//! Histograms with exponentially growing buckets, in which older samples count for less.

use std::collections::BTreeMap;
use std::time::Duration;

use core_types::Timestamp;
use serde::{Deserialize, Serialize};

use crate::CheckpointError;

const BUCKETS: usize = 176;
const GROWTH: f64 = 1.05;
/// A bucket lighter than this counts as empty.
const EPSILON: f64 = 0.0001;
/// How many half-lives may pass before the weights are brought back down.
const MAX_EXPONENT: f64 = 100.0;
const HEAVIEST_SAVED: f64 = 10_000.0;
/// Go rounds times from the start of year 1.
const YEAR_ONE_NANOS: i128 = -62_135_596_800 * 1_000_000_000;

#[derive(Clone, Debug)]
pub(crate) struct Histogram {
    first_bucket: f64,
    half_life: Duration,
    /// A sample of this time has its face weight.
    reference: Timestamp,
    /// Up to the last bucket ever used.
    weights: Vec<f64>,
}

/// A histogram as a checkpoint holds it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SavedHistogram {
    reference_timestamp: Option<Timestamp>,
    bucket_weights: Option<BTreeMap<i64, u32>>,
    total_weight: f64,
}

impl Histogram {
    pub(crate) fn new(first_bucket: f64, half_life: Duration) -> Self {
        let half_life = half_life.max(Duration::from_secs(1));
        Self { first_bucket, half_life, reference: Timestamp::EPOCH, weights: Vec::new() }
    }

    /// Adds a sample or, with a negative weight, takes one back.
    pub(crate) fn add(&mut self, value: f64, weight: f64, at: Timestamp) {
        if self.half_lives(self.reference, at) > MAX_EXPONENT {
            self.move_reference(self.rounded(at));
        }
        let weight = weight * self.half_lives(self.reference, at).exp2();
        let bucket = self.bucket_mut(self.bucket_of(value));
        *bucket = if weight < 0.0 && *bucket + weight < EPSILON { 0.0 } else { *bucket + weight };
    }

    /// The end of the bucket that holds this percentile, unless there are no samples.
    pub(crate) fn percentile(&self, percentile: f64) -> Option<f64> {
        let first = self.weights.iter().position(|weight| *weight >= EPSILON)?;
        let last = self.weights.iter().rposition(|weight| *weight >= EPSILON)?;
        let mut missing = percentile * self.weights.iter().sum::<f64>();
        let reached = (first..last).find(|&bucket| {
            missing -= self.weights[bucket];
            missing <= 0.0
        });
        Some(self.start_of((reached.unwrap_or(last) + 1).min(BUCKETS - 1)))
    }

    pub(crate) fn merge(&mut self, mut other: Self) {
        let reference = self.reference.max(other.reference);
        self.move_reference(reference);
        other.move_reference(reference);
        for (bucket, weight) in other.weights.into_iter().enumerate() {
            *self.bucket_mut(bucket) += weight;
        }
    }

    pub(crate) fn save(&self) -> SavedHistogram {
        let heaviest = self.weights.iter().copied().fold(0.0, f64::max);
        let scaled = (0..)
            .zip(&self.weights)
            .map(|(bucket, weight)| (bucket, (weight / heaviest * HEAVIEST_SAVED).round() as u32));
        SavedHistogram {
            reference_timestamp: Some(self.reference),
            bucket_weights: Some(scaled.filter(|(_, weight)| *weight > 0).collect()),
            total_weight: self.weights.iter().fold(0.0, |total, weight| total + weight),
        }
    }

    /// Fills an empty histogram. `saved_at` stands in for a missing reference time.
    pub(crate) fn load(&mut self, saved: &SavedHistogram, saved_at: Timestamp) -> Result<(), CheckpointError> {
        if !(0.0..1e100).contains(&saved.total_weight) {
            return Err(CheckpointError::TotalWeight(saved.total_weight));
        }
        let stored = saved.bucket_weights.iter().flatten().map(|(bucket, weight)| (*bucket, f64::from(*weight)));
        let sum = stored.clone().map(|(_, weight)| weight).sum::<f64>().max(1.0);
        for (bucket, weight) in stored {
            let index = usize::try_from(bucket).ok().filter(|index| *index < BUCKETS);
            *self.bucket_mut(index.ok_or(CheckpointError::Bucket(bucket))?) = weight * saved.total_weight / sum;
        }
        if !self.weights.is_empty() {
            self.reference = saved.reference_timestamp.unwrap_or(saved_at);
        }
        Ok(())
    }

    fn bucket_of(&self, value: f64) -> usize {
        (((value * (GROWTH - 1.0) / self.first_bucket + 1.0).ln() / GROWTH.ln()) as usize).min(BUCKETS - 1)
    }

    fn start_of(&self, bucket: usize) -> f64 {
        self.first_bucket * (GROWTH.powi(bucket as i32) - 1.0) / (GROWTH - 1.0)
    }

    fn bucket_mut(&mut self, bucket: usize) -> &mut f64 {
        if bucket >= self.weights.len() {
            self.weights.resize(bucket + 1, 0.0);
        }
        &mut self.weights[bucket]
    }

    fn half_lives(&self, from: Timestamp, to: Timestamp) -> f64 {
        to.nanos().saturating_sub(from.nanos()) as f64 / 1e9 / self.half_life.as_secs_f64()
    }

    fn rounded(&self, time: Timestamp) -> Timestamp {
        let step = self.half_life.as_nanos() as i128;
        let nanos = (i128::from(time.nanos()) - YEAR_ONE_NANOS + step / 2) / step * step + YEAR_ONE_NANOS;
        nanos.try_into().map_or(time, Timestamp::from_nanos)
    }

    fn move_reference(&mut self, to: Timestamp) {
        let factor = self.half_lives(to, self.reference).exp2();
        self.weights.iter_mut().for_each(|weight| *weight *= factor);
        self.reference = to;
    }
}
