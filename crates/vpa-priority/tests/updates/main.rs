//! The crate, through its public interface.

#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod damage;
mod fixtures;
mod ownership;
mod priority;
mod sizing;
mod updater;
mod validation;
