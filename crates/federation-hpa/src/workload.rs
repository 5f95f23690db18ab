//! The workload in a member.

use core_types::Name;
use serde::Deserialize;

/// What federation reads of a Deployment, a StatefulSet or any other kind that an HPA can scale.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Wire")]
pub struct Workload {
    /// Gives away two members that are one cluster.
    pub uid: Name,
    /// `spec.replicas`, or else `status.replicas`, if the kind has either.
    pub replicas: Option<u32>,
    /// `status.readyReplicas`, or else `status.availableReplicas`. Kubernetes' own kinds leave out a zero.
    pub ready: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Identity,
    spec: Counts,
    status: Counts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Identity {
    uid: Name,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    replicas: Option<u32>,
    ready_replicas: Option<u32>,
    available_replicas: Option<u32>,
}

impl From<Wire> for Workload {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let ready = status.ready_replicas.or(status.available_replicas);
        Self { uid: metadata.uid, replicas: spec.replicas.or(status.replicas), ready }
    }
}
