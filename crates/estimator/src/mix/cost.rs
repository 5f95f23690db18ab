//! What a node costs, when its price is known and when it is not.

use core_types::{GIB, Resources};

use super::Offer;
use crate::kind::Kind;

// In cores, roughly as the large clouds charge.
const GIB_OF_MEMORY: f64 = 0.11;
const ACCELERATOR: f64 = 30.0;
/// Every node has overheads, so one large node is better than two of half the size.
const NODE: f64 = 0.05;
/// Lets the shape settle ties between prices, and keeps a price of zero from making nodes seem free.
const TIE_BREAK: f64 = 1e-9;

/// What `resources` would cost, in cores.
pub(super) fn by_shape(resources: &Resources) -> f64 {
    let [cores, gib] = [resources.cpu as f64 / 1e3, resources.memory as f64 / GIB as f64];
    (cores + GIB_OF_MEMORY * gib + ACCELERATOR * resources.accelerators() as f64).max(0.0)
}

/// Prices or estimates, but never some of each.
pub(super) struct Costs {
    /// By offer, and above zero.
    pub(super) per_node: Vec<f64>,
    pub(super) are_prices: bool,
}

impl Costs {
    pub(super) fn new(offers: &[Offer], kinds: &[Kind]) -> Self {
        let mut of_use =
            offers.iter().zip(kinds).filter(|(offer, kind)| offer.max_nodes > 0 && kind.admits.contains(&true));
        let are_prices = of_use.all(|(offer, _)| offer.price.is_some());
        let cost = |offer: &Offer| {
            let mut machine = offer.template.node.capacity.clone();
            machine.raise_to(&offer.template.node.allocatable);
            let estimate = NODE + by_shape(&machine);
            offer.price.filter(|_| are_prices).map_or(estimate, |price| price.hourly() + TIE_BREAK * estimate)
        };
        Self { per_node: offers.iter().map(cost).collect(), are_prices }
    }
}
