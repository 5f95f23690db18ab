//! Rewrites a command line from the spellings of Go's pflag into clap's, and parses it.

use std::{any::TypeId, ffi::OsString};

use clap::{Arg, ArgAction, ArgMatches, Command, builder::ValueParser, error::ErrorKind, parser::ValueSource};

use super::{FlagValue, NO_EFFECT, UNSUPPORTED, value::integer};

/// A command line, understood.
pub(crate) struct Parsed {
    pub(crate) matches: ArgMatches,
    /// The flags given that change nothing.
    pub(crate) no_effect: Vec<String>,
    /// How many words belonged to no flag. Go ignores them, and so do we.
    pub(crate) stray_words: usize,
}

/// Lets every boolean flag take `=VALUE`, and lets the last of repeated flags win, in all subcommands.
pub(crate) fn go_style(command: Command) -> Command {
    command.args_override_self(true).mut_subcommands(go_style).mut_args(|mut arg| {
        if matches!(arg.get_action(), ArgAction::SetTrue) && arg.get_default_values().is_empty() {
            arg = arg.default_value("false");
        }
        if matches!(arg.get_action(), ArgAction::SetTrue) || holds::<bool>(&arg) || holds::<Option<bool>>(&arg) {
            let off = arg.get_default_values() == ["false"];
            let parser: ValueParser =
                if holds::<Option<bool>>(&arg) { Option::<bool>::parse.into() } else { bool::parse.into() };
            arg = as_switch(arg).value_parser(parser).hide_default_value(off);
        }
        let hidden = arg.is_hide_set() || matches!(arg.get_help_heading(), Some(NO_EFFECT | UNSUPPORTED));
        arg.hide(hidden)
    })
}

/// Makes a flag mean `=true` when it stands alone.
pub(super) fn as_switch(arg: Arg) -> Arg {
    arg.action(ArgAction::Set).value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true")
}

/// Parses `words`, the program's name first, against a command that went through [`go_style`].
pub(crate) fn parse(mut root: Command, words: impl IntoIterator<Item = OsString>) -> Result<Parsed, clap::Error> {
    root.build();
    let words: Result<Vec<_>, _> = words.into_iter().skip(1).map(OsString::into_string).collect();
    let mut words = words.map_err(|word| root.error(ErrorKind::InvalidUtf8, format!("{word:?} is not UTF-8")))?;

    let mut line = vec![root.get_name().to_owned()];
    let mut command = &root;
    while let Some((index, subcommand)) = find_subcommand(command, &words) {
        line.push(words.remove(index));
        command = subcommand;
    }
    let takes_words = command.get_positionals().next().is_some();
    let mut stray_words = 0;
    for (index, token) in tokens(command, &words) {
        match token {
            Token::Flag(flag) => line.push(flag),
            // A mistyped subcommand must not start the daemon: clap refuses it, and suggests the right one.
            Token::Word(word) if index == 0 && command.has_subcommands() && word.chars().all(char::is_alphabetic) => {
                line.push(word.into());
            }
            Token::Word(word) | Token::Escaped(word) if takes_words => line.push(word.into()),
            Token::Word(_) | Token::Escaped(_) => stray_words += 1,
        }
    }

    let matches = root.clone().try_get_matches_from(line)?;
    let innermost = std::iter::successors(Some(&matches), |m| Some(m.subcommand()?.1)).last().unwrap_or(&matches);
    let given = |heading| {
        let under_heading = command.get_arguments().filter(move |arg| arg.get_help_heading() == Some(heading));
        under_heading.filter(|arg| innermost.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine))
    };
    if let Some(arg) = given(UNSUPPORTED).find(|arg| innermost.get_one(arg.get_id().as_str()) == Some(&true)) {
        let message = format!("{} switches on a subsystem that this autoscaler lacks\n", long_name(arg));
        return Err(clap::Error::raw(ErrorKind::InvalidValue, message));
    }
    let no_effect = given(NO_EFFECT).map(long_name).collect();
    Ok(Parsed { matches, no_effect, stray_words })
}

enum Token<'a> {
    /// A flag with its value, as clap spells it.
    Flag(String),
    Word(&'a str),
    /// `--`, or anything after it.
    Escaped(&'a str),
}

/// A subcommand may follow flags, which then belong to it.
fn find_subcommand<'c>(command: &'c Command, words: &[String]) -> Option<(usize, &'c Command)> {
    tokens(command, words).into_iter().find_map(|(index, token)| match token {
        Token::Word(word) => Some((index, command.find_subcommand(word)?)),
        _ => None,
    })
}

fn tokens<'a>(command: &Command, words: &'a [String]) -> Vec<(usize, Token<'a>)> {
    let mut tokens = Vec::new();
    let mut words = words.iter().map(String::as_str).enumerate();
    while let Some((index, word)) = words.next() {
        if word == "--" {
            tokens.push((index, Token::Escaped(word)));
            tokens.extend(words.by_ref().map(|(index, word)| (index, Token::Escaped(word))));
        } else if let Some((arg, value)) = find_flag(command, word) {
            let needs_value = arg.get_action().takes_values() && !arg.is_require_equals_set();
            let value = value.or_else(|| needs_value.then(|| Some(words.next()?.1)).flatten());
            tokens.push((index, Token::Flag(respell(arg, value))));
        } else if word.len() > 1 && word.starts_with('-') {
            tokens.push((index, Token::Flag(word.into())));
        } else {
            tokens.push((index, Token::Word(word)));
        }
    }
    tokens
}

