//! What both allocators promise, whatever the state.

use std::time::Duration;

use federation_hpa::{Allocator, Bounds, Demand, Local, Member, Pods, Reading, Request, Stepwise};
use proptest::option;
use proptest::prelude::*;

use crate::seeded;
use crate::world::START;

fn count() -> impl Strategy<Value = u32> {
    prop_oneof![6 => 0..6_u32, 6 => 0..60_u32, 1 => u32::MAX - 3..=u32::MAX, 1 => any::<u32>()]
}

fn bounds() -> impl Strategy<Value = Bounds> {
    (count(), count()).prop_map(|(a, b)| Bounds::new(a.min(b).max(1), a.max(b).max(1)))
}

fn local() -> impl Strategy<Value = Local> {
    let reading =
        prop_oneof![1 => Just(Reading::Pending), 1 => Just(Reading::Failing), 6 => count().prop_map(Reading::Wants)];
    (bounds(), [count(), count()], option::of(0..300_u64), reading).prop_map(|(bounds, counts, ago, reading)| {
        let [current, desired] = counts.map(|count| count.min(bounds.max));
        Local { bounds, current, desired, last_scale: ago.map(|ago| START - Duration::from_secs(ago)), reading }
    })
}

fn plain_member() -> impl Strategy<Value = Member> {
    let weight = prop_oneof![4 => 1..4_u16, 1 => any::<u16>()];
    (option::weighted(0.8, local()), weight).prop_map(|(local, weight)| Member { weight, ..Member::new(local) })
}

fn member() -> impl Strategy<Value = Member> {
    let stalled = count().prop_map(|ready| Pods::Stalled { ready });
    let pods = prop_oneof![6 => Just(Pods::Ready), 1 => Just(Pods::Starting), 1 => Just(Pods::Parked), 1 => stalled];
    (plain_member(), option::weighted(0.2, bounds()), count(), pods).prop_map(|(member, limits, replicas, pods)| {
        Member { limits: limits.unwrap_or(member.limits), replicas, pods, ..member }
    })
}

/// Few enough replicas for a walk of single steps to end soon.
fn small_member() -> impl Strategy<Value = Member> {
    let local = (1..6_u32, 0..6_u32, 0..12_u32, any::<bool>()).prop_map(|(min, room, wanted, scaled)| {
        let (bounds, current) = (Bounds::new(min, min + room), wanted.clamp(min, min + room));
        let last_scale = scaled.then_some(START - Duration::from_secs(300));
        Local { bounds, current, desired: current, last_scale, reading: Reading::Wants(wanted) }
    });
    (option::weighted(0.7, local), 1..4_u16).prop_map(|(local, weight)| Member { weight, ..Member::new(local) })
}

fn sums(shares: &[Option<Bounds>]) -> (u64, u64) {
    shares.iter().flatten().fold((0, 0), |(min, max), share| (min + u64::from(share.min), max + u64::from(share.max)))
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn bounds_are_valid_and_repeatable(total in bounds(), members in prop::collection::vec(member(), 0..9), edited: bool) {
        let request = Request { total, members: &members, edited, now: START };
        for allocator in [&Demand as &dyn Allocator, &Stepwise::default()] {
            let allocation = allocator.allocate(&request);
            prop_assert_eq!(&allocation, &allocator.allocate(&request));
            prop_assert_eq!(allocation.shares.len(), members.len());
            for (share, member) in allocation.shares.iter().zip(&members) {
                prop_assert!(share.is_none_or(|share| [1, share.min, share.max, member.limits.max].is_sorted()));
            }
            let (minima, maxima) = sums(&allocation.shares);
            prop_assert!(maxima <= total.max.into());
            prop_assert!(minima >= maxima.min(total.min.into()));
        }
    }

    #[test]
    fn healthy_members_get_the_whole_maximum(total in bounds(), members in prop::collection::vec(plain_member(), 1..9)) {
        for allocator in [&Demand as &dyn Allocator, &Stepwise::default()] {
            let allocation = allocator.allocate(&Request { total, members: &members, edited: false, now: START });
            prop_assert_eq!(sums(&allocation.shares).1, u64::from(total.max));
        }
    }

    #[test]
    fn bounds_come_to_rest_unless_members_react(min in 1..20_u32, room in 0..40_u32, mut members in prop::collection::vec(small_member(), 1..6), stepwise: bool) {
        let allocator = if stepwise { &Stepwise::default() as &dyn Allocator } else { &Demand };
        let rests = (0..100).any(|_| {
            let request = Request { total: Bounds::new(min, min + room), members: &members, edited: false, now: START };
            let before = members.clone();
            for (share, member) in allocator.allocate(&request).shares.into_iter().zip(&mut members) {
                let unborn = |bounds| Local { bounds, current: 0, desired: 0, last_scale: None, reading: Reading::Pending };
                member.local = share.map(|bounds| Local { bounds, ..member.local.unwrap_or(unborn(bounds)) });
            }
            members == before
        });
        prop_assert!(rests, "{members:#?}");
    }

    #[test]
    fn demand_leaves_nobody_short_when_there_is_enough(loads in prop::collection::vec((1..50_u32, 1..50_u32), 1..9), spare in 0..30_u32) {
        let member = |&(max, wanted): &(u32, u32)| {
            let (bounds, current) = (Bounds::new(1, max), wanted.min(max));
            Member::new(Some(Local { bounds, current, desired: current, last_scale: None, reading: Reading::Wants(wanted) }))
        };
        let members: Vec<_> = loads.iter().map(member).collect();
        let total = Bounds::new(1, loads.iter().map(|(_, wanted)| wanted).sum::<u32>() + spare);
        let allocation = Demand.allocate(&Request { total, members: &members, edited: false, now: START });
        prop_assert!(allocation.shares.iter().zip(&loads).all(|(share, (_, wanted))| share.unwrap().max >= *wanted));
    }
}
