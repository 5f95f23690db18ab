//! A second opinion on finished plans, for tests and simulations.
//!
//! It is slow and obvious on purpose: it recounts everything from the objects themselves, and calls none of the
//! planner's filters, rules or ledgers. It knows the built-in rules only, so a custom processor that loosens one of
//! them gives findings.

mod finding;
mod fit;
mod growth;
mod protection;
mod removals;

use core_types::{Cloud, Name, Node, NodeGroup};
pub use finding::{Finding, Limit};
pub use protection::protection;

use crate::{Cluster, GroupStatus, Plan, Settings};

/// Everything that is wrong with `plan`, which was decided from this cluster, cloud and settings.
pub fn check(plan: &Plan, cluster: &Cluster, cloud: &Cloud, settings: &Settings) -> Vec<Finding> {
    let case = Case { plan, cluster, cloud, settings };
    let mut findings = Vec::new();
    growth::check(case, &mut findings);
    removals::check(case, &mut findings);
    fit::check(case, &mut findings);
    findings
}

#[derive(Clone, Copy)]
struct Case<'a> {
    plan: &'a Plan,
    cluster: &'a Cluster,
    cloud: &'a Cloud,
    settings: &'a Settings,
}

impl<'a> Case<'a> {
    /// A readable group, and its status, whose target counts calls that the cloud's reading may not show yet.
    fn group(self, id: &Name) -> Option<(&'a NodeGroup, &'a GroupStatus)> {
        let group = self.cloud.groups.iter().find(|group| group.id == *id && group.error.is_none())?;
        Some((group, self.plan.status.groups.iter().find(|status| status.id == *id)?))
    }

    fn is_member(self, node: &Node, group: &NodeGroup) -> bool {
        self.cloud.claimed_nodes.get(&node.name) == Some(&group.id)
            || group.instances.iter().any(|instance| instance.id == node.provider_id)
    }

    fn nodes(self) -> impl Iterator<Item = &'a Node> {
        self.cluster.nodes().map(|node| &**node)
    }

    fn is_removed(self, node: &Node) -> bool {
        self.plan.scale_down.started.iter().any(|removal| removal.node == node.name)
    }
}
