//! Chooses which pods to resize, and in what order.
