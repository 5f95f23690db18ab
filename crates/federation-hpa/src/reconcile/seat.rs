//! One member's part in one reconciliation.

use std::time::Duration;

use core_types::{Name, Timestamp};

use super::{Contact, Seen, Sighting, Step, Write};
use crate::resource::Policy;
use crate::template::Template;
use crate::{Bounds, FederatedHpa, Hpa, Local, Member, MemberState, MemberStatus, Pods, Reading, Workload};

/// Long enough for a new node to come up.
const STALLED_AFTER: Duration = Duration::from_secs(5 * 60);
/// An API server gives up on a request after a minute, so a write that has not landed by then never will.
const WRITE_LIFETIME: Duration = Duration::from_secs(60);
const MAX_MESSAGE_BYTES: usize = 400;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// The allocator decides its bounds.
    Sharing(Member),
    /// It is to have no HPA of ours.
    Excluded,
    /// It cannot be written to, and keeps what it holds.
    Pinned,
    /// It cannot be written to, and what it holds no longer counts.
    Lost,
}

pub(super) struct Seat<'a> {
    pub(super) row: MemberStatus,
    pub(super) role: Role,
    /// Our HPA there, if it can be seen.
    pub(super) hpa: Option<&'a Hpa>,
    pub(super) target: Option<Bounds>,
    pub(super) busy: bool,
    /// Another HPA scales the workload beside ours.
    pub(super) contested: bool,
    pub(super) revisit_at: Option<Timestamp>,
    stored: Option<&'a MemberStatus>,
}

pub(super) struct Context<'a> {
    pub(super) federated: &'a FederatedHpa,
    /// `None` if the spec is invalid.
    pub(super) policy: Option<&'a Policy<'a>>,
    pub(super) deleting: bool,
    pub(super) now: Timestamp,
}

