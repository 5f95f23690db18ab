//! A mistake gets its file, line and cause.

use std::path::Path;

use planner::Settings;
use simulator::{ReadOptions, Scenario, simulate};

use crate::{GROUPS, planner, read, workload};

/// Five lines.
fn preamble() -> String {
    format!("duration: 10m\n{GROUPS}manifests:\n{}", workload("Deployment", "web", "1", "", ""))
}

#[test]
fn each_mistake_is_found_on_its_line() {
    let entry = |entry: &str| format!("timeline:\n  - {entry}");
    let cases = [
        ("timelime: []".into(), 6, "timelime"),
        (entry("{at: 1m, scale: {workload: web, replica: 2}}"), 7, "replica"),
        (entry("{at: 1m, stockout: {group: a}}"), 7, "stockout"),
        (entry("{at: 1d, fail: {group: a}}"), 7, "not a duration"),
        (entry("{at: 1m}"), 7, "exactly one of"),
        (entry("{fail: {group: a}, reclaim: {group: a}}"), 7, "exactly one of"),
        (entry("scale: {workload: wbe, replicas: 2}"), 7, "no Deployment or StatefulSet called \"wbe\""),
        (entry("scale: {workload: web, replicas: 4000000000}"), 7, "limit"),
        (entry("runJob: {workload: web, podTime: 1m}"), 7, "no Job"),
        (entry("stockOut: {group: b}"), 7, "the groups are a"),
        (entry("fail: {zone: c}"), 7, "zone \"c\""),
        (entry("daily: {workload: web, replicas: {25h: 1}}"), 7, "earlier than 24h"),
        (entry("{every: 0s, rollout: {workload: web}}"), 7, "at least 1m"),
        (entry("{for: 1m, rollout: {workload: web}}"), 7, "`for` goes only with"),
        (workload("Deployment", "api", "1 core", "", ""), 6, "not a quantity"),
        (workload("Deployment", "web", "1", "", ""), 6, "exists already"),
        ("  - {metadata: {name: web}}".into(), 6, "kind"),
    ];
    for (rest, line, cause) in cases {
        let error = read(&[("s.yaml", (preamble() + &rest).as_bytes())]).unwrap_err();
        assert!(
            error.file.ends_with("s.yaml") && error.line == Some(line) && error.cause.contains(cause),
            "{rest}: {error}"
        );
    }
}

#[test]
fn a_mistake_in_a_named_file_is_reported_there() {
    let budget = "kind: Service\n---\nkind: PodDisruptionBudget\nmetadata: {name: web}\nspec: {minAvailable: half}\n";
    let error =
        read(&[("s.yaml", (preamble() + "  - app.yaml").as_bytes()), ("app.yaml", budget.as_bytes())]).unwrap_err();
    assert!(error.file.ends_with("app.yaml") && error.line == Some(3) && error.cause.contains("half"), "{error}");
}

#[test]
fn the_scenarios_that_ship_can_be_read() {
    Scenario::demo(ReadOptions::default()).unwrap();
    for file in Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios/week").read_dir().unwrap() {
        Scenario::read(&file.unwrap().path(), ReadOptions::default()).unwrap();
    }
}

#[test]
fn mangled_scenarios_are_refused_or_played_without_a_panic() {
    let sound = preamble()
        + "timeline:
  - daily: { workload: web , replicas: { 0h: 1 , 2h: 9 } }
  - { at: 1m , every: 4m , for: 2m , scale: { workload: web , replicas: 6 } }
  - { at: 2m , rollout: { workload: web , requests: { cpu: 2 } } }
  - { at: 3m , for: 1m , fail: { group: a , count: 2 } }
seed: 1
podStartTime: 5s
";
    let oddities =
        ["0", "0s", "-1", "1ns", "8Ei", "1e400", "null", "[]", "{}", "\"\"", "*a", "&a", "99999h", "é", "\n"];
    let (mut chance, settings, mut played) = (fastrand::Rng::with_seed(1), Settings::default(), 0);
    for _ in 0..400 {
        let mut words: Vec<&str> = sound.split(' ').collect();
        let position = chance.usize(..words.len());
        words[position] =
            if chance.bool() { chance.choice(oddities).unwrap() } else { words[chance.usize(..words.len())] };
        if let Ok(scenario) = read(&[("s.yaml", words.join(" ").as_bytes())]) {
            assert_eq!(simulate(&scenario, &settings, planner(&settings).unwrap(), |_| {}).findings, [""; 0]);
            played += 1;
        }
    }
    assert!((10..390).contains(&played), "{played} were played");
}
