//! What `plan` and `explain` share: where the cluster and its groups come from.

use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, ensure};
use clap::Args;
use controllers::nodes::{Config, read_cluster};
use core_types::{Cloud, CloudReader, Kind, Refresh, Timestamp};
use inspect::{Gaps, Outlook};
use k8s_objects::Decoder;
use planner::{Plugins, Settings};

use super::nodes::OtherDaemonFlags;
use crate::{
    Autoscaler,
    exit::{self, BadInput},
    flags::{self, Deciding, Flags, Providers},
};

#[derive(Args)]
pub(super) struct Sources {
    /// Read this file or folder of `kubectl get -o yaml|json` output in place of a live cluster; - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    pub(super) files: Vec<PathBuf>,
    /// Take node groups from this file, in place of inferring them
    #[arg(long, value_name = "FILE", conflicts_with = "cloud-provider")]
    groups: Option<PathBuf>,
    /// Suppose that the manifests in this file or folder were deployed too
    #[arg(long, value_name = "PATH")]
    add: Vec<PathBuf>,
    /// Repeat the decision that the daemon's /snapshotz recorded in this file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["files", "groups", "add", "cloud-provider"])]
    replay: Option<PathBuf>,
    /// The namespace of the autoscaler's ConfigMaps
    #[arg(long, default_value_t = Config::default().namespace)]
    namespace: String,
    #[command(flatten)]
    cluster: Flags<flags::Cluster>,
    #[command(flatten)]
    providers: Flags<Providers>,
    #[command(flatten)]
    deciding: Flags<Deciding>,
    #[command(flatten)]
    _rest: OtherDaemonFlags,
}

impl Sources {
    /// Reads everything and decides once, changing nothing.
    pub(super) fn decide(&self, autoscaler: &Autoscaler) -> anyhow::Result<Outlook> {
        let settings = autoscaler.settings(&self.deciding.0)?;
        if let Some(path) = &self.replay {
            return self.replay(path, &settings, autoscaler);
        }
        let settings = Settings { ignore_waits: true, ..settings };
        exit::block_on(async {
            let provider = match self.providers.0.name.as_str() {
                "" => None,
                _ => Some(autoscaler.provider(&self.providers.0, &(&self.cluster.0).into()).await?),
            };
            let provider = provider.as_deref().map(|provider| provider as &dyn CloudReader);
            let plugins = Plugins { pod_pricing: provider.and_then(CloudReader::pod_pricing), ..Plugins::default() };
            let planner = autoscaler.planner(&self.deciding.0, settings, plugins)?;

            let (mut cluster, mut gaps) = self.read_cluster(planner.settings()).await?;
            let now = Timestamp::from(SystemTime::now());
            let nodes: Vec<_> = cluster.nodes().cloned().collect();
            let request = Refresh { now, nodes: &nodes, defaults: &planner.settings().groups };
            let cloud = self.read_groups(provider, request, &mut gaps).await?;
            gaps.assumptions.extend(inspect::add_manifests(&self.add, &mut cluster).context(BadInput::new("--add"))?);
            Ok(Outlook::decide(planner, cluster, &cloud, now, gaps))
        })
    }

    fn replay(&self, path: &Path, settings: &Settings, autoscaler: &Autoscaler) -> anyhow::Result<Outlook> {
        ensure!(
            self.files.is_empty() && *settings == autoscaler.settings(&Deciding::default())?,
            BadInput::new(
                "--replay uses the recorded cluster and settings: leave out files, and flags that change decisions"
            )
        );
        let recording = inspect::read_json(path).context(BadInput::new("--replay"))?;
        Ok(autoscaler.replay(recording).context(BadInput::new(format!("--replay={}", path.display())))?.into())
    }

    async fn read_cluster(&self, settings: &Settings) -> anyhow::Result<(planner::Cluster, Gaps)> {
        if self.files.is_empty() {
            let client = self.cluster.0.connect().await?;
            let (mut cluster, forbidden) =
                read_cluster(&client, &self.namespace, settings).await.context("cannot read the cluster")?;
            for (_, error) in &forbidden {
                tracing::warn!(%error, "going on without a kind that may not be listed");
            }
            let gaps = inspect::fill_gaps(&mut cluster, &forbidden.iter().map(|(kind, _)| *kind).collect());
            return Ok((cluster, gaps));
        }
        let (mut cluster, decoder) =
            (planner::Cluster::new(settings), Decoder::keeping_annotations(&settings.pods.annotations));
        let gaps = inspect::read_dump(&self.files, &decoder, &self.namespace, &mut cluster, |_| Ok(()));
        Ok((cluster, gaps.map_err(BadInput::new)?))
    }

    async fn read_groups(
        &self,
        provider: Option<&dyn CloudReader>,
        request: Refresh<'_>,
        gaps: &mut Gaps,
    ) -> anyhow::Result<Cloud> {
        if let Some(provider) = provider {
            return provider.refresh(request).await.context("cannot read the node groups");
        }
        let cloud = if let Some(path) = &self.groups {
            inspect::read_groups(path, request.nodes, request.defaults).context(BadInput::new("--groups"))?
        } else {
            ensure!(
                !gaps.lacking.contains(&Kind::Node),
                BadInput::new("the input has no Node to infer groups from: include nodes, or pass --groups")
            );
            let inferred = inspect::infer_groups(request.nodes, request.defaults);
            gaps.assumptions.splice(..0, inferred.assumptions);
            inferred.cloud
        };
        Ok(Cloud { read_at: request.now, ..cloud })
    }
}
