//! The machines of one group.

use std::collections::BTreeMap;
use std::time::Duration;

use core_types::{Instance, InstanceError, InstanceState, Name, Node, NodeGroup};
use serde::Deserialize;

use super::SimulatedGroup;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Booting,
    Running,
    /// It runs and is paid for, but will never become a node.
    Dud,
    /// It could not be made.
    Failed,
    Stopping,
}

/// How a cloud behaves when it has no machines to give.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Shortage {
    /// It lists the machines with an error.
    #[default]
    Reported,
    /// It refuses the call.
    Refused,
    /// It raises the target, and nothing comes.
    Silent,
}

struct Entry {
    state: State,
    /// The name that its node has, or would have.
    node: Name,
}

pub(crate) struct Pool {
    /// Without its instances.
    pub(crate) group: NodeGroup,
    pub(crate) boot_time: Duration,
    pub(super) shortages: Vec<Shortage>,
    machines: BTreeMap<Name, Entry>,
    launched: u64,
}

impl Pool {
    /// Adds the nodes that it starts with to `nodes`.
    pub(super) fn new(setup: SimulatedGroup, nodes: &mut Vec<Node>) -> Self {
        let SimulatedGroup { mut group, boot_time, nodes: existing } = setup;
        group.instances.clear();
        group.target = group.target.max(existing.len() as u32);
        let entry = |node: &Node| (node.provider_id.clone(), Entry { state: State::Running, node: node.name.clone() });
        let machines = existing.iter().map(entry).collect();
        let mut pool = Self { group, boot_time, shortages: Vec::new(), machines, launched: 0 };
        nodes.extend(existing);
        for _ in 0..pool.unmet() {
            let machine = pool.launch(State::Running);
            nodes.push(pool.new_node(&machine));
        }
        pool
    }

    pub(super) fn shortage(&self) -> Option<Shortage> {
        self.shortages.last().copied()
    }

    /// Each machine's id, its state and its node's name.
    pub(crate) fn machines(&self) -> impl Iterator<Item = (&Name, State, &Name)> {
        self.machines.iter().map(|(id, entry)| (id, entry.state, &entry.node))
    }

    pub(crate) fn count(&self, wanted: impl Fn(State) -> bool) -> u32 {
        self.machines.values().filter(|entry| wanted(entry.state)).count() as u32
    }

    /// The part of the target that no machine stands for.
    pub(crate) fn unmet(&self) -> u32 {
        self.group.target - self.count(|state| state != State::Stopping)
    }

    pub(crate) fn state(&self, machine: &Name) -> Option<State> {
        self.machines.get(machine).map(|entry| entry.state)
    }

    pub(super) fn set_state(&mut self, machine: &Name, state: State) {
        self.machines.entry(machine.clone()).and_modify(|entry| entry.state = state);
    }

    pub(super) fn launch(&mut self, state: State) -> Name {
        self.launched += 1;
        // The dot keeps `a` and `a-1` from sharing a name, and both from taking that of a real node.
        let id = Name::from(format!("{}.n{}", self.group.id, self.launched));
        self.machines.insert(id.clone(), Entry { state, node: id.clone() });
        id
    }

    /// Returns the name of its node.
    pub(super) fn remove(&mut self, machine: &Name) -> Option<Name> {
        self.machines.remove(machine).map(|entry| entry.node)
    }

    pub(crate) fn new_node(&self, machine: &Name) -> Node {
        self.group.template.as_ref().map_or(&Node::default(), |template| &template.node).renamed(machine)
    }

    pub(super) fn instances(&self) -> impl Iterator<Item = Instance> {
        let out_of_stock = || InstanceError {
            out_of_resources: true,
            code: "OutOfStock".into(),
            message: "the cloud has no such machine to give".into(),
        };
        self.machines().map(move |(id, state, _)| Instance {
            id: id.clone(),
            state: match state {
                State::Booting | State::Failed => InstanceState::Creating,
                State::Running | State::Dud => InstanceState::Running,
                State::Stopping => InstanceState::Deleting,
            },
            error: (state == State::Failed).then(|| Box::new(out_of_stock())),
        })
    }
}
