//! Which provider manages the node groups, and how to reach it.

#![cfg_attr(
    not(all(feature = "aws", feature = "cluster-api", feature = "kwok")),
    allow(unused, reason = "each provider uses only some of the shared parts")
)]

use std::{path::PathBuf, str::FromStr, sync::Arc};

use anyhow::Context;
use core_types::CloudProvider;
use itertools::Itertools;
use providers::{ConfigError, StartError};

use super::{Api, Binder, FlagSet};
use crate::exit::BadInput;

/// Each provider, and whether this build has it.
const NAMES: [(&str, bool); 4] = [
    ("aws", cfg!(feature = "aws")),
    ("clusterapi", cfg!(feature = "cluster-api")),
    ("externalgrpc", true),
    ("kwok", cfg!(feature = "kwok")),
];

/// The flags of every provider.
#[derive(Clone, Debug, Default)]
pub(crate) struct Providers {
    pub(crate) name: String,
    pub(crate) config: Option<PathBuf>,
    pub(crate) groups: Vec<String>,
    pub(crate) discovery: Vec<String>,
    config_is_authoritative: bool,
    sizes_from_names: bool,
}

impl FlagSet for Providers {
    fn bind(&mut self, flags: &mut Binder) {
        flags.heading("Cloud provider");
        flags.one(
            "cloud-provider",
            &mut self.name,
            "Who manages the node groups: aws, clusterapi, externalgrpc or kwok",
        );
        flags.one("cloud-config", &mut self.config, "The provider's settings; for clusterapi, a kubeconfig");
        flags.each("nodes", &mut self.groups, "An AWS group to manage, as min:max:name");
        flags.each(
            "node-group-auto-discovery",
            &mut self.discovery,
            "Groups to manage, as asg:tag=key,key=value or clusterapi:key=value,key=value",
        );
        flags.one(
            "clusterapi-cloud-config-authoritative",
            &mut self.config_is_authoritative,
            "Without --cloud-config, reach the management cluster from inside it and not through --kubeconfig",
        );
        flags.one(
            "aws-use-static-instance-list",
            &mut self.sizes_from_names,
            "Ask EC2 only about the instance types whose names do not tell their size",
        );
        flags.no_effect::<bool>("bulk-mig-instances-listing-enabled regional");
        flags.no_effect::<String>(
            "cluster-name user-agent cloud-provider-gce-l7lb-src-cidrs cloud-provider-gce-lb-src-cidrs",
        );
        flags.no_effect::<i64>("gce-concurrent-refreshes");
        flags.no_effect::<std::time::Duration>("gce-mig-instances-min-refresh-wait-time");
    }
}

impl Providers {
    /// Checks the settings and makes the provider. Nothing in the cloud changes. `custom` names those of an embedder.
    pub(crate) async fn connect(
        &self,
        api: &Api,
        custom: impl Iterator<Item = &str>,
    ) -> anyhow::Result<Arc<dyn CloudProvider>> {
        Ok(match self.name.as_str() {
            #[cfg(feature = "aws")]
            "aws" => Arc::new(self.aws().await?),
            #[cfg(feature = "cluster-api")]
            "clusterapi" => Arc::new(self.cluster_api(api).await?),
            "externalgrpc" => Arc::new(self.external_grpc()?),
            #[cfg(feature = "kwok")]
            "kwok" => Arc::new(self.kwok(api).await?),
            other => {
                let built_in = NAMES.iter().filter(|(_, built)| *built).map(|(name, _)| *name);
                let names = built_in.chain(custom).sorted().dedup().join(", ");
                anyhow::bail!(BadInput::new(match other {
                    "" => format!("--cloud-provider is required: one of {names}. --help lists the other commands"),
                    _ => format!("--cloud-provider={other}: expected {names}"),
                }));
            }
        })
    }

