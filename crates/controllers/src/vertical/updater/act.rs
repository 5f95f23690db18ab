//! Carrying out one update, and telling of it.

use core_types::Name;
use kube_edge::{ApiError, ObjectRef, Resource, Severity};
use serde::de::IgnoredAny;
use serde_json::json;
use vpa_priority::{Action, MEMORY_RATIOS, Outcome, Pod, RESIZED_IN_PLACE, Update, Vpa};

use super::UpdaterLoop;
use crate::vertical::patch;

impl UpdaterLoop {
    /// `pods` is the VPA's size, for the metrics.
    pub(super) async fn carry_out(&mut self, vpa: &Vpa, update: &Update, pods: usize) -> Outcome {
        let (namespace, pod) = (&vpa.name.namespace, &update.pod);
        let result = match update.action {
            Action::Evict => self.context.client.evict(namespace, &pod.name, Some(&pod.uid), None).await,
            Action::Resize { .. } => self.resize(namespace, update).await,
        };
        self.metrics.count_update(vpa, pods, update.action, result.is_ok());
        match result {
            Ok(()) => {
                self.report(vpa, update);
                Outcome::Done
            }
            Err(error) => {
                if error.is_too_many_requests() {
                    tracing::debug!(vpa = %vpa.name, %error, "a pod has to wait");
                } else {
                    tracing::warn!(vpa = %vpa.name, %error, "cannot update a pod");
                }
                outcome(update.action, &error)
            }
        }
    }

    async fn resize(&self, namespace: &str, Update { pod, sizing, .. }: &Update) -> Result<(), ApiError> {
        let (client, target) = (&self.context.client, Resource::PODS.namespace(namespace).named(&pod.name));
        let mut operations = vec![patch::expect("/metadata/uid", &pod.uid)];
        operations.extend(sizing.containers.iter().flat_map(|container| patch::resources(container, &pod.shape)));
        client.json_patch::<IgnoredAny>(&target.clone().subresource("resize"), &operations).await?;

        let mut mark = json!({"metadata": {"uid": pod.uid, "annotations": {RESIZED_IN_PLACE: "true"}}});
        let ratios = sizing.memory_ratios(&pod.shape);
        if let Some(ratios) = &ratios {
            mark["metadata"]["annotations"][MEMORY_RATIOS] = json!(ratios);
        }
        if (!pod.was_resized || ratios.is_some())
            && let Err(error) = client.merge_patch::<IgnoredAny>(&target, &mark).await
        {
            tracing::warn!(%error, "cannot mark a pod as resized");
        }
        Ok(())
    }

    fn report(&self, vpa: &Vpa, Update { pod, action, sizing, .. }: &Update) {
        let sizes: Vec<_> =
            sizing.containers.iter().map(|it| format!("{} ({})", it.name, it.resources.requests)).collect();
        let (sizes, about_pod) = (sizes.join(", "), pod_reference(vpa, pod));
        if *action == Action::Evict {
            tracing::info!(vpa = %vpa.name, pod = %pod.name, sizes, "evicted a pod");
            self.events.record(
                about_pod,
                Severity::Normal,
                "EvictedByVPA",
                format!("Evicted, to come back with {sizes}"),
            );
            let message = format!("Evicted pod {}, to come back with {sizes}", pod.name);
            self.events.record(vpa_reference(vpa), Severity::Normal, "EvictedPod", message);
        } else {
            tracing::info!(vpa = %vpa.name, pod = %pod.name, sizes, "resized a pod");
            self.events.record(
                about_pod,
                Severity::Normal,
                "InPlaceResizedByVPA",
                format!("Resized in place to {sizes}"),
            );
        }
    }

    pub(super) fn report_infeasible(&mut self, vpa: &Vpa, pod: &Name, pods: usize) {
        self.metrics.count_infeasible(vpa, pods);
        let cluster = self.context.shared.read();
        if let Some(pod) = cluster.namespaces.get(&vpa.name.namespace).and_then(|namespace| namespace.pod(pod)) {
            let message = "Not resized: an earlier resize was infeasible, and no target is lower now";
            self.events.record(pod_reference(vpa, pod), Severity::Normal, "InPlaceResizeSkipped", message);
        }
    }
}

fn outcome(action: Action, error: &ApiError) -> Outcome {
    match error.status().map(|status| (status.code, status)) {
        Some((403, status)) if status.causes.iter().any(|cause| cause == "NodeCapacity") => Outcome::Infeasible,
        // These say nothing against the resize itself, so they are no reason to evict.
        Some((401 | 408 | 409 | 429, _)) if action != Action::Evict => Outcome::Unknown,
        Some((400..500, _)) => Outcome::Refused,
        _ => Outcome::Unknown,
    }
}

fn pod_reference(vpa: &Vpa, pod: &Pod) -> ObjectRef {
    ObjectRef::pod(&*vpa.name.namespace, &*pod.name, &*pod.uid)
}

pub(super) fn vpa_reference(vpa: &Vpa) -> ObjectRef {
    let [namespace, name, uid] = [&vpa.name.namespace, &vpa.name.name, &vpa.uid].map(|text| text.as_str().into());
    ObjectRef { api_version: "autoscaling.k8s.io/v1", kind: "VerticalPodAutoscaler", namespace, name, uid }
}
