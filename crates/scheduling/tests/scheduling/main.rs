//! The snapshot, filters and scoring, through their public interface. The end-to-end tests hold the filters against
//! the real kube-scheduler.

mod filters;
mod fixtures;
mod history;
mod scoring;
mod snapshot;
