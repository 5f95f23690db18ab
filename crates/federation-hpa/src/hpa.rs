//! An HPA in a member.

use core_types::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::reading::{self, Evidence, HpaCondition};
use crate::template::{self, Stamps};
use crate::{Bounds, Local, Metadata, TargetRef};

/// What federation reads of an `autoscaling/v2` HorizontalPodAutoscaler.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Wire")]
pub struct Hpa {
    /// Its metadata. Annotations are kept only if it is ours.
    pub metadata: Metadata,
    /// The workload that it scales.
    pub target: TargetRef,
    /// Its bounds and figures.
    pub local: Local,
    pub(crate) cpu_utilization: Option<u32>,
    /// Why its metrics fail.
    pub(crate) complaint: Box<str>,
    /// Its `metrics` and `behavior`, if it is ours. As text they take a tenth of the memory.
    pub(crate) rules: Box<str>,
}

impl Hpa {
    /// Converts anything that serialises as the API's JSON, such as `k8s_openapi`'s type.
    pub fn from_object(object: &impl Serialize) -> serde_json::Result<Self> {
        serde_json::from_value(serde_json::to_value(object)?)
    }

    /// Whether it carries our label, without which it is never changed or deleted.
    pub fn is_ours(&self) -> bool {
        template::is_marked(&self.metadata)
    }

    pub(crate) fn stamps(&self) -> Stamps<'_> {
        Stamps::of(&self.metadata)
    }
}

#[derive(Deserialize)]
struct Wire {
    #[serde(default)]
    metadata: Metadata,
    spec: WireSpec,
    #[serde(default)]
    status: WireStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireSpec {
    scale_target_ref: TargetRef,
    min_replicas: Option<u32>,
    max_replicas: u32,
    metrics: Option<Vec<Value>>,
    behavior: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    current_replicas: u32,
    desired_replicas: u32,
    last_scale_time: Option<Timestamp>,
    current_metrics: Option<Vec<Value>>,
    conditions: Option<Vec<HpaCondition>>,
}

impl From<Wire> for Hpa {
    fn from(Wire { mut metadata, spec, status }: Wire) -> Self {
        let evidence = Evidence {
            current: status.current_replicas,
            desired: status.desired_replicas,
            targets: spec.metrics.as_deref().unwrap_or_default(),
            values: status.current_metrics.as_deref().unwrap_or_default(),
            conditions: status.conditions.as_deref().unwrap_or_default(),
        };
        let local = Local {
            bounds: Bounds::new(spec.min_replicas.unwrap_or(1), spec.max_replicas),
            current: evidence.current,
            desired: evidence.desired,
            last_scale: status.last_scale_time,
            reading: evidence.reading(),
        };
        let rules = if template::is_marked(&metadata) {
            json!({"metrics": spec.metrics, "behavior": spec.behavior}).to_string().into()
        } else {
            metadata.annotations = Default::default();
            Box::default()
        };
        Self {
            metadata,
            local,
            cpu_utilization: reading::cpu_utilization(evidence.values),
            complaint: evidence.complaint().unwrap_or_default().into(),
            rules,
            target: spec.scale_target_ref,
        }
    }
}
