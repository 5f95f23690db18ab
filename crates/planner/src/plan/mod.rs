//! What a decision says, as data. Logs, events, metrics and explanations are all views of it.

mod action;
mod notice;
mod scale_down;
mod scale_up;
mod status;

pub use action::{Action, ActionError, Outcome, Reply, Step, StepId};
use core_types::Timestamp;
pub use notice::{Abandonment, Notice, ScaleUpFailure};
pub use scale_down::{Removal, RemovalCause, Replacement, ScaleDownStatus, Unneeded};
pub use scale_up::{Basket, Choice, Increase, Obstacle, Placement, Purpose, Refusal, ScaleUpStatus, Unhelped};
use serde::{Deserialize, Serialize};
pub use status::{BackoffStatus, ClusterStatus, Gpu, GroupStatus, Halt, NodeCounts, PauseLevel};

/// One decision, with a reason for everything done and not done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// When it was made, by the wall clock.
    pub at: Timestamp,
    /// What to do now.
    pub progress: Progress,
    /// Why nothing is added or removed at all, if so.
    pub halt: Option<Halt>,
    /// The state of the cluster and its groups.
    pub status: ClusterStatus,
    /// What becomes of pending pods.
    pub scale_up: ScaleUpStatus,
    /// What becomes of each node.
    pub scale_down: ScaleDownStatus,
}

impl Plan {
    /// Whether it adds nodes or starts removing some, after which another decision may get further.
    pub(crate) fn is_productive(&self) -> bool {
        !self.scale_up.increases.is_empty() || !self.scale_down.started.is_empty()
    }
}

/// The part of a decision that is acted on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// Actions that are independent of each other, and may all run at once. Each is owed one [`Outcome`].
    pub steps: Vec<Step>,
    /// What has happened since the last time, each told once.
    pub notices: Vec<Notice>,
    /// When the next timer runs out, by the steady clock. Until then, asking again is of use only after a change.
    pub next_run: Timestamp,
}
