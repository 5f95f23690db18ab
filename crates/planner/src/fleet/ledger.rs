//! One group's size, between what its provider last said and what we have asked since.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use core_types::{InstanceState, Machine, Name, NodeGroup, Timestamp};
use serde::{Deserialize, Serialize};

use super::arrivals::{Arrivals, Census};
use super::backoff::Backoff;
use super::templates::TemplateCache;
use crate::outbox::Outbox;
use crate::{Action, ActionError, HealthSettings, Increase, Notice, Now, ScaleUpFailure, StepId};

/// The pause after a clean-up that failed.
const CLEAN_UP_RETRY: Duration = Duration::from_mins(1);

/// A machine that we have asked to be deleted, which some providers go on listing as running.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Condemned {
    until: Timestamp,
    has_node: bool,
}

/// What is remembered of one group.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct GroupLedger {
    /// As last read without error, but with our calls since then applied.
    pub(crate) spec: NodeGroup,
    /// Whether `spec` is just as the provider has it: read without error, after our last call ended.
    pub(crate) settled: bool,
    pub(super) listed_at: Timestamp,
    /// Since when it has been listed, while it has never been read.
    pub(super) unknown_since: Option<Timestamp>,
    calls: u32,
    /// The demand that we have asked to withdraw, until a reading shows whether a machine came first.
    pub(super) withdrawing: u32,
    /// By how much our calls lower the target, until a reading shows that they have.
    shrinking: u32,
    last_call_ended: Option<Timestamp>,
    increases: BTreeMap<StepId, Increase>,
    condemned: BTreeMap<Name, Condemned>,
    next_clean_up: Timestamp,
    pub(super) arrivals: Arrivals,
    pub(super) backoff: Option<Backoff>,
    pub(super) templates: TemplateCache,
}

impl GroupLedger {
    pub(super) fn read(&mut self, reading: &NodeGroup, read_at: Timestamp, now: &Now) {
        self.listed_at = now.time();
        if let Some(error) = &reading.error {
            if self.spec.id.is_empty() {
                (self.spec.id, self.unknown_since) = (reading.id.clone(), Some(now.time()));
            }
            return self.distrust(error.clone());
        }
        self.unknown_since = None;
        self.settled = self.calls == 0 && self.last_call_ended.is_none_or(|ended| read_at > ended);
        if self.settled {
            (self.withdrawing, self.shrinking) = (0, 0);
        }
        let target = if self.settled { reading.target } else { self.spec.target };
        self.spec = NodeGroup { target, ..reading.clone() };
        if self.condemned.is_empty() {
            return;
        }
        // Ids that only stand in for a machine come back with the next request.
        let listed: hashbrown::HashSet<&Name> = reading.instances.iter().map(|instance| &instance.id).collect();
        self.condemned
            .retain(|id, it| !self.settled || (now.time() < it.until && (it.has_node || listed.contains(id))));
        self.show_condemned();
    }

    /// A machine must leave the list when it leaves the target, or it would hide one that is on its way.
    fn show_condemned(&mut self) {
        for instance in self.spec.instances.iter_mut().filter(|instance| self.condemned.contains_key(&instance.id)) {
            instance.state = InstanceState::Deleting;
        }
    }

    /// Keeps the last good reading, so that nodes on their way are not bought again elsewhere.
    pub(super) fn distrust(&mut self, error: String) {
        self.spec.error = Some(error);
        self.settled = false;
    }

    /// The target that it can surely be raised to, although an increase may overtake a deletion.
    pub(super) fn ceiling(&self) -> u32 {
        match self.shrinking {
            1.. if self.spec.options.zero_or_max => self.spec.target,
            shrinking => self.spec.max.saturating_sub(shrinking),
        }
    }

    pub(super) fn is_condemned(&self, machine: &Name) -> bool {
        self.condemned.contains_key(machine)
    }

    /// Counts a call that is to bring the group to `target`.
    fn begin_call(&mut self, target: u32) {
        self.calls += 1;
        self.settled = false;
        self.shrinking += self.spec.target.saturating_sub(target);
        self.spec.target = target;
    }

    pub(crate) fn increase(&mut self, increase: Increase, outbox: &mut Outbox, now: &Now) -> StepId {
        let action = Action::Increase { group: increase.group.clone(), count: increase.count() };
        self.begin_call(increase.to);
        self.arrivals.expect_by(now.time() + self.spec.options.max_provision_time);
        let id = outbox.send(action, now);
        self.increases.insert(id, increase);
        id
    }

