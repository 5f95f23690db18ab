//! The `NodeVolumeLimits` filter.

use std::collections::BTreeSet;

use core_types::{Disk, NamespacedName, Pod};

use crate::NodeInfo;
use crate::storage::Storage;

/// What tells one attached volume of a driver from another.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Attachment<'a> {
    Handle(&'a str),
    /// The volume that will be made for this claim.
    ToBeMade(&'a NamespacedName),
}

/// The pod's volumes, with their CSI drivers.
fn attachments<'a>(pod: &'a Pod, storage: &'a Storage) -> impl Iterator<Item = (&'a str, Attachment<'a>)> {
    let claimed = pod.claims.iter().filter_map(|mounted| {
        let claim = storage.claim(pod, &mounted.name)?;
        Some(match storage.volume_of(claim) {
            Some(volume) => (volume.driver.as_deref()?, Attachment::Handle(&volume.handle)),
            None => (storage.classes.get(&claim.class)?.provisioner.as_str(), Attachment::ToBeMade(&claim.name)),
        })
    });
    let inline = pod.shape.inline_volumes.iter().filter_map(|volume| match &volume.disk {
        Disk::AwsElasticBlockStore(id) => Some(("ebs.csi.aws.com", Attachment::Handle(id))),
        Disk::GcePersistentDisk(name) => Some(("pd.csi.storage.gke.io", Attachment::Handle(name))),
        Disk::Iscsi(_) | Disk::Rbd { .. } => None,
    });
    claimed.chain(inline)
}

/// Whether a driver would have to attach more volumes to the node than it can.
pub(super) fn exceeded(pod: &Pod, info: &NodeInfo, storage: &Storage) -> bool {
    let Some(csi_node) = storage.csi_nodes.get(&info.node().name) else { return false };
    let volume_count = |pod: &Pod| pod.claims.len() + pod.shape.inline_volumes.len();
    let at_most = volume_count(pod) + info.pods().iter().map(|pod| volume_count(pod)).sum::<usize>();
    csi_node.volume_limits.iter().filter(|(_, limit)| at_most > *limit as usize).any(|(driver, limit)| {
        let of_driver = |pod| attachments(pod, storage).filter(|(other, _)| driver == other).map(|(_, volume)| volume);
        let mut attached: BTreeSet<_> = info.pods().iter().flat_map(|pod| of_driver(pod.as_ref())).collect();
        let before = attached.len();
        attached.extend(of_driver(pod));
        attached.len() > before.max(*limit as usize)
    })
}
