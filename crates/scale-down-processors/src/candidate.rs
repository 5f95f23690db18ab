//! What node and set processors take and return, and the checks made on them.

use std::sync::Arc;

use core_types::{Name, Node, NodeGroup, Pod, ProcessorError, Timestamp, Unremovable, UnremovableReason};
use hashbrown::{HashMap, HashSet};

/// A node as processors see it.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    /// The node.
    pub node: &'a Arc<Node>,
    /// Its pods.
    pub pods: &'a [Arc<Pod>],
    /// Since when it has been unneeded, if it is.
    pub unneeded_since: Option<Timestamp>,
    /// Its group, if it is in a managed one.
    pub group: Option<&'a NodeGroup>,
    /// How many registered nodes that group has, not counting those already being removed.
    pub group_nodes: usize,
    /// When that group's own delay after a resize ends, if it has one.
    pub group_cooldown_until: Option<Timestamp>,
}

impl<'a> Candidate<'a> {
    /// A node without pods or history, in a group whose machines have all registered.
    pub fn new(node: &'a Arc<Node>, group: Option<&'a NodeGroup>) -> Self {
        let group_nodes = group.map_or(0, |group| group.target as usize);
        Self { node, pods: &[], unneeded_since: None, group, group_nodes, group_cooldown_until: None }
    }

    /// The verdict that this node stays for `reason`.
    pub fn unremovable(&self, reason: UnremovableReason) -> Unremovable {
        Unremovable::new(&self.node.name, reason)
    }

    /// Its group, unless it has none or that could not be read.
    pub(crate) fn managed_group(&self) -> Result<&'a NodeGroup, Unremovable> {
        let group = self.group.ok_or_else(|| self.unremovable(UnremovableReason::NotAutoscaled))?;
        match &group.error {
            None => Ok(group),
            Some(error) => Err(self
                .unremovable(UnremovableReason::UnexpectedError)
                .because(format!("its group {} could not be read: {error}", group.id))),
        }
    }
}

/// A processor's answer. Every node that it was given must be in exactly one of the lists.
#[derive(Clone, Debug, Default)]
pub struct Selection<'a> {
    /// The nodes that go on to the next step, the best to remove first.
    pub accepted: Vec<Candidate<'a>>,
    /// The nodes that stay, each with its reason.
    pub unremovable: Vec<Unremovable>,
}

impl<'a> Selection<'a> {
    /// Accepts every node.
    pub fn all(accepted: Vec<Candidate<'a>>) -> Self {
        Self { accepted, unremovable: Vec::new() }
    }

    /// Accepts, in their order, the nodes that `judge` does not refuse.
    pub fn judging(
        mut candidates: Vec<Candidate<'a>>,
        mut judge: impl FnMut(&Candidate<'a>) -> Result<(), Unremovable>,
    ) -> Self {
        let mut unremovable = Vec::new();
        candidates.retain(|candidate| judge(candidate).map_err(|verdict| unremovable.push(verdict)).is_ok());
        Self { accepted: candidates, unremovable }
    }

    /// Accepts each node once, however often it is listed.
    pub(crate) fn distinct(mut candidates: Vec<Candidate<'a>>) -> Self {
        let mut seen = HashSet::with_capacity(candidates.len());
        candidates.retain(|candidate| seen.insert(&candidate.node.name));
        Self::all(candidates)
    }

    /// Passes the accepted nodes through one processor. If it fails or miscounts, none of them is accepted.
    pub(crate) fn narrow(&mut self, name: &str, answer: Result<Self, ProcessorError>) {
        match answer.and_then(|answer| answer.accounting_for(&self.accepted)) {
            Ok(answer) => {
                self.accepted = answer.accepted;
                self.unremovable.extend(answer.unremovable);
            }
            Err(error) => {
                let detail = Name::from(format!("the processor {name} failed: {error}"));
                let refuse =
                    |node: Candidate<'_>| node.unremovable(UnremovableReason::UnexpectedError).because(&detail);
                self.unremovable.extend(self.accepted.drain(..).map(refuse));
            }
        }
    }

    fn accounting_for(self, given: &[Candidate<'_>]) -> Result<Self, ProcessorError> {
        let mut answered: HashMap<&Name, bool> = given.iter().map(|given| (&given.node.name, false)).collect();
        let accepted = self.accepted.iter().map(|candidate| &candidate.node.name);
        for name in accepted.chain(self.unremovable.iter().map(|verdict| &verdict.node)) {
            match answered.insert(name, true) {
                Some(false) => {}
                Some(true) => return Err(format!("it listed the node {name} twice").into()),
                None => return Err(format!("it listed the node {name}, which it was not given").into()),
            }
        }
        if let Some(lost) = given.iter().find(|given| !answered[&given.node.name]) {
            return Err(format!("it gave no verdict on the node {}", lost.node.name).into());
        }
        drop(answered);
        Ok(self)
    }
}
