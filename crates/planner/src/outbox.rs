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
    steps: Vec<Step>,
    notices: Vec<Notice>,
    /// When each recent warning went out.
    warned: BTreeMap<String, Option<Timestamp>>,
}

impl Outbox {
    pub(crate) fn send(&mut self, action: Action, now: &Now) -> StepId {
        self.issued += 1;
        let id = StepId(self.issued);
        self.owed.insert(id, (action.clone(), now.time() + OUTCOME_TIMEOUT));
        self.steps.push(Step { id, action });
        id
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
        Self { owed: BTreeMap::new(), ..self }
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
