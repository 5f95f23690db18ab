//! Writes to the federated objects.
//!
//! A finalizer holds a deleted object until its HPAs are gone. `--cascade=orphan` shows only as a second finalizer,
//! which the garbage collector takes off at once, perhaps while no controller runs. So each object owns a *witness*:
//! the collector frees it before it takes that finalizer off, and a witness without an owner says "orphan" for good.

use std::sync::Arc;
use std::time::Duration;

use core_types::NamespacedName;
use federation_hpa::{FederatedHpa, Metadata, Status};
use kube_edge::{ApiError, Client, Resource, Target};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::driver::{Message, Shared};
use super::{CONCURRENT_WRITES, events};

pub(super) const FEDERATED: Resource =
    Resource::new("autoscaler.internal", "v1alpha1", "federatedhorizontalpodautoscalers");
const WITNESSES: Resource = Resource::new("apps", "v1", "controllerrevisions");
const FINALIZER: &str = "autoscaler.internal/member-hpas";
/// How long the watch gets to show a write, and the pause after one that failed.
const RETRY_AFTER: Duration = Duration::from_secs(5);

pub(super) fn has_finalizer(federated: &FederatedHpa) -> bool {
    federated.metadata.finalizers.iter().any(|finalizer| finalizer == FINALIZER)
}

pub(super) enum Job {
    AddFinalizer,
    Store(Status),
    /// Lets a deleted object go if its HPAs are to stay, and otherwise reports [`Message::Cascade`].
    JudgeDeletion,
    Release,
}

#[derive(Clone)]
pub(super) struct Hub {
    client: Client,
    writers: Arc<Semaphore>,
    shared: Arc<Shared>,
}

impl Hub {
    pub(super) fn new(client: Client, shared: &Arc<Shared>) -> Self {
        Self { client, writers: Arc::new(Semaphore::new(CONCURRENT_WRITES)), shared: shared.clone() }
    }

    /// Does a job in the background, on this very version of the object, and later reports [`Message::Retry`].
    pub(super) fn start(&self, key: &NamespacedName, federated: &Arc<FederatedHpa>, job: Job) {
        let (hub, key, federated) = (self.clone(), key.clone(), federated.clone());
        tokio::spawn(async move {
            let turn = hub.writers.acquire().await;
            let done = hub.perform(&key, &federated, job).await;
            drop(turn);
            hub.shared.metrics.count_write("", &done);
            if let Some(error) = done.err().filter(|error| !error.is_conflict() && !error.is_not_found()) {
                hub.shared.events.hub_failed(events::about(&federated), &error);
            }
            let retry = Message::Retry(key, federated.metadata.resource_version.clone());
            drop(federated);
            sleep(RETRY_AFTER).await;
            hub.shared.tell(retry).await;
        });
    }

    async fn perform(&self, key: &NamespacedName, federated: &FederatedHpa, job: Job) -> Result<(), ApiError> {
        let metadata = &federated.metadata;
        match job {
            Job::AddFinalizer => self.set_finalizer(metadata, true).await,
            Job::Store(status) => {
                // No HPA is made before the first status.
                if federated.status.observed_generation == 0 {
                    self.create_witness(metadata).await?;
                }
                self.store(metadata, &status).await?;
                self.shared.events.status_stored(federated, &status);
                Ok(())
            }
            Job::JudgeDeletion if !self.is_orphaning(metadata).await? => {
                self.shared.tell(Message::Cascade(key.clone(), metadata.resource_version.clone())).await;
                Ok(())
            }
            Job::JudgeDeletion | Job::Release => {
                self.set_finalizer(metadata, false).await?;
                self.client.delete(&witness(metadata), None).await
            }
        }
    }

    async fn set_finalizer(&self, metadata: &Metadata, present: bool) -> Result<(), ApiError> {
        let others = metadata.finalizers.iter().map(|finalizer| finalizer.as_str()).filter(|&name| name != FINALIZER);
        let finalizers: Vec<_> = others.chain(present.then_some(FINALIZER)).collect();
        let patch = json!({"metadata": {"resourceVersion": metadata.resource_version, "finalizers": finalizers}});
        self.client.merge_patch::<IgnoredAny>(&object(metadata), &patch).await.map(drop)
    }

    async fn store(&self, metadata: &Metadata, status: &Status) -> Result<(), ApiError> {
        let body = json!({
            "apiVersion": FederatedHpa::API_VERSION,
            "kind": FederatedHpa::KIND,
            "metadata": {"name": metadata.name, "resourceVersion": metadata.resource_version},
            "status": status,
        });
        self.client.update::<IgnoredAny>(&object(metadata).subresource("status"), &body).await.map(drop)
    }

    async fn create_witness(&self, metadata: &Metadata) -> Result<(), ApiError> {
        let Metadata { name, uid, .. } = metadata;
        let owner =
            json!({"apiVersion": FederatedHpa::API_VERSION, "kind": FederatedHpa::KIND, "name": name, "uid": uid});
        let witness = json!({
            "apiVersion": "apps/v1",
            "kind": "ControllerRevision",
            "metadata": {"name": witness_name(metadata), "ownerReferences": [owner]},
            "revision": 1,
            "data": {},
        });
        match self.client.create::<IgnoredAny>(&WITNESSES.namespace(&metadata.namespace), &witness).await {
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }

    async fn is_orphaning(&self, metadata: &Metadata) -> Result<bool, ApiError> {
        if metadata.finalizers.iter().any(|finalizer| finalizer == "orphan") {
            return Ok(true);
        }
        let witness: Option<Value> = self.client.find(&witness(metadata)).await?;
        Ok(witness.is_some_and(|witness| witness["metadata"]["ownerReferences"][0].is_null()))
    }
}

fn object(metadata: &Metadata) -> Target {
    FEDERATED.namespace(&metadata.namespace).named(&metadata.name)
}

fn witness(metadata: &Metadata) -> Target {
    WITNESSES.namespace(&metadata.namespace).named(&witness_name(metadata))
}

fn witness_name(metadata: &Metadata) -> String {
    format!("fedhpa-{}", metadata.uid)
}
