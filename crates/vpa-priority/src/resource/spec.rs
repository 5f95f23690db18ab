//! What the user asks of a VPA.

use core_types::Name;
use serde::Deserialize;
use serde_json::Value;

use crate::{Resource, ResourceList, WorkloadRef};
use k8s_objects::wire::nullable;

/// A VPA's `spec`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spec {
    /// The topmost controller of the pods.
    pub target: Option<WorkloadRef>,
    /// Who writes the recommendation; none means `default`.
    pub recommenders: Vec<Name>,
    /// Whether and how pods are changed.
    pub update_policy: Option<UpdatePolicy>,
    /// Bounds for each container.
    pub resource_policy: ResourcePolicy,
    /// The paths of fields that are set, but that we ignore.
    pub unsupported: Vec<String>,
}

impl Spec {
    /// The update mode in force.
    pub fn mode(&self) -> UpdateMode {
        self.update_policy.as_ref().and_then(|policy| policy.update_mode).unwrap_or(UpdateMode::Recreate)
    }

    /// The policy with this container's name, else the one for `*`, else the defaults. They are not merged.
    pub fn policy(&self, container: &str) -> &ContainerPolicy {
        static DEFAULT: std::sync::LazyLock<ContainerPolicy> = std::sync::LazyLock::new(ContainerPolicy::default);
        let named = |name: &str| self.resource_policy.container_policies.iter().find(|it| it.container_name == name);
        named(container).or_else(|| named("*")).unwrap_or(&DEFAULT)
    }

    /// Whether the recommender of this name is to write the recommendation.
    pub fn is_served_by(&self, recommender: &str) -> bool {
        self.recommenders.first().map_or("default", Name::as_str) == recommender
    }
}

/// `spec.updatePolicy`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UpdatePolicy {
    /// Required.
    pub update_mode: Option<UpdateMode>,
    /// Replaces the updater's own minimum.
    pub min_replicas: Option<i32>,
    /// Some container must meet all of these before its pod is disrupted.
    #[serde(deserialize_with = "nullable")]
    pub eviction_requirements: Vec<EvictionRequirement>,
}

/// Which pods are changed, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub enum UpdateMode {
    /// None.
    Off,
    /// New pods only.
    Initial,
    /// Running pods are evicted.
    Recreate,
    /// The deprecated name of `Recreate`.
    Auto,
    /// Running pods are resized, and evicted if that fails.
    InPlaceOrRecreate,
    /// Running pods are resized, and never evicted.
    InPlace,
}

impl UpdateMode {
    /// The name in the API.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Off => "Off",
            Self::Initial => "Initial",
            Self::Recreate => "Recreate",
            Self::Auto => "Auto",
            Self::InPlaceOrRecreate => "InPlaceOrRecreate",
            Self::InPlace => "InPlace",
        }
    }
}

/// A direction in which some resource must be due to change.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EvictionRequirement {
    /// Any one of these will do.
    pub resources: Vec<Resource>,
    /// The direction.
    pub change_requirement: ChangeRequirement,
}

/// The direction of an [`EvictionRequirement`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum ChangeRequirement {
    /// Up.
    TargetHigherThanRequests,
    /// Down.
    TargetLowerThanRequests,
}

/// `spec.resourcePolicy`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourcePolicy {
    /// See [`Spec::policy`].
    #[serde(deserialize_with = "nullable")]
    pub container_policies: Vec<ContainerPolicy>,
}

/// What may be done to one container.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerPolicy {
    /// A name, or `*`.
    pub container_name: Name,
    /// `Auto` unless stated.
    pub mode: Option<ContainerMode>,
    /// The smallest requests; 0 means none.
    pub min_allowed: ResourceList,
    /// The largest requests; 0 means none.
    pub max_allowed: ResourceList,
    /// CPU and memory unless stated.
    pub controlled_resources: Option<Vec<Resource>>,
    /// `RequestsAndLimits` unless stated.
    pub controlled_values: Option<ControlledValues>,
}

impl ContainerPolicy {
    /// Whether the container is left alone.
    pub fn is_off(&self) -> bool {
        self.mode == Some(ContainerMode::Off)
    }

    /// Whether this resource of the container is recommended and set.
    pub fn controls(&self, resource: &Resource) -> bool {
        let listed = self.controlled_resources.as_ref().is_none_or(|listed| listed.contains(resource));
        listed && !self.is_off() && Resource::SCALED.contains(resource)
    }

    pub(crate) fn sets_limits(&self) -> bool {
        self.controlled_values != Some(ControlledValues::RequestsOnly)
    }
}

/// Whether a container is scaled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum ContainerMode {
    /// It is.
    Auto,
    /// It is not.
    Off,
}

/// Whether limits move with requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum ControlledValues {
    /// Each limit keeps its ratio to the request.
    RequestsAndLimits,
    /// Limits stay, and cap the requests.
    RequestsOnly,
}

/// Start-up boost and per-VPA tuning.
pub(super) fn unsupported_fields(spec: &Value) -> Vec<String> {
    const OF_CONTAINERS: [&str; 5] = [
        "startupBoost",
        "oomBumpUpRatio",
        "oomMinBumpUp",
        "memoryAggregationIntervalSeconds",
        "memoryAggregationIntervalCount",
    ];
    let mut found = Vec::new();
    if !spec["startupBoost"].is_null() {
        found.push("spec.startupBoost".to_owned());
    }
    if !spec["updatePolicy"]["evictAfterOOMSeconds"].is_null() {
        found.push("spec.updatePolicy.evictAfterOOMSeconds".to_owned());
    }
    for (index, policy) in spec["resourcePolicy"]["containerPolicies"].as_array().into_iter().flatten().enumerate() {
        let set = OF_CONTAINERS.iter().filter(|field| !policy[field].is_null());
        found.extend(set.map(|field| format!("spec.resourcePolicy.containerPolicies[{index}].{field}")));
    }
    found
}
