//! What a group's new nodes would be like.

use std::sync::Arc;

use core_types::well_known::{BETA_LABELS, INSTANCE_TYPE_LABEL, REGION_LABEL};
use core_types::{Name, Node, Quantity, Resources, Taint, Template};
use k8s_objects::parse_taint_effect;

use super::infrastructure::Description;
use super::objects::Scalable;
use crate::declared::{self, ARCH_LABEL, DEFAULT_PODS, OS_LABEL};

pub(super) const CAPACITY_PREFIX: &str = "capacity.cluster-autoscaler.kubernetes.io/";

/// Absent unless both CPU and memory are known. `sample` is one of the group's nodes.
pub(super) fn template(
    scalable: &Scalable,
    infrastructure: Option<&Description>,
    sample: Option<&Node>,
    default_arch: &str,
) -> Result<Option<Arc<Template>>, String> {
    let capacity = capacity(scalable, infrastructure)?;
    if capacity.cpu <= 0 || capacity.memory <= 0 {
        return Ok(None);
    }
    let mut labels = vec![(ARCH_LABEL, default_arch)];
    if let Some(Description { node_info, .. }) = infrastructure {
        let stated = [(ARCH_LABEL, &*node_info.architecture), (OS_LABEL, &*node_info.operating_system)];
        labels.extend(stated.into_iter().filter(|(_, value)| !value.is_empty()));
    }
    let machine = &scalable.spec.template;
    let on_machines = machine.metadata.labels.iter().chain(machine.spec.metadata.labels.iter());
    labels.extend(on_machines.filter(|(key, _)| reaches_node(key)).map(|(key, value)| (key.as_str(), value.as_str())));
    labels.extend(list(scalable, "labels").filter_map(|label| label.split_once('=')));
    let shared =
        [ARCH_LABEL, OS_LABEL, INSTANCE_TYPE_LABEL, REGION_LABEL].into_iter().chain(BETA_LABELS.map(|(_, old)| old));
    labels.extend(shared.filter_map(|key| Some((key, sample?.labels.get(key)?.as_str()))));

    let in_spec = machine.spec.taints.iter().map(|taint| (&*taint.key, &*taint.value, &*taint.effect));
    let annotated = list(scalable, "taints").filter_map(|text| {
        let (pair, effect) = text.split_once(':')?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Some((key, value, effect))
    });
    let taints = in_spec.chain(annotated).filter(|(key, ..)| !key.is_empty());
    let taints =
        taints.filter_map(|(key, value, effect)| Some(Taint::new(key, value, parse_taint_effect(effect).ok()?)));
    Ok(Some(declared::template(&scalable.metadata.name, capacity, labels, taints.collect())))
}

fn annotation<'s>(scalable: &'s Scalable, name: &str) -> Option<&'s str> {
    let value = scalable.metadata.annotations.get(&format!("{CAPACITY_PREFIX}{name}"));
    value.map(|value| value.trim()).filter(|value| !value.is_empty())
}

fn list<'s>(scalable: &'s Scalable, name: &str) -> impl Iterator<Item = &'s str> + use<'s> {
    annotation(scalable, name).unwrap_or_default().split(',').map(str::trim)
}

fn capacity(scalable: &Scalable, infrastructure: Option<&Description>) -> Result<Resources, String> {
    let stated = infrastructure.iter().flat_map(|description| &description.capacity);
    let mut capacity = stated.map(|(name, amount)| (name, *amount)).collect::<Resources>().with_pods(DEFAULT_PODS);
    let fixed = [("cpu", "cpu"), ("memory", "memory"), ("ephemeral-disk", "ephemeral-storage"), ("maxPods", "pods")];
    for (name, resource) in fixed.into_iter().chain(annotation(scalable, "gpu-type").map(|gpu| ("gpu-count", gpu))) {
        let amount = annotation(scalable, name).map(str::parse::<Quantity>).transpose();
        let amount = amount.map_err(|error| format!("in its annotation {CAPACITY_PREFIX}{name}, {error}"))?;
        if let Some(amount) = amount.filter(|amount| amount.nanos() > 0) {
            capacity.set_quantity(resource, amount);
        }
    }
    Ok(capacity)
}

/// Whether Cluster API copies this label from a Machine to its Node.
fn reaches_node(key: &Name) -> bool {
    let domain = key.split('/').next().unwrap_or_default();
    let is_within = |parent| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    domain == "node-role.kubernetes.io"
        || is_within("node-restriction.kubernetes.io")
        || is_within("node.cluster.x-k8s.io")
}
