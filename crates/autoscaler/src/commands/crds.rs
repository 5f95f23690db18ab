//! `autoscaler crds`.

use std::io::{self, Write};

/// One YAML document or more each.
const DEFINITIONS: &[&str] = &[federation_hpa::CRD];

pub(super) fn run() -> anyhow::Result<()> {
    Ok(io::stdout().write_all(DEFINITIONS.join("---\n").as_bytes())?)
}
