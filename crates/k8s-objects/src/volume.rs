//! The volumes that a pod names.

use core_types::{ClaimRef, Disk, InlineVolume, Name};
use serde::Deserialize;

use crate::wire::{Present, Text, nullable};

/// JSON has the source's fields in the volume itself, and protobuf nests them.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
pub(crate) struct Volume<'a> {
    #[serde(borrow, deserialize_with = "nullable")]
    pub(crate) name: Text<'a>,
    #[serde(borrow, flatten)]
    source: Source<'a>,
}

numbered!(Volume<'a> { name = 1, source = 2, });

message! {
    struct Source<'a> {
        host_path: Option<Present> = 1,
        empty_dir: Option<EmptyDir<'a>> = 2,
        gce_persistent_disk: Option<Box<GceDisk>> = 3,
        aws_elastic_block_store: Option<Box<EbsVolume>> = 4,
        iscsi: Option<Box<Iscsi>> = 8,
        persistent_volume_claim: Option<Claim> = 10,
        rbd: Option<Box<Rbd>> = 11,
        ephemeral: Option<Present> = 29,
    }

    struct EmptyDir<'a> {
        medium: Text<'a> = 1,
    }

    struct Claim {
        claim_name: Name = 1,
    }

    pub(crate) struct GceDisk {
        pd_name: Name = 1,
        read_only: bool = 4,
    }

    pub(crate) struct EbsVolume {
        #[serde(rename = "volumeID")]
        volume_id: Name = 1,
        read_only: bool = 4,
    }

    struct Iscsi {
        iqn: Name = 2,
        read_only: bool = 6,
    }

    struct Rbd {
        monitors: Vec<Name> = 1,
        image: Name = 2,
        pool: Option<Name> = 4,
        read_only: bool = 8,
    }
}

impl Volume<'_> {
    /// Whether its data is on the node's disk.
    pub(crate) fn is_local(&self) -> bool {
        self.source.host_path.is_some() || self.source.empty_dir.as_ref().is_some_and(|dir| dir.medium != "Memory")
    }

    pub(crate) fn claim(&self, pod: &str) -> Option<ClaimRef> {
        if self.source.ephemeral.is_some() {
            return Some(ClaimRef { name: format!("{pod}-{}", &*self.name).into(), ephemeral: true });
        }
        let claim = self.source.persistent_volume_claim.as_ref()?;
        Some(ClaimRef { name: claim.claim_name.clone(), ephemeral: false })
    }

    pub(crate) fn inline_disk(&self) -> Option<InlineVolume> {
        let (disk, read_only) = match &self.source {
            Source { gce_persistent_disk: Some(gce), .. } => {
                (Disk::GcePersistentDisk(gce.pd_name.clone()), gce.read_only)
            }
            Source { aws_elastic_block_store: Some(ebs), .. } => {
                (Disk::AwsElasticBlockStore(ebs.volume_id.clone()), ebs.read_only)
            }
            Source { iscsi: Some(iscsi), .. } => (Disk::Iscsi(iscsi.iqn.clone()), iscsi.read_only),
            Source { rbd: Some(rbd), .. } => {
                let pool = rbd.pool.clone().unwrap_or_else(|| "rbd".into());
                (Disk::Rbd { monitors: rbd.monitors.clone(), pool, image: rbd.image.clone() }, rbd.read_only)
            }
            _ => return None,
        };
        Some(InlineVolume { disk, read_only })
    }

    pub(crate) fn from_claim(claim: &ClaimRef) -> Self {
        let source =
            Source { persistent_volume_claim: Some(Claim { claim_name: claim.name.clone() }), ..Source::default() };
        Self { name: claim.name.to_string().into(), source }
    }
}
