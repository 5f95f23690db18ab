//! The allocator of Kubernetes' retired Federation v1.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use core_types::Timestamp;

use super::pool::Pool;
use super::{Allocation, Allocator, Bounds, Member, Reading, Request, left, sum};

/// Moves one replica at a time, from a member with unused room to one that is full.
///
/// It goes by replica counts, and ignores weights. A large shift of load takes it many minutes;
/// [`Demand`](super::Demand) follows at once.
#[derive(Clone, Copy, Debug)]
pub struct Stepwise {
    /// How long after scaling a member gives nothing, and takes nothing unless its metrics ask for it.
    pub forbidden_window: Duration,
}

impl Default for Stepwise {
    fn default() -> Self {
        Self { forbidden_window: Duration::from_secs(120) }
    }
}

impl Allocator for Stepwise {
    fn allocate(&self, request: &Request<'_>) -> Allocation {
        let Request { total, members, now, .. } = *request;
        let all_blind = members.iter().all(Member::is_blind);
        let mut seats: Vec<_> =
            members.iter().map(|member| Seat::of(member, self.is_settled(member, now), all_blind)).collect();
        let count = u32::try_from(members.len()).unwrap_or(u32::MAX).max(1);

        shed_minima(&mut seats, total.min);
        shed_maxima(&mut seats, total.max);
        deal_maxima(&mut seats, total.max, (total.max / count).max(2));
        deal_minima(&mut seats, total.min, (total.min / count).max(1));

        let share = |seat: &Seat| (seat.max > 0).then(|| Bounds::new(seat.min.max(seat.least).min(seat.max), seat.max));
        let revisit_at = members.iter().filter_map(|member| self.window_end(member)).filter(|&end| end > now).min();
        Allocation { shares: seats.iter().map(share).collect(), revisit_at }
    }
}

impl Stepwise {
    fn window_end(&self, member: &Member) -> Option<Timestamp> {
        Some(member.local?.last_scale? + self.forbidden_window)
    }

    /// An HPA that has never had cause to scale is settled once it has read its metrics.
    fn is_settled(&self, member: &Member, now: Timestamp) -> bool {
        let has_read = member.local.is_some_and(|local| matches!(local.reading, Reading::Wants(_)));
        self.window_end(member).map_or(has_read, |end| end <= now)
    }
}

/// One member's bounds as they are worked on. An offer is of one replica.
#[derive(Default)]
struct Seat {
    min: u32,
    max: u32,
    least: u32,
    most: u32,
    used: u32,
    new: bool,
    blind: bool,
    offers_min: bool,
    offers_max: bool,
    takes_min: bool,
    shuns_min: bool,
    needs_max: bool,
}

impl Seat {
    fn of(member: &Member, settled: bool, all_blind: bool) -> Self {
        let (least, most) = (member.least(), member.most(all_blind));
        let Some(local) = member.local else {
            let limit = if least > 1 { least } else { 0 };
            return Self { min: limit, max: limit, least, most, new: true, ..Self::default() };
        };
        let max = local.bounds.max.clamp(least, most);
        let min = local.bounds.min.clamp(least, max);
        let (current, desired, blind) = (local.current, local.desired, member.is_blind());
        let pristine = !blind && local.last_scale.is_none() && desired == 0;
        let settled = !blind && settled;
        // By replica counts alone, two members could pass a replica back and forth for ever, neither of them scaling.
        let wanted = if let Reading::Wants(wanted) = local.reading { Some(wanted) } else { None };
        let held_up = desired == current && current == min && wanted.is_none_or(|wanted| wanted < min);
        let has_room =
            (desired < current || desired == current && desired < max) && wanted.is_none_or(|wanted| wanted < max);
        let shuns_min = wanted.is_some_and(|wanted| wanted <= min) || pristine;
        Self {
            min,
            max,
            least,
            most,
            used: current.max(desired),
            new: false,
            blind,
            offers_min: min > least && (pristine || settled && held_up),
            offers_max: max > min && (pristine || settled && has_room),
            takes_min: settled && min < max && desired > min && !shuns_min,
            shuns_min,
            // The original deals unclaimed offers to any member, in its window or not. Here one that is short comes first.
            needs_max: current == desired && desired == max && wanted.map_or(settled, |wanted| wanted > max),
        }
    }

    fn unused(&self) -> u32 {
        self.max.saturating_sub(self.used)
    }
}

fn those(seats: &[Seat], wanted: impl Fn(&Seat) -> bool) -> impl DoubleEndedIterator<Item = usize> {
    (0..seats.len()).filter(move |&index| wanted(&seats[index]))
}

/// Takes an excess first from the offers, then evenly from all.
fn shed_minima(seats: &mut [Seat], total: u32) {
    let mut excess = sum(seats.iter().map(|seat| seat.min)).saturating_sub(total.into());
    for (seat, _) in seats.iter_mut().filter(|seat| seat.offers_min).zip(0..excess) {
        (seat.min, seat.offers_min, excess) = (seat.min - 1, false, excess - 1);
    }
    let mut cuts = Pool::new(excess, seats.iter().map(|seat| (1, seat.min)));
    cuts.level_up(|index| seats[index].min);
    seats.iter_mut().zip(cuts.shares).for_each(|(seat, cut)| seat.min -= cut);
}

