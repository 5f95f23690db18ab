//! `autoscaler crds`.

use std::io::{self, Write};

/// One YAML document or more each.
const DEFINITIONS: &[&str] = &[federation_hpa::CRD, vpa_priority::CRD, vpa_recommender::CRD];

pub(super) fn run() -> anyhow::Result<()> {
    Ok(io::stdout().write_all(DEFINITIONS.join("---\n").as_bytes())?)
}
