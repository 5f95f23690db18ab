//! Every replaceable part of the planner, wired in one place.

use std::sync::Arc;
use std::time::Duration;

use core_types::{Expander, Name, NodeGroup, PodPricing, ProcessorError, Template};
use estimator::{BinPacking, Cap, Clock, Estimator, StaticThreshold, ThresholdLimiter};
use itertools::Itertools;
use price_expander::PriceExpander;
use scale_down_processors::{
    CompositeScaleDownNodeProcessor, CompositeScaleDownSetProcessor, DrainabilityRule, DrainabilityRules,
    ScaleDownNodeProcessor, ScaleDownSetProcessor,
};

use crate::balancing::{BalancingNodeGroupSetProcessor, NodeGroupSetProcessor};
use crate::expanders::{LeastNodes, LeastWaste, MostPods, Priority, Random};
use crate::outbox::Outbox;
use crate::scale_up::Chain;
use crate::{
    Cheapest, ClusterStatus, CustomResourcesProcessor, GpuProcessor, Interruption, NodeGroupListProcessor,
    OneGroupAtATime, Plan, PodListProcessor, ScaleDownStatus, ScaleUpStatus, ScaleUpStrategy, Settings,
    TemplateNodeInfoProvider, pending,
};

/// Sees what each decision does for pending pods.
pub trait ScaleUpStatusProcessor: Send {
    /// Called after each decision.
    fn process(&mut self, status: &ScaleUpStatus) -> Result<(), ProcessorError>;
}

/// Sees what each decision does with each node.
pub trait ScaleDownStatusProcessor: Send {
    /// Called after each decision.
    fn process(&mut self, status: &ScaleDownStatus) -> Result<(), ProcessorError>;
}

/// Sees the state of the cluster and its groups.
pub trait AutoscalingStatusProcessor: Send {
    /// Called after each decision.
    fn process(&mut self, status: &ClusterStatus) -> Result<(), ProcessorError>;
}

/// What an embedder adds to the built-in behaviour. Lists run beside the built-in parts; the rest replace them.
#[derive(Default)]
pub struct Plugins {
    /// Expanders that [`ScaleUpSettings::expanders`](crate::ScaleUpSettings::expanders) may name. They hide built-in ones.
    pub expanders: Vec<Box<dyn Expander>>,
    /// For the `price` expander.
    pub pod_pricing: Option<Arc<dyn PodPricing>>,
    /// Measures the time limits on searches. Without one there are none, and decisions can be repeated exactly.
    pub clock: Option<Clock>,
    /// In place of [`GpuProcessor`].
    pub custom_resources: Option<Box<dyn CustomResourcesProcessor>>,
    /// Run in order on each group's template.
    pub templates: Vec<Box<dyn TemplateNodeInfoProvider>>,
    /// Run after the built-in ones.
    pub pod_lists: Vec<Box<dyn PodListProcessor>>,
    /// Asked of each group that could grow.
    pub node_group_lists: Vec<Box<dyn NodeGroupListProcessor>>,
    /// In place of [`BalancingNodeGroupSetProcessor`].
    pub node_group_sets: Option<Box<dyn NodeGroupSetProcessor>>,
    /// In place of [`BinPacking`], whose limiter and pod orderer can be replaced in turn.
    pub estimator: Option<Box<dyn Estimator>>,
    /// In place of the strategy that the expanders imply.
    pub strategy: Option<Box<dyn ScaleUpStrategy>>,
    /// Run after the built-in ones.
    pub scale_down_nodes: Vec<Box<dyn ScaleDownNodeProcessor>>,
    /// Run before the built-in ones.
    pub drainability_rules: Vec<Box<dyn DrainabilityRule>>,
    /// Run before the one that keeps zero-or-max groups whole.
    pub scale_down_sets: Vec<Box<dyn ScaleDownSetProcessor>>,
    /// Told of each decision.
    pub scale_up_status: Vec<Box<dyn ScaleUpStatusProcessor>>,
    /// Told of each decision.
    pub scale_down_status: Vec<Box<dyn ScaleDownStatusProcessor>>,
    /// Told of each decision.
    pub autoscaling_status: Vec<Box<dyn AutoscalingStatusProcessor>>,
}

/// A chain of expanders that cannot be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExpanderError {
    /// No expander has this name.
    #[error("there is no expander {name:?}; the known ones are {known}")]
    Unknown {
        /// The name given.
        name: Name,
        /// The names that exist.
        known: String,
    },
    /// This one is named twice.
    #[error("the expander {0} is named twice")]
    Repeated(Name),
    /// This one leaves nothing for others to choose.
    #[error("the expander {0} must come last")]
    NotLast(Name),
}

