//! Small states, and the bounds that each should lead to.

use std::time::Duration;

use federation_hpa::{Allocator, Bounds, Demand, Local, Member, Pods, Reading, Request, Stepwise};

use crate::world::START;

/// A member with an HPA of `1..max` that last scaled five minutes ago.
fn running(max: u32, current: u32, wanted: u32) -> Member {
    let (bounds, last_scale) = (Bounds::new(1, max), Some(START - Duration::from_secs(300)));
    Member::new(Some(Local { bounds, current, desired: current, last_scale, reading: Reading::Wants(wanted) }))
}

fn full(max: u32) -> Member {
    running(max, max, max)
}

fn idle(max: u32) -> Member {
    running(max, 1, 1)
}

fn with(member: Member, edit: impl FnOnce(&mut Local)) -> Member {
    let mut local = member.local.unwrap();
    edit(&mut local);
    Member { local: Some(local), ..member }
}

fn blind(max: u32) -> Member {
    with(idle(max), |local| local.reading = Reading::Failing)
}

fn share(allocator: &dyn Allocator, min: u32, max: u32, members: &[Member]) -> String {
    let allocation = allocator.allocate(&Request { total: Bounds { min, max }, members, edited: false, now: START });
    let shares = allocation.shares.iter().map(|share| share.map_or("-".to_owned(), |share| share.to_string()));
    shares.collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn both_give(expected: &str, min: u32, max: u32, members: &[Member]) {
    assert_eq!(share(&Demand, min, max, members), expected, "Demand");
    assert_eq!(share(&Stepwise::default(), min, max, members), expected, "Stepwise");
}

#[test]
fn a_minimum_with_nowhere_to_go_ends() {
    both_give("2..2", 2, 2, &[with(full(2), |local| local.bounds.min = 2)]);
    both_give("2..2 -", 2, 2, &[full(2), Member::new(None)]);
}

#[test]
fn no_members_get_nothing() {
    both_give("", 1, 5, &[]);
}

#[test]
fn a_share_of_nothing_is_no_hpa() {
    assert_eq!(share(&Stepwise::default(), 1, 2, &[Member::new(None); 2]), "1..2 -");
    both_give("1..1 -", 1, 1, &[Member::new(None); 2]);
    both_give("1..1 -", 1, 1, &[idle(1), idle(1)]);
    both_give("1..1 -", 1, 1, &[full(3), idle(1)]);
    both_give("- 1..1", 1, 1, &[idle(1), full(3)]);
}

#[test]
fn unused_room_is_cut_first() {
    both_give("1..2 1..2", 2, 4, &[full(2), idle(4)]);
    both_give("1..2 1..2", 2, 4, &[idle(4), full(2)]);
}

#[test]
fn nothing_moves_while_nobody_is_short() {
    let just_scaled = with(idle(3), |local| local.last_scale = Some(START - Duration::from_secs(10)));
    both_give("1..3 1..3", 2, 6, &[idle(3), just_scaled]);
    both_give("1..3 1..3", 2, 6, &[just_scaled, idle(3)]);
    both_give("1..60 1..40", 2, 100, &[running(60, 20, 20), running(40, 20, 20)]);
}

#[test]
fn a_member_whose_metrics_fail_keeps_its_share() {
    both_give("1..10 1..90", 2, 100, &[running(10, 10, 500), blind(90)]);
}

#[test]
fn a_member_whose_metrics_fail_gains_nothing_unless_all_do() {
    both_give("1..5 1..15", 2, 20, &[blind(5), idle(15)]);
    both_give("1..5 1..35", 2, 40, &[blind(5), idle(15)]);
    assert_eq!(share(&Demand, 40, 40, &[blind(10), blind(10)]), "20..20 20..20");
}

#[test]
fn a_member_whose_pods_do_not_start_gets_no_more() {
    both_give("1..10 1..90", 2, 100, &[Member { pods: Pods::Starting, ..running(10, 10, 50) }, idle(90)]);
}

#[test]
fn members_stay_within_their_own_limits() {
    let limited = |min, max| Member { limits: Bounds { min, max }, ..Member::new(None) };
    both_give("1..5 8..95", 1, 100, &[limited(1, 5), limited(8, 200)]);
    both_give("1..5 1..7", 1, 100, &[limited(1, 5), limited(1, 7)]);
}

#[test]
fn stepwise_says_when_a_window_ends() {
    let members = [running(2, 2, 5), with(idle(8), |local| local.last_scale = Some(START - Duration::from_secs(20)))];
    let ask = |now| {
        Stepwise::default().allocate(&Request { total: Bounds::new(2, 10), members: &members, edited: false, now })
    };
    let end = START + Duration::from_secs(100);
    assert_eq!((ask(START).shares[0], ask(START).revisit_at), (Some(Bounds::new(1, 2)), Some(end)));
    assert_eq!((ask(end).shares[0], ask(end).revisit_at), (Some(Bounds::new(1, 3)), None));
}

#[test]
fn a_member_that_never_scaled_gives_too() {
    both_give("1..2 1..2", 2, 4, &[running(1, 1, 2), with(idle(3), |local| local.last_scale = None)]);
    assert_eq!(share(&Demand, 2, 4, &[full(1), with(idle(3), |local| local.last_scale = None)]), "1..2 1..2");
}

#[test]
fn demand_moves_all_at_once_and_leaves_everyone_headroom() {
    let cooling = running(25, 25, 1);
    assert_eq!(share(&Demand, 4, 100, &[idle(25), idle(25), running(25, 25, 90), idle(25)]), "1..2 1..2 1..94 1..2");
    assert_eq!(share(&Demand, 4, 100, &[cooling, cooling, running(25, 25, 91), cooling]), "1..3 1..3 1..91 1..3");
}

#[test]
fn demand_shares_scarcity_by_weight() {
    let hungry = |weight| Member { weight, ..running(30, 30, 1000) };
    assert_eq!(share(&Demand, 3, 90, &[hungry(1), hungry(3), running(30, 10, 10)]), "1..20 1..60 1..10");
}

#[test]
fn demand_restores_headroom_after_a_peak() {
    assert_eq!(share(&Demand, 2, 100, &[idle(98), idle(2)]), "1..50 1..50");
}

#[test]
fn demand_moves_the_minimum_out_of_the_way() {
    let floor = |member| with(member, |local| local.bounds.min = 20);
    assert_eq!(share(&Demand, 40, 100, &[floor(running(50, 20, 1)), floor(running(50, 50, 97))]), "3..3 37..97");
}

#[test]
fn demand_gives_away_what_a_stalled_member_cannot_use() {
    let stalled = Member { pods: Pods::Stalled { ready: 16 }, ..running(50, 50, 80) };
    assert_eq!(share(&Demand, 2, 100, &[stalled, running(50, 50, 200)]), "1..19 1..81");
    assert_eq!(share(&Demand, 2, 52, &[stalled, idle(2)]), "1..50 1..2");
}

#[test]
fn demand_makes_room_for_a_newcomer_even_among_the_blind() {
    assert_eq!(share(&Demand, 2, 100, &[blind(100), Member { replicas: 20, ..Member::new(None) }]), "1..50 1..50");
}
