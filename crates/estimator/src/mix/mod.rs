//! The cheapest nodes for pending pods, across all groups at once.
//!
//! 1. [`problem`] reduces pods and offers to numbers, once [`domains`] has shared out spread pods among zones.
//! 2. [`search`] finds a tight layout, made by the [`builder`].
//! 3. Unless the pods will be steered, [`hedge`] trades some of that for a mix that holds up in [`rehearsal`]s of
//!    the scheduler.
//! 4. [`verify`] places the pods under the real filters, and buys for those that the numbers misjudged.

mod basket;
mod builder;
mod cost;
mod domains;
mod hedge;
mod layout;
mod problem;
mod rehearsal;
mod search;
mod verify;

use std::sync::Arc;

use core_types::{Name, Pod, PodGroup, Price, Template};
use scheduling::Snapshot;

use self::basket::Terms;
use self::cost::Costs;
use self::problem::Problem;
use crate::kind::Kind;
use crate::packing::Packed;

/// Nodes of one group that can be bought.
#[derive(Clone, Debug)]
pub struct Offer {
    /// The group's id.
    pub group: Name,
    /// What its new nodes would be like.
    pub template: Arc<Template>,
    /// The price of one node, if known.
    pub price: Option<Price>,
    /// The most nodes that it may add.
    pub max_nodes: u32,
    /// Whether it adds `max_nodes` or none.
    pub all_or_nothing: bool,
    /// How many nodes the group has, which balancing evens out.
    pub size: u32,
    /// The positions of the offers to balance it with.
    pub similar: Vec<usize>,
}

impl Offer {
    /// Any number of nodes up to `max_nodes`, with no balancing.
    pub fn new(
        group: impl Into<Name>,
        template: impl Into<Arc<Template>>,
        price: Option<Price>,
        max_nodes: u32,
    ) -> Self {
        let (group, template) = (group.into(), template.into());
        Self { group, template, price, max_nodes, all_or_nothing: false, size: 0, similar: Vec::new() }
    }
}

/// A limit on all purchases together, such as on nodes, cores or one type of GPU.
#[derive(Clone, Debug)]
pub struct Quota {
    /// How much may be added.
    pub left: i64,
    /// How much one node adds, for each offer.
    pub per_node: Vec<i64>,
}

/// What to find nodes for, and among what.
#[derive(Clone, Copy, Debug)]
pub struct MixRequest<'a> {
    /// The pods, which are not in the snapshot.
    pub pods: &'a [PodGroup],
    /// Of offers that are equal, the earlier is bought.
    pub offers: &'a [Offer],
    /// The limits that span offers.
    pub quotas: &'a [Quota],
    /// Whether each pod will be sent to its planned node. If not, the mix allows for the scheduler's own choices.
    pub steered: bool,
}

/// The nodes bought of one offer.
#[derive(Clone, Debug)]
pub struct Purchase {
    /// The offer's position in the request.
    pub offer: usize,
    /// The pods planned for each node. Only an all-or-nothing offer has nodes without any.
    pub nodes: Vec<Vec<PodGroup>>,
}

/// The cheapest other way to hold the same pods with a single offer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RunnerUp {
    /// The offer's position in the request.
    pub offer: usize,
    /// How many of its nodes that would take.
    pub nodes: u32,
    /// What they would cost, if the mix has a price.
    pub price: Option<Price>,
}

/// The nodes to buy.
#[derive(Clone, Debug, Default)]
pub struct Mix {
    /// In the order of the offers.
    pub purchases: Vec<Purchase>,
    /// Spread pods that fit these existing nodes, once the new ones hold theirs.
    pub on_old_nodes: Vec<(Name, Arc<Pod>)>,
    /// The pods that no offer takes, or that the limits leave out.
    pub unplaced: Vec<PodGroup>,
    /// The price of all purchases. If any offer of use has no price, all are judged by their shape and this is absent.
    pub price: Option<Price>,
    /// What would have been bought otherwise.
    pub runner_up: Option<RunnerUp>,
}

