//! `autoscaler` without a subcommand: the node autoscaler.

use std::{sync::Arc, time::Instant};

use clap::{ArgMatches, Args, Command, FromArgMatches};
use controllers::nodes::{Config, Daemon};
use planner::Plugins;

use crate::{
    Autoscaler, exit,
    flags::{Address, Api, Binder, Deciding, Election, FlagSet, Flags, NO_EFFECT, OBJECT_NAME, Providers},
};

pub(super) struct Nodes {
    providers: Providers,
    deciding: Deciding,
    config: Config,
    api: Api,
    election: Election,
    address: Address,
}

impl Default for Nodes {
    fn default() -> Self {
        Self {
            providers: Providers::default(),
            deciding: Deciding::default(),
            config: Config::default(),
            api: Api::default(),
            election: Election::named("cluster-autoscaler"),
            address: Address(":8085".into()),
        }
    }
}

impl FlagSet for Nodes {
    #[rustfmt::skip]
    fn bind(&mut self, flags: &mut Binder) {
        let config = &mut self.config;
        flags.heading("Running");
        flags.one("dry-run", &mut self.deciding.settings.dry_run,
            "Log and count what would be done, and write nothing to the cluster or the cloud");
        flags.spelled("namespace", &mut config.namespace, OBJECT_NAME,
            "Where the Lease and the ConfigMaps live");
        flags.one("frequent-loops-enabled", &mut config.frequent_loops,
            "Decide as soon as a pod is pending, without waiting for --scan-interval");
        self.providers.bind(flags);
        self.deciding.bind(flags);
        self.api.bind(flags);
        self.election.bind(flags);
        self.address.bind(flags);
        flags.one("max-inactivity", &mut config.max_inactivity,
            "The health check fails when no loop has begun for this long");
        flags.one("max-failing-time", &mut config.max_failing_time,
            "The health check fails when no loop has succeeded for this long");
        flags.one("max-startup-time", &mut config.max_startup_time,
            "Time that the health check allows for the first success");
        flags.one("write-status-configmap", &mut config.write_status_config_map,
            "Keep the status ConfigMap, and the events about it");
        flags.spelled("status-config-map-name", &mut config.status_config_map_name, OBJECT_NAME,
            "Name of the status ConfigMap");
        flags.one("record-duplicated-events", &mut config.record_duplicated_events,
            "Record an event even if it repeats one of the last five minutes");
        flags.one("emit-per-nodegroup-metrics", &mut config.emit_per_node_group_metrics,
            "Export each group's sizes, health and back-off");
        flags.one("debugging-snapshot-enabled", &mut config.debugging_snapshot,
            "Serve /snapshotz, a recording of one decision for `plan --replay`");
        flags.no_effect::<String>("kube-api-content-type leader-elect-resource-namespace");
        flags.no_effect::<bool>("profiling");
    }
}

impl Nodes {
    pub(super) fn run(self, autoscaler: &Autoscaler) -> anyhow::Result<()> {
        let Self { providers, deciding, config, api, election, address } = self;
        let settings = autoscaler.settings(&deciding)?;
        election.timing()?;
        exit::run_daemon(async |stop| {
            let provider = autoscaler.provider(&providers, &api).await?;
            let began = Instant::now();
            let plugins = Plugins {
                pod_pricing: provider.pod_pricing(),
                clock: Some(Arc::new(move || began.elapsed())),
                ..Plugins::default()
            };
            let planner = autoscaler.planner(&deciding, settings, plugins)?;
            let client = api.connect().await?;
            let election = election.candidate(&client, &config.namespace)?;
            let server = address.listen().await?;
            if !deciding.own_defaults.is_empty() {
                let flags = deciding.own_defaults.join(" ");
                tracing::info!(flags, "some defaults differ from Cluster Autoscaler's; these flags would restore them");
            }
            Ok(Daemon { config, client, provider, planner, election, server }.run(stop).await?)
        })
    }
}

/// The daemon's flags that have nothing to do with deciding, so that its command line can be pasted whole.
pub(super) struct OtherDaemonFlags;

impl Args for OtherDaemonFlags {
    fn augment_args(command: Command) -> Command {
        let daemon = Flags::<Nodes>::augment_args(Command::new("daemon"));
        // To ignore --kubernetes would be to read some other cluster than the one that it names.
        let is_taken = |name| name == Some("kubernetes") || command.get_arguments().any(|arg| arg.get_long() == name);
        let others: Vec<_> = daemon.get_arguments().filter(|arg| !is_taken(arg.get_long())).cloned().collect();
        command.args(others.into_iter().map(|arg| arg.help_heading(NO_EFFECT)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for OtherDaemonFlags {
    fn from_arg_matches(_: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self)
    }

    fn update_from_arg_matches(&mut self, _: &ArgMatches) -> Result<(), clap::Error> {
        Ok(())
    }
}