    /// The watch may be late, so only the API server itself can say that a machine has not become a node.
    pub(crate) fn delete(&mut self, machines: Vec<Machine>, force: bool, outbox: &mut Outbox, now: &Now) -> StepId {
        for machine in &machines {
            let has_node = matches!(machine, Machine::Registered(_));
            self.condemned.insert(machine.id().clone(), Condemned { until: Timestamp::MAX, has_node });
        }
        self.show_condemned();
        self.begin_call(self.spec.target.saturating_sub(size(&machines)));
        let unregistered = machines.iter().filter(|machine| matches!(machine, Machine::Unregistered(_)));
        let unregistered: Vec<Name> = unregistered.map(Machine::id).cloned().collect();
        let deletion = Action::Delete { group: self.spec.id.clone(), machines, force };
        if unregistered.is_empty() {
            outbox.send(deletion, now)
        } else {
            outbox.send_after(Action::FindNodes { machines: unregistered }, deletion, now)
        }
    }

    /// Clears away one kind of demand that will not be met. `removing` nodes count against the minimum already.
    pub(super) fn clean_up(
        &mut self,
        census: &Census,
        removing: u32,
        settings: &HealthSettings,
        outbox: &mut Outbox,
        now: &Now,
    ) {
        if !self.settled || !now.reached(self.next_clean_up) {
            return;
        }
        let spare = self.spec.target.saturating_sub(self.spec.min + removing);
        let failed = (census.failed.iter().cloned().map(Machine::Failed).collect(), settings.force_delete_failed);
        let overdue = census.overdue.iter().filter(|_| !census.mismatched).cloned().map(Machine::Unregistered);
        let kinds: Vec<(Vec<Machine>, bool)> = if self.spec.options.zero_or_max {
            let force = if census.failed.is_empty() { settings.force_delete_unregistered } else { failed.1 };
            Vec::from_iter(Some((census.strays(), force)).filter(|(all, _)| force || size(all) <= spare))
        } else {
            vec![failed, (overdue.collect(), settings.force_delete_unregistered)]
        };
        for (mut machines, force) in kinds {
            if !force {
                machines.truncate(spare as usize);
            }
            if !machines.is_empty() {
                self.delete(machines, force, outbox, now);
                return;
            }
        }
        // Lowering the target past the machines that exist would let the provider choose one to lose.
        let count = self.arrivals.written_off.min(census.nameless).min(spare);
        if count > 0 {
            self.arrivals.written_off -= count;
            self.withdrawing = count;
            self.begin_call(self.spec.target - count);
            outbox.send(Action::Decrease { group: self.spec.id.clone(), count }, now);
        }
    }

    pub(super) fn fail(
        &mut self,
        count: u32,
        failure: ScaleUpFailure,
        settings: &HealthSettings,
        outbox: &mut Outbox,
        now: &Now,
    ) {
        self.backoff = Some(Backoff::after(self.backoff.as_ref(), failure.clone(), now, settings));
        outbox.tell(Notice::ScaleUpFailed { group: self.spec.id.clone(), count, failure });
    }

    /// Notes how a call ended, and returns the increase if one was accepted.
    pub(crate) fn record(
        &mut self,
        (id, action): (StepId, &Action),
        error: Option<&ActionError>,
        settings: &HealthSettings,
        outbox: &mut Outbox,
        now: &Now,
    ) -> Option<Increase> {
        self.calls = self.calls.saturating_sub(1);
        self.last_call_ended = Some(now.time());
        let (group, message) = (self.spec.id.clone(), error.map(ToString::to_string));
        // After any other error, the next reading tells. Until then we assume what buys and removes the least.
        let refused = matches!(error, Some(ActionError::Refused(_)));
        match action {
            Action::Increase { count, .. } => {
                let increase = self.increases.remove(&id);
                let Some(message) = message else { return increase };
                self.spec.target = self.spec.target.saturating_sub(if refused { *count } else { 0 });
                self.fail(*count, ScaleUpFailure::Call(message), settings, outbox, now);
            }
            Action::Decrease { count, .. } => {
                if error.is_some() {
                    self.spec.target = self.spec.target.saturating_add(*count);
                    self.arrivals.written_off += mem::take(&mut self.withdrawing);
                    self.next_clean_up = now.time() + CLEAN_UP_RETRY;
                }
                outbox.tell(Notice::Withdrawn { group, count: *count, error: message });
            }
            Action::Delete { machines, .. } => {
                let until =
                    now.time() + if error.is_none() { self.spec.options.max_provision_time } else { Duration::ZERO };
                for machine in machines {
                    self.condemned.entry(machine.id().clone()).and_modify(|condemned| condemned.until = until);
                }
                if refused {
                    self.condemned.retain(|id, _| machines.iter().all(|machine| machine.id() != id));
                    self.spec.target = self.spec.target.saturating_add(size(machines));
                }
                if !machines.iter().any(|machine| matches!(machine, Machine::Registered(_))) {
                    if error.is_some() {
                        self.next_clean_up = now.time() + CLEAN_UP_RETRY;
                    }
                    outbox.tell(Notice::MachinesDeleted { group, machines: machines.clone(), error: message });
                }
            }
            _ => {}
        }
        None
    }
}

fn size(machines: &[Machine]) -> u32 {
    machines.len().try_into().unwrap_or(u32::MAX)
}
