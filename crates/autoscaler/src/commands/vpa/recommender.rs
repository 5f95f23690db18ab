//! The recommender's flags.

use std::time::Duration;

use controllers::vertical::{PrometheusConfig, RecommenderConfig};
use core_types::MIB;

use super::{require, require_positive};
use crate::flags::{Binder, FlagValue};

#[derive(Default)]
pub(super) struct RecommenderFlags {
    config: RecommenderConfig,
    storage: Option<String>,
    prometheus: PrometheusConfig,
}

impl RecommenderFlags {
    #[rustfmt::skip]
    pub(super) fn bind(&mut self, flags: &mut Binder) {
        let (config, mib) = (&mut self.config, MIB as f64);
        flags.heading("Recommender");
        flags.one("recommender-name", &mut config.name, "Serve the VPAs that name this recommender");
        flags.one("recommender-interval", &mut config.interval, "How often to read usage and write recommendations");
        flags.one("update-worker-count", &mut config.workers, "Writes that may be under way at once");
        flags.one("memory-saver", &mut config.settings.memory_saver, "Keep no history for workloads without a VPA");
        flags.one("storage", &mut self.storage, "Where history comes from after a restart: checkpoint (the default) or prometheus");
        flags.one("checkpoints-timeout", &mut config.checkpoints_timeout, "How long a pass may spend on writing checkpoints");
        flags.one("checkpoints-gc-interval", &mut config.checkpoints_gc_interval, "How often to delete the checkpoints of deleted VPAs");
        flags.no_effect::<i64>("min-checkpoints");
        flags.no_effect::<bool>("humanize-memory");
        flags.no_effect::<String>("external-metrics-cpu-metric external-metrics-memory-metric");
        flags.unsupported("use-external-metrics");

        let settings = &mut config.settings;
        let (cpu, memory) = (&mut settings.cpu, &mut settings.memory);
        flags.heading("Recommender: estimates");
        flags.one("target-cpu-percentile", &mut cpu.target_percentile, "Percentile of usage behind the target");
        flags.one("target-memory-percentile", &mut memory.target_percentile, "Percentile of peaks behind the target");
        flags.one("recommendation-lower-bound-cpu-percentile", &mut cpu.lower_percentile, "Percentile behind the lower bound");
        flags.one("recommendation-lower-bound-memory-percentile", &mut memory.lower_percentile, "Percentile behind the lower bound");
        flags.one("recommendation-upper-bound-cpu-percentile", &mut cpu.upper_percentile, "Percentile behind the upper bound");
        flags.one("recommendation-upper-bound-memory-percentile", &mut memory.upper_percentile, "Percentile behind the upper bound");
        flags.one("recommendation-margin-fraction", &mut settings.margin, "Share of usage to add for safety");
        flags.one("confidence-interval-cpu", &mut cpu.confidence_interval, "History after which the upper bound is only doubled");
        flags.one("confidence-interval-memory", &mut memory.confidence_interval, "History after which the upper bound is only doubled");
        flags.one("cpu-histogram-decay-half-life", &mut cpu.half_life, "Age at which a sample counts half");
        flags.one("memory-histogram-decay-half-life", &mut memory.half_life, "Age at which a peak counts half");
        flags.one("memory-aggregation-interval", &mut settings.memory_interval, "Each container adds one memory peak in this time");
        flags.one("memory-aggregation-interval-count", &mut settings.memory_interval_count, "Intervals without a sample after which history is dropped");
        flags.one("oom-bump-up-ratio", &mut settings.oom_bump_ratio, "A kill for memory counts as this many times the usage");
        flags.one("oom-min-bump-up-bytes", &mut settings.oom_min_bump, "A kill counts as at least this much above the usage");
        flags.one("pod-recommendation-min-cpu-millicores", &mut cpu.pod_minimum, "The least CPU for a pod");
        let mut least_memory = memory.pod_minimum / mib;
        flags.one("pod-recommendation-min-memory-mb", &mut least_memory, "The least memory for a pod, in MiB");
        memory.pod_minimum = least_memory * mib;
        flags.one("container-recommendation-max-allowed-cpu", &mut cpu.max_allowed, "The most CPU, where a policy states none");
        flags.one("container-recommendation-max-allowed-memory", &mut memory.max_allowed, "The most memory, where a policy states none");
        flags.one("round-cpu-millicores", &mut cpu.round_to, "Round CPU up to a multiple of this");
        flags.one("round-memory-bytes", &mut memory.round_to, "Round memory up to a multiple of this");
        flags.one("cpu-integer-post-processor-enabled", &mut settings.integer_cpu, "Let a VPA's annotation ask for whole cores");
        self.bind_prometheus(flags);
    }

