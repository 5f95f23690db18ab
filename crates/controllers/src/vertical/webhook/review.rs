//! Answering one AdmissionReview. Whatever cannot be understood is admitted as it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use core_types::Name;
use k8s_objects::record;
use k8s_objects::wire::{Present, Text};
use k8s_openapi::ByteString;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use vpa_priority::{ContainerSizing, InvalidField, MEMORY_RATIOS, OBSERVED_CONTAINERS, Pod, Sizing, UpdateMode, Vpa};

use crate::vertical::cluster::Cluster;
use crate::vertical::patch::{self, add};

/// Counted roughly, by commas and braces. With the next, this bounds the time and memory that a review can take.
const MAX_VALUES: usize = 200_000;
const MAX_CONTAINERS: usize = 256;

record! {
    struct Envelope<'a> {
        request: Option<Request<'a>>,
    }

    struct Request<'a> {
        uid: Name,
        namespace: Name,
        operation: Text<'a>,
        resource: GroupResource<'a>,
        sub_resource: Text<'a>,
        object: Option<&'a RawValue>,
        old_object: Option<&'a RawValue>,
    }

    struct GroupResource<'a> {
        group: Text<'a>,
        resource: Text<'a>,
    }

    /// Which parents a patch of this pod has to create.
    struct Outline {
        metadata: MetadataOutline,
        spec: SpecOutline,
    }

    struct MetadataOutline {
        annotations: Option<Present>,
    }

    struct SpecOutline {
        containers: Vec<ContainerOutline>,
    }

    struct ContainerOutline {
        resources: Option<BTreeMap<String, IgnoredAny>>,
    }
}

pub(super) struct Review {
    uid: Name,
    pub(super) subject: Subject,
}

pub(super) enum Subject {
    Pod(Box<NewPod>),
    /// As it is to be, and as it is stored.
    Vpa(Box<(Vpa, Option<Vpa>)>),
    Other,
}

pub(super) struct NewPod {
    namespace: Name,
    pod: Pod,
    outline: Outline,
}

#[derive(Default)]
pub(super) struct Verdict {
    pub(super) refusal: Option<InvalidField>,
    pub(super) patch: Vec<Value>,
    warnings: Vec<String>,
}

impl Review {
    /// Nothing, if there is not even a request to answer.
    pub(super) fn read(body: &[u8]) -> Option<Self> {
        let request = serde_json::from_slice::<Envelope<'_>>(body).ok()?.request?;
        let small = body.iter().filter(|byte| matches!(byte, b',' | b'{')).count() <= MAX_VALUES;
        let subject = match (&*request.resource.group, &*request.resource.resource, &*request.operation) {
            _ if !small || !request.sub_resource.is_empty() => None,
            ("", "pods", "CREATE") => NewPod::read(&request).map(|pod| Subject::Pod(Box::new(pod))),
            ("autoscaling.k8s.io", "verticalpodautoscalers", "CREATE" | "UPDATE") => {
                parse(request.object).map(|vpa| Subject::Vpa(Box::new((vpa, parse(request.old_object)))))
            }
            _ => None,
        };
        Some(Self { uid: request.uid, subject: subject.unwrap_or(Subject::Other) })
    }

    pub(super) fn judge(&self, cluster: &Cluster, allows_in_place: bool) -> Verdict {
        match &self.subject {
            Subject::Pod(pod) => Verdict { patch: pod.patch(cluster).unwrap_or_default(), ..Verdict::default() },
            Subject::Vpa(vpas) => judge_vpa(&vpas.0, vpas.1.as_ref(), allows_in_place),
            Subject::Other => Verdict::default(),
        }
    }

