//! Where the pods of replaced nodes may go.

use std::cmp::Reverse;
use std::iter;
use std::sync::Arc;

use core_types::{Name, Pod, PodGroup, Price, Resources, Template};
use estimator::Mix;
use hashbrown::HashSet;
use scheduling::{Placer, Snapshot};

use super::attempt::Planned;
use crate::Basket;
use crate::scale_up::{Offer, Shelf};
use crate::totals::Totals;

/// A group's priority, if the priority expander gives it one.
pub(super) type Tier = Option<i64>;

/// The groups that could sell new nodes, and the old nodes that may take pods.
pub(super) struct Outlets {
    /// The highest tier first.
    shelves: Vec<(Tier, Shelf)>,
    pub(super) least: Least,
    pub(super) placer: Placer,
    /// The old nodes on which no pod may end up.
    pub(super) forbidden: HashSet<Name>,
}

impl Outlets {
    pub(super) fn new(
        mut offers: Vec<(Tier, Offer<'_>)>,
        totals: &Totals<'_>,
        (snapshot, destinations): (&Snapshot, &[Name]),
        forbidden: HashSet<Name>,
    ) -> Self {
        offers.sort_by_key(|(tier, _)| Reverse(*tier));
        let shelf = |run: &[(Tier, Offer<'_>)]| (run[0].0, Shelf::new(run.iter().map(|(_, offer)| *offer), totals));
        Self {
            shelves: offers.chunk_by(|a, b| a.0 == b.0).map(shelf).collect(),
            least: Least::new(offers.iter().map(|(_, offer)| offer)),
            placer: Placer::new(snapshot, destinations.iter().filter(|name| !forbidden.contains(*name)).cloned()),
            forbidden,
        }
    }

    /// The highest tier that can hold all of `pods`, down to `lowest`, and the tightest mix that it offers.
    pub(super) fn tightest(&self, snapshot: &mut Snapshot, pods: &[PodGroup], lowest: Tier) -> Option<(&Shelf, Mix)> {
        let shelves = self.shelves.iter().take_while(|(tier, _)| *tier >= lowest);
        shelves.map(|(_, shelf)| (shelf, shelf.mix(snapshot, pods, true))).find(|(_, mix)| mix.unplaced.is_empty())
    }
}

/// The new nodes of a move.
pub(super) struct Purchase {
    pub(super) basket: Basket,
    pub(super) runner_up: Option<Basket>,
    /// One for each node.
    pub(super) templates: Vec<Arc<Template>>,
    /// By group.
    pub(super) nodes: Vec<Planned>,
}

impl Purchase {
    pub(super) fn nothing() -> Self {
        let basket = Basket { price: Some(Price::default()), ..Basket::default() };
        Self { basket, runner_up: None, templates: Vec::new(), nodes: Vec::new() }
    }

    pub(super) fn of(shelf: &Shelf, mix: &Mix) -> Self {
        let uids = |pods: &[PodGroup]| pods.iter().flat_map(|group| group.iter()).map(|pod| pod.uid.clone()).collect();
        let nodes: Vec<Planned> = shelf.nodes(mix).map(|node| (node.group, uids(&node.pods))).collect();
        let pods = nodes.iter().map(|(_, pods)| pods.len()).sum();
        let bought = || mix.purchases.iter().map(|it| (&shelf.offers[it.offer], it.nodes.len()));
        let counts = bought().map(|(offer, count)| (offer.group.clone(), count as u32));
        Self {
            basket: Basket { nodes: counts.collect(), pods, price: mix.price },
            runner_up: mix.runner_up.map(|other| Basket {
                nodes: [(shelf.offers[other.offer].group.clone(), other.nodes)].into(),
                pods,
                price: other.price,
            }),
            templates: bought().flat_map(|(offer, count)| iter::repeat_n(offer.template.clone(), count)).collect(),
            nodes,
        }
    }
}

/// Lower bounds on what room for pods costs.
pub(super) struct Least {
    /// The lowest price of a millicore, and of a byte.
    rates: [f64; 2],
    node: f64,
}

impl Least {
    fn new<'o>(offers: impl Iterator<Item = &'o Offer<'o>>) -> Self {
        let mut least = Self { rates: [f64::MAX; 2], node: f64::MAX };
        for offer in offers {
            let (price, free) = (offer.group.price.unwrap_or_default().hourly(), offer.template.free());
            let rate = |index: usize, amount: i64| least.rates[index].min(price / amount.max(1) as f64);
            least = Self { rates: [rate(0, free.cpu), rate(1, free.memory)], node: least.node.min(price) };
        }
        least
    }

    /// As a part of nodes that are perfectly full.
    pub(super) fn share<'p>(&self, pods: impl IntoIterator<Item = &'p Arc<Pod>>) -> f64 {
        let mut total = Resources::default();
        pods.into_iter().for_each(|pod| total += &pod.shape.requests);
        (total.cpu as f64 * self.rates[0]).max(total.memory as f64 * self.rates[1])
    }

    /// As whole nodes of their own.
    pub(super) fn purchase(&self, pods: &[PodGroup]) -> f64 {
        if pods.is_empty() { 0.0 } else { self.share(pods.iter().flat_map(|group| group.iter())).max(self.node) }
    }
}
