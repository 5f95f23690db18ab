//! One removal, as a state machine. Every eviction and every deletion directly follows a live look at the node's pods.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use core_types::{BlockingReason, Machine, Name, Node, NodeGroup, Pod, Taint, TaintEffect, Timestamp, well_known};
use scale_down_processors::DrainContext;
use serde::{Deserialize, Serialize};

use super::evictions::{Evictions, Remaining, has_kubelet};
use super::{Latency, Reservations, Scene};
use crate::outbox::Outbox;
use crate::{Abandonment, Action, ActionError, Notice, Now, PauseLevel, Removal, Reply, StepId};

/// How long our own taint may take to come back through the watch.
const WATCH_TIMEOUT: Duration = Duration::from_mins(2);
/// The least time between two looks at a node.
const READ_GAP: Duration = Duration::from_secs(1);
/// How often in a row a look may fail once pods have been evicted for nothing otherwise.
const READ_ATTEMPTS: u32 = 12;
const READ_RETRY: Duration = Duration::from_secs(10);
/// How long after an evicted pod's end its replacement is waited for.
const REPLACEMENT_TIME: Duration = Duration::from_mins(2);

/// A node that is being removed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Doomed {
    pub(crate) node: Arc<Node>,
    pub(crate) removal: Removal,
    /// The uids of the pods that the decision saw there.
    pub(crate) known_pods: BTreeSet<Name>,
}

impl Doomed {
    /// Where the decision found room for `pod`.
    pub(crate) fn room_of(&self, pod: &Pod) -> Option<&Name> {
        let key = pod.key();
        self.removal.moves.iter().find(|(moved, _)| *moved == key).map(|(_, node)| node)
    }

    pub(crate) fn is_drain(&self) -> bool {
        !self.removal.moves.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Stage {
    /// Until the watch shows the taint, which also shows that it is up to date.
    Marking {
        since: Timestamp,
    },
    /// Until the scheduler has surely seen the taint, or another look may be tried.
    Waiting {
        until: Timestamp,
    },
    Reading,
    Evicting {
        since: Timestamp,
    },
    /// While an annotation asks for time.
    Delayed {
        until: Timestamp,
    },
    Drained {
        since: Timestamp,
    },
    Deleting,
}

/// Nodes of one group that go together: a single one, or a whole zero-or-max group.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Unit {
    pub(super) group: Name,
    pub(super) nodes: Vec<Doomed>,
    pub(super) stage: Stage,
    strays: Vec<Machine>,
    /// The steps of this stage that have not ended.
    awaited: BTreeSet<StepId>,
    failure: Option<Abandonment>,
    found: Vec<Arc<Pod>>,
    failed_reads: u32,
    evictions: Evictions,
    was_delayed: bool,
}

impl Unit {
    pub(super) fn start(
        nodes: Vec<Doomed>,
        strays: Vec<Machine>,
        cordon: bool,
        outbox: &mut Outbox,
        now: &Now,
    ) -> Option<Self> {
        let mark = |doomed: &Doomed| Action::Mark { node: doomed.node.name.clone(), at: now.date(), cordon };
        Some(Self {
            group: nodes.first()?.removal.group.clone(),
            awaited: nodes.iter().map(|doomed| outbox.send(mark(doomed), now)).collect(),
            nodes,
            stage: Stage::Marking { since: now.time() },
            strays,
            failure: None,
            found: Vec::new(),
            failed_reads: 0,
            evictions: Evictions::default(),
            was_delayed: false,
        })
    }

    pub(super) fn awaits(&self, id: StepId) -> bool {
        self.awaited.contains(&id)
    }

    pub(super) fn is_done(&self) -> bool {
        self.stage == Stage::Deleting && self.awaited.is_empty()
    }

    pub(super) fn machines(&self) -> impl Iterator<Item = Machine> {
        self.nodes.iter().map(|doomed| Machine::Registered(doomed.node.clone())).chain(self.strays.iter().cloned())
    }

    pub(super) fn await_deletion(&mut self, id: StepId) {
        self.stage = Stage::Deleting;
        self.awaited.insert(id);
    }

    pub(super) fn record(&mut self, (id, action): (StepId, &Action), result: Result<Reply, ActionError>, now: &Now) {
        self.awaited.remove(&id);
        match (action, result.map_err(|error| error.to_string())) {
            (Action::Evict { uid, .. }, result) => self.evictions.record(uid, result.err(), now),
            (Action::ReadPods { .. }, Ok(Reply::Pods(pods))) => self.found.extend(pods.into_iter().map(Arc::new)),
            (Action::ReadPods { .. }, result) => {
                self.failure = Some(Abandonment::Reading(result.err().unwrap_or("the reply held no list".into())));
            }
            (Action::Mark { .. }, Err(error)) => self.failure = Some(Abandonment::Marking(error)),
            (Action::Delete { .. }, Err(error)) => self.failure = Some(Abandonment::Deletion(error)),
            _ => {}
        }
    }