/// The flag that `word` names, and the value attached to it.
fn find_flag<'c, 'w>(command: &'c Command, word: &'w str) -> Option<(&'c Arg, Option<&'w str>)> {
    if let Some(long) = word.strip_prefix("--") {
        let (name, value) = long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
        let name = name.replace('_', "-");
        let named = |arg: &&Arg| {
            arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default()).any(|long| long == name)
        };
        return Some((command.get_arguments().find(named)?, value));
    }
    let mut letters = word.strip_prefix('-')?.chars();
    let letter = letters.next()?;
    let arg = command.get_arguments().find(|arg| arg.get_short() == Some(letter))?;
    let rest = letters.as_str();
    Some((arg, rest.strip_prefix('=').or((!rest.is_empty()).then_some(rest))))
}

fn respell(arg: &Arg, value: Option<&str>) -> String {
    let name = match arg.get_short() {
        Some(letter) => format!("-{letter}"),
        None => long_name(arg),
    };
    let Some(value) = value else { return name };
    let integral = [holds::<i32>, holds::<i64>, holds::<u16>, holds::<u32>, holds::<u64>, holds::<usize>];
    match integer(value).filter(|_| integral.iter().any(|holds| holds(arg))) {
        Some(decimal) => format!("{name}={decimal}"),
        None => format!("{name}={value}"),
    }
}

fn long_name(arg: &Arg) -> String {
    format!("--{}", arg.get_long().unwrap_or_default())
}

fn holds<T: 'static>(arg: &Arg) -> bool {
    arg.get_value_parser().type_id() == TypeId::of::<T>()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

    use super::*;
    use crate::flags::{Binder, FlagSet, Flags};

    #[derive(Debug, Default, PartialEq)]
    struct Bound {
        wait: Duration,
        array: Vec<String>,
        slice: Vec<String>,
    }

    impl FlagSet for Bound {
        fn bind(&mut self, flags: &mut Binder) {
            flags.one("wait", &mut self.wait, "");
            flags.each("array", &mut self.array, "");
            flags.list("slice", &mut self.slice, "");
            flags.no_effect::<u32>("old-knob");
            flags.unsupported("big-feature");
        }
    }

    #[derive(Debug, Parser)]
    struct Line {
        #[arg(long)]
        dry_run: bool,
        #[arg(long, default_value_t = true)]
        elect: bool,
        #[arg(short, long, default_value_t = 0, global = true)]
        v: i32,
        #[command(flatten)]
        bound: Flags<Bound>,
        #[command(subcommand)]
        command: Option<Sub>,
    }

    #[derive(Debug, PartialEq, Subcommand)]
    enum Sub {
        Show { name: String },
    }

    fn parsed(line: &str) -> Result<Parsed, clap::Error> {
        parse(go_style(Line::command()), format!("program {line}").split_whitespace().map(OsString::from))
    }

    fn read(line: &str) -> Line {
        Line::from_arg_matches(&parsed(line).unwrap().matches).unwrap()
    }

    #[test]
    fn booleans_take_a_value_only_after_an_equals_sign() {
        assert!(!read("").dry_run && read("").elect);
        for on in ["--dry-run", "--dry_run=T", "--dry-run=1", "--dry-run false", "--dry-run=0 --dry-run"] {
            assert!(read(on).dry_run, "{on}");
        }
        assert!(!read("--elect=False").elect);
        assert_eq!(parsed("--dry-run false").unwrap().stray_words, 1);
    }

    #[test]
    fn integers_take_every_spelling() {
        for line in ["-v=8", "-v 8", "-v8", "--v=8", "--v +8", "--v=010", "--v=0x8", "--v=0o10", "-v1 --v=0b10_00"] {
            assert_eq!(read(line).v, 8, "{line}");
        }
        assert_eq!(read("--v -0x10").v, -16);
    }

    #[test]
    fn arrays_keep_commas_and_slices_split_on_them() {
        let line = read(r#"--array=a,b=c --array --wait --slice=a,"b" --slice= --slice c --wait 1m30s"#);
        let (array, slice) = (vec!["a,b=c".into(), "--wait".into()], vec!["a".into(), "b".into(), "c".into()]);
        assert_eq!(line.bound.0, Bound { wait: Duration::from_secs(90), array, slice });
    }

    #[test]
    fn stray_words_and_all_after_two_dashes_are_ignored() {
        assert_eq!(read("./program -v2 stray -- -v3 --unknown show").v, 2);
    }

    #[test]
    fn a_subcommand_may_follow_flags() {
        let line = read("-v 2 show x");
        assert_eq!((line.v, line.command), (2, Some(Sub::Show { name: "x".into() })));
    }

    #[test]
    fn flags_without_effect_are_listed() {
        assert_eq!(parsed("--old_knob=3 --big-feature --big-feature=false").unwrap().no_effect, ["--old-knob"]);
    }

    #[test]
    fn mistakes_are_named_with_exit_code_2() {
        for (line, named) in [
            ("--unknown", "--unknown"),
            ("-elect", "-e"),
            ("--elect=yes", "yes"),
            ("--old-knob=09", "09"),
            ("--v=1_", "1_"),
            ("--v", "--v"),
            ("--wait=1d", "1d"),
            ("--old-knob=many", "many"),
            ("--big-feature", "--big-feature"),
            ("shwo", "shwo"),
        ] {
            let error = parsed(line).err().unwrap();
            assert!(error.to_string().contains(named) && error.exit_code() == 2, "{line}: {error}");
        }
    }
}
