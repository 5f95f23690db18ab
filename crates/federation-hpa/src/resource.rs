//! The federated resource.

use std::collections::BTreeMap;
use std::time::Duration;

use core_types::{Labels, Name, Selector, Timestamp, parse_duration};
use k8s_objects::LabelSelector;
use serde::Deserialize;
use serde_json::Value;

use crate::{Bounds, Status, Stepwise};

const DEFAULT_LOST_AFTER: Duration = Duration::from_secs(5 * 60);

/// A `FederatedHorizontalPodAutoscaler`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct FederatedHpa {
    /// Its name, which each member's HPA shares.
    pub metadata: Metadata,
    /// What its owner asks for.
    pub spec: Spec,
    /// What was last stored. It is also the only record of what a silent member holds.
    #[serde(default)]
    pub status: Status,
}

impl FederatedHpa {
    /// The API group and version.
    pub const API_VERSION: &str = "autoscaler.internal/v1alpha1";
    /// The kind.
    pub const KIND: &str = "FederatedHorizontalPodAutoscaler";
}

/// The part of an object's metadata that federation reads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "each is the API's field of the same name")]
pub struct Metadata {
    pub namespace: Name,
    pub name: Name,
    pub uid: Name,
    pub resource_version: Name,
    pub generation: i64,
    pub labels: Labels,
    pub annotations: Labels,
    pub finalizers: Vec<Name>,
    pub deletion_timestamp: Option<Timestamp>,
}

/// An `autoscaling/v2` HPA spec, and how to share it. [`CRD`](crate::CRD) describes each field.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The workload, which has the same name in every member.
    pub scale_target_ref: TargetRef,
    min_replicas: Option<u32>,
    max_replicas: u32,
    #[serde(default)]
    pub(crate) metrics: Vec<Value>,
    pub(crate) behavior: Option<Value>,
    #[serde(default)]
    cluster_selector: LabelSelector,
    #[serde(default)]
    members: Vec<MemberSpec>,
    allocator: Option<String>,
    forbidden_window: Option<String>,
    lost_after: Option<String>,
}

/// Names the workload that an HPA scales.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TargetRef {
    /// Such as `apps/v1`.
    #[serde(default)]
    pub api_version: Name,
    /// Such as `Deployment`.
    pub kind: Name,
    /// The workload's name.
    pub name: Name,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct MemberSpec {
    name: Name,
    weight: Option<u16>,
    min_replicas: Option<u32>,
    max_replicas: Option<u32>,
}

/// A spec that has been checked.
pub(crate) struct Policy<'a> {
    pub(crate) total: Bounds,
    pub(crate) selector: Selector,
    pub(crate) rule: Rule,
    /// `None` is never.
    pub(crate) lost_after: Option<Duration>,
    members: BTreeMap<&'a str, &'a MemberSpec>,
}

pub(crate) enum Rule {
    Default,
    Demand,
    Stepwise(Stepwise),
}

impl Spec {
    pub(crate) fn ceiling(&self) -> u32 {
        self.max_replicas
    }

    /// The API server refuses most of what this does, but only while the definition is up to date.
    pub(crate) fn check(&self) -> Result<Policy<'_>, String> {
        let total = Bounds::new(self.min_replicas.unwrap_or(1), self.max_replicas);
        if !(1..=total.max).contains(&total.min) {
            return Err("minReplicas must be at least 1, and at most maxReplicas".to_owned());
        }
        let duration = |field, text| parse_duration(text).map_err(|error| format!("{field}: {error}"));
        let rule = match (self.allocator.as_deref(), self.forbidden_window.as_deref()) {
            (None, _) => Rule::Default,
            (Some("Demand"), _) => Rule::Demand,
            (Some("Stepwise"), None) => Rule::Stepwise(Stepwise::default()),
            (Some("Stepwise"), Some(text)) => {
                Rule::Stepwise(Stepwise { forbidden_window: duration("forbiddenWindow", text)? })
            }
            (Some(other), _) => return Err(format!("allocator: {other:?} is neither Demand nor Stepwise")),
        };
        let lost_after = match self.lost_after.as_deref() {
            None => Some(DEFAULT_LOST_AFTER),
            Some("never" | "Never") => None,
            Some(text) => Some(duration("lostAfter", text)?),
        };
        let members = self.members.iter().map(|member| (member.name.as_str(), member)).collect();
        let selector = self.cluster_selector.to_selector().map_err(|error| format!("clusterSelector: {error}"))?;
        Ok(Policy { total, selector, rule, lost_after, members })
    }
}

impl Policy<'_> {
    /// A member's weight and limits.
    pub(crate) fn terms(&self, member: &str) -> (u16, Bounds) {
        let spec = self.members.get(member);
        let min = spec.and_then(|spec| spec.min_replicas).unwrap_or(1);
        let max = spec.and_then(|spec| spec.max_replicas).unwrap_or(u32::MAX);
        (spec.and_then(|spec| spec.weight).unwrap_or(1), Bounds { min, max })
    }
}
