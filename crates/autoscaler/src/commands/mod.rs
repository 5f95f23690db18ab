//! The command line: which job to run, and with which flags.

mod explain;
mod federate;
mod nodes;
mod outlook;
mod output;
mod plan;
#[cfg(test)]
mod reference;
mod simulate;
mod vpa;

use std::{ffi::OsString, process::ExitCode};

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{
    Autoscaler, exit,
    flags::{self, Flags, Parsed},
    logging::Logging,
};

/// The custom resource definitions, one YAML document or more each.
const DEFINITIONS: &[&str] = &[federation_hpa::CRD, vpa_priority::CRD, vpa_recommender::CRD];

/// Kubernetes autoscaling. Without a command, adds and removes nodes, taking Cluster Autoscaler's flags.
#[derive(Parser)]
#[command(name = "autoscaler", version, propagate_version = true, max_term_width = 120)]
#[command(
    after_help = "Cluster Autoscaler's other flags are accepted and named in the log, unless they switch on a subsystem that this \
    program lacks. docs/flags.md lists them."
)]
struct CommandLine {
    #[command(subcommand)]
    job: Option<Job>,
    #[command(flatten)]
    nodes: Flags<nodes::Nodes>,
}

#[derive(Subcommand)]
enum Job {
    /// Play hours or days of a scenario in virtual time, and report cost, waits and evictions
    Simulate(Box<simulate::Simulate>),
    /// Say which nodes would be added and removed now, in a live cluster or a dump, changing nothing
    Plan(Box<plan::Plan>),
    /// Say why each group can or cannot take a pod, or what keeps a node
    Explain(Box<explain::Explain>),
    /// Size pods by their usage: Vertical Pod Autoscaler, whole or one part of it
    Vpa(vpa::Vpa),
    /// Share each federated HPA's minimum and maximum among member clusters
    Federate(Box<Flags<federate::Federate>>),
    /// Print the custom resource definitions, for `kubectl apply --server-side -f -`
    Crds,
    /// Print the completion script for a shell
    Completions {
        /// The shell: bash, elvish, fish, powershell or zsh
        shell: clap_complete::Shell,
    },
}

impl CommandLine {
    fn run(self, autoscaler: Autoscaler) -> anyhow::Result<()> {
        match self.job {
            None => self.nodes.0.run(&autoscaler),
            Some(Job::Plan(plan)) => plan.run(&autoscaler),
            Some(Job::Explain(explain)) => explain.run(&autoscaler),
            Some(Job::Vpa(vpa)) => vpa.run(autoscaler),
            Some(Job::Federate(flags)) => flags.0.run(autoscaler),
            Some(Job::Simulate(command)) => command.run(&autoscaler),
            Some(Job::Crds) => output::print(|out| out.write_all(DEFINITIONS.join("---\n").as_bytes())),
            Some(Job::Completions { shell }) => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut definition(), "autoscaler", &mut script);
                output::print(|out| out.write_all(&script))
            }
        }
    }
}

/// Every subcommand and flag. The logging flags apply to all subcommands.
pub(crate) fn definition() -> clap::Command {
    let logging = Flags::<Logging>::augment_args(clap::Command::new("logging")).mut_arg("v", |arg| arg.short('v'));
    flags::go_style(CommandLine::command().args(logging.get_arguments().map(|arg| arg.clone().global(true))))
}

pub(crate) fn run(autoscaler: Autoscaler, words: impl IntoIterator<Item = OsString>) -> ExitCode {
    let read = |parsed: Parsed| {
        Flags::<Logging>::from_arg_matches(&parsed.matches)?.0.start();
        if !parsed.no_effect.is_empty() {
            tracing::info!(flags = parsed.no_effect.join(" "), "these flags are accepted but have no effect");
        }
        if parsed.stray_words > 0 {
            let count = parsed.stray_words;
            tracing::warn!(count, "ignoring words that belong to no flag; a switch is turned off as --flag=false");
        }
        CommandLine::from_arg_matches(&parsed.matches)
    };
    match flags::parse(definition(), words).and_then(read) {
        Ok(line) => exit::report(line.run(autoscaler)),
        Err(error) => {
            error.print().ok();
            ExitCode::from(if error.use_stderr() { 2 } else { 0 })
        }
    }
}
