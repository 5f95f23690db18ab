//! What the recommender tells the user, the updater and the webhook.

use core_types::{Name, Quantity, Timestamp};
use serde::{Deserialize, Serialize};

use crate::ResourceList;
use k8s_objects::wire::nullable;

/// A VPA's `status`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// Absent until something is known of the usage.
    pub recommendation: Option<Recommendation>,
    /// In order of type.
    #[serde(deserialize_with = "nullable")]
    pub conditions: Vec<Condition>,
    /// The generation last processed.
    pub observed_generation: Option<i64>,
}

impl Status {
    /// The condition of this type, if it holds.
    pub fn holding(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind && condition.status == "True")
    }

    /// The memory that a container has lately used, if that is more than its target.
    pub(crate) fn recent_memory(&self, container: &str) -> Option<i64> {
        let entries = self.holding(Condition::MEMORY_ABOVE_TARGET)?.message.split(", ");
        let (_, usage) = entries.filter_map(|entry| entry.split_once('=')).find(|(name, _)| *name == container)?;
        usage.parse().ok().map(Quantity::units)
    }
}

/// The resources that a workload's containers should have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recommendation {
    /// One for each container that has a recommendation.
    #[serde(rename = "containerRecommendations", deserialize_with = "nullable")]
    pub containers: Vec<ContainerRecommendation>,
}

impl Recommendation {
    /// The part for one container.
    pub fn container(&self, name: &str) -> Option<&ContainerRecommendation> {
        self.containers.iter().find(|container| container.container_name == name)
    }
}

/// The resources that one container should have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerRecommendation {
    /// The container.
    pub container_name: Name,
    /// The requests to give it.
    pub target: ResourceList,
    /// With less than this, it is updated.
    pub lower_bound: ResourceList,
    /// With more than this, it is updated.
    pub upper_bound: ResourceList,
    /// The target before any cap, for information.
    pub uncapped_target: ResourceList,
}

/// One aspect of a VPA's state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    /// Such as [`Condition::PROVIDED`].
    #[serde(rename = "type")]
    pub kind: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// When the status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Timestamp>,
    /// The cause, for programs.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The cause, for people.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The generation that it speaks of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl Condition {
    /// There is a recommendation.
    pub const PROVIDED: &str = "RecommendationProvided";
    /// The target has no pods.
    pub const NO_PODS: &str = "NoPodsMatched";
    /// The spec is invalid, names an unusable target, or has fields that are ignored.
    pub const UNSUPPORTED: &str = "ConfigUnsupported";
    /// Some container has lately used more memory than its target. The message, such as `app=1536Mi, proxy=90Mi`, is
    /// how the updater and the webhook learn how far a limit may fall: a new status field would be pruned by the
    /// definitions already installed.
    pub const MEMORY_ABOVE_TARGET: &str = "MemoryUsageAboveTarget";

    /// A condition that holds or does not.
    pub fn new(kind: &str, holds: bool, reason: &str, message: impl Into<String>) -> Self {
        let status = if holds { "True" } else { "False" }.to_owned();
        Self { kind: kind.to_owned(), status, reason: reason.to_owned(), message: message.into(), ..Self::default() }
    }

    /// [`Condition::MEMORY_ABOVE_TARGET`] for these containers and their usage, if there are any.
    pub fn memory_above_target<'a>(usage: impl IntoIterator<Item = (&'a Name, Quantity)>) -> Option<Self> {
        let entries: Vec<_> = usage.into_iter().map(|(container, usage)| format!("{container}={usage}")).collect();
        (!entries.is_empty()).then(|| Self::new(Self::MEMORY_ABOVE_TARGET, true, "RecentPeak", entries.join(", ")))
    }
}
