//! `autoscaler plan`: what would happen to a cluster now.

use std::path::PathBuf;

use super::{outlook::Sources, output::Format};
use crate::Autoscaler;

#[derive(clap::Args)]
pub(super) struct Plan {
    /// The same as -f, so that `-f *.yaml` reads them all
    #[arg(value_name = "PATH")]
    more_files: Vec<PathBuf>,
    /// Text for people, or JSON for scripts
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    sources: Sources,
}

impl Plan {
    pub(super) fn run(mut self, autoscaler: &Autoscaler) -> anyhow::Result<()> {
        self.sources.files.append(&mut self.more_files);
        self.output.print(&self.sources.decide(autoscaler)?.report())
    }
}
