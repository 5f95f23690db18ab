use std::fmt::Display;

use core_types::{Kind, Object};
use k8s_objects::{Decoder, Error, Workload};
use serde::Deserialize;

use super::Fault;

/// One Kubernetes object in a file.
#[derive(Clone, Copy, Debug)]
pub struct Manifest<'a> {
    /// Its `apiVersion`, or that of its list; empty if neither has one.
    pub api_version: &'a str,
    /// Its `kind`, or what that of its list implies.
    pub kind: &'a str,
    /// The whole object.
    pub json: &'a [u8],
    /// The line on which it starts.
    pub line: usize,
}

impl Manifest<'_> {
    /// Whether its kind is Kubernetes' own, and not a custom resource such as Longhorn's `Node` or Volcano's `Job`.
    pub fn is_built_in(&self) -> bool {
        self.api_version.split_once('/').is_none_or(|(group, _)| !group.contains('.') || group.ends_with(".k8s.io"))
    }

    /// The object as the model holds it, if node scaling reads its kind.
    pub fn object(&self, decoder: &Decoder) -> Result<Option<Object>, Error> {
        Kind::from_name(self.kind).filter(|_| self.is_built_in()).map(|kind| decoder.json(kind, self.json)).transpose()
    }

    /// The pods that it would give rise to, if its kind has any.
    pub fn workload(&self) -> Result<Option<Workload>, Error> {
        let runs_pods = self.is_built_in() && Workload::KINDS.contains(&self.kind);
        runs_pods.then(|| Workload::from_json(self.kind, self.json)).transpose()
    }

    pub(super) fn fault(&self, cause: impl Display) -> Fault {
        #[derive(Deserialize)]
        struct Named {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        struct Metadata {
            name: String,
        }
        match serde_json::from_slice(self.json) {
            Ok(Named { metadata }) => Fault::at(self.line, format!("{} {:?}: {cause}", self.kind, metadata.name)),
            Err(_) => Fault::at(self.line, format!("{}: {cause}", self.kind)),
        }
    }
}
