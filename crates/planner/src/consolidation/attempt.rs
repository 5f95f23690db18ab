//! One replacement under way: its new nodes come, and only then do its old ones go.

use std::time::Duration;

use core_types::{Name, Timestamp};
use serde::{Deserialize, Serialize};

use super::Move;
use crate::fleet::NodeState;
use crate::scale_down::{Exceptions, Ground, Survey};
use crate::{Now, PauseLevel, Replacement};

/// Once some of the old nodes have gone, how long the rest wait for budgets to recover and for their turn.
const PATIENCE: Duration = Duration::from_mins(15);

/// A new node, and the uids of the pods planned on it.
pub(super) type Planned = (Name, Vec<Name>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Attempt {
    pub(super) replacement: Replacement,
    /// The new nodes that have registered, by name.
    pub(super) arrivals: Vec<Planned>,
    /// How many of those, at the front, were there already.
    pub(super) reused: usize,
    /// Those that have not, by group.
    awaited: Vec<Planned>,
    /// The pods planned on nodes that were there before: each one's uid, and the node.
    rooms: Vec<(Name, Name)>,
    begun_at: Timestamp,
    /// When the new nodes became ready, or an old one was last being removed.
    last_progress: Option<Timestamp>,
    /// The old nodes whose removal has not started.
    waiting: Vec<Name>,
}

impl Attempt {
    pub(super) fn new(Move { replacement, new_nodes, reused, rooms, .. }: Move, now: &Now) -> Self {
        let (waiting, begun_at) = (replacement.nodes.clone(), now.time());
        Self {
            replacement,
            reused: reused.len(),
            arrivals: reused,
            awaited: new_nodes,
            rooms,
            begun_at,
            last_progress: None,
            waiting,
        }
    }

    /// How scale-down is to treat its nodes now; nothing once it is complete; or why it cannot be.
    pub(super) fn follow(&mut self, ground: Ground<'_>) -> Result<Option<Exceptions>, String> {
        let Ground { fleet, removals, now, .. } = ground;
        let is_removing = |node: &Name| removals.nodes().any(|doomed| doomed.node.name == *node);
        self.waiting.retain(|node| {
            fleet.member(node).is_some_and(|it| it.state != NodeState::BeingDeleted) && !is_removing(node)
        });
        if self.replacement.nodes.iter().any(is_removing) {
            self.last_progress = Some(now.time());
        } else if self.waiting.is_empty() {
            return self.last_progress.map(|_| None).ok_or_else(|| "its old nodes are gone".into());
        }
        if self
            .waiting
            .iter()
            .filter_map(|node| fleet.group_of(fleet.member(node)?))
            .any(|it| it.status.pause != PauseLevel::Running)
        {
            return Err("removals are paused".into());
        }
        let arrivals = |attempt: &Self| attempt.arrivals.iter().map(|(node, _)| node.clone()).collect::<Vec<_>>();
        if !self.new_nodes_are_ready(ground)? {
            let held = [self.waiting.clone(), arrivals(self)].concat();
            return Ok(Some(Exceptions { held, ..Exceptions::default() }));
        }
        if now.reached(*self.last_progress.get_or_insert(now.time()) + PATIENCE) {
            return Err("its old nodes could not be drained in time".into());
        }
        let on_new =
            self.arrivals.iter().flat_map(|(node, pods)| pods.iter().map(move |uid| (uid.clone(), node.clone())));
        let rooms = on_new.chain(self.rooms.iter().cloned()).collect();
        Ok(Some(Exceptions { replaced: self.waiting.clone(), held: arrivals(self), rooms }))
    }

    fn new_nodes_are_ready(&mut self, Ground { fleet, now, .. }: Ground<'_>) -> Result<bool, String> {
        for member in fleet.members.iter().filter(|member| member.is_new) {
            let group = fleet.group_of(member).map(|group| &group.spec.id);
            if let Some(position) = self.awaited.iter().position(|(awaited, _)| Some(awaited) == group) {
                self.arrivals.push((member.node.name.clone(), self.awaited.remove(position).1));
            }
        }
        let mut ready = self.awaited.is_empty();
        for (node, _) in &self.arrivals {
            match fleet.member(node).map(|member| member.state) {
                Some(NodeState::Ready) => {}
                Some(NodeState::Starting | NodeState::Warming) => ready = false,
                _ => return Err(format!("the new node {node} is not usable")),
            }
        }
        for id in self.replacement.with.nodes.keys().filter(|_| !ready) {
            let group = fleet.group(id).ok_or_else(|| format!("group {id} is gone"))?;
            let options = &group.spec.options;
            let deadline = self.begun_at + options.max_provision_time + options.max_startup_time;
            if group.failed_at >= Some(now.date_of(self.begun_at)) || now.reached(deadline) {
                return Err(format!("group {id} did not deliver"));
            }
        }
        Ok(ready)
    }

    /// Before the first old node goes, all of them must still be able to.
    pub(super) fn review(&self, survey: &Survey<'_>) -> Result<(), String> {
        if self.last_progress.is_none() || self.waiting.len() < self.replacement.nodes.len() {
            return Ok(());
        }
        match survey.unremovable.iter().find(|verdict| self.waiting.contains(&verdict.node)) {
            Some(verdict) => {
                Err(format!("node {} can no longer go ({}) {}", verdict.node, verdict.reason, verdict.detail))
            }
            None => Ok(()),
        }
    }
}
