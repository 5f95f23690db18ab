//! From bytes to the model, and what to make of an object that cannot be read whole.

use core_types::{Controller, Kind, Name, Namespace, Object};
use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::meta::{IdentityOnly, Metadata, MetadataOnly};
use crate::node::{MachineOnly, Node, NodeSpec};
use crate::pod::{BindingOnly, Pod, PodSpec, StatusOnly};
use crate::storage::{CsiDriver, CsiNode, PersistentVolume, StorageCapacity, StorageClass, VolumeClaim};
use crate::wire::protobuf::Message;
use crate::wire::{Map, from_json};
use crate::workload::{Budget, ReplicasOnly, Templated};

record! {
    struct ConfigMap<'a> {
        metadata: Metadata<'a>,
        data: Map<'a>,
    }
}

/// Reads objects as an API server holds them.
///
/// Where losing an object could do harm, a fault gives a cautious stand-in and not an error:
///
/// | Unreadable | Becomes |
/// |---|---|
/// | Pod, DaemonSet | One whose shape is [`unsupported`](core_types::PodShape::unsupported), still on its node |
/// | Node | One that is [`unreadable`](core_types::Node::unreadable), still with its provider id |
/// | PodDisruptionBudget | One that allows no disruption in its whole namespace |
#[derive(Clone, Debug, Default)]
pub struct Decoder {
    kept_annotations: Vec<Name>,
    strict: bool,
}

impl Decoder {
    /// A decoder that keeps these annotations in [`Pod::annotations`](core_types::Pod::annotations).
    pub fn keeping_annotations(keys: impl IntoIterator<Item = impl Into<Name>>) -> Self {
        Self { kept_annotations: keys.into_iter().map(Into::into).collect(), strict: false }
    }

    /// For files that people edit: a mistake, such as a bad quantity, is an error for every kind. A word that only a
    /// newer Kubernetes knows still gives a stand-in.
    pub fn strict(self) -> Self {
        Self { strict: true, ..self }
    }

    /// Reads a `core.v1.Pod` without an envelope.
    pub fn pod_from_protobuf(&self, bytes: &[u8]) -> Result<core_types::Pod, Error> {
        self.pod(Input::Protobuf(bytes))
    }

    /// Reads a `core.v1.Node` without an envelope.
    pub fn node_from_protobuf(&self, bytes: &[u8]) -> Result<core_types::Node, Error> {
        self.node(Input::Protobuf(bytes))
    }

    /// Reads an object of this kind. Its own `kind` field, which the items of a list lack, is not consulted.
    pub fn json(&self, kind: Kind, json: &[u8]) -> Result<Object, Error> {
        let input = Input::Json(json);
        Ok(match kind {
            Kind::Pod => self.pod(input)?.into(),
            Kind::Node => self.node(input)?.into(),
            Kind::Namespace => {
                let MetadataOnly { metadata } = from_json(json)?;
                Object::Namespace(Namespace { labels: metadata.labels.to_labels(), name: metadata.name.into() })
            }
            Kind::ConfigMap => {
                let ConfigMap { metadata, data } = from_json(json)?;
                Object::ConfigMap(core_types::ConfigMap { name: metadata.key(), data: data.to_labels() })
            }
            Kind::DaemonSet => Object::DaemonSet(match from_json::<Templated<'_>>(json) {
                Ok(set) => set.into_daemon_set(None),
                Err(fault) if self.strict => return Err(fault),
                Err(fault) => {
                    Templated { metadata: input.metadata()?, ..Templated::default() }.into_daemon_set(Some(fault))
                }
            }),
            Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet | Kind::Job => {
                let ReplicasOnly { metadata, spec } = from_json(json)?;
                let name = Metadata::from(metadata).key();
                Object::Controller(Controller {
                    kind,
                    name,
                    replicas: (kind != Kind::Job).then(|| spec.replicas.unwrap_or(1)),
                })
            }
            Kind::PodDisruptionBudget => Object::DisruptionBudget(match from_json(json).map(Budget::into_model) {
                Ok(Ok(budget)) => budget,
                Err(fault) if self.strict => return Err(fault),
                _ => Budget::strictest(input.metadata()?.key()),
            }),
            Kind::PersistentVolumeClaim => Object::VolumeClaim(VolumeClaim::into_model(from_json(json)?)?),
            Kind::PersistentVolume => Object::PersistentVolume(PersistentVolume::into_model(from_json(json)?)?),
            Kind::StorageClass => Object::StorageClass(StorageClass::into_model(from_json(json)?)),
            Kind::CsiNode => Object::CsiNode(CsiNode::into_model(from_json(json)?)),
            Kind::CsiDriver => Object::CsiDriver(CsiDriver::into_model(from_json(json)?)),
            Kind::CsiStorageCapacity => Object::StorageCapacity(StorageCapacity::into_model(from_json(json)?)?),
        })
    }

    /// As [`json`](Self::json), for an object that is already parsed, perhaps from YAML.
    pub fn value(&self, kind: Kind, object: &Value) -> Result<Object, Error> {
        self.json(kind, object.to_string().as_bytes())
    }

    fn pod(&self, input: Input<'_>) -> Result<core_types::Pod, Error> {
        let fault = match input.read::<Pod<'_>>() {
            Ok(pod) => return Ok(pod.into_model(&self.kept_annotations, None)),
            Err(fault) if self.strict => return Err(fault),
            Err(fault) => fault,
        };
        let spec = PodSpec { node_name: input.read::<BindingOnly<'_>>()?.spec.node_name, ..PodSpec::default() };
        let StatusOnly { status } = input.read().unwrap_or_default();
        Ok(Pod { metadata: input.metadata()?, spec, status }.into_model(&self.kept_annotations, Some(fault)))
    }

    fn node(&self, input: Input<'_>) -> Result<core_types::Node, Error> {
        let fault = match input.read::<Node<'_>>() {
            Ok(node) => return Ok(node.into_model(None)),
            Err(fault) if self.strict => return Err(fault),
            Err(fault) => fault,
        };
        let spec = NodeSpec { provider_id: input.read::<MachineOnly<'_>>()?.spec.provider_id, ..NodeSpec::default() };
        Ok(Node { metadata: input.metadata()?, spec, ..Node::default() }.into_model(Some(fault)))
    }
}

#[derive(Clone, Copy)]
enum Input<'a> {
    Json(&'a [u8]),
    Protobuf(&'a [u8]),
}

impl<'a> Input<'a> {
    fn read<T: Deserialize<'a> + Message<'a>>(self) -> Result<T, Error> {
        match self {
            Self::Json(json) => from_json(json),
            Self::Protobuf(bytes) => T::from_protobuf(bytes),
        }
    }

    /// As much of the metadata as can be read.
    fn metadata(self) -> Result<Metadata<'a>, Error> {
        let whole = self.read::<MetadataOnly<'a>>().map(|object| object.metadata);
        whole.or_else(|_| self.read::<IdentityOnly<'a>>().map(|object| object.metadata.into()))
    }
}