    pub(super) fn advance(
        &mut self,
        scene: Scene<'_>,
        group: Option<&NodeGroup>,
        (latency, reservations): (&mut Latency, &mut Reservations),
        outbox: &mut Outbox,
    ) -> Result<(), Abandonment> {
        if self.stage != Stage::Deleting {
            self.confirm_wanted(scene, group)?;
        }
        while self.awaited.is_empty() {
            let next = match self.failure.take() {
                Some(Abandonment::Reading(_)) if self.evictions.have_begun() && self.failed_reads < READ_ATTEMPTS => {
                    self.failed_reads += 1;
                    Stage::Waiting { until: scene.now.time() + READ_RETRY }
                }
                Some(cause) => return Err(cause),
                None => self.next_stage(scene, latency, reservations, outbox)?,
            };
            if mem::replace(&mut self.stage, next) == next {
                break;
            }
        }
        Ok(())
    }

    fn next_stage(
        &mut self,
        scene: Scene<'_>,
        latency: &mut Latency,
        reservations: &mut Reservations,
        outbox: &mut Outbox,
    ) -> Result<Stage, Abandonment> {
        let (now, settings) = (scene.now, &scene.settings.removal);
        Ok(match self.stage {
            Stage::Marking { since } if self.current_nodes(scene).all(Node::is_marked_for_deletion) => {
                self.nodes.iter().for_each(|doomed| outbox.tell(Notice::Marked(doomed.removal.clone())));
                latency.note(now.time().since(since), now);
                let delay = if settings.dynamic_delay { 2 * latency.worst } else { settings.delay_after_taint };
                Stage::Waiting { until: now.time() + delay }
            }
            Stage::Marking { since } if now.reached(since + WATCH_TIMEOUT) => {
                return Err(Abandonment::Marking("the watch does not show the taint".into()));
            }
            Stage::Waiting { until } if now.reached(until) => self.read(outbox, now),
            Stage::Reading => self.act_on_reading(scene, reservations, outbox)?,
            Stage::Evicting { since }
                if self.evictions.need_review(scene, outbox)? && now.reached(since + READ_GAP) =>
            {
                self.read(outbox, now)
            }
            Stage::Delayed { until } if !self.is_delayed(scene) || now.reached(until) => self.read(outbox, now),
            unchanged => unchanged,
        })
    }

