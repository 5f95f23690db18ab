//! Simulations from their files to their results, and the fault trials.
#![cfg(test)]

mod dumps;
mod mistakes;
mod scenarios;
mod trials;

use inspect::InputError;
use planner::{ExpanderError, Planner, Plugins, Processors, Settings};
use simulator::{ReadOptions, Run, Scenario, Topic, simulate};

/// Nodes of four cores, at 1 an hour.
const GROUPS: &str = "groups:
  - {name: a, price: 1, max: 10, bootTime: 100s, template: {zone: a, allocatable: {cpu: 4, memory: 16Gi}}}
";

fn planner(settings: &Settings) -> Result<Planner, ExpanderError> {
    Ok(Planner::new(settings.clone(), Processors::new(settings, Plugins::default())?))
}

/// Reads the first of these files, with the others beside it.
fn read(files: &[(&str, &[u8])]) -> Result<Scenario, InputError> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    Scenario::read(&folder.path().join(files[0].0), ReadOptions::default())
}

fn run(scenario: &Scenario, settings: &Settings) -> Run {
    let run = simulate(scenario, settings, planner(settings).unwrap(), |_| {});
    assert_eq!(run.findings, [""; 0]);
    run
}

fn play(scenario: &str) -> Run {
    run(&read(&[("scenario.yaml", scenario.as_bytes())]).unwrap(), &Settings::default())
}

/// A line of `manifests`. `spec` and `pod` hold further fields, each followed by a comma.
fn workload(kind: &str, name: &str, cpu: &str, spec: &str, pod: &str) -> String {
    let template = format!(
        "{{metadata: {{labels: {{app: {name}}}}}, spec: {{{pod} containers: [{{resources: {{requests: {{cpu: {cpu}}}}}}}]}}}}"
    );
    format!("  - {{kind: {kind}, metadata: {{name: {name}}}, spec: {{{spec} template: {template}}}}}\n")
}

fn told(run: &Run, topic: Topic) -> Vec<String> {
    let entries = run.journal.iter().filter(|entry| entry.topic == topic);
    entries.map(|entry| format!("{}: {}", entry.what, entry.why)).collect()
}

/// The machines of each group at this minute.
fn nodes_at(run: &Run, minute: u32) -> &[u32] {
    &run.samples.iter().find(|sample| sample.at >= f64::from(60 * minute)).unwrap().nodes
}
