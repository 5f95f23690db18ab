//! Cluster API: MachineDeployments, MachineSets and MachinePools, in any version that the management cluster serves.

mod filter;
mod infrastructure;
mod objects;
mod reading;
mod resizing;
mod store;
mod template;

use std::sync::Mutex;

use async_trait::async_trait;
use core_types::{Cloud, CloudError, CloudProvider, CloudReader, Machine, Name, NodeGroup, Refresh};
use hashbrown::HashSet;
use kube_edge::Client;

pub use self::filter::Filter;
use self::infrastructure::Infrastructure;
use self::objects::{Api, OPAQUE_POOL};
use self::reading::{Reading, Unseen};
use self::store::Watches;
use crate::StartError;
use crate::roster::{Nodes, Roster, lock};

const GPU_LABEL: &str = "cluster-api/accelerator";

/// Which objects are node groups.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Alternatives. With none, every object with size annotations is one.
    pub filters: Vec<Filter>,
    /// The API group, which is also the prefix of annotations.
    pub group: String,
    /// The API version, in place of the one that the server prefers.
    pub version: Option<String>,
    /// The architecture of new nodes, where nothing else tells it.
    pub default_arch: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self { filters: Vec::new(), group: "cluster.x-k8s.io".into(), version: None, default_arch: "amd64".into() }
    }
}

/// The provider. Readings come from watches, and every change is decided on objects that are read afresh.
pub struct ClusterApi {
    api: Api,
    settings: Settings,
    watches: Watches,
    infrastructure: tokio::sync::Mutex<Infrastructure>,
    roster: Roster,
    unseen: Mutex<Unseen>,
    /// The pools of which the log has said that they cannot shrink.
    reported: Mutex<HashSet<Name>>,
}

impl ClusterApi {
    /// Starts to watch the management cluster, until this is dropped.
    pub async fn connect(management: Client, settings: Settings) -> Result<Self, StartError> {
        let api = Api::discover(management, &settings).await?;
        Ok(Self {
            watches: Watches::start(&api, &filter::namespaces(&settings.filters)),
            api,
            settings,
            infrastructure: Default::default(),
            roster: Roster::default(),
            unseen: Mutex::default(),
            reported: Mutex::default(),
        })
    }

    /// Unlike other holds, this one never passes.
    fn report_opaque_pools(&self, groups: &[NodeGroup]) {
        let mut reported = lock(&self.reported);
        for NodeGroup { id, .. } in groups.iter().filter(|group| group.hold.as_deref() == Some(OPAQUE_POOL)) {
            if reported.insert(id.clone()) {
                tracing::warn!(group = %id, "{OPAQUE_POOL}, so it will grow but not shrink");
            }
        }
    }
}

#[async_trait]
impl CloudReader for ClusterApi {
    async fn refresh(&self, request: Refresh<'_>) -> Result<Cloud, CloudError> {
        let mut infrastructure = self.infrastructure.lock().await;
        let inventory = self.watches.inventory().await?;
        let managed = inventory.scalables.iter().map(|it| &**it).filter(|scalable| self.settings.manages(scalable));
        infrastructure.fetch(&self.api.client, managed.collect(), &self.settings.filters, request.now).await;

        let mut unseen = lock(&self.unseen);
        unseen.drop_seen(&inventory);
        let reading = Reading::new(&self.settings, &inventory, &infrastructure, &unseen, request);
        let mut cloud = Cloud { read_at: request.now, gpu_label: GPU_LABEL.into(), ..Cloud::default() };
        for scalable in &inventory.scalables {
            if self.settings.manages(scalable) {
                reading.add_group(scalable, &mut cloud);
            } else {
                self.roster.dismiss(&scalable.id);
            }
        }
        self.roster.complete(&mut cloud.groups, &Nodes::new(request.nodes), request.now);
        self.report_opaque_pools(&cloud.groups);
        Ok(cloud)
    }
}

#[async_trait]
impl CloudProvider for ClusterApi {
    async fn increase(&self, group: &str, count: u32) -> Result<(), CloudError> {
        self.resize(group, resizing::Request::Increase(count)).await
    }

    async fn decrease(&self, group: &str, count: u32) -> Result<(), CloudError> {
        self.resize(group, resizing::Request::Withdraw(count)).await
    }

    async fn delete(&self, group: &str, machines: &[Machine], force: bool) -> Result<(), CloudError> {
        self.resize(group, resizing::Request::Delete { machines, force }).await
    }
}
