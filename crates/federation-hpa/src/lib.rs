//! Shares one horizontal pod autoscaler's bounds among clusters.
