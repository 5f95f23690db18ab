//! What `/health-check` answers.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Config;

/// Whether loops still begin and succeed. A standby, which has not started, is healthy.
#[derive(Clone)]
pub(super) struct Health {
    max_inactivity: Duration,
    max_failing_time: Duration,
    max_startup_time: Duration,
    record: Arc<Mutex<Record>>,
}

#[derive(Default)]
struct Record {
    started: Option<Instant>,
    active: Option<Instant>,
    succeeded: Option<Instant>,
    obstacle: Option<String>,
}

impl Health {
    pub(super) fn new(config: &Config) -> Self {
        let &Config { max_inactivity, max_failing_time, max_startup_time, .. } = config;
        let max_startup_time = max_startup_time.max(max_inactivity).max(max_failing_time);
        Self { max_inactivity, max_failing_time, max_startup_time, record: Arc::default() }
    }

    pub(super) fn loop_began(&self, now: Instant) {
        let mut record = self.record();
        record.started.get_or_insert(now);
        record.active = Some(now);
    }

    /// A loop that met an `obstacle` has failed.
    pub(super) fn loop_ended(&self, now: Instant, obstacle: Option<String>) {
        let mut record = self.record();
        if obstacle.is_none() {
            record.succeeded = Some(now);
        }
        record.obstacle = obstacle;
    }

    pub(super) fn has_started(&self) -> bool {
        self.record().started.is_some()
    }

    pub(super) fn check(&self, now: Instant) -> Result<(), String> {
        let record = self.record();
        let (Some(started), Some(active)) = (record.started, record.active) else { return Ok(()) };
        let (since, limit) =
            record.succeeded.map_or((started, self.max_startup_time), |at| (at, self.max_failing_time));
        if record.succeeded.is_some() && now - active > self.max_inactivity {
            Err(format!("no loop has begun for {}s", (now - active).as_secs()))
        } else if now - since > limit {
            let obstacle = record.obstacle.as_deref().unwrap_or("one is still running");
            Err(format!("no loop has succeeded for {}s: {obstacle}", (now - since).as_secs()))
        } else {
            Ok(())
        }
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limits_apply_in_turn() {
        let (health, start) = (Health::new(&Config::default()), Instant::now());
        let minute = |minutes| start + Duration::from_mins(minutes);
        assert_eq!(health.check(minute(600)), Ok(()), "a standby");

        health.loop_began(start);
        health.loop_ended(start, Some("no permission".to_owned()));
        assert_eq!(health.check(minute(20)), Ok(()));
        assert_eq!(health.check(minute(21)), Err("no loop has succeeded for 1260s: no permission".to_owned()));

        health.loop_began(minute(30));
        health.loop_ended(minute(30), None);
        assert_eq!(health.check(minute(40)), Ok(()));
        assert_eq!(health.check(minute(41)), Err("no loop has begun for 660s".to_owned()));

        health.loop_began(minute(44));
        health.loop_ended(minute(44), Some("no cloud".to_owned()));
        assert_eq!(health.check(minute(45)), Ok(()));
        assert_eq!(health.check(minute(46)), Err("no loop has succeeded for 960s: no cloud".to_owned()));
    }
}