    #[rustfmt::skip]
    fn bind_prometheus(&mut self, flags: &mut Binder) {
        let config = &mut self.prometheus;
        flags.heading("Recommender: with --storage=prometheus");
        flags.one("prometheus-address", &mut config.address, "The server's URL");
        flags.one("prometheus-insecure", &mut config.insecure, "Accept any certificate from it");
        flags.one("username", &mut config.username, "For basic authentication, if not $PROMETHEUS_USERNAME");
        flags.one("password", &mut config.password, "For basic authentication, if not $PROMETHEUS_PASSWORD");
        flags.one("prometheus-bearer-token", &mut config.bearer_token, "A token to use instead");
        flags.one("prometheus-bearer-token-file", &mut config.bearer_token_file, "A file that holds such a token");
        flags.one("prometheus-query-timeout", &mut config.timeout, "How long one query may take");
        let (mut length, mut resolution) = (Range(config.length), Range(config.resolution));
        flags.one("history-length", &mut length, "How far back to read");
        flags.one("history-resolution", &mut resolution, "Time between the samples read");
        (config.length, config.resolution) = (length.0, resolution.0);
        flags.one("prometheus-cadvisor-job-name", &mut config.job, "The job that scrapes cAdvisor; any if empty");
        flags.one("history-cpu-metric", &mut config.cpu_metric, "The counter of CPU seconds");
        flags.one("history-memory-metric", &mut config.memory_metric, "The gauge of memory");
        let [namespace, pod, container] = &mut config.container_labels;
        flags.one("container-namespace-label", namespace, "Their label for the namespace");
        flags.one("container-pod-name-label", pod, "Their label for the pod");
        flags.one("container-name-label", container, "Their label for the container");
        flags.one("metric-for-pod-labels", &mut config.pod_metric, "A query whose series carry pods' labels");
        let [namespace, pod] = &mut config.pod_labels;
        flags.one("pod-namespace-label", namespace, "Its label for the namespace");
        flags.one("pod-name-label", pod, "Its label for the pod");
        flags.one("pod-label-prefix", &mut config.pod_label_prefix, "What it puts before each of a pod's labels");
    }

    pub(super) fn into_config(self) -> anyhow::Result<RecommenderConfig> {
        let Self { mut config, storage, mut prometheus } = self;
        let settings = &config.settings;
        require_positive("recommender-interval", config.interval)?;
        require_positive("checkpoints-timeout", config.checkpoints_timeout)?;
        require_positive("memory-aggregation-interval", settings.memory_interval)?;
        require(config.workers > 0, "update-worker-count", "must be above 0")?;
        require(settings.memory_interval_count > 0, "memory-aggregation-interval-count", "must be above 0")?;
        require(settings.margin >= 0.0, "recommendation-margin-fraction", "cannot be negative")?;
        require(settings.oom_bump_ratio >= 1.0, "oom-bump-up-ratio", "must be at least 1")?;
        require(settings.oom_min_bump >= 0.0, "oom-min-bump-up-bytes", "cannot be negative")?;
        for (name, it) in [("cpu", &settings.cpu), ("memory", &settings.memory)] {
            require_positive(format_args!("confidence-interval-{name}"), it.confidence_interval)?;
            require_positive(format_args!("{name}-histogram-decay-half-life"), it.half_life)?;
            for (estimate, percentile) in [
                ("target", it.target_percentile),
                ("recommendation-lower-bound", it.lower_percentile),
                ("recommendation-upper-bound", it.upper_percentile),
            ] {
                require(
                    (0.0..=1.0).contains(&percentile),
                    format_args!("{estimate}-{name}-percentile"),
                    "must be from 0 to 1",
                )?;
            }
        }

        require(
            matches!(storage.as_deref(), None | Some("checkpoint" | "prometheus")),
            "storage",
            "must be checkpoint or prometheus",
        )?;
        if storage.as_deref() == Some("prometheus") {
            let is_url = ["http://", "https://"].iter().any(|scheme| prometheus.address.starts_with(scheme));
            require(is_url, "prometheus-address", "must begin with http:// or https://")?;
            require(
                !prometheus.address.contains('@'),
                "prometheus-address",
                "cannot hold credentials: use --username",
            )?;
            prometheus.username = prometheus.username.or_else(|| std::env::var("PROMETHEUS_USERNAME").ok());
            prometheus.password = prometheus.password.or_else(|| std::env::var("PROMETHEUS_PASSWORD").ok());
            config.prometheus = Some(prometheus);
        }
        Ok(config)
    }
}

/// A duration as Prometheus writes it, which has days, weeks and years.
#[derive(Clone)]
struct Range(Duration);

impl Range {
    const UNITS: [(char, u64); 6] =
        [('y', 365 * 86_400), ('w', 7 * 86_400), ('d', 86_400), ('h', 3600), ('m', 60), ('s', 1)];
}

impl FlagValue for Range {
    const PLACEHOLDER: &'static str = "DURATION";

    fn parse(text: &str) -> Result<Self, String> {
        let mut terms = text.split_inclusive(char::is_alphabetic).map(|term| {
            Self::UNITS
                .iter()
                .find_map(|(unit, seconds)| Some(u64::from(term.strip_suffix(*unit)?.parse::<u32>().ok()?) * seconds))
        });
        let seconds = terms.try_fold(0_u64, |sum, term| sum.checked_add(term?)).filter(|seconds| *seconds > 0);
        seconds
            .map(|seconds| Self(Duration::from_secs(seconds)))
            .ok_or_else(|| "expected a duration such as 8d or 1h30m".into())
    }

    fn show(&self) -> String {
        let seconds = self.0.as_secs();
        let (unit, length) =
            Self::UNITS.into_iter().find(|(_, length)| seconds.is_multiple_of(*length)).unwrap_or(('s', 1));
        format!("{}{unit}", seconds / length)
    }
}
