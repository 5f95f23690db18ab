//! EC2 Auto Scaling groups, named or found by their tags.

mod autoscaling;
mod catalog;
mod client;
mod ledger;
mod overrides;
mod reading;
mod resizing;
mod settings;
mod template;
mod type_names;

use std::sync::Mutex;

use async_trait::async_trait;
pub use aws_config::SdkConfig;
use core_types::{Cloud, CloudError, CloudProvider, CloudReader, Machine, Refresh};
use prometheus::HistogramVec;

use self::client::Client;
pub use self::client::default_chain;
use self::ledger::Ledger;
pub use self::overrides::ServiceOverrides;
use self::reading::Memory;
pub use self::settings::{NamedGroup, Settings, TagFilter};
use crate::ConfigError;
use crate::roster::Roster;

/// The provider.
pub struct Aws {
    client: Client,
    settings: Settings,
    roster: Roster,
    memory: tokio::sync::Mutex<Memory>,
    ledger: Mutex<Ledger>,
}

impl Aws {
    /// Checks the settings, but calls nothing yet. `access` usually comes from [`default_chain`].
    pub fn new(settings: Settings, access: &SdkConfig) -> Result<Self, ConfigError> {
        Ok(Self {
            client: Client::new(access, &settings.overrides)?,
            settings,
            roster: Roster::default(),
            memory: Default::default(),
            ledger: Mutex::default(),
        })
    }

    /// The histogram `cluster_autoscaler_aws_request_duration_seconds`, to register wherever metrics are served.
    pub fn request_durations(&self) -> HistogramVec {
        self.client.durations.clone()
    }
}

#[async_trait]
impl CloudReader for Aws {
    async fn refresh(&self, request: Refresh<'_>) -> Result<Cloud, CloudError> {
        self.read(&mut *self.memory.lock().await, request).await
    }
}

#[async_trait]
impl CloudProvider for Aws {
    async fn increase(&self, id: &str, count: u32) -> Result<(), CloudError> {
        self.open(id).await?.increase(count).await
    }

    async fn decrease(&self, id: &str, count: u32) -> Result<(), CloudError> {
        self.open(id).await?.withdraw(count, false).await
    }

    async fn delete(&self, id: &str, machines: &[Machine], force: bool) -> Result<(), CloudError> {
        self.open(id).await?.delete(machines, force).await
    }
}
