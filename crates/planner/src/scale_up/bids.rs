//! Options that use a single group, and sharing one among similar groups.

use core_types::{Expander, ExpansionOption, Name, NodeGroup, PodGroup, Template};
use estimator::EstimationContext;
use hashbrown::HashMap;
use itertools::Itertools;

use super::verdicts::misfits;
use super::{Market, NewNode};
use crate::Basket;
use crate::balancing::BalancingContext;
use crate::expanders::Random;

/// What is known of one stall for the pods wanted.
struct Bid {
    /// The positions of the groups of pods that its nodes can take, now or once others are placed.
    admitted: Vec<usize>,
    /// The positions of the stalls that are like it.
    similar: Vec<usize>,
    /// How many of those pods were left at the latest estimate.
    estimated_for: Option<usize>,
    nodes: Vec<Vec<PodGroup>>,
}

/// By the position of the stall.
#[derive(Default)]
pub(super) struct Bids(HashMap<usize, Bid>);

impl Market<'_> {
    /// For each group that can help any pod, the nodes that it would take to help all that it can.
    pub fn options(&mut self) -> Vec<ExpansionOption> {
        let started = self.elapsed();
        let heeds_neighbours = self.wanted.iter().flatten().any(|group| group.sample().shape.heeds_neighbours());
        let mut options = Vec::new();
        for position in 0..self.stalls.len() {
            options.extend(self.option(position, heeds_neighbours));
            if !options.is_empty() && self.elapsed() - started > self.settings.scale_up.max_binpacking_time {
                break;
            }
        }
        options
    }

    fn option(&mut self, position: usize, heeds_neighbours: bool) -> Option<ExpansionOption> {
        let template = self.offer(position)?.template.clone();
        let mut bid = self.bids.0.remove(&position).unwrap_or_else(|| self.first_bid(position, &template));
        let pods: Vec<PodGroup> = bid.admitted.iter().filter_map(|index| self.wanted[*index].clone()).collect();
        let count = pods.iter().map(|group| group.len()).sum();
        if bid.estimated_for.replace(count) != Some(count) || (heeds_neighbours && count > 0) {
            let similar = bid.similar.iter().filter(|other| self.offer(**other).is_some());
            let similar: Vec<&NodeGroup> = similar.map(|other| &self.stalls[*other].group).collect();
            let context = EstimationContext {
                group: &self.stalls[position].group,
                similar_groups: &similar,
                cluster_size: self.totals.node_count(),
                max_cluster_size: Some(self.settings.limits.max_nodes).filter(|max| *max > 0),
            };
            bid.nodes = self.tools.estimator.estimate(self.snapshot, &pods, &template, &context).nodes;
        }
        bid.nodes.truncate(self.totals.room_for(&template.node).min(self.totals.nodes_left()) as usize);
        let group = &self.stalls[position].group;
        let option = (!bid.nodes.is_empty()).then(|| ExpansionOption {
            group: group.id.clone(),
            template,
            node_price: group.price,
            node_count: if group.options.zero_or_max { group.headroom() } else { bid.nodes.len() as u32 },
            pods: bid.nodes.concat(),
        });
        self.bids.0.insert(position, bid);
        option
    }

    fn first_bid(&mut self, position: usize, template: &Template) -> Bid {
        let (indexes, samples): (Vec<_>, Vec<_>) =
            self.wanted.iter().enumerate().filter_map(|(index, group)| Some((index, group.as_ref()?.sample()))).unzip();
        let mut admitted = Vec::new();
        misfits(self.snapshot, template, samples, |sample, misfit| {
            admitted.extend(misfit.is_none_or(|misfit| misfit.depends_on_neighbours()).then_some(indexes[sample]));
        });
        let similar = if admitted.is_empty() { Vec::new() } else { self.similar(position) };
        Bid { similar, admitted, estimated_for: None, nodes: Vec::new() }
    }

    /// The positions of the stalls that are like the one at `position`.
    pub(super) fn similar(&self, position: usize) -> Vec<usize> {
        let context = BalancingContext {
            settings: &self.settings.scale_up.balancing,
            provider_labels: self.tools.provider_labels,
        };
        let described =
            |position: usize| Some((&self.stalls[position].group, self.stalls[position].template.as_deref()?));
        let is_similar = |other: &usize| {
            described(position)
                .zip(described(*other))
                .is_some_and(|(one, other)| self.tools.sets.is_similar(one, other, context))
        };
        (0..self.stalls.len()).filter(|other| *other != position).filter(is_similar).collect()
    }

    /// The options that the expanders keep, and the name of the last expander that dropped any.
    pub fn narrow(&mut self, options: Vec<ExpansionOption>) -> (Vec<ExpansionOption>, Name) {
        if options.is_empty() {
            return Default::default();
        }
        self.tools.context.seed = fastrand::Rng::with_seed(self.tools.context.seed).u64(..);
        self.tools.chain.narrow(options, &mut self.tools.context)
    }

    /// One of `options`, by the decision's seed.
    pub fn any_of(&mut self, options: Vec<ExpansionOption>) -> Option<ExpansionOption> {
        Random.best_options(options, &mut self.tools.context).pop()
    }

    /// Buys one of the latest [`options`](Self::options), shared among the groups that are similar to its own.
    pub fn buy_option(&mut self, option: &ExpansionOption) -> Basket {
        let Some(position) = self.position(&option.group) else { return Basket::default() };
        let nodes = self.bids.0.get(&position).map(|bid| bid.nodes.clone()).unwrap_or_default();
        let (nodes, is_shared) = self.share(position, nodes);
        self.purchase(nodes, is_shared)
    }

    /// Deals nodes planned for one stall out among it and the similar ones that take the same pods.
    fn share(&mut self, position: usize, nodes: Vec<Vec<PodGroup>>) -> (Vec<NewNode>, bool) {
        let samples: Vec<_> = nodes.iter().flatten().map(PodGroup::sample).collect();
        let mut sharers = vec![position];
        for other in self.bids.0.get(&position).map(|bid| bid.similar.clone()).unwrap_or_default() {
            let Some(template) = self.offer(other).map(|offer| offer.template.clone()) else { continue };
            let mut takes_all = true;
            misfits(self.snapshot, &template, samples.iter().copied(), |_, misfit| takes_all &= misfit.is_none());
            sharers.extend(takes_all.then_some(other));
        }
        let groups: Vec<&NodeGroup> = sharers.iter().map(|position| &self.stalls[*position].group).collect();
        let shares = match groups.len() {
            1 => vec![nodes.len() as u32],
            _ => self.tools.sets.balance(&groups, nodes.len() as u32),
        };
        // In turn, so that a limit which cuts the list short leaves it even.
        let turns =
            groups.iter().zip(shares).map(|(group, share)| (0..share).map(move |turn| (turn, &group.id))).kmerge();
        (turns.zip(nodes).map(|((_, group), pods)| NewNode { group: group.clone(), pods }).collect(), groups.len() > 1)
    }
}
