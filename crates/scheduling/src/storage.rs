use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use core_types::{
    CsiDriver, CsiNode, Kind, Name, NamespacedName, Object, ObjectKey, PersistentVolume, Pod, StorageCapacity,
    StorageClass, VolumeClaim,
};

use crate::collections::Counts;

/// The objects that the volume filters read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Storage {
    pub(crate) claims: BTreeMap<NamespacedName, Arc<VolumeClaim>>,
    pub(crate) volumes: BTreeMap<Name, Arc<PersistentVolume>>,
    pub(crate) classes: BTreeMap<Name, StorageClass>,
    pub(crate) csi_nodes: BTreeMap<Name, CsiNode>,
    pub(crate) drivers: BTreeMap<Name, CsiDriver>,
    pub(crate) capacities: BTreeMap<NamespacedName, StorageCapacity>,
    /// The volumes that a waiting claim might yet get, by class, size and name.
    unbound: BTreeSet<(Name, i64, Name)>,
    /// How many pods on nodes mount each claim.
    mounts: Counts<NamespacedName>,
}

fn shelf(volume: &PersistentVolume) -> (Name, i64, Name) {
    (volume.class.clone(), volume.size, volume.name.clone())
}

impl Storage {
    pub(crate) fn set(&mut self, object: Object) {
        self.remove(&object.key());
        match object {
            Object::VolumeClaim(claim) => drop(self.claims.insert(claim.name.clone(), Arc::new(claim))),
            Object::PersistentVolume(volume) => {
                if volume.available || volume.claim_uid.is_none() {
                    self.unbound.insert(shelf(&volume));
                }
                self.volumes.insert(volume.name.clone(), Arc::new(volume));
            }
            Object::StorageClass(class) => drop(self.classes.insert(class.name.clone(), class)),
            Object::CsiNode(node) => drop(self.csi_nodes.insert(node.name.clone(), node)),
            Object::CsiDriver(driver) => drop(self.drivers.insert(driver.name.clone(), driver)),
            Object::StorageCapacity(capacity) => drop(self.capacities.insert(capacity.name.clone(), capacity)),
            _ => {}
        }
    }

    pub(crate) fn remove(&mut self, key: &ObjectKey) {
        let name = &key.name.name;
        match key.kind {
            Kind::PersistentVolumeClaim => drop(self.claims.remove(&key.name)),
            Kind::PersistentVolume => {
                if let Some(volume) = self.volumes.remove(name) {
                    self.unbound.remove(&shelf(&volume));
                }
            }
            Kind::StorageClass => drop(self.classes.remove(name)),
            Kind::CsiNode => drop(self.csi_nodes.remove(name)),
            Kind::CsiDriver => drop(self.drivers.remove(name)),
            Kind::CsiStorageCapacity => drop(self.capacities.remove(&key.name)),
            _ => {}
        }
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = Object> {
        (self.claims.values().map(|claim| Object::VolumeClaim(VolumeClaim::clone(claim))))
            .chain(self.volumes.values().map(|volume| Object::PersistentVolume(PersistentVolume::clone(volume))))
            .chain(self.classes.values().cloned().map(Object::StorageClass))
            .chain(self.csi_nodes.values().cloned().map(Object::CsiNode))
            .chain(self.drivers.values().cloned().map(Object::CsiDriver))
            .chain(self.capacities.values().cloned().map(Object::StorageCapacity))
    }

    pub(crate) fn count(&mut self, pod: &Pod, sign: i32) {
        for claim in &pod.claims {
            self.mounts.add(NamespacedName::new(pod.namespace(), &claim.name), sign);
        }
    }

    pub(crate) fn is_mounted(&self, claim: &VolumeClaim) -> bool {
        self.mounts.get(&claim.name) > 0
    }

    pub(crate) fn claim(&self, pod: &Pod, name: &Name) -> Option<&Arc<VolumeClaim>> {
        self.claims.get(&NamespacedName::new(pod.namespace(), name))
    }

    pub(crate) fn volume_of(&self, claim: &VolumeClaim) -> Option<&Arc<PersistentVolume>> {
        self.volumes.get(claim.volume.as_ref()?)
    }

    /// The unbound volumes of the claim's class that are large enough, smallest first.
    pub(crate) fn unbound_for(&self, claim: &VolumeClaim) -> impl Iterator<Item = &Arc<PersistentVolume>> {
        (self.unbound.range((claim.class.clone(), claim.size, Name::default())..))
            .take_while(|(class, ..)| *class == claim.class)
            .map(|(.., name)| &self.volumes[name])
    }
}
