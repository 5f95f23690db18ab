//! The metadata that every kind has.

use core_types::{Labels, Name, NamespacedName, Owner, Timestamp};
use serde::{Deserialize, Deserializer};

use crate::wire::{Map, Text};

message! {
    /// An object's `metadata`, borrowed from the input.
    #[allow(missing_docs)]
    pub struct Metadata<'a> {
        name: Text<'a> = 1,
        namespace: Text<'a> = 3,
        uid: Text<'a> = 5,
        resource_version: Text<'a>,
        generation: i64,
        creation_timestamp: Timestamp = 8,
        deletion_timestamp: Option<Timestamp> = 9,
        labels: Map<'a> = 11,
        annotations: Map<'a> = 12,
        owner_references: Vec<OwnerReference> = 13,
    }

    /// An entry of `metadata.ownerReferences`.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct OwnerReference {
        /// Such as `apps/v1`.
        api_version: Name = 5,
        /// Such as `ReplicaSet`.
        kind: Name = 1,
        /// The owner's name, in the same namespace.
        name: Name = 3,
        /// The owner's uid.
        uid: Name = 4,
        /// Whether this is the one owner that manages the object.
        controller: bool = 6,
    }

    /// An object of which only the metadata is read.
    pub(crate) struct MetadataOnly<'a> {
        metadata: Metadata<'a> = 1,
    }

    /// The least that an object must yield.
    pub(crate) struct IdentityOnly<'a> {
        metadata: Identity<'a> = 1,
    }

    pub(crate) struct Identity<'a> {
        name: Text<'a> = 1,
        namespace: Text<'a> = 3,
        uid: Text<'a> = 5,
    }
}

impl Metadata<'_> {
    /// For a namespaced kind. A manifest may leave the namespace out.
    pub(crate) fn namespace(&self) -> Name {
        if self.namespace.is_empty() { "default" } else { &self.namespace }.into()
    }

    pub(crate) fn key(&self) -> NamespacedName {
        NamespacedName::new(self.namespace(), &*self.name)
    }

    /// The owner that manages it.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }
}

impl<'a> From<Identity<'a>> for Metadata<'a> {
    fn from(Identity { name, namespace, uid }: Identity<'a>) -> Self {
        Self { name, namespace, uid, ..Self::default() }
    }
}

impl From<OwnerReference> for Owner {
    fn from(OwnerReference { kind, name, uid, .. }: OwnerReference) -> Self {
        Self { kind, name, uid }
    }
}

impl From<&Owner> for OwnerReference {
    fn from(owner: &Owner) -> Self {
        let Owner { kind, name, uid } = owner.clone();
        Self { kind, name, uid, controller: true, ..Self::default() }
    }
}

/// An object's `metadata`, without its managed fields or kubectl's copy of the last applied configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ObjectMeta {
    /// Its name.
    pub name: Name,
    /// Empty if none is stated.
    pub namespace: Name,
    /// Tells it from an earlier object of the same name.
    pub uid: Name,
    /// Changes with every write.
    pub resource_version: Name,
    /// Rises with every change to the spec.
    pub generation: i64,
    /// When it was created.
    pub creation_timestamp: Timestamp,
    /// Present once it is being deleted.
    pub deletion_timestamp: Option<Timestamp>,
    /// Its labels.
    pub labels: Labels,
    /// Its annotations.
    pub annotations: Labels,
    /// Its owners.
    pub owner_references: Vec<OwnerReference>,
}

impl ObjectMeta {
    /// Its namespace and name.
    pub fn key(&self) -> NamespacedName {
        NamespacedName::new(&self.namespace, &self.name)
    }

    /// The owner that manages it.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }
}

impl From<Metadata<'_>> for ObjectMeta {
    fn from(metadata: Metadata<'_>) -> Self {
        const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
        Self {
            name: metadata.name.into(),
            namespace: metadata.namespace.into(),
            uid: metadata.uid.into(),
            resource_version: metadata.resource_version.into(),
            generation: metadata.generation,
            creation_timestamp: metadata.creation_timestamp,
            deletion_timestamp: metadata.deletion_timestamp,
            labels: metadata.labels.to_labels(),
            annotations: metadata.annotations.labels_where(|key| key != LAST_APPLIED),
            owner_references: metadata.owner_references,
        }
    }
}

impl<'de> Deserialize<'de> for ObjectMeta {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Metadata::deserialize(input).map(Self::from)
    }
}
