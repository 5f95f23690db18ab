use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{ConfigMap, Name, NamespacedName, PodGroup, Price, Template};

/// One way to help pending pods: so many nodes of one group.
#[derive(Clone, Debug)]
pub struct ExpansionOption {
    /// The group's id.
    pub group: Name,
    /// What its new nodes would be like.
    pub template: Arc<Template>,
    /// The price of one node, if known.
    pub node_price: Option<Price>,
    /// How many nodes it takes.
    pub node_count: u32,
    /// The pods that they would hold.
    pub pods: Vec<PodGroup>,
}

impl ExpansionOption {
    /// How many pods it helps.
    pub fn pod_count(&self) -> usize {
        self.pods.iter().map(|group| group.len()).sum()
    }
}

/// Something amiss that an operator should hear of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    /// The ConfigMap at fault, on which an event is recorded. Without one the warning is only logged.
    pub config_map: Option<NamespacedName>,
    /// The event's reason, in CamelCase.
    pub reason: Name,
    /// What is wrong.
    pub message: String,
}

/// What an [`Expander`] may read besides the options.
#[derive(Debug, Default)]
pub struct ExpanderContext {
    /// How many nodes the cluster has.
    pub cluster_size: usize,
    /// The provider's label for GPU nodes.
    pub gpu_label: Name,
    /// The ConfigMaps in the autoscaler's namespace, by name.
    pub config_maps: BTreeMap<Name, Arc<ConfigMap>>,
    /// The only source of chance, so that a decision can be replayed.
    pub seed: u64,
    /// Where to report trouble.
    pub warnings: Vec<Warning>,
}

/// Chooses among single-group options. Expanders are chained, each narrowing what the one before kept.
pub trait Expander: Send {
    /// Its name in `--expander` and in explanations.
    fn name(&self) -> &str;

    /// The best of `options`: several if they tie, none to add no node.
    fn best_options(&mut self, options: Vec<ExpansionOption>, context: &mut ExpanderContext) -> Vec<ExpansionOption>;
}
