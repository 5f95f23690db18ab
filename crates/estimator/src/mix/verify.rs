//! From numbers back to pods and offers, under the real filters.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use scheduling::{Misfit, Snapshot};

use super::basket::{Basket, Terms};
use super::layout::{Layout, Pattern};
use super::problem::Problem;
use super::{Market, domains};
use crate::order::share_of_node;
use crate::packing::{Cursor, Packed, Packing};

/// How often a plan is placed again because nodes were added to it.
const MOST_REPLAYS: usize = 4;

/// Nodes by their offer, each with so many pods of some groups.
type Seating = Vec<(usize, Vec<(usize, usize)>)>;

/// Places the pods as `layout` says, and finds other places for any that the filters refuse there. Also says whether
/// none needed that.
pub(super) fn place(snapshot: &mut Snapshot, market: &Market, problem: &Problem, layout: &Layout) -> (Packed, bool) {
    // Nodes whose pods leave the least choice of group choose first.
    let mut patterns: Vec<_> = layout.nodes.iter().collect();
    patterns.sort_by_cached_key(|pattern| pattern.pods.iter().map(|(item, _)| problem.items[*item].offers).min());
    let mut till = Till::new(market);
    let node = |pattern: &Pattern| {
        let pods = pattern.pods.iter().map(|(item, count)| (problem.items[*item].group, *count as usize));
        Some((till.buy_planned(problem, pattern)?, pods.collect()))
    };
    seat(snapshot, market, &patterns.into_iter().filter_map(node).collect(), true)
}

/// A node added late is an empty domain to spreads that were placed before it. This places all pods again with every
/// node there from the start, as they will be, until no more are needed.
pub(super) fn settle(snapshot: &mut Snapshot, market: &Market, mut packed: Packed) -> Packed {
    if market.request.pods.iter().all(|group| group.sample().shape.spread.is_empty()) {
        return packed;
    }
    for replays_left in (0..MOST_REPLAYS).rev() {
        let counts = market.counts(&packed);
        let used = packed.nodes.iter().filter(|node| !node.pods.is_empty());
        let seating =
            used.map(|node| (node.kind, node.pods.iter().map(|(group, pods)| (*group, pods.len())).collect()));
        packed = seat(snapshot, market, &seating.collect(), replays_left > 0).0;
        if market.counts(&packed) == counts {
            break;
        }
    }
    packed
}

fn seat(snapshot: &mut Snapshot, market: &Market, seating: &Seating, may_buy: bool) -> (Packed, bool) {
    let (request, mut till) = (market.request, Till::new(market));
    let mut packing = Packing::new(snapshot, request.pods, market.kinds);
    let mut seats = vec![BTreeMap::<usize, VecDeque<_>>::new(); request.pods.len()];
    for (offer, pods) in seating {
        till.basket.add(*offer);
        let node = packing.open(*offer);
        pods.iter().for_each(|(group, count)| seats[*group].entry(*offer).or_default().push_back((node, *count)));
    }
    for offer in 0..request.offers.len() {
        while till.basket.step(offer) == 0 && till.basket.allows(offer) {
            till.basket.add(offer);
            packing.open(offer);
        }
    }

    let mut order = domains::placing_order(market);
    order.iter().for_each(|group| take_seats(&mut packing, *group, &mut seats[*group]));
    order.retain(|group| packing.left(*group) > 0);
    let offers: Vec<_> = (0..request.offers.len()).filter(|_| may_buy).collect();
    order.iter().for_each(|group| till.buy_for(&mut packing, *group, &offers));
    (packing.finish(), order.is_empty())
}

/// Places the pods, largest first, on nodes of one offer.
pub(super) fn place_on_one(snapshot: &mut Snapshot, market: &Market, offer: usize) -> Packed {
    let (pods, mut till) = (market.request.pods, Till::new(market));
    let mut packing = Packing::new(snapshot, pods, market.kinds);
    let mut order: Vec<_> = (0..pods.len()).collect();
    order.sort_by_cached_key(|group| {
        let pod = pods[*group].sample();
        (!pod.shape.affinity.is_empty(), Reverse(share_of_node(pod, market.kinds[offer].template)))
    });
    order.into_iter().for_each(|group| till.buy_for(&mut packing, group, &[offer]));
    packing.finish()
}

/// Goes round the offers, so that no zone gets further ahead than a spread allows.
fn take_seats(packing: &mut Packing, group: usize, by_offer: &mut BTreeMap<usize, VecDeque<(usize, usize)>>) {
    while packing.left(group) > 0 {
        let before = packing.left(group);
        while packing.spill(group) {}
        for seats in by_offer.values_mut() {
            while let Some((node, count)) = seats.pop_front() {
                let (placed, refusal) = packing.put(node, group, count);
                if refusal.as_ref().is_some_and(Misfit::is_domain_wide) {
                    seats.push_front((node, count - placed));
                    break;
                }
            }
        }
        if packing.left(group) == before {
            break;
        }
    }
}

/// Chooses the offers to buy.
struct Till<'a> {
    market: &'a Market<'a>,
    basket: Basket<'a, Terms>,
}

impl<'a> Till<'a> {
    fn new(market: &'a Market) -> Self {
        Self { market, basket: Basket::new(&market.terms, &market.quotas) }
    }

    /// Buys an offer for a planned node. Of similar offers that would hold its pods, the smallest group grows.
    fn buy_planned(&mut self, problem: &Problem, pattern: &Pattern) -> Option<usize> {
        let offers = self.market.request.offers;
        let planned = *problem.bins[pattern.bin].offers.iter().find(|offer| self.basket.allows(**offer))?;
        let volume = pattern.volume(problem);
        let would_do = |other: &usize| {
            !offers[planned].all_or_nothing
                && !offers[*other].all_or_nothing
                && self.basket.allows(*other)
                && problem.bin_of[*other].is_some_and(|bin| pattern.fits(problem, bin, &volume))
        };
        let similar = offers[planned].similar.iter().copied().filter(would_do);
        let offer = similar
            .chain([planned])
            .min_by_key(|offer| (offers[*offer].size.saturating_add(self.basket.counts[*offer]), *offer))?;
        self.basket.add(offer);
        Some(offer)
    }

    /// Places what is left of a group on the open nodes, and then on the new ones that cost least per pod.
    fn buy_for(&mut self, packing: &mut Packing, group: usize, offers: &[usize]) {
        let market = self.market;
        let requests = &market.request.pods[group].sample().shape.requests;
        let mut cursor = Cursor::default();
        packing.fill(group, &mut cursor);
        // How many pods the last new node took, which is fewer than there was room for if they keep apart.
        let mut most = usize::MAX;
        while packing.left(group) > 0 {
            let left = packing.left(group);
            let cost_per_pod = |offer: usize| {
                let pods = left.min(most).min(market.kinds[offer].free.room_for(requests) as usize).max(1);
                market.costs.per_node[offer] * f64::from(self.basket.step(offer)) / pods as f64
            };
            let usable =
                offers.iter().filter(|offer| market.kinds[**offer].admits[group] && self.basket.allows(**offer));
            let mut ranked: Vec<_> = usable.map(|offer| (cost_per_pod(*offer), *offer)).collect();
            ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
            let Some((_, offer)) = ranked.into_iter().find(|(_, offer)| packing.would_take(*offer, group)) else {
                return;
            };
            self.basket.add(offer);
            packing.open_for(offer, group, &mut cursor);
            most = left - packing.left(group);
        }
    }
}
