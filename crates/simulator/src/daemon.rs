//! The autoscaler's process in virtual time: its watches, its pace, its calls, and the faults that befall them.

use std::collections::BTreeMap;
use std::time::Duration;

use core_types::{Cloud, Kind, Timestamp};
use planner::{Action, ActionError, Cluster, Effect, Notice, Outcome, Plan, Progress, Settings, Step, checker};

use crate::Decider;
use crate::agenda::Agenda;
use crate::faults::Faults;
use crate::world::{Change, World};

/// One way of a healthy call.
const LATENCY: Duration = Duration::from_millis(50);
/// How long pending pods are gathered before a decision.
const GATHERING: Duration = Duration::from_millis(250);
const SHORTEST_REST: Duration = Duration::from_millis(100);
/// The Lease of a process that has crashed runs out after this.
const TAKEOVER: Duration = Duration::from_secs(15);

/// Is told what the autoscaler does.
pub(crate) trait Observer {
    fn decided(&mut self, _plan: &Plan, _findings: &[checker::Finding], _world: &World<'_>) {}

    fn noticed(&mut self, _notice: &Notice, _world: &World<'_>) {}

    /// Just before `step` reaches the world.
    fn executing(&mut self, _step: &Step, _world: &World<'_>) {}

    /// Just after it has succeeded there.
    fn executed(&mut self, _step: &Step, _world: &World<'_>) {}

    /// The process has been hit by a fault that is worth a line in the story.
    fn struck(&mut self, _fault: Blow, _world: &World<'_>) {}
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Blow {
    Crash,
    ClockJump { seconds: i64 },
}

impl<A: Observer, B: Observer> Observer for (&mut A, &mut B) {
    fn decided(&mut self, plan: &Plan, findings: &[checker::Finding], world: &World<'_>) {
        self.0.decided(plan, findings, world);
        self.1.decided(plan, findings, world);
    }

    fn noticed(&mut self, notice: &Notice, world: &World<'_>) {
        self.0.noticed(notice, world);
        self.1.noticed(notice, world);
    }

    fn executing(&mut self, step: &Step, world: &World<'_>) {
        self.0.executing(step, world);
        self.1.executing(step, world);
    }

    fn executed(&mut self, step: &Step, world: &World<'_>) {
        self.0.executed(step, world);
        self.1.executed(step, world);
    }

    fn struck(&mut self, fault: Blow, world: &World<'_>) {
        self.0.struck(fault, world);
        self.1.struck(fault, world);
    }
}

impl Observer for () {}

enum Message {
    Watch(Change),
    Call(Step),
    Reply(Outcome),
}

/// The process has died, and another may start at this time.
pub(crate) struct Crash(pub(crate) Timestamp);

/// Its steady clock is the world's.
pub(crate) struct Daemon<'a, D> {
    decider: D,
    settings: &'a Settings,
    cluster: Cluster,
    cloud: Option<Cloud>,
    cloud_revision: u64,
    messages: Agenda<Message>,
    /// Until when each kind's watch is stalled.
    stalls: BTreeMap<Kind, Timestamp>,
    /// How far the process's wall clock is ahead, in nanoseconds.
    skew: i64,
    last_decision: Timestamp,
    last_reply: Timestamp,
    /// Scans at which nothing has changed and no timer is due are skipped.
    next_decision: Timestamp,
    next_advance: Timestamp,
}

impl<'a, D: Decider> Daemon<'a, D> {
    pub(crate) fn start(decider: D, settings: &'a Settings, world: &mut World<'_>) -> Self {
        let mut cluster = Cluster::new(settings);
        world.store.changes.clear();
        cluster.extend(world.store.objects());
        Self {
            decider,
            settings,
            cluster,
            cloud: None,
            cloud_revision: world.cloud.revision,
            messages: Agenda::default(),
            stalls: BTreeMap::new(),
            skew: 0,
            last_decision: world.now,
            last_reply: Timestamp::EPOCH,
            next_decision: world.now,
            next_advance: Timestamp::MAX,
        }
    }

    pub(crate) fn next_due(&self) -> Timestamp {
        self.messages.next_due().min(self.next_decision).min(self.next_advance)
    }

    /// Does everything that is due at the world's present time.
    pub(crate) fn run(
        &mut self,
        world: &mut World<'_>,
        faults: &mut Faults,
        observer: &mut impl Observer,
    ) -> Result<(), Crash> {
        let now = world.now;
        self.watch(world, faults);
        while let Some(message) = self.messages.pop_due(now) {
            match message {
                Message::Watch(change) => self.apply(change, now),
                _ if faults.strikes(|rates| rates.crash, now) => {
                    observer.struck(Blow::Crash, world);
                    return Err(Crash(now + TAKEOVER + faults.up_to(Duration::from_mins(1))));
                }
                Message::Call(step) => self.call(step, world, faults, observer),
                Message::Reply(outcome) => {
                    self.decider.record(outcome, now);
                    (self.last_reply, self.next_advance) = (now, now);
                    self.scan_after(now);
                }
            }
        }
        if self.next_decision <= now {
            self.decide(world, faults, observer);
        } else if self.next_advance <= now {
            let progress = self.decider.advance(&self.cluster, now);
            self.proceed(progress, world, faults, observer);
        }
        Ok(())
    }

    /// Asks for a decision at the first scan from `time` on.
    fn scan_after(&mut self, time: Timestamp) {
        let interval = self.settings.scan_interval.max(SHORTEST_REST);
        let scans = time.since(self.last_decision).div_duration_f64(interval).ceil().max(1.0);
        self.wake_at(self.last_decision + interval.saturating_mul(scans as u32));
    }

    fn wake_at(&mut self, time: Timestamp) {
        self.next_decision = self.next_decision.min(time.max(self.last_decision + SHORTEST_REST));
    }

    fn watch(&mut self, world: &mut World<'_>, faults: &mut Faults) {
        let now = world.now;
        if std::mem::replace(&mut self.cloud_revision, world.cloud.revision) != world.cloud.revision {
            self.scan_after(now);
        }
        for change in world.store.changes.drain(..) {
            let stall = self.stalls.entry(change.kind()).or_default();
            if *stall < now && faults.strikes(|rates| rates.late_watch, now) {
                *stall = now + faults.up_to(Duration::from_secs(90));
            }
            self.messages.add(now.max(*stall), Message::Watch(change));
        }
    }

    fn apply(&mut self, change: Change, now: Timestamp) {
        let effect = match change {
            Change::Set(object) => self.cluster.set(object),
            Change::Removed(key) => self.cluster.remove(&key),
        };
        match effect {
            Effect::Unchanged => return,
            Effect::Changed => self.scan_after(now),
            Effect::PodPending => self.wake_at(now + GATHERING),
            Effect::Urgent => self.wake_at(now),
        }
        if self.decider.is_at_work() {
            self.next_advance = now;
        }
    }

    fn decide(&mut self, world: &World<'_>, faults: &mut Faults, observer: &mut impl Observer) {
        let now = world.now;
        (self.last_decision, self.next_decision) = (now, Timestamp::MAX);
        if faults.strikes(|rates| rates.clock_jump, now) {
            let seconds = faults.up_to(Duration::from_mins(40)).as_secs() as i64 - 15 * 60;
            self.skew += Timestamp::from_seconds(seconds).nanos();
            self.decider.set_wall_clock(Timestamp::from_nanos(now.nanos() + self.skew), now);
            observer.struck(Blow::ClockJump { seconds }, world);
        }
        // A reading from the very instant of a reply may not show its effect, so another is of use.
        if self.last_reply == now {
            self.scan_after(now);
        }
        let cloud = match self.cloud.take() {
            Some(stale) if faults.strikes(|rates| rates.stale_reading, now) => {
                self.scan_after(now);
                stale
            }
            _ => self.read_cloud(world, faults),
        };
        let plan = self.decider.decide(&mut self.cluster, &cloud, now);
        observer.decided(&plan, &checker::check(&plan, &self.cluster, &cloud, self.settings), world);
        self.cloud = Some(cloud);
        self.proceed(plan.progress, world, faults, observer);
        self.wake_at(self.next_advance);
    }

    fn read_cloud(&mut self, world: &World<'_>, faults: &mut Faults) -> Cloud {
        let mut cloud = world.cloud.read(world.now, &self.settings.groups);
        for group in &mut cloud.groups {
            if faults.strikes(|rates| rates.unreadable_group, world.now) {
                *group = core_types::NodeGroup {
                    id: group.id.clone(),
                    error: Some("it timed out".into()),
                    ..Default::default()
                };
                self.scan_after(world.now);
            }
        }
        cloud
    }

    fn proceed(&mut self, progress: Progress, world: &World<'_>, faults: &mut Faults, observer: &mut impl Observer) {
        let now = world.now;
        for notice in &progress.notices {
            observer.noticed(notice, world);
            if notice.opens_the_way() {
                self.wake_at(now);
            }
        }
        for step in progress.steps {
            self.messages.add(now + latency(faults, now), Message::Call(step));
        }
        self.next_advance = progress.next_run.max(now + Duration::from_millis(1));
        if self.next_advance != Timestamp::MAX {
            self.scan_after(self.next_advance);
        }
    }

    fn call(&mut self, step: Step, world: &mut World<'_>, faults: &mut Faults, observer: &mut impl Observer) {
        let now = world.now;
        let timed_out = || Err(ActionError::Failed("the call timed out".into()));
        let mut result = if faults.strikes(|rates| rates.lost_call, now) {
            timed_out()
        } else if matches!(step.action, Action::Evict { .. }) && faults.strikes(|rates| rates.refused_eviction, now) {
            Err(ActionError::Refused("too many requests".into()))
        } else {
            observer.executing(&step, world);
            world.cloud.dud_rate = faults.rate(|rates| rates.dud, now);
            let result = world.execute(&step.action).inspect(|_| observer.executed(&step, world));
            world.cloud.dud_rate = 0.0;
            self.watch(world, faults);
            result
        };
        if faults.strikes(|rates| rates.lost_reply, now) {
            if faults.toss() {
                return;
            }
            result = timed_out();
        }
        let outcome = Outcome { id: step.id, result };
        if faults.strikes(|rates| rates.doubled_reply, now) {
            self.messages.add(now + LATENCY + faults.up_to(Duration::from_mins(5)), Message::Reply(outcome.clone()));
        }
        self.messages.add(now + latency(faults, now), Message::Reply(outcome));
    }
}

fn latency(faults: &mut Faults, now: Timestamp) -> Duration {
    LATENCY
        + if faults.strikes(|rates| rates.slow_call, now) {
            faults.up_to(Duration::from_secs(50))
        } else {
            Duration::ZERO
        }
}
