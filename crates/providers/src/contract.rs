//! The promises that the autoscaler relies on, as a test to run against any provider.
//!
//! Implement [`Fixture`] over a test cloud of yours, and call [`verify`] from a Tokio test.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use core_types::{
    Cloud, CloudProvider, GroupOptions, InstanceState, Machine, Name, Node, NodeGroup, Refresh, Timestamp,
};
use tokio::time::{Instant, sleep};

/// The minimum of each of the fixture's groups.
pub const MIN: u32 = 1;
/// The maximum of each of the fixture's groups.
pub const MAX: u32 = 6;
/// How many machines run in each of the fixture's groups at first.
pub const SIZE: u32 = 3;

/// How long a change made behind the provider's back may take to show.
const PATIENCE: Duration = Duration::from_mins(1);
const POLL: Duration = Duration::from_millis(50);

/// Something that goes wrong with one group of a [`Fixture`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// It cannot be read, or is misconfigured.
    Broken,
    /// Its machines all run, but only one is listed.
    PartlyListed,
    /// Its machines all run, but none is listed.
    EmptilyListed,
    /// Its machines all run, but the group itself is not listed.
    Unlisted,
}

/// A provider with two groups, each with the bounds [`MIN`] and [`MAX`] and [`SIZE`] ready nodes, and the cloud behind it.
///
/// Methods panic if the cloud cannot be reached.
#[async_trait]
pub trait Fixture: Send + Sync {
    /// The provider under test.
    fn provider(&self) -> &dyn CloudProvider;

    /// The ids of the two groups.
    fn groups(&self) -> [Name; 2];

    /// The ready nodes of the machines that really run in `group`.
    async fn nodes(&self, group: &str) -> Vec<Node>;

    /// Lets the cloud catch up with its targets: machines start and register, or end.
    async fn settle(&self);

    /// Starts or ends a mishap. Returns false if this cloud cannot have it.
    async fn set_mishap(&self, group: &str, mishap: Mishap, present: bool) -> bool;
}

/// A broken promise.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the provider breaks the promise that {promise}: {evidence}")]
pub struct Violation {
    /// What was promised.
    pub promise: &'static str,
    /// What happened instead.
    pub evidence: String,
}

/// Checks every promise, and returns the mishaps that the fixture could not stage.
pub async fn verify(fixture: &dyn Fixture) -> Result<Vec<Mishap>, Violation> {
    let [group, other] = fixture.groups();
    let mut trial = Trial { fixture, group, other, now: SystemTime::now().into(), unstaged: Vec::new() };
    let broken = |promise| move |evidence| Violation { promise, evidence };
    trial.listing().await.map_err(broken("it lists each group's bounds, target and machines"))?;
    trial.bounds().await.map_err(broken("bounds hold"))?;
    trial.foreign_node().await.map_err(broken("a foreign node is refused"))?;
    trial.withdrawal().await.map_err(broken("withdrawing demand never ends a running machine"))?;
    trial
        .short_listings()
        .await
        .map_err(broken("a short listing makes no running machine look unregistered or gone"))?;
    trial.increase().await.map_err(broken("a resize shows in the target at once"))?;
    trial.deletion().await.map_err(broken("deletion removes exactly the named machines"))?;
    trial.isolation().await.map_err(broken("an error in one group leaves the rest usable"))?;
    Ok(trial.unstaged)
}

type Finding<T = ()> = Result<T, String>;

struct Trial<'a> {
    fixture: &'a dyn Fixture,
    group: Name,
    other: Name,
    now: Timestamp,
    unstaged: Vec<Mishap>,
}

fn expect<T: PartialEq + std::fmt::Debug>(what: &str, found: T, expected: T) -> Finding {
    if found == expected { Ok(()) } else { Err(format!("{what} should be {expected:?}, but is {found:?}")) }
}

fn find<'c>(cloud: &'c Cloud, id: &Name) -> Finding<&'c NodeGroup> {
    cloud.groups.iter().find(|group| group.id == *id).ok_or_else(|| format!("group {id} is missing"))
}

fn ids(nodes: &[Node]) -> BTreeSet<Name> {
    nodes.iter().map(|node| node.provider_id.clone()).collect()
}

fn staying(group: &NodeGroup) -> BTreeSet<Name> {
    group.instances.iter().filter(|it| it.state != InstanceState::Deleting).map(|it| it.id.clone()).collect()
}

fn machines<'n>(nodes: impl IntoIterator<Item = &'n Node>) -> Vec<Machine> {
    nodes.into_iter().map(|node| Machine::Registered(Arc::new(node.clone()))).collect()
}

