//! Decides which nodes to add and remove, and says why.

pub mod balancing;
pub mod expanders;
