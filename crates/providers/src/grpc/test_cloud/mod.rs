//! A cloud and an expander behind real gRPC, on loopback, for tests. The test plays the machines.
//!
//! ```
//! use core_types::{GIB, Node, Resources};
//! use providers::grpc::test_cloud::{Group, TestCloud};
//!
//! # #[tokio::main] async fn main() -> std::io::Result<()> {
//! let size = Resources::new(4000, 16 * GIB).with_pods(110);
//! let cloud = TestCloud::start([Group::new("workers", 0, 10, Node::new("template", size))]).await?;
//! // Write `cloud.config_file()` to the file that `--cloud-config` names. Then, as the kubelets:
//! for node in cloud.boot() {
//!     println!("register {}", node.name);
//! }
//! # Ok(()) }
//! ```

mod service;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use core_types::{GroupOptions, Name, Node, Pod};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Certificate, Identity, Server, ServerTlsConfig};

use super::Config;
use crate::roster::{count, lock};

/// The label whose value is a node's group.
pub const GROUP_LABEL: &str = "test-cloud/group";
/// The label of GPU nodes.
pub const GPU_LABEL: &str = "test-cloud/accelerator";

/// A group, which the test may change at any time.
#[derive(Clone, Debug, Default)]
pub struct Group {
    /// Its id.
    pub id: Name,
    /// The smallest target.
    pub min: u32,
    /// The largest target.
    pub max: u32,
    /// What its nodes are like.
    pub template: Node,
    /// Its own options.
    pub options: Option<GroupOptions>,
    /// The hourly price of a node.
    pub price: Option<f64>,
    /// What is wrong with it.
    pub fault: Option<Fault>,
    /// The names of the nodes of the machines that run.
    pub running: Vec<Name>,
    /// Those of the machines that were asked for and have not booted.
    pub starting: Vec<Name>,
    /// How many machines it has ever had, which numbers the next.
    pub made: u32,
}

impl Group {
    /// An empty group.
    pub fn new(id: &str, min: u32, max: u32, mut template: Node) -> Self {
        template.labels.set(GROUP_LABEL, id);
        Self { id: id.into(), min, max, template, ..Self::default() }
    }

    /// The same, with so many more machines running. Their nodes are `<id>-0`, `<id>-1` and so on.
    pub fn with_running(mut self, machines: u32) -> Self {
        self.request(machines);
        self.running.append(&mut self.starting);
        self
    }

    /// How many machines it should have.
    pub fn target(&self) -> u32 {
        count(self.running.iter().chain(&self.starting))
    }

    fn request(&mut self, machines: u32) {
        self.starting.extend((self.made..self.made + machines).map(|serial| format!("{}-{serial}", self.id).into()));
        self.made += machines;
    }

    fn node(&self, name: &Name) -> Node {
        Node { provider_id: provider_id(name).into(), ..self.template.renamed(name) }
    }
}

fn provider_id(node: &str) -> String {
    format!("test://{node}")
}

/// A way in which a group misbehaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Every call about it fails.
    Unreadable,
    /// No call about it is answered.
    Hangs,
    /// Resizes and deletions fail.
    RefusesChanges,
    /// New machines report that there is no capacity.
    OutOfStock,
    /// New machines never boot, and report nothing.
    NeverBoots,
    /// It lists no more than so many machines.
    ListsOnly(usize),
    /// It is missing from the list of groups.
    Unlisted,
}

/// Which field numbers the server reads and writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WireFormat {
    /// Those of releases up to 1.34.1.
    Old,
    /// Those of releases from 1.35.
    #[default]
    New,
}

/// An option that the expander was offered.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    /// The group's id.
    pub group: Name,
    /// How many nodes it takes.
    pub node_count: i32,
    /// What they would be like.
    pub template: Node,
    /// The pods that they would hold.
    pub pods: Vec<Pod>,
}

