//! Views of the plan: logs, events, metrics, the status ConfigMap and the health check.

mod counters;
mod events;
mod gauges;
mod log;
mod status;

use std::time::{Duration, Instant};

use core_types::CloudError;
use kube_edge::{ApiError, Client, Duplicates, Recorder};
use planner::{Cluster, Outcome, Plan, Progress, Settings};
use prometheus::Registry;

use self::counters::Counters;
use self::events::Events;
use self::gauges::Gauges;
use self::log::Log;
use self::status::{Status, StatusWriter};
use super::health::Health;
use super::{Config, now};

const METRIC_PREFIX: &str = "cluster_autoscaler";

/// Why a loop failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Obstacle {
    #[error("the cluster is still being listed")]
    Listing,
    #[error("the provider has not answered yet")]
    FirstReading,
    #[error(transparent)]
    Watch(ApiError),
    #[error("the lease is in doubt")]
    Lease,
    #[error("cannot read the provider: {0}")]
    Provider(CloudError),
}

pub(super) struct Reporter {
    health: Health,
    counters: Counters,
    gauges: Gauges,
    log: Log,
    recorder: Recorder,
    status: Option<Status>,
    dry_run: bool,
}

impl Reporter {
    pub(super) fn new(
        config: &Config,
        settings: &Settings,
        client: &Client,
        registry: &Registry,
        health: Health,
    ) -> prometheus::Result<(Self, Option<StatusWriter>)> {
        let dry_run = settings.dry_run;
        let gauges = Gauges::new(settings.limits.clone(), config.emit_per_node_group_metrics)?;
        registry.register(Box::new(gauges.clone()))?;
        let duplicates = if config.record_duplicated_events { Duplicates::Count } else { Duplicates::Drop };
        let recorder =
            if dry_run { Recorder::DISABLED } else { Recorder::spawn(client, "cluster-autoscaler", duplicates) };
        let (status, writer) =
            (config.write_status_config_map && !dry_run).then(|| Status::new(client, config, now())).unzip();
        let counters = Counters::register(registry)?;
        Ok((Self { health, counters, gauges, log: Log::new(dry_run), recorder, status, dry_run }, writer))
    }

    pub(super) fn refreshed(&self, took: Duration) {
        self.counters.took("cloudProviderRefresh", took);
    }

    pub(super) fn loop_began(&self, began: Instant) {
        self.health.loop_began(began);
        self.counters.active("main", now());
    }

    pub(super) fn loop_ended(&mut self, began: Instant, obstacle: Option<Obstacle>) {
        self.health.loop_ended(Instant::now(), obstacle.as_ref().map(Obstacle::to_string));
        self.log.loop_ended(obstacle.as_ref());
        match &obstacle {
            None => self.counters.active("mainSuccessful", now()),
            // Whoever waits for the first loop wants its decision.
            Some(Obstacle::Listing | Obstacle::FirstReading) => return,
            Some(Obstacle::Watch(_)) => self.counters.failed("apiCallError"),
            Some(Obstacle::Lease) => self.counters.failed("transientError"),
            Some(Obstacle::Provider(_)) => self.counters.failed("cloudProviderError"),
        }
        if let (Some(obstacle), Some(status)) = (obstacle, &self.status) {
            status.held_up(&obstacle.to_string(), now());
        }
        self.counters.took("main", began.elapsed());
    }

    pub(super) fn decided(&mut self, plan: &Plan, cluster: &Cluster) {
        let news = self.log.decided(plan, cluster);
        if self.dry_run {
            self.counters.withheld("up", news.added);
            self.counters.withheld("down", news.removed);
        } else {
            plan.scale_up.choices.iter().for_each(|choice| self.counters.chose(choice));
        }
        self.counters.decided(plan);
        self.gauges.decided(plan, cluster);
        if let Some(status) = &mut self.status {
            status.decided(plan);
        }
        self.events(cluster).decided(plan);
    }

    pub(super) fn progressed(&mut self, progress: &Progress, cluster: &Cluster) {
        for notice in &progress.notices {
            self.log.notice(notice);
            self.counters.notice(notice);
            self.events(cluster).notice(notice);
        }
    }

    /// Failures that matter come back as notices. This shows those that are retried too.
    pub(super) fn outcome(&self, outcome: &Outcome) {
        if let Err(error) = &outcome.result {
            tracing::info!(%error, "an action failed");
        }
    }

    fn events<'a>(&'a self, cluster: &'a Cluster) -> Events<'a> {
        Events { recorder: &self.recorder, cluster, status: self.status.as_ref().map(Status::object) }
    }
}
