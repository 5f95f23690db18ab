//! What the program says before it touches a cluster.

use anyhow::Result;

use crate::harness::binary;

/// The exit code, and all that the program wrote.
fn run(line: &str) -> Result<(Option<i32>, String)> {
    let output = binary().args(line.split_whitespace()).output()?;
    Ok((output.status.code(), String::from_utf8([output.stdout, output.stderr].concat())?))
}

#[test]
fn prints_its_version() -> Result<()> {
    assert_eq!(run("--version")?, (Some(0), format!("autoscaler {}\n", env!("CARGO_PKG_VERSION"))));
    Ok(())
}

#[test]
fn completes_flags_in_a_shell() -> Result<()> {
    let (code, script) = run("completions bash")?;
    assert!(code == Some(0) && script.contains("--logging-format"), "{script}");
    Ok(())
}

#[test]
fn names_flags_without_effect_in_one_json_line() -> Result<()> {
    let output =
        binary().args(["completions", "fish", "--logging-format=json", "--one_output", "--vmodule=a=1"]).output()?;
    let line: serde_json::Value = serde_json::from_slice(&output.stderr)?;
    assert_eq!(line["flags"], "--one-output --vmodule");
    Ok(())
}
