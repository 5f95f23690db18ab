//! Feeding the recommender with usage from `metrics.k8s.io`, and with kills.

use std::convert::Infallible;

use core_types::{Quantity, Timestamp};
use k8s_objects::record;
use k8s_objects::wire::Text;
use kube_edge::Json;
use vpa_priority::Resource;
use vpa_recommender::{Sample, Source};

use super::RecommenderLoop;
use crate::vertical::now;

const POD_METRICS: kube_edge::Resource = kube_edge::Resource::new("metrics.k8s.io", "v1beta1", "pods");

record! {
    struct PodMetrics<'a> {
        metadata: Identity<'a>,
        timestamp: Timestamp,
        containers: Vec<ContainerMetrics<'a>>,
    }

    struct Identity<'a> {
        namespace: Text<'a>,
        name: Text<'a>,
    }

    struct ContainerMetrics<'a> {
        name: Text<'a>,
        usage: Usage,
    }

    struct Usage {
        cpu: Option<Quantity>,
        memory: Option<Quantity>,
    }
}

impl RecommenderLoop {
    pub(super) async fn read_usage(&mut self) {
        let (client, target) = (self.context.client.clone(), self.context.scope.of(&POD_METRICS));
        let (now, mut unreadable) = (now(), 0);
        let add = |json: &[u8]| {
            match serde_json::from_slice(json) {
                Ok(metrics) => _ = self.add_usage(&metrics, now),
                Err(_) => unreadable += 1,
            }
            Ok::<_, Infallible>(())
        };
        let listed = client.list_each(&target, &Json, add).await;
        self.metrics.count_response(listed.is_err());
        if let Err(error) = listed {
            tracing::warn!(%error, "cannot read usage");
        } else if unreadable > 0 {
            tracing::warn!(pods = unreadable, "skipped unreadable usage");
        }
    }

    fn add_usage(&mut self, metrics: &PodMetrics<'_>, now: Timestamp) -> Option<()> {
        let cluster = self.context.shared.read();
        let (namespace, objects) = cluster.namespaces.get_key_value(&*metrics.metadata.namespace)?;
        let pod = objects.pod(&metrics.metadata.name)?;
        let workload = objects.workload_of(pod.owner.as_ref()?, &pod.labels)?;
        self.recommender.tracks(objects, workload).then_some(())?;
        let (source, vpa) = (Source { namespace, workload, pod: &pod.name }, objects.vpas_of(workload).next());
        for ContainerMetrics { name, usage } in &metrics.containers {
            // Sidecar init containers are measured too.
            let Some(container) = pod.shape.container(name) else { continue };
            for (resource, quantity) in Resource::SCALED.into_iter().zip([usage.cpu, usage.memory]) {
                let Some(amount) = quantity.map(|quantity| resource.amount(quantity)) else { continue };
                let sample = Sample { resource, amount, at: metrics.timestamp };
                if self.recommender.add_sample(source, &container.name, &sample, now)
                    && let Some(vpa) = vpa
                {
                    self.metrics.quality.observe(vpa, &container.name, &sample.resource, amount, false);
                }
            }
        }
        Some(())
    }

    pub(super) fn take_kills(&mut self) {
        let kills = self.context.shared.write().kills.as_mut().map(|kills| kills.take()).unwrap_or_default();
        let (cluster, now) = (self.context.shared.read(), now());
        for (pod, kill) in kills {
            let Some(objects) = cluster.namespaces.get(&pod.namespace) else { continue };
            // Its controllers may have been listed after the pod.
            let source = Source { namespace: &pod.namespace, workload: objects.topmost(&pod.workload), pod: &pod.name };
            if self.recommender.tracks(objects, source.workload)
                && let Some(bytes) = self.recommender.add_kill(source, &kill, now)
                && let Some(vpa) = objects.vpas_of(source.workload).next()
            {
                tracing::info!(vpa = %vpa.name, pod = %pod.name, container = %kill.container, bytes, "ran out of memory");
                self.metrics.quality.observe(vpa, &kill.container, &Resource::Memory, bytes, true);
            }
        }
    }
}