/// Everything that the server knows and has been asked.
#[derive(Debug, Default)]
pub struct State {
    /// The groups, by id.
    pub groups: BTreeMap<Name, Group>,
    /// Which field numbers it uses.
    pub wire_format: WireFormat,
    /// The hourly price of a pod's core, if pods have prices.
    pub core_price: Option<f64>,
    /// The groups that the expander answers with.
    pub best_groups: Vec<Name>,
    /// What the expander was last offered.
    pub offers: Vec<Offer>,
    /// Each increase and decrease that was carried out.
    pub resizes: Vec<(Name, i32)>,
    /// The node names of the deleted machines.
    pub deleted: Vec<Name>,
    /// How often each method has been called.
    pub calls: BTreeMap<String, usize>,
}

/// PEM text for the server's side of TLS.
#[derive(Clone, Copy, Debug)]
pub struct ServerTls<'a> {
    /// Its certificate.
    pub cert: &'a str,
    /// That certificate's key.
    pub key: &'a str,
    /// The authority that clients must have a certificate from, if any.
    pub client_ca: Option<&'a str>,
}

/// The server, which stops when this is dropped. It checks no request, so that tests see what a client really asks.
pub struct TestCloud {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    _stop: oneshot::Sender<()>,
}

impl TestCloud {
    /// Serves these groups in plain text.
    pub async fn start(groups: impl IntoIterator<Item = Group>) -> io::Result<Self> {
        Self::serve(groups, Server::builder()).await
    }

    /// Serves these groups over TLS, which the expander requires.
    pub async fn start_with_tls(groups: impl IntoIterator<Item = Group>, tls: ServerTls<'_>) -> io::Result<Self> {
        let config = ServerTlsConfig::new().identity(Identity::from_pem(tls.cert, tls.key));
        let config = tls.client_ca.map(Certificate::from_pem).into_iter().fold(config, ServerTlsConfig::client_ca_root);
        Self::serve(groups, Server::builder().tls_config(config).map_err(io::Error::other)?).await
    }

    async fn serve(groups: impl IntoIterator<Item = Group>, server: Server) -> io::Result<Self> {
        let groups = groups.into_iter().map(|group| (group.id.clone(), group)).collect();
        let state = Arc::new(Mutex::new(State { groups, ..State::default() }));
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, (stop, stopped)) = (listener.local_addr()?, oneshot::channel());
        let shared = state.clone();
        let service = tower::service_fn(move |request| service::answer(shared.clone(), request));
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        tokio::spawn(server.serve_with_incoming_shutdown(service, incoming, async { drop(stopped.await) }));
        Ok(Self { address, state, _stop: stop })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The settings of a client in plain text.
    pub fn config(&self) -> Config {
        // Generous, so that a loaded machine does not fail calls.
        Config { address: self.address.to_string(), grpc_timeout: Some("30s".into()), ..Config::default() }
    }

    /// The same, as the text of the file that `--cloud-config` names.
    pub fn config_file(&self) -> String {
        format!("address: {}\ngrpc_timeout: 30s\n", self.address)
    }

    /// Reads or changes the state. Calls wait while it is held.
    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Changes a group, if there is one with this id.
    pub fn edit(&self, group: &str, edit: impl FnOnce(&mut Group)) {
        self.state().groups.get_mut(group).map(edit);
    }

    /// The nodes of the machines that run.
    pub fn nodes(&self) -> Vec<Node> {
        self.state().groups.values().flat_map(|group| group.running.iter().map(|name| group.node(name))).collect()
    }

    /// Boots the machines that have been asked for, and returns their nodes.
    pub fn boot(&self) -> Vec<Node> {
        let mut nodes = Vec::new();
        for group in self.state().groups.values_mut() {
            if !matches!(group.fault, Some(Fault::OutOfStock | Fault::NeverBoots)) {
                nodes.extend(group.starting.iter().map(|name| group.node(name)));
                group.running.append(&mut group.starting);
            }
        }
        nodes
    }
}
