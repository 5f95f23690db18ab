//! Sets of pods, and the labels under which such a set is filed.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::slice;
use std::sync::LazyLock;

use core_types::{Labels, Name, Operator, Pod, PodAffinityTerm, Selector, well_known};
use hashbrown::DefaultHashBuilder;
use smallvec::SmallVec;

pub(crate) type Namespaces = BTreeMap<Name, Labels>;

/// Some pods of some namespaces.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Query {
    selector: Selector,
    namespaces: SmallVec<Name, 1>,
    namespace_selector: Option<Selector>,
    with_terminating: bool,
}

impl Query {
    /// The pods that a term of `owner` is about.
    pub(crate) fn of_term(term: &PodAffinityTerm, owner: &Pod) -> Self {
        let own = term.namespaces.is_empty() && term.namespace_selector.is_none();
        Self {
            selector: term.selector.clone(),
            namespaces: if own { slice::from_ref(owner.namespace()) } else { &term.namespaces }.into(),
            namespace_selector: term.namespace_selector.clone(),
            with_terminating: true,
        }
    }

    /// The pods that a spread constraint of `owner` counts. To the scheduler an empty selector means none.
    pub(crate) fn of_spread(selector: &Selector, owner: &Pod) -> Self {
        Self {
            selector: if selector.is_empty() { Selector::nothing() } else { selector.clone() },
            namespaces: [owner.namespace().clone()].into(),
            namespace_selector: None,
            with_terminating: false,
        }
    }

    pub(crate) fn matches(&self, pod: &Pod, namespaces: &Namespaces) -> bool {
        let selects_namespace = |selector: &Selector| match namespaces.get(pod.namespace()) {
            Some(labels) => selector.matches(labels),
            None => selector.matches(&Labels::default()),
        };
        (self.with_terminating || pod.deleted.is_none())
            && (self.namespaces.contains(pod.namespace())
                || self.namespace_selector.as_ref().is_some_and(selects_namespace))
            && self.selector.matches(pod)
    }

    pub(super) fn reads_namespace_labels(&self) -> bool {
        self.namespace_selector.as_ref().is_some_and(|selector| !selector.is_empty())
    }

    /// Whether it can tell apart pods of one shape.
    pub(super) fn reads_own_labels(&self) -> bool {
        self.selector.requirements().iter().any(|required| well_known::PER_POD_LABELS.contains(&&*required.key))
    }

    /// The ways to file it; at least one. Every pod that matches has one of the marks of each.
    pub(super) fn anchors(&self) -> Vec<Anchor> {
        let mut anchors: Vec<_> = (self.selector.requirements().iter())
            .filter_map(|required| match &required.operator {
                Operator::In(values) => Some(self.anchor(&required.key, values)),
                _ => None,
            })
            .collect();
        if anchors.is_empty() {
            anchors.push(self.anchor(&Name::default(), &[Name::default()]));
        }
        anchors
    }

    fn anchor(&self, key: &Name, values: &[Name]) -> Anchor {
        let namespace = match (&*self.namespaces, &self.namespace_selector) {
            ([only], None) => Some(only),
            _ => None,
        };
        let mut marks: SmallVec<_, _> = values.iter().map(|value| Mark::new(key, value, namespace)).collect();
        marks.sort_unstable();
        marks.dedup();
        Anchor { key: key.clone(), marks }
    }
}

/// One label key, and the marks of the values that a query accepts for it.
#[derive(Clone, Debug)]
pub(super) struct Anchor {
    pub(super) key: Name,
    pub(super) marks: SmallVec<Mark, 1>,
}

/// A digest of a label, in one namespace or in any. Marks collide, so what they find is only a candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Mark(u32);

impl Mark {
    /// These bits hold the namespace, with zero for any. Being the low ones, they keep a label's marks together.
    const NAMESPACE: u32 = 0x7ff;

    pub(super) fn new(key: &str, value: &str, namespace: Option<&Name>) -> Self {
        static HASHER: LazyLock<DefaultHashBuilder> = LazyLock::new(DefaultHashBuilder::default);
        let namespace = namespace.map_or(0, |namespace| 1 + HASHER.hash_one(namespace) as u32 % Self::NAMESPACE);
        Self(HASHER.hash_one((key, value)) as u32 & !Self::NAMESPACE | namespace)
    }

    pub(super) fn in_any_namespace(self) -> Self {
        Self(self.0 & !Self::NAMESPACE)
    }

    /// The last of the marks that it stands for, which begin with itself.
    pub(super) fn last(self) -> Self {
        if self == self.in_any_namespace() { Self(self.0 | Self::NAMESPACE) } else { self }
    }
}

/// A pod's labels, and the empty one that all pods share so that queries which require no label have an anchor too.
pub(super) fn labels_of(pod: &Pod) -> impl Iterator<Item = (&str, &str)> {
    pod.labels().map(|(key, value)| (key.as_str(), value.as_str())).chain([("", "")])
}
