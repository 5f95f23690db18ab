//! From the API server to the planner's model.

use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;

use core_types::{Kind, NamespacedName, Object, ObjectKey, Pool};
use k8s_objects::Decoder;
use kube_edge::{ApiError, Change, Client, Encoding, Json, Key, Protobuf, Resource, Target, Watch};
use planner::{Cluster, Effect, Planner, PodSettings, Settings};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

/// How many decoded objects may wait for the deciding thread. Watches stop reading beyond that.
const BACKLOG: u32 = 1000;

/// Reads a cluster once, as the daemon whose ConfigMaps are in `namespace` would see it. It needs only `list`.
///
/// The kinds that it may not list are returned as errors beside the cluster, unless they are pods or nodes.
pub async fn read_cluster(
    client: &Client,
    namespace: &str,
    settings: &Settings,
) -> Result<(Cluster, Vec<(Kind, ApiError)>), ApiError> {
    let (decoder, mut cluster, mut forbidden) = (decoder(settings), Cluster::new(settings), Vec::new());
    for kind in Kind::ALL {
        let keep = |bytes: &[u8]| {
            match decode(&decoder, kind, bytes) {
                Ok(object) => drop(cluster.set(object)),
                Err(error) => tracing::warn!(kind = kind.name(), %error, "leaving out an unreadable object"),
            }
            Ok::<_, Infallible>(())
        };
        match client.list_each(&collection(kind, namespace), encoding(kind), keep).await {
            Err(error) if error.is_forbidden() && !matches!(kind, Kind::Pod | Kind::Node) => {
                forbidden.push((kind, error))
            }
            result => result?,
        }
    }
    Ok((cluster, forbidden))
}

pub(super) fn decoder(settings: &Settings) -> Decoder {
    Decoder::keeping_annotations(&settings.pods.annotations)
}

/// Changes to one kind, holding their place in the backlog.
pub(super) struct Batch {
    kind: Kind,
    changes: Vec<Change<Object>>,
    _room: OwnedSemaphorePermit,
}

/// Tells a pod that has begun to wait from one that is merely rewritten while it does.
struct Waiting {
    settings: PodSettings,
    pods: HashSet<Key>,
}

impl Waiting {
    fn grows_by(&mut self, changes: &[Change<Object>]) -> bool {
        let mut grew = false;
        for change in changes {
            match change {
                Change::Applied(key, Object::Pod(pod)) if self.settings.is_pending(pod) => {
                    grew |= self.pods.insert(key.clone());
                }
                Change::Applied(key, _) | Change::Unreadable(key, _) | Change::Removed(key) => {
                    _ = self.pods.remove(key)
                }
                _ => {}
            }
        }
        grew
    }
}

/// Watches every kind until the tasks are dropped.
pub(super) fn watch(
    client: &Client,
    namespace: &str,
    planner: &Planner,
    deliver: impl Fn(Batch) + Clone + Send + 'static,
) -> JoinSet<()> {
    let backlog = Arc::new(Semaphore::new(BACKLOG as usize));
    let follow = |kind| {
        let (decoder, backlog, deliver) = (decoder(planner.settings()), backlog.clone(), deliver.clone());
        let mut waiting = Waiting { settings: planner.settings().pods.clone(), pods: HashSet::new() };
        let interruption = planner.interruption();
        let mut pool = Pool::default();
        let decode =
            move |key: &Key, bytes: &[u8]| decode(&decoder, kind, bytes).map(|object| shared(object, key, &mut pool));
        let mut watch = Watch::new(client, collection(kind, namespace), encoding(kind), decode);
        async move {
            loop {
                let changes = watch.next().await;
                let size = changes.len().min(BACKLOG as usize) as u32;
                let Ok(room) = backlog.clone().acquire_many_owned(size).await else { return };
                let is_urgent = waiting.grows_by(&changes);
                deliver(Batch { kind, changes, _room: room });
                if is_urgent {
                    interruption.raise();
                }
            }
        }
    };
    Kind::ALL.into_iter().map(follow).collect()
}

/// The model, and how far it can be trusted.
pub(super) struct View {
    pub(super) cluster: Cluster,
    /// The kinds that may lack changes, with the failure if there was one.
    behind: BTreeMap<Kind, Option<ApiError>>,
}

impl View {
    pub(super) fn new(settings: &Settings) -> Self {
        Self { cluster: Cluster::new(settings), behind: Kind::ALL.into_iter().map(|kind| (kind, None)).collect() }
    }

