//! Go-style flags on top of clap.
//!
//! A subcommand declares its flags with clap's derive, or with a [`FlagSet`] that binds them straight to the fields of
//! a settings struct. Either way they accept every spelling that Go's pflag does.

mod bind;
mod compound;
mod deciding;
mod providers;
mod shared;
mod spelling;
#[cfg(test)]
mod tests;
mod value;

pub(crate) use bind::{Binder, FlagSet, Flags};
pub(crate) use deciding::Deciding;
pub(crate) use providers::Providers;
pub(crate) use shared::{Address, Api, Cluster, Election};
pub(crate) use spelling::{Parsed, go_style, parse};
pub(crate) use value::{FlagValue, OBJECT_NAME, Spelling};

/// The help heading of flags that are accepted but change nothing. They are hidden, and named in the log when given.
pub(crate) const NO_EFFECT: &str = "Accepted, with no effect";

/// The help heading of switches for subsystems that we lack. They are hidden, and stop start-up when on.
pub(crate) const UNSUPPORTED: &str = "Refused when switched on";
