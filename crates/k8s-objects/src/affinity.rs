//! Node affinity, pod affinity and topology spread.

use core_types::{Name, PodShape, Requirement, Selector, SpreadConstraint, Weighted};

use crate::Error;
use crate::selector::{Matcher, NodeSelector, NodeSelectorTerm, SelectorRequirement};
use crate::wire::{Map, Text};

message! {
    pub(crate) struct Affinity<'a> {
        node_affinity: NodeAffinity = 1,
        pod_affinity: PodAffinity<'a> = 2,
        pod_anti_affinity: PodAffinity<'a> = 3,
    }

    pub(crate) struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Option<NodeSelector> = 1,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<PreferredSchedulingTerm> = 2,
    }

    pub(crate) struct PreferredSchedulingTerm {
        weight: i32 = 1,
        preference: NodeSelectorTerm = 2,
    }

    pub(crate) struct PodAffinity<'a> {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Vec<PodAffinityTerm<'a>> = 1,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<WeightedPodAffinityTerm<'a>> = 2,
    }

    pub(crate) struct WeightedPodAffinityTerm<'a> {
        weight: i32 = 1,
        pod_affinity_term: PodAffinityTerm<'a> = 2,
    }

    pub(crate) struct PodAffinityTerm<'a> {
        label_selector: Option<Matcher<'a>> = 1,
        namespaces: Vec<Name> = 2,
        topology_key: Name = 3,
        namespace_selector: Option<Matcher<'a>> = 4,
        match_label_keys: Vec<Text<'a>>,
        mismatch_label_keys: Vec<Text<'a>>,
    }

    pub(crate) struct TopologySpreadConstraint<'a> {
        max_skew: i32 = 1,
        topology_key: Name = 2,
        when_unsatisfiable: Text<'a> = 3,
        label_selector: Option<Matcher<'a>> = 4,
        min_domains: i32 = 5,
        node_affinity_policy: Text<'a> = 6,
        node_taints_policy: Text<'a> = 7,
        match_label_keys: Vec<Text<'a>> = 8,
    }
}

impl Affinity<'_> {
    /// Takes out a requirement for one node by name, which would give every pod of a DaemonSet its own shape.
    pub(crate) fn take_only_node(&mut self) -> Option<Name> {
        let terms = &mut self.node_affinity.required.as_mut()?.node_selector_terms;
        let name = terms.first()?.only_node()?.clone();
        if terms.iter().any(|term| term.only_node() != Some(&name)) {
            return None;
        }
        terms.iter_mut().for_each(|term| term.match_fields.clear());
        if terms.iter().any(|term| term.match_expressions.is_empty()) {
            self.node_affinity.required = None;
        }
        Some(name)
    }

    /// Merges `matchLabelKeys` and `mismatchLabelKeys` into the selectors, as the API server does for a new pod.
    pub(crate) fn merge_label_keys(&mut self, labels: &Map<'_>) {
        for PodAffinity { required, preferred } in [&mut self.pod_affinity, &mut self.pod_anti_affinity] {
            for term in required.iter_mut().chain(preferred.iter_mut().map(|term| &mut term.pod_affinity_term)) {
                let Some(selector) = &mut term.label_selector else { continue };
                for (keys, operator) in [(&term.match_label_keys, "In"), (&term.mismatch_label_keys, "NotIn")] {
                    let requirement = |key: &Text<'_>| Some(SelectorRequirement::new(key, operator, labels.text(key)?));
                    selector.match_expressions.extend(keys.iter().filter_map(requirement));
                }
            }
        }
    }

    pub(crate) fn add_to(&self, shape: &mut PodShape) -> Result<(), Error> {
        shape.node_affinity = self.node_affinity.required.as_ref().map(NodeSelector::to_model).transpose()?;
        for PreferredSchedulingTerm { weight, preference } in &self.node_affinity.preferred {
            // The scheduler still binds a pod whose preference it cannot read, so that must not make the pod unreadable.
            shape.preferences.nodes.extend(preference.to_model().map(|term| Weighted { weight: *weight, term }));
        }
        for (affinity, required, sign) in
            [(&self.pod_affinity, &mut shape.affinity, 1), (&self.pod_anti_affinity, &mut shape.anti_affinity, -1)]
        {
            *required = affinity.required.iter().map(PodAffinityTerm::to_model).collect::<Result<_, _>>()?;
            for WeightedPodAffinityTerm { weight, pod_affinity_term: term } in &affinity.preferred {
                shape.preferences.pods.push(Weighted { weight: weight.saturating_mul(sign), term: term.to_model()? });
            }
        }
        Ok(())
    }

    /// The required terms of `pod`.
    pub(crate) fn from_model(pod: &core_types::Pod) -> Option<Self> {
        let PodShape { node_affinity, affinity, anti_affinity, .. } = &*pod.shape;
        let mut required = node_affinity.as_ref().map(NodeSelector::from_model);
        if let Some(name) = &pod.only_node {
            let any_node = || NodeSelector { node_selector_terms: vec![NodeSelectorTerm::default()] };
            for term in &mut required.get_or_insert_with(any_node).node_selector_terms {
                term.match_fields.push(SelectorRequirement::new(NodeSelectorTerm::NAME_FIELD, "In", name));
            }
        }
        let near = |terms: &[core_types::PodAffinityTerm]| PodAffinity {
            required: terms.iter().map(PodAffinityTerm::from_model).collect(),
            preferred: Vec::new(),
        };
        (required.is_some() || !affinity.is_empty() || !anti_affinity.is_empty()).then(|| Self {
            node_affinity: NodeAffinity { required, preferred: Vec::new() },
            pod_affinity: near(affinity),
            pod_anti_affinity: near(anti_affinity),
        })
    }
}

