//! The crate's behaviour, through its public interface.

mod expander;
mod preferred;
mod table;
