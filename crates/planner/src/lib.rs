//! Decides which nodes to add and remove, and says why.
