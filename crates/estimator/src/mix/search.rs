//! The search for the cheapest layout, as if every pod went where it is told.

use super::basket::Basket;
use super::builder::Builder;
use super::layout::{Layout, Pattern};
use super::problem::Problem;

const MOST_PASSES: u32 = 24;
/// The most nodes that one move lays out again.
const WIDEST_MOVE: usize = 4;

/// The steps that each stage may take. One is some nanoseconds.
fn budget(problem: &Problem) -> u64 {
    (problem.pod_count() * 2000).clamp(1_000_000, 20_000_000)
}

pub(super) fn tightest(problem: &Problem) -> Layout {
    let mut builder = Builder::new(problem);
    let mut layout = learn_values(problem, &mut builder);
    if layout.unplaced.is_empty() {
        rebuild_parts(problem, &mut builder, &mut layout.nodes);
    }
    layout
}

/// Builds again and again, each time valuing a pod nearer to its share of the nodes that it got. Pods that ended up on
/// poorly used nodes so come earlier, and get the fillers that they need.
fn learn_values(problem: &Problem, builder: &mut Builder) -> Layout {
    let mut best: Option<((u32, f64), Layout)> = None;
    let passes = if problem.items.len() + problem.bins.len() > 2 { MOST_PASSES } else { 1 };
    for pass in 0..passes.min(2 * problem.pod_count() as u32) {
        let mut basket = Basket::of(problem, &[]);
        let layout = builder.build_all(&mut basket);
        correct_values(problem, builder, &layout);
        if !layout.unplaced.is_empty() {
            surcharge(problem, builder, &basket, &layout);
        }
        let rank = (layout.unplaced_count(), basket.cost());
        if best.as_ref().is_none_or(|(best, _)| rank < *best) {
            best = Some((rank, layout));
        }
        if builder.steps + builder.steps / u64::from(pass + 1) > budget(problem) {
            break;
        }
        builder.noise = 0.1;
    }
    best.map(|(_, layout)| layout).unwrap_or_default()
}

fn correct_values(problem: &Problem, builder: &mut Builder, layout: &Layout) {
    let mut paid = vec![0.0; problem.items.len()];
    for node in &layout.nodes {
        let markup = builder.costs[node.bin] / node.value(&builder.values);
        node.pods.iter().for_each(|(item, count)| paid[*item] += markup * f64::from(*count));
    }
    layout.unplaced.iter().for_each(|(item, count)| paid[*item] += 2.0 * f64::from(*count));
    for ((value, paid), item) in builder.values.iter_mut().zip(paid).zip(&problem.items) {
        *value *= (1.0 + paid / f64::from(item.count)) / 2.0;
    }
}

/// Makes bins dearer by what they use of the quotas that ran out, so that the next pass gets more pods out of those.
fn surcharge(problem: &Problem, builder: &mut Builder, basket: &Basket, layout: &Layout) {
    let spent: f64 = layout.nodes.iter().map(|node| builder.costs[node.bin]).sum();
    for (quota, (all, left)) in problem.quotas.iter().zip(&basket.quotas).enumerate() {
        if *all > 0 && problem.bins.iter().any(|bin| bin.terms.uses[quota] > *left) {
            for (cost, bin) in builder.costs.iter_mut().zip(&problem.bins) {
                *cost += spent / 2.0 * bin.terms.uses[quota] as f64 / *all as f64;
            }
        }
    }
}

/// Lays out the pods of a few nodes at a time afresh, and keeps what is no dearer.
fn rebuild_parts(problem: &Problem, builder: &mut Builder, nodes: &mut Vec<Pattern>) {
    let mut basket = Basket::of(problem, nodes);
    let limit = builder.steps + budget(problem);
    let patience = (problem.items.len() * problem.bins.len()).saturating_sub(1) * nodes.len().min(8);
    let mut in_vain = 0;
    builder.noise = 0.5;
    while builder.steps < limit && in_vain < patience {
        let mut trial = basket.clone();
        let old: Vec<_> =
            (0..builder.chance.usize(2..=WIDEST_MOVE).min(nodes.len())).map(|_| take_poor(builder, nodes)).collect();
        old.iter().for_each(|node| trial.remove(node.bin));
        let new = builder.build(old.iter().flat_map(|node| node.pods.iter().copied()), &mut trial);
        let saving = basket.cost() - trial.cost();
        in_vain = if new.unplaced.is_empty() && saving > 0.0 { 0 } else { in_vain + 1 };
        if new.unplaced.is_empty() && saving >= 0.0 {
            nodes.extend(new.nodes);
            basket = trial;
        } else {
            nodes.extend(old);
        }
    }
}

/// Removes the worse value of two nodes picked by chance.
fn take_poor(builder: &mut Builder, nodes: &mut Vec<Pattern>) -> Pattern {
    let [one, other] = [(); 2].map(|()| builder.chance.usize(..nodes.len()));
    let merit = |node: &Pattern| node.value(&builder.values) / builder.costs[node.bin];
    nodes.swap_remove(if merit(&nodes[one]) < merit(&nodes[other]) { one } else { other })
}
