//! Which of the nodes that are due for removal go together.

use core_types::{Name, ProcessorError, Timestamp, UnremovableReason};
use hashbrown::HashMap;

use crate::{Candidate, Selection};

/// Has the last word on the nodes that have been unneeded for long enough.
pub trait ScaleDownSetProcessor: Send {
    /// What explanations call it.
    fn name(&self) -> &str {
        std::any::type_name::<Self>()
    }

    /// The nodes to remove, and a reason for each of the others.
    fn filter_unremovable_nodes<'a>(
        &mut self,
        candidates: Vec<Candidate<'a>>,
        now: Timestamp,
    ) -> Result<Selection<'a>, ProcessorError>;
}

/// Runs set processors in order, each on what the one before accepted.
///
/// [`AtomicResizeFilteringProcessor`] always runs last, so that no other can split a group that it has passed.
pub struct CompositeScaleDownSetProcessor(Vec<Box<dyn ScaleDownSetProcessor>>);

impl Default for CompositeScaleDownSetProcessor {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl CompositeScaleDownSetProcessor {
    /// These processors, followed by the atomic one.
    pub fn new(mut processors: Vec<Box<dyn ScaleDownSetProcessor>>) -> Self {
        processors.push(Box::new(AtomicResizeFilteringProcessor));
        Self(processors)
    }

    /// The nodes to remove. There are none if a processor fails or loses a node.
    pub fn select<'a>(&mut self, candidates: Vec<Candidate<'a>>, now: Timestamp) -> Selection<'a> {
        let mut selection = Selection::distinct(candidates);
        for processor in &mut self.0 {
            let answer = processor.filter_unremovable_nodes(selection.accepted.clone(), now);
            selection.narrow(processor.name(), answer);
        }
        selection
    }
}

impl ScaleDownSetProcessor for CompositeScaleDownSetProcessor {
    fn filter_unremovable_nodes<'a>(
        &mut self,
        candidates: Vec<Candidate<'a>>,
        now: Timestamp,
    ) -> Result<Selection<'a>, ProcessorError> {
        Ok(self.select(candidates, now))
    }
}

/// Keeps the nodes of a zero-or-max group unless every one of its registered nodes is a candidate.
#[derive(Clone, Copy, Debug, Default)]
pub struct AtomicResizeFilteringProcessor;

impl ScaleDownSetProcessor for AtomicResizeFilteringProcessor {
    fn filter_unremovable_nodes<'a>(
        &mut self,
        candidates: Vec<Candidate<'a>>,
        _: Timestamp,
    ) -> Result<Selection<'a>, ProcessorError> {
        let candidates = Selection::distinct(candidates).accepted;
        let mut counts: HashMap<&Name, usize> = HashMap::new();
        for group in candidates.iter().filter_map(|candidate| candidate.group) {
            *counts.entry(&group.id).or_default() += 1;
        }
        Ok(Selection::judging(candidates, |candidate| {
            let group = candidate.managed_group()?;
            let (removable, all) = (counts[&group.id], candidate.group_nodes);
            if group.options.zero_or_max && removable < all {
                let detail = format!(
                    "its group {} goes whole or not at all, and only {removable} of its {all} nodes can go",
                    group.id
                );
                return Err(candidate.unremovable(UnremovableReason::AtomicScaleDownFailed).because(detail));
            }
            Ok(())
        }))
    }
}
