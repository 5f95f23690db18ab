//! From pods without nodes to those that need new ones.

mod filters;
mod promises;
mod seating;
mod steering;

pub(crate) use filters::built_in;
pub use filters::{PodList, PodListProcessor};
pub(crate) use promises::Promises;
pub(crate) use seating::{Seating, in_placing_order, needs_company, place_all, size};
pub(crate) use steering::Steering;
