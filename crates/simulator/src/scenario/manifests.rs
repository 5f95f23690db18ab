//! Kubernetes manifests, as the workloads and budgets that a simulation runs.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::sync::Arc;

use core_types::{DaemonSet, Name, NamespacedName, Object, Pod};
use inspect::Manifest;
use itertools::Itertools;
use k8s_objects::{Decoder, ObjectMeta};
use serde::Deserialize;

use super::file::Replicas;
use super::{Amount, Scenario};
use crate::world::{Behaviour, Budget, Rule, Workload};

type Mistake = Box<dyn Error>;

/// The fields that only the simulated controllers read, of whichever kind has them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Particulars {
    metadata: ObjectMeta,
    spec: Spec,
    value: i32,
    preemption_policy: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    strategy: Option<Strategy>,
    pod_management_policy: Option<String>,
    completions: Option<u32>,
    min_available: Option<Amount>,
    max_unavailable: Option<Amount>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Strategy {
    r#type: Option<String>,
    rolling_update: Option<RollingUpdate>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: Option<Amount>,
    max_unavailable: Option<Amount>,
}

fn particulars(manifest: Manifest<'_>) -> Result<Particulars, serde_json::Error> {
    // Going through a value keeps positions within this JSON, which mean nothing to the user, out of errors.
    Particulars::deserialize(&serde_json::from_slice::<serde_json::Value>(manifest.json)?)
}

/// The budget, if that is what `manifest` is.
pub(super) fn budget(manifest: Manifest<'_>, decoder: &Decoder) -> Result<Option<Budget>, Mistake> {
    if manifest.kind != "PodDisruptionBudget" {
        return Ok(None);
    }
    let Some(Object::DisruptionBudget(object)) = manifest.object(decoder)? else { return Ok(None) };
    let Spec { min_available, max_unavailable, .. } = particulars(manifest)?.spec;
    let rule = match (min_available, max_unavailable) {
        (Some(_), Some(_)) => return Err("minAvailable and maxUnavailable cannot both be set".into()),
        (Some(amount), None) => Rule::MinAvailable(amount),
        // With neither, the controller expects no pods and so allows no disruption.
        (None, amount) => Rule::MaxUnavailable(amount.unwrap_or(Amount::Count(0))),
    };
    Ok(Some(Budget::new(object, rule)))
}

pub(super) struct Manifests<'a> {
    scenario: &'a mut Scenario,
    decoder: &'a Decoder,
    namespace: &'a str,
    /// Each class's priority, and whether it never preempts.
    priority_classes: BTreeMap<Name, (i32, bool)>,
    skipped_kinds: BTreeSet<String>,
}

impl<'a> Manifests<'a> {
    pub(super) fn new(scenario: &'a mut Scenario, decoder: &'a Decoder, namespace: &'a str) -> Self {
        Self { scenario, decoder, namespace, priority_classes: BTreeMap::new(), skipped_kinds: BTreeSet::new() }
    }

    pub(super) fn add(&mut self, manifest: Manifest<'_>) -> Result<(), Mistake> {
        if let Some(workload) = manifest.workload()? {
            self.add_workload(workload, particulars(manifest)?.spec)?;
        } else if let Some(budget) = budget(manifest, self.decoder)? {
            self.scenario.budgets.retain(|known| known.object.name != budget.object.name);
            self.scenario.budgets.push(budget);
        } else if manifest.kind == "PriorityClass" {
            let Particulars { metadata, value, preemption_policy, .. } = particulars(manifest)?;
            self.priority_classes.insert(metadata.name, (value, preemption_policy.as_deref() == Some("Never")));
        } else {
            match manifest.object(self.decoder)? {
                Some(Object::Node(_)) => return Err("nodes come from `groups` or a `dump`".into()),
                Some(Object::ConfigMap(map)) if map.name.namespace != self.namespace => {}
                Some(object) => self.scenario.objects.push(object),
                None => drop(self.skipped_kinds.insert(manifest.kind.into())),
            }
        }
        Ok(())
    }

    fn add_workload(&mut self, workload: k8s_objects::Workload, spec: Spec) -> Result<(), Mistake> {
        let name = workload.name.clone();
        if name.name.is_empty() {
            return Err("it has no metadata.name".into());
        }
        let Replicas(replicas) = workload.replicas.unwrap_or(0).try_into()?;
        let mut template = workload.pod(&name.name);
        if let Some(owner) = &mut template.owner {
            let owner = Arc::make_mut(owner);
            owner.uid = format!("{}/{name}", owner.kind).into();
        }
        let kind = |pod: &Pod| pod.owner.as_ref().map(|owner| owner.kind.clone());
        if self.scenario.workloads.iter().any(|known| known.name == name && kind(&known.template) == kind(&template)) {
            return Err(format!("{name} exists already").into());
        }
        let behaviour = match (workload.kind.as_str(), spec.strategy) {
            ("Pod", _) => {
                self.scenario.pods.push((self.scenario.workloads.len(), template.clone()));
                Behaviour::Bare
            }
            ("DaemonSet", _) => Behaviour::Daemon(daemon_set(&name, &template, workload.only_node)),
            ("StatefulSet", _) => Behaviour::Stateful {
                ordered: spec.pod_management_policy.as_deref() != Some("Parallel"),
                known: BTreeMap::new(),
            },
            ("Job", _) => Behaviour::job(spec.completions.unwrap_or(replicas)),
            (_, Some(Strategy { r#type: Some(kind), .. })) if kind == "Recreate" => {
                Behaviour::rolling(Some(Amount::Count(0)), Some(Amount::Percent(100)))
            }
            (_, Some(Strategy { rolling_update: Some(update), .. })) => {
                Behaviour::rolling(update.max_surge, update.max_unavailable)
            }
            _ => Behaviour::rolling(None, None),
        };
        self.scenario.workloads.push(Workload::new(name, behaviour, template, replicas));
        Ok(())
    }

    /// Gives pods the priorities of their classes, as admission would.
    pub(super) fn finish(self) {
        let admit = |pod: &mut Pod| {
            if let (None, Some((priority, never_preempts))) =
                (pod.shape.priority, self.priority_classes.get(&pod.shape.priority_class))
            {
                let shape = Arc::make_mut(&mut pod.shape);
                (shape.priority, shape.never_preempts) = (Some(*priority), *never_preempts);
            }
        };
        self.scenario.workloads.iter_mut().for_each(|workload| admit(&mut workload.template));
        self.scenario.pods.iter_mut().for_each(|(_, pod)| admit(pod));
        if !self.skipped_kinds.is_empty() {
            let kinds = self.skipped_kinds.iter().join(", ");
            self.scenario.assumptions.push(format!("Manifests of these kinds play no part: {kinds}."));
        }
    }
}

/// The DaemonSet whose pods are like `pod`.
pub(super) fn daemon_set(name: &NamespacedName, pod: &Pod, only_node: Option<Name>) -> DaemonSet {
    let uid = pod.owner.as_ref().map(|owner| owner.uid.clone()).unwrap_or_default();
    DaemonSet { name: name.clone(), uid, only_node, shape: pod.shape.clone() }
}
