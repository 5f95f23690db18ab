//! Decides which nodes may be considered, drained and removed.
