//! A cloud whose machines boot and stop in virtual time.

mod pool;
mod provider;

use std::time::Duration;

use core_types::{Cloud, CloudError, GroupOptions, Instance, Machine, Name, Node, NodeGroup, Timestamp};
pub(crate) use pool::{Pool, Shortage, State};
pub use provider::SimulatedCloud;

use crate::agenda::Agenda;

/// How long a deleted machine takes to go, and is still paid for.
const STOP_TIME: Duration = Duration::from_secs(30);
/// How long a node is registered before it is ready. It is part of the boot time.
pub(crate) const NODE_START_TIME: Duration = Duration::from_secs(15);

/// A node group as it is at the start.
#[derive(Clone, Debug)]
pub struct SimulatedGroup {
    /// Its id, bounds, price, template and first target. Of its options, only `zero_or_max` is read.
    pub group: NodeGroup,
    /// The time from asking for a machine to its node being ready, give or take a tenth.
    pub boot_time: Duration,
    /// The nodes that exist already. Copies of the template make up the rest of the target.
    pub nodes: Vec<Node>,
}

/// What the cluster sees of a change in the cloud.
#[derive(Debug)]
pub(crate) enum MachineEvent {
    Joined(Box<Node>),
    Gone { node: Name },
}

pub(crate) struct Datacenter {
    pub(crate) pools: Vec<Pool>,
    /// The share of new machines that never become nodes.
    pub(crate) dud_rate: f64,
    /// Rises with every change that a reading would show.
    pub(crate) revision: u64,
    /// What a reading holds besides the groups.
    traits: Cloud,
    /// When a machine, by its pool and id, has booted or stopped.
    agenda: Agenda<(usize, Name)>,
    chance: fastrand::Rng,
}

impl Datacenter {
    /// The cloud, and the nodes that it starts with.
    pub(crate) fn new(groups: Vec<SimulatedGroup>, traits: Cloud, seed: u64) -> (Self, Vec<Node>) {
        let mut nodes = Vec::new();
        let pools = groups.into_iter().map(|group| Pool::new(group, &mut nodes)).collect();
        let chance = fastrand::Rng::with_seed(seed);
        (Self { pools, dud_rate: 0.0, revision: 0, traits, agenda: Agenda::default(), chance }, nodes)
    }

    pub(crate) fn gpu_label(&self) -> &str {
        &self.traits.gpu_label
    }