impl Trial<'_> {
    fn provider(&self) -> &dyn CloudProvider {
        self.fixture.provider()
    }

    async fn nodes(&self) -> Vec<Node> {
        self.fixture.nodes(&self.group).await
    }

    async fn read(&self) -> Finding<Cloud> {
        let nodes = self.nodes().await.into_iter().chain(self.fixture.nodes(&self.other).await);
        let nodes: Vec<_> = nodes.map(Arc::new).collect();
        let request = Refresh { now: self.now, nodes: &nodes, defaults: &GroupOptions::default() };
        self.provider().refresh(request).await.map_err(|error| format!("the refresh failed: {error}"))
    }

    /// Reads again and again, each time later than any cache should last, until `check` passes.
    async fn eventually(&mut self, check: impl Fn(&Cloud) -> Finding) -> Finding {
        let start = Instant::now();
        loop {
            self.now += Duration::from_mins(2);
            match check(&self.read().await?) {
                Err(_) if start.elapsed() < PATIENCE => sleep(POLL).await,
                finding => return finding,
            }
        }
    }

    /// Lets the cloud settle, after which `size` machines must run and be listed. Returns their ids.
    async fn settled(&mut self, size: u32) -> Finding<BTreeSet<Name>> {
        self.fixture.settle().await;
        let (id, running) = (self.group.clone(), ids(&self.nodes().await));
        expect("the number of running machines", running.len(), size as usize)?;
        self.eventually(|cloud| {
            let group = find(cloud, &id)?;
            expect("the group's error", &group.error, &None)?;
            expect("the group's hold", &group.hold, &None)?;
            expect("the minimum, target and maximum", [group.min, group.target, group.max], [MIN, size, MAX])?;
            expect("the list of machines", &staying(group), &running)
        })
        .await?;
        Ok(running)
    }

    async fn listing(&mut self) -> Finding {
        self.settled(SIZE).await?;
        expect("the time of the reading", self.read().await?.read_at, self.now)
    }

    async fn bounds(&mut self) -> Finding {
        let nodes = self.nodes().await;
        let too_many = self.provider().increase(&self.group, MAX - SIZE + 1).await;
        expect("the refusal of an increase beyond the maximum", too_many.is_err(), true)?;
        let too_few = self.provider().delete(&self.group, &machines(&nodes), false).await;
        expect("the refusal of a deletion below the minimum", too_few.is_err(), true)?;
        expect("the refusal of an unknown group", self.provider().increase("no-such-group", 1).await.is_err(), true)?;
        expect("the running machines", self.settled(SIZE).await?, ids(&nodes))
    }

    async fn foreign_node(&mut self) -> Finding {
        let (own, foreign) = (self.nodes().await, self.fixture.nodes(&self.other).await);
        let mixed = machines(own.first().into_iter().chain(foreign.first()));
        expect("the refusal", self.provider().delete(&self.group, &mixed, false).await.is_err(), true)?;
        expect("the group's running machines", self.settled(SIZE).await?, ids(&own))?;
        expect("the other group's running machines", ids(&self.fixture.nodes(&self.other).await), ids(&foreign))
    }

    async fn withdrawal(&mut self) -> Finding {
        let running = ids(&self.nodes().await);
        expect("the refusal", self.provider().decrease(&self.group, 1).await.is_err(), true)?;
        expect("the running machines", self.settled(SIZE).await?, running)
    }

    async fn short_listings(&mut self) -> Finding {
        let running = ids(&self.nodes().await);
        for mishap in [Mishap::PartlyListed, Mishap::EmptilyListed, Mishap::Unlisted] {
            if !self.fixture.set_mishap(&self.group, mishap, true).await {
                self.unstaged.push(mishap);
                continue;
            }
            // Nothing should change, so there is nothing to wait for: look for a while.
            for _ in 0..10 {
                self.now += Duration::from_secs(20);
                sleep(POLL).await;
                if let Ok(cloud) = self.read().await {
                    expect(&format!("while {mishap:?}, the list"), &staying(find(&cloud, &self.group)?), &running)?;
                }
            }
            let withdrawal = self.provider().decrease(&self.group, 1).await;
            expect(&format!("while {mishap:?}, the refusal of a withdrawal"), withdrawal.is_err(), true)?;
            self.fixture.set_mishap(&self.group, mishap, false).await;
            expect("the running machines", &self.settled(SIZE).await?, &running)?;
        }
        Ok(())
    }

    async fn increase(&mut self) -> Finding {
        let running = ids(&self.nodes().await);
        let (first, second) =
            futures::join!(self.provider().increase(&self.group, 1), self.provider().increase(&self.group, 1));
        expect("the outcome of two increases at once", (first, second), (Ok(()), Ok(())))?;
        expect("the target", find(&self.read().await?, &self.group)?.target, SIZE + 2)?;
        expect("whether the earlier machines still run", self.settled(SIZE + 2).await?.is_superset(&running), true)
    }

    async fn deletion(&mut self) -> Finding {
        // Neither the oldest nor the newest, which a cloud might pick by itself.
        let mut spared = self.nodes().await;
        let named = machines(&[spared.remove(3), spared.remove(1)]);
        expect("the outcome", self.provider().delete(&self.group, &named, false).await, Ok(()))?;
        let cloud = self.read().await?;
        expect("the target", find(&cloud, &self.group)?.target, SIZE)?;
        expect("the list of machines", staying(find(&cloud, &self.group)?), ids(&spared))?;
        expect("the running machines", self.settled(SIZE).await?, ids(&spared))
    }

    async fn isolation(&mut self) -> Finding {
        let other = self.other.clone();
        if !self.fixture.set_mishap(&other, Mishap::Broken, true).await {
            self.unstaged.push(Mishap::Broken);
            return Ok(());
        }
        self.eventually(|cloud| expect("whether it has an error", find(cloud, &other)?.error.is_some(), true)).await?;
        expect("the outcome of an increase", self.provider().increase(&self.group, 1).await, Ok(()))?;
        self.settled(SIZE + 1).await?;
        self.fixture.set_mishap(&other, Mishap::Broken, false).await;
        Ok(())
    }
}
