//! The search for the mix that is cheapest once the nodes for pods that the scheduler strands are paid for too.

use std::collections::{HashMap, HashSet};

use scheduling::Profile;

use super::Market;
use super::basket::Basket;
use super::builder::Builder;
use super::layout::{Contents, Layout, Pattern};
use super::problem::{Problem, Size};
use super::rehearsal::Rehearsals;

const MOST_SCENARIOS: u64 = 24;
/// A larger problem gets fewer scenarios, so that at least about this many mixes can be rehearsed.
const FEWEST_MIXES: u64 = 40;
/// What it is worth, as a share of the price, that no pod has to wait for a second purchase.
const WAIT: f64 = 0.025;
/// How much of a mix's loss in a single scenario may be put down to bad luck, as a share of its price.
const LUCK: f64 = 0.025;
/// The most room that a proposal aims to have to spare.
const MOST_SLACK: f64 = 0.14;
/// By how much a proposal may favour one bin over another for no reason.
const WHIM: f64 = 0.8;
/// What each further kind of pod adds to a second purchase, which the scheduler will not fill perfectly either.
const SECOND_WASTE: f64 = 0.04;
/// How many proposals in a row may be of no use before the search gives up.
const PATIENCE: u32 = 3000;

/// The steps that the search may take. One is some nanoseconds.
fn budget(problem: &Problem) -> u64 {
    (problem.pod_count() * 20_000).clamp(9_000_000, 90_000_000)
}

pub(super) fn against_scheduler(problem: &Problem, tight: Layout, market: &Market, profile: &Profile) -> Layout {
    let steps_per_play = problem.pod_count() * (3 * tight.nodes.len() as u64 + 20);
    let scenarios = (budget(problem) / (FEWEST_MIXES * steps_per_play).max(1)).min(MOST_SCENARIOS) as usize;
    // Like pods cannot strand each other; and with pods to spare, the scheduler fills every node anyway.
    if problem.items.len() < 2 || !tight.unplaced.is_empty() || scenarios == 0 {
        return tight;
    }
    let mut hedge = Hedge {
        problem,
        rehearsals: Rehearsals::new(problem, market, profile, scenarios),
        builder: Builder::new(problem),
        demand: problem.demand(),
        seen: HashSet::new(),
        second_purchases: HashMap::new(),
        best: Best {
            basket: Basket::of(problem, &tight.nodes),
            losses: vec![f64::MAX / 1e3; scenarios],
            layout: tight,
        },
    };
    let floor = hedge.best.basket.cost();
    hedge.consider(hedge.best.basket.clone(), true);
    let mut in_vain = 0;
    while hedge.rehearsals.steps + hedge.builder.steps < budget(problem) && in_vain < PATIENCE {
        if hedge.best.expected() <= floor * 1.001 {
            break;
        }
        let proposal = hedge.propose();
        in_vain = if proposal.is_some_and(|basket| hedge.consider(basket, false)) { 0 } else { in_vain + 1 };
    }
    hedge.best.layout
}

struct Best<'a> {
    basket: Basket<'a>,
    layout: Layout,
    /// What each scenario adds to the price.
    losses: Vec<f64>,
}

impl Best<'_> {
    fn expected(&self) -> f64 {
        self.basket.cost() + self.losses.iter().sum::<f64>() / self.losses.len() as f64
    }
}

struct Hedge<'a> {
    problem: &'a Problem,
    rehearsals: Rehearsals<'a>,
    builder: Builder<'a>,
    demand: Size,
    /// What [`second_purchase`](Self::second_purchase) has found so far.
    second_purchases: HashMap<Contents, f64>,
    seen: HashSet<Vec<u32>>,
    best: Best<'a>,
}