/// The planner's parts, built-in and custom.
pub struct Processors {
    pub(crate) clock: Clock,
    pub(crate) interruption: Interruption,
    pub(crate) custom_resources: Box<dyn CustomResourcesProcessor>,
    templates: Vec<Box<dyn TemplateNodeInfoProvider>>,
    pub(crate) pod_lists: Vec<Box<dyn PodListProcessor>>,
    pub(crate) node_group_lists: Vec<Box<dyn NodeGroupListProcessor>>,
    pub(crate) node_group_sets: Box<dyn NodeGroupSetProcessor>,
    pub(crate) estimator: Box<dyn Estimator>,
    pub(crate) chain: Chain,
    /// For consolidation, if the chain has the priority expander.
    pub(crate) priority: Option<Priority>,
    pub(crate) strategy: Box<dyn ScaleUpStrategy>,
    pub(crate) scale_down_nodes: CompositeScaleDownNodeProcessor,
    pub(crate) drainability: DrainabilityRules,
    pub(crate) scale_down_sets: CompositeScaleDownSetProcessor,
    scale_up_status: Vec<Box<dyn ScaleUpStatusProcessor>>,
    scale_down_status: Vec<Box<dyn ScaleDownStatusProcessor>>,
    autoscaling_status: Vec<Box<dyn AutoscalingStatusProcessor>>,
}

impl Processors {
    /// The built-in parts that `settings` ask for, with `plugins`.
    pub fn new(settings: &Settings, plugins: Plugins) -> Result<Self, ExpanderError> {
        let clock = plugins.clock.unwrap_or_else(|| Arc::new(|| Duration::ZERO));
        let threshold = StaticThreshold {
            nodes: Cap::from_flag(settings.scale_up.max_nodes),
            duration: Cap::from_flag(settings.scale_up.max_group_binpacking_time),
        };
        let bin_packing = BinPacking::new(ThresholdLimiter::standard(threshold, clock.clone()));
        let ends_in_cheapest = settings.scale_up.expanders.last().is_some_and(|name| name == Cheapest::NAME);
        let mut expanders = plugins.expanders;
        expanders.extend::<[Box<dyn Expander>; 6]>([
            Box::new(LeastWaste),
            Box::new(LeastNodes),
            Box::new(MostPods),
            Box::new(PriceExpander::new(plugins.pod_pricing)),
            Box::new(Priority::default()),
            Box::new(Random),
        ]);
        Ok(Self {
            clock,
            interruption: Interruption::default(),
            custom_resources: plugins.custom_resources.unwrap_or_else(|| Box::new(GpuProcessor)),
            templates: plugins.templates,
            pod_lists: pending::built_in(&settings.pods).into_iter().chain(plugins.pod_lists).collect(),
            node_group_lists: plugins.node_group_lists,
            node_group_sets: plugins.node_group_sets.unwrap_or_else(|| Box::new(BalancingNodeGroupSetProcessor)),
            estimator: plugins.estimator.unwrap_or_else(|| Box::new(bin_packing)),
            chain: chain(&settings.scale_up.expanders, expanders)?,
            priority: Some(Priority::default()).filter(|it| settings.scale_up.expanders.contains(&it.name().into())),
            strategy: plugins
                .strategy
                .unwrap_or_else(|| if ends_in_cheapest { Box::new(Cheapest) } else { Box::new(OneGroupAtATime) }),
            scale_down_nodes: CompositeScaleDownNodeProcessor::new(plugins.scale_down_nodes),
            drainability: DrainabilityRules::new(plugins.drainability_rules),
            scale_down_sets: CompositeScaleDownSetProcessor::new(plugins.scale_down_sets),
            scale_up_status: plugins.scale_up_status,
            scale_down_status: plugins.scale_down_status,
            autoscaling_status: plugins.autoscaling_status,
        })
    }

    pub(crate) fn template(
        &mut self,
        group: &NodeGroup,
        found: Option<Template>,
        outbox: &mut Outbox,
    ) -> Option<Template> {
        let corrected = self.templates.iter_mut().try_fold(found, |found, provider| provider.template(group, found));
        corrected.inspect_err(|error| outbox.processor_failed("TemplateNodeInfoProvider", error)).ok().flatten()
    }

    pub(crate) fn report(&mut self, plan: &Plan, outbox: &mut Outbox) {
        let up = self.scale_up_status.iter_mut().map(|processor| processor.process(&plan.scale_up));
        let down = self.scale_down_status.iter_mut().map(|processor| processor.process(&plan.scale_down));
        let all = self.autoscaling_status.iter_mut().map(|processor| processor.process(&plan.status));
        for error in up.chain(down).chain(all).filter_map(Result::err) {
            outbox.processor_failed("status processor", &error);
        }
    }
}

fn chain(names: &[Name], mut available: Vec<Box<dyn Expander>>) -> Result<Chain, ExpanderError> {
    let known = available.iter().map(|expander| expander.name()).chain([Cheapest::NAME]).sorted().dedup().join(", ");
    let mut chain = Chain::default();
    for (position, name) in names.iter().enumerate() {
        if names[..position].contains(name) {
            return Err(ExpanderError::Repeated(name.clone()));
        }
        if ["random", Cheapest::NAME].contains(&name.as_str()) && position + 1 < names.len() {
            return Err(ExpanderError::NotLast(name.clone()));
        }
        if name == Cheapest::NAME {
            break;
        }
        let unknown = || ExpanderError::Unknown { name: name.clone(), known: known.clone() };
        let found = available.iter().position(|expander| name == expander.name()).ok_or_else(unknown)?;
        chain.expanders.push(available.remove(found));
    }
    Ok(chain)
}
