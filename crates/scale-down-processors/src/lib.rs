//! Decides which nodes may be considered, drained and removed.
//!
//! ```
//! use std::sync::Arc;
//!
//! use core_types::{Node, NodeGroup, Resources, Timestamp, UnremovableReason};
//! use scale_down_processors::{Candidate, CompositeScaleDownSetProcessor};
//!
//! // A group of two nodes that is only ever full or empty, of which only one is unneeded.
//! let mut group = NodeGroup { target: 2, ..NodeGroup::new("training", 0, 2) };
//! group.options.zero_or_max = true;
//! let node = Arc::new(Node::new("training-0", Resources::default()));
//!
//! let mut processor = CompositeScaleDownSetProcessor::default();
//! let selection = processor.select(vec![Candidate::new(&node, Some(&group))], Timestamp::EPOCH);
//!
//! assert!(selection.accepted.is_empty());
//! assert_eq!(selection.unremovable[0].reason, UnremovableReason::AtomicScaleDownFailed);
//! ```
//!
//! A scale-down passes through the parts in this order:
//!
//! | Question | Answered by | Extended with |
//! |---|---|---|
//! | Which nodes are looked at, and where may their pods go? | [`CompositeScaleDownNodeProcessor`] | [`ScaleDownNodeProcessor`] |
//! | Is a node little used? | [`Utilization`] | |
//! | May its pods be evicted? | [`DrainabilityRules`], [`BudgetLedger`] | [`DrainabilityRule`] |
//! | Which of the nodes that are due go together? | [`CompositeScaleDownSetProcessor`] | [`ScaleDownSetProcessor`] |
//!
//! # From API objects
//!
//! The `k8s-objects` crate, with its feature `k8s-openapi`, converts them:
//!
//! ```
//! # use std::{sync::Arc, time::SystemTime};
//! # use core_types::{BlockingPod, BlockingReason, Controllers};
//! # use scale_down_processors::{DisruptionBudgets, DrainContext, DrainSettings, DrainabilityRules};
//! use k8s_objects::{Error, ToModel};
//! use k8s_openapi::api::{core::v1::Pod, policy::v1::PodDisruptionBudget};
//!
//! /// The first of a node's pods that keeps it from being drained, and why.
//! fn blocker(pods: &[Pod], budgets: &[PodDisruptionBudget]) -> Result<Option<BlockingPod>, Error> {
//!     let pods = pods.iter().map(|pod| pod.to_model().map(Arc::new)).collect::<Result<Vec<_>, _>>()?;
//!     let budgets: DisruptionBudgets = budgets.iter().map(ToModel::to_model).collect::<Result<_, _>>()?;
//!     // Takes it on trust that the pods' controllers exist.
//!     let settings = &DrainSettings { skip_nodes_with_custom_controller_pods: false, ..DrainSettings::default() };
//!     let (now, controllers) = (SystemTime::now().into(), &Controllers::new());
//!     let context = DrainContext { now, settings, controllers, budgets: &budgets.ledger() };
//!     Ok(DrainabilityRules::default().drain(&pods, &context).err())
//! }
//! # assert_eq!(blocker(&[Pod::default()], &[])?.map(|pod| pod.reason), Some(BlockingReason::NotReplicated));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod budgets;
mod candidate;
mod drainability;
mod node_processors;
mod rules;
mod set_processors;
mod utilization;

pub use budgets::{BudgetLedger, DisruptionBudgets};
pub use candidate::{Candidate, Selection};
pub use drainability::{Drain, DrainContext, DrainSettings, Drainability, DrainabilityRule, DrainabilityRules};
pub use node_processors::{
    CandidateSortingProcessor, CompositeScaleDownNodeProcessor, GroupCooldownProcessor, PreFilteringProcessor,
    ScaleDownNodeProcessor,
};
pub use set_processors::{AtomicResizeFilteringProcessor, CompositeScaleDownSetProcessor, ScaleDownSetProcessor};
pub use utilization::{Utilization, UtilizationError, UtilizationSettings};
