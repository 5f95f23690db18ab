//! Reads cluster dumps and explains plans.