/// Takes an excess first from the offers, then evenly from all, and removes the least used HPAs only as a last resort.
fn shed_maxima(seats: &mut [Seat], total: u32) {
    let mut excess = sum(seats.iter().map(|seat| seat.max)).saturating_sub(total.into());
    for (seat, _) in seats.iter_mut().filter(|seat| seat.offers_max).zip(0..excess) {
        (seat.max, seat.offers_max, excess) = (seat.max - 1, false, excess - 1);
    }
    let mut cuts = Pool::new(excess, seats.iter().map(|seat| (1, seat.unused())));
    let floors: [fn(&Seat) -> u32; 3] = [
        |seat| if seat.blind { seat.max } else { seat.min.saturating_sub(1).max(seat.least) },
        |seat| seat.least,
        |_| 1,
    ];
    for floor in floors {
        cuts.level_up(|index| seats[index].max.saturating_sub(floor(&seats[index])));
    }
    seats.iter_mut().zip(cuts.shares).for_each(|(seat, cut)| seat.max -= cut);
    if cuts.spare > 0 {
        let mut holders: Vec<_> = those(seats, |seat| seat.max > 0).rev().collect();
        holders.sort_by_key(|&index| seats[index].used);
        holders.into_iter().zip(0..cuts.spare).for_each(|(index, _)| seats[index].max = 0);
    }
}

/// Full members gain one each. The remaining offers go to new members, or else stay where they are.
fn deal_maxima(seats: &mut [Seat], total: u32, chunk: u32) {
    let mut spare = left(total, seats.iter().map(|seat| seat.max));
    let mut offers: Vec<_> = those(seats, |seat| seat.offers_max).rev().collect();
    offers.sort_by_key(|&index| seats[index].unused());

    let full: Vec<_> = those(seats, |seat| seat.needs_max && seat.max < seat.most).collect();
    for taker in full {
        match offers.pop() {
            Some(giver) => (seats[giver].max, seats[giver].offers_max) = (seats[giver].max - 1, false),
            None if spare > 0 => spare -= 1,
            None => break,
        }
        seats[taker].max += 1;
    }

    let newcomers: VecDeque<_> = those(seats, |seat| seat.new).collect();
    let mut everyone: Vec<_> = (0..seats.len()).collect();
    everyone.sort_by_key(|&index| (seats[index].offers_max, Reverse(seats[index].needs_max)));
    for mut round in [newcomers, everyone.into()] {
        while let Some(taker) = round.pop_front() {
            let room = seats[taker].most - seats[taker].max;
            let gain = match offers.pop_if(|_| room > 0 && seats[taker].new) {
                Some(giver) => {
                    seats[giver].max -= 1;
                    1
                }
                None => {
                    let gain = chunk.min(spare).min(room);
                    spare -= gain;
                    gain
                }
            };
            if gain > 0 {
                seats[taker].max += gain;
                round.push_back(taker);
            }
        }
    }
}

/// Busy members gain one each, from offers only. The rest goes round the new members, or all if none is new.
fn deal_minima(seats: &mut [Seat], total: u32, chunk: u32) {
    for seat in seats.iter_mut().filter(|seat| seat.min > seat.max) {
        (seat.min, seat.offers_min) = (seat.max, false);
    }
    let mut spare = left(total, seats.iter().map(|seat| seat.min));
    let mut offers: BTreeSet<_> = those(seats, |seat| seat.offers_min && seat.min > seat.least).collect();

    let busy: Vec<_> = those(seats, |seat| seat.takes_min && seat.min < seat.max).collect();
    for (taker, giver) in busy.into_iter().zip(std::iter::from_fn(|| offers.pop_first())) {
        seats[giver].min -= 1;
        seats[taker].min += 1;
    }

    let any_new = seats.iter().any(|seat| seat.new);
    let mut order: Vec<_> = those(seats, |seat| seat.new || !any_new).collect();
    // An offerer that comes first gets its own replica back, so nothing moves for nothing.
    order.sort_by_key(|index| !offers.contains(index));
    // Once less than a chunk is left, it may fit a member that was passed over.
    for mut round in [VecDeque::from(order.clone()), order.into()] {
        while let Some(taker) = round.pop_front() {
            let portion = chunk.min(spare.saturating_add(offers.len() as u32));
            if portion == 0 || portion > seats[taker].max - seats[taker].min {
                continue;
            }
            if offers.is_empty() {
                seats[taker].min += portion;
                spare -= portion;
            } else if !offers.remove(&taker) {
                let Some(giver) = (!seats[taker].shuns_min).then(|| offers.pop_first()).flatten() else { continue };
                seats[giver].min -= 1;
                seats[taker].min += 1;
            }
            round.push_back(taker);
        }
    }

    let mut rest = Pool::new(spare.into(), seats.iter().map(|_| (1, 0)));
    rest.level_up(|index| seats[index].max - seats[index].min);
    seats.iter_mut().zip(rest.shares).for_each(|(seat, gain)| seat.min += gain);
}
