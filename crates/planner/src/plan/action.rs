use std::time::Duration;

use core_types::{CloudError, Machine, Name, NamespacedName, Pod, Timestamp};
use serde::{Deserialize, Serialize};

/// Ties an [`Outcome`] to its [`Step`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StepId(pub(crate) u64);

/// An action to carry out once, within two minutes. Retries are the planner's business.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// What its outcome is reported under.
    pub id: StepId,
    /// What to do.
    pub action: Action,
}

/// A single call to the provider or the API server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Action {
    /// [`CloudProvider::increase`](core_types::CloudProvider::increase)
    Increase { group: Name, count: u32 },
    /// [`CloudProvider::decrease`](core_types::CloudProvider::decrease)
    Decrease { group: Name, count: u32 },
    /// [`CloudProvider::delete`](core_types::CloudProvider::delete)
    Delete { group: Name, machines: Vec<Machine>, force: bool },
    /// Sets the deletion taint to `at`. With `cordon`, cordons the node unless it already is, noting that we did.
    Mark { node: Name, at: Timestamp, cordon: bool },
    /// Removes the deletion taint, and the cordon if it is ours. A node that is gone is a success.
    Unmark { node: Name },
    /// Adds the candidate taint, with the value `since`.
    SoftTaint { node: Name, since: Timestamp },
    /// Removes the candidate taint. A node that is gone is a success.
    SoftUntaint { node: Name },
    /// Lists the node's pods from the API server itself, never from a cache, and replies with [`Reply::Pods`].
    ReadPods { node: Name },
    /// Lists the nodes from the API server itself, never from a cache, and replies with [`Reply::Nodes`]: those whose
    /// provider id is one of `machines`.
    FindNodes { machines: Vec<Name> },
    /// Evicts the pod if it still has this uid. A pod that is gone, or has another uid, is a success.
    Evict { pod: NamespacedName, uid: Name, grace_period: Duration },
    /// Changes the pod's nominated node to `to`, only if it has this uid, is unbound, and is nominated to `from`.
    Nominate { pod: NamespacedName, uid: Name, from: Option<Name>, to: Option<Name> },
}

/// What a successful action returns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    /// Nothing.
    Done,
    /// The pods that [`Action::ReadPods`] found.
    Pods(Vec<Pod>),
    /// The names of the nodes that [`Action::FindNodes`] found.
    Nodes(Vec<Name>),
}

/// Why an action did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum ActionError {
    /// It certainly had no effect.
    #[error("{0}")]
    Refused(String),
    /// It may or may not have had its effect.
    #[error("{0}")]
    Failed(String),
}

impl From<CloudError> for ActionError {
    fn from(error: CloudError) -> Self {
        match error {
            CloudError::Failed(message) => Self::Failed(message),
            CloudError::NotImplemented | CloudError::Refused(_) => Self::Refused(error.to_string()),
        }
    }
}

/// How a [`Step`] ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The step.
    pub id: StepId,
    /// Its result.
    pub result: Result<Reply, ActionError>,
}
