//! What we have done to each group, which Auto Scaling's answers may not show.

use std::time::{Duration, SystemTime};

use core_types::Timestamp;
use hashbrown::{HashMap, HashSet};
use tokio::time::Instant;

use super::autoscaling::Asg;

/// Longer than any answer takes to come and is then kept.
const SLOWEST_ANSWER: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct Ledger {
    accounts: HashMap<String, Account>,
    /// Whether anything has been changed since the last listing began.
    pub(super) changed: bool,
}

#[derive(Default)]
pub(super) struct Account {
    /// The desired capacity that we last set.
    desired: u32,
    /// The values that we replaced, each with the time from which no answer should still show it.
    replaced: Vec<(u32, Instant)>,
    terminated: HashSet<String>,
    /// Whether our last call may or may not have had its effect.
    pub(super) in_doubt: bool,
    /// Unmet capacity that is no longer wanted, but that could not be taken back without risk.
    pub(super) written_off: u32,
    /// Only launches that fail after this say anything about the latest demand.
    pub(super) raised_at: Timestamp,
}

impl Ledger {
    /// The group's account, for a change to it.
    pub(super) fn entry(&mut self, group: &str) -> &mut Account {
        self.changed = true;
        self.accounts.entry_ref(group).or_default()
    }

    pub(super) fn get(&self, group: &str) -> Option<&Account> {
        self.accounts.get(group)
    }

    /// Brings an answer up to date with our own changes.
    pub(super) fn correct(&mut self, group: &mut Asg, asked_at: Instant) {
        let Some(account) = self.accounts.get_mut(&group.name) else { return };
        let stale = || account.replaced.iter().filter(|(_, until)| asked_at < *until);
        if stale().any(|(replaced, _)| *replaced == group.desired_capacity) {
            group.desired_capacity = account.desired;
        }
        if stale().next().is_none() {
            account.terminated.retain(|id| group.instances.items.iter().any(|member| member.instance_id == *id));
        }
        for member in group.instances.items.iter_mut().filter(|member| account.terminated.contains(&member.instance_id))
        {
            member.lifecycle_state = "Terminating".into();
        }
    }

    /// The desired capacity less what is written off. `unmet` is the part of it that no instance meets.
    pub(super) fn target(&mut self, group: &Asg, unmet: u32) -> u32 {
        let Some(account) = self.accounts.get_mut(&group.name) else { return group.desired_capacity };
        // Instances that launch after all are ordinary members, and are drained and removed if they are not needed.
        account.written_off = account.written_off.min(unmet);
        group.desired_capacity - account.written_off
    }
}

impl Account {
    pub(super) fn set_desired(&mut self, from: u32, to: u32, delay: Duration) {
        let now = Instant::now();
        self.replaced.retain(|(_, until)| now < *until + SLOWEST_ANSWER);
        self.replaced.push((from, now + delay));
        self.desired = to;
    }

    pub(super) fn terminate(&mut self, instance: &str) {
        self.terminated.insert(instance.to_owned());
    }

    pub(super) fn raise(&mut self, since: SystemTime) {
        // Activities are stamped to the second at worst.
        self.raised_at = Timestamp::from_seconds(Timestamp::from(since).seconds());
    }
}
