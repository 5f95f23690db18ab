//! The deciding flags, from words to settings: by example, and with seeded random command lines.

use std::{collections::BTreeMap, ffi::OsString, time::Duration};

use clap::{Arg, Args, Command, FromArgMatches};
use core_types::GIB;
use fastrand::Rng;
use planner::{Bounds, Settings};

use super::{Deciding, Flags, deciding::UPSTREAM_DEFAULTS, go_style, parse};

fn command() -> Command {
    go_style(Flags::<Deciding>::augment_args(Command::new("program")))
}

fn read(command: &Command, words: &[impl AsRef<str>]) -> Result<Deciding, clap::Error> {
    let words = ["program"].into_iter().chain(words.iter().map(AsRef::as_ref)).map(OsString::from);
    Ok(Flags::from_arg_matches(&parse(command.clone(), words)?.matches)?.0)
}

fn settings(line: &str) -> Settings {
    read(&command(), &line.split_whitespace().collect::<Vec<_>>()).unwrap().load().unwrap()
}

/// The flags that set something, each with a valid value that is not its default.
fn samples(command: &Command) -> Vec<(&str, &'static str)> {
    let sample = |arg: &Arg| match arg.get_value_names()?[0].as_str() {
        "BOOL" if arg.get_default_values() == ["true"] => Some("false"),
        "BOOL" => Some("true"),
        "INT" | "SECONDS" => Some("77"),
        "NUMBER" | "SHARE" => Some("0.77"),
        "DURATION" => Some("77s"),
        "MIN:MAX" | "PRIORITY:SECONDS,..." => Some("7:77"),
        "TYPE:MIN:MAX" => Some("a100:7:77"),
        "WINDOW" => Some("Sat 07:00-17:00"),
        "TEXT" | "PATH" | "NAME,..." => Some("text"),
        "NAME" | "NAME=BOOL" => None,
        other => panic!("no sample for {other}"),
    };
    let shown = command.get_arguments().filter(|arg| !arg.is_hide_set());
    shown.filter_map(|arg| Some((arg.get_long()?, sample(arg)?))).collect()
}

#[test]
fn every_flag_sets_a_field_of_its_own() {
    let command = command();
    let outcome = |words: &[String]| {
        let mut deciding = read(&command, words).unwrap();
        deciding.own_defaults.clear();
        format!("{deciding:?}")
    };
    let mut seen = BTreeMap::from([(outcome(&[]), "no flag")]);
    for (name, value) in samples(&command) {
        let twin = seen.insert(outcome(&[format!("--{name}={value}")]), name);
        assert_eq!(twin, None, "--{name} has no effect of its own");
    }
}

#[test]
fn the_defaults_that_help_shows_are_the_real_ones() {
    let command = command();
    let spelled_out =
        |arg: &Arg| Some(format!("--{}={}", arg.get_long()?, arg.get_default_values().first()?.display()));
    let words: Vec<_> = command.get_arguments().filter_map(spelled_out).collect();
    assert_eq!(read(&command, &words).unwrap().load().unwrap(), Settings::default());
}

#[test]
fn names_exactly_the_defaults_that_differ_from_upstream() {
    for flag in UPSTREAM_DEFAULTS {
        assert_ne!(settings(flag), Settings::default(), "{flag}");
        let named = read(&command(), &[flag]).unwrap().own_defaults;
        assert!(!named.contains(&flag) && named.len() == UPSTREAM_DEFAULTS.len() - 1);
    }
}

#[test]
fn compound_values_keep_their_units() {
    let Settings { limits, removal, consolidation, nodes, .. } = settings(
        "--cores-total=8:64 --memory-total=2:99999999999999 --gpu-total=t4:0:4 --gpu-total=a100:1:2
         --drain-priority-config=1000:20,-5:0 --consolidation-min-savings=25% --ignore-taint=a --startup-taint=b",
    );
    assert_eq!((limits.cores, limits.memory), (Bounds { min: 8, max: 64 }, Bounds { min: 2 * GIB, max: i64::MAX }));
    assert_eq!((limits.gpus["t4"].max, limits.gpus["a100"].min), (4, 1));
    assert_eq!(removal.priority_stages, [(-5, Duration::ZERO), (1000, Duration::from_secs(20))].into());
    assert_eq!(consolidation.min_savings, 0.25);
    assert_eq!(nodes.startup_taints, ["a", "b"]);
}

#[test]
fn every_spelling_of_a_command_line_reads_alike() {
    let command = command();
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let (mut plain, mut varied) = (Vec::new(), Vec::new());
        for (name, value) in rng.choose_multiple(samples(&command), 12) {
            plain.push(format!("--{name}={value}"));
            let flag = format!("--{}", name.replace('-', rng.choice(["-", "_"]).unwrap()));
            let forms = match value {
                "true" => vec!["", "=1", "=t", "=TRUE", "=false\n@"],
                "false" => vec!["=0", "=F", "=False", "\n@=f"],
                "77" => vec!["\n77", "=+77", "=0x4d", "=0115", "=0b100_1101", "=5\n@=77"],
                "77s" => vec!["\n1m17s", "=77000ms", "=0h1.25m2s", "=1h\n@\n77s"],
                _ => vec!["=*", "\n*"],
            };
            let words = format!("@{}", rng.choice(forms).unwrap()).replace('@', &flag).replace('*', value);
            varied.extend(words.lines().chain(rng.bool().then_some("stray")).map(String::from));
        }
        let [plain, varied] = [plain, varied].map(|words| format!("{:?}", read(&command, &words).unwrap()));
        assert_eq!(plain, varied, "seed {seed}");
    }
}

#[test]
fn any_words_give_settings_or_a_usage_error() {
    const PIECES: &str = "- -- = : , . _ + % \" 0 1 9 0x 0b 1e999 NaN inf 99999999999999999999 9223372036854775807 \
                          h m µs true Mon 24:00 UTC é 😀 \0";
    let (command, pieces): (_, Vec<_>) = (command(), PIECES.split(' ').chain([" ", "\n"]).collect());
    let mut rng = Rng::with_seed(1);
    for arg in command.get_arguments() {
        let alone = go_style(Command::new("program").arg(arg.clone()));
        let flag = format!("--{}", arg.get_long().unwrap());
        for round in 0..100 {
            let text: String = (0..rng.usize(..7)).map(|_| *rng.choice(&pieces).unwrap()).collect();
            let words = if round % 4 == 0 { vec![flag.clone(), text] } else { vec![format!("{flag}={text}")] };
            // The whole command is slow to build, so only a sample goes through it and on to the files.
            let error = match round {
                0 | 1 => read(&command, &words).map(|deciding| drop(deciding.load())).err(),
                _ => parse(alone.clone(), ["program".into()].into_iter().chain(words.iter().map(Into::into))).err(),
            };
            assert!(error.is_none_or(|error| error.exit_code() == 2 || words.concat().contains("-h")), "{words:?}");
        }
    }
}
