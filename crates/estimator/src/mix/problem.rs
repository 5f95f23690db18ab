//! Pods and offers as numbers: bin packing in several dimensions, with bins of several prices.

use std::array;
use std::collections::BTreeMap;

use core_types::well_known::HOSTNAME_LABEL;
use core_types::{Name, Pod, Resources, Selector};
use fixedbitset::FixedBitSet;
use indexmap::{IndexMap, IndexSet};
use scheduling::Snapshot;

use super::basket::Terms;
use super::{Market, cost, domains};

/// Pod slots, CPU, memory, and the other resources that most pods ask for. The rest are left to verification.
pub(super) const DIMENSIONS: usize = 6;
/// How many offers are tried as the sole source of nodes.
const SOLE_OFFERS: usize = 3;

pub(super) type Size = [f64; DIMENSIONS];

/// Like pods that may go to the same bins.
pub(super) struct Item {
    pub(super) group: usize,
    pub(super) count: u32,
    /// How many offers take it.
    pub(super) offers: usize,
    pub(super) size: Size,
    per_unit: Size,
    pub(super) apart: Option<Apart>,
    /// A first guess at what it costs to hold one.
    pub(super) value: f64,
}

/// One node holds only so many pods of all the items with this tag.
#[derive(Clone, Copy)]
pub(super) struct Apart {
    pub(super) tag: usize,
    pub(super) most: u32,
}

impl Item {
    /// How many times it goes into `room`, with the fraction.
    pub(super) fn times_in(&self, room: &Size) -> f64 {
        // Rounding must not lose a pod that fits exactly. Nothing asked of nothing is NaN, which is never less.
        let times = room.iter().zip(&self.per_unit).map(|(room, per_unit)| room * per_unit);
        times.fold(f64::MAX / 2.0, |least, times| if times < least { times } else { least }) * (1.0 + 1e-14)
    }

    /// How many one empty node of `bin` holds.
    pub(super) fn per_node(&self, bin: &Bin) -> u32 {
        (self.times_in(&bin.room) as u32).min(self.apart.map_or(u32::MAX, |apart| apart.most))
    }

    pub(super) fn take_from(&self, room: &mut Size, count: f64) {
        room.iter_mut().zip(&self.size).for_each(|(room, size)| *room -= size * count);
    }
}

/// One or more offers that the numbers cannot tell apart.
#[derive(Clone)]
pub(super) struct Bin {
    pub(super) offers: Vec<usize>,
    pub(super) terms: Terms,
    pub(super) room: Size,
    /// By item.
    pub(super) takes: FixedBitSet,
}

impl AsRef<Terms> for Bin {
    fn as_ref(&self) -> &Terms {
        &self.terms
    }
}

pub(super) struct Problem {
    pub(super) items: Vec<Item>,
    pub(super) bins: Vec<Bin>,
    /// By offer; absent for one that takes no item.
    pub(super) bin_of: Vec<Option<usize>>,
    pub(super) quotas: Vec<i64>,
    pub(super) tags: usize,
}

