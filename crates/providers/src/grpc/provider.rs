use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use core_types::{
    Cloud, CloudError, CloudProvider, CloudReader, InstanceState, Machine, Name, PodPricing, Refresh, parse_duration,
};
use hashbrown::HashSet;
use prost::Message;
use serde::Deserialize;
use tonic::transport::Identity;

use super::connection::{Connection, Tls};
use super::messages::{AboutNode, Delete, GroupOfNode, NodeRef, PROVIDER_SERVICE, Resize};
use super::pricing::PodPrices;
use super::reading::{Memory, Reading};
use super::tls::Trust;
use crate::error::{ConfigError, read_file};
use crate::roster::{self, Nodes, Roster, lock};

/// How to reach the server: the file that `--cloud-config` names.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Config {
    /// `host:port`.
    pub address: String,
    /// The PEM file of our certificate. Without it the connection is plain text.
    pub cert: Option<PathBuf>,
    /// The PEM file of that certificate's key.
    pub key: Option<PathBuf>,
    /// The PEM file of the only authorities that are trusted.
    pub cacert: Option<PathBuf>,
    /// The deadline of each call, such as `5s`, which is the default.
    pub grpc_timeout: Option<String>,
}

impl Config {
    /// Reads a YAML file.
    pub fn from_file(path: &Path) -> Result<Self, ConfigError> {
        serde_saphyr::from_str(&read_file(path)?).map_err(|error| ConfigError(error.without_snippet().to_string()))
    }

    fn tls(&self) -> Result<Option<Tls>, ConfigError> {
        let paths = [&self.cert, &self.key, &self.cacert];
        match paths.map(|path| path.as_deref().filter(|path| !path.as_os_str().is_empty())) {
            [Some(cert), Some(key), Some(cacert)] => {
                let identity = Identity::from_pem(read_file(cert)?, read_file(key)?);
                Ok(Some(Tls { trust: Trust::from_file(cacert)?, identity: Some(identity) }))
            }
            [Some(_), ..] => Err(ConfigError("cert needs both key and cacert".into())),
            [None, None, None] => Ok(None),
            [None, ..] => {
                tracing::warn!("the provider is reached in plain text: key and cacert have no effect without cert");
                Ok(None)
            }
        }
    }

    fn deadline(&self) -> Result<Duration, ConfigError> {
        match parse_duration(self.grpc_timeout.as_deref().unwrap_or("5s")) {
            Ok(Duration::ZERO) => Err(ConfigError("grpc_timeout must be above 0".into())),
            deadline => deadline.map_err(|error| ConfigError(format!("grpc_timeout: {error}"))),
        }
    }
}

/// A provider that runs as a separate server.
pub struct ExternalGrpc {
    connection: Connection,
    pod_prices: Arc<PodPrices>,
    roster: Roster,
    memory: tokio::sync::Mutex<Memory>,
    /// The groups written to since the last reading began.
    changed: Mutex<HashSet<Name>>,
}

impl ExternalGrpc {
    /// Checks the settings, but does not connect yet. Call this inside a multi-threaded Tokio runtime.
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let connection = Connection::new(&config.address, config.tls()?, PROVIDER_SERVICE, config.deadline()?)?;
        Ok(Self {
            pod_prices: Arc::new(PodPrices::new(connection.clone())),
            connection,
            roster: Roster::default(),
            memory: Default::default(),
            changed: Mutex::default(),
        })
    }

    async fn write(
        &self,
        method: &'static str,
        group: &str,
        request: impl Message + 'static,
    ) -> Result<(), CloudError> {
        let outcome = self.connection.call(method, request).await;
        lock(&self.changed).insert(group.into());
        outcome
    }

    async fn resize(&self, method: &'static str, group: &str, from: u32, to: u32) -> Result<(), CloudError> {
        // Both are within the server's own bounds, which are 32-bit.
        let delta = to.cast_signed() - from.cast_signed();
        if delta == 0 { Ok(()) } else { self.write(method, group, Resize { delta, id: group.into() }).await }
    }

    async fn claims(&self, group: &str, machine: &Machine) -> Result<bool, CloudError> {
        let question = AboutNode { node: Some(machine.into()), ..AboutNode::default() };
        let answer: GroupOfNode = self.connection.call("NodeGroupForNode", question).await?;
        Ok(answer.group.is_some_and(|claimant| claimant.id == group))
    }
}

#[async_trait]
impl CloudReader for ExternalGrpc {
    async fn refresh(&self, request: Refresh<'_>) -> Result<Cloud, CloudError> {
        let mut memory = self.memory.lock().await;
        lock(&self.changed).drain().for_each(|group| memory.mark_changed(&group));
        let reading = Reading { connection: &self.connection, request, nodes: Nodes::new(request.nodes) };
        reading.cloud(&mut memory, &self.roster).await
    }

    fn pod_pricing(&self) -> Option<Arc<dyn PodPricing>> {
        Some(self.pod_prices.clone())
    }
}

/// The server has the last word on each request, but not every server checks what it is asked.
#[async_trait]
impl CloudProvider for ExternalGrpc {
    async fn increase(&self, id: &str, count: u32) -> Result<(), CloudError> {
        let (group, target) = (self.roster.group(id)?, self.connection.target(id).await?);
        self.resize("NodeGroupIncreaseSize", id, target, roster::raised(&group, target, count)?).await
    }

    async fn decrease(&self, id: &str, count: u32) -> Result<(), CloudError> {
        let group = self.roster.group(id)?;
        let (target, instances) = futures::try_join!(self.connection.target(id), self.connection.instances(id))?;
        let running = instances.iter().chain(&group.instances).filter(|it| it.state == InstanceState::Running);
        let running = roster::count(running.map(|instance| &instance.id).collect::<HashSet<_>>());
        self.resize("NodeGroupDecreaseTargetSize", id, target, roster::withdrawn(&group, target, count, running)?).await
    }

    async fn delete(&self, id: &str, machines: &[Machine], force: bool) -> Result<(), CloudError> {
        let group = self.roster.group(id)?;
        for machine in machines {
            if !group.instances.iter().any(|instance| instance.id == *machine.id()) && !self.claims(id, machine).await?
            {
                return Err(roster::foreign(machine, id));
            }
        }
        if !force && group.min > 0 {
            roster::lowered(&group, self.connection.target(id).await?, roster::count(machines), false)?;
        }
        self.roster.forget(id, machines);
        let request = Delete { nodes: machines.iter().map(NodeRef::from).collect(), id: id.into() };
        self.write("NodeGroupDeleteNodes", id, request).await
    }

    async fn shut_down(&self) {
        if let Err(error @ CloudError::Failed(_)) = self.connection.call::<()>("Cleanup", ()).await {
            tracing::warn!(%error, "the provider did not clean up");
        }
    }
}
