//! What an instance type's name tells of it, for accounts that cannot ask EC2.
//!
//! A name is a series, a generation, options and a size, as in `m`, `7`, `gd` and `4xlarge`. In the common families the
//! size fixes the vCPUs and the series fixes the memory for each, so that types yet to come need no entry in a table.

use core_types::{GIB, Resources};

use super::catalog::NVIDIA_GPU;

/// The capacity and architecture. Absent for bare metal, and for a family that does not follow the pattern.
pub(super) fn decode(name: &str) -> Option<(Resources, &'static str)> {
    let (family, size) = name.split_once('.')?;
    let (series, rest) = family.split_at(family.find(|letter: char| letter.is_ascii_digit())?);
    let options = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let generation: u8 = rest.strip_suffix(options)?.parse().ok()?;
    let arch = if options.starts_with('g') { "arm64" } else { "amd64" };

    let (cpus, gib_each) = match (series, generation, options, size) {
        ("t", 3.., _, "small") => (2, 1),
        ("t", 2.., _, "medium") => (2, 2),
        ("c", 5, "n", _) => return None,
        ("c", 5.., ..) => (cpus(size)?, 2),
        ("t", 2.., ..) | ("m", 4.., ..) | ("g", 4, "dn", _) | ("g", 5 | 6, "", _) => (cpus(size)?, 4),
        ("r", 5.., ..) | ("i", 4.., ..) | ("i", 3, "en", _) | ("g", 6, "e", _) => (cpus(size)?, 8),
        _ => return None,
    };
    let gpus = match (series, size) {
        ("g", "48xlarge") => 8,
        ("g", "12xlarge" | "24xlarge") => 4,
        ("g", _) => 1,
        _ => 0,
    };
    Some((Resources::new(cpus * 1000, cpus * gib_each * GIB).with(NVIDIA_GPU, gpus), arch))
}

fn cpus(size: &str) -> Option<i64> {
    match size {
        "medium" => Some(1),
        "large" => Some(2),
        "xlarge" => Some(4),
        _ => size.strip_suffix("xlarge")?.parse::<u16>().ok().map(|times| 4 * i64::from(times)),
    }
}
