//! The recommender, through its public interface and in virtual time.

#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod checkpoints;
mod estimates;
mod kills;
mod statuses;
mod week;
mod world;
