//! The Lease through which the webhook tells the updater that replacements will be sized.

use core_types::Timestamp;
use k8s_objects::{ObjectMeta, record};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff;
use kube_edge::{ApiError, Client, Resource, Target};
use serde_json::json;

use super::StatusLease;

record! {
    struct Lease {
        metadata: ObjectMeta,
        spec: LeaseSpec,
    }

    struct LeaseSpec {
        renew_time: Timestamp,
    }
}

impl StatusLease {
    pub(super) async fn renew(&self, client: &Client) -> Result<(), ApiError> {
        let spec = json!({"holderIdentity": self.name, "leaseDurationSeconds": 60, "renewTime": MicroTime(jiff::Timestamp::now())});
        let renewed =
            client.modify_or_create(&self.leases(), &self.name, |lease| lease["spec"] = spec.clone()).await.map(drop);
        // Another replica has just done it.
        renewed.or_else(|error| if error.is_conflict() { Ok(()) } else { Err(error) })
    }

    pub(super) async fn last_renewal(&self, client: &Client) -> Result<Timestamp, ApiError> {
        let lease: Lease = client.get(&self.leases().named(&self.name)).await?;
        Ok(lease.spec.renew_time.max(lease.metadata.creation_timestamp))
    }

    fn leases(&self) -> Target {
        Resource::LEASES.namespace(&self.namespace)
    }
}
