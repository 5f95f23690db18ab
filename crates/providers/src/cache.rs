//! Answers that are dear to get and slow to change.

use std::hash::Hash;
use std::time::Duration;

use core_types::Timestamp;
use futures::{StreamExt, stream};
use hashbrown::{HashMap, HashSet};

const FETCHES_AT_ONCE: usize = 8;
/// The longest that a reading waits for one kind of answer. The rest are fetched by the next.
const PATIENCE: Duration = Duration::from_secs(10);
const FAILURE_LASTS: Duration = Duration::from_secs(30);

pub(crate) struct Cache<K, V>(HashMap<K, (Result<V, String>, Timestamp)>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Clone + Eq + Hash, V> Cache<K, V> {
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
        due.retain(|key| self.0.get(key).is_none_or(|(_, until)| now >= *until));
        due.sort_by_key(|key| self.0.contains_key(key));
        let fetches: Vec<_> = due.into_iter().map(|key| (key.clone(), fetch(key))).collect();
        let fetches: Vec<_> = fetches.into_iter().map(|(key, answer)| async { (key, answer.await) }).collect();
        let answers = stream::iter(fetches).buffer_unordered(FETCHES_AT_ONCE).take_until(tokio::time::sleep(PATIENCE));
        for (key, answer) in answers.collect::<Vec<_>>().await {
            let entry = match (answer, self.0.remove(&key)) {
                (Ok(answer), _) => (Ok(answer), now + lifetime.mul_f64(0.5 + fastrand::f64() / 2.0)),
                (Err(_), Some((Ok(last), _))) => (Ok(last), now + FAILURE_LASTS),
                (Err(error), _) => (Err(error), now + FAILURE_LASTS),
            };
            self.0.insert(key, entry);
        }
    }

    /// Absent if there has been no time to fetch it yet.
    pub(crate) fn get(&self, key: &K) -> Option<Result<&V, &str>> {
        self.0.get(key).map(|(answer, _)| answer.as_ref().map_err(String::as_str))
    }
}
