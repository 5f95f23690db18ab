use std::sync::Arc;

use core_types::{
    CloudError, Expander, ExpanderContext, ExpansionOption, GIB, Node, Pod, PodGroup, PodPricing, PodShape, Price,
    Resources,
};
use price_expander::{NodeUnfitness, PreferredNodeProvider, PriceExpander};

/// A core costs 0.04, and no pod above 8 cores can be priced.
struct ByCore;

impl PodPricing for ByCore {
    fn pod_price(&self, pod: &Pod) -> Result<Price, CloudError> {
        let cores = pod.shape.requests.cpu as f64 / 1000.0;
        Price::per_hour(0.04 * cores).filter(|_| cores <= 8.0).ok_or(CloudError::Failed("too large".into()))
    }
}

struct Unimplemented;

impl PodPricing for Unimplemented {
    fn pod_price(&self, _: &Pod) -> Result<Price, CloudError> {
        Err(CloudError::NotImplemented)
    }
}

fn pods(count: usize, cpu: i64) -> Vec<PodGroup> {
    let pod = Arc::new(Pod::pending("pod", PodShape::requesting(Resources::new(cpu, 0))));
    PodGroup::gather(vec![pod; count])
}

/// Nodes for two pods of one core.
fn option(group: &str, node_count: u32, cores: i64, price: f64) -> ExpansionOption {
    let template = Arc::new(Node::new(group, Resources::new(cores * 1000, 16 * GIB)).into());
    ExpansionOption {
        group: group.into(),
        template,
        node_price: Price::per_hour(price),
        node_count,
        pods: pods(2, 1000),
    }
}

/// A cluster that prefers 4 cores.
fn context() -> ExpanderContext {
    ExpanderContext { cluster_size: 10, gpu_label: "accelerator".into(), ..ExpanderContext::default() }
}

/// The choice, which must not depend on where pod prices come from.
fn best(options: &[ExpansionOption]) -> Vec<String> {
    let sources: [Option<Arc<dyn PodPricing>>; _] = [Some(Arc::new(ByCore)), Some(Arc::new(Unimplemented)), None];
    let [priced, unimplemented, absent] = sources.map(|source| {
        let best = PriceExpander::new(source).best_options(options.to_vec(), &mut context());
        best.iter().map(|option| option.group.to_string()).collect::<Vec<_>>()
    });
    assert_eq!([&unimplemented, &absent], [&priced; 2]);
    priced
}

#[test]
fn the_score_is_unfitness_times_the_price_ratio() {
    let options = [option("a", 1, 8, 0.38), option("b", 16, 2, 0.08)];
    let scores = PriceExpander::new(Some(Arc::new(ByCore))).scores(&options, &context());
    for (score, expected) in scores.into_iter().zip([2.0 * 4.0, (2.0 - 1_f64.tanh()) * 13.0]) {
        assert!((score.unwrap() - expected).abs() < 1e-9);
    }
}

#[test]
fn the_cheapest_win_and_ties_stay() {
    assert_eq!(best(&[option("a", 1, 4, 0.2), option("b", 1, 4, 0.1), option("c", 1, 4, 0.1)]), ["b", "c"]);
    assert_eq!(best(&[option("a", 1, 4, 0.2), option("free", 1, 4, 0.0)]), ["free"]);
}

#[test]
fn the_preferred_size_outweighs_a_small_saving_only_for_a_few_nodes() {
    assert_eq!(best(&[option("small", 2, 2, 0.09), option("preferred", 1, 4, 0.2)]), ["preferred"]);
    assert_eq!(best(&[option("small", 200, 2, 0.09), option("preferred", 100, 4, 0.2)]), ["small"]);
}

#[test]
fn gpu_nodes_are_the_last_resort() {
    let (mut labelled, mut equipped) = (option("labelled", 1, 4, 0.01), option("equipped", 1, 4, 0.01));
    Arc::make_mut(&mut labelled.template).node.labels.set("accelerator", "t4");
    Arc::make_mut(&mut equipped.template).node.allocatable.set("nvidia.com/gpu", 1);
    assert_eq!(best(&[labelled, equipped.clone(), option("plain", 1, 4, 1.0)]), ["plain"]);
    assert_eq!(best(&[equipped]), ["equipped"]);
}

#[test]
fn a_node_without_cpu_ranks_last() {
    for (node_count, cores, price) in [(1, 0, 0.01), (1, -1, 0.01), (1000, 0, 0.01), (1, 0, 0.0)] {
        let broken = option("broken", node_count, cores, price);
        assert_eq!(best(&[broken.clone(), option("sound", 1, 64, 9.0)]), ["sound"]);
        assert_eq!(best(&[broken]), ["broken"]);
    }
}

#[test]
fn an_option_that_cannot_be_priced_is_dropped_with_a_warning() {
    let unpriced_node = ExpansionOption { node_price: None, ..option("a", 1, 4, 0.0) };
    let unpriced_pod = ExpansionOption { pods: pods(1, 9000), ..option("b", 1, 16, 0.0) };
    let mut context = context();
    let options = vec![unpriced_node, unpriced_pod, option("c", 1, 4, 1.0)];
    let best = PriceExpander::new(Some(Arc::new(ByCore))).best_options(options, &mut context);
    assert_eq!((best.len(), &*best[0].group), (1, "c"));
    assert!(context.warnings[0].message.ends_with("group a: its nodes have no price"));
    assert!(context.warnings[1].message.ends_with("group b: too large"));
}

#[test]
fn the_ideal_node_and_the_distance_from_it_can_be_replaced() {
    struct Large;
    impl PreferredNodeProvider for Large {
        fn preferred_node(&self, _: usize) -> Node {
            Node::new("large", Resources::new(16_000, 0))
        }
    }
    struct Indifferent;
    impl NodeUnfitness for Indifferent {
        fn unfitness(&self, _: &Node, _: &Node) -> f64 {
            1.0
        }
    }
    let choice = |mut expander: PriceExpander| {
        let options = vec![option("small", 1, 2, 0.3), option("middling", 1, 8, 0.2), option("large", 1, 16, 0.3)];
        expander.best_options(options, &mut ExpanderContext::default()).remove(0).group
    };
    assert_eq!(choice(PriceExpander::new(None)), "small");
    assert_eq!(choice(PriceExpander::new(None).with_preferred_node(Large)), "large");
    assert_eq!(choice(PriceExpander::new(None).with_unfitness(Indifferent)), "middling");
}