impl<'a> Context<'a> {
    /// `twin` is another name under which the same cluster is a member. A member of no concern gets no seat.
    pub(super) fn seat(
        &self,
        sighting: &Sighting<'a>,
        stored: Option<&'a MemberStatus>,
        twin: Option<&Name>,
    ) -> Option<Seat<'a>> {
        let selects = |labels| self.policy.is_none_or(|policy| policy.selector.matches(labels));
        let selected = !self.deleting && sighting.labels.is_some_and(selects);
        let mut seat = Seat::new(sighting.name, stored);
        match (sighting.contact, twin) {
            (Contact::Connecting, _) => {
                seat.row = stored?.clone();
                seat.role = if seat.was_written_off() { Role::Lost } else { Role::Pinned };
                return Some(seat);
            }
            (Contact::Silent(why), _) => self.silence(&mut seat, why),
            (Contact::Answering(_), Some(twin)) => {
                seat.set(Role::Excluded, MemberState::Conflict, &format!("it is the same cluster as {twin}"));
            }
            (Contact::Answering(seen), None) => self.hear(&mut seat, seen, selected),
        }
        (selected || seat.busy || seat.row.held() > 0 || seat.row.unmanaged_replicas > 0).then_some(seat)
    }

    /// A member that is no longer configured is silent until it is lost, and then forgotten.
    pub(super) fn departed(&self, stored: &'a MemberStatus) -> Option<Seat<'a>> {
        let mut seat = Seat::new(&stored.name, Some(stored));
        self.silence(&mut seat, "it is no longer a member");
        (seat.role == Role::Pinned && seat.row.held() > 0).then_some(seat)
    }

    fn silence(&self, seat: &mut Seat<'_>, why: &str) {
        if let Some(stored) = seat.stored {
            seat.row = MemberStatus { unmanaged_replicas: 0, ..stored.clone() };
        }
        let since = seat.since(|state| !state.answers(), self.now);
        let lost_at = self.policy.and_then(|policy| policy.lost_after).map(|patience| since + patience);
        // The first reason stays, since a connection fails in a new way at every try.
        let why = seat.stored.filter(|stored| !stored.state.answers()).map_or(why, |stored| &stored.message);
        if seat.was_written_off() || lost_at.is_some_and(|at| at <= self.now) {
            seat.set(Role::Lost, MemberState::Lost, why);
        } else {
            seat.set(Role::Pinned, MemberState::Silent, why);
            seat.revisit_at = lost_at;
        }
        seat.row.since = Some(since);
    }

    fn hear(&self, seat: &mut Seat<'a>, seen: Seen<'a>, selected: bool) {
        seat.observe(&seen);
        let foreign = seen.hpa.filter(|hpa| !hpa.is_ours()).map(|hpa| hpa.metadata.name.as_str());
        let in_the_way = foreign.or(seen.rival.filter(|_| seat.hpa.is_none()));
        match (seen.refusal, seen.workload, in_the_way) {
            (Some(why), ..) => seat.fail(why, self.now),
            _ if !selected => seat.set(Role::Excluded, MemberState::NotSelected, ""),
            (_, Err(why), _) => seat.fail(why, self.now),
            (_, _, Some(name)) => {
                seat.set(Role::Excluded, MemberState::Conflict, &format!("the HPA {name} there is not ours"));
            }
            (_, Ok(None), _) => seat.set(Role::Excluded, MemberState::NoWorkload, ""),
            (_, Ok(Some(workload)), _) => {
                self.admit(seat, workload);
                if let Some(name) = seen.rival {
                    seat.contested = true;
                    seat.set(seat.role, seat.row.state, &format!("the HPA {name} there also scales the workload"));
                }
            }
        }
    }

    fn admit(&self, seat: &mut Seat<'_>, workload: &Workload) {
        let (weight, limits) = self.policy.map_or((1, Bounds::new(1, u32::MAX)), |policy| policy.terms(&seat.row.name));
        let replicas = workload.replicas.unwrap_or(seat.row.current_replicas);
        let pods = self.judge_pods(seat, workload);
        // Room that is set aside counts as given, or the allocator would give it twice.
        let bounds = Bounds::new(seat.row.min_replicas.max(1), seat.row.held());
        let unborn = Local { bounds, current: 0, desired: 0, last_scale: None, reading: Reading::Pending };
        let local = (bounds.max > 0).then(|| Local { bounds, ..seat.hpa.map_or(unborn, |hpa| hpa.local) });

        let (state, message) = match (seat.hpa, pods) {
            (None, _) => (MemberState::NoShare, ""),
            (_, Pods::Parked) => (MemberState::ScaledToZero, ""),
            (_, Pods::Starting) => (MemberState::PodsStarting, ""),
            (_, Pods::Stalled { .. }) => (MemberState::PodsStalled, ""),
            (Some(hpa), _) if hpa.local.reading == Reading::Failing => (MemberState::MetricsFailing, &*hpa.complaint),
            _ => (MemberState::Active, ""),
        };
        seat.set(Role::Sharing(Member { weight, limits, local, replicas, pods }), state, message);
    }

    fn judge_pods(&self, seat: &mut Seat<'_>, workload: &Workload) -> Pods {
        // Kubernetes' own kinds leave out a zero; another kind may not count ready pods at all.
        let api_version = &self.federated.spec.scale_target_ref.api_version;
        let ready = workload.ready.or(["apps/v1", "v1"].contains(&api_version.as_str()).then_some(0));
        let ready = match (workload.replicas, ready) {
            (Some(0), _) => return Pods::Parked,
            (Some(replicas), Some(ready)) if seat.hpa.is_some() && replicas.saturating_sub(ready) > replicas / 10 => {
                ready
            }
            _ => return Pods::Ready,
        };
        let stuck = seat.stored.and_then(|stored| stored.ready_replicas).is_some_and(|before| ready <= before);
        let since = seat.since(|_| stuck, self.now);
        (seat.row.since, seat.row.ready_replicas) = (Some(since), Some(ready));
        if since + STALLED_AFTER <= self.now {
            return Pods::Stalled { ready };
        }
        seat.revisit_at = Some(since + STALLED_AFTER);
        Pods::Starting
    }
}

impl<'a> Seat<'a> {
    fn new(name: &Name, stored: Option<&'a MemberStatus>) -> Self {
        let row = MemberStatus { name: name.clone(), ..MemberStatus::default() };
        Self {
            row,
            role: Role::Excluded,
            hpa: None,
            target: None,
            busy: false,
            contested: false,
            revisit_at: None,
            stored,
        }
    }

    pub(super) fn member(&self) -> Option<Member> {
        if let Role::Sharing(member) = self.role { Some(member) } else { None }
    }

    fn set(&mut self, role: Role, state: MemberState, message: &str) {
        (self.role, self.row.state) = (role, state);
        self.row.message = message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned();
    }