/// Finds nodes for as many pods as it can, at the lowest hourly price that it can.
///
/// The plan passes the scheduler's filters, and the snapshot ends up unchanged. The search is bounded by steps, so the
/// same input gives the same result on any machine.
pub fn cheapest_mix(snapshot: &mut Snapshot, request: &MixRequest) -> Mix {
    let kinds = Kind::of_each(snapshot, request.pods, request.offers.iter().map(|offer| &*offer.template));
    let costs = Costs::new(request.offers, &kinds);
    let terms = |(position, offer): (usize, &Offer)| Terms {
        cost: costs.per_node[position],
        max: offer.max_nodes,
        all_or_nothing: offer.all_or_nothing,
        uses: request.quotas.iter().map(|quota| quota.per_node[position]).collect(),
    };
    let terms = request.offers.iter().enumerate().map(terms).collect();
    let quotas = request.quotas.iter().map(|quota| quota.left).collect();
    let market = Market { request, kinds: &kinds, costs: &costs, terms, quotas };
    let problem = Problem::new(snapshot, &market);

    let mut layout = search::tightest(&problem);
    if !request.steered {
        layout = hedge::against_scheduler(&problem, layout, &market, snapshot.profile());
    }
    let (mut packed, as_planned) = verify::place(snapshot, &market, &problem, &layout);

    let mut alternatives: Vec<_> =
        problem.likely_sole_offers().map(|offer| verify::place_on_one(snapshot, &market, offer)).collect();
    let rank = |packed: &Packed| (unplaced(packed), market.cost(&market.counts(packed)));
    alternatives.sort_by(|a, b| rank(a).0.cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1)));
    if let Some(best) = alternatives.first_mut().filter(|best| !as_planned && rank(best) < rank(&packed)) {
        std::mem::swap(best, &mut packed);
    }
    let packed = verify::settle(snapshot, &market, packed);
    let counts = market.counts(&packed);
    let runner_up = (alternatives.iter().filter(|other| unplaced(other) <= unplaced(&packed)))
        .map(|other| market.counts(other))
        // One that costs less was passed over for the pods that the scheduler would strand on it.
        .filter(|other| *other != counts && market.cost(other) >= market.cost(&counts))
        .find_map(|other| market.runner_up(&other));

    let mut nodes: Vec<Vec<_>> = vec![Vec::new(); counts.len()];
    packed
        .nodes
        .into_iter()
        .filter(|node| !node.pods.is_empty())
        .for_each(|node| nodes[node.kind].push(node.into_pods()));
    let purchase = |(offer, mut nodes): (usize, Vec<_>)| {
        nodes.resize(counts[offer] as usize, Vec::new());
        (!nodes.is_empty()).then_some(Purchase { offer, nodes })
    };
    Mix {
        purchases: nodes.into_iter().enumerate().filter_map(purchase).collect(),
        on_old_nodes: packed.on_old_nodes,
        unplaced: packed.unplaced,
        price: market.price(&counts),
        runner_up,
    }
}

fn unplaced(packed: &Packed) -> usize {
    packed.unplaced.iter().map(|group| group.len()).sum()
}

/// The request, and what has been worked out about each offer.
struct Market<'a> {
    request: &'a MixRequest<'a>,
    kinds: &'a [Kind<'a>],
    costs: &'a Costs,
    terms: Vec<Terms>,
    /// What is left of each.
    quotas: Vec<i64>,
}

impl Market<'_> {
    /// How many nodes of each offer must be bought for those that got pods.
    fn counts(&self, packed: &Packed) -> Vec<u32> {
        let mut counts = vec![0; self.kinds.len()];
        for node in packed.nodes.iter().filter(|node| !node.pods.is_empty()) {
            let offer = &self.request.offers[node.kind];
            counts[node.kind] = if offer.all_or_nothing { offer.max_nodes } else { counts[node.kind] + 1 };
        }
        counts
    }

    fn cost(&self, counts: &[u32]) -> f64 {
        counts.iter().zip(&self.costs.per_node).map(|(count, cost)| f64::from(*count) * cost).sum()
    }

    fn price(&self, counts: &[u32]) -> Option<Price> {
        let prices =
            self.request.offers.iter().zip(counts).map(|(offer, count)| offer.price.unwrap_or_default() * *count);
        self.costs.are_prices.then(|| prices.sum())
    }

    fn runner_up(&self, counts: &[u32]) -> Option<RunnerUp> {
        let mut bought = counts.iter().enumerate().filter(|(_, count)| **count > 0);
        let (offer, nodes) = bought.next().filter(|_| bought.next().is_none())?;
        Some(RunnerUp { offer, nodes: *nodes, price: self.price(counts) })
    }
}
