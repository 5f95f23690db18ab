//! Estimation limits, pod ordering and bin packing.
