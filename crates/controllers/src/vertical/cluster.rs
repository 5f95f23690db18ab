//! What the watches know, as the three parts share it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use core_types::{Name, NamespacedName};
use kube_edge::Resource;
use tokio::sync::watch;
use vpa_priority::{Namespace, NodeSizes, Vpa};

use super::recommender::Kills;

pub(super) const VPAS: Resource = Resource::new("autoscaling.k8s.io", "v1", "verticalpodautoscalers");

/// The lock is never held across an await, and for no more than one batch of changes or one VPA.
#[derive(Default)]
pub(super) struct Shared {
    cluster: RwLock<Cluster>,
    watches: watch::Sender<BTreeMap<&'static str, Freshness>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Freshness {
    Unlisted,
    Current,
    OutOfDate,
}

impl Shared {
    pub(super) fn read(&self) -> RwLockReadGuard<'_, Cluster> {
        self.cluster.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn write(&self) -> RwLockWriteGuard<'_, Cluster> {
        self.cluster.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn set_freshness(&self, kind: &'static str, freshness: Freshness) {
        self.watches.send_if_modified(|watches| watches.insert(kind, freshness) != Some(freshness));
    }

    /// Waits until every kind has been listed once.
    pub(super) async fn listed(&self) {
        self.watches.subscribe().wait_for(|watches| !watches.values().any(|it| *it == Freshness::Unlisted)).await.ok();
    }

    /// Says which watch is out of date, if any is.
    pub(super) fn check_current(&self) -> Result<(), String> {
        let stale = self.watches.borrow().iter().find(|(_, it)| **it != Freshness::Current).map(|(kind, _)| *kind);
        stale.map_or(Ok(()), |kind| Err(format!("the watch of each {kind} is out of date")))
    }
}

#[derive(Default)]
pub(super) struct Cluster {
    pub(super) namespaces: HashMap<Name, Namespace>,
    /// Each node's allocatable millicores and bytes.
    pub(super) nodes: HashMap<Name, [i64; 2]>,
    pub(super) node_sizes: NodeSizes,
    /// Kept only for a recommender.
    pub(super) kills: Option<Kills>,
}

impl Cluster {
    /// Changes a namespace, which exists for as long as it holds anything.
    pub(super) fn edit(&mut self, name: &Name, edit: impl FnOnce(&mut Namespace, Option<&mut Kills>)) {
        let namespace = self.namespaces.entry(name.clone()).or_default();
        edit(namespace, self.kills.as_mut());
        if namespace.is_empty() {
            self.namespaces.remove(name);
        }
    }

    pub(super) fn vpa(&self, name: &NamespacedName) -> Option<(&Namespace, &Arc<Vpa>)> {
        let namespace = self.namespaces.get(&name.namespace)?;
        Some((namespace, namespace.vpas().get(&name.name)?))
    }

    /// In order of namespace and name.
    pub(super) fn vpas(&self) -> Vec<Arc<Vpa>> {
        let mut vpas: Vec<_> = self.namespaces.values().flat_map(|it| it.vpas().values()).cloned().collect();
        vpas.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        vpas
    }
}
