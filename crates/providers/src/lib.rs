//! Cloud providers that manage node groups.
