//! The snapshot, filters and scoring, through their public interface. The end-to-end tests hold the filters against
//! the real kube-scheduler.

mod configuration;
mod filters;
mod fixtures;
mod history;
mod scoring;
mod snapshot;