    pub(super) fn apply(&mut self, Batch { kind, changes, _room }: Batch, mut note: impl FnMut(Effect)) {
        let object_key = |key: Key| ObjectKey { kind, name: NamespacedName::new(key.namespace, key.name) };
        for change in changes {
            match change {
                Change::Applied(_, Object::Pod(pod)) => note(self.cluster.set_pooled(pod)),
                Change::Applied(_, object) => note(self.cluster.set(object)),
                Change::Removed(key) => note(self.cluster.remove(&object_key(key))),
                Change::Unreadable(key, error) => {
                    tracing::warn!(kind = kind.name(), name = %key, error, "leaving out an unreadable object");
                    note(self.cluster.remove(&object_key(key)));
                }
                Change::InSync | Change::Absent => {
                    if let Some(Some(_)) = self.behind.remove(&kind) {
                        tracing::info!(kind = kind.name(), "the watch has recovered");
                    }
                }
                Change::OutOfDate(error) => {
                    if self.behind.get(&kind).and_then(Option::as_ref) != Some(&error) {
                        tracing::warn!(%error, "deciding nothing until the watch recovers");
                    }
                    self.behind.insert(kind, Some(error));
                }
            }
        }
    }

    pub(super) fn is_current(&self) -> bool {
        self.behind.is_empty()
    }

    /// Why a watch is out of date, unless it is only still listing.
    pub(super) fn failure(&self) -> Option<&ApiError> {
        self.behind.values().flatten().next()
    }
}

fn collection(kind: Kind, namespace: &str) -> Target {
    let (group, plural) = match kind {
        Kind::Pod => return Resource::PODS.all().fields("status.phase!=Succeeded,status.phase!=Failed"),
        Kind::ConfigMap => return Resource::CONFIG_MAPS.namespace(namespace),
        Kind::Node => ("", "nodes"),
        Kind::Namespace => ("", "namespaces"),
        Kind::DaemonSet => ("apps", "daemonsets"),
        Kind::ReplicaSet => ("apps", "replicasets"),
        Kind::ReplicationController => ("", "replicationcontrollers"),
        Kind::StatefulSet => ("apps", "statefulsets"),
        Kind::Job => ("batch", "jobs"),
        Kind::PodDisruptionBudget => ("policy", "poddisruptionbudgets"),
        Kind::PersistentVolumeClaim => ("", "persistentvolumeclaims"),
        Kind::PersistentVolume => ("", "persistentvolumes"),
        Kind::StorageClass => ("storage.k8s.io", "storageclasses"),
        Kind::CsiNode => ("storage.k8s.io", "csinodes"),
        Kind::CsiDriver => ("storage.k8s.io", "csidrivers"),
        Kind::CsiStorageCapacity => ("storage.k8s.io", "csistoragecapacities"),
    };
    Resource::new(group, "v1", plural).all()
}

fn encoding(kind: Kind) -> &'static dyn Encoding {
    if matches!(kind, Kind::Pod | Kind::Node) { &Protobuf } else { &Json }
}

fn decode(decoder: &Decoder, kind: Kind, bytes: &[u8]) -> Result<Object, k8s_objects::Error> {
    match kind {
        Kind::Pod => decoder.pod_from_protobuf(bytes).map(Object::from),
        Kind::Node => decoder.node_from_protobuf(bytes).map(Object::from),
        _ => decoder.json(kind, bytes),
    }
}

/// Copies are cheapest to drop on the thread that made them. The watch keeps each name anyway.
fn shared(mut object: Object, key: &Key, pool: &mut Pool) -> Object {
    if let Object::Pod(pod) = &mut object {
        pool.share_pod(pod);
        pod.name = key.name.clone().into();
    }
    object
}

#[cfg(test)]
mod tests {
    use core_types::{Pod, PodShape};

    use super::*;

    #[test]
    fn only_a_pod_that_has_begun_to_wait_is_urgent() {
        let mut waiting = Waiting { settings: PodSettings::default(), pods: HashSet::new() };
        let pod = Pod::pending("web", PodShape::default());
        let key = Key { namespace: "".into(), name: "web".into() };
        let states = [pod.clone(), pod.clone(), pod.clone().running_on("node"), pod];
        let urgent = states.map(|pod| waiting.grows_by(&[Change::Applied(key.clone(), pod.into())]));
        assert_eq!(urgent, [true, false, false, true]);
    }
}
