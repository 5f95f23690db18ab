//! What users declare about a group in its tags or annotations: its options, and what its new nodes are like.

use std::sync::Arc;

use core_types::{GroupOptions, Node, Pod, PodShape, Resources, Taint, Template, parse_bool, parse_duration};

/// Pod slots, where nothing says otherwise: the kubelet's default.
pub(crate) const DEFAULT_PODS: i64 = 110;
pub(crate) const ARCH_LABEL: &str = "kubernetes.io/arch";
pub(crate) const OS_LABEL: &str = "kubernetes.io/os";

/// The defaults, overridden by the entries whose keys start with `prefix`. A value that makes no sense is ignored.
pub(crate) fn options<'a>(
    entries: impl Iterator<Item = (&'a str, &'a str)>,
    prefix: &str,
    defaults: &GroupOptions,
) -> GroupOptions {
    fn set<T>(option: &mut T, value: Option<T>) {
        if let Some(value) = value {
            *option = value;
        }
    }
    let mut options = defaults.clone();
    for (key, value) in entries.filter_map(|(key, value)| Some((key.strip_prefix(prefix)?, value.trim()))) {
        let share = value.parse().ok().filter(|share: &f64| share.is_finite() && *share >= 0.0);
        let time = parse_duration(value).ok();
        let switch = parse_bool(value);
        match key {
            "scaledownutilizationthreshold" => set(&mut options.utilization_threshold, share),
            "scaledowngpuutilizationthreshold" => set(&mut options.gpu_utilization_threshold, share),
            "scaledownunneededtime" => set(&mut options.unneeded_time, time),
            "scaledownunreadytime" => set(&mut options.unready_time, time),
            "maxnodeprovisiontime" => set(&mut options.max_provision_time, time),
            "maxnodestartuptime" => set(&mut options.max_startup_time, time),
            "ignoredaemonsetsutilization" => set(&mut options.ignore_daemon_sets_utilization, switch),
            _ => {}
        }
    }
    options
}

/// A new node of the group `name`, with kube-proxy on it. Of labels with one key, or taints with one key and effect,
/// the last wins.
pub(crate) fn template(
    name: &str,
    capacity: Resources,
    labels: Vec<(&str, &str)>,
    taints: Vec<Taint>,
) -> Arc<Template> {
    let mut node = Node::new(format!("template-{name}"), capacity);
    let generic = node.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain([(OS_LABEL, "linux")]);
    node.labels = generic.chain(labels).collect();
    for taint in taints {
        node.taints.retain(|earlier| (&earlier.key, earlier.effect) != (&taint.key, taint.effect));
        node.taints.push(taint);
    }
    let shape =
        PodShape { namespace: "kube-system".into(), mirror: true, ..PodShape::requesting(Resources::new(100, 0)) };
    let kube_proxy = Pod::pending(format!("kube-proxy-{name}"), shape).running_on(&node.name);
    Arc::new(Template { node, pods: vec![Arc::new(kube_proxy)] })
}
