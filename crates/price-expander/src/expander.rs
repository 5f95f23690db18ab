use std::sync::Arc;

use core_types::{
    CloudError, Expander, ExpanderContext, ExpansionOption, MIB, Node, Pod, PodPricing, PodShape, Price, Resources,
    Warning,
};

use crate::{NodeUnfitness, PreferredNodeProvider, SimpleNodeUnfitness, SimplePreferredNodeProvider};

/// High enough that GPU nodes are bought only for pods that no other node suits.
const GPU_UNFITNESS: f64 = 1000.0;

/// Keeps the options that cost least for the pods that they help, leaning to nodes of the preferred size.
///
/// An option's score is `unfitness × (price of its nodes + s) / (price of its pods + s)`, where `s` is the price of a
/// small pod and steadies the ratio when the pods are tiny. Unfitness fades to 1 as the number of nodes grows.
/// Options without a price are dropped, with a warning.
pub struct PriceExpander {
    pod_pricing: Option<Arc<dyn PodPricing>>,
    preferred: Box<dyn PreferredNodeProvider>,
    unfitness: Box<dyn NodeUnfitness>,
}

impl PriceExpander {
    /// If `pod_pricing` is absent or not implemented, a pod costs its share of whichever node makes it cheapest.
    pub fn new(pod_pricing: Option<Arc<dyn PodPricing>>) -> Self {
        Self { pod_pricing, preferred: Box::new(SimplePreferredNodeProvider), unfitness: Box::new(SimpleNodeUnfitness) }
    }

    /// The same, with another idea of the ideal node.
    pub fn with_preferred_node(self, preferred: impl PreferredNodeProvider + 'static) -> Self {
        Self { preferred: Box::new(preferred), ..self }
    }

    /// The same, with another measure of the distance from the ideal node.
    pub fn with_unfitness(self, unfitness: impl NodeUnfitness + 'static) -> Self {
        Self { unfitness: Box::new(unfitness), ..self }
    }

    /// Each option's score, or why it has none. The lowest is best, and none is NaN.
    pub fn scores(&self, options: &[ExpansionOption], context: &ExpanderContext) -> Vec<Result<f64, CloudError>> {
        let pod_price = |pod: &Pod| match self.pod_pricing.as_ref().map(|pricing| pricing.pod_price(pod)) {
            None | Some(Err(CloudError::NotImplemented)) => Ok(cheapest_share(&pod.shape.requests, options)),
            Some(answer) => answer.map(Price::hourly),
        };
        let small_pod = Pod::pending("stabilize", PodShape::requesting(Resources::new(500, 500 * MIB)));
        let steadying = pod_price(&small_pod).unwrap_or(0.0);
        let preferred = self.preferred.preferred_node(context.cluster_size);

        let score = |option: &ExpansionOption| {
            let node_price = option.node_price.ok_or_else(|| CloudError::Failed("its nodes have no price".into()))?;
            let pods = option.pods.iter().map(|pods| Ok(pod_price(pods.sample())? * pods.len() as f64));
            let worth = pods.sum::<Result<f64, CloudError>>()? + steadying;
            let cost = (node_price * option.node_count).hourly() + steadying;
            // Where pods cost nothing, as they do beside a free node, the nodes' price must still count.
            let ratio = if worth > 0.0 { cost / worth } else { cost };
            let score = self.penalty(option, &preferred, &context.gpu_label) * ratio;
            Ok(if score.is_nan() { f64::INFINITY } else { score })
        };
        options.iter().map(score).collect()
    }

    fn penalty(&self, option: &ExpansionOption, preferred: &Node, gpu_label: &str) -> f64 {
        let node = &option.template.node;
        let unfitness = self.unfitness.unfitness(preferred, node);
        if !(0.0..f64::INFINITY).contains(&unfitness) {
            f64::INFINITY
        } else if node.labels.contains(gpu_label) || node.allocatable_gpus().is_some() {
            GPU_UNFITNESS
        } else {
            let further_nodes = f64::from(option.node_count.saturating_sub(1));
            (unfitness - 1.0) * (1.0 - (further_nodes / 15.0).tanh()) + 1.0
        }
    }
}

/// The least that `requests` cost on any priced node that has what they ask for, paying for the fullest resource.
fn cheapest_share(requests: &Resources, options: &[ExpansionOption]) -> f64 {
    let share_of = |option: &ExpansionOption| {
        let capacity = &option.template.node.capacity;
        let share = requests.iter().map(|(name, amount)| amount as f64 / capacity.get(name) as f64).fold(0.0, f64::max);
        Some(option.node_price?.hourly() * share).filter(|price| price.is_finite())
    };
    options.iter().filter_map(share_of).reduce(f64::min).unwrap_or(0.0)
}

impl Expander for PriceExpander {
    fn name(&self) -> &str {
        "price"
    }

    fn best_options(&mut self, options: Vec<ExpansionOption>, context: &mut ExpanderContext) -> Vec<ExpansionOption> {
        let scores = self.scores(&options, context);
        let lowest = scores.iter().flatten().copied().fold(f64::INFINITY, f64::min);
        let keep = |(option, score): (ExpansionOption, Result<f64, CloudError>)| match score {
            Ok(score) => (score == lowest).then_some(option),
            Err(error) => {
                let message = format!("the price expander passed over the group {}: {error}", option.group);
                context.warnings.push(Warning { config_map: None, reason: "PriceUnknown".into(), message });
                None
            }
        };
        options.into_iter().zip(scores).filter_map(keep).collect()
    }
}
