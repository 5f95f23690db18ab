//! From a workload to the autoscalers that name it.

use std::collections::BTreeSet;

use core_types::{Name, NamespacedName};
use federation_hpa::TargetRef;

/// A kind of workload. The version is left out, as the HPA controller also ignores it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Kind {
    pub(super) group: Name,
    pub(super) name: Name,
}

impl Kind {
    pub(super) fn of(target: &TargetRef) -> Self {
        let group = target.api_version.split_once('/').map_or("", |(group, _)| group);
        Self { group: group.into(), name: target.kind.clone() }
    }
}

/// Goes by the workload's name alone, so callers that care about its kind must check.
#[derive(Default)]
pub(super) struct TargetIndex(BTreeSet<(NamespacedName, Name)>);

impl TargetIndex {
    /// Notes that an autoscaler's target has changed, come or gone.
    pub(super) fn update(&mut self, autoscaler: &NamespacedName, old: Option<&TargetRef>, new: Option<&TargetRef>) {
        if old == new {
            return;
        }
        let entry =
            |target: &TargetRef| (NamespacedName::new(&autoscaler.namespace, &target.name), autoscaler.name.clone());
        if let Some(old) = old {
            self.0.remove(&entry(old));
        }
        self.0.extend(new.map(entry));
    }

    pub(super) fn scaling(&self, workload: NamespacedName) -> impl Iterator<Item = NamespacedName> {
        let entries =
            self.0.range((workload.clone(), Name::default())..).take_while(move |(found, _)| *found == workload);
        entries.map(|(workload, name)| NamespacedName::new(&workload.namespace, name))
    }
}
