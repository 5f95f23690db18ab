//! The `VolumeRestrictions`, `VolumeBinding` and `VolumeZone` filters.

use std::sync::Arc;

use core_types::well_known::{BETA_LABELS, INSTANCE_TYPE_LABEL};
use core_types::{
    AccessMode, ClaimRef, Disk, InlineVolume, Name, Node, NodeSelectorTerm, PersistentVolume, Pod, Selector,
    VolumeClaim,
};

use super::volume_limits;
use crate::storage::Storage;
use crate::{ClaimFault, Filter, Misfit, NodeInfo, Profile};

const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

/// A pod's claims, looked up.
#[derive(Default)]
pub(crate) struct Volumes {
    bound: Vec<Arc<PersistentVolume>>,
    /// Smallest first, which is the order in which they pick volumes.
    waiting: Vec<Waiting>,
}

/// A claim that is bound only once its pod has a node.
struct Waiting {
    claim: Arc<VolumeClaim>,
    /// The existing volumes that would do, smallest first.
    candidates: Vec<Arc<PersistentVolume>>,
}

impl Volumes {
    pub(super) fn new(pod: &Pod, storage: &Storage, profile: &Profile) -> Result<Self, Misfit> {
        let mut volumes = Self::default();
        for mounted in &pod.claims {
            match volumes.add(mounted, pod, storage, profile) {
                Err(fault) if fault == ClaimFault::InUse || profile.runs(Filter::VolumeBinding) => {
                    return Err(Misfit::Claim(mounted.name.clone(), fault));
                }
                _ => {}
            }
        }
        volumes.waiting.sort_by_key(|waiting| waiting.claim.size);
        Ok(volumes)
    }

    fn add(&mut self, mounted: &ClaimRef, pod: &Pod, storage: &Storage, profile: &Profile) -> Result<(), ClaimFault> {
        let claim = storage.claim(pod, &mounted.name).ok_or(ClaimFault::Missing)?;
        // The scheduler does not look at the access modes of an ephemeral volume, which no other pod should mount.
        let exclusive = !mounted.ephemeral && claim.access_modes.contains(&AccessMode::ReadWriteOncePod);
        let waits = || storage.classes.get(&claim.class).is_some_and(|class| class.waits_for_consumer);
        if exclusive && storage.is_mounted(claim) && profile.runs(Filter::VolumeRestrictions) {
            return Err(ClaimFault::InUse);
        } else if claim.lost {
            return Err(ClaimFault::Lost);
        } else if claim.deleting {
            return Err(ClaimFault::Deleting);
        } else if mounted.ephemeral && claim.owner_uid.as_ref() != Some(&pod.uid) {
            return Err(ClaimFault::NotOwned);
        } else if claim.volume.is_some() && claim.bind_completed {
            self.bound.push(storage.volume_of(claim).ok_or(ClaimFault::Lost)?.clone());
        } else if claim.volume.is_none() && waits() {
            self.waiting.push(Waiting { claim: claim.clone(), candidates: candidates(claim, storage) });
        } else {
            return Err(ClaimFault::Unbound);
        }
        Ok(())
    }

    pub(super) fn check(&self, pod: &Pod, info: &NodeInfo, storage: &Storage, profile: &Profile) -> Result<(), Misfit> {
        let (node, inline) = (info.node(), &pod.shape.inline_volumes);
        if inline.is_empty() && pod.claims.is_empty() {
            return Ok(());
        }
        let clashes = |mine| info.pods().iter().flat_map(|pod| &pod.shape.inline_volumes).any(|its| clash(mine, its));
        if profile.runs(Filter::VolumeRestrictions) && inline.iter().any(clashes) {
            return Err(Misfit::DiskConflict);
        }
        if profile.runs(Filter::NodeVolumeLimits) && volume_limits::exceeded(pod, info, storage) {
            return Err(Misfit::VolumeLimit);
        }
        if profile.runs(Filter::VolumeBinding) {
            if !self.bound.iter().all(|volume| reaches(node, volume)) {
                return Err(Misfit::VolumeAffinity);
            }
            self.bind_waiting(node, storage)?;
        }
        if profile.runs(Filter::VolumeZone) && !self.bound.iter().all(|volume| in_zone(node, volume)) {
            return Err(Misfit::VolumeZone);
        }
        Ok(())
    }

