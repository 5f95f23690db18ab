//! What the API server and the cloud do with the autoscaler's calls.

use std::time::Duration;

use core_types::well_known::{CANDIDATE_TAINT, DELETION_TAINT};
use core_types::{Name, NamespacedName, Node, Phase, Pod, Taint, TaintEffect, Timestamp};
use planner::{Action, ActionError, Reply};

use super::World;

impl World<'_> {
    pub(crate) fn execute(&mut self, action: &Action) -> Result<Reply, ActionError> {
        match action {
            Action::Increase { group, count } => self.cloud.increase(group, *count, self.now)?,
            Action::Decrease { group, count } => self.cloud.decrease(group, *count)?,
            Action::Delete { group, machines, force } => self.cloud.delete(group, machines, *force, self.now)?,
            Action::Mark { node, at, cordon } => {
                let cordons = *cordon && self.store.node(node).is_some_and(|node| !node.unschedulable);
                self.cordoned.extend(cordons.then(|| node.clone()));
                self.edit(node, |node| {
                    node.unschedulable |= cordons;
                    set_taint(node, DELETION_TAINT, *at, TaintEffect::NoSchedule);
                })?;
            }
            Action::Unmark { node } => {
                let uncordons = self.cordoned.remove(node);
                self.store.edit_node(node, |node| {
                    node.unschedulable &= !uncordons;
                    node.taints.retain(|taint| taint.key != DELETION_TAINT);
                });
            }
            Action::SoftTaint { node, since } => {
                self.edit(node, |node| set_taint(node, CANDIDATE_TAINT, *since, TaintEffect::PreferNoSchedule))?;
            }
            Action::SoftUntaint { node } => {
                self.store.edit_node(node, |node| node.taints.retain(|taint| taint.key != CANDIDATE_TAINT));
            }
            Action::ReadPods { node } => {
                return Ok(Reply::Pods(self.store.pods_on(node).iter().map(|pod| Pod::clone(pod)).collect()));
            }
            Action::FindNodes { machines } => {
                let found = self.store.nodes().filter(|node| machines.contains(&node.provider_id));
                return Ok(Reply::Nodes(found.map(|node| node.name.clone()).collect()));
            }
            Action::Evict { pod, uid, grace_period } => self.evict(pod, uid, *grace_period)?,
            Action::Nominate { pod, uid, from, to } => {
                let found = self.store.pod(pod, uid).map(|(pod, _)| pod.clone());
                let pod = found.filter(|pod| pod.node.is_none() && pod.nominated_node == *from);
                let pod = pod.ok_or_else(|| ActionError::Refused("the pod has changed".into()))?;
                self.store.edit_pod(&pod, |pod| pod.nominated_node = to.clone());
            }
        }
        self.settle();
        Ok(Reply::Done)
    }

    fn edit(&mut self, node: &Name, edit: impl FnOnce(&mut Node)) -> Result<(), ActionError> {
        self.store
            .edit_node(node, edit)
            .then_some(())
            .ok_or_else(|| ActionError::Refused(format!("node {node} is gone")))
    }

    fn evict(&mut self, name: &NamespacedName, uid: &Name, grace_period: Duration) -> Result<(), ActionError> {
        let Some((pod, _)) = self.store.pod(name, uid).filter(|(pod, _)| pod.deleted.is_none()) else { return Ok(()) };
        let pod = pod.clone();
        match self.budgets_of(&pod).collect::<Vec<_>>()[..] {
            _ if pod.phase == Phase::Pending => {}
            [] => {}
            [budget] if budget.lets_go(pod.ready) => {}
            [budget] => return Err(ActionError::Refused(format!("the budget {} forbids it", budget.object.name))),
            _ => return Err(ActionError::Refused("more than one disruption budget covers it".into())),
        }
        self.tally.evictions += u64::from(!pod.belongs_to_node());
        self.delete_pod(&pod, Some(grace_period));
        Ok(())
    }
}

fn set_taint(node: &mut Node, key: &str, time: Timestamp, effect: TaintEffect) {
    node.taints.retain(|taint| taint.key != key);
    node.taints.push(Taint::new(key, time.seconds().to_string(), effect));
}
