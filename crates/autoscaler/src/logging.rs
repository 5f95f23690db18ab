//! Structured logs on standard error, set up by klog's flags.

use std::time::Duration;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::flags::{Binder, FlagSet, FlagValue};

/// Libraries that would log whole requests and replies, which can hold credentials and environment values. Their
/// errors reach the log through our own code.
const SILENCED: [&str; 7] = ["aws", "h2", "hyper", "kube_client", "rustls", "tonic", "tower"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Logging {
    verbosity: u32,
    format: Format,
    threshold: Severity,
    ignore_threshold: bool,
}

impl FlagSet for Logging {
    fn bind(&mut self, flags: &mut Binder) {
        flags.heading("Logging");
        flags.one("v", &mut self.verbosity, "Log detail: 4 adds debugging lines, 6 adds tracing");
        flags.one("logging-format", &mut self.format, "Layout of log lines");
        flags.one("stderrthreshold", &mut self.threshold, "Lowest severity logged: info, warning or error");
        flags.one("legacy-stderr-threshold-behavior", &mut self.ignore_threshold, "Ignore --stderrthreshold");
        flags.no_effect::<bool>(
            "add-dir-header alsologtostderr log-json-split-stream log-text-split-stream logtostderr one-output
             skip-headers skip-log-headers",
        );
        flags.no_effect::<String>(
            "alsologtostderrthreshold log-backtrace-at log-dir log-file log-json-info-buffer-size
             log-text-info-buffer-size vmodule",
        );
        flags.no_effect::<u64>("log-file-max-size");
        flags.no_effect::<Duration>("log-flush-frequency");
    }
}

impl Logging {
    /// Starts logging, unless an embedder has already set a subscriber of their own.
    pub(crate) fn start(&self) {
        let level = match self.verbosity {
            _ if self.threshold.0 != LevelFilter::INFO && !self.ignore_threshold => self.threshold.0,
            0..4 => LevelFilter::INFO,
            4..6 => LevelFilter::DEBUG,
            6.. => LevelFilter::TRACE,
        };
        let filter = Targets::new().with_default(level).with_targets(SILENCED.map(|name| (name, LevelFilter::OFF)));
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        let lines = match self.format {
            Format::Text => lines.with_target(false).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(filter).try_init().ok();
    }
}

#[derive(Clone, Copy, Debug, Default)]
enum Format {
    #[default]
    Text,
    Json,
}

impl FlagValue for Format {
    const PLACEHOLDER: &'static str = "text|json";

    fn parse(text: &str) -> Result<Self, String> {
        match text {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err("expected text or json".into()),
        }
    }

    fn show(&self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Copy, Debug)]
struct Severity(LevelFilter);

impl Default for Severity {
    fn default() -> Self {
        Self(LevelFilter::INFO)
    }
}

impl FlagValue for Severity {
    const PLACEHOLDER: &'static str = "SEVERITY";

    fn parse(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "info" | "0" => Ok(Self(LevelFilter::INFO)),
            "warning" | "1" => Ok(Self(LevelFilter::WARN)),
            "error" | "2" | "fatal" | "3" => Ok(Self(LevelFilter::ERROR)),
            _ => Err("expected info, warning, error, fatal, or 0 to 3".into()),
        }
    }

    fn show(&self) -> String {
        if self.0 == LevelFilter::WARN { "warning".into() } else { self.0.to_string() }
    }
}
