//! Reads cluster dumps and explains plans: all of `autoscaler plan` and `autoscaler explain` but their flags.
//!
//! | Step | With |
//! |---|---|
//! | Fill a cluster from files | [`read_dump`], [`add_manifests`] |
//! | Find its groups without a provider | [`infer_groups`], [`read_groups`] |
//! | Decide, and say what and why | [`Outlook`] |
//!
//! [`read_manifests`], [`read_yaml`] and [`read_json`] are the readers underneath, which keep to the [`limits`].

mod additions;
mod dump;
mod explain;
mod groups;
mod input;
mod outlook;
mod report;
mod text;

pub use additions::add_manifests;
pub use dump::{fill_gaps, read_dump};
pub use explain::{LookupError, NodeExplanation, PodExplanation};
pub use groups::{GroupSpec, InferredGroups, UNBOUNDED, infer_groups, read_groups, resolve_groups};
pub use input::{InputError, Manifest, limits, read_json, read_manifests, read_yaml};
pub use outlook::{Gaps, Outlook};
pub use report::Report;
pub use text::{count, printable};
