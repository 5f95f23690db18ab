//! Answers that are dear to get and slow to change.

use std::fmt::Debug;
use std::hash::Hash;
use std::time::Duration;

use core_types::Timestamp;
use futures::{StreamExt, stream};
use hashbrown::{HashMap, HashSet};
use tokio::time::{sleep, timeout};

const FETCHES_AT_ONCE: usize = 8;
/// How long a reading goes on starting fetches of one kind. The rest are left to the next.
const PATIENCE: Duration = Duration::from_secs(5);
/// A private network may have no route to a service, which then never answers.
const DEADLINE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

pub(crate) struct Cache<K, V>(HashMap<K, Entry<V>>);

struct Entry<V> {
    answer: Result<V, String>,
    until: Timestamp,
    /// The wait after the last fetch if that failed, and otherwise zero.
    pause: Duration,
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Clone + Debug + Eq + Hash, V> Cache<K, V> {
    /// Keeps only `keys`, and fetches those that are missing or have expired. A failure never replaces an answer.
    ///
    /// An answer lasts from half of `lifetime` to all of it, so that those fetched together are not renewed together.
    pub(crate) async fn fill<Answer: Future<Output = Result<V, String>>>(
        &mut self,
        keys: Vec<K>,
        (now, lifetime): (Timestamp, Duration),
        fetch: impl Fn(K) -> Answer,
    ) {
        let mut wanted = HashSet::new();
        let mut due: Vec<K> = keys.into_iter().filter(|key| wanted.insert(key.clone())).collect();
        self.0.retain(|key, _| wanted.contains(key));
        due.retain(|key| self.0.get(key).is_none_or(|entry| now >= entry.until));
        due.sort_by_key(|key| self.0.contains_key(key));
        let fetches: Vec<_> = due.into_iter().map(|key| (key.clone(), fetch(key))).collect();
        let fetches: Vec<_> = fetches.into_iter().map(|(key, answer)| in_time(key, answer)).collect();
        let answers = stream::iter(fetches).take_until(sleep(PATIENCE)).buffer_unordered(FETCHES_AT_ONCE);
        for (key, answer) in answers.collect::<Vec<_>>().await {
            let entry = if answer.is_ok() {
                Entry { answer, until: now + lifetime.mul_f64(0.5 + fastrand::f64() / 2.0), pause: Duration::ZERO }
            } else {
                let last = self.0.remove(&key);
                let doubled = last.as_ref().map_or(Duration::ZERO, |last| last.pause * 2);
                let pause = doubled.min(lifetime).clamp(FIRST_PAUSE, LONGEST_PAUSE);
                let answer = last.and_then(|last| last.answer.ok()).map_or(answer, Ok);
                Entry { answer, until: now + pause, pause }
            };
            self.0.insert(key, entry);
        }
    }

    /// Absent if there has been no time to fetch it yet.
    pub(crate) fn get(&self, key: &K) -> Option<Result<&V, &str>> {
        self.0.get(key).map(|entry| entry.answer.as_ref().map_err(String::as_str))
    }
}

async fn in_time<K: Debug, V>(key: K, answer: impl Future<Output = Result<V, String>>) -> (K, Result<V, String>) {
    let answer = timeout(DEADLINE, answer).await.unwrap_or_else(|_| {
        tracing::warn!(about = ?key, "the provider did not answer within {DEADLINE:?}");
        Err(format!("no answer about {key:?} within {DEADLINE:?}"))
    });
    (key, answer)
}
