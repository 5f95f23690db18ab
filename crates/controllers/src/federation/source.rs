//! Whether a watch or a probe works.

use std::time::Duration;

use core_types::NamespacedName;
use kube_edge::Change;
use tokio::time::Instant;

use super::member::Touched;
use super::name_of;

/// How long a source that has worked may fail before anyone is told. Watches expire and reconnect as a matter of course.
const GRACE: Duration = Duration::from_secs(5);

/// Each method that changes it returns whether the verdict has changed.
pub(super) enum Source {
    Starting,
    Working,
    Faltering(Instant, String),
    Down(String),
}

impl Source {
    pub(super) fn succeed(&mut self) -> bool {
        matches!(std::mem::replace(self, Self::Working), Self::Starting | Self::Down(_))
    }

    pub(super) fn fail(&mut self, why: impl ToString) -> bool {
        let starting = matches!(self, Self::Starting);
        match self {
            Self::Starting => *self = Self::Down(why.to_string()),
            Self::Working => *self = Self::Faltering(Instant::now(), why.to_string()),
            Self::Faltering(..) | Self::Down(_) => {}
        }
        starting
    }

    pub(super) fn age(&mut self) -> bool {
        let Self::Faltering(since, why) = self else { return false };
        let over = since.elapsed() >= GRACE;
        if over {
            *self = Self::Down(std::mem::take(why));
        }
        over
    }

    pub(super) fn trouble(&self) -> Option<&str> {
        if let Self::Down(why) = self { Some(why) } else { None }
    }

    pub(super) fn is_starting(&self) -> bool {
        matches!(self, Self::Starting)
    }

    /// Takes note of what a change says of the watch, and returns what it says of an object.
    pub(super) fn sift<T>(
        &mut self,
        change: Change<T>,
        touch: &mut impl FnMut(Touched),
    ) -> Option<(NamespacedName, Option<Result<T, String>>)> {
        let verdict_changed = match change {
            Change::Applied(key, object) => return Some((name_of(key), Some(Ok(object)))),
            Change::Unreadable(key, why) => {
                return Some((name_of(key), Some(Err(format!("unreadable object: {why}")))));
            }
            Change::Removed(key) => return Some((name_of(key), None)),
            Change::InSync | Change::Absent => self.succeed(),
            Change::OutOfDate(error) => self.fail(error),
        };
        if verdict_changed {
            touch(Touched::All);
        }
        None
    }
}
