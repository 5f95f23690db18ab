//! The whole autoscaler, with an expander and a scale-down processor of your own.
//!
//! `cargo run --example custom_processors -- simulate --demo --expander=greenest,least-waste`

use autoscaler::{
    Autoscaler,
    core_types::{Expander, ExpanderContext, ExpansionOption, ProcessorError, Timestamp, UnremovableReason},
    scale_down_processors::{Candidate, ScaleDownSetProcessor, Selection},
};

/// Keeps the groups whose nodes are labelled with the least grams of carbon per kilowatt-hour.
struct Greenest;

impl Expander for Greenest {
    fn name(&self) -> &str {
        "greenest"
    }

    fn best_options(&mut self, mut options: Vec<ExpansionOption>, _: &mut ExpanderContext) -> Vec<ExpansionOption> {
        let grams = |option: &ExpansionOption| {
            let label = option.template.node.labels.get("example.com/carbon");
            label.and_then(|grams| grams.parse().ok()).unwrap_or(u32::MAX)
        };
        let least = options.iter().map(grams).min();
        options.retain(|option| Some(grams(option)) == least);
        options
    }
}

/// Where each hour begun is billed whole, lets a node go only in the last ten minutes of one.
struct PaidHour;

impl ScaleDownSetProcessor for PaidHour {
    fn filter_unremovable_nodes<'a>(
        &mut self,
        candidates: Vec<Candidate<'a>>,
        now: Timestamp,
    ) -> Result<Selection<'a>, ProcessorError> {
        Ok(Selection::judging(candidates, |candidate| match now.since(candidate.node.created).as_secs() / 60 % 60 {
            50.. => Ok(()),
            _ => Err(candidate.unremovable(UnremovableReason::NotUnneededOtherReason).because("its hour is paid for")),
        }))
    }
}

fn main() -> std::process::ExitCode {
    Autoscaler::new()
        .plugins(|plugins| {
            plugins.expanders.push(Box::new(Greenest));
            plugins.scale_down_sets.push(Box::new(PaidHour));
        })
        .run()
}