    pub(super) fn response(&self, Verdict { refusal, patch, warnings }: Verdict) -> Value {
        let mut response = json!({"uid": self.uid, "allowed": refusal.is_none(), "warnings": warnings});
        if let Some(refusal) = refusal {
            response["status"] = json!({"code": 400, "message": refusal.to_string()});
        }
        if !patch.is_empty() {
            response["patchType"] = json!("JSONPatch");
            response["patch"] = json!(ByteString(Value::Array(patch).to_string().into_bytes()));
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}

fn parse<T: DeserializeOwned>(object: Option<&RawValue>) -> Option<T> {
    serde_json::from_str(object?.get()).ok()
}

impl NewPod {
    fn read(request: &Request<'_>) -> Option<Self> {
        let outline = parse(request.object).filter(|it: &Outline| it.spec.containers.len() <= MAX_CONTAINERS)?;
        let mut pod: Pod = parse(request.object)?;
        // A template copied from a running pod may bring that pod's list of observed containers.
        Arc::make_mut(&mut pod.shape).containers.iter_mut().for_each(|container| container.injected = false);
        Some(Self { namespace: request.namespace.clone(), pod, outline })
    }

    pub(super) fn has_unseen_owner(&self, cluster: &Cluster) -> bool {
        let namespace = cluster.namespaces.get(&self.namespace).filter(|namespace| !namespace.vpas().is_empty());
        namespace.zip(self.pod.owner.as_ref()).is_some_and(|(namespace, owner)| {
            namespace.chain(owner).any(|link| link.is_built_in() && namespace.workload(link).is_none())
        })
    }

    fn patch(&self, cluster: &Cluster) -> Option<Vec<Value>> {
        let (namespace, shape) = (cluster.namespaces.get(&self.namespace)?, &self.pod.shape);
        let vpa = namespace.admitting_vpa(namespace.workload_of(self.pod.owner.as_ref()?, &self.pod.labels)?)?;
        let sizing = Sizing::new(vpa, shape, &namespace.limit_range(), &cluster.node_sizes);

        let mut operations = Vec::new();
        for container in &sizing.containers {
            if self.outline.spec.containers.get(container.index)?.resources.is_none() {
                operations.push(add(&patch::resources_path(container), json!({})));
            }
            operations.extend(patch::resources(container, shape));
        }
        if self.outline.metadata.annotations.is_none() {
            operations.push(add("/metadata/annotations", json!({})));
        }
        if !sizing.containers.is_empty() {
            let changes: Vec<_> = sizing.containers.iter().map(describe).collect();
            let updates = format!("Pod resources updated by {}: {}", vpa.name.name, changes.join("; "));
            operations.push(add("/metadata/annotations/vpaUpdates", updates));
        }
        if let Some(ratios) = sizing.memory_ratios(shape) {
            operations.push(add(&format!("/metadata/annotations/{MEMORY_RATIOS}"), ratios));
        }
        let names: Vec<_> = shape.containers.iter().map(|container| container.name.as_str()).collect();
        operations.push(add(&format!("/metadata/annotations/{OBSERVED_CONTAINERS}"), names.join(", ")));
        Some(operations)
    }
}

fn describe(container: &ContainerSizing) -> String {
    let caps = container.caps.iter().map(|(resource, cap)| format!("{resource} {cap}"));
    let requests = container.resources.requests.iter().map(|(resource, _)| format!("{resource} request"));
    let limits = container.resources.limits.iter().map(|(resource, _)| format!("{resource} limit"));
    format!("container {}: {}", container.index, caps.chain(requests).chain(limits).collect::<Vec<_>>().join(", "))
}

fn judge_vpa(vpa: &Vpa, stored: Option<&Vpa>, allows_in_place: bool) -> Verdict {
    let is_in_place = |vpa: &Vpa| vpa.spec.mode() == UpdateMode::InPlace;
    let gated = is_in_place(vpa) && !allows_in_place && !stored.is_some_and(is_in_place);
    let fault = (vpa.invalid.clone())
        .or_else(|| vpa.spec.validate_controlled_resources(stored.map(|stored| &stored.spec)).err())
        .or_else(|| {
            gated.then(|| InvalidField::new("spec.updatePolicy.updateMode", "the InPlace feature gate is off"))
        });
    if fault.is_some() {
        // A stored VPA that is already broken can still lose a finalizer or gain a label.
        let unchanged = stored.is_some_and(|stored| stored.spec == vpa.spec && stored.invalid == vpa.invalid);
        return Verdict { refusal: fault.filter(|_| !unchanged), ..Verdict::default() };
    }
    let mut verdict = Verdict::default();
    verdict
        .warnings
        .extend(vpa.spec.unsupported.iter().map(|field| format!("{field} is not supported, and is ignored")));
    if vpa.spec.mode() == UpdateMode::Auto {
        verdict.warnings.push("updateMode Auto is deprecated: use Recreate, or InPlaceOrRecreate".to_owned());
    }
    if vpa.spec.update_policy.is_none() {
        verdict.patch.push(add("/spec/updatePolicy", json!({"updateMode": "Recreate"})));
    }
    verdict
}

#[cfg(test)]
mod tests;
