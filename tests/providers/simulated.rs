use std::{sync::Mutex, time::Duration};

use async_trait::async_trait;
use core_types::{CloudProvider, GIB, Name, Node, NodeGroup, Resources, Timestamp};
use providers::contract::{self, Fixture, Mishap};
use simulator::{SimulatedCloud, SimulatedGroup};

const BOOT_TIME: Duration = Duration::from_mins(1);

struct Simulated(SimulatedCloud, Mutex<Timestamp>);

impl Simulated {
    fn advance(&self, by: Duration) -> Vec<Node> {
        let mut now = self.1.lock().unwrap();
        *now += by;
        self.0.advance(*now)
    }
}

#[async_trait]
impl Fixture for Simulated {
    fn provider(&self) -> &dyn CloudProvider {
        &self.0
    }

    fn groups(&self) -> [Name; 2] {
        ["a", "b"].map(Name::from)
    }

    async fn nodes(&self, group: &str) -> Vec<Node> {
        self.advance(Duration::ZERO).into_iter().filter(|node| node.labels.has("pool", group)).collect()
    }

    async fn settle(&self) {
        self.advance(2 * BOOT_TIME);
    }

    /// This cloud's readings are always whole.
    async fn set_mishap(&self, _: &str, _: Mishap, _: bool) -> bool {
        false
    }
}

#[tokio::test]
async fn keeps_the_contract() {
    let groups = ["a", "b"].map(|id| {
        let mut node = Node::new("template", Resources::new(4000, 16 * GIB).with_pods(110));
        node.labels.set("pool", id);
        let group = NodeGroup {
            target: contract::SIZE,
            template: Some(std::sync::Arc::new(node.into())),
            ..NodeGroup::new(id, contract::MIN, contract::MAX)
        };
        SimulatedGroup { group, boot_time: BOOT_TIME, nodes: Vec::new() }
    });
    let cloud = SimulatedCloud::new(groups.into(), Timestamp::EPOCH);
    contract::verify(&Simulated(cloud, Mutex::new(Timestamp::EPOCH))).await.unwrap();
}
