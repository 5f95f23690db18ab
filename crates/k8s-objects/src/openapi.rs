//! From the values of the `k8s-openapi` crate.

use core_types::{Kind, Object};
use k8s_openapi::Resource;
use k8s_openapi::api::{
    apps::v1 as apps, batch::v1 as batch, core::v1 as core, policy::v1 as policy, storage::v1 as storage,
};
use serde::Serialize;

use crate::{Decoder, Error, Workload};

/// Converts a `k8s_openapi` value, as a default [`Decoder`] would read it.
///
/// ```
/// use k8s_objects::ToModel;
/// use k8s_openapi::api::core::v1::Node;
///
/// let mut node = Node::default();
/// node.metadata.name = Some("node-1".into());
/// assert_eq!(node.to_model()?.name, "node-1");
/// # Ok::<(), k8s_objects::Error>(())
/// ```
pub trait ToModel {
    /// Its counterpart in the model.
    type Model;

    /// Converts it.
    fn to_model(&self) -> Result<Self::Model, Error>;
}

fn to_json(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    serde_json::to_vec(value).map_err(|error| Error::new(error.to_string()))
}

impl Workload {
    /// As [`from_json`](Self::from_json), for a `k8s_openapi` value such as a `Deployment`.
    pub fn from_openapi<R: Resource + Serialize>(manifest: &R) -> Result<Self, Error> {
        Self::from_json(R::KIND, &to_json(manifest)?)
    }
}

macro_rules! conversions {
    ($($source:ty: $kind:ident => $variant:ident $(($unbox:tt))?,)*) => {$(
        impl ToModel for $source {
            type Model = core_types::$variant;

            fn to_model(&self) -> Result<Self::Model, Error> {
                match Decoder::default().json(Kind::$kind, &to_json(self)?)? {
                    Object::$variant(model) => Ok($($unbox)? model),
                    _ => unreachable!("each kind is read as one type"),
                }
            }
        }
    )*};
}

conversions! {
    core::Pod: Pod => Pod,
    core::Node: Node => Node(*),
    core::Namespace: Namespace => Namespace,
    core::ConfigMap: ConfigMap => ConfigMap,
    core::ReplicationController: ReplicationController => Controller,
    core::PersistentVolumeClaim: PersistentVolumeClaim => VolumeClaim,
    core::PersistentVolume: PersistentVolume => PersistentVolume,
    apps::DaemonSet: DaemonSet => DaemonSet,
    apps::ReplicaSet: ReplicaSet => Controller,
    apps::StatefulSet: StatefulSet => Controller,
    batch::Job: Job => Controller,
    policy::PodDisruptionBudget: PodDisruptionBudget => DisruptionBudget,
    storage::StorageClass: StorageClass => StorageClass,
    storage::CSINode: CsiNode => CsiNode,
    storage::CSIDriver: CsiDriver => CsiDriver,
    storage::CSIStorageCapacity: CsiStorageCapacity => StorageCapacity,
}
