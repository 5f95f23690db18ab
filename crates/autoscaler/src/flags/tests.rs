//! The deciding flags, from words to settings: by example, and with seeded random command lines.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    time::Duration,
};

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

fn odd_text(rng: &mut Rng) -> String {
    const PIECES: &str = "- -- = : , . _ + % / \" 0 1 9 0x 0b 1e999 NaN inf 99999999999999999999 9223372036854775807 \
                          h m d µs Ei true Mon 24:00 UTC asg:tag= clusterapi: namespace= é 😀 \0";
    let pieces: Vec<_> = PIECES.split(' ').chain([" ", "\n"]).collect();
    (0..rng.usize(..7)).map(|_| *rng.choice(&pieces).unwrap()).collect()
}

fn odd_words(flag: &str, rng: &mut Rng) -> Vec<String> {
    let text = odd_text(rng);
    if rng.u8(..4) == 0 { vec![format!("--{flag}"), text] } else { vec![format!("--{flag}={text}")] }
}

#[track_caller]
fn assert_usage_error(error: Option<clap::Error>, words: &[String]) {
    assert!(error.is_none_or(|error| error.exit_code() == 2 || words.concat().contains("-h")), "{words:?}");
}

#[test]
fn any_words_give_settings_or_a_usage_error() {
    let (command, mut rng) = (command(), Rng::with_seed(1));
    for flag in command.get_arguments().filter_map(Arg::get_long).flat_map(|flag| [flag; 2]) {
        let words = odd_words(flag, &mut rng);
        assert_usage_error(read(&command, &words).map(|deciding| drop(deciding.load())).err(), &words);
    }
}

/// A whole command is slow to build, so each flag is tried alone.
#[test]
fn every_flag_of_every_command_takes_any_words_or_gives_a_usage_error() {
    let (root, mut rng, mut tried) = (crate::commands::definition(), Rng::with_seed(1), BTreeSet::new());
    let mut commands = vec![&root];
    while let Some(command) = commands.pop() {
        commands.extend(command.get_subcommands());
        for arg in command.get_arguments() {
            let Some(flag) = arg.get_long().filter(|flag| tried.insert((*flag, arg.get_value_names()))) else {
                continue;
            };
            // Without its ties to other flags.
            let alone = Arg::new("alone").long(flag.to_owned()).action(arg.get_action().clone());
            let alone = go_style(Command::new("program").arg(alone.value_parser(arg.get_value_parser().clone())));
            for words in (0..100).map(|_| odd_words(flag, &mut rng)) {
                let line = ["program".into()].into_iter().chain(words.iter().map(Into::into));
                assert_usage_error(parse(alone.clone(), line).err(), &words);
            }
        }
    }
    assert!(["history-length", "member-label", "nodes"].iter().all(|flag| tried.iter().any(|(it, _)| it == flag)));
}

/// These are parsed only once the provider is known.
#[test]
#[cfg(all(feature = "aws", feature = "cluster-api"))]
fn any_words_name_groups_or_are_refused() {
    use providers::aws::{NamedGroup, TagFilter};
    use providers::cluster_api::Filter;

    let (mut rng, mut accepted) = (Rng::with_seed(1), [false; 3]);
    for _ in 0..5000 {
        let text = rng.choice(["", "0:9:", "asg:tag=", "clusterapi:"]).unwrap().to_owned() + &odd_text(&mut rng);
        accepted[0] |= text.parse::<NamedGroup>().is_ok();
        accepted[1] |= text.parse::<TagFilter>().is_ok();
        accepted[2] |= text.parse::<Filter>().is_ok();
    }
    assert_eq!(accepted, [true; 3]);
}
