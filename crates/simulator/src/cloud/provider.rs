use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use core_types::{Cloud, CloudError, CloudProvider, CloudReader, Machine, Node, Refresh, Timestamp};

use super::{Datacenter, MachineEvent, SimulatedGroup};

/// The simulator's cloud as a [`CloudProvider`]. Its time stands still until [`advance`](Self::advance) moves it.
pub struct SimulatedCloud(Mutex<Inner>);

struct Inner {
    datacenter: Datacenter,
    nodes: Vec<Node>,
    now: Timestamp,
}

impl SimulatedCloud {
    /// A cloud with these groups, at the time `now`.
    pub fn new(groups: Vec<SimulatedGroup>, now: Timestamp) -> Self {
        let (datacenter, nodes) = Datacenter::new(groups, Cloud::default(), 0);
        Self(Mutex::new(Inner { datacenter, nodes, now }))
    }

    /// Lets machines boot and stop until `now`, and returns the nodes that there then are.
    pub fn advance(&self, now: Timestamp) -> Vec<Node> {
        let mut inner = self.lock();
        inner.now = now;
        for event in inner.datacenter.advance(now) {
            match event {
                MachineEvent::Joined(node) => inner.nodes.push(*node),
                MachineEvent::Gone { node } => inner.nodes.retain(|known| known.name != node),
            }
        }
        inner.nodes.clone()
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl CloudReader for SimulatedCloud {
    async fn refresh(&self, request: Refresh<'_>) -> Result<Cloud, CloudError> {
        Ok(self.lock().datacenter.read(request.now, request.defaults))
    }
}

#[async_trait]
impl CloudProvider for SimulatedCloud {
    async fn increase(&self, group: &str, count: u32) -> Result<(), CloudError> {
        let Inner { datacenter, now, .. } = &mut *self.lock();
        datacenter.increase(group, count, *now)
    }

    async fn decrease(&self, group: &str, count: u32) -> Result<(), CloudError> {
        self.lock().datacenter.decrease(group, count)
    }

    async fn delete(&self, group: &str, machines: &[Machine], force: bool) -> Result<(), CloudError> {
        let Inner { datacenter, now, .. } = &mut *self.lock();
        datacenter.delete(group, machines, force, *now)
    }
}
