//! Keeping the shared cluster up to date.

use std::sync::Arc;

use core_types::Name;
use k8s_objects::Decoder;
use kube_edge::{Change, Client, Json, Key, Protobuf, Resource, Watch};
use prometheus::Registry;
use tokio::task::JoinSet;
use vpa_priority::{LimitRange, Pod, PodPool, PriorityProcessor, Vpa, Workload, WorkloadRef};

use super::Scope;
use super::cluster::{Cluster, Freshness, Shared, VPAS};
use super::recommender::{Eviction, Kills};
use crate::metrics::Family;

const LIMIT_RANGES: Resource = Resource::new("", "v1", "limitranges");
const CONTROLLERS: [(&str, Resource); 7] = [
    ("CronJob", Resource::new("batch", "v1", "cronjobs")),
    ("DaemonSet", Resource::new("apps", "v1", "daemonsets")),
    ("Deployment", Resource::new("apps", "v1", "deployments")),
    ("Job", Resource::new("batch", "v1", "jobs")),
    ("ReplicaSet", Resource::new("apps", "v1", "replicasets")),
    ("ReplicationController", Resource::new("", "v1", "replicationcontrollers")),
    ("StatefulSet", Resource::new("apps", "v1", "statefulsets")),
];

/// Which watches to run.
pub(super) struct Watches<'a> {
    pub(super) client: &'a Client,
    pub(super) scope: &'a Scope,
    pub(super) shared: &'a Arc<Shared>,
    pub(super) pods: bool,
    pub(super) kills: bool,
    pub(super) priority: Arc<dyn PriorityProcessor>,
}

/// An object's namespace and name, and the object unless it is gone.
type Changed<T> = (Name, Name, Option<T>);

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Required,
    /// We do without it where a role withholds it.
    IfPermitted,
    /// Nothing waits for it, and it waits for all others.
    Extra,
}

