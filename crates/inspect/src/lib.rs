//! Reads cluster dumps and explains plans.

mod groups;
mod input;

pub use groups::{GroupSpec, InferredGroups, UNBOUNDED, infer_groups, read_groups, resolve_groups};
pub use input::{InputError, Manifest, limits, read_json, read_manifests, read_yaml};
