//! The allocator that goes by what each member's metrics ask for.

use std::cmp::Reverse;

use super::pool::Pool;
use super::{Allocation, Allocator, Bounds, Member, Pods, Reading, Request, left, sum};

/// Moves in one step what members need, and otherwise leaves their bounds alone.
///
/// The federated maximum is handed out in this order. Where it runs short, that tier is shared by weight.
///
/// 1. One replica for each member, then each one's own lower limit.
/// 2. Its present share, for a member whose metrics fail. It has no part in the rest, unless all members' fail.
/// 3. What each member needs.
/// 4. The replicas that each still runs beyond that.
/// 5. Headroom of a quarter, for the time the hub is away.
/// 6. The rest.
///
/// The maxima in force stay while every member has its part of the first four, and half its part of the last two.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand;

impl Allocator for Demand {
    fn allocate(&self, request: &Request<'_>) -> Allocation {
        let Request { total, members, edited, .. } = *request;
        let all_blind = members.iter().all(Member::is_blind);
        let claims: Vec<_> = members.iter().map(|member| Claim::of(member, all_blind)).collect();

        let mut pool = pool_of(total.max, members, Member::held);
        seat(&mut pool, members);
        pool.level_up(|index| claims[index].least);
        shield_the_blind(&mut pool, total.max, members, &claims);
        pool.level_up(|index| claims[index].need);
        pool.level_up(|index| claims[index].running);
        let essential = pool.shares.clone();
        pool.top_up(|index| claims[index].comfort);
        pool.level_up(|index| claims[index].most);

        let stay = !edited && will_do(members, &claims, &essential, &pool.shares);
        let maxima = if stay { members.iter().map(Member::held).collect() } else { pool.shares };
        let minima = minima(total.min, members, &maxima);
        let shares = minima.into_iter().zip(maxima).map(|(min, max)| (max > 0).then_some(Bounds { min, max }));
        Allocation { shares: shares.collect(), revisit_at: None }
    }
}

/// What one member would like in each tier.
struct Claim {
    least: u32,
    need: u32,
    running: u32,
    comfort: u32,
    most: u32,
}

impl Claim {
    fn of(member: &Member, all_blind: bool) -> Self {
        let (wanted, running) = match member.local {
            None => (member.replicas, member.replicas),
            Some(local) => {
                let replicas = member.replicas.max(local.desired);
                let wanted = if let Reading::Wants(wanted) = local.reading { wanted } else { replicas };
                (wanted, replicas.min(local.bounds.max))
            }
        };
        let most = member.most(all_blind);
        let (wanted, running) = (wanted.min(most), running.min(most));
        // Taking running replicas away for a small dip would chase every wobble of the metric.
        let clear_surplus = running.saturating_sub(wanted) > (running / 4).max(1);
        let need = if clear_surplus { wanted } else { wanted.max(running) }.min(usable(member));
        let busiest = need.max(running).max(1);
        Self {
            least: if member.limits.min > 1 { member.least() } else { 0 },
            need,
            running,
            comfort: busiest.saturating_add(busiest.div_ceil(4)).min(most),
            most,
        }
    }
}

/// The most replicas that would do a member any good.
fn usable(member: &Member) -> u32 {
    match member.pods {
        Pods::Ready | Pods::Starting => u32::MAX,
        // The extra pods stay pending: they keep asking for nodes, and show when the member recovers.
        Pods::Stalled { ready } => ready.saturating_add(ready / 8 + 1),
        Pods::Parked => 0,
    }
}

fn pool_of(spare: u32, members: &[Member], holds: impl Fn(&Member) -> u32) -> Pool {
    Pool::new(spare.into(), members.iter().map(|member| (member.weight, holds(member))))
}

/// One replica for each member that has an HPA or runs pods. If there are too few, those with an HPA keep it.
fn seat(pool: &mut Pool, members: &[Member]) {
    let in_use = |&index: &usize| members[index].local.is_some() || members[index].replicas > 0;
    let mut queue: Vec<_> = (0..members.len()).filter(in_use).collect();
    if queue.len() as u64 > pool.spare {
        let rank = |member: &Member| Reverse((member.local.is_some(), member.replicas, member.weight));
        queue.sort_by_key(|&index| rank(&members[index]));
    }
    for (index, _) in queue.into_iter().zip(0..pool.spare) {
        pool.shares[index] = 1;
        pool.spare -= 1;
    }
}

/// Members whose metrics fail keep what they hold. Only when the total shrinks or a member joins do they give way,
/// and only so far that the others come to their weighted part.
fn shield_the_blind(pool: &mut Pool, total: u32, members: &[Member], claims: &[Claim]) {
    if !members.iter().any(Member::is_blind) {
        return;
    }
    let mut by_weight = pool_of(total, members, Member::held);
    by_weight.level_up(|index| claims[index].most);
    let sighted = members.iter().enumerate().filter(|(_, member)| !member.is_blind());
    let owed = sighted.map(|(index, member)| {
        let due = member.local.map_or(u32::MAX, |local| local.bounds.max).min(by_weight.shares[index]);
        due.saturating_sub(pool.shares[index])
    });
    let set_aside = sum(owed).min(pool.spare);
    pool.spare -= set_aside;
    pool.level_up(|index| if members[index].is_blind() { members[index].held().min(claims[index].most) } else { 0 });
    pool.spare += set_aside;
}

/// Whether the maxima in force are close enough to the ideal ones to be left alone.
fn will_do(members: &[Member], claims: &[Claim], essential: &[u32], ideal: &[u32]) -> bool {
    sum(members.iter().map(Member::held)) == sum(ideal.iter().copied())
        && members.iter().zip(claims).zip(essential).zip(ideal).all(|(((member, claim), &essential), &ideal)| {
            (essential + (ideal - essential).div_ceil(2)..=claim.most).contains(&member.held())
        })
}

/// The federated minimum goes by weight, as far as the maxima allow, and first to members that can run it.
fn minima(total: u32, members: &[Member], maxima: &[u32]) -> Vec<u32> {
    let least: Vec<_> = members.iter().zip(maxima).map(|(member, &max)| member.least().min(max)).collect();
    let in_force = |member: &Member| member.local.map_or(0, |local| local.bounds.min);
    let mut pool = pool_of(left(total, least.iter().copied()), members, in_force);
    pool.shares = least;
    pool.level_up(|index| maxima[index].min(usable(&members[index])));
    pool.level_up(|index| maxima[index]);
    pool.shares
}
