//! The cluster snapshot and kube-scheduler's filters.
