//! Chooses the node group with the best price for its size.
//!
//! ```
//! use std::sync::Arc;
//!
//! use core_types::{Expander, ExpanderContext, ExpansionOption, GIB, Node, Pod, PodGroup, PodShape, Price, Resources};
//! use price_expander::PriceExpander;
//!
//! let pod = Arc::new(Pod::pending("web", PodShape::requesting(Resources::new(1000, GIB))));
//! let option = |group: &str, price| ExpansionOption {
//!     group: group.into(),
//!     template: Arc::new(Node::new(group, Resources::new(2000, 8 * GIB)).into()),
//!     node_price: Price::per_hour(price),
//!     node_count: 1,
//!     pods: PodGroup::gather([pod.clone()]),
//! };
//!
//! let options = vec![option("on-demand", 0.10), option("spot", 0.03)];
//! let best = PriceExpander::new(None).best_options(options, &mut ExpanderContext::default());
//!
//! assert_eq!(best[0].group, "spot");
//! ```
//!
//! [`PriceExpander`] weighs an option's price against how well its nodes suit the cluster: a
//! [`PreferredNodeProvider`] names the ideal node, and a [`NodeUnfitness`] measures the distance from it.
//! [`PriceTable`] supplies node prices where the provider has none.

mod expander;
mod preferred;
mod table;

pub use expander::PriceExpander;
pub use preferred::{NodeUnfitness, PreferredNodeProvider, SimpleNodeUnfitness, SimplePreferredNodeProvider};
pub use table::{PriceTable, instance_type, is_spot};
