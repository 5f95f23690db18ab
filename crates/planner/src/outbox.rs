use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use core_types::{ProcessorError, Timestamp, Warning};
use serde::{Deserialize, Serialize};

use crate::{Action, Notice, Now, Progress, Step, StepId};

/// How long after a step its outcome is given up for lost. Executors have two minutes.
const OUTCOME_TIMEOUT: Duration = Duration::from_mins(3);
const WARNING_GAP: Duration = Duration::from_mins(5);

/// Steps and notices on their way out, and the steps whose outcomes are still owed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Outbox {
    issued: u64,
    owed: BTreeMap<StepId, (Action, Timestamp)>,
    /// Steps that wait for the outcome of a check, by the id of that.
    held: BTreeMap<StepId, Step>,
    steps: Vec<Step>,
    notices: Vec<Notice>,
    /// When each recent warning went out.
    warned: BTreeMap<String, Option<Timestamp>>,
}

impl Outbox {
    fn number(&mut self, action: Action) -> Step {
        self.issued += 1;
        Step { id: StepId(self.issued), action }
    }

    pub(crate) fn send(&mut self, action: Action, now: &Now) -> StepId {
        let step = self.number(action);
        let id = step.id;
        self.issue(step, now);
        id
    }

    /// Sends `check` and holds `action` back, which counts as under way all the same.
    pub(crate) fn send_after(&mut self, check: Action, action: Action, now: &Now) -> StepId {
        let (check, step) = (self.send(check, now), self.number(action));
        let id = step.id;
        self.owed.insert(id, (step.action.clone(), Timestamp::MAX));
        self.held.insert(check, step);
        id
    }

    /// The step that waited for `check`. It must be issued, or have its outcome recorded.
    pub(crate) fn take_held(&mut self, check: StepId) -> Option<Step> {
        self.held.remove(&check)
    }

    pub(crate) fn issue(&mut self, step: Step, now: &Now) {
        self.owed.insert(step.id, (step.action.clone(), now.time() + OUTCOME_TIMEOUT));
        self.steps.push(step);
    }

    pub(crate) fn tell(&mut self, notice: Notice) {
        self.notices.push(notice);
    }

    pub(crate) fn processor_failed(&mut self, kind: &str, error: &ProcessorError) {
        let message = format!("a {kind} failed: {error}");
        self.warn(Warning { config_map: None, reason: "ProcessorFailed".into(), message });
    }

    /// Tells of a lasting fault, unless that was done a short while ago.
    pub(crate) fn warn(&mut self, warning: Warning) {
        if !self.warned.contains_key(&warning.message) {
            self.warned.insert(warning.message.clone(), None);
            self.tell(Notice::Warning(warning));
        }
    }

    /// The action of a step, the first time that its outcome is reported.
    pub(crate) fn settle(&mut self, id: StepId) -> Option<Action> {
        self.owed.remove(&id).map(|(action, _)| action)
    }

    pub(crate) fn owing_nothing(self) -> Self {
        Self { owed: BTreeMap::new(), held: BTreeMap::new(), ..self }
    }

    pub(crate) fn under_way(&self) -> impl Iterator<Item = &Action> {
        self.owed.values().map(|(action, _)| action)
    }

    pub(crate) fn overdue(&self, now: &Now) -> Vec<StepId> {
        self.owed.iter().filter(|(_, (_, deadline))| now.reached(*deadline)).map(|(id, _)| *id).collect()
    }

    pub(crate) fn flush(&mut self, now: &Now) -> Progress {
        self.warned.retain(|_, at| now.time() < *at.get_or_insert(now.time()) + WARNING_GAP);
        let timeout = self.owed.values().map(|(_, deadline)| *deadline).min().unwrap_or(Timestamp::MAX);
        let next_run = now.next_deadline().min(timeout);
        Progress { steps: mem::take(&mut self.steps), notices: mem::take(&mut self.notices), next_run }
    }
}
