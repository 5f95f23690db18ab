//! Changes a group so that only the intended instances can end.
//!
//! When the desired capacity falls below the number of instances, Auto Scaling picks the ones to end, and no call sets
//! it on condition that nothing has launched. So unmet demand is taken back only while every instance is protected from
//! scale-in. Where that is not allowed, the demand is written off in our own books instead.

use std::time::{Duration, SystemTime};

use core_types::{CloudError, InstanceState, Machine, NodeGroup, Timestamp};
use hashbrown::HashSet;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep};

use super::Aws;
use super::autoscaling::{Asg, Member, instance_id};
use super::client::Failure;
use super::reading::is_placeholder;
use crate::roster::{self, count, lock};

/// An instance launched this recently may be missing from an answer because the answer is behind.
const RECENT_LAUNCH: Duration = Duration::from_mins(2);

/// One group, read afresh, while nothing else of ours changes it.
pub(super) struct Change<'a> {
    aws: &'a Aws,
    asg: Asg,
    bounds: NodeGroup,
    /// The instances that earlier answers showed, and that were not leaving.
    known: HashSet<String>,
    _turn: OwnedMutexGuard<()>,
}

impl Aws {
    pub(super) async fn open(&self, id: &str) -> Result<Change<'_>, CloudError> {
        let (known, _turn) = self.roster.take_turn(id).await?;
        // An answer that is behind could have an instance terminated again, which lowers the capacity twice.
        if lock(&self.ledger).get(id).is_some_and(|account| account.in_doubt) {
            sleep(self.settings.consistency_delay).await;
            lock(&self.ledger).entry(id).in_doubt = false;
        }
        let asg = self.read_one(id).await.map_err(|error| CloudError::Refused(error.to_string()))?;
        if let Some(fault) = asg.fault() {
            return Err(CloudError::Refused(format!("group {id}: {fault}")));
        }
        let staying = known.instances.iter().filter(|instance| instance.state != InstanceState::Deleting);
        let known = staying.filter_map(|instance| instance_id(&instance.id)).map(str::to_owned).collect();
        Ok(Change { aws: self, bounds: self.bounds(&asg), asg, known, _turn })
    }

    async fn read_one(&self, name: &str) -> Result<Asg, CloudError> {
        let asked_at = Instant::now();
        let found = self.client.groups_named(&[name]).await?.pop();
        let mut asg = found.ok_or_else(|| CloudError::Refused(format!("there is no Auto Scaling group {name}")))?;
        lock(&self.ledger).correct(&mut asg, asked_at);
        Ok(asg)
    }
}

