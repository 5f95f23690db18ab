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
//!
//! # From API objects
//!
//! The `k8s-objects` crate, with its feature `k8s-openapi`, converts them:
//!
//! ```
//! # use std::sync::Arc;
//! # use core_types::{Expander, ExpanderContext, ExpansionOption, Name, PodGroup, Price};
//! # use price_expander::PriceExpander;
//! use k8s_objects::{Error, ToModel};
//! use k8s_openapi::api::core::v1 as api;
//!
//! /// Which of these nodes, each with its hourly price, is the best one to add another of for `pod`.
//! fn best_value(pod: &api::Pod, nodes: &[(api::Node, f64)]) -> Result<Option<Name>, Error> {
//!     let (pods, mut options) = (PodGroup::gather([Arc::new(pod.to_model()?)]), Vec::new());
//!     for (node, price) in nodes {
//!         let (node, node_price) = (node.to_model()?, Price::per_hour(*price));
//!         let (group, template) = (node.name.clone(), Arc::new(node.into()));
//!         options.push(ExpansionOption { group, template, node_price, node_count: 1, pods: pods.clone() });
//!     }
//!     let best = PriceExpander::new(None).best_options(options, &mut ExpanderContext::default());
//!     Ok(best.into_iter().next().map(|option| option.group))
//! }
//! # let pod: api::Pod = serde_json::from_str(r#"{"spec": {"containers": [{"resources": {"requests": {"cpu": "3"}}}]}}"#)?;
//! # let node = |name| serde_json::json!({"metadata": {"name": name}, "status": {"capacity": {"cpu": "4"}}});
//! # let nodes = [(serde_json::from_value(node("dear"))?, 0.2), (serde_json::from_value(node("cheap"))?, 0.1)];
//! # assert_eq!(best_value(&pod, &nodes)?.as_deref(), Some("cheap"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod expander;
mod preferred;
mod table;

pub use expander::PriceExpander;
pub use preferred::{NodeUnfitness, PreferredNodeProvider, SimpleNodeUnfitness, SimplePreferredNodeProvider};
pub use table::{PriceTable, instance_type, is_spot};
