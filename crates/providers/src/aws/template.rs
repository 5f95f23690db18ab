//! What a group's new nodes would be like.

use std::sync::Arc;

use core_types::well_known::{INSTANCE_TYPE_LABEL, REGION_LABEL, ZONE_LABEL};
use core_types::{Quantity, Taint, TaintEffect, Template};
use k8s_objects::parse_taint_effect;

use super::autoscaling::Asg;
use super::catalog::{Hardware, Nodegroup};
use crate::declared::{self, ARCH_LABEL, DEFAULT_PODS};

pub(super) const TAG_PREFIX: &str = "k8s.io/cluster-autoscaler/node-template/";
pub(super) const EBS_ZONE_LABEL: &str = "topology.ebs.csi.aws.com/zone";
const SPOT_LABEL: &str = "autoscaler.internal/spot";

/// The tags of one `kind`, such as `label/`, without their prefix.
fn tagged<'t>(
    tags: impl Iterator<Item = (&'t str, &'t str)>,
    kind: &'t str,
) -> impl Iterator<Item = (&'t str, &'t str)> {
    let named = tags.filter_map(move |(key, value)| Some((key.strip_prefix(TAG_PREFIX)?.strip_prefix(kind)?, value)));
    named.filter(|(name, _)| !name.is_empty())
}

fn pairs(map: &std::collections::BTreeMap<String, String>) -> impl Iterator<Item = (&str, &str)> {
    map.iter().map(|(key, value)| (key.as_str(), value.as_str()))
}

/// What the tags of the group, and then of its managed node group, say that its nodes have.
pub(super) fn tagged_resources<'t>(
    group: &'t Asg,
    managed: Option<&'t Nodegroup>,
) -> impl Iterator<Item = (&'t str, Quantity)> {
    let tags = group.tags().chain(managed.into_iter().flat_map(|managed| pairs(&managed.tags)));
    tagged(tags, "resources/").filter_map(|(name, amount)| Some((name, amount.trim().parse().ok()?)))
}

/// Fails unless both CPU and memory are known.
pub(super) fn template(
    group: &Asg,
    hardware: Hardware<'_>,
    managed: Option<&Nodegroup>,
    region: &str,
) -> Result<Arc<Template>, String> {
    let mut capacity = hardware.capacity.with_pods(DEFAULT_PODS);
    for (name, amount) in tagged_resources(group, managed) {
        capacity.set_quantity(name, amount);
    }
    if capacity.cpu <= 0 || capacity.memory <= 0 {
        return Err(hardware.fault.unwrap_or("its instances may have no CPU or memory").into());
    }

    let zone = group.availability_zones.items.first().map(String::as_str);
    let disk_size = managed.and_then(|managed| managed.disk_size).map(|size| size.to_string());
    let facts = [
        (ARCH_LABEL, hardware.arch),
        (INSTANCE_TYPE_LABEL, hardware.instance_type),
        (REGION_LABEL, Some(region)),
        (ZONE_LABEL, zone),
        (EBS_ZONE_LABEL, zone),
        (SPOT_LABEL, (hardware.spot || managed.is_some_and(|it| it.capacity_type == "SPOT")).then_some("true")),
    ];
    let mut labels: Vec<_> = facts.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    labels.extend(group.tags().filter_map(|(key, value)| Some((key.split_once("eks:")?.1, value))));
    labels.extend(tagged(group.tags(), "label/"));

    let taint = |(key, text): (&str, &str)| {
        let (value, effect) = text.split_once(':')?;
        Some(Taint::new(key, value, parse_taint_effect(effect.trim()).ok()?))
    };
    let mut taints: Vec<_> = tagged(group.tags(), "taint/").filter_map(taint).collect();
    if let Some(managed) = managed {
        let facts = [
            ("eks.amazonaws.com/nodegroup", &*managed.nodegroup_name),
            ("eks.amazonaws.com/capacityType", &managed.capacity_type),
            ("amiType", &managed.ami_type),
            ("k8sVersion", &managed.version),
            ("diskSize", disk_size.as_deref().unwrap_or_default()),
        ];
        labels.extend(facts.into_iter().filter(|(_, value)| !value.is_empty()).chain(pairs(&managed.labels)));
        taints.extend(managed.taints.iter().filter_map(|taint| {
            let effect = match &*taint.effect {
                "NO_SCHEDULE" => TaintEffect::NoSchedule,
                "NO_EXECUTE" => TaintEffect::NoExecute,
                "PREFER_NO_SCHEDULE" => TaintEffect::PreferNoSchedule,
                _ => return None,
            };
            Some(Taint::new(&*taint.key, &*taint.value, effect))
        }));
    }
    Ok(declared::template(&group.name, capacity, labels, taints))
}
