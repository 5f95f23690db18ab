//! Spreads a scale-up over groups that are alike, such as one pool's groups in several zones.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use core_types::{Name, NodeGroup, Resources, Template, well_known};
use serde::{Deserialize, Serialize};

/// Labels that differ between groups which are otherwise alike.
const IGNORED_LABELS: [&str; 7] = [
    well_known::HOSTNAME_LABEL,
    well_known::ZONE_LABEL,
    well_known::REGION_LABEL,
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
    "beta.kubernetes.io/fluentd-ds-ready",
    "kops.k8s.io/instancegroup",
];

/// When groups count as similar. Each ratio is the gap allowed, as a share of the larger amount.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BalancingSettings {
    /// Whether scale-ups are spread at all.
    pub enabled: bool,
    /// If there are any, the whole test: both templates have each of these labels, with equal values.
    pub labels: Vec<Name>,
    /// Further labels that may differ.
    pub ignored_labels: Vec<Name>,
    /// For memory capacity. Other capacities must be equal.
    pub memory_difference_ratio: f64,
    /// For each allocatable resource.
    pub max_allocatable_difference_ratio: f64,
    /// For what static and DaemonSet pods leave of each resource.
    pub max_free_difference_ratio: f64,
}

impl Default for BalancingSettings {
    fn default() -> Self {
        Self {
            enabled: false,
            labels: Vec::new(),
            ignored_labels: Vec::new(),
            memory_difference_ratio: 0.015,
            max_allocatable_difference_ratio: 0.05,
            max_free_difference_ratio: 0.05,
        }
    }
}

/// What a [`NodeGroupSetProcessor`] may read besides the groups.
#[derive(Clone, Copy, Debug)]
pub struct BalancingContext<'a> {
    /// The operator's choices.
    pub settings: &'a BalancingSettings,
    /// The provider's [`balancing_ignored_labels`](core_types::Cloud::balancing_ignored_labels).
    pub provider_labels: &'a [Name],
}

/// A group, and what its new nodes would be like.
pub type GroupTemplate<'a> = (&'a NodeGroup, &'a Template);

