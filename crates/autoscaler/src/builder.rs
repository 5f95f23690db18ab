//! The builder through which the program, or an embedder, puts an autoscaler together.

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::Context;
use core_types::CloudProvider;
use futures::{FutureExt, future::LocalBoxFuture};
use planner::{Planner, Plugins, Processors, Recording, Replay, ReplayError, Settings};

use crate::{
    exit::BadInput,
    flags::{Api, Deciding, Providers},
};

/// The whole program, with every flag and subcommand, and whatever an embedder adds to it.
#[derive(Default)]
#[must_use]
pub struct Autoscaler {
    plugins: Vec<Edit<Plugins>>,
    settings: Vec<Edit<Settings>>,
    providers: BTreeMap<String, Connect>,
    pub(crate) priority_processor: Option<std::sync::Arc<dyn vpa_priority::PriorityProcessor>>,
    pub(crate) federation_allocator: Option<Box<dyn federation_hpa::Allocator>>,
}

type Edit<T> = Box<dyn Fn(&mut T)>;
type Connect = Box<dyn Fn(ProviderFlags) -> LocalBoxFuture<'static, anyhow::Result<Arc<dyn CloudProvider>>>>;

/// What the command line says to a custom provider, which gives it meaning.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProviderFlags {
    /// `--cloud-config`
    pub config: Option<PathBuf>,
    /// Each `--nodes`
    pub nodes: Vec<String>,
    /// Each `--node-group-auto-discovery`
    pub discovery: Vec<String>,
    /// `--kubeconfig`
    pub kubeconfig: Option<PathBuf>,
}

impl Autoscaler {
    /// The autoscaler as it ships.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds processors and expanders to the daemon, `plan`, `explain` and `simulate`.
    ///
    /// `add` runs once for each planner, and a simulation may make several.
    pub fn plugins(mut self, add: impl Fn(&mut Plugins) + 'static) -> Self {
        self.plugins.push(Box::new(add));
        self
    }

    /// Changes the planner's settings after the flags have set them: to keep the pod annotations that a custom
    /// processor reads, for example.
    pub fn configure(mut self, change: impl Fn(&mut Settings) + 'static) -> Self {
        self.settings.push(Box::new(change));
        self
    }

    /// Offers a provider as `--cloud-provider=name`, hiding a built-in one of that name.
    ///
    /// `connect` runs inside a Tokio runtime. Its error counts as bad configuration.
    pub fn cloud_provider<P, F>(mut self, name: &str, connect: impl Fn(ProviderFlags) -> F + 'static) -> Self
    where
        P: CloudProvider + 'static,
        F: Future<Output = anyhow::Result<P>> + 'static,
    {
        let shared = |provider: P| Arc::new(provider) as Arc<dyn CloudProvider>;
        let connect = move |flags| connect(flags).map(move |made| made.map(shared)).boxed_local();
        self.providers.insert(name.into(), Box::new(connect));
        self
    }

    /// Ranks pods for vertical updates, in place of `DefaultPriorityProcessor`.
    pub fn priority_processor(mut self, processor: impl vpa_priority::PriorityProcessor + 'static) -> Self {
        self.priority_processor = Some(std::sync::Arc::new(processor));
        self
    }

    /// Shares the bounds of every federated HPA whose spec names no allocator, in place of `Demand`.
    pub fn federation_allocator(mut self, allocator: impl federation_hpa::Allocator + 'static) -> Self {
        self.federation_allocator = Some(Box::new(allocator));
        self
    }

    /// Reads the process's command line and does what it says.
    pub fn run(self) -> ExitCode {
        // rustls panics if an embedder's dependencies bring a second provider and none is chosen. Their choice stands.
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is the provider that kube uses")]
        rustls::crypto::ring::default_provider().install_default().ok();
        crate::commands::run(self, std::env::args_os())
    }

    /// The settings that the flags, their files and the embedder give.
    pub(crate) fn settings(&self, deciding: &Deciding) -> anyhow::Result<Settings> {
        let mut settings = deciding.load()?;
        self.settings.iter().for_each(|change| change(&mut settings));
        Ok(settings)
    }

    /// A new planner, with the embedder's parts added to `plugins`. The `grpc` expander needs a Tokio runtime.
    pub(crate) fn planner(
        &self,
        deciding: &Deciding,
        settings: Settings,
        mut plugins: Plugins,
    ) -> anyhow::Result<Planner> {
        self.plugins.iter().for_each(|add| add(&mut plugins));
        if settings.scale_up.expanders.iter().any(|name| *name == "grpc") {
            plugins.expanders.push(Box::new(deciding.grpc_expander()?));
        }
        let processors = Processors::new(&settings, plugins).context(BadInput::new("--expander"))?;
        Ok(Planner::new(settings, processors))
    }

    /// Makes a recorded decision again, with the embedder's processors.
    pub(crate) fn replay(&self, recording: Recording) -> Result<Replay, ReplayError> {
        let mut plugins = Plugins::default();
        self.plugins.iter().for_each(|add| add(&mut plugins));
        recording.replay(plugins)
    }

    /// The provider that `--cloud-provider` names, custom or built in.
    pub(crate) async fn provider(&self, flags: &Providers, api: &Api) -> anyhow::Result<Arc<dyn CloudProvider>> {
        let Some(connect) = self.providers.get(&flags.name) else {
            return flags.connect(api, self.providers.keys().map(String::as_str)).await;
        };
        let given = ProviderFlags {
            config: flags.config.clone(),
            nodes: flags.groups.clone(),
            discovery: flags.discovery.clone(),
            kubeconfig: api.kubeconfig.clone(),
        };
        connect(given).await.context(BadInput::new(format!("--cloud-provider={}", flags.name)))
    }
}
