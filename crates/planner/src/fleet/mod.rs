//! Nodes and groups side by side: who belongs where, what is ready, and what is still to come.

mod arrivals;
mod backoff;
mod ledger;
mod readiness;
mod registry;
mod templates;

use std::sync::Arc;

use core_types::{Machine, Name, Node, NodeGroup, Template, Timestamp};
pub(crate) use ledger::GroupLedger;
pub use readiness::{CustomResourcesProcessor, GpuProcessor};
pub(crate) use readiness::{Outages, without_passing_taints};
pub(crate) use registry::Registry;
pub use templates::TemplateNodeInfoProvider;

use crate::{GroupStatus, NodeCounts};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeState {
    Ready,
    /// Ready, but young and with a taint that its group's template lacks.
    Warming,
    /// Young and not ready, and expected to become so.
    Starting,
    /// Young and not ready, although the time for its scale-up has run out, or it was ready before.
    Overdue,
    Unready,
    Suspended,
    BeingDeleted,
}

impl NodeState {
    pub(crate) fn is_ready(self) -> bool {
        matches!(self, Self::Ready | Self::Warming)
    }
}

/// What says that a node belongs to its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    /// The group lists its machine.
    Listed,
    /// The provider says so, although no machine has its id.
    Claimed,
    /// It did before, and the group's list is short of its target.
    Remembered,
}

/// A node as one decision sees it.
#[derive(Debug)]
pub(crate) struct Member {
    pub(crate) node: Arc<Node>,
    /// A position in [`Fleet::groups`].
    pub(crate) group: Option<usize>,
    pub(crate) link: Option<Link>,
    pub(crate) state: NodeState,
    /// When it registered: by our own clock if we saw it arrive, since the API server's may differ.
    joined: Timestamp,
    /// Whether it lacks only a resource to be ready.
    lacks_resource: bool,
    /// Whether any decision has seen it ready.
    was_ready: bool,
    /// Whether this is the first decision that sees it in a group.
    pub(crate) is_new: bool,
}

/// A group as one decision sees it.
#[derive(Debug)]
pub(crate) struct Group {
    /// With the target that our calls under way will give it, and the maximum that they leave it.
    pub(crate) spec: NodeGroup,
    pub(crate) template: Option<Arc<Template>>,
    /// Positions in [`Fleet::members`].
    pub(crate) members: Vec<usize>,
    pub(crate) status: GroupStatus,
    /// The upcoming nodes that have not registered.
    pub(crate) awaited: u32,
    /// The nodes that are no longer expected, and may yet come.
    stragglers: u32,
    /// The date of its last failure to deliver, while that is remembered.
    pub(crate) failed_at: Option<Timestamp>,
    /// Whether it is a zero-or-max group that will never be whole.
    pub(crate) broken: bool,
    /// The machines without nodes that go when a zero-or-max group does.
    pub(crate) strays: Vec<Machine>,
    census: arrivals::Census,
}

impl Group {
    /// How many of its upcoming nodes this decision has given up on.
    pub(crate) fn timed_out(&self) -> u32 {
        self.census.timed_out
    }

    pub(crate) fn is_spot(&self) -> bool {
        self.template.iter().chain(&self.spec.template).any(|template| price_expander::is_spot(&template.node))
    }
}

/// All nodes and groups as one decision sees them.
#[derive(Debug)]
pub(crate) struct Fleet {
    /// In name order.
    pub(crate) members: Vec<Member>,
    /// In order of id.
    pub(crate) groups: Vec<Group>,
    pub(crate) counts: NodeCounts,
    pub(crate) gpu_label: Name,
    pub(crate) balancing_ignored_labels: Vec<Name>,
}

impl Fleet {
    pub(crate) fn member(&self, name: &str) -> Option<&Member> {
        let position = self.members.binary_search_by(|member| member.node.name.as_str().cmp(name)).ok()?;
        Some(&self.members[position])
    }

    pub(crate) fn position_of(&self, group: &str) -> Option<usize> {
        self.groups.binary_search_by(|known| known.spec.id.as_str().cmp(group)).ok()
    }

    pub(crate) fn group(&self, id: &str) -> Option<&Group> {
        self.position_of(id).map(|position| &self.groups[position])
    }

    pub(crate) fn group_of(&self, member: &Member) -> Option<&Group> {
        member.group.map(|position| &self.groups[position])
    }

    /// The nodes that no pod may count on but every limit must: how many there are of each kind.
    pub(crate) fn stragglers(&self) -> impl Iterator<Item = (&Node, u32)> {
        self.groups.iter().filter_map(|group| Some((&group.template.as_ref()?.node, group.stragglers)))
    }

    pub(crate) fn members_of(&self, group: &Group) -> impl Iterator<Item = &Member> + Clone {
        group.members.iter().map(|position| &self.members[*position])
    }
}

fn count<'m>(members: impl IntoIterator<Item = &'m Member>) -> NodeCounts {
    let mut counts = NodeCounts::default();
    for member in members {
        *match member.state {
            NodeState::Ready | NodeState::Warming => &mut counts.ready,
            NodeState::Starting | NodeState::Overdue => &mut counts.not_started,
            NodeState::Unready => &mut counts.unready,
            NodeState::Suspended => &mut counts.suspended,
            NodeState::BeingDeleted => &mut counts.being_deleted,
        } += 1;
        counts.resource_unready += u32::from(member.state == NodeState::Unready && member.lacks_resource);
    }
    counts
}
