//! `autoscaler simulate`, as people and scripts use it.

use std::path::Path;
use std::process::{Command, Output};

use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Cluster, binary};

const MARKUP: &str = "</title></svg><script>document.write('hacked')</script><img src=x>";

fn folder() -> Result<TempDir> {
    let scenario = format!(
        r#"
name: "{MARKUP}"
duration: 1h
groups:
  - {{name: "{MARKUP}", price: 1, template: {{allocatable: {{cpu: 4, memory: 16Gi}}}}}}
manifests:
  - kind: Deployment
    metadata: {{name: web}}
    spec: {{replicas: 0, template: {{spec: {{containers: [{{resources: {{requests: {{cpu: 1}}}}}}]}}}}}}
timeline:
  - {{at: 5m, for: 10m, scale: {{workload: web, replicas: 12}}}}
  - {{at: 50m, stockOut: {{group: "{MARKUP}"}}}}
"#
    );
    let folder = TempDir::new()?;
    std::fs::write(folder.path().join("day.yaml"), scenario)?;
    Ok(folder)
}

fn simulate(folder: &Path, arguments: &[&str]) -> Result<Output> {
    Ok(binary().current_dir(folder).arg("simulate").args(arguments).output()?)
}

fn printed(folder: &Path, arguments: &[&str]) -> Result<String> {
    let output = simulate(folder, arguments)?;
    ensure!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

#[test]
fn the_demo_tells_its_day_and_gives_the_same_bytes_twice() -> Result<()> {
    let json = printed(Path::new("."), &["--demo", "-o", "json"])?;
    assert!(json == printed(Path::new("."), &["-o=json", "--demo"])?);
    let run = &serde_json::from_str::<Value>(&json)?["runs"][0];
    assert_eq!(run["summary"]["pendingAtEnd"], 0);
    for topic in ["scenario", "add", "remove", "trouble"] {
        assert!(run["journal"].as_array().into_iter().flatten().any(|entry| entry["topic"] == topic), "{topic}");
    }
    Ok(())
}

#[test]
fn compare_adds_its_flags_to_the_others() -> Result<()> {
    let folder = folder()?;
    let flags = ["day.yaml", "--max-nodes-total=2", "--compare", "--scale-down-unneeded-time '30m'"];
    let report: Value = serde_json::from_str(&printed(folder.path(), &[&flags[..], &["-o", "json"]].concat())?)?;
    let [first, second] = [0, 1].map(|run| &report["runs"][run]["summary"]);
    assert_eq!((&first["peakNodes"], &second["peakNodes"]), (&2.into(), &2.into()));
    // Two nodes stay twenty minutes longer.
    let extra = second["cost"].as_f64().zip(first["cost"].as_f64()).map(|(second, first)| second - first);
    assert!(extra.is_some_and(|extra| (extra - 2.0 / 3.0).abs() < 0.01), "{extra:?}");
    let text = printed(folder.path(), &flags)?;
    assert!(text.lines().any(|line| line.trim().starts_with("Cost") && line.contains('+')), "{text}");
    Ok(())
}

#[test]
fn bad_input_exits_with_2_and_names_the_cause() -> Result<()> {
    let folder = folder()?;
    std::fs::write(folder.path().join("bad.yaml"), "duration: 1h\ngruops: []\n")?;
    let cases: [(&[&str], &str); 6] = [
        (&["bad.yaml"], "bad.yaml:2: "),
        (&["absent.yaml"], "absent.yaml"),
        (&[], "--demo"),
        (&["day.yaml", "--compare", "--expnader=random"], "--expnader"),
        (&["day.yaml", "--compare", "random"], "expected only flags"),
        (&["--faults", "9-1"], "such as 1-1000"),
    ];
    for (arguments, cause) in cases {
        let output = simulate(folder.path(), arguments)?;
        assert!(
            output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
    Ok(())
}

#[test]
fn a_failed_trial_prints_a_seed_that_replays_it() -> Result<()> {
    assert!(printed(Path::new("."), &["--faults=1-2"])?.starts_with("2 trials, 0 failed"));
    // With this flag no pod is ever helped.
    let flag = "--new-pod-scale-up-delay=100h";
    let range = simulate(Path::new("."), &["--faults=1-3", flag])?;
    let text = String::from_utf8(range.stdout)?;
    let (seed, finding) =
        text.lines().find_map(|line| line.strip_prefix("seed ")?.split_once(": ")).unwrap_or_default();
    assert!(range.status.code() == Some(1) && finding.contains("left pending"), "{text}");
    let replay = simulate(Path::new("."), &["--faults", seed, flag])?;
    assert!(replay.status.code() == Some(1) && String::from_utf8(replay.stdout)?.contains(finding));
    Ok(())
}

#[test]
fn the_report_loads_in_a_browser_and_names_stay_text() -> Result<()> {
    if !Cluster::installed(&["chromium"])? {
        return Ok(());
    }
    let folder = folder()?;
    printed(folder.path(), &["day.yaml", "--report=report.html", "--compare=--consolidation"])?;
    let mut browser = Command::new("chromium");
    // The sandbox cannot start as root or in most containers, and the page is our own.
    browser.args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]);
    browser.args(["--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr", "--dump-dom"]);
    let output = browser.arg(folder.path().join("report.html")).env("HOME", folder.path()).output()?;
    let (page, log) = (String::from_utf8(output.stdout)?, String::from_utf8_lossy(&output.stderr));

    assert!(!log.contains(":CONSOLE"), "the browser objects to the page: {log}");
    assert_eq!(page.matches("<svg viewBox").count(), 6, "{log}");
    assert!(page.contains("grows from 0 to 3") && page.contains("it is empty"));
    let as_text = MARKUP.replace('<', "&lt;").replace('>', "&gt;");
    assert!(page.contains(&format!("<h1>{as_text}</h1>")));
    assert!(!page.contains("<script") && !page.contains("<img"));
    Ok(())
}
