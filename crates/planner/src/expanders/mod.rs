//! The expanders that need no prices.

mod priority;

use core_types::{Expander, ExpanderContext, ExpansionOption, Resources};
pub use priority::Priority;

/// Scores this close differ only by rounding.
const TOLERANCE: f64 = 1e-9;

fn keep_lowest(options: Vec<ExpansionOption>, score: impl Fn(&ExpansionOption) -> f64) -> Vec<ExpansionOption> {
    let scores: Vec<f64> = options.iter().map(score).collect();
    let lowest = scores.iter().copied().fold(f64::INFINITY, f64::min);
    options
        .into_iter()
        .zip(scores)
        .filter(|(_, score)| *score <= lowest + TOLERANCE)
        .map(|(option, _)| option)
        .collect()
}

/// Keeps one option, chosen by the context's seed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Random;

impl Expander for Random {
    fn name(&self) -> &str {
        "random"
    }

    fn best_options(&mut self, options: Vec<ExpansionOption>, context: &mut ExpanderContext) -> Vec<ExpansionOption> {
        fastrand::Rng::with_seed(context.seed).choice(options).into_iter().collect()
    }
}

/// Keeps the options that help the most pods.
#[derive(Clone, Copy, Debug, Default)]
pub struct MostPods;

impl Expander for MostPods {
    fn name(&self) -> &str {
        "most-pods"
    }

    fn best_options(&mut self, options: Vec<ExpansionOption>, _: &mut ExpanderContext) -> Vec<ExpansionOption> {
        keep_lowest(options, |option| -(option.pod_count() as f64))
    }
}

/// Keeps the options that add the fewest nodes, but at least one.
#[derive(Clone, Copy, Debug, Default)]
pub struct LeastNodes;

impl Expander for LeastNodes {
    fn name(&self) -> &str {
        "least-nodes"
    }

    fn best_options(&mut self, mut options: Vec<ExpansionOption>, _: &mut ExpanderContext) -> Vec<ExpansionOption> {
        options.retain(|option| option.node_count > 0);
        keep_lowest(options, |option| option.node_count.into())
    }
}

/// Keeps the options that leave the smallest shares of CPU and memory idle, and of those the ones that add the fewest
/// accelerators.
#[derive(Clone, Copy, Debug, Default)]
pub struct LeastWaste;

impl Expander for LeastWaste {
    fn name(&self) -> &str {
        "least-waste"
    }

    fn best_options(&mut self, options: Vec<ExpansionOption>, _: &mut ExpanderContext) -> Vec<ExpansionOption> {
        let accelerators = |option: &ExpansionOption| {
            option.template.node.capacity.accelerators() as f64 * f64::from(option.node_count)
        };
        keep_lowest(keep_lowest(options, waste), accelerators)
    }
}

fn waste(option: &ExpansionOption) -> f64 {
    let (mut requested, mut bought) = (Resources::default(), Resources::default());
    for pods in &option.pods {
        requested.add_times(&pods.sample().shape.requests, pods.len() as i64);
    }
    bought.add_times(&option.template.node.capacity, option.node_count.into());
    let idle =
        |requested: i64, bought: i64| if bought > 0 { 1.0 - requested as f64 / bought as f64 } else { f64::INFINITY };
    idle(requested.cpu, bought.cpu) + idle(requested.memory, bought.memory)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::Arc;

    use core_types::{GIB, Node, Pod, PodGroup, PodShape};

    use super::*;

    /// So many nodes of so many cores, for so many pods of one core. Every core comes with 1 GiB.
    pub(super) fn option(group: &str, node_count: u32, cores: i64, pods: usize) -> ExpansionOption {
        let pod = Arc::new(Pod::pending("pod", PodShape::requesting(Resources::new(1000, GIB))));
        let template = Arc::new(Node::new(group, Resources::new(cores * 1000, cores * GIB)).into());
        let pods = PodGroup::gather(vec![pod; pods]);
        ExpansionOption { group: group.into(), template, node_price: None, node_count, pods }
    }

    pub(super) fn groups(options: Vec<ExpansionOption>) -> Vec<String> {
        options.iter().map(|option| option.group.to_string()).collect()
    }

    fn best(mut expander: impl Expander, options: &[ExpansionOption]) -> Vec<String> {
        groups(expander.best_options(options.to_vec(), &mut ExpanderContext::default()))
    }

    #[test]
    fn each_keeps_its_best_and_all_that_tie() {
        let options = [
            option("a", 3, 2, 6),
            option("b", 1, 8, 6),
            option("c", 1, 4, 4),
            option("d", 2, 4, 5),
            option("e", 0, 4, 0),
        ];
        assert_eq!(best(MostPods, &options), ["a", "b"]);
        assert_eq!(best(LeastNodes, &options), ["b", "c"]);
        assert_eq!(best(LeastWaste, &options), ["a", "c"]);
    }

    #[test]
    fn least_waste_breaks_only_ties_by_accelerators() {
        let mut gpu = option("gpu", 1, 4, 2);
        Arc::make_mut(&mut gpu.template).node.capacity.set("nvidia.com/gpu", 1);
        assert_eq!(best(LeastWaste, &[gpu.clone(), option("plain", 1, 4, 2)]), ["plain"]);
        assert_eq!(best(LeastWaste, &[gpu, option("large", 1, 8, 2)]), ["gpu"]);
    }

    #[test]
    fn least_waste_ranks_a_node_without_capacity_last() {
        assert_eq!(best(LeastWaste, &[option("void", 1, 0, 1), option("large", 1, 64, 1)]), ["large"]);
        assert_eq!(best(LeastWaste, &[option("void", 1, 0, 1)]), ["void"]);
    }

    #[test]
    fn random_follows_the_seed_and_reaches_every_option() {
        let options = ["a", "b", "c"].map(|group| option(group, 1, 1, 1));
        let pick =
            |seed| groups(Random.best_options(options.to_vec(), &mut ExpanderContext { seed, ..Default::default() }));
        assert!((0..30).all(|seed| pick(seed).len() == 1 && pick(seed) == pick(seed)));
        assert_eq!((0..30).map(pick).collect::<BTreeSet<_>>().len(), 3);
        assert!(best(Random, &[]).is_empty());
    }
}
