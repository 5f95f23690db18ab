//! Node groups for a cluster whose provider is not asked.

mod file;
mod infer;

use std::sync::Arc;

use core_types::{Cloud, Instance, Node, NodeGroup};
pub use file::{GroupSpec, read_groups, resolve_groups};
pub use infer::{InferredGroups, infer_groups};

/// The maximum of a group that has none. No cluster comes near it, and sums of it do not overflow.
pub const UNBOUNDED: u32 = 100_000;

/// Adds `group` to `cloud`, with exactly these nodes as its machines.
fn enrol(cloud: &mut Cloud, mut group: NodeGroup, nodes: &[&Arc<Node>]) {
    group.target = nodes.len().try_into().unwrap_or(u32::MAX);
    let ids = nodes.iter().map(|node| &node.provider_id).filter(|id| !id.is_empty());
    group.instances = ids.map(Instance::running).collect();
    cloud.claimed_nodes.extend(nodes.iter().map(|node| (node.name.clone(), group.id.clone())));
    cloud.groups.push(group);
}
