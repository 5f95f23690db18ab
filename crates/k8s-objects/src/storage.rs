//! Claims, volumes, storage classes and what CSI drivers publish.

use core_types::{AccessMode, Name, NamespacedName, Operator, Quantity, Requirement, Selector};

use crate::Error;
use crate::meta::Metadata;
use crate::requests::{Requirements, ResourceList};
use crate::selector::{Matcher, NodeSelector};
use crate::volume::{EbsVolume, GceDisk};
use crate::wire::{Text, non_empty};

record! {
    pub(crate) struct VolumeClaim<'a> {
        metadata: Metadata<'a>,
        spec: ClaimSpec<'a>,
        status: Status<'a>,
    }

    pub(crate) struct ClaimSpec<'a> {
        access_modes: Vec<Text<'a>>,
        selector: Matcher<'a>,
        resources: Requirements<'a>,
        volume_name: Text<'a>,
        storage_class_name: Text<'a>,
        volume_mode: Text<'a>,
    }

    pub(crate) struct Status<'a> {
        phase: Text<'a>,
    }

    pub(crate) struct PersistentVolume<'a> {
        metadata: Metadata<'a>,
        spec: VolumeSpec<'a>,
        status: Status<'a>,
    }

    pub(crate) struct VolumeSpec<'a> {
        capacity: ResourceList<'a>,
        access_modes: Vec<Text<'a>>,
        claim_ref: Option<ClaimReference>,
        storage_class_name: Text<'a>,
        volume_mode: Text<'a>,
        node_affinity: VolumeNodeAffinity,
        csi: Option<CsiVolume>,
        aws_elastic_block_store: Option<EbsVolume>,
        gce_persistent_disk: Option<GceDisk>,
        azure_disk: Option<InTreeVolume>,
        azure_file: Option<InTreeVolume>,
        cinder: Option<InTreeVolume>,
        portworx_volume: Option<InTreeVolume>,
        vsphere_volume: Option<InTreeVolume>,
    }

    pub(crate) struct ClaimReference {
        namespace: Name,
        name: Name,
        uid: Name,
    }

    pub(crate) struct VolumeNodeAffinity {
        required: Option<NodeSelector>,
    }

    pub(crate) struct CsiVolume {
        driver: Name,
        volume_handle: Name,
    }

    pub(crate) struct InTreeVolume {
        #[serde(rename = "volumeID", alias = "diskURI", alias = "shareName", alias = "volumePath")]
        id: Name,
    }

    pub(crate) struct StorageClass<'a> {
        metadata: Metadata<'a>,
        provisioner: Name,
        volume_binding_mode: Text<'a>,
        allowed_topologies: Vec<TopologyTerm>,
    }

    pub(crate) struct TopologyTerm {
        match_label_expressions: Vec<TopologyRequirement>,
    }

    pub(crate) struct TopologyRequirement {
        key: Name,
        values: Vec<Name>,
    }

    pub(crate) struct CsiNode<'a> {
        metadata: Metadata<'a>,
        spec: CsiNodeSpec,
    }

    pub(crate) struct CsiNodeSpec {
        drivers: Vec<CsiNodeDriver>,
    }

    pub(crate) struct CsiNodeDriver {
        name: Name,
        allocatable: VolumeLimit,
    }

    pub(crate) struct VolumeLimit {
        count: Option<u32>,
    }

    pub(crate) struct CsiDriver<'a> {
        metadata: Metadata<'a>,
        spec: CsiDriverSpec,
    }

    pub(crate) struct CsiDriverSpec {
        storage_capacity: bool,
    }

    pub(crate) struct StorageCapacity<'a> {
        metadata: Metadata<'a>,
        storage_class_name: Name,
        node_topology: Option<Matcher<'a>>,
        capacity: Option<Quantity>,
        maximum_volume_size: Option<Quantity>,
    }
}

/// The old annotation still wins over the field.
fn class(metadata: &Metadata<'_>, field: &str) -> Name {
    metadata.annotations.text("volume.beta.kubernetes.io/storage-class").unwrap_or(field).into()
}

fn size(resources: &ResourceList<'_>) -> i64 {
    resources.get("storage").map_or(0, |size| size.units())
}

fn access_modes(modes: &[Text<'_>]) -> Result<Vec<AccessMode>, Error> {
    let mode = |mode: &Text<'_>| match &**mode {
        "ReadWriteOnce" => Ok(AccessMode::ReadWriteOnce),
        "ReadOnlyMany" => Ok(AccessMode::ReadOnlyMany),
        "ReadWriteMany" => Ok(AccessMode::ReadWriteMany),
        "ReadWriteOncePod" => Ok(AccessMode::ReadWriteOncePod),
        other => Err(Error::unknown("access mode", other)),
    };
    modes.iter().map(mode).collect()
}

