//! `autoscaler simulate`: the daemon's decisions over a scenario, in virtual time.

use std::{ffi::OsString, io::Write, ops::RangeInclusive, path::PathBuf};

use anyhow::{Context, bail, ensure};
use clap::{ArgGroup, Args, Command, FromArgMatches};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use planner::Plugins;
use simulator::{Exposure, ReadOptions, Report, Scenario, Trial, Verdict};

use super::{nodes::OtherDaemonFlags, output::Format};
use crate::{
    Autoscaler,
    exit::{self, BadInput},
    flags::{self, Deciding, Flags},
};

/// The length of the progress bar for one run.
const STEPS: u64 = 1000;

#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true)))]
pub(crate) struct Simulate {
    /// A scenario file: node groups, manifests and a timeline
    #[arg(group = "subject")]
    scenario: Option<PathBuf>,
    /// Play the built-in scenario: a day in the life of an online shop
    #[arg(long, group = "subject")]
    demo: bool,
    /// Play random clusters under random faults, for one seed or a range such as 1-1000
    #[arg(long, group = "subject", value_name = "SEEDS", value_parser = seeds, conflicts_with = "compare")]
    faults: Option<RangeInclusive<u64>>,
    /// Set a second run beside the first, with these flags added to the others
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    compare: Option<String>,
    /// Write an HTML page with charts, and the reason for each decision
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// The autoscaler's namespace, which holds its ConfigMaps
    #[arg(long, default_value = ReadOptions::default().namespace)]
    namespace: String,
    #[command(flatten)]
    deciding: Flags<Deciding>,
    #[command(flatten)]
    _rest: OtherDaemonFlags,
}

fn seeds(text: &str) -> anyhow::Result<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let seeds = first.parse().and_then(|first| Ok(first..=last.parse()?)).ok().filter(|seeds| !seeds.is_empty());
    seeds.context("expected a seed such as 7, or a range such as 1-1000")
}

impl Simulate {
    pub(crate) fn run(self, autoscaler: &Autoscaler) -> anyhow::Result<()> {
        // Only a gRPC expander needs the runtime.
        exit::block_on(async {
            tokio::task::block_in_place(|| match self.faults.clone() {
                Some(seeds) if seeds.start() == seeds.end() => {
                    let (trial, verdict) = self.trial(*seeds.start(), autoscaler)?;
                    self.present(&Report::new(trial.scenario(), [(format!("--faults={}", seeds.start()), verdict.run)]))
                }
                Some(seeds) => self.soak(seeds, autoscaler),
                None => self.present(&self.play(autoscaler)?),
            })
        })
    }

    fn play(&self, autoscaler: &Autoscaler) -> anyhow::Result<Report> {
        let mut variants = vec![("as given".to_owned(), self.deciding.0.clone())];
        if let Some(words) = &self.compare {
            variants.push((words.clone(), self.with_flags(words).context(BadInput::new("--compare"))?));
        }
        let mut planners = Vec::new();
        for (label, deciding) in variants {
            planners.push((label, autoscaler.planner(&deciding, autoscaler.settings(&deciding)?, Plugins::default())?));
        }
        let options =
            ReadOptions { namespace: &self.namespace, annotations: &planners[0].1.settings().pods.annotations };
        let scenario =
            self.scenario.as_ref().map_or_else(|| Scenario::demo(options), |path| Scenario::read(path, options));
        let scenario = scenario.map_err(BadInput::new)?;

        let bar = progress_bar(STEPS * planners.len() as u64)?;
        let runs = planners.into_iter().zip(0..).map(|((label, planner), done)| {
            let progress = |share: f64| bar.set_position(done * STEPS + (share * STEPS as f64) as u64);
            (label, simulator::simulate(&scenario, &planner.settings().clone(), planner, progress))
        });
        Ok(Report::new(&scenario, runs))
    }

    fn with_flags(&self, words: &str) -> anyhow::Result<Deciding> {
        let words = shlex::split(words).context("a quotation mark is not closed")?;
        let words = ["--compare".to_owned()].into_iter().chain(words).map(OsString::from);
        let command = Flags::<Deciding>::augment_args(Command::new("--compare").disable_help_flag(true));
        let first_line = |error: clap::Error| {
            let text = error.to_string();
            anyhow::Error::msg(text.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned())
        };
        let parsed = flags::parse(flags::go_style(command), words).map_err(first_line)?;
        ensure!(parsed.stray_words == 0, "expected only flags, such as --expander=least-waste");
        let mut deciding = self.deciding.clone();
        deciding.update_from_arg_matches(&parsed.matches)?;
        Ok(deciding.0)
    }

    fn present(&self, report: &Report) -> anyhow::Result<()> {
        self.output.print(report)?;
        if let Some(path) = &self.report {
            std::fs::write(path, report.to_html()).context(BadInput::new(format!("--report={}", path.display())))?;
        }
        ensure!(report.runs().iter().all(|it| it.run.findings.is_empty()), "the autoscaler broke a rule");
        Ok(())
    }

    fn trial(&self, seed: u64, autoscaler: &Autoscaler) -> anyhow::Result<(Trial, Verdict)> {
        let trial = Trial::new(seed, &autoscaler.settings(&self.deciding.0)?);
        let verdict =
            trial.run(|settings| autoscaler.planner(&self.deciding.0, settings.clone(), Plugins::default()))?;
        Ok((trial, verdict))
    }

    fn soak(&self, seeds: RangeInclusive<u64>, autoscaler: &Autoscaler) -> anyhow::Result<()> {
        let wants_one = self.report.is_some() || matches!(self.output, Format::Json);
        ensure!(!wants_one, BadInput::new("--report and -o json tell of one run: give --faults a single seed"));
        let count = (seeds.end() - seeds.start()).saturating_add(1);
        let (bar, mut exposure, mut failed) = (progress_bar(count)?, Exposure::default(), Vec::new());
        for seed in bar.wrap_iter(seeds) {
            let (_, verdict) = self.trial(seed, autoscaler)?;
            exposure += verdict.exposure;
            if let Some(finding) = verdict.run.findings.first() {
                bar.suspend(|| writeln!(std::io::stdout(), "seed {seed}: {finding}"))?;
                failed.push(seed);
            }
        }
        let Exposure { plans, calls, crashes, evictions, replacements } = exposure;
        writeln!(
            std::io::stdout(),
            "{count} trials, {} failed: {plans} plans, {calls} calls, {evictions} evictions, {replacements} replacements, \
             {crashes} crashes",
            failed.len()
        )?;
        if let Some(seed) = failed.first() {
            bail!("to replay a trial, give the same flags with --faults={seed} --report=trial.html");
        }
        Ok(())
    }
}

/// It is drawn on standard error, and only if that is a terminal.
fn progress_bar(length: u64) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("simulating {wide_bar} {percent:>3}%, {eta} left")?;
    Ok(ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear))
}
