//! Decides which pods a Vertical Pod Autoscaler resizes first, to what, and how many at once.
//!
//! ```
//! use vpa_priority::{DefaultPriorityProcessor, Pod, PriorityProcessor, Recommendation, Vpa};
//! # use serde_json::{from_value, json};
//! # let pod: k8s_openapi::api::core::v1::Pod =
//! #     from_value(json!({"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "100m"}}}]}}))?;
//!
//! // `pod` is a k8s_openapi pod that asks for 100m. Our types read the API's JSON, from wherever it comes.
//! let pod: Pod = serde_json::from_value(serde_json::to_value(&pod)?)?;
//! let recommendation: Recommendation = serde_json::from_str(
//!     r#"{"containerRecommendations": [{"containerName": "app", "target": {"cpu": "250m"}, "lowerBound": {"cpu": "200m"}}]}"#,
//! )?;
//!
//! let priority = DefaultPriorityProcessor.update_priority(&pod, &Vpa::default(), &recommendation);
//! assert!(priority.scale_up && priority.outside_recommended_range);
//! assert_eq!(priority.resource_diff, 1.5);
//! # Ok::<(), serde_json::Error>(())
//! ```
//!
//! - [`PriorityProcessor`] ranks one pod, and can be replaced.
//! - [`Sizing`] caps a recommendation for one pod: by policy, LimitRanges, node sizes and recent usage.
//! - [`Namespace`] knows which pods belong to which [`Vpa`].
//! - [`Updater`] puts those together into a [`Plan`] that keeps within the disruption limits.
//!
//! Nothing here reads a clock or the network.

mod amounts;
mod namespace;
mod pod;
mod priority;
mod resource;
mod sizing;
mod updater;
mod wire;
mod workload;

pub use amounts::{Resource, ResourceList};
pub use namespace::Namespace;
pub use pod::{
    Container, MEMORY_RATIOS, OBSERVED_CONTAINERS, OomKill, Pod, PodPool, PodShape, RESIZED_IN_PLACE, Requirements,
    ResizeState,
};
pub use priority::{DefaultPriorityProcessor, PodPriority, PriorityProcessor};
pub use resource::{
    ChangeRequirement, Condition, ContainerMode, ContainerPolicy, ContainerRecommendation, ControlledValues,
    EvictionRequirement, InvalidField, Recommendation, ResourcePolicy, Spec, Status, UpdateMode, UpdatePolicy, Vpa,
};
pub use sizing::{Cap, ContainerSizing, LimitRange, NodeSizes, Sizing};
pub use updater::{Action, Hold, Observed, Outcome, Plan, Update, Updater, UpdaterSettings};
pub use workload::{Scale, TargetError, Workload, WorkloadRef};

/// The CustomResourceDefinition of VerticalPodAutoscaler, as YAML.
pub const CRD: &str = include_str!("resource/crd.yaml");
