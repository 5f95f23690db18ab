//! The HPA that a member gets, and how an existing one differs from it.

use core_types::{Labels, Name, Quantity};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Bounds, FederatedHpa, Hpa, Metadata};

/// The label that marks an HPA as ours.
const MARK: &str = "autoscaler.internal/federated";
/// The uid and generation of the federated object that it was last written from.
const SOURCE: &str = "autoscaler.internal/source";
/// The serial of the last [`Raise`](crate::Raise).
const SERIAL: &str = "autoscaler.internal/serial";
/// The keys that were copied from the federated object, so that they can be told from the member's own.
const COPIED_LABELS: &str = "autoscaler.internal/copied-labels";
const COPIED_ANNOTATIONS: &str = "autoscaler.internal/copied-annotations";

/// Keys by which deployment tools claim an object. On a copy they would have it pruned, or adopted.
const NOT_COPIED: [&str; 9] = [
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/",
    "autoscaler.internal/",
    "helm.toolkit.fluxcd.io/",
    "kubectl.kubernetes.io/",
    "kustomize.toolkit.fluxcd.io/",
    "meta.helm.sh/",
];

pub(crate) fn is_marked(metadata: &Metadata) -> bool {
    metadata.labels.has(MARK, "true")
}

/// What earlier writes left on an HPA.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stamps<'a> {
    pub(crate) source: &'a str,
    pub(crate) serial: u32,
}

impl<'a> Stamps<'a> {
    pub(crate) fn of(metadata: &'a Metadata) -> Self {
        let text = |key| metadata.annotations.get(key).map_or("", Name::as_str);
        Self { source: text(SOURCE), serial: text(SERIAL).parse().unwrap_or(0) }
    }
}

pub(crate) struct Template<'a> {
    federated: &'a FederatedHpa,
    pub(crate) source: String,
    labels: Labels,
    annotations: Labels,
    rules: Value,
}

impl<'a> Template<'a> {
    pub(crate) fn of(federated: &'a FederatedHpa) -> Self {
        let FederatedHpa { metadata, spec, .. } = federated;
        let source = format!("{}/{}", metadata.uid, metadata.generation);
        let [mut labels, mut annotations] = [&metadata.labels, &metadata.annotations].map(|entries| {
            entries
                .iter()
                .filter(|(key, _)| !NOT_COPIED.iter().any(|prefix| key.starts_with(prefix)))
                .collect::<Labels>()
        });
        for (record, keys) in [(COPIED_LABELS, keys(&labels)), (COPIED_ANNOTATIONS, keys(&annotations))] {
            if !keys.is_empty() {
                annotations.set(record, keys);
            }
        }
        labels.set(MARK, "true");
        annotations.set(SOURCE, source.as_str());
        // Without metrics, the member's API server fills in its default.
        let rules = json!({"metrics": (!spec.metrics.is_empty()).then_some(&spec.metrics), "behavior": spec.behavior});
        Self { federated, source, labels, annotations, rules }
    }

    /// Whether `hpa` follows the federated object in all but its bounds.
    pub(crate) fn describes(&self, hpa: &Hpa) -> bool {
        let has_all = |have: &Labels, want: &Labels| want.iter().all(|(key, value)| have.has(key, value));
        let Metadata { labels, annotations, .. } = &hpa.metadata;
        let rules: Value = serde_json::from_str(&hpa.rules).unwrap_or_default();
        hpa.target == self.federated.spec.scale_target_ref
            && has_all(labels, &self.labels)
            && has_all(annotations, &self.annotations)
            && [COPIED_LABELS, COPIED_ANNOTATIONS].iter().all(|key| annotations.get(key) == self.annotations.get(key))
            && covers(&rules, &self.rules)
            && rules["behavior"].is_null() == self.rules["behavior"].is_null()
    }

    /// A whole new HPA.
    pub(crate) fn object(&self, bounds: Bounds, serial: u32) -> Value {
        let Metadata { namespace, name, .. } = &self.federated.metadata;
        let (labels, annotations) = self.merged(&Metadata::default(), serial);
        json!({
            "apiVersion": "autoscaling/v2",
            "kind": "HorizontalPodAutoscaler",
            "metadata": {"namespace": namespace, "name": name, "labels": labels, "annotations": annotations},
            "spec": self.spec(bounds),
        })
    }

    /// A JSON patch that applies only to this very version of `hpa`.
    pub(crate) fn patch(&self, hpa: &Hpa, bounds: Bounds, serial: u32) -> Value {
        let (labels, annotations) = self.merged(&hpa.metadata, serial);
        json!([
            {"op": "add", "path": "/metadata/resourceVersion", "value": hpa.metadata.resource_version},
            {"op": "add", "path": "/metadata/labels", "value": labels},
            {"op": "add", "path": "/metadata/annotations", "value": annotations},
            {"op": "add", "path": "/spec", "value": self.spec(bounds)},
        ])
    }

    fn spec(&self, bounds: Bounds) -> Value {
        let (mut spec, target) = (self.rules.clone(), &self.federated.spec.scale_target_ref);
        spec["scaleTargetRef"] = json!({"apiVersion": target.api_version, "kind": target.kind, "name": target.name});
        spec["minReplicas"] = bounds.min.into();
        spec["maxReplicas"] = bounds.max.into();
        spec
    }

    /// Our labels and annotations, beside those that others have put on the HPA.
    fn merged(&self, existing: &Metadata, serial: u32) -> (Labels, Labels) {
        let merge = |theirs: &Labels, record, ours: &Labels| {
            let copied = existing.annotations.get(record).map_or("", Name::as_str);
            let is_ours =
                |key: &str| copied.split(',').chain([COPIED_LABELS, COPIED_ANNOTATIONS]).any(|own| own == key);
            theirs.iter().filter(|(key, _)| !is_ours(key)).chain(ours.iter()).collect::<Labels>()
        };
        let mut annotations = merge(&existing.annotations, COPIED_ANNOTATIONS, &self.annotations);
        annotations.set(SERIAL, serial.to_string());
        (merge(&existing.labels, COPIED_LABELS, &self.labels), annotations)
    }
}

fn keys(entries: &Labels) -> String {
    entries.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>().join(",")
}

/// Whether an API server could have stored `have` when given `want`: it adds defaults, respells quantities, and drops
/// empty values and the fields of features that are switched off.
fn covers(have: &Value, want: &Value) -> bool {
    match (have, want) {
        (_, Value::Null) => true,
        (_, Value::Object(want)) => {
            want.iter().all(|(key, want)| covers(&have[key], want) || key == "tolerance" && have[key].is_null())
        }
        (Value::Array(have), Value::Array(want)) => {
            have.len() == want.len() && have.iter().zip(want).all(|(have, want)| covers(have, want))
        }
        (Value::Null, Value::Array(want)) => want.is_empty(),
        (Value::Null, Value::String(want)) => want.is_empty(),
        _ => {
            have == want || Quantity::deserialize(have).is_ok_and(|have| Quantity::deserialize(want).ok() == Some(have))
        }
    }
}
