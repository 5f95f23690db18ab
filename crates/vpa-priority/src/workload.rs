//! The controllers that own pods.

use std::fmt;

use core_types::{Name, Selector};
use serde::Deserialize;

/// The kinds whose selector and size are read from the object itself, with their groups.
const BUILT_IN: [(&str, &str); 7] = [
    ("apps", "DaemonSet"),
    ("apps", "Deployment"),
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
    ("batch", "CronJob"),
    ("batch", "Job"),
    ("", "ReplicationController"),
];

/// Names a controller within a namespace. It deserialises from a `targetRef`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(from = "Reference")]
pub struct WorkloadRef {
    /// The API group, without a version.
    pub group: Name,
    /// Such as `Deployment`.
    pub kind: Name,
    /// The controller's name.
    pub name: Name,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reference {
    api_version: String,
    kind: String,
    name: String,
}

impl From<Reference> for WorkloadRef {
    fn from(reference: Reference) -> Self {
        Self::new(&reference.api_version, &reference.kind, &reference.name)
    }
}

impl WorkloadRef {
    /// Built-in kinds are recognised under a missing or outdated `api_version` too, as old manifests have them. The
    /// groups of custom kinds always hold a dot.
    pub fn new(api_version: &str, kind: &str, name: &str) -> Self {
        let stated = api_version.split_once('/').map_or("", |(group, _)| group);
        let built_in = BUILT_IN.iter().find(|(_, known)| *known == kind && !stated.contains('.'));
        Self { group: built_in.map_or(stated, |(group, _)| group).into(), kind: kind.into(), name: name.into() }
    }

    /// Whether it is one of Kubernetes' own workload kinds. Any other is read through its `scale` subresource.
    pub fn is_built_in(&self) -> bool {
        BUILT_IN.contains(&(self.group.as_str(), self.kind.as_str()))
    }
}

impl fmt::Display for WorkloadRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// A controller.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Workload {
    /// Its own controller.
    pub owner: Option<WorkloadRef>,
    /// Selects its pods.
    pub selector: Selector,
    /// How many pods it should have. Absent for a Job, which should have those that it has.
    pub replicas: Option<u32>,
}

/// What came of reading a custom kind's `scale` subresource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scale {
    /// It scales these pods.
    Found(Workload),
    /// It has none that we can use, for this reason.
    Absent(String),
    /// There was no answer, for this reason.
    Failed(String),
}

/// Why a VPA's target has no pods that we may change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    /// There is no `targetRef`.
    #[error("spec.targetRef is missing")]
    Unnamed,
    /// The target, or its owner, is of a custom kind and has yet to be read.
    #[error("{0} has not been read yet")]
    Pending(WorkloadRef),
    /// The target, or its owner, is missing or unreadable.
    #[error("cannot read {0}: {1}")]
    Unreadable(WorkloadRef, String),
    /// The target is not the topmost controller; this is.
    #[error("the target belongs to {0}: spec.targetRef must name the topmost controller")]
    NotTopmost(WorkloadRef),
}
