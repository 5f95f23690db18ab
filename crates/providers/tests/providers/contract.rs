//! The contract suite itself must notice a provider that breaks a promise.

use async_trait::async_trait;
use core_types::{Cloud, CloudError, CloudProvider, CloudReader, Machine, Name, Node, Refresh};
use providers::contract::{self, Fixture, Mishap};

use crate::grpc::Served;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    IgnoresMaximum,
    WithdrawsRunningMachines,
    TrustsShortListings,
    PicksItsOwnVictims,
    FailsWhole,
}

struct Flawed(Served, Flaw);

#[async_trait]
impl CloudReader for Flawed {
    async fn refresh(&self, request: Refresh<'_>) -> Result<Cloud, CloudError> {
        let nodes = if self.1 == Flaw::TrustsShortListings { &[] } else { request.nodes };
        let cloud = self.0.provider.refresh(Refresh { nodes, ..request }).await?;
        match cloud.groups.iter().find_map(|group| group.error.clone()) {
            Some(error) if self.1 == Flaw::FailsWhole => Err(CloudError::Failed(error)),
            _ => Ok(cloud),
        }
    }
}

#[async_trait]
impl CloudProvider for Flawed {
    async fn increase(&self, group: &str, count: u32) -> Result<(), CloudError> {
        self.0.provider.increase(group, if self.1 == Flaw::IgnoresMaximum { 1 } else { count }).await
    }

    async fn decrease(&self, group: &str, count: u32) -> Result<(), CloudError> {
        if self.1 == Flaw::WithdrawsRunningMachines {
            self.0.cloud.edit(group, |group| drop(group.running.pop()));
        }
        self.0.provider.decrease(group, count).await
    }

    async fn delete(&self, group: &str, machines: &[Machine], force: bool) -> Result<(), CloudError> {
        let oldest = self.nodes(group).await.into_iter().take(machines.len());
        let oldest: Vec<_> = oldest.map(|node| Machine::Registered(node.into())).collect();
        let picks = self.1 == Flaw::PicksItsOwnVictims && self.nodes(group).await.len() > contract::SIZE as usize;
        self.0.provider.delete(group, if picks { &oldest } else { machines }, force).await
    }
}

#[async_trait]
impl Fixture for Flawed {
    fn provider(&self) -> &dyn CloudProvider {
        self
    }

    fn groups(&self) -> [Name; 2] {
        self.0.groups()
    }

    async fn nodes(&self, group: &str) -> Vec<Node> {
        self.0.nodes(group).await
    }

    async fn settle(&self) {
        self.0.settle().await;
    }

    async fn set_mishap(&self, group: &str, mishap: Mishap, present: bool) -> bool {
        self.0.set_mishap(group, mishap, present).await
    }
}

#[tokio::test]
async fn names_the_promise_that_a_flaw_breaks() {
    let flaws = [
        (Flaw::IgnoresMaximum, "bounds hold"),
        (Flaw::WithdrawsRunningMachines, "withdrawing demand"),
        (Flaw::TrustsShortListings, "a short listing"),
        (Flaw::PicksItsOwnVictims, "exactly the named machines"),
        (Flaw::FailsWhole, "an error in one group"),
    ];
    let checks = flaws.map(|(flaw, promise)| async move {
        let violation = contract::verify(&Flawed(Served::for_contract().await, flaw)).await.unwrap_err();
        assert!(violation.promise.contains(promise), "{flaw:?}: {violation}");
    });
    futures::future::join_all(checks).await;
}
