//! Planning across all groups at once for the lowest price.

use std::collections::BTreeMap;

use core_types::{Name, PodGroup, ProcessorError};
use estimator::{Mix, MixRequest, Quota, cheapest_mix};
use scheduling::Snapshot;

use super::{Market, NewNode, Offer, ScaleUpStrategy};
use crate::Choice;
use crate::totals::Totals;

/// Buys the cheapest mix of groups, among those that the expanders keep.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cheapest;

impl Cheapest {
    /// What ends a chain of expanders with this strategy.
    pub const NAME: &str = "cheapest";
}

impl ScaleUpStrategy for Cheapest {
    fn choose(&mut self, market: &mut Market<'_>) -> Result<(), ProcessorError> {
        let mut positions: Vec<usize> = (0..market.stalls.len()).filter(|it| market.offer(*it).is_some()).collect();
        if !market.tools.chain.expanders.is_empty() {
            let options = market.options();
            let (kept, _) = market.narrow(options);
            positions = kept.iter().filter_map(|option| market.position(&option.group)).collect();
        }
        let mut shelf = Shelf::new(positions.iter().filter_map(|position| market.offer(*position)), &market.totals);
        for (offer, position) in shelf.offers.iter_mut().zip(&positions) {
            offer.similar =
                market.similar(*position).iter().filter_map(|it| positions.binary_search(it).ok()).collect();
        }
        let pods = market.pods();
        let mix = shelf.mix(market.snapshot, &pods, market.settings.scale_up.steer_pods);
        let chosen = market.buy(shelf.nodes(&mix).collect());
        let runner_up = mix
            .runner_up
            .map(|other| market.basket([(shelf.offers[other.offer].group.clone(), other.nodes)].into(), chosen.pods));
        market.justify(Choice { by: Self::NAME.into(), chosen, runner_up });
        Ok(())
    }
}

/// Offers and the limits that span them, as the optimiser takes them.
pub(crate) struct Shelf {
    pub(crate) offers: Vec<estimator::Offer>,
    quotas: Vec<Quota>,
}

impl Shelf {
    pub(crate) fn new<'o>(offers: impl Iterator<Item = Offer<'o>>, totals: &Totals<'_>) -> Self {
        let convert = |Offer { group, template, room }| estimator::Offer {
            all_or_nothing: group.options.zero_or_max,
            size: group.target,
            ..estimator::Offer::new(&group.id, template.clone(), group.price, room)
        };
        let offers: Vec<_> = offers.map(convert).collect();
        let mut quotas = BTreeMap::new();
        for (position, offer) in offers.iter().enumerate() {
            for (resource, amount, left) in totals.demands(&offer.template.node) {
                let quota = quotas.entry(resource).or_insert_with(|| Quota { left, per_node: vec![0; offers.len()] });
                quota.per_node[position] = amount;
            }
        }
        let nodes = Quota { left: totals.nodes_left().into(), per_node: vec![1; offers.len()] };
        Self { quotas: quotas.into_values().chain([nodes]).collect(), offers }
    }

    pub(crate) fn mix(&self, snapshot: &mut Snapshot, pods: &[PodGroup], steered: bool) -> Mix {
        if self.offers.is_empty() || pods.is_empty() {
            return Mix { unplaced: pods.to_vec(), ..Mix::default() };
        }
        cheapest_mix(snapshot, &MixRequest { pods, offers: &self.offers, quotas: &self.quotas, steered })
    }

    pub(crate) fn nodes(&self, mix: &Mix) -> impl Iterator<Item = NewNode> {
        mix.purchases.iter().flat_map(|purchase| {
            let group: &Name = &self.offers[purchase.offer].group;
            purchase.nodes.iter().map(|pods| NewNode { group: group.clone(), pods: pods.clone() })
        })
    }
}
