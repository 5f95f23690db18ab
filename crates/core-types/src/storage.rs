//! Volumes, as far as they decide where a pod can run.

use serde::{Deserialize, Serialize};

use crate::{Labels, Name, NamespacedName, NodeSelector, Selector};

/// A claim that a pod mounts, in the pod's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ClaimRef {
    /// The claim's name; `<pod>-<volume>` for an ephemeral volume.
    pub name: Name,
    /// Whether it is an ephemeral volume's, and so must be owned by the pod.
    pub ephemeral: bool,
}

/// A disk that a pod names directly.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct InlineVolume {
    /// What it is.
    pub disk: Disk,
    /// Whether it is mounted read-only.
    pub read_only: bool,
}

/// The kinds of inline disk that can clash on a node, or count against its limit.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Disk {
    /// By volume id.
    AwsElasticBlockStore(Name),
    /// By disk name.
    GcePersistentDisk(Name),
    /// By qualified name.
    Iscsi(Name),
    /// A Ceph block device.
    Rbd {
        /// Two devices are the same only if they share one of these.
        monitors: Vec<Name>,
        /// The pool.
        pool: Name,
        /// The image in the pool.
        image: Name,
    },
}

/// How a volume may be mounted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum AccessMode {
    ReadWriteOnce,
    ReadOnlyMany,
    ReadWriteMany,
    ReadWriteOncePod,
}

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct VolumeClaim {
    /// Its namespace and name.
    pub name: NamespacedName,
    /// Its uid.
    pub uid: Name,
    /// The uid of its controller.
    pub owner_uid: Option<Name>,
    /// Its storage class; empty for none.
    pub class: Name,
    /// `spec.volumeName`.
    pub volume: Option<Name>,
    /// Whether it has the annotation `pv.kubernetes.io/bind-completed`.
    pub bind_completed: bool,
    /// The annotation `volume.kubernetes.io/selected-node`.
    pub selected_node: Option<Name>,
    /// The bytes it asks for.
    pub size: i64,
    /// The modes it needs.
    pub access_modes: Vec<AccessMode>,
    /// Whether its volume mode is `Block`.
    pub block: bool,
    /// Selects the volumes that it accepts.
    pub selector: Selector,
    /// Whether its phase is `Lost`.
    pub lost: bool,
    /// Whether it is being deleted.
    pub deleting: bool,
}

/// A PersistentVolume.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PersistentVolume {
    /// Its name.
    pub name: Name,
    /// Its labels, zones among them.
    pub labels: Labels,
    /// Its storage class; empty for none.
    pub class: Name,
    /// Its bytes.
    pub size: i64,
    /// The modes it offers.
    pub access_modes: Vec<AccessMode>,
    /// Whether its volume mode is `Block`.
    pub block: bool,
    /// The nodes that can reach it.
    pub node_affinity: Option<NodeSelector>,
    /// The claim that it is bound to or reserved for.
    pub claim: Option<NamespacedName>,
    /// That claim's uid, if stated.
    pub claim_uid: Option<Name>,
    /// The CSI driver that attaches it, after migration from an in-tree plug-in.
    pub driver: Option<Name>,
    /// The driver's id for it.
    pub handle: Name,
    /// Whether its phase is `Available`.
    pub available: bool,
    /// Whether it is being deleted.
    pub deleting: bool,
}

/// A StorageClass.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StorageClass {
    /// Its name.
    pub name: Name,
    /// Who makes its volumes.
    pub provisioner: Name,
    /// Whether its binding mode is `WaitForFirstConsumer`.
    pub waits_for_consumer: bool,
    /// Alternatives for where volumes can be made; none means anywhere.
    pub allowed_topologies: Vec<Selector>,
}

/// A CSINode.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CsiNode {
    /// The node's name.
    pub name: Name,
    /// The drivers that limit how many volumes they attach, with their limits.
    pub volume_limits: Vec<(Name, u32)>,
}

/// A CSIDriver.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CsiDriver {
    /// Its name.
    pub name: Name,
    /// Whether it publishes [`StorageCapacity`] objects.
    pub storage_capacity: bool,
}

/// A CSIStorageCapacity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StorageCapacity {
    /// Its namespace and name.
    pub name: NamespacedName,
    /// The storage class that it describes.
    pub class: Name,
    /// Selects the nodes that can reach the storage.
    pub topology: Selector,
    /// The bytes of the largest volume that can be made: `maximumVolumeSize`, else `capacity`.
    pub largest_volume: Option<i64>,
}