/// Decides which groups share a scale-up, and how.
pub trait NodeGroupSetProcessor: Send {
    /// Whether nodes wanted from `chosen` may as well come from `other`.
    fn is_similar(&self, chosen: GroupTemplate<'_>, other: GroupTemplate<'_>, context: BalancingContext<'_>) -> bool;

    /// How many of `count` new nodes each of `groups` gets, in their order. The chosen group is the first.
    ///
    /// By default each node goes to the smallest group that is below its maximum, and the earlier one in a tie.
    fn balance(&self, groups: &[&NodeGroup], count: u32) -> Vec<u32> {
        let mut increases = vec![0; groups.len()];
        let open = groups.iter().enumerate().filter(|(_, group)| group.headroom() > 0);
        let mut smallest: BinaryHeap<_> = open.map(|(index, group)| Reverse((group.target, index))).collect();
        for _ in 0..count {
            let Some(Reverse((size, index))) = smallest.pop() else { break };
            increases[index] += 1;
            if size + 1 < groups[index].max {
                smallest.push(Reverse((size + 1, index)));
            }
        }
        increases
    }
}

/// Finds groups similar by their templates' resources and labels. Zero-or-max groups are similar to none.
#[derive(Clone, Copy, Debug, Default)]
pub struct BalancingNodeGroupSetProcessor;

impl NodeGroupSetProcessor for BalancingNodeGroupSetProcessor {
    fn is_similar(&self, chosen: GroupTemplate<'_>, other: GroupTemplate<'_>, context: BalancingContext<'_>) -> bool {
        let settings = context.settings;
        if !settings.enabled || chosen.0.options.zero_or_max || other.0.options.zero_or_max {
            return false;
        }
        let (a, b) = (chosen.1, other.1);
        if !settings.labels.is_empty() {
            let shared = |key: &Name| a.node.labels.get(key).is_some_and(|value| b.node.labels.has(key, value));
            return settings.labels.iter().all(shared);
        }
        let compared = |(key, _): &(&Name, &Name)| {
            !IGNORED_LABELS.contains(&key.as_str())
                && !settings.ignored_labels.contains(key)
                && !context.provider_labels.contains(key)
        };
        let capacity_ratio = |name: &str| if name == "memory" { settings.memory_difference_ratio } else { 0.0 };
        within(&a.node.capacity, &b.node.capacity, capacity_ratio)
            && within(&a.node.allocatable, &b.node.allocatable, |_| settings.max_allocatable_difference_ratio)
            && a.node.labels.iter().filter(compared).eq(b.node.labels.iter().filter(compared))
            // Pod slots are not requests: one more DaemonSet does not set two small machines apart.
            && within(&a.free().with_pods(0), &b.free().with_pods(0), |_| settings.max_free_difference_ratio)
    }
}

fn within(a: &Resources, b: &Resources, ratio: impl Fn(&str) -> f64) -> bool {
    a.iter().chain(b.iter()).all(|(name, _)| {
        let (a, b) = (a.get(name), b.get(name));
        a == b || a.abs_diff(b) as f64 <= ratio(name) * a.max(b) as f64
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use core_types::{Node, Pod, PodShape, Taint, TaintEffect};

    use super::*;

    fn enabled() -> BalancingSettings {
        BalancingSettings { enabled: true, ..BalancingSettings::default() }
    }

    /// Whether a template is similar to its changed copy, which must hold both ways or neither.
    fn similar_after(settings: &BalancingSettings, change: impl FnOnce(&mut Template)) -> bool {
        let mut a = Template::from(Node::new("a", Resources::new(1000, 1000).with_pods(10)));
        a.node.labels.set("pool", "general");
        let mut b = Template::from(a.node.renamed("b"));
        change(&mut b);
        let (group, context) = (NodeGroup::default(), BalancingContext { settings, provider_labels: &["own".into()] });
        let similar = |a, b| BalancingNodeGroupSetProcessor.is_similar((&group, a), (&group, b), context);
        assert_eq!(similar(&a, &b), similar(&b, &a));
        similar(&a, &b)
    }

    #[test]
    fn resources_may_differ_by_their_ratios() {
        let daemon = |cpu| Arc::new(Pod::pending("daemon", PodShape::requesting(Resources::new(cpu, 0))));
        for (excess, similar) in [(0, true), (1, false)] {
            assert_eq!(similar_after(&enabled(), |b| b.node.capacity.cpu -= excess), similar);
            assert_eq!(similar_after(&enabled(), |b| b.node.capacity.set("amd.com/gpu", excess)), similar);
            assert_eq!(similar_after(&enabled(), |b| b.node.capacity.memory -= 15 + excess), similar);
            assert_eq!(similar_after(&enabled(), |b| b.node.allocatable.cpu -= 50 + excess), similar);
            assert_eq!(similar_after(&enabled(), |b| b.pods.push(daemon(50 + excess))), similar);
        }
    }

    #[test]
    fn only_ignored_labels_may_differ_and_taints_do_not_count() {
        let settings = BalancingSettings { ignored_labels: vec!["rack".into()], ..enabled() };
        for (key, similar) in
            [(well_known::ZONE_LABEL, true), ("own", true), ("rack", true), ("pool", false), ("new", false)]
        {
            assert_eq!(similar_after(&settings, |b| b.node.labels.set(key, "x")), similar, "{key}");
        }
        assert!(similar_after(&settings, |b| b.node.taints.push(Taint::new("a", "", TaintEffect::NoSchedule))));
    }

    #[test]
    fn balancing_labels_replace_the_test() {
        let by = |label: &str| BalancingSettings { labels: vec![label.into()], ..enabled() };
        assert!(similar_after(&by("pool"), |b| b.node.capacity.cpu = 64_000));
        assert!(!similar_after(&by("pool"), |b| b.node.labels.set("pool", "other")));
        assert!(!similar_after(&by("absent"), |_| {}));
    }

    #[test]
    fn nothing_is_similar_when_balancing_is_off_or_to_a_zero_or_max_group() {
        assert!(!similar_after(&BalancingSettings::default(), |_| {}));
        let (plain, mut atomic, template) = (NodeGroup::default(), NodeGroup::default(), Template::default());
        atomic.options.zero_or_max = true;
        let context = BalancingContext { settings: &enabled(), provider_labels: &[] };
        assert!(!BalancingNodeGroupSetProcessor.is_similar((&plain, &template), (&atomic, &template), context));
    }

    #[test]
    fn the_split_evens_sizes_out_within_each_maximum() {
        let groups =
            [(3, 10), (1, 10), (1, 2), (7, 5)].map(|(target, max)| NodeGroup { target, ..NodeGroup::new("", 0, max) });
        let split = |count| BalancingNodeGroupSetProcessor.balance(&groups.each_ref(), count);
        assert_eq!(split(1), [0, 1, 0, 0]);
        assert_eq!(split(4), [1, 2, 1, 0]);
        assert_eq!(split(u32::MAX), [7, 9, 1, 0]);
    }
}