    #[cfg(feature = "aws")]
    async fn aws(&self) -> anyhow::Result<providers::aws::Aws> {
        use providers::aws::{Aws, ServiceOverrides, Settings, default_chain};

        let overrides = self.config.as_deref().map(ServiceOverrides::from_file).transpose();
        let settings = Settings {
            groups: parsed("nodes", &self.groups)?,
            filters: parsed("node-group-auto-discovery", &self.discovery)?,
            overrides: overrides.with_context(|| self.bad_config())?.unwrap_or_default(),
            sizes_from_names: self.sizes_from_names,
            ..Settings::default()
        };
        if settings.groups.is_empty() && settings.filters.is_empty() {
            return Err(BadInput::new("--cloud-provider=aws needs --nodes or --node-group-auto-discovery").into());
        }
        let provider = Aws::new(settings, &default_chain().await).with_context(|| self.bad_provider())?;
        prometheus::register(Box::new(provider.request_durations())).ok();
        Ok(provider)
    }

    #[cfg(feature = "cluster-api")]
    async fn cluster_api(&self, api: &Api) -> anyhow::Result<providers::cluster_api::ClusterApi> {
        use kube_edge::{Client, Connection};
        use providers::cluster_api::{ClusterApi, Settings};

        self.warn_unused("nodes", &self.groups);
        let defaults = Settings::default();
        let settings = Settings {
            filters: parsed("node-group-auto-discovery", &self.discovery)?,
            group: variable("CAPI_GROUP").unwrap_or(defaults.group),
            version: variable("CAPI_VERSION"),
            default_arch: variable("CAPI_SCALE_ZERO_DEFAULT_ARCH").unwrap_or(defaults.default_arch),
        };
        let management = match &self.config {
            Some(path) => {
                let connection = Connection::Kubeconfig { path: Some(path.clone()), context: None };
                Client::connect(connection, api.limit).await.with_context(|| self.bad_config())?
            }
            None if self.config_is_authoritative => Client::connect(Connection::InCluster, api.limit)
                .await
                .context(BadInput::new("--clusterapi-cloud-config-authoritative without --cloud-config"))?,
            None => api.connect().await?,
        };
        ClusterApi::connect(management, settings).await.map_err(|error| self.cannot_start(error))
    }

    fn external_grpc(&self) -> anyhow::Result<providers::grpc::ExternalGrpc> {
        use providers::grpc::{Config, ExternalGrpc};

        self.warn_unused("nodes", &self.groups);
        self.warn_unused("node-group-auto-discovery", &self.discovery);
        let path = self.config.as_ref().context(BadInput::new("--cloud-provider=externalgrpc needs --cloud-config"))?;
        Config::from_file(path).and_then(|config| ExternalGrpc::new(&config)).with_context(|| self.bad_config())
    }

    #[cfg(feature = "kwok")]
    async fn kwok(&self, api: &Api) -> anyhow::Result<providers::kwok::Kwok> {
        use providers::kwok::{DEFAULT_CONFIG_MAP, Kwok};

        self.warn_unused("nodes", &self.groups);
        self.warn_unused("node-group-auto-discovery", &self.discovery);
        let client = api.connect().await?;
        let namespace = variable("POD_NAMESPACE").unwrap_or_else(|| client.default_namespace().into());
        let name = variable("KWOK_PROVIDER_CONFIGMAP").unwrap_or_else(|| DEFAULT_CONFIG_MAP.into());
        Kwok::connect(client, &namespace, &name).await.map_err(|error| self.cannot_start(error))
    }

    fn warn_unused(&self, flag: &str, values: &[String]) {
        if !values.is_empty() {
            tracing::warn!("--{flag} has no effect with --cloud-provider={}", self.name);
        }
    }

    fn bad_config(&self) -> BadInput {
        BadInput::new(format!("--cloud-config={}", self.config.clone().unwrap_or_default().display()))
    }

    fn bad_provider(&self) -> BadInput {
        BadInput::new(format!("--cloud-provider={}", self.name))
    }

    fn cannot_start(&self, error: StartError) -> anyhow::Error {
        match error {
            StartError::Config(_) => anyhow::Error::new(error).context(self.bad_provider()),
            StartError::Unavailable(_) => anyhow::Error::new(error).context(self.bad_provider().to_string()),
        }
    }
}

fn parsed<T: FromStr<Err = ConfigError>>(flag: &str, values: &[String]) -> anyhow::Result<Vec<T>> {
    values.iter().map(|value| value.parse().with_context(|| BadInput::new(format!("--{flag}={value}")))).collect()
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
