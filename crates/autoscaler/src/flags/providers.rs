//! Which provider manages the node groups, and how to reach it.

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use core_types::CloudProvider;

use super::{Api, Binder, FlagSet};
use crate::exit::BadInput;

/// The flags of every provider.
#[derive(Clone, Debug, Default)]
pub(crate) struct Providers {
    pub(crate) name: String,
    pub(crate) config: Option<PathBuf>,
    pub(crate) groups: Vec<String>,
    pub(crate) discovery: Vec<String>,
    config_is_authoritative: bool,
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
        flags.no_effect::<bool>("aws-use-static-instance-list bulk-mig-instances-listing-enabled regional");
        flags.no_effect::<String>(
            "cluster-name user-agent cloud-provider-gce-l7lb-src-cidrs cloud-provider-gce-lb-src-cidrs",
        );
        flags.no_effect::<i64>("gce-concurrent-refreshes");
        flags.no_effect::<std::time::Duration>("gce-mig-instances-min-refresh-wait-time");
    }
}

impl Providers {
    /// Checks the settings and makes the provider. Nothing in the cloud changes.
    pub(crate) async fn connect(&self, _api: &Api) -> anyhow::Result<Arc<dyn CloudProvider>> {
        match self.name.as_str() {
            "externalgrpc" => self.external_grpc(),
            other => Err(BadInput::new(format!("--cloud-provider={other}: expected externalgrpc")).into()),
        }
    }

    fn external_grpc(&self) -> anyhow::Result<Arc<dyn CloudProvider>> {
        use providers::grpc::{Config, ExternalGrpc};

        let path = self.config.as_ref().context(BadInput::new("--cloud-provider=externalgrpc needs --cloud-config"))?;
        let provider = Config::from_file(path).and_then(|config| ExternalGrpc::new(&config));
        Ok(Arc::new(provider.context(BadInput::new(format!("--cloud-config={}", path.display())))?))
    }
}
