//! All that the planner remembers between decisions, and how outcomes change it.

use core_types::{Unremovable, UnremovableReason};
use serde::{Deserialize, Serialize};

use crate::consolidation::Consolidation;
use crate::fleet::Registry;
use crate::now::Skew;
use crate::outbox::Outbox;
use crate::pending::{Promises, Steering};
use crate::removal::{Removals, Scene, Setback};
use crate::scale_down::{Cooldowns, SoftTaints, Timers};
use crate::{Abandonment, Action, ActionError, Cluster, Notice, Now, Outcome, Processors, Purpose, Reply, Settings};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Memory {
    pub(crate) outbox: Outbox,
    pub(crate) registry: Registry,
    pub(crate) promises: Promises,
    pub(crate) steering: Steering,
    pub(crate) timers: Timers,
    pub(crate) cooldowns: Cooldowns,
    pub(crate) soft_taints: SoftTaints,
    pub(crate) removals: Removals,
    pub(crate) consolidation: Consolidation,
    pub(crate) gathering: bool,
    pub(crate) skew: Skew,
}

impl Memory {
    /// Whether no call of ours could still change what the provider says.
    pub(crate) fn is_settled(&self) -> bool {
        self.registry.groups.values().all(|ledger| ledger.settled)
    }

    /// Goes back to `before` a decision's actions, keeping only what a dry run learns by watching.
    pub(crate) fn take_back(&mut self, before: Self) {
        let Self { timers, outbox, consolidation, .. } = std::mem::replace(self, before);
        (self.timers, self.outbox, self.consolidation) =
            (timers, outbox.owing_nothing(), consolidation.without_attempt());
    }

    pub(crate) fn record(&mut self, Outcome { id, result }: Outcome, settings: &Settings, now: &Now) {
        let Some(action) = self.outbox.settle(id) else { return };
        if let Some(deletion) = self.outbox.take_held(id) {
            return match confirm_unregistered(result) {
                Ok(()) => self.outbox.issue(deletion, now),
                Err(why) => {
                    self.record(Outcome { id: deletion.id, result: Err(ActionError::Refused(why)) }, settings, now)
                }
            };
        }
        if matches!(action, Action::Increase { .. }) && result.is_err() {
            self.promises.doubt(id);
        }
        if let Action::Increase { group, .. } | Action::Decrease { group, .. } | Action::Delete { group, .. } = &action
            && let Some(ledger) = self.registry.groups.get_mut(group)
            && let Some(increase) =
                ledger.record((id, &action), result.as_ref().err(), &settings.health, &mut self.outbox, now)
        {
            if increase.purpose != Purpose::Replacement {
                self.cooldowns.start(group, settings.scale_down.delay_after_add, &settings.scale_down, now);
            }
            self.outbox.tell(Notice::ScaledUp(increase));
        }
        self.removals.record((id, &action), result, &mut self.outbox, now);
    }

    pub(crate) fn give_up_on_lost_outcomes(&mut self, settings: &Settings, now: &Now) {
        for id in self.outbox.overdue(now) {
            self.record(Outcome { id, result: Err(ActionError::Failed("no answer came".into())) }, settings, now);
        }
    }

    pub(crate) fn advance_removals(
        &mut self,
        cluster: &Cluster,
        settings: &Settings,
        processors: &Processors,
        now: &Now,
    ) {
        let scene = Scene { cluster, settings, rules: &processors.drainability, now };
        for setback in self.removals.advance(scene, &mut self.registry.groups, &mut self.outbox) {
            self.note_setback(setback, settings, now);
        }
    }

    /// Keeps a removal that failed from being tried again at once.
    pub(crate) fn note_setback(&mut self, Setback { group, nodes, cause }: Setback, settings: &Settings, now: &Now) {
        let delay = settings.scale_down.delay_after_failure;
        match cause {
            Abandonment::Marking(_) => self.cooldowns.start(&group, delay, &settings.scale_down, now),
            Abandonment::Deletion(_) => self.cooldowns.start_for_group(&group, delay, now),
            _ => {}
        }
        for node in nodes {
            self.consolidation.removal_failed(&node, &cause.to_string(), &mut self.timers, &mut self.outbox, now);
            let verdict = Unremovable::new(node, UnremovableReason::NotUnneededOtherReason);
            self.timers.rest(verdict.because(format!("its removal was given up: {cause}")), settings, now);
        }
    }
}

/// Judges the outcome of [`Action::FindNodes`].
fn confirm_unregistered(result: Result<Reply, ActionError>) -> Result<(), String> {
    match result {
        Ok(Reply::Nodes(nodes)) => {
            nodes.first().map_or(Ok(()), |node| Err(format!("node {node} has joined after all")))
        }
        Ok(_) => Err("the reply held no list of nodes".into()),
        Err(error) => Err(format!("the nodes could not be read: {error}")),
    }
}
