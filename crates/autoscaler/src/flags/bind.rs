//! Flags bound straight to the fields of a settings struct, so that each default is written only once: in the struct's
//! own `Default`.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, parser::ValueSource};

use super::{FlagValue, NO_EFFECT, Spelling, UNSUPPORTED, spelling::as_switch, value::Value};

/// Settings that flags fill in.
pub(crate) trait FlagSet: Default {
    /// Names the flag of each field. Runs once to declare the flags, and again to read them.
    fn bind(&mut self, flags: &mut Binder);
}

/// A [`FlagSet`] as clap arguments, for `#[command(flatten)]`.
#[derive(Clone, Debug)]
pub(crate) struct Flags<T>(pub(crate) T);

/// Declares flags, or reads them, as [`FlagSet::bind`] names them.
pub(crate) struct Binder<'a> {
    heading: &'static str,
    declared: Vec<Arg>,
    matches: Option<&'a ArgMatches>,
}

impl Binder<'_> {
    /// Starts a section of `--help`.
    pub(crate) fn heading(&mut self, heading: &'static str) {
        self.heading = heading;
    }

    /// A flag with one value: the last one given wins.
    pub(crate) fn one<T: FlagValue>(&mut self, name: &'static str, field: &mut T, help: &'static str) {
        self.spelled(name, field, Spelling { placeholder: T::PLACEHOLDER, parse: T::parse, show: T::show }, help);
    }

    /// The same for a value that is not written the way its type usually is.
    pub(crate) fn spelled<T: Value>(
        &mut self,
        name: &'static str,
        field: &mut T,
        how: Spelling<T>,
        help: &'static str,
    ) {
        let arg = || {
            let default = Some((how.show)(field)).filter(|text| !text.is_empty());
            Arg::new(name)
                .long(name)
                .help(help)
                .value_name(how.placeholder)
                .value_parser(how.parse)
                .default_values(default)
        };
        if let Some(value) = self.visit::<T>(name, arg).pop() {
            *field = value;
        }
    }

    /// A flag that may be repeated, each time adding one item: Go's `stringArray`.
    pub(crate) fn each<T: FlagValue>(&mut self, name: &'static str, field: &mut impl Extend<T>, help: &'static str) {
        field.extend(self.visit::<T>(name, || flag::<T>(name, help).action(ArgAction::Append)));
    }

    /// A flag that may be repeated, each time adding comma-separated items: Go's `stringSlice`.
    pub(crate) fn list<T: FlagValue>(&mut self, name: &'static str, field: &mut impl Extend<T>, help: &'static str) {
        let item = |text: &str| Option::<T>::parse(text.trim().trim_matches('"'));
        let arg = || flag::<T>(name, help).action(ArgAction::Append).value_delimiter(',').value_parser(item);
        field.extend(self.visit::<Option<T>>(name, arg).into_iter().flatten());
    }

    /// Another name for the flag just bound.
    pub(crate) fn alias(&mut self, name: &'static str) {
        if let Some(arg) = self.declared.pop() {
            self.declared.push(arg.visible_alias(name));
        }
    }

    /// Flags, separated by white space, that are accepted and checked but change nothing.
    pub(crate) fn no_effect<T: FlagValue>(&mut self, names: &'static str) {
        self.hidden::<T>(names, NO_EFFECT);
    }

    /// Switches, separated by white space, for subsystems that we lack.
    pub(crate) fn unsupported(&mut self, names: &'static str) {
        self.hidden::<bool>(names, UNSUPPORTED);
    }

    /// A switch that changes nothing, and that Cluster Autoscaler refuses to turn off.
    pub(crate) fn always_on(&mut self, name: &'static str) {
        if self.matches.is_none() {
            let parse = |text: &str| if bool::parse(text)? { Ok(()) } else { Err(String::from("it is always on")) };
            self.declared.push(as_switch(flag::<bool>(name, "")).value_parser(parse).help_heading(NO_EFFECT));
        }
    }

    /// Whether the user gave the flag, which must already be bound.
    pub(crate) fn given(&self, name: &str) -> bool {
        self.matches.is_some_and(|matches| matches.value_source(name) == Some(ValueSource::CommandLine))
    }

    fn hidden<T: FlagValue>(&mut self, names: &'static str, heading: &'static str) {
        if self.matches.is_none() {
            self.declared.extend(names.split_whitespace().map(|name| flag::<T>(name, "").help_heading(heading)));
        }
    }

    fn visit<T: Value>(&mut self, name: &str, arg: impl FnOnce() -> Arg) -> Vec<T> {
        let Some(matches) = self.matches else {
            self.declared.push(arg().help_heading(self.heading));
            return Vec::new();
        };
        matches.get_many(name).filter(|_| self.given(name)).into_iter().flatten().cloned().collect()
    }
}

fn flag<T: FlagValue>(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).help(help).value_name(T::PLACEHOLDER).value_parser(T::parse)
}

impl<T: FlagSet> Args for Flags<T> {
    fn augment_args(command: Command) -> Command {
        let mut binder = Binder { heading: "Options", declared: Vec::new(), matches: None };
        T::default().bind(&mut binder);
        command.args(binder.declared)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<T: FlagSet> FromArgMatches for Flags<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self(T::default());
        flags.update_from_arg_matches(matches)?;
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.bind(&mut Binder { heading: "", declared: Vec::new(), matches: Some(matches) });
        Ok(())
    }
}
