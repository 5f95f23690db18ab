//! The federated resource's status.

use std::fmt;

use core_types::{Name, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Bounds;

/// The members' figures together, and one by one. Silent members count in no sum of replicas.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this describes.
    pub observed_generation: i64,
    /// The sum over our HPAs.
    pub current_replicas: u64,
    /// The sum over our HPAs.
    pub desired_replicas: u64,
    /// The latest time at which any member scaled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_scale_time: Option<Timestamp>,
    /// The mean over the members that report it, weighted by their replicas.
    #[serde(rename = "currentCPUUtilizationPercentage", skip_serializing_if = "Option::is_none")]
    pub cpu_utilization: Option<u32>,
    /// How many members hold a share.
    pub sharing_members: usize,
    /// Replicas of the workload that no share covers.
    pub unmanaged_replicas: u64,
    /// By how much all the maxima, lost members' included, exceed the federated one.
    pub possible_overshoot: u64,
    /// One row a member, in name order.
    pub members: Vec<MemberStatus>,
    /// `Ready`, `MembersReachable`, `Conflict`, `ScalingLimited` and `WithinCeiling`.
    pub conditions: Vec<Condition>,
}

impl Status {
    /// The row of one member.
    pub fn member(&self, name: &str) -> Option<&MemberStatus> {
        self.members.iter().find(|member| member.name == name)
    }

    /// The condition of one type.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Whether the two differ at most in metric readings, which change all the time and which nothing depends on.
    pub fn same_but_for_readings(&self, other: &Self) -> bool {
        let blank = |status: &Self| {
            let row = |row| MemberStatus { cpu_utilization: None, wanted_replicas: None, ..row };
            Self { cpu_utilization: None, members: status.members.iter().cloned().map(row).collect(), ..status.clone() }
        };
        blank(self) == blank(other)
    }
}

/// One member. While it is silent, the figures are the last ones known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MemberStatus {
    /// The member's name.
    pub name: Name,
    /// How it stands.
    pub state: MemberState,
    /// Why, if that is not plain.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When its silence or its failing began, or its count of ready pods last rose.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// The minimum of our HPA there; 0 without one.
    pub min_replicas: u32,
    /// The maximum of our HPA there; 0 without one.
    pub max_replicas: u32,
    /// Room set aside for it that its HPA does not show yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raise: Option<Raise>,
    /// As its HPA says.
    pub current_replicas: u32,
    /// As its HPA says.
    pub desired_replicas: u32,
    /// What its metrics ask for, were there no bounds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted_replicas: Option<u32>,
    /// As its workload says, while too few are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<u32>,
    /// Replicas of the workload that its share does not cover.
    pub unmanaged_replicas: u32,
    /// As its HPA says.
    #[serde(rename = "currentCPUUtilizationPercentage", skip_serializing_if = "Option::is_none")]
    pub cpu_utilization: Option<u32>,
}

impl MemberStatus {
    /// The highest maximum that may be in force there.
    pub fn held(&self) -> u32 {
        self.raise.map_or(0, |raise| raise.max_replicas).max(self.max_replicas)
    }

    /// The bounds of our HPA there.
    pub fn bounds(&self) -> Option<Bounds> {
        (self.max_replicas > 0).then_some(Bounds::new(self.min_replicas, self.max_replicas))
    }
}

/// Its name, its state and any message.
impl fmt::Display for MemberStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, state, message, .. } = self;
        write!(f, "{name} ({state:?}{}{message})", if message.is_empty() { "" } else { ": " })
    }
}

/// Permission to raise a member's maximum. It is stored before it is used, so that it counts even if both the writer
/// and the member then fall silent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Raise {
    /// The highest maximum that may be written.
    pub max_replicas: u32,
    /// Stamped on the HPA by the write. Once the HPA shows it, no other write under this permission can land.
    pub serial: u32,
    /// When it was given.
    pub since: Timestamp,
}

/// How a member stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MemberState {
    /// It scales within its share.
    Active,
    /// It has no HPA yet, or there are more members than replicas.
    #[default]
    NoShare,
    /// Its HPA cannot get its metrics. It keeps its share.
    MetricsFailing,
    /// More than a tenth of its pods are not ready. It gets no more.
    PodsStarting,
    /// Their count has not risen for five minutes. Others may take what it cannot use.
    PodsStalled,
    /// Its workload was scaled to zero, which switches its HPA off.
    ScaledToZero,
    /// The cluster selector leaves it out.
    NotSelected,
    /// It lacks the workload.
    NoWorkload,
    /// An HPA that is not ours is in the way.
    Conflict,
    /// It answers, but a request fails. It keeps its share.
    Failing,
    /// It does not answer. It keeps its share.
    Silent,
    /// It has been silent too long, and its share has gone to the others.
    Lost,
    /// It was lost and answers again, and the maxima are not yet back under the ceiling.
    Returning,
}

impl MemberState {
    /// Whether the member's row is up to date.
    pub fn answers(self) -> bool {
        !matches!(self, Self::Silent | Self::Lost)
    }

    pub(crate) fn is_written_off(self) -> bool {
        matches!(self, Self::Lost | Self::Returning)
    }
}

/// A condition, by Kubernetes' convention.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What it is about.
    #[serde(rename = "type")]
    pub kind: Name,
    /// `True` or `False`.
    pub status: Name,
    /// Why, in one word.
    pub reason: Name,
    /// Why, for people.
    pub message: String,
    /// When `status` last changed.
    pub last_transition_time: Timestamp,
}

impl Condition {
    /// Whether it is `True`.
    pub fn holds(&self) -> bool {
        self.status == "True"
    }
}