    /// Finds each waiting claim a volume of its own, or sees that one can be made.
    fn bind_waiting(&self, node: &Node, storage: &Storage) -> Result<(), Misfit> {
        let mut taken: Vec<&Name> = Vec::new();
        for Waiting { claim, candidates } in &self.waiting {
            if claim.selected_node.as_ref().is_some_and(|selected| *selected != node.name) {
                return Err(Misfit::NoVolume);
            }
            match candidates.iter().find(|volume| !taken.contains(&&volume.name) && reaches(node, volume)) {
                Some(volume) => taken.push(&volume.name),
                None => provision(claim, node, storage)?,
            }
        }
        Ok(())
    }

    /// The node labels that [`Misfit::VolumeAffinity`] depends on.
    pub(crate) fn label_keys(&self) -> impl Iterator<Item = &Name> {
        let terms = self.bound.iter().flat_map(|volume| &volume.node_affinity).flat_map(|affinity| &affinity.terms);
        terms.flat_map(|term| term.labels.requirements()).map(|required| &required.key)
    }
}

fn candidates(claim: &VolumeClaim, storage: &Storage) -> Vec<Arc<PersistentVolume>> {
    if claim.selected_node.is_some() {
        return Vec::new();
    }
    let usable = || storage.unbound_for(claim).filter(|volume| volume.block == claim.block && !volume.deleting);
    let reserved = usable().find(|volume| {
        volume.claim.as_ref() == Some(&claim.name) && volume.claim_uid.as_ref().is_none_or(|uid| *uid == claim.uid)
    });
    let suits = |volume: &&Arc<PersistentVolume>| {
        volume.claim.is_none()
            && volume.available
            && claim.selector.matches(&volume.labels)
            && claim.access_modes.iter().all(|mode| volume.access_modes.contains(mode))
    };
    reserved.map_or_else(|| usable().filter(suits).cloned().collect(), |volume| vec![volume.clone()])
}

fn provision(claim: &VolumeClaim, node: &Node, storage: &Storage) -> Result<(), Misfit> {
    let class = storage.classes.get(&claim.class).ok_or(Misfit::NoVolume)?;
    let allows = |topology: &Selector| !topology.is_empty() && topology.matches(&node.labels);
    if matches!(class.provisioner.as_str(), "" | NO_PROVISIONER)
        || !(class.allowed_topologies.is_empty() || class.allowed_topologies.iter().any(allows))
    {
        return Err(Misfit::NoVolume);
    }
    let tracked = storage.drivers.get(&class.provisioner).is_some_and(|driver| driver.storage_capacity);
    let mut large_enough = (storage.capacities.values())
        .filter(|capacity| capacity.class == class.name && capacity.largest_volume >= Some(claim.size));
    if tracked && !large_enough.any(|capacity| capacity.topology.matches(&node.labels)) {
        return Err(Misfit::NoStorage);
    }
    Ok(())
}

/// The scheduler shows a volume's affinity only the node's labels, so a requirement on the name always holds.
fn reaches(node: &Node, volume: &PersistentVolume) -> bool {
    let holds = |term: &NodeSelectorTerm| {
        !(term.labels.is_empty() && term.name.is_empty()) && term.labels.matches(&node.labels)
    };
    volume.node_affinity.as_ref().is_none_or(|affinity| affinity.terms.iter().any(holds))
}

fn in_zone(node: &Node, volume: &PersistentVolume) -> bool {
    let keys = || BETA_LABELS.into_iter().filter(|(stable, _)| *stable != INSTANCE_TYPE_LABEL);
    let agrees = |key: &str, on_node: Option<&Name>| {
        volume.labels.get(key).is_none_or(|listed| {
            let mut zones = listed.split("__").map(str::trim);
            // A list with an empty entry is malformed, and the scheduler passes over it.
            zones.any(|zone| zone.is_empty() || on_node.is_some_and(|on_node| on_node == zone))
        })
    };
    let labels = &node.labels;
    !keys().any(|(stable, beta)| labels.contains(stable) || labels.contains(beta))
        || keys().all(|(stable, beta)| {
            agrees(stable, labels.get(stable)) && agrees(beta, labels.get(beta).or(labels.get(stable)))
        })
}

fn clash(one: &InlineVolume, other: &InlineVolume) -> bool {
    let shareable = one.read_only && other.read_only;
    match (&one.disk, &other.disk) {
        (Disk::AwsElasticBlockStore(_), _) => one.disk == other.disk,
        (Disk::Rbd { monitors, pool, image }, Disk::Rbd { monitors: theirs, pool: their_pool, image: their_image }) => {
            !shareable && (pool, image) == (their_pool, their_image) && monitors.iter().any(|one| theirs.contains(one))
        }
        _ => !shareable && one.disk == other.disk,
    }
}