impl Change<'_> {
    fn target(&self) -> u32 {
        lock(&self.aws.ledger).target(&self.asg, self.asg.unmet())
    }

    /// The known instances that the latest answer leaves out. They may well be running.
    fn unlisted(&self) -> Vec<String> {
        let listed: HashSet<_> = self.asg.instances.items.iter().map(|member| &member.instance_id).collect();
        self.known.iter().filter(|id| !listed.contains(id)).cloned().collect()
    }

    fn existing(&self) -> u32 {
        count(self.asg.staying()) + count(self.unlisted())
    }

    /// Makes a call that changes the capacity. It is in doubt from the start, since it may be dropped at any point.
    async fn write(&self, call: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
        lock(&self.aws.ledger).entry(&self.asg.name).in_doubt = true;
        let outcome = call.await;
        lock(&self.aws.ledger).entry(&self.asg.name).in_doubt = outcome.as_ref().is_err_and(Failure::is_uncertain);
        outcome
    }

    /// Records that the desired capacity is now `desired`, and that `target` of it is wanted.
    fn record(&mut self, desired: u32, target: u32) {
        let mut ledger = lock(&self.aws.ledger);
        let account = ledger.entry(&self.asg.name);
        account.set_desired(self.asg.desired_capacity, desired, self.aws.settings.consistency_delay);
        account.written_off = desired.saturating_sub(target);
        self.asg.desired_capacity = desired;
    }

    async fn set_desired(&mut self, desired: u32, target: u32) -> Result<(), Failure> {
        if desired != self.asg.desired_capacity {
            self.write(self.aws.client.set_desired_capacity(&self.asg, desired)).await?;
        }
        self.record(desired, target);
        Ok(())
    }

    pub(super) async fn increase(mut self, count: u32) -> Result<(), CloudError> {
        let (target, start) = (roster::raised(&self.bounds, self.target(), count)?, SystemTime::now());
        self.set_desired(target.max(self.asg.desired_capacity), target).await?;
        lock(&self.aws.ledger).entry(&self.asg.name).raise(start);
        Ok(())
    }

    pub(super) async fn delete(mut self, machines: &[Machine], force: bool) -> Result<(), CloudError> {
        let (placeholders, real): (Vec<_>, Vec<_>) =
            machines.iter().partition(|it| is_placeholder(it.id(), &self.asg.name));
        let is = |member: &Member, machine: &Machine| {
            member.state().is_some() && instance_id(machine.id()) == Some(&member.instance_id)
        };
        if let Some(machine) =
            real.iter().find(|machine| !self.asg.instances.items.iter().any(|member| is(member, machine)))
        {
            return Err(roster::foreign(machine, &self.asg.name));
        }
        let named = self.asg.staying().filter(|member| real.iter().any(|machine| is(member, machine)));
        let named: Vec<_> = named.map(|member| member.instance_id.clone()).collect();
        // Some of the placeholders may have become instances by now, and those stay.
        let unwanted = count(placeholders).min(self.target().saturating_sub(self.existing()));
        let surplus = self.existing().saturating_sub(self.asg.desired_capacity);
        roster::lowered(&self.bounds, self.target(), count(&named).saturating_sub(surplus) + unwanted, force)?;

        self.aws.roster.forget(&self.asg.name, machines);
        for (done, instance) in (0..).zip(&named) {
            // With a surplus, as in an instance refresh, a lower capacity would have Auto Scaling end one more.
            // At the group's own minimum, it ends an instance only to replace it.
            let decrement = done >= surplus && self.asg.desired_capacity > self.asg.min_size;
            self.terminate(instance, decrement).await.map_err(|failure| roster::after(done, failure.into()))?;
        }
        let is_only_written_off = self.existing() == 0 && self.asg.desired_capacity > self.target();
        if unwanted > 0 || is_only_written_off {
            self.withdraw(unwanted, force).await.map_err(|error| roster::after(count(&named), error))?;
        }
        Ok(())
    }

    async fn terminate(&mut self, instance: &str, decrement: bool) -> Result<(), Failure> {
        let target = self.target();
        self.write(self.aws.client.terminate(instance, decrement)).await?;
        self.record(self.asg.desired_capacity - u32::from(decrement), target.saturating_sub(decrement.into()));
        let mut ledger = lock(&self.aws.ledger);
        ledger.entry(&self.asg.name).terminate(instance);
        ledger.correct(&mut self.asg, Instant::now());
        Ok(())
    }

    pub(super) async fn withdraw(&mut self, count: u32, force: bool) -> Result<(), CloudError> {
        let bounds = NodeGroup { min: if force { 0 } else { self.bounds.min }, ..self.bounds.clone() };
        let target = roster::withdrawn(&bounds, self.target(), count, self.existing())?;
        let (client, name) = (&self.aws.client, self.asg.name.clone());
        // Only an instance in service can be protected, and one that is pending may already have pods.
        let exposed: Vec<_> = self.asg.staying().filter(|member| !member.protected_from_scale_in).collect();
        if !self.unlisted().is_empty() || exposed.iter().any(|member| member.lifecycle_state != "InService") {
            return Err(CloudError::Refused(format!("group {name} cannot shrink while its instances are changing")));
        }
        let exposed: Vec<_> = exposed.iter().map(|member| member.instance_id.clone()).collect();

        let outcome = match client.set_protection(&name, &exposed, true).await {
            Ok(()) => self.lower_protected(target).await?,
            Err(failure) if failure.code.starts_with("AccessDenied") => {
                tracing::warn!(
                    group = name,
                    "unmet capacity stays desired: taking it back safely needs autoscaling:SetInstanceProtection"
                );
                self.record(self.asg.desired_capacity, target);
                return Ok(());
            }
            Err(failure) => Err(failure.into()),
        };
        self.release(&exposed).await;
        outcome
    }

    /// The outer error means that the protection must stay, since the group may have more instances than it desires.
    async fn lower_protected(&mut self, target: u32) -> Result<Result<(), CloudError>, CloudError> {
        let (before, name) = (self.asg.desired_capacity, self.asg.name.clone());
        let unsettled = |error: CloudError| {
            CloudError::Failed(format!("the instances of {name} stay protected from scale-in: {error}"))
        };
        let (lower, start) = (target.max(self.asg.min_size).min(before), Timestamp::from(SystemTime::now()));
        let lowered = match self.set_desired(lower, target).await.map_err(CloudError::from) {
            Err(refusal @ CloudError::Refused(_)) => return Ok(Err(refusal)),
            lowered => lowered,
        };
        sleep(self.aws.settings.consistency_delay).await;

        // Whatever was launched meanwhile is kept. In this order, a launch that ends between the two calls is seen.
        let launches = self.aws.client.launches(&name).await.map_err(|failure| unsettled(failure.into()))?;
        self.known = self.asg.staying().map(|member| member.instance_id.clone()).collect();
        self.asg = self.aws.read_one(&name).await.map_err(unsettled)?;
        if lowered.is_ok() && self.asg.desired_capacity == before {
            // The answer is further behind than it should be.
            self.asg.desired_capacity = lower;
        }
        let is_counted = |description: &str| {
            let mut ids = self.asg.instances.items.iter().map(|member| &member.instance_id).chain(&self.known);
            ids.any(|id| description.contains(id))
        };
        let on_their_way = launches.iter().filter(|launch| {
            let is_recent = start.since(launch.start_time) < RECENT_LAUNCH;
            (launch.is_unfinished() || (is_recent && !launch.has_failed())) && !is_counted(&launch.description)
        });
        let needed = (self.existing() + count(on_their_way)).min(before);
        if needed > self.asg.desired_capacity {
            self.set_desired(needed, needed).await.map_err(|failure| unsettled(failure.into()))?;
        }
        Ok(lowered)
    }

    async fn release(&self, protected: &[String]) {
        let in_service = self.asg.staying().filter(|member| member.lifecycle_state == "InService");
        let listed = in_service.map(|member| member.instance_id.clone()).collect();
        // The call fails whole if it names an instance that has left, as an unlisted one may have.
        for mut instances in [listed, self.unlisted()] {
            instances.retain(|id| protected.contains(id));
            if let Err(error) = self.aws.client.set_protection(&self.asg.name, &instances, false).await {
                tracing::warn!(group = self.asg.name, %error, "instances may stay protected from scale-in");
            }
        }
    }
}