    /// The stored time, if the stored state is one that `continues`.
    fn since(&self, continues: impl Fn(MemberState) -> bool, now: Timestamp) -> Timestamp {
        self.stored.filter(|stored| continues(stored.state)).and_then(|stored| stored.since).unwrap_or(now)
    }

    fn was_written_off(&self) -> bool {
        self.stored.is_some_and(|stored| stored.state.is_written_off())
    }

    fn observe(&mut self, seen: &Seen<'a>) {
        (self.hpa, self.busy) = (seen.hpa.filter(|hpa| hpa.is_ours()), seen.busy);
        let row = &mut self.row;
        if let Some(hpa) = self.hpa {
            let Local { bounds, current, desired, reading, .. } = hpa.local;
            (row.min_replicas, row.max_replicas) = (bounds.min, bounds.max);
            (row.current_replicas, row.desired_replicas) = (current, desired);
            row.wanted_replicas = if let Reading::Wants(wanted) = reading { Some(wanted) } else { None };
            row.cpu_utilization = hpa.cpu_utilization;
        }
        let stamped = self.hpa.map(|hpa| hpa.stamps().serial);
        row.raise = self.stored.and_then(|stored| stored.raise).filter(|raise| stamped != Some(raise.serial));
        let replicas = seen.workload.ok().flatten().and_then(|workload| workload.replicas).unwrap_or(0);
        row.unmanaged_replicas = replicas.saturating_sub(row.held());
    }

    /// A lost member stays written off until it can be lowered, or one that comes and goes would squeeze the others.
    fn fail(&mut self, why: &str, now: Timestamp) {
        let (role, state) = if self.was_written_off() {
            (Role::Lost, MemberState::Returning)
        } else {
            (Role::Pinned, MemberState::Failing)
        };
        self.set(role, state, why);
        self.row.since = Some(self.since(|stored| stored == state, now));
    }

    fn is_writable(&self) -> bool {
        matches!(self.role, Role::Sharing(_) | Role::Excluded)
    }

    pub(super) fn is_back(&self) -> bool {
        self.is_writable() && self.was_written_off()
    }

    /// The maximum that it is to have.
    pub(super) fn aim(&self) -> u32 {
        self.target.map_or(0, |target| target.max)
    }

    /// Withdraws a raise that no stamp can settle, once the last attempt to use it can no longer land.
    pub(super) fn lapse(&mut self, now: Timestamp) {
        let failing_since = self.row.since.filter(|_| self.row.state == MemberState::Failing);
        let unsettled = failing_since.is_some() || self.is_writable() && self.hpa.is_none();
        let Some(raise) = self.row.raise.filter(|_| unsettled && !self.busy) else { return };
        let end = raise.since.max(failing_since.unwrap_or_default()) + WRITE_LIFETIME;
        if end <= now { self.row.raise = None } else { self.revisit_at = Some(end) }
    }

    /// The write that takes the member towards its target. `room` is what the others leave of the ceiling.
    pub(super) fn step(&self, room: u32, template: &Template<'_>) -> Option<Step> {
        if self.busy || !self.is_writable() {
            return None;
        }
        let (from, raise) = (self.row.bounds(), self.row.raise);
        let allowed = self.row.held().min(room).max(self.row.max_replicas);
        let (to, write) = match (self.hpa, self.target) {
            (None, None) => return None,
            // Created with part of its share, an HPA would remove pods that the whole has room for.
            (None, Some(target)) if target.max > allowed => return None,
            (None, Some(target)) => (Some(target), Write::Create(template.object(target, raise?.serial))),
            // The stamp that settles a raise is about to go with the HPA, so the ledger has to take note first.
            (Some(_), None) if raise != self.stored.and_then(|stored| stored.raise) => return None,
            (Some(hpa), None) if hpa.metadata.deletion_timestamp.is_some() => return None,
            (Some(hpa), None) => (None, Write::Delete(hpa.metadata.uid.clone())),
            (Some(hpa), Some(target)) => {
                let bounds = Bounds::new(target.min.min(allowed), target.max.min(allowed));
                if from == Some(bounds) && raise.is_none() && template.describes(hpa) {
                    return None;
                }
                let serial = raise.map_or(hpa.stamps().serial, |raise| raise.serial);
                (Some(bounds), Write::Patch(template.patch(hpa, bounds, serial)))
            }
        };
        Some(Step { member: self.row.name.clone(), from, to, wanted: self.row.wanted_replicas, write })
    }
}
