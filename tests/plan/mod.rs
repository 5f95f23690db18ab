//! `plan` and `explain`, on files and on a live cluster.

mod files;
mod live;

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

/// What a command that must succeed prints.
fn text(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn answer(command: &mut Command) -> Result<Value> {
    Ok(serde_json::from_str(&text(command.args(["-o", "json"]))?)?)
}

#[track_caller]
fn assert_says(text: impl ToString, phrases: &[&str]) {
    let text = text.to_string();
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}
