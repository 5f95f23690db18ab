//! What `explain` prints.

mod advice;
mod node;
mod pod;

pub(crate) use advice::meaning;
use core_types::NamespacedName;
pub use node::NodeExplanation;
pub use pod::PodExplanation;

use crate::text::some;

/// A name that picks out no single pod or node.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LookupError {
    /// No node has this name.
    #[error("there is no node {0:?}")]
    NoNode(String),
    /// No pod that decisions see has this name.
    #[error("there is no pod {0:?}, or it has finished")]
    NoPod(String),
    /// Pods in several namespaces have the name.
    #[error("several pods have that name ({}); write pod/NAMESPACE/NAME", some(.0))]
    Ambiguous(Vec<NamespacedName>),
}
