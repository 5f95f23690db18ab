//! Working out from an HPA's status how many replicas it would run without bounds.

use core_types::Quantity;
use serde::Deserialize;
use serde_json::Value;

use crate::Reading;

/// The field that holds a metric, for each type of metric.
const SOURCES: [&str; 5] = ["resource", "containerResource", "pods", "object", "external"];
const AMOUNTS: [&str; 3] = ["averageUtilization", "averageValue", "value"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct HpaCondition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
}

pub(crate) struct Evidence<'a> {
    pub(crate) current: u32,
    pub(crate) desired: u32,
    /// `spec.metrics`.
    pub(crate) targets: &'a [Value],
    /// `status.currentMetrics`, which the HPA controller writes in the same order.
    pub(crate) values: &'a [Value],
    pub(crate) conditions: &'a [HpaCondition],
}

impl Evidence<'_> {
    pub(crate) fn reading(&self) -> Reading {
        let Self { current, desired, .. } = *self;
        if self.complaint().is_some() {
            return Reading::Failing;
        }
        if desired == 0 {
            return Reading::Pending;
        }
        let by_metrics = self.targets.iter().zip(self.values).filter_map(|pair| replicas_for(current, pair)).max();
        let limit = self.condition("ScalingLimited").map(|limit| (limit.status.as_str(), limit.reason.as_str()));
        Reading::Wants(match (by_metrics, limit) {
            // Utilisation is rounded down, so the figures alone may hide the last replica.
            (Some(wanted), Some(("True", "TooManyReplicas"))) if wanted >= current => {
                wanted.max(desired.saturating_add(1))
            }
            // The controller got what it asked for. It knows which pods lack metrics, and the figures do not tell.
            (Some(wanted), Some(("False", _))) => wanted.min(desired),
            (Some(wanted), _) => wanted,
            (None, Some(("True", "TooManyReplicas"))) if current == desired => desired.saturating_mul(2),
            (None, _) => desired,
        })
    }

    /// The controller's own words for why it cannot scale.
    pub(crate) fn complaint(&self) -> Option<&str> {
        let inactive = self.condition("ScalingActive").filter(|active| active.status == "False");
        let unable = self.condition("AbleToScale").filter(|able| able.reason == "FailedGetScale");
        inactive.or(unable).map(|condition| condition.message.as_str())
    }

    fn condition(&self, kind: &str) -> Option<&HpaCondition> {
        self.conditions.iter().find(|condition| condition.r#type == kind)
    }
}

/// `ceil(current * value / target)`, if the two are about the same metric.
fn replicas_for(current: u32, (target, value): (&Value, &Value)) -> Option<u32> {
    let (target, value) = SOURCES.iter().find_map(|source| target.get(source).zip(value.get(source)))?;
    if target["name"] != value["name"] || target["metric"]["name"] != value["metric"]["name"] {
        return None;
    }
    let amount = |value| u128::try_from(Quantity::deserialize(value).ok()?.nanos()).ok();
    let (target, value) =
        AMOUNTS.iter().find_map(|field| amount(&target["target"][field]).zip(amount(&value["current"][field])))?;
    let replicas = (target > 0).then(|| value.saturating_mul(current.into()).div_ceil(target))?;
    Some(replicas.try_into().unwrap_or(u32::MAX))
}

pub(crate) fn cpu_utilization(values: &[Value]) -> Option<u32> {
    let cpu = values.iter().map(|value| &value["resource"]).filter(|resource| resource["name"] == "cpu");
    cpu.filter_map(|cpu| cpu["current"]["averageUtilization"].as_u64()?.try_into().ok()).next()
}