impl VolumeClaim<'_> {
    pub(crate) fn into_model(self) -> Result<core_types::VolumeClaim, Error> {
        let Self { metadata, spec, status } = self;
        Ok(core_types::VolumeClaim {
            name: metadata.key(),
            uid: (*metadata.uid).into(),
            owner_uid: metadata.controller().map(|owner| owner.uid.clone()),
            class: class(&metadata, &spec.storage_class_name),
            volume: non_empty(&spec.volume_name),
            bind_completed: metadata.annotations.get("pv.kubernetes.io/bind-completed").is_some(),
            selected_node: metadata.annotations.text("volume.kubernetes.io/selected-node").and_then(non_empty),
            size: size(&spec.resources.requests),
            access_modes: access_modes(&spec.access_modes)?,
            block: spec.volume_mode == "Block",
            selector: spec.selector.to_model()?,
            lost: status.phase == "Lost",
            deleting: metadata.deletion_timestamp.is_some(),
        })
    }
}

impl VolumeSpec<'_> {
    /// The CSI driver and its handle for the volume, after migration from an in-tree plug-in.
    fn attachment(&self) -> Option<(&str, &Name)> {
        fn in_tree<'v>(driver: &'v str, volume: &'v Option<InTreeVolume>) -> Option<(&'v str, &'v Name)> {
            volume.as_ref().map(|volume| (driver, &volume.id))
        }
        let attachments = [
            self.csi.as_ref().map(|csi| (csi.driver.as_str(), &csi.volume_handle)),
            self.aws_elastic_block_store.as_ref().map(|ebs| ("ebs.csi.aws.com", &ebs.volume_id)),
            self.gce_persistent_disk.as_ref().map(|gce| ("pd.csi.storage.gke.io", &gce.pd_name)),
            in_tree("disk.csi.azure.com", &self.azure_disk),
            in_tree("file.csi.azure.com", &self.azure_file),
            in_tree("cinder.csi.openstack.org", &self.cinder),
            in_tree("pxd.portworx.com", &self.portworx_volume),
            in_tree("csi.vsphere.vmware.com", &self.vsphere_volume),
        ];
        attachments.into_iter().flatten().next()
    }
}

impl PersistentVolume<'_> {
    pub(crate) fn into_model(self) -> Result<core_types::PersistentVolume, Error> {
        let Self { metadata, spec, status } = self;
        let (driver, handle) = spec.attachment().unzip();
        Ok(core_types::PersistentVolume {
            name: (*metadata.name).into(),
            labels: metadata.labels.to_labels(),
            class: class(&metadata, &spec.storage_class_name),
            size: size(&spec.capacity),
            access_modes: access_modes(&spec.access_modes)?,
            block: spec.volume_mode == "Block",
            node_affinity: spec.node_affinity.required.as_ref().map(NodeSelector::to_model).transpose()?,
            claim: spec.claim_ref.as_ref().map(|claim| NamespacedName::new(&claim.namespace, &claim.name)),
            claim_uid: spec.claim_ref.as_ref().and_then(|claim| non_empty(&claim.uid)),
            driver: driver.map(Name::from),
            handle: handle.cloned().unwrap_or_default(),
            available: status.phase == "Available",
            deleting: metadata.deletion_timestamp.is_some(),
        })
    }
}

impl StorageClass<'_> {
    pub(crate) fn into_model(self) -> core_types::StorageClass {
        let requirement = |TopologyRequirement { key, values }| Requirement { key, operator: Operator::In(values) };
        let topology = |TopologyTerm { match_label_expressions: all }| {
            if all.is_empty() { Selector::nothing() } else { all.into_iter().map(requirement).collect() }
        };
        core_types::StorageClass {
            name: self.metadata.name.into(),
            provisioner: self.provisioner,
            waits_for_consumer: self.volume_binding_mode == "WaitForFirstConsumer",
            allowed_topologies: self.allowed_topologies.into_iter().map(topology).collect(),
        }
    }
}

impl CsiNode<'_> {
    pub(crate) fn into_model(self) -> core_types::CsiNode {
        let limits = self.spec.drivers.into_iter().filter_map(|driver| Some((driver.name, driver.allocatable.count?)));
        core_types::CsiNode { name: self.metadata.name.into(), volume_limits: limits.collect() }
    }
}

impl CsiDriver<'_> {
    pub(crate) fn into_model(self) -> core_types::CsiDriver {
        core_types::CsiDriver { name: self.metadata.name.into(), storage_capacity: self.spec.storage_capacity }
    }
}

impl StorageCapacity<'_> {
    pub(crate) fn into_model(self) -> Result<core_types::StorageCapacity, Error> {
        Ok(core_types::StorageCapacity {
            name: self.metadata.key(),
            class: self.storage_class_name,
            topology: Matcher::or_nothing(self.node_topology.as_ref())?,
            largest_volume: self.maximum_volume_size.or(self.capacity).map(Quantity::units),
        })
    }
}
