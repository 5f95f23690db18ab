//! What makes a spec invalid.

use std::fmt::Display;

use super::{ContainerPolicy, ControlledValues, Spec};
use crate::Resource;

/// A field of a VPA, and what is wrong with it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {reason}")]
pub struct InvalidField {
    /// Its path, such as `spec.updatePolicy.minReplicas`.
    pub field: String,
    /// What is wrong.
    pub reason: String,
}

impl InvalidField {
    /// A complaint about the field at this path.
    pub fn new(field: impl Display, reason: impl Display) -> Self {
        Self { field: field.to_string(), reason: reason.to_string() }
    }
}

fn require(holds: bool, field: impl Display, reason: impl Display) -> Result<(), InvalidField> {
    if holds { Ok(()) } else { Err(InvalidField::new(field, reason)) }
}

impl Spec {
    pub(super) fn validate(&self) -> Result<(), InvalidField> {
        let target = self.target.as_ref().ok_or_else(|| InvalidField::new("spec.targetRef", "is required"))?;
        require(!target.kind.is_empty(), "spec.targetRef.kind", "is required")?;
        require(!target.name.is_empty(), "spec.targetRef.name", "is required")?;
        require(self.recommenders.len() <= 1, "spec.recommenders", "may name only one recommender")?;
        if let Some(policy) = &self.update_policy {
            require(policy.update_mode.is_some(), "spec.updatePolicy.updateMode", "is required")?;
            let positive = policy.min_replicas.is_none_or(|count| count >= 1);
            require(positive, "spec.updatePolicy.minReplicas", "must be at least 1")?;
        }
        self.each_policy(ContainerPolicy::validate)
    }

    /// Refuses controlled resources other than CPU and memory, except those that the `stored` spec has already.
    pub fn validate_controlled_resources(&self, stored: Option<&Self>) -> Result<(), InvalidField> {
        let policies = stored.iter().flat_map(|stored| &stored.resource_policy.container_policies);
        let mut allowed: Vec<_> = policies.flat_map(|policy| policy.controlled_resources.iter().flatten()).collect();
        allowed.sort();
        self.each_policy(|policy| {
            policy.controlled_resources.iter().flatten().try_for_each(|resource| {
                let known = Resource::SCALED.contains(resource) || allowed.binary_search(&resource).is_ok();
                require(known, "controlledResources", format_args!("{:?} is not cpu or memory", resource.as_str()))
            })
        })
    }

    fn each_policy(&self, check: impl Fn(&ContainerPolicy) -> Result<(), InvalidField>) -> Result<(), InvalidField> {
        self.resource_policy.container_policies.iter().enumerate().try_for_each(|(index, policy)| {
            check(policy).map_err(|InvalidField { field, reason }| {
                InvalidField::new(format_args!("spec.resourcePolicy.containerPolicies[{index}].{field}"), reason)
            })
        })
    }
}

impl ContainerPolicy {
    fn validate(&self) -> Result<(), InvalidField> {
        require(!self.container_name.is_empty(), "containerName", "is required")?;
        let contradictory = self.is_off() && self.controlled_values == Some(ControlledValues::RequestsAndLimits);
        require(!contradictory, "controlledValues", "cannot be RequestsAndLimits in mode Off")?;
        for (field, list) in [("minAllowed", &self.min_allowed), ("maxAllowed", &self.max_allowed)] {
            for (resource, quantity) in list.iter().filter(|(resource, _)| Resource::SCALED.contains(resource)) {
                let (step, unit) =
                    if *resource == Resource::Cpu { (1_000_000, "millicores") } else { (1_000_000_000, "bytes") };
                let field = format_args!("{field}.{resource}");
                require(quantity.nanos() >= 0, field, format_args!("{quantity} is negative"))?;
                let whole = quantity.nanos() % step == 0;
                require(whole, field, format_args!("{quantity} is not a whole number of {unit}"))?;
            }
        }
        self.min_allowed.iter().try_for_each(|(resource, min)| {
            let max = self.max_allowed.get(resource).unwrap_or(min);
            require(max >= min, format_args!("maxAllowed.{resource}"), format_args!("{max} is below minAllowed, {min}"))
        })
    }
}
