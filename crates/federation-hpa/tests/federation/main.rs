//! The allocators alone, and whole federations on virtual time.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod allocators;
mod faults;
mod properties;
mod readings;
mod sharing;
mod vectors;
mod world;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::with_cases(cases) }
}