    fn current_nodes<'s>(&self, scene: Scene<'s>) -> impl Iterator<Item = &'s Node> {
        self.nodes.iter().filter_map(move |doomed| scene.cluster.node(&doomed.node.name)).map(Arc::as_ref)
    }

    fn is_delayed(&self, scene: Scene<'_>) -> bool {
        let mut keys = self.current_nodes(scene).flat_map(|node| node.annotations.iter());
        keys.any(|(key, _)| key.starts_with(well_known::DELAY_DELETION_PREFIX))
    }

    /// Looks for anything in the model that speaks against going on.
    fn confirm_wanted(&self, scene: Scene<'_>, group: Option<&NodeGroup>) -> Result<(), Abandonment> {
        let called_off = |why: &str| Err(Abandonment::CalledOff(why.into()));
        match group {
            _ if scene.cluster.inventory.pause.of(&self.group) != PauseLevel::Running => {
                return called_off("removals are paused");
            }
            None => return called_off("its group is gone"),
            Some(group) if (group.target.saturating_sub(group.min) as usize) < self.nodes.len() => {
                return called_off("its group is at its minimum size");
            }
            Some(NodeGroup { hold: Some(why), .. }) => return called_off(&format!("its group is on hold: {why}")),
            Some(NodeGroup { error: Some(error), .. }) if !self.evictions.have_begun() => {
                return called_off(&format!("its group cannot be read: {error}"));
            }
            Some(_) => {}
        }
        for doomed in &self.nodes {
            let Some(node) = scene.cluster.node(&doomed.node.name).filter(|node| node.uid == doomed.node.uid) else {
                return called_off("the node is gone");
            };
            if node.annotations.has(well_known::SCALE_DOWN_DISABLED_ANNOTATION, "true") {
                return called_off("it has been annotated to stay");
            }
            if !matches!(self.stage, Stage::Marking { .. }) && !node.is_marked_for_deletion() {
                return called_off("someone has removed its taint");
            }
            if doomed.is_drain() && !self.evictions.have_begun() && !scene.settings.allows_drains(scene.now) {
                return called_off("the disruption window has closed");
            }
            for pod in scene.cluster.pods_on(&node.name).iter().filter(|pod| !doomed.known_pods.contains(&pod.uid)) {
                self.judge(pod, doomed, scene)?;
            }
        }
        Ok(())
    }

    fn read(&mut self, outbox: &mut Outbox, now: &Now) -> Stage {
        self.found.clear();
        let read = |doomed: &Doomed| outbox.send(Action::ReadPods { node: doomed.node.name.clone() }, now);
        self.awaited = self.nodes.iter().map(read).collect();
        Stage::Reading
    }

    fn act_on_reading(
        &mut self,
        scene: Scene<'_>,
        reservations: &mut Reservations,
        outbox: &mut Outbox,
    ) -> Result<Stage, Abandonment> {
        let Scene { cluster, settings, now, .. } = scene;
        self.failed_reads = 0;
        let mut found = mem::take(&mut self.found);
        found.retain(|pod| cluster.inventory.pods.occupies(pod));
        found.sort_by_key(|pod| pod.key());
        let home = |pod: &Pod| self.nodes.iter().find(|doomed| pod.node.as_ref() == Some(&doomed.node.name));
        let mut remaining = Vec::new();
        for (pod, doomed) in found.iter().filter_map(|pod| Some((pod, home(pod)?))) {
            remaining.extend(self.judge(pod, doomed, scene)?);
        }
        for (pod, eviction) in self.evictions.due(&remaining, scene) {
            let until = now.time() + settings.removal.exit_time(pod).max(REPLACEMENT_TIME);
            reservations.add(pod, home(pod).and_then(|doomed| doomed.room_of(pod)), until, &cluster.inventory.pods);
            self.awaited.insert(outbox.send(eviction, now));
        }
        if let Some(pod) = self.evictions.lingering(now) {
            return Err(Abandonment::Lingering(pod.clone()));
        }
        Ok(if !self.awaited.is_empty() || remaining.iter().any(|left| left.required) {
            Stage::Evicting { since: now.time() }
        } else if self.is_delayed(scene) && !mem::replace(&mut self.was_delayed, true) {
            Stage::Delayed { until: now.time() + settings.removal.deletion_delay_timeout }
        } else {
            Stage::Drained { since: now.time() }
        })
    }

    /// What is to be done about one pod on a doomed node, if anything.
    fn judge(&self, pod: &Arc<Pod>, doomed: &Doomed, scene: Scene<'_>) -> Result<Option<Remaining>, Abandonment> {
        let (inventory, settings, now) = (&scene.cluster.inventory, &scene.settings.removal, scene.now.date());
        let is_known = doomed.known_pods.contains(&pod.uid);
        let remains = |required| Ok(Some(Remaining { pod: pod.clone(), required }));
        if pod.deleted.is_some() && !pod.belongs_to_node() {
            let is_awaited = doomed.room_of(pod).is_some() && has_kubelet(pod, scene.cluster);
            return if pod.is_long_terminating(now) && !is_awaited { Ok(None) } else { remains(true) };
        }
        let context = DrainContext {
            now,
            settings: &scene.settings.scale_down.drain,
            controllers: &inventory.controllers,
            budgets: &inventory.budgets.ledger(),
        };
        let drain = match scene.rules.drain([pod], &context) {
            Ok(drain) => drain,
            // Our own evictions have spent the budget. The API server says when it has recovered.
            Err(blocking)
                if is_known
                    && self.evictions.have_begun()
                    && matches!(blocking.reason, BlockingReason::NotEnoughPdb(_)) =>
            {
                return remains(true);
            }
            Err(blocking) => return Err(Abandonment::Blocked(blocking)),
        };
        if !drain.on_completion_pods.is_empty() {
            return Err(Abandonment::CalledOff(format!("pod {} must first run to its end", pod.key())));
        }
        if !drain.pods_to_move.is_empty() {
            // No taint keeps such a replacement from coming straight back, so only the node's end moves it.
            let taint = Taint::new(well_known::DELETION_TAINT, "", TaintEffect::NoSchedule);
            if !is_known && self.evictions.have_begun() && pod.shape.tolerates(&taint) {
                return Ok(None);
            }
            return if is_known && doomed.room_of(pod).is_some() {
                remains(true)
            } else {
                Err(Abandonment::NewPod(pod.key()))
            };
        }
        let by_default = if doomed.is_drain() {
            settings.evict_daemon_sets_when_occupied
        } else {
            settings.evict_daemon_sets_when_empty
        };
        if is_known && !drain.daemon_set_pods.is_empty() && pod.shape.eviction.daemon_set.unwrap_or(by_default) {
            return remains(doomed.is_drain() && !settings.priority_stages.is_empty());
        }
        Ok(None)
    }
}
