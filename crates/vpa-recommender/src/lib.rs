//! Recommends container resources from their usage.
