//! Which nodes are looked at for removal, in what order, and where their pods may go.

use core_types::{ProcessorError, Timestamp, UnremovableReason};

use crate::{Candidate, Selection};

/// Narrows and orders the nodes before any removal is simulated.
pub trait ScaleDownNodeProcessor: Send {
    /// What explanations call it.
    fn name(&self) -> &str {
        std::any::type_name::<Self>()
    }

    /// The nodes worth trying, the first to try first, and a reason for each of the others.
    fn candidates<'a>(&mut self, nodes: Vec<Candidate<'a>>, now: Timestamp) -> Result<Selection<'a>, ProcessorError>;

    /// Whether the pods of a removed node may be counted on to move to this one.
    fn is_destination(&self, _node: &Candidate<'_>) -> bool {
        true
    }
}

/// Runs the built-in node processors and then custom ones, which so have the last word on the order.
pub struct CompositeScaleDownNodeProcessor(Vec<Box<dyn ScaleDownNodeProcessor>>);

impl Default for CompositeScaleDownNodeProcessor {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl CompositeScaleDownNodeProcessor {
    /// The built-in processors, followed by the `custom` ones.
    pub fn new(custom: Vec<Box<dyn ScaleDownNodeProcessor>>) -> Self {
        let built_in: [Box<dyn ScaleDownNodeProcessor>; _] =
            [Box::new(PreFilteringProcessor), Box::new(GroupCooldownProcessor), Box::new(CandidateSortingProcessor)];
        Self(built_in.into_iter().chain(custom).collect())
    }

    /// The candidates among `nodes`, in order. There are none if a processor fails or loses a node.
    pub fn select<'a>(&mut self, nodes: Vec<Candidate<'a>>, now: Timestamp) -> Selection<'a> {
        let mut selection = Selection::distinct(nodes);
        for processor in &mut self.0 {
            let answer = processor.candidates(selection.accepted.clone(), now);
            selection.narrow(processor.name(), answer);
        }
        selection
    }

    /// Whether every processor lets pods move to `node`.
    pub fn is_destination(&self, node: &Candidate<'_>) -> bool {
        self.0.iter().all(|processor| processor.is_destination(node))
    }
}

/// Leaves out unreadable nodes, and those whose group is missing, unreadable, on hold or at its minimum.
#[derive(Clone, Copy, Debug, Default)]
pub struct PreFilteringProcessor;

impl ScaleDownNodeProcessor for PreFilteringProcessor {
    fn candidates<'a>(&mut self, nodes: Vec<Candidate<'a>>, _: Timestamp) -> Result<Selection<'a>, ProcessorError> {
        Ok(Selection::judging(nodes, |candidate| {
            let group = candidate.managed_group()?;
            let (reason, detail) = if let Some(why) = &candidate.node.unreadable {
                (UnremovableReason::UnexpectedError, format!("it could not be read: {why}"))
            } else if let Some(why) = &group.hold {
                (UnremovableReason::NotUnneededOtherReason, format!("its group {} is on hold: {why}", group.id))
            } else if group.target <= group.min {
                let detail = format!("its group {} is at its minimum size of {}", group.id, group.min);
                (UnremovableReason::NodeGroupMinSizeReached, detail)
            } else {
                return Ok(());
            };
            Err(candidate.unremovable(reason).because(detail))
        }))
    }

    fn is_destination(&self, node: &Candidate<'_>) -> bool {
        node.node.unreadable.is_none()
    }
}

/// Leaves out the nodes of groups that were resized a short while ago.
#[derive(Clone, Copy, Debug, Default)]
pub struct GroupCooldownProcessor;

impl ScaleDownNodeProcessor for GroupCooldownProcessor {
    fn candidates<'a>(&mut self, nodes: Vec<Candidate<'a>>, now: Timestamp) -> Result<Selection<'a>, ProcessorError> {
        Ok(Selection::judging(nodes, |candidate| match candidate.group_cooldown_until {
            Some(until) if now < until => Err(candidate
                .unremovable(UnremovableReason::NotUnneededOtherReason)
                .because(format!("its group is in cooldown until {until}"))),
            _ => Ok(()),
        }))
    }
}

/// Puts empty nodes first, then those that are unneeded already, the longest so first. Ties keep their order.
#[derive(Clone, Copy, Debug, Default)]
pub struct CandidateSortingProcessor;

impl ScaleDownNodeProcessor for CandidateSortingProcessor {
    fn candidates<'a>(
        &mut self,
        mut nodes: Vec<Candidate<'a>>,
        now: Timestamp,
    ) -> Result<Selection<'a>, ProcessorError> {
        nodes.sort_by_cached_key(|candidate| {
            let occupied = candidate.pods.iter().any(|pod| !pod.belongs_to_node() && !pod.is_long_terminating(now));
            (occupied, candidate.unneeded_since.unwrap_or(Timestamp::MAX))
        });
        Ok(Selection::all(nodes))
    }
}
