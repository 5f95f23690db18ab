//! Renders `docs/flags.md` from the flags' definitions, and checks that the file is current.

use std::path::Path;

use clap::{Arg, ArgAction, Command};
use itertools::Itertools;

use crate::flags::{NO_EFFECT, UNSUPPORTED};

const INTRODUCTION: &str = "\
# Flags

<!-- Generated from the code. To refresh it: UPDATE_DOCS=1 cargo test -p autoscaler --lib reference -->

Flags are spelled as Go's are, so a command line written for Cluster Autoscaler or Vertical Pod Autoscaler reads the same.
[migrating.md](migrating.md) lists the defaults that differ.

| Form | Meaning |
|---|---|
| `--flag=value`, `--flag value` | The last one given wins, unless the flag is repeatable. `_` in a name is read as `-` |
| `--switch`, `--switch=false` | Also `1`, `t`, `T`, `TRUE`, `True` and their opposites. `--switch false` turns it **on**, with a warning |
| `INT` | Decimal, or with the prefix `0x`, `0b`, `0o` or `0` (octal) |
| `DURATION` | Such as `90s`, `1.5m` or `1h30m`. The largest unit is `h` |

An unknown flag or a bad value ends the program with exit code 2. Any other failure has exit code 1.
";

fn render(page: &mut String, path: &str, command: &Command, above: &[&Arg]) {
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    page.push_str(&format!("\n## `{path}`\n\n{about}.\n"));
    let own = |arg: &&Arg| !above.contains(arg) || !above.iter().any(|other| row(other) == row(arg));
    let (own, shared): (Vec<_>, Vec<_>) = command.get_arguments().partition(own);
    let headings = |args: &[&Arg]| args.iter().map(|arg| heading(arg).to_owned()).unique().collect_vec();
    for title in headings(&own).into_iter().sorted_by_key(|title| is_hidden(title)) {
        let args = own.iter().filter(|arg| heading(arg) == title);
        if is_hidden(&title) {
            page.push_str(&format!("\n### {title}\n\n{}\n", args.map(|arg| name(arg)).sorted().join(", ")));
        } else {
            page.push_str(&format!("\n### {title}\n\n| Flag | Default | Meaning |\n|---|---|---|\n"));
            page.extend(args.map(|arg| row(arg)));
        }
    }
    let shared = headings(&shared).into_iter().filter(|title| !is_hidden(title)).join("; ");
    if !shared.is_empty() {
        page.push_str(&format!("\nIt also takes flags described above, under: {shared}.\n"));
    }
    let above = above.iter().copied().chain(command.get_arguments()).collect_vec();
    for subcommand in command.get_subcommands() {
        render(page, &format!("{path} {}", subcommand.get_name()), subcommand, &above);
    }
}

fn heading(arg: &Arg) -> &str {
    arg.get_help_heading().unwrap_or("Options")
}

fn is_hidden(heading: &str) -> bool {
    [NO_EFFECT, UNSUPPORTED].contains(&heading)
}

fn name(arg: &Arg) -> String {
    let long = arg.get_long().into_iter().chain(arg.get_visible_aliases().unwrap_or_default());
    let names =
        arg.get_short().map(|letter| format!("`-{letter}`")).into_iter().chain(long.map(|long| format!("`--{long}`")));
    names.collect_vec().join(", ")
}

fn row(arg: &Arg) -> String {
    let value = arg.get_value_names().map_or(arg.get_id().as_str(), |names| names[0].as_str());
    let flag = if value == "BOOL" { name(arg) } else { format!("{} `{value}`", name(arg)) };
    let default = arg.get_default_values().iter().map(|value| format!("`{}`", value.display())).join(", ");
    let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    let repeats = if matches!(arg.get_action(), ArgAction::Append) { " (repeatable)" } else { "" };
    format!(
        "| {} |\n",
        [flag.trim(), &default, &format!("{help}{repeats}")].map(|cell| cell.replace('|', "\\|")).join(" | ")
    )
}

#[test]
fn the_flag_reference_is_current() {
    let mut page = INTRODUCTION.to_owned();
    render(&mut page, "autoscaler", &super::definition(), &[]);
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/flags.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    let current = std::fs::read_to_string(path).unwrap().lines().eq(page.lines());
    assert!(current, "docs/flags.md is stale; run: UPDATE_DOCS=1 cargo test -p autoscaler --lib reference");
}
