//! The loop that owns all state: it takes in news, and reconciles what the news bears on.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use core_types::{Name, NamespacedName, Timestamp};
use federation_hpa::{Allocator, FederatedHpa, MemberState, Plan, Sighting, reconcile};
use kube_edge::{Change, Client, Leadership, RateLimit, Watch};
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval};

use super::events::Events;
use super::hub::{self, Hub, Job};
use super::index::{Kind, TargetIndex};
use super::link::{News, TaskId};
use super::member::Touched;
use super::metrics::Metrics;
use super::roster::Roster;
use super::secrets::{self, Enrolment};
use super::{FixedMember, name_of, now};

const INBOX_LENGTH: usize = 64;
const TICK: Duration = Duration::from_secs(1);
/// Every member's HPA has new readings four times a minute, so storing each at once would flood a hub of any size.
const READINGS_STORED_PER_TICK: usize = 10;

pub(super) enum Message {
    Federated(Vec<Change<FederatedHpa>>),
    Secrets(&'static str, Vec<Change<Option<Enrolment>>>),
    Member(Name, TaskId, News),
    /// A job on this version of the object has had its time.
    Retry(NamespacedName, Name),
    /// As of this version, the object's deletion is to take its HPAs along.
    Cascade(NamespacedName, Name),
}

/// What every background task needs.
pub(super) struct Shared {
    pub(super) leadership: Leadership,
    pub(super) metrics: Arc<Metrics>,
    pub(super) events: Events,
    inbox: mpsc::Sender<Message>,
}

impl Shared {
    pub(super) async fn tell(&self, message: Message) {
        self.inbox.send(message).await.ok();
    }
}

pub(super) struct Settings {
    pub(super) hub: Client,
    pub(super) namespace: String,
    pub(super) members: Vec<FixedMember>,
    pub(super) limit: RateLimit,
    pub(super) allocator: Box<dyn Allocator>,
    pub(super) leadership: Leadership,
    pub(super) metrics: Arc<Metrics>,
}

struct Object {
    federated: Arc<FederatedHpa>,
    kind: Kind,
    /// A job on this version is under way, so the next plan has to wait for its outcome.
    awaited: bool,
    cascading: bool,
    /// It is in the queue for storing new readings.
    queued: bool,
    revisit_at: Option<Timestamp>,
}

pub(super) struct Driver {
    hub: Hub,
    /// `None` until the first answer.
    hub_in_sync: Option<bool>,
    allocator: Box<dyn Allocator>,
    metrics: Arc<Metrics>,
    roster: Roster,
    objects: BTreeMap<NamespacedName, Object>,
    targets: TargetIndex,
    /// How many objects scale each kind.
    kinds: BTreeMap<Kind, usize>,
    dirty: BTreeSet<NamespacedName>,
    all_dirty: bool,
    new_readings: VecDeque<NamespacedName>,
}

impl Driver {
    pub(super) async fn run(settings: Settings) {
        let Settings { hub, namespace, members, limit, allocator, leadership, metrics } = settings;
        let (inbox, mut messages) = mpsc::channel(INBOX_LENGTH);
        let hub = leadership.guard(&hub);
        let federated = Watch::json(&hub, hub::FEDERATED.all());
        tokio::spawn(federated.forward(inbox.clone(), Message::Federated));
        for label in secrets::LABELS {
            let wrap = move |changes| Message::Secrets(label, changes);
            tokio::spawn(secrets::watch(&hub, &namespace, label).forward(inbox.clone(), wrap));
        }
        let shared = Arc::new(Shared { leadership, metrics: metrics.clone(), events: Events::new(&hub), inbox });
        let mut driver = Self {
            hub: Hub::new(hub, &shared),
            hub_in_sync: None,
            allocator,
            metrics,
            roster: Roster::new(members, limit, &shared),
            objects: BTreeMap::new(),
            targets: TargetIndex::default(),
            kinds: BTreeMap::new(),
            dirty: BTreeSet::new(),
            all_dirty: false,
            new_readings: VecDeque::new(),
        };

        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut batch = Vec::new();
        loop {
            tokio::select! {
                _ = ticks.tick() => driver.tick(),
                _ = messages.recv_many(&mut batch, INBOX_LENGTH) => {}
            }
            for message in batch.drain(..) {
                driver.hear(message).await;
            }
            driver.reconcile_dirty();
        }
    }

    async fn hear(&mut self, message: Message) {
        match message {
            Message::Federated(changes) => {
                changes.into_iter().for_each(|change| self.apply(change));
                self.follow_kinds();
            }
            Message::Secrets(label, changes) => {
                self.roster.apply(label, changes).await;
                self.follow_kinds();
                self.all_dirty = true;
            }
            Message::Member(name, task, news) => {
                let Some(member) = self.roster.members.get_mut(&name) else { return };
                let answered = member.answers();
                member.hear(task, news, &mut |touched| match touched {
                    Touched::All => self.all_dirty = true,
                    Touched::Named(key) => self.dirty.extend(self.objects.contains_key(&key).then_some(key)),
                    Touched::Scaling(workload) => self.dirty.extend(self.targets.scaling(workload)),
                });
                if member.answers() && !answered {
                    tracing::info!(member = %name, "in touch");
                }
            }
            Message::Retry(key, version) => self.resume(key, &version, false),
            Message::Cascade(key, version) => self.resume(key, &version, true),
        }
    }

    fn resume(&mut self, key: NamespacedName, version: &Name, cascading: bool) {
        let object = self.objects.get_mut(&key).filter(|object| object.federated.metadata.resource_version == *version);
        if let Some(object) = object {
            (object.awaited, object.cascading) = (false, object.cascading || cascading);
            self.dirty.insert(key);
        }
    }

