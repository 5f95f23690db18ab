//! The estimator, through its public interface.

mod bin_packing;
mod fixtures;
mod limiter;
mod mix;
