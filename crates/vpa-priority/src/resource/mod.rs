//! The VerticalPodAutoscaler resource.

mod spec;
mod status;
mod validation;

use core_types::{Labels, Name, NamespacedName, Timestamp};
use k8s_objects::ObjectMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::spec::{
    ChangeRequirement, ContainerMode, ContainerPolicy, ControlledValues, EvictionRequirement, ResourcePolicy, Spec,
    UpdateMode, UpdatePolicy,
};
pub use self::status::{Condition, ContainerRecommendation, Recommendation, Status};
pub use self::validation::InvalidField;

/// A VerticalPodAutoscaler. It deserialises from the API's JSON, even with a broken spec: see [`Vpa::invalid`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Stored")]
pub struct Vpa {
    /// Its namespace and name.
    pub name: NamespacedName,
    /// Tells it from an earlier object of that name.
    pub uid: Name,
    /// Of several VPAs for one workload, the oldest wins.
    pub created: Timestamp,
    /// Counts changes to the spec.
    pub generation: i64,
    /// All but kubectl's copy of the object.
    pub annotations: Labels,
    /// What the user asks for. Parts that cannot be read have their defaults.
    pub spec: Spec,
    /// What the recommender last wrote.
    pub status: Status,
    /// The first thing wrong with the spec. Such a VPA changes no pod.
    pub invalid: Option<InvalidField>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: ObjectMeta,
    spec: Value,
    status: Value,
}

impl From<Stored> for Vpa {
    fn from(Stored { metadata, spec, status }: Stored) -> Self {
        // Each part is read alone, so that a bad policy does not hide whose VPA this is, or for which workload.
        let mut parts = Parts { spec: &spec, unreadable: None };
        let read = Spec {
            target: parts.read("targetRef"),
            recommenders: parts.read::<Vec<Named>>("recommenders").into_iter().map(|named| named.name).collect(),
            update_policy: parts.read("updatePolicy"),
            resource_policy: parts.read("resourcePolicy"),
            unsupported: spec::unsupported_fields(&spec),
        };
        Self {
            name: metadata.key(),
            uid: metadata.uid,
            created: metadata.creation_timestamp,
            generation: metadata.generation,
            annotations: metadata.annotations,
            invalid: parts.unreadable.or_else(|| read.validate().err()),
            spec: read,
            status: Status::deserialize(status).unwrap_or_default(),
        }
    }
}

#[derive(Deserialize)]
struct Named {
    name: Name,
}

struct Parts<'a> {
    spec: &'a Value,
    unreadable: Option<InvalidField>,
}

impl Parts<'_> {
    fn read<T: DeserializeOwned + Default>(&mut self, field: &str) -> T {
        let part = serde_path_to_error::deserialize::<_, Option<T>>(&self.spec[field]).unwrap_or_else(|error| {
            let path = error.path().to_string();
            let dot = if path.starts_with(['[', '.']) { "" } else { "." };
            let field = format!("spec.{field}{dot}{}", path.trim_start_matches('.'));
            self.unreadable.get_or_insert(InvalidField::new(field, error.inner()));
            None
        });
        part.unwrap_or_default()
    }
}