impl<'a> Hedge<'a> {
    /// The best mix with some nodes taken out, and others put in until there is room for all pods and a little more.
    fn propose(&mut self) -> Option<Basket<'a>> {
        let (bins, chance) = (&self.problem.bins, &mut self.builder.chance);
        let (mut basket, nodes) = (self.best.basket.clone(), &self.best.layout.nodes);
        let most = [1, 2, 3, nodes.len() / 4, nodes.len() / 2, 4 * nodes.len()][chance.usize(..6)];
        for _ in 0..chance.usize(..=most) {
            let bin = nodes[chance.usize(..nodes.len())].bin;
            if basket.counts[bin] > 0 {
                basket.remove(bin);
            }
        }
        let slack = 1.0 + MOST_SLACK * (1.2 * chance.f64() - 0.2).max(0.0);
        let mut short = self.demand.map(|demand| demand * slack);
        for (bin, count) in bins.iter().zip(&basket.counts) {
            short.iter_mut().zip(&bin.room).for_each(|(short, room)| *short -= room * f64::from(*count));
        }
        // Each proposal has its own likings, and so tends to keep to few bins.
        let likings: Vec<_> = bins.iter().map(|bin| (1.0 + WHIM * chance.f64()) / bin.terms.cost).collect();
        while short.iter().any(|short| *short > 0.0) {
            let merit = |bin: &usize| {
                let shares =
                    (short.iter().zip(&bins[*bin].room).zip(&self.demand)).filter(|((short, _), _)| **short > 0.0);
                let covered = shares.map(|((short, room), _)| room / short).fold(1.0, f64::min);
                covered * likings[*bin] / f64::from(basket.step(*bin).max(1))
            };
            let merits = (0..bins.len()).filter(|bin| basket.allows(*bin)).map(|bin| (bin, merit(&bin)));
            let (bin, _) = merits.filter(|(_, merit)| *merit > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))?;
            basket.add(bin);
            short.iter_mut().zip(&bins[bin].room).for_each(|(short, room)| *short -= room);
            self.builder.steps += 4 * bins.len() as u64;
        }
        self.builder.steps += 4 * bins.len() as u64;
        Some(basket)
    }

    /// Rehearses a mix for as long as it may yet beat the best, and says whether it does.
    fn consider(&mut self, basket: Basket<'a>, is_best: bool) -> bool {
        let (cost, to_beat, scenarios) = (basket.cost(), self.best.expected(), self.best.losses.len());
        if cost >= to_beat || !self.seen.insert(basket.counts.clone()) {
            return false;
        }
        let (mut losses, mut layout) = (Vec::new(), is_best.then(|| self.best.layout.clone()));
        for scenario in 0..scenarios {
            let stranded = self.rehearsals.play(scenario, &basket.counts);
            if stranded.is_empty() {
                layout.get_or_insert_with(|| self.rehearsals.layout());
            }
            losses.push(if stranded.is_empty() { 0.0 } else { WAIT * cost + self.second_purchase(stranded) });
            let played = losses.len() as f64;
            let benefit_of_doubt = LUCK * cost * (1.0 / played - 1.0 / scenarios as f64).sqrt();
            if cost + losses.iter().sum::<f64>() / played - benefit_of_doubt >= to_beat {
                return false;
            }
        }
        let Some(mut layout) = layout.or_else(|| self.lay_out(&basket)) else { return false };
        let usable = occupy_all(self.problem, &mut layout.nodes);
        if usable {
            self.best = Best { basket, layout, losses };
        }
        usable
    }

    /// Roughly what nodes for these pods would cost.
    fn second_purchase(&mut self, stranded: Contents) -> f64 {
        *self.second_purchases.entry(stranded).or_insert_with_key(|stranded| {
            let mut basket = Basket::within(self.problem, vec![u32::MAX; self.problem.bins.len()]);
            basket.quotas.fill(i64::MAX);
            self.builder.noise = 0.0;
            self.builder.build(stranded.iter().copied(), &mut basket);
            basket.cost() * (1.0 + SECOND_WASTE * (stranded.len() - 1).min(4) as f64)
        })
    }

    /// A way to hold all pods on exactly these nodes, if one is easily found.
    fn lay_out(&mut self, basket: &Basket) -> Option<Layout> {
        self.builder.noise = 0.2;
        (0..4).find_map(|_| {
            let mut stock = Basket::within(self.problem, basket.counts.clone());
            let mut layout = self.builder.build_all(&mut stock);
            for (bin, (bought, used)) in basket.counts.iter().zip(&stock.counts).enumerate() {
                layout.nodes.extend((*used..*bought).map(|_| Pattern { bin, pods: Vec::new() }));
            }
            layout.unplaced.is_empty().then_some(layout)
        })
    }
}

/// Moves a pod to each empty node, so that every node bought has a reason. Says whether that worked.
fn occupy_all(problem: &Problem, nodes: &mut [Pattern]) -> bool {
    for empty in 0..nodes.len() {
        if !nodes[empty].pods.is_empty() {
            continue;
        }
        let bin = &problem.bins[nodes[empty].bin];
        let donation = nodes.iter_mut().filter(|node| !matches!(node.pods[..], [(_, 1)])).find_map(|node| {
            let (item, count) = node.pods.iter_mut().find(|(item, _)| bin.takes[*item])?;
            let item = *item;
            *count -= 1;
            node.pods.retain(|(_, count)| *count > 0);
            Some(item)
        });
        let Some(item) = donation else { return false };
        nodes[empty].pods.push((item, 1));
    }
    true
}