impl PodAffinityTerm<'_> {
    fn to_model(&self) -> Result<core_types::PodAffinityTerm, Error> {
        Ok(core_types::PodAffinityTerm {
            topology_key: self.topology_key.clone(),
            selector: Matcher::or_nothing(self.label_selector.as_ref())?,
            namespaces: self.namespaces.clone(),
            namespace_selector: self.namespace_selector.as_ref().map(Matcher::to_model).transpose()?,
        })
    }

    fn from_model(term: &core_types::PodAffinityTerm) -> Self {
        Self {
            label_selector: Matcher::from_model(&term.selector),
            namespaces: term.namespaces.clone(),
            topology_key: term.topology_key.clone(),
            namespace_selector: term.namespace_selector.as_ref().and_then(Matcher::from_model),
            ..Self::default()
        }
    }
}

impl TopologySpreadConstraint<'_> {
    pub(crate) fn add_to(&self, shape: &mut PodShape, labels: &Map<'_>) -> Result<(), Error> {
        let honors = |policy: &str, default| match policy {
            "" => Ok(default),
            "Honor" => Ok(true),
            "Ignore" => Ok(false),
            other => Err(Error::unknown("node inclusion policy", other)),
        };
        let constraint = SpreadConstraint {
            topology_key: self.topology_key.clone(),
            selector: self.selector(labels)?,
            max_skew: self.max_skew.max(1).unsigned_abs(),
            min_domains: self.min_domains.max(1).unsigned_abs(),
            honor_node_affinity: honors(&self.node_affinity_policy, true)?,
            honor_taints: honors(&self.node_taints_policy, false)?,
        };
        match &*self.when_unsatisfiable {
            "DoNotSchedule" => shape.spread.push(constraint),
            "ScheduleAnyway" => shape.preferences.spread.push(constraint),
            other => return Err(Error::unknown("whenUnsatisfiable", other)),
        }
        Ok(())
    }

    /// Here alone, an empty selector counts no pod.
    fn selector(&self, labels: &Map<'_>) -> Result<Selector, Error> {
        let Some(stated) = &self.label_selector else { return Ok(Selector::nothing()) };
        let own = self.match_label_keys.iter().filter_map(|key| Some(Requirement::equals(&**key, labels.text(key)?)));
        let selector: Selector = stated.to_model()?.requirements().iter().cloned().chain(own).collect();
        Ok(if selector.is_empty() { Selector::nothing() } else { selector })
    }

    pub(crate) fn from_model(constraint: &SpreadConstraint) -> Self {
        let policy = |honor| if honor { "Honor" } else { "Ignore" }.into();
        Self {
            max_skew: constraint.max_skew.try_into().unwrap_or(i32::MAX),
            topology_key: constraint.topology_key.clone(),
            when_unsatisfiable: "DoNotSchedule".into(),
            label_selector: Matcher::from_model(&constraint.selector),
            min_domains: constraint.min_domains.try_into().unwrap_or(i32::MAX),
            node_affinity_policy: policy(constraint.honor_node_affinity),
            node_taints_policy: policy(constraint.honor_taints),
            match_label_keys: Vec::new(),
        }
    }
}
