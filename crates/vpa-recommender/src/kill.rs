//! Noticing that a container ran out of memory.

use std::time::Duration;

use core_types::{Name, Timestamp};
use vpa_priority::{Pod, Resource};

/// A container's end for lack of memory. Recording one twice does no harm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kill {
    /// The container.
    pub container: Name,
    /// When it happened.
    pub at: Timestamp,
    /// Bytes that were not enough.
    pub base: i64,
    /// How long the container had run; absent when its node evicted it.
    pub ran_for: Option<Duration>,
}

impl Kill {
    /// The kills that a pod shows and its previous state did not.
    pub fn between<'a>(before: Option<&'a Pod>, pod: &'a Pod) -> impl Iterator<Item = Self> + use<'a> {
        let before = before.filter(|before| before.uid == pod.uid);
        pod.kills.iter().filter_map(move |kill| {
            let is_new = match before {
                Some(before) => !before.kills.iter().any(|old| old.container == kill.container && old.at == kill.at),
                // The request that a resized pod now runs with is not the one that it was killed with.
                None => kill.is_down || !pod.was_resized,
            };
            let container = pod.shape.container(&kill.container).filter(|_| is_new)?;
            let base = container.current().requests.amount(&Resource::Memory).unwrap_or(0);
            Some(Self { container: kill.container.clone(), at: kill.at, base, ran_for: Some(kill.ran_for) })
        })
    }
}
