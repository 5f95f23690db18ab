use std::cmp::Reverse;

use core_types::{ExpansionOption, ProcessorError};

use super::Market;
use crate::{Basket, Choice};

/// Turns pods and the groups that can grow into purchases.
pub trait ScaleUpStrategy: Send {
    /// Makes one purchase, or none. It is asked again for as long as it buys something and pods are left.
    fn choose(&mut self, market: &mut Market<'_>) -> Result<(), ProcessorError>;
}

/// Lets the expanders choose one group for as many pods as it can take, as Cluster Autoscaler does.
#[derive(Clone, Copy, Debug, Default)]
pub struct OneGroupAtATime;

impl ScaleUpStrategy for OneGroupAtATime {
    fn choose(&mut self, market: &mut Market<'_>) -> Result<(), ProcessorError> {
        let options = market.options();
        let (best, by) = market.narrow(options.clone());
        let by = if best.len() > 1 { "random".into() } else { by };
        let Some(option) = market.any_of(best) else { return Ok(()) };
        let runner_up = runner_up(options.iter().filter(|other| other.group != option.group), market);
        let chosen = market.buy_option(&option);
        market.justify(Choice { by, chosen, runner_up });
        Ok(())
    }
}

/// Of the options that help the most pods, the cheapest, or else the one with the fewest nodes.
fn runner_up<'o>(options: impl Iterator<Item = &'o ExpansionOption>, market: &Market<'_>) -> Option<Basket> {
    // The bits of numbers that are not negative sort as the numbers do.
    let price =
        |option: &ExpansionOption| option.node_price.map_or(u64::MAX, |it| (it * option.node_count).hourly().to_bits());
    let best = options.min_by_key(|option| (Reverse(option.pod_count()), price(option), option.node_count))?;
    Some(market.basket([(best.group.clone(), best.node_count)].into(), best.pod_count()))
}
