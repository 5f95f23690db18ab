use std::sync::Arc;

use core_types::well_known::ZONE_LABEL;
use core_types::{GIB, Node, Pod, PodAffinityTerm, PodGroup, PodShape, Requirement, Resources, Selector, Template};

pub(crate) fn node(name: &str, cores: i64, zone: &str) -> Node {
    let mut node = Node::new(name, Resources::new(cores * 1000, cores * 4 * GIB).with_pods(110));
    node.labels.set(ZONE_LABEL, zone);
    node
}

pub(crate) fn template(cores: i64, zone: &str) -> Template {
    node("template", cores, zone).into()
}

pub(crate) fn shape(app: &str, cpu: i64) -> PodShape {
    PodShape { labels: [("app", app)].into(), ..PodShape::requesting(Resources::new(cpu, GIB / 8)) }
}

pub(crate) fn app(name: &str) -> Selector {
    [Requirement::equals("app", name)].into_iter().collect()
}

pub(crate) fn term(key: &str, name: &str) -> PodAffinityTerm {
    PodAffinityTerm { topology_key: key.into(), selector: app(name), ..PodAffinityTerm::default() }
}

/// So many replicas of each shape.
pub(crate) fn replicas(workloads: impl IntoIterator<Item = (PodShape, usize)>) -> Vec<PodGroup> {
    PodGroup::gather(workloads.into_iter().enumerate().flat_map(|(index, (shape, count))| {
        let (owner, shape) = (format!("w{index}"), Arc::new(shape));
        (0..count)
            .map(move |i| Arc::new(Pod::pending(format!("{owner}-{i}"), shape.clone()).owned_by("ReplicaSet", &owner)))
    }))
}

pub(crate) fn pod_count(groups: &[PodGroup]) -> usize {
    groups.iter().map(|group| group.len()).sum()
}
