//! The model that every part of the autoscaler shares.
