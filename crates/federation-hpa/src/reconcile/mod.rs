//! Taking the members from the bounds they have to the ones they should have, never passing the ceiling.
//!
//! The stored status is a ledger: each member's row holds at least the maximum in force there. A raise is entered
//! before it is made, out of room that no row holds, and a row comes down only once the member shows the lower value.
//! So givers are lowered before takers are raised, whatever is stale, lost on the way or interrupted by a crash.

mod seat;
mod summary;

use std::collections::{BTreeMap, BTreeSet};

use core_types::{Labels, Name, Timestamp};
use serde_json::Value;

use self::seat::{Context, Role, Seat};
use crate::allocator::{left, sum};
use crate::resource::{Policy, Rule};
use crate::template::Template;
use crate::{Allocator, Bounds, Demand, FederatedHpa, Hpa, MemberState, Raise, Request, Status, Workload};

/// What is known of one member, as far as one federated HPA goes.
#[derive(Clone, Copy, Debug)]
pub struct Sighting<'a> {
    /// The member's name.
    pub name: &'a Name,
    /// What the cluster selector tests. `None` for a member that is leaving, which nothing selects.
    pub labels: Option<&'a Labels>,
    /// What it has to say.
    pub contact: Contact<'a>,
}

/// Whether a member can be heard.
#[derive(Clone, Copy, Debug)]
pub enum Contact<'a> {
    /// It is too early to tell. This must not last.
    Connecting,
    /// It does not answer, for this reason.
    Silent(&'a str),
    /// It answers. What was seen may lag, but must never go back in time.
    Answering(Seen<'a>),
}

/// The objects in a member that answers.
#[derive(Clone, Copy, Debug)]
pub struct Seen<'a> {
    /// The HPA with the federated object's name, whoever owns it.
    pub hpa: Option<&'a Hpa>,
    /// The name of any other HPA that scales the workload.
    pub rival: Option<&'a str>,
    /// The workload, or why it cannot be read.
    pub workload: Result<Option<&'a Workload>, &'a str>,
    /// Why the last write failed, until it is worth trying again.
    pub refusal: Option<&'a str>,
    /// A write is under way, or has yet to show.
    pub busy: bool,
}

/// What to do next about one federated HPA. The status and the steps may be written in any order, or not at all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// The status to store, if it has changed. The write must be conditional on the object's resource version.
    pub status: Option<Status>,
    /// The writes to members that are safe now.
    pub steps: Vec<Step>,
    /// When to reconcile again although nothing has changed.
    pub revisit_at: Option<Timestamp>,
    /// The object is being deleted, and no member holds an HPA of it any more.
    pub finished: bool,
}

/// A write to one member.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// The member.
    pub member: Name,
    /// The bounds before, if there is an HPA.
    pub from: Option<Bounds>,
    /// The bounds after, if there will be one.
    pub to: Option<Bounds>,
    /// The replicas that the member's metrics ask for.
    pub wanted: Option<u32>,
    /// The request.
    pub write: Write,
}

/// A request about a member's HPA.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// Create this object.
    Create(Value),
    /// Apply this JSON patch, whose first operation makes it conditional on the version that was seen.
    Patch(Value),
    /// Delete the object with this uid.
    Delete(Name),
}