impl Problem {
    pub(super) fn new(snapshot: &mut Snapshot, market: &Market) -> Self {
        let request = market.request;
        let shares = domains::share_out(snapshot, market);
        let checked = |group: usize| snapshot.profile().checked(&request.pods[group].sample().shape.requests);
        let requests: Vec<_> = shares.iter().map(|share| checked(share.group).unwrap_or_default()).collect();
        let names = dimensions(&requests);
        let size = |resources: &Resources| -> Size {
            array::from_fn(|index| names.get(index).map_or(0.0, |name| resources.get(name).max(0) as f64))
        };

        let mut tags = IndexSet::new();
        let mut takes = vec![FixedBitSet::with_capacity(shares.len()); request.offers.len()];
        let mut items = Vec::new();
        for (share, requests) in shares.iter().zip(&requests) {
            share.offers.iter().for_each(|offer| takes[*offer].insert(items.len()));
            let apart = kept_apart(request.pods[share.group].sample())
                .map(|(reason, most)| Apart { tag: tags.insert_full(reason).0, most });
            // What the pod asks for, at the rate of the offer that sells its kind of room cheapest.
            let rate =
                |offer: &usize| market.costs.per_node[*offer] / (1e-3 + cost::by_shape(&market.kinds[*offer].free));
            let value = (1e-3 + cost::by_shape(requests)) * share.offers.iter().map(rate).fold(f64::MAX, f64::min);
            let size = size(&requests.clone().with_pods(1));
            items.push(Item {
                group: share.group,
                count: share.count,
                offers: share.offers.len(),
                size,
                per_unit: size.map(f64::recip),
                apart,
                value,
            });
        }

        let mut bin_of = vec![None; takes.len()];
        let mut bins: IndexMap<_, Bin> = IndexMap::new();
        for (index, takes) in takes.into_iter().enumerate().filter(|(_, takes)| !takes.is_clear()) {
            let (terms, free) = (&market.terms[index], &market.kinds[index].free);
            let key = (terms.cost.to_bits(), free, takes.clone(), &terms.uses, terms.all_or_nothing.then_some(index));
            let new = || Bin { offers: Vec::new(), terms: Terms { max: 0, ..terms.clone() }, room: size(free), takes };
            let entry = bins.entry(key);
            bin_of[index] = Some(entry.index());
            let bin = entry.or_insert_with(new);
            bin.offers.push(index);
            bin.terms.max = bin.terms.max.saturating_add(terms.max);
        }
        let quotas = market.quotas.clone();
        Self { items, bins: bins.into_values().collect(), bin_of, quotas, tags: tags.len() }
    }

    pub(super) fn pod_count(&self) -> u64 {
        self.items.iter().map(|item| u64::from(item.count)).sum()
    }

    /// The sum of all pods.
    pub(super) fn demand(&self) -> Size {
        array::from_fn(|index| self.items.iter().map(|item| item.size[index] * f64::from(item.count)).sum())
    }

    /// The bins that take every item, cheapest first by volume alone.
    pub(super) fn sole_bins(&self) -> Vec<usize> {
        let demand = self.demand();
        let cost = |bin: &usize| {
            let bin = &self.bins[*bin];
            bin.terms.cost * demand.iter().zip(&bin.room).map(|(demand, room)| demand / room).fold(1.0, f64::max).ceil()
        };
        let mut bins: Vec<_> = (0..self.bins.len()).filter(|bin| self.bins[*bin].takes.is_full()).collect();
        bins.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        bins
    }

    /// A few offers that may well be the cheapest to hold all pods alone.
    pub(super) fn likely_sole_offers(&self) -> impl Iterator<Item = usize> {
        self.sole_bins().into_iter().map(|bin| self.bins[bin].offers[0]).take(SOLE_OFFERS)
    }
}

fn dimensions(requests: &[Resources]) -> Vec<&str> {
    let mut askers = BTreeMap::from(["pods", "cpu", "memory"].map(|name| (name, requests.len() + 1)));
    for (name, _) in requests.iter().flat_map(Resources::iter) {
        *askers.entry(name).or_default() += 1;
    }
    let mut names: Vec<_> = askers.keys().copied().collect();
    names.sort_by_key(|name| std::cmp::Reverse(askers[name]));
    names
}

#[derive(PartialEq, Eq, Hash)]
enum Reason<'a> {
    Port(u16),
    Neighbours(&'a Name, &'a Selector),
}

/// What keeps the pod's like off its node, and how many may share one. A spread over hosts is taken at its worst,
/// which is that some node has none.
fn kept_apart(pod: &Pod) -> Option<(Reason<'_>, u32)> {
    let shape = &pod.shape;
    let terms = shape.anti_affinity.iter().map(|term| (&term.topology_key, &term.selector, 1));
    let spread = shape.spread.iter().map(|one| (&one.topology_key, &one.selector, one.max_skew.max(1)));
    let by_neighbours = (terms.chain(spread))
        .find(|(key, selector, _)| *key == HOSTNAME_LABEL && selector.matches(pod))
        .map(|(_, selector, most)| (Reason::Neighbours(pod.namespace(), selector), most));
    shape.host_ports.first().map(|port| (Reason::Port(port.port), 1)).or(by_neighbours)
}