impl Watches<'_> {
    pub(super) fn spawn(self, registry: &Registry) -> prometheus::Result<JoinSet<()>> {
        let (client, mut tasks) = (self.client, JoinSet::new());
        self.shared.write().kills = self.kills.then(Kills::default);

        let vpas = Watch::json::<Vpa>(client, self.scope.of(&VPAS));
        tasks.spawn(self.follow("VerticalPodAutoscaler", Need::Required, vpas, |cluster, changes| {
            for (namespace, name, vpa) in changes {
                cluster.edit(&namespace, |objects, _| objects.set_vpa(name, vpa));
            }
        }));
        let ranges = Watch::json::<LimitRange>(client, self.scope.of(&LIMIT_RANGES));
        tasks.spawn(self.follow("LimitRange", Need::Required, ranges, |cluster, changes| {
            for (namespace, name, range) in changes {
                cluster.edit(&namespace, |objects, _| objects.set_limit_range(name, range));
            }
        }));
        for (kind, resource) in CONTROLLERS {
            let watch = Watch::new(client, self.scope.of(&resource), &Json, |_, json| Workload::from_json(kind, json));
            tasks.spawn(self.follow(kind, Need::Required, watch, move |cluster, changes| {
                for (namespace, name, workload) in changes {
                    cluster.edit(&namespace, |it, _| it.set_workload(WorkloadRef::new("", kind, &name), workload));
                }
            }));
        }
        let decoder = Decoder::default();
        let nodes = Watch::new(client, Resource::NODES.all(), &Protobuf, move |_, bytes| {
            decoder.node_from_protobuf(bytes).map(|node| [node.allocatable.cpu, node.allocatable.memory])
        });
        tasks.spawn(self.follow("Node", Need::IfPermitted, nodes, set_nodes));

        if self.pods {
            tasks.spawn(self.follow("Pod", Need::Required, self.pod_watch(registry)?, set_pods));
        }
        if self.kills {
            let evictions = Watch::json::<Eviction>(client, self.scope.of(&Resource::EVENTS).fields("reason=Evicted"));
            tasks.spawn(self.follow("Event", Need::Extra, evictions, |cluster, changes| {
                for (namespace, eviction) in changes.into_iter().filter_map(|(at, _, event)| Some((at, event?))) {
                    cluster.edit(&namespace, |objects, kills| {
                        kills.into_iter().for_each(|kills| kills.pod_evicted(&namespace, objects, &eviction));
                    });
                }
            }));
        }
        Ok(tasks)
    }

    fn pod_watch(&self, registry: &Registry) -> prometheus::Result<Watch<Pod>> {
        let help = "Containers read, by whether their status or their spec gave the resources";
        let reads = Family(registry, "vpa_resources").counter("get_resources_count", help, &["source"])?;
        let [from_status, from_spec] =
            ["container_status", "pod_spec_container"].map(|it| reads.with_label_values(&[it]));
        let (priority, mut pool) = (self.priority.clone(), PodPool::default());
        Ok(Watch::new(self.client, self.scope.of(&Resource::PODS), &Protobuf, move |key, bytes| {
            let mut pod = Pod { name: key.name.clone().into(), ..Pod::from_protobuf(bytes, priority.annotations())? };
            pool.share(&mut pod);
            for container in &pod.shape.containers {
                if container.status.is_some() { from_status.inc() } else { from_spec.inc() }
            }
            Ok::<_, k8s_objects::Error>(pod)
        }))
    }

    fn follow<T, F: FnMut(&mut Cluster, Vec<Changed<T>>)>(
        &self,
        kind: &'static str,
        need: Need,
        mut watch: Watch<T>,
        mut apply: F,
    ) -> impl Future<Output = ()> + use<T, F> {
        let (shared, scope) = (self.shared.clone(), self.scope.clone());
        let mut freshness = if need == Need::Extra { Freshness::Current } else { Freshness::Unlisted };
        shared.set_freshness(kind, freshness);
        async move {
            if need == Need::Extra {
                shared.listed().await;
            }
            let mut doing_without = false;
            loop {
                let mut changed = Vec::new();
                let mut push = |Key { namespace, name }, object| {
                    if !scope.ignores(&namespace) {
                        changed.push((namespace.into(), name.into(), object));
                    }
                };
                for change in watch.next().await {
                    match change {
                        Change::Applied(key, object) => push(key, Some(object)),
                        Change::Removed(key) => push(key, None),
                        Change::Unreadable(key, error) => {
                            tracing::warn!(kind, object = %key, error, "leaving an unreadable object alone");
                            push(key, None);
                        }
                        Change::InSync | Change::Absent => (freshness, doing_without) = (Freshness::Current, false),
                        Change::OutOfDate(error) if need != Need::Required && error.is_forbidden() => {
                            if !std::mem::replace(&mut doing_without, true) {
                                tracing::warn!(%error, "doing without this kind");
                            }
                            freshness = Freshness::Current;
                        }
                        Change::OutOfDate(error) => {
                            tracing::warn!(%error, "a watch is out of date");
                            if freshness == Freshness::Current && need != Need::Extra {
                                freshness = Freshness::OutOfDate;
                            }
                        }
                    }
                }
                apply(&mut shared.write(), changed);
                shared.set_freshness(kind, freshness);
            }
        }
    }
}

fn set_nodes(cluster: &mut Cluster, changes: Vec<Changed<[i64; 2]>>) {
    let mut resized = false;
    for (_, name, size) in changes {
        resized |= cluster.nodes.remove(&name) != size;
        cluster.nodes.extend(size.map(|size| (name, size)));
    }
    if resized {
        cluster.node_sizes = cluster.nodes.values().copied().collect();
    }
}

fn set_pods(cluster: &mut Cluster, changes: Vec<Changed<Pod>>) {
    for (namespace, name, pod) in changes {
        cluster.edit(&namespace, |objects, kills| {
            if let Some(kills) = kills {
                kills.pod_changing(&namespace, objects, &name, pod.as_ref());
            }
            objects.set_pod(name, pod);
        });
    }
}
