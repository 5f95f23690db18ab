use std::sync::Arc;

use core_types::well_known::ZONE_LABEL;
use core_types::{GIB, Node, Pod, PodAffinityTerm, PodShape, Requirement, Resources, Selector};
use scheduling::{Profile, Snapshot};

/// Four cores and 16 GiB.
pub(crate) fn node(name: &str, zone: &str) -> Node {
    let mut node = Node::new(name, Resources::new(4000, 16 * GIB).with_pods(110));
    node.labels.set(ZONE_LABEL, zone);
    node
}

/// Nodes `a1` and `a2` in zone `a`, and `b1` in zone `b`.
pub(crate) fn cluster(profile: Profile) -> Snapshot {
    let mut snapshot = Snapshot::new(profile);
    ["a1", "a2", "b1"].into_iter().for_each(|name| snapshot.set_node(Arc::new(node(name, &name[..1]))));
    snapshot
}

pub(crate) fn shape(app: &str, cpu: i64) -> PodShape {
    PodShape { labels: [("app", app)].into(), ..PodShape::requesting(Resources::new(cpu, cpu * 4 * GIB / 1000)) }
}

pub(crate) fn pod(shape: PodShape) -> Arc<Pod> {
    Arc::new(Pod::pending("pod", shape))
}

pub(crate) fn app(name: &str) -> Selector {
    [Requirement::equals("app", name)].into_iter().collect()
}

pub(crate) fn term(key: &str, name: &str) -> PodAffinityTerm {
    PodAffinityTerm { topology_key: key.into(), selector: app(name), ..PodAffinityTerm::default() }
}

/// The names of the nodes that take `pod`.
pub(crate) fn takers(snapshot: &mut Snapshot, pod: &Pod) -> String {
    let mut names: Vec<_> = snapshot.nodes().map(|info| info.node().name.to_string()).collect();
    names.retain(|name| snapshot.check(pod, name).is_ok());
    names.join(" ")
}
