//! Decides which nodes to add and remove, and says why.
//!
//! ```
//! use std::sync::Arc;
//!
//! use core_types::{Cloud, GIB, Node, NodeGroup, Pod, PodShape, Resources, Timestamp};
//! use planner::{Action, Cluster, Planner, Plugins, Processors, Settings};
//!
//! let settings = Settings::default();
//! let mut cluster = Cluster::new(&settings);
//! cluster.set(Pod::pending("web", PodShape::requesting(Resources::new(1000, GIB))));
//!
//! let template = Node::new("template", Resources::new(4000, 16 * GIB).with_pods(110));
//! let group = NodeGroup { template: Some(Arc::new(template.into())), ..NodeGroup::new("workers", 0, 10) };
//! let cloud = Cloud { groups: vec![group], ..Cloud::default() };
//!
//! let processors = Processors::new(&settings, Plugins::default())?;
//! let plan = Planner::new(settings, processors).decide(&mut cluster, &cloud, Timestamp::EPOCH);
//! assert_eq!(plan.progress.steps[0].action, Action::Increase { group: "workers".into(), count: 1 });
//! # Ok::<(), planner::ExpanderError>(())
//! ```
//!
//! [`Planner`] gives the calling order. The daemon, the simulator and `plan` all drive it the same way.

pub mod balancing;
pub mod checker;
mod cluster;
mod consolidation;
mod decision;
pub mod expanders;
mod fleet;
mod interruption;
mod memory;
mod now;
mod outbox;
mod pause;
mod pending;
mod plan;
mod planner;
mod processors;
mod recording;
mod removal;
mod scale_down;
mod scale_up;
mod settings;
mod totals;
mod trials;
mod window;

pub use cluster::{Cluster, Effect};
pub use fleet::{CustomResourcesProcessor, GpuProcessor, TemplateNodeInfoProvider};
pub use interruption::Interruption;
pub use now::Now;
pub use pause::PAUSE_CONFIG_MAP;
pub use pending::{PodList, PodListProcessor};
pub use plan::*;
pub use planner::Planner;
pub use processors::{
    AutoscalingStatusProcessor, ExpanderError, Plugins, Processors, ScaleDownStatusProcessor, ScaleUpStatusProcessor,
};
pub use recording::{Recording, Replay, ReplayError};
pub use scale_up::{
    Cheapest, Market, NewNode, NodeGroupListProcessor, Offer, OneGroupAtATime, ScaleUpStrategy, Verdict,
};
pub use settings::*;
pub use trials::NodeTrial;
pub use window::{DisruptionWindow, WindowError};