    pub(crate) fn pool(&self, id: &str) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.group.id == id)
    }

    fn position(&self, id: &str) -> Result<usize, CloudError> {
        self.pools.iter().position(|pool| pool.group.id == id).ok_or_else(|| refused(format!("there is no group {id}")))
    }

    pub(crate) fn read(&self, read_at: Timestamp, defaults: &GroupOptions) -> Cloud {
        let read = |pool: &Pool| NodeGroup {
            instances: pool.instances().collect::<Vec<Instance>>(),
            options: GroupOptions { zero_or_max: pool.group.options.zero_or_max, ..defaults.clone() },
            ..pool.group.clone()
        };
        Cloud { read_at, groups: self.pools.iter().map(read).collect(), ..self.traits.clone() }
    }

    pub(crate) fn increase(&mut self, id: &str, count: u32, now: Timestamp) -> Result<(), CloudError> {
        let position = self.position(id)?;
        let pool = &mut self.pools[position];
        if count == 0 || count > pool.group.headroom() {
            return Err(refused(format!("{id} has room for {} more nodes, not {count}", pool.group.headroom())));
        }
        if pool.shortage() == Some(Shortage::Refused) {
            return Err(refused(format!("{id} is out of stock")));
        }
        pool.group.target += count;
        self.fill(position, now);
        Ok(())
    }

    pub(crate) fn decrease(&mut self, id: &str, count: u32) -> Result<(), CloudError> {
        let position = self.position(id)?;
        let pool = &mut self.pools[position];
        if count == 0 || count > pool.unmet() {
            return Err(refused(format!("{id} lacks {} machines, not {count}", pool.unmet())));
        }
        pool.group.target -= count;
        self.revision += 1;
        Ok(())
    }

    pub(crate) fn delete(
        &mut self,
        id: &str,
        machines: &[Machine],
        force: bool,
        now: Timestamp,
    ) -> Result<(), CloudError> {
        let position = self.position(id)?;
        let pool = &mut self.pools[position];
        let mut doomed = Vec::new();
        for machine in machines.iter().map(Machine::id) {
            match pool.state(machine) {
                None => return Err(refused(format!("{machine} is not in {id}"))),
                Some(State::Stopping) => {}
                Some(_) if doomed.contains(&machine) => {}
                Some(_) => doomed.push(machine),
            }
        }
        let target = pool.group.target - doomed.len() as u32;
        if target < pool.group.min && !force && !doomed.is_empty() {
            return Err(refused(format!("{id} would fall below its minimum of {}", pool.group.min)));
        }
        pool.group.target = target;
        doomed.into_iter().for_each(|machine| self.stop(position, machine, now));
        Ok(())
    }

    /// Takes a machine back, as a cloud does with a spot one. The group tries to replace it.
    pub(crate) fn reclaim(&mut self, pool: usize, machine: &Name, now: Timestamp) {
        self.stop(pool, machine, now);
        self.fill(pool, now);
    }

    pub(crate) fn begin_shortage(&mut self, pool: usize, shortage: Shortage) {
        self.pools[pool].shortages.push(shortage);
    }

    pub(crate) fn end_shortage(&mut self, pool: usize, shortage: Shortage, now: Timestamp) {
        let shortages = &mut self.pools[pool].shortages;
        if let Some(position) = shortages.iter().position(|known| *known == shortage) {
            shortages.remove(position);
        }
        self.fill(pool, now);
    }

    fn stop(&mut self, pool: usize, machine: &Name, now: Timestamp) {
        self.revision += 1;
        if self.pools[pool].state(machine) == Some(State::Failed) {
            self.pools[pool].remove(machine);
        } else {
            self.pools[pool].set_state(machine, State::Stopping);
            self.agenda.add(now + STOP_TIME, (pool, machine.clone()));
        }
    }

    /// Launches machines for the demand that none has met.
    fn fill(&mut self, position: usize, now: Timestamp) {
        self.revision += 1;
        let pool = &mut self.pools[position];
        for _ in 0..pool.unmet() {
            match pool.shortage() {
                Some(Shortage::Silent | Shortage::Refused) => return,
                Some(Shortage::Reported) => drop(pool.launch(State::Failed)),
                None if self.chance.f64() < self.dud_rate => drop(pool.launch(State::Dud)),
                None => {
                    let boot_time = Duration::from_secs(pool.boot_time.as_secs() * self.chance.u64(90..=110) / 100);
                    let machine = pool.launch(State::Booting);
                    self.agenda.add(now + boot_time.saturating_sub(NODE_START_TIME), (position, machine));
                }
            }
        }
    }

    pub(crate) fn next_due(&self) -> Timestamp {
        self.agenda.next_due()
    }

    pub(crate) fn advance(&mut self, now: Timestamp) -> Vec<MachineEvent> {
        let mut events = Vec::new();
        while let Some((position, machine)) = self.agenda.pop_due(now) {
            self.revision += 1;
            let pool = &mut self.pools[position];
            match pool.state(&machine) {
                Some(State::Booting) => {
                    pool.set_state(&machine, State::Running);
                    events.push(MachineEvent::Joined(Box::new(pool.new_node(&machine))));
                }
                Some(State::Stopping) => events.extend(pool.remove(&machine).map(|node| MachineEvent::Gone { node })),
                _ => {}
            }
        }
        events
    }
}

fn refused(why: String) -> CloudError {
    CloudError::Refused(why)
}
