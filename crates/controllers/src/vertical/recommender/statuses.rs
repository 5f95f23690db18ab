//! Writing each VPA's status, when it has changed.

use std::collections::HashMap;
use std::sync::Arc;

use core_types::Name;
use futures::{StreamExt, stream};
use serde::de::IgnoredAny;
use serde_json::json;
use vpa_priority::{NodeSizes, Resource, Status, Vpa};

use super::RecommenderLoop;
use crate::vertical::cluster::{Cluster, VPAS};
use crate::vertical::now;

impl RecommenderLoop {
    pub(super) async fn write_statuses(&mut self, vpas: &[Arc<Vpa>]) {
        let beside_daemons = room_beside_daemons(&self.context.shared.read());
        let statuses: Vec<_> = vpas.iter().filter_map(|vpa| self.status(vpa, &beside_daemons)).collect();
        self.metrics.count_vpas(statuses.iter().map(|(vpa, status)| (&**vpa, status)));
        if self.context.dry_run {
            self.findings.begin_pass();
            for (vpa, status) in statuses {
                let (ours, theirs) = (targets(&status), targets(&vpa.status));
                if ours != theirs {
                    self.findings.log(&vpa.name, format!("would recommend {ours} in place of {theirs}"));
                }
            }
            return;
        }
        let changed: Vec<_> = statuses.into_iter().filter(|(vpa, status)| vpa.status != *status).collect();
        let this = &*self;
        stream::iter(changed).for_each_concurrent(this.config.workers, |(vpa, status)| this.write(vpa, status)).await;
    }

    /// The VPA as it now stands, and the status that it should have.
    fn status(&self, vpa: &Vpa, beside_daemons: &NodeSizes) -> Option<(Arc<Vpa>, Status)> {
        let cluster = self.context.shared.read();
        let (namespace, vpa) = cluster.vpa(&vpa.name).filter(|(_, current)| current.uid == vpa.uid)?;
        let target = vpa.spec.target.as_ref();
        let nodes = if target.is_some_and(|it| it.kind == "DaemonSet") { &cluster.node_sizes } else { beside_daemons };
        let status = self.recommender.status(vpa, namespace, nodes, now())?;
        self.metrics.observe_status(vpa, &status, || target.map_or(0, |target| namespace.pods_of(target).len()));
        Some((vpa.clone(), status))
    }

    async fn write(&self, vpa: Arc<Vpa>, status: Status) {
        let target = VPAS.namespace(&vpa.name.namespace).named(&vpa.name.name).subresource("status");
        if let Err(error) = self.context.client.merge_patch::<IgnoredAny>(&target, &json!({"status": status})).await {
            tracing::warn!(%error, "cannot write a recommendation");
        }
        self.context.heartbeat.beat(self.config.interval);
    }
}

fn targets(status: &Status) -> String {
    let containers = status.recommendation.iter().flat_map(|recommendation| &recommendation.containers);
    let targets: Vec<_> = containers.map(|it| format!("{} ({})", it.container_name, it.target)).collect();
    if targets.is_empty() { "nothing".to_owned() } else { targets.join(", ") }
}

/// What the nodes have left for a pod, once their DaemonSets' pods are on them.
fn room_beside_daemons(cluster: &Cluster) -> NodeSizes {
    let mut room: HashMap<&Name, _> = cluster.nodes.iter().map(|(name, size)| (name, *size)).collect();
    let pods = cluster.namespaces.values().flat_map(|namespace| namespace.pods());
    for pod in pods.filter(|pod| pod.is_live() && pod.owner.as_ref().is_some_and(|owner| owner.kind == "DaemonSet")) {
        let Some(size) = pod.node.as_ref().and_then(|node| room.get_mut(node)) else { continue };
        for (left, resource) in size.iter_mut().zip(&Resource::SCALED) {
            *left = left.saturating_sub(pod.shape.total_request(resource));
        }
    }
    room.into_values().collect()
}
