//! The recommender's loop: restore history, read usage and kills, write statuses, write checkpoints.

mod checkpoints;
mod history;
mod kills;
mod metrics;
mod statuses;
mod usage;

use kube_edge::Leadership;
use prometheus::Registry;
use tokio::time::{Instant, sleep_until};
use vpa_recommender::Recommender;

use self::checkpoints::Checkpoints;
use self::history::Prometheus;
pub(super) use self::kills::{Eviction, Kills};
use self::metrics::Metrics;
use super::monitoring::Findings;
use super::{Context, Error, RecommenderConfig, now};

pub(super) struct RecommenderLoop {
    config: RecommenderConfig,
    context: Context,
    metrics: Metrics,
    recommender: Recommender,
    storage: Storage,
    findings: Findings,
}

/// Where history comes from after a restart.
enum Storage {
    Checkpoints(Checkpoints),
    Prometheus(Box<Prometheus>),
}

impl RecommenderLoop {
    pub(super) async fn new(config: RecommenderConfig, context: Context, registry: &Registry) -> Result<Self, Error> {
        let storage = match config.prometheus.clone() {
            Some(config) => Storage::Prometheus(Box::new(Prometheus::connect(config, registry).await?)),
            None => Storage::Checkpoints(Checkpoints::default()),
        };
        let (metrics, recommender) = (Metrics::new(registry)?, Recommender::new(config.settings.clone()));
        Ok(Self { config, context, metrics, recommender, storage, findings: Findings::default() })
    }

    pub(super) async fn run(mut self, leadership: Leadership) {
        self.context.client = leadership.guard(&self.context.client);
        self.context.shared.listed().await;
        if let Storage::Prometheus(prometheus) = &self.storage {
            self.recommender = prometheus.load(&self.context, &self.config).await;
        }
        loop {
            let next = Instant::now() + self.config.interval;
            self.context.heartbeat.beat(self.config.interval);
            self.pass().await;
            sleep_until(next).await;
        }
    }

    async fn pass(&mut self) {
        let (context, config, steps) = (self.context.clone(), self.config.clone(), self.metrics.steps.clone());
        let _total = steps.start("total");

        let step = steps.start("LoadVPAs");
        let mut vpas = context.shared.read().vpas();
        vpas.retain(|vpa| vpa.spec.is_served_by(&config.name));
        if let Storage::Checkpoints(checkpoints) = &mut self.storage {
            checkpoints.restore(&context, &mut vpas, &mut self.recommender).await;
        }
        drop(step);

        let step = steps.start("LoadMetrics");
        // Usage goes first: how much a kill is worth depends on it.
        self.read_usage().await;
        self.take_kills();
        drop(step);

        let step = steps.start("GarbageCollect");
        self.sweep();
        drop(step);

        let step = steps.start("UpdateVPAs");
        self.write_statuses(&vpas).await;
        drop(step);

        if let Storage::Checkpoints(checkpoints) = &mut self.storage
            && !context.dry_run
        {
            let _step = steps.start("MaintainCheckpoints");
            checkpoints.write(&context, &config, &vpas, &self.recommender).await;
            checkpoints.delete_orphans(&context, &config).await;
        }
    }

    fn sweep(&mut self) {
        let cluster = self.context.shared.read();
        self.recommender.sweep(|name| cluster.namespaces.get(name), now());
        self.metrics.count_histories(self.recommender.history_count());
    }
}