/// Decides the next steps for one federated HPA. Call it again whenever the object or any sighting changes.
///
/// `default` allocates unless the spec names an allocator. A member that holds a share and has no sighting is silent.
pub fn reconcile(
    federated: &FederatedHpa,
    sightings: &[Sighting<'_>],
    default: &dyn Allocator,
    now: Timestamp,
) -> Plan {
    let deleting = federated.metadata.deletion_timestamp.is_some();
    let connecting = sightings.iter().any(|sighting| matches!(sighting.contact, Contact::Connecting));
    // With no ledger yet, a member that is about to answer may turn out to hold anything.
    if connecting && federated.status.observed_generation == 0 {
        return Plan::default();
    }

    let policy = federated.spec.check();
    let context = Context { federated, policy: policy.as_ref().ok(), deleting, now };
    let mut seats = take_seats(&context, sightings);
    let template = Template::of(federated);
    let allocated = match &policy {
        _ if deleting => Ok(None),
        Ok(policy) => allocate(&mut seats, policy, default, &template, now),
        Err(error) => Err(Fault { reason: "InvalidSpec", message: error.clone() }),
    };

    let steps =
        if allocated.is_ok() { advance(&mut seats, federated.spec.ceiling(), &template, now) } else { Vec::new() };
    let deadlines = seats.iter().filter_map(|seat| seat.revisit_at);
    let revisit_at = deadlines.chain(allocated.as_ref().ok().copied().flatten()).min();
    let finished = deleting && seats.iter().all(|seat| seat.row.held() == 0 && !seat.busy);
    let status = summary::summarise(&context, seats, allocated.err());
    Plan { status: (status != federated.status).then_some(status), steps, revisit_at, finished }
}

/// Why the bounds are left as they are.
struct Fault {
    reason: &'static str,
    message: String,
}

/// One seat for each member that is sighted or has a row, in name order.
fn take_seats<'a>(context: &Context<'a>, sightings: &[Sighting<'a>]) -> Vec<Seat<'a>> {
    let rows: BTreeMap<_, _> = context.federated.status.members.iter().map(|row| (&row.name, row)).collect();
    // Of two names for one cluster, the one that stays, and then the one that holds a share, is taken for real.
    let mut sightings = sightings.to_vec();
    let is_bare = |name| rows.get(name).is_none_or(|row| row.held() == 0);
    sightings.sort_by_key(|sighting| (sighting.labels.is_none(), is_bare(sighting.name), sighting.name));

    let mut workloads = BTreeMap::new();
    let sighted = sightings.iter().filter_map(|sighting| {
        let twin = match sighting.contact {
            Contact::Answering(Seen { workload: Ok(Some(workload)), .. }) if !workload.uid.is_empty() => {
                Some(*workloads.entry(&workload.uid).or_insert(sighting.name)).filter(|&first| first != sighting.name)
            }
            _ => None,
        };
        context.seat(sighting, rows.get(sighting.name).copied(), twin)
    });
    let names: BTreeSet<_> = sightings.iter().map(|sighting| sighting.name).collect();
    let departed = rows.values().filter(|row| !names.contains(&row.name)).filter_map(|row| context.departed(row));
    let mut seats: Vec<_> = sighted.chain(departed).collect();
    seats.sort_by(|a, b| a.row.name.cmp(&b.row.name));
    seats
}

/// Sets the target of each seat that takes part. Returns when the allocator wants to be asked again.
fn allocate(
    seats: &mut [Seat<'_>],
    policy: &Policy<'_>,
    default: &dyn Allocator,
    template: &Template<'_>,
    now: Timestamp,
) -> Result<Option<Timestamp>, Fault> {
    let members: Vec<_> = seats.iter().filter_map(Seat::member).collect();
    let pinned = || seats.iter().filter(|seat| seat.role == Role::Pinned).map(|seat| &seat.row);
    // When silent members hold more than a lowered ceiling, deleting the others' HPAs would only set their pods free.
    let holders = members.iter().filter(|member| member.local.is_some()).count();
    let max = left(policy.total.max, pinned().map(|row| row.held())).max(policy.total.max.min(holders as u32));
    let min = left(policy.total.min, pinned().map(|row| row.min_replicas)).min(max);
    let mut hpas = seats.iter().filter(|seat| seat.member().is_some()).filter_map(|seat| seat.hpa);
    let edited = hpas.any(|hpa| hpa.stamps().source != template.source);

    let request = Request { total: Bounds { min, max }, members: &members, edited, now };
    let allocation = match &policy.rule {
        Rule::Default => default.allocate(&request),
        Rule::Demand => Demand.allocate(&request),
        Rule::Stepwise(stepwise) => stepwise.allocate(&request),
    };
    if !allocation.answers(&request) {
        return Err(Fault { reason: "InvalidAllocation", message: "the allocator's bounds were invalid".to_owned() });
    }
    for (seat, share) in seats.iter_mut().filter(|seat| seat.member().is_some()).zip(allocation.shares) {
        seat.target = share;
    }
    Ok(allocation.revisit_at)
}

/// Enters raises in the ledger if there is room for any, and otherwise returns the writes that the ledger allows.
fn advance(seats: &mut [Seat<'_>], ceiling: u32, template: &Template<'_>, now: Timestamp) -> Vec<Step> {
    seats.iter_mut().for_each(|seat| seat.lapse(now));
    let counted = sum(seats.iter().filter(|seat| seat.role != Role::Lost).map(|seat| seat.row.held()));
    for seat in seats.iter_mut().filter(|seat| counted > ceiling.into() && seat.is_back()) {
        seat.row.state = MemberState::Returning;
    }

    let mut free = u64::from(ceiling).saturating_sub(counted) as u32;
    let mut entered = false;
    for seat in seats.iter_mut() {
        let gain = seat.aim().saturating_sub(seat.row.held()).min(free);
        if gain > 0 {
            let serial = seat.hpa.map_or(0, |hpa| hpa.stamps().serial).wrapping_add(1);
            seat.row.raise = Some(Raise { max_replicas: seat.row.held() + gain, serial, since: now });
            (free, entered) = (free - gain, true);
        }
    }
    if entered {
        return Vec::new();
    }

    let goes_first = |seat: &Seat<'_>| counted > ceiling.into() && seat.is_back() && seat.aim() < seat.row.held();
    let others_wait = seats.iter().any(goes_first);
    let due = seats.iter().filter(|seat| !others_wait || goes_first(seat));
    let room_for = |seat: &Seat<'_>| u64::from(ceiling).saturating_sub(counted.saturating_sub(seat.row.held().into()));
    due.filter_map(|seat| seat.step(room_for(seat) as u32, template)).collect()
}
