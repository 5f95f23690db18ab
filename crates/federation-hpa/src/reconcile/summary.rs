//! The members' rows, added up into the federated status.

use std::collections::BTreeSet;

use super::Fault;
use super::seat::{Context, Seat};
use crate::allocator::sum;
use crate::{Condition, MemberState, MemberStatus, Status};

/// How many members a condition's message names.
const MOST_NAMED: usize = 5;

/// A condition's reason and message.
type Finding = (&'static str, String);

pub(super) fn summarise(context: &Context<'_>, seats: Vec<Seat<'_>>, fault: Option<Fault>) -> Status {
    let (stored, ceiling) = (&context.federated.status, u64::from(context.federated.spec.ceiling()));
    let scale_times = seats.iter().filter_map(|seat| seat.hpa?.local.last_scale);
    let last_scale_time = scale_times.chain(stored.last_scale_time).max();
    let contested: BTreeSet<_> = seats.iter().filter(|seat| seat.contested).map(|seat| seat.row.name.clone()).collect();
    let rows: Vec<_> = seats.into_iter().map(|seat| seat.row).collect();
    let answering = || rows.iter().filter(|row| row.state.answers());
    let mut status = Status {
        observed_generation: context.federated.metadata.generation,
        current_replicas: sum(answering().map(|row| row.current_replicas)),
        desired_replicas: sum(answering().map(|row| row.desired_replicas)),
        last_scale_time,
        cpu_utilization: mean_utilization(answering()),
        sharing_members: rows.iter().filter(|row| row.max_replicas > 0 && !row.state.is_written_off()).count(),
        unmanaged_replicas: sum(answering().map(|row| row.unmanaged_replicas)),
        possible_overshoot: sum(rows.iter().map(MemberStatus::held)).saturating_sub(ceiling),
        members: rows,
        conditions: Vec::new(),
    };

    let unready = fault.map(|fault| (fault.reason, fault.message)).or_else(|| unready(context, &status));
    let silent = those(&status, "MembersLost", |row| row.state == MemberState::Lost)
        .or_else(|| those(&status, "MembersSilent", |row| row.state == MemberState::Silent));
    let conflict =
        those(&status, "ForeignHPA", |row| row.state == MemberState::Conflict || contested.contains(&row.name));
    // Each type, its status while all is well, its reason then, and what is amiss.
    let conditions = [
        ("Ready", true, "Sharing", unready),
        ("MembersReachable", true, "AllAnswer", silent),
        ("Conflict", false, "NoConflict", conflict),
        ("ScalingLimited", false, "DemandMet", limited(&status)),
        ("WithinCeiling", true, "AllAccountedFor", beyond_ceiling(&status)),
    ];
    let condition = |(kind, normally, reason, finding): (&str, bool, _, Option<Finding>)| {
        let holds = finding.is_none() == normally;
        let (reason, message) = finding.unwrap_or((reason, String::new()));
        let unchanged = stored.condition(kind).filter(|before| before.holds() == holds);
        Condition {
            kind: kind.into(),
            status: if holds { "True" } else { "False" }.into(),
            reason: reason.into(),
            message,
            last_transition_time: unchanged.map_or(context.now, |before| before.last_transition_time),
        }
    };
    status.conditions = conditions.map(condition).into();
    status
}

fn mean_utilization<'a>(rows: impl Iterator<Item = &'a MemberStatus>) -> Option<u32> {
    let reports = rows.filter_map(|row| Some((u128::from(row.cpu_utilization?), u128::from(row.current_replicas))));
    let (load, replicas) = reports.fold((0, 0), |(load, all), (cpu, replicas)| (load + cpu * replicas, all + replicas));
    load.checked_div(replicas)?.try_into().ok()
}

fn unready(context: &Context<'_>, status: &Status) -> Option<Finding> {
    if context.deleting {
        return Some(those(status, "Deleting", |row| row.held() > 0).unwrap_or(("Deleting", String::new())));
    }
    let idle = || {
        if status.members.iter().all(|row| row.state == MemberState::NotSelected) {
            Some(("NoMembers", "no member is selected".to_owned()))
        } else {
            those(status, "NoShares", |row| row.state != MemberState::NotSelected)
        }
    };
    those(status, "MembersFailing", |row| row.state == MemberState::Failing)
        .or_else(|| (status.sharing_members == 0).then(idle).flatten())
}

fn limited(status: &Status) -> Option<Finding> {
    let short =
        |row: &MemberStatus| row.state.answers() && row.wanted_replicas.is_some_and(|wanted| wanted > row.held());
    those(status, "MembersWantMore", short)
}

fn beyond_ceiling(status: &Status) -> Option<Finding> {
    match status.possible_overshoot {
        0 => those(status, "UnmanagedReplicas", |row| row.unmanaged_replicas > 0),
        excess => {
            Some(("PossibleOvershoot", format!("the members' maxima may add up to {excess} more than maxReplicas")))
        }
    }
}

/// Names the members that match, if there are any.
fn those(status: &Status, reason: &'static str, matches: impl Fn(&MemberStatus) -> bool) -> Option<Finding> {
    let mut rows = status.members.iter().filter(|row| matches(row));
    let mut parts: Vec<_> = rows.by_ref().take(MOST_NAMED).map(MemberStatus::to_string).collect();
    parts.extend(Some(rows.count()).filter(|&more| more > 0).map(|more| format!("and {more} more")));
    (!parts.is_empty()).then(|| (reason, parts.join(", ")))
}
