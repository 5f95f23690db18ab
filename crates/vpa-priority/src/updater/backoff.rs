//! Noticing that evictions achieve nothing, as when the webhook is not called or another one undoes its work.

use std::sync::Arc;
use std::time::Duration;

use core_types::Timestamp;
use hashbrown::HashSet;

use super::{PodId, id};
use crate::{Pod, PodShape};

const FIRST_PAUSE: Duration = Duration::from_mins(5);
const LONGEST_PAUSE: Duration = Duration::from_hours(6);
/// Replacements that take longer than this are no longer waited for.
const PATIENCE: Duration = Duration::from_hours(1);

#[derive(Default)]
pub(super) struct Backoff {
    round: Option<Round>,
    /// The latest pause, until a replacement comes back changed.
    pause: Option<Duration>,
    until: Timestamp,
}

/// Evictions whose replacements are awaited.
struct Round {
    known: HashSet<PodId>,
    evicted: HashSet<Arc<PodShape>>,
    awaited: usize,
    ends: Timestamp,
}

impl Backoff {
    pub(super) fn is_in_force(&self, now: Timestamp) -> bool {
        self.pause.is_some() && now < self.until
    }

    /// After a pause, one eviction at a time finds out whether anything has changed.
    pub(super) fn evictions_allowed(&self, now: Timestamp) -> usize {
        match self.pause {
            None => usize::MAX,
            Some(_) => usize::from(now >= self.until && self.round.as_ref().is_none_or(|round| round.awaited == 0)),
        }
    }

    /// Notes the pods that exist before an eviction, since its replacement may be seen before its answer.
    pub(super) fn expect_evictions(&mut self, pods: &[&Pod], now: Timestamp) {
        let known = || pods.iter().map(|pod| id(pod)).collect();
        let round =
            self.round.get_or_insert_with(|| Round { known: known(), evicted: HashSet::new(), awaited: 0, ends: now });
        round.ends = now + PATIENCE;
    }

    pub(super) fn evicted(&mut self, pod: &Pod) {
        if let Some(round) = &mut self.round {
            round.evicted.insert(pod.shape.clone());
            round.awaited += 1;
        }
    }

    /// Looks at the pods that have appeared since, and returns the pause that begins if one came back unchanged.
    pub(super) fn judge_newcomers<'a>(
        &mut self,
        pods: &[&'a Pod],
        now: Timestamp,
        mut should_differ: impl FnMut(&'a Pod) -> bool,
    ) -> Option<Duration> {
        let mut round = self.round.take().filter(|round| round.awaited > 0 && now < round.ends)?;
        let newcomers: Vec<_> = pods.iter().filter(|pod| round.known.insert(id(pod))).collect();
        let was_evicted = |pod: &Pod| round.evicted.iter().any(|old| same_requests(old, &pod.shape));
        if newcomers.iter().any(|pod| was_evicted(pod) && should_differ(pod)) {
            let pause = self.pause.map_or(FIRST_PAUSE, |pause| LONGEST_PAUSE.min(2 * pause));
            (self.pause, self.until) = (Some(pause), now + pause);
            return Some(pause);
        }
        if !newcomers.is_empty() {
            self.pause = None;
        }
        round.awaited = round.awaited.saturating_sub(newcomers.len());
        self.round = Some(round);
        None
    }
}

fn same_requests(a: &PodShape, b: &PodShape) -> bool {
    a.containers.iter().map(|it| &it.current().requests).eq(b.containers.iter().map(|it| &it.current().requests))
}