    fn apply(&mut self, change: Change<FederatedHpa>) {
        match change {
            Change::Applied(key, federated) => self.store(name_of(key), Some(federated)),
            Change::Removed(key) => self.store(name_of(key), None),
            Change::Unreadable(key, error) => {
                tracing::error!(object = %key, error, "cannot read a federated HPA; its members keep their bounds");
                self.store(name_of(key), None);
            }
            Change::InSync | Change::Absent => self.hub_in_sync = Some(true),
            Change::OutOfDate(error) if self.hub_in_sync.replace(false) != Some(false) => {
                let hint = if error.is_not_found() { "; install it with `autoscaler crds`" } else { "" };
                tracing::warn!("members keep their bounds for now: {error}{hint}");
            }
            Change::OutOfDate(_) => {}
        }
        self.metrics.hub_in_sync.set((self.hub_in_sync == Some(true)).into());
    }

    fn store(&mut self, key: NamespacedName, new: Option<FederatedHpa>) {
        let old = self.objects.get(&key);
        let [before, after] = [old.map(|old| &*old.federated), new.as_ref()];
        if before == after {
            return;
        }
        let [old_target, new_target] = [before, after].map(|federated| Some(&federated?.spec.scale_target_ref));
        self.targets.update(&key, old_target, new_target);
        let both = before.zip(after).map(|(before, after)| (&before.metadata, &after.metadata));
        let both = both.filter(|(before, after)| before.uid == after.uid);
        if both.is_none_or(|(before, after)| before.generation != after.generation) {
            self.roster.members.values_mut().for_each(|member| member.forgive(&key));
        }
        // A second deletion may ask for orphaning after all.
        let cascading = both.is_some_and(|(before, after)| before.finalizers == after.finalizers)
            && old.is_some_and(|old| old.cascading);
        let queued = old.is_some_and(|old| old.queued);

        if let Some(old) = self.objects.remove(&key) {
            self.kinds.entry(old.kind).and_modify(|count| *count -= 1);
        }
        if let Some(federated) = new {
            let kind = Kind::of(&federated.spec.scale_target_ref);
            *self.kinds.entry(kind.clone()).or_default() += 1;
            let object =
                Object { federated: Arc::new(federated), kind, awaited: false, cascading, queued, revisit_at: None };
            self.objects.insert(key.clone(), object);
            self.dirty.insert(key);
        }
    }

    fn follow_kinds(&mut self) {
        self.kinds.retain(|_, count| *count > 0);
        self.roster.members.values_mut().for_each(|member| member.follow(&self.kinds));
    }

    fn tick(&mut self) {
        for (name, member) in &mut self.roster.members {
            let answered = member.answers();
            self.all_dirty |= member.age();
            if let Some(error) = member.trouble().filter(|_| answered) {
                tracing::warn!(member = %name, error, "out of touch");
            }
        }
        let statuses = || self.objects.values().map(|object| &object.federated.status);
        let has_business = |name: &Name| {
            statuses()
                .filter_map(|status| status.member(name))
                .any(|row| row.held() > 0 && row.state != MemberState::Lost)
        };
        if self.hub_in_sync == Some(true) {
            self.all_dirty |= self.roster.let_go(has_business);
        }
        self.metrics
            .survey(statuses(), self.roster.members.iter().map(|(name, member)| (name.as_str(), member.answers())));

        let now = now();
        let due = self.objects.iter().filter(|(_, object)| object.revisit_at.is_some_and(|at| at <= now));
        self.dirty.extend(due.map(|(key, _)| key.clone()));
        for _ in 0..READINGS_STORED_PER_TICK {
            let Some(key) = self.may_act().then(|| self.new_readings.pop_front()).flatten() else { break };
            self.objects.entry(key.clone()).and_modify(|object| object.queued = false);
            self.reconcile(&key, true);
        }
    }

    fn may_act(&self) -> bool {
        self.hub_in_sync == Some(true) && self.roster.is_known()
    }

    fn reconcile_dirty(&mut self) {
        if !self.may_act() {
            return;
        }
        if mem::take(&mut self.all_dirty) {
            self.dirty = self.objects.keys().cloned().collect();
        }
        for key in mem::take(&mut self.dirty) {
            self.reconcile(&key, false);
        }
    }

    fn reconcile(&mut self, key: &NamespacedName, store_readings: bool) {
        let Some(object) = self.objects.get_mut(key).filter(|object| !object.awaited) else { return };
        let federated = &object.federated;
        let job = match (federated.metadata.deletion_timestamp.is_some(), hub::has_finalizer(federated)) {
            (true, false) => return,
            (true, true) if !object.cascading => Job::JudgeDeletion,
            (false, false) => Job::AddFinalizer,
            (_, true) => {
                let timer = self.metrics.reconciles.start_timer();
                let sightings = self.roster.members.iter().map(|(name, member)| Sighting {
                    name,
                    labels: member.labels.as_ref(),
                    contact: member.contact(key, federated, &object.kind),
                });
                let Plan { status, steps, revisit_at, finished } =
                    reconcile(federated, &sightings.collect::<Vec<_>>(), &*self.allocator, now());
                timer.observe_duration();
                object.revisit_at = revisit_at;
                for step in steps {
                    self.roster
                        .members
                        .entry(step.member.clone())
                        .and_modify(|member| member.write(key, federated, step));
                }
                match status {
                    _ if finished => Job::Release,
                    Some(status) if store_readings || !status.same_but_for_readings(&federated.status) => {
                        Job::Store(status)
                    }
                    Some(_) if !mem::replace(&mut object.queued, true) => {
                        return self.new_readings.push_back(key.clone());
                    }
                    _ => return,
                }
            }
        };
        object.awaited = true;
        self.hub.start(key, federated, job);
    }
}
