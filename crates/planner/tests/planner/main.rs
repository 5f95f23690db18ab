//! The planner's behaviour, driven as the daemon drives it.
#![cfg(test)]

mod absurd;
mod checker;
mod consolidation;
mod extension;
mod failures;
mod scale_down;
mod scale_up;
mod world;
