//! Chooses the node group with the best price for its size.
