mod reading;
mod resizing;
mod script;

use async_trait::async_trait;
use core_types::{CloudProvider, Name, Node, NodeGroup};
use providers::aws::{Aws, Settings};
use providers::contract::{self, Fixture, Mishap};

use self::script::{Group, Script};

struct Account {
    script: Script,
    provider: Aws,
}

impl Account {
    async fn new(groups: impl IntoIterator<Item = (impl ToString, Group)>, settings: Settings) -> Self {
        let script = Script::start(groups).await;
        Self { provider: script.provider(settings), script }
    }

    /// One group, `a`, which has been read once.
    async fn with(group: Group) -> Self {
        let account = Self::new([("a", group)], Script::settings()).await;
        account.read(0).await;
        account
    }

    async fn read(&self, minutes: u64) -> Vec<NodeGroup> {
        let nodes = {
            let state = self.script.state();
            state.groups.keys().flat_map(|group| state.nodes(group)).collect()
        };
        crate::read(&self.provider, nodes, minutes).await.groups
    }
}

#[async_trait]
impl Fixture for Account {
    fn provider(&self) -> &dyn CloudProvider {
        &self.provider
    }

    fn groups(&self) -> [Name; 2] {
        ["a", "b"].map(Name::from)
    }

    async fn nodes(&self, group: &str) -> Vec<Node> {
        self.script.state().nodes(group)
    }

    async fn settle(&self) {
        self.script.state().settle();
    }

    async fn set_mishap(&self, group: &str, mishap: Mishap, present: bool) -> bool {
        let mut state = self.script.state();
        let group = state.group(group);
        match mishap {
            Mishap::Broken if present => group.launches += "<DesiredCapacityType>vcpu</DesiredCapacityType>",
            Mishap::Broken => {}
            Mishap::PartlyListed => group.hidden = if present { 2 } else { 0 },
            Mishap::EmptilyListed => group.hidden = if present { usize::MAX } else { 0 },
            Mishap::Unlisted => group.unlisted = present,
        }
        true
    }
}

#[tokio::test]
async fn keeps_the_contract() {
    let groups = ["a", "b"].map(|name| {
        let mut group = Group::new(name, contract::SIZE as usize);
        (group.min, group.max) = (contract::MIN as usize, contract::MAX as usize);
        (name, group)
    });
    assert_eq!(contract::verify(&Account::new(groups, Script::settings()).await).await, Ok(vec![]));
}
