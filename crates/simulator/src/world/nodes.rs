//! A node's life, and the pods that come and go with it.

use std::sync::Arc;
use std::time::Duration;

use core_types::{DaemonSet, Name, Node, NodeConditions, Pod, Taint, TaintEffect};

use super::{Behaviour, Event, World};
use crate::cloud::NODE_START_TIME;

const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE_TAINT: &str = "node.kubernetes.io/unreachable";
/// How long pods stay on a node that does not answer, by Kubernetes' default toleration.
const TOLERATED_ABSENCE: Duration = Duration::from_mins(5);

impl World<'_> {
    /// Takes in a node that was there before the simulation. One that is not ready stays so.
    pub(super) fn adopt_node(&mut self, node: Node) {
        if !node.conditions.ready {
            self.down.insert(node.name.clone());
            self.agenda.add(self.now + TOLERATED_ABSENCE, Event::NodeGivenUp(node.name.clone()));
        }
        self.store.set_node(node);
    }

    pub(super) fn register_node(&mut self, mut node: Node) {
        node.created = self.now;
        node.conditions = NodeConditions { changed: self.now, ..NodeConditions::default() };
        node.taints.push(Taint::new(NOT_READY_TAINT, "", TaintEffect::NoSchedule));
        let name = node.name.clone();
        self.store.set_node(node);
        self.run_static_pods(&name);
        self.agenda.add(self.now + NODE_START_TIME, Event::NodeReady(name));
    }

    fn run_static_pods(&mut self, node: &Name) {
        let pool = self.cloud.pools.iter().find(|pool| pool.state(node).is_some());
        let Some(template) = pool.and_then(|pool| pool.group.template.clone()) else { return };
        for (position, pod) in template.pods.iter().enumerate() {
            let name = Name::from(format!("static-{position}-{node}"));
            let pod = Pod { uid: name.clone(), name, created: self.now, ..Pod::clone(pod) };
            self.store.add_pod(pod.running_on(node), self.workloads.len() - 1);
        }
    }

    pub(super) fn finish_starting(&mut self, node: &Name) {
        if !self.down.contains(node) {
            self.set_readiness(node, true);
        }
    }

    fn set_readiness(&mut self, node: &Name, ready: bool) {
        let changed = self.now;
        self.store.edit_node(node, |node| {
            node.conditions = NodeConditions { ready, changed, ..node.conditions };
            node.taints.retain(|taint| taint.key != NOT_READY_TAINT && taint.key != UNREACHABLE_TAINT);
            if !ready {
                let effects = [TaintEffect::NoSchedule, TaintEffect::NoExecute];
                node.taints.extend(effects.map(|effect| Taint::new(UNREACHABLE_TAINT, "", effect)));
            }
        });
    }

    /// Whether the node was up until now.
    pub(super) fn fail_node(&mut self, node: &Name) -> bool {
        if self.store.node(node).is_none() || !self.down.insert(node.clone()) {
            return false;
        }
        self.set_readiness(node, false);
        for pod in self.store.pods_on(node).to_vec() {
            self.store.edit_pod(&pod, |pod| pod.ready = false);
        }
        self.agenda.add(self.now + TOLERATED_ABSENCE, Event::NodeGivenUp(node.clone()));
        true
    }

    pub(super) fn give_up_node(&mut self, name: &Name) {
        let is_long_gone = |node: &Node| self.now >= node.conditions.changed + TOLERATED_ABSENCE;
        if self.down.contains(name) && self.store.node(name).is_some_and(is_long_gone) {
            for pod in self.store.pods_on(name).to_vec().iter().filter(|pod| !pod.belongs_to_node()) {
                self.delete_pod(pod, None);
            }
        }
    }

    pub(super) fn recover_node(&mut self, node: &Name) {
        if self.down.remove(node) {
            self.set_readiness(node, true);
            for pod in self.store.pods_on(node).to_vec() {
                if pod.deleted.is_some() { self.reap_pod(&pod) } else { self.start_pod(&pod) }
            }
        }
    }

    pub(super) fn remove_node(&mut self, node: &Name) {
        let destined = self.store.waiting().filter(|pod| pod.shape.daemon_set && pod.only_node.as_ref() == Some(node));
        let pods: Vec<Arc<Pod>> = self.store.pods_on(node).iter().chain(destined).cloned().collect();
        pods.iter().for_each(|pod| self.store.remove_pod(pod));
        self.store.remove_node(node);
        self.down.remove(node);
        self.cordoned.remove(node);
    }

    pub(crate) fn daemon_sets(&self) -> impl Iterator<Item = &DaemonSet> {
        self.workloads.iter().filter_map(|workload| match &workload.behaviour {
            Behaviour::Daemon(set) => Some(set),
            _ => None,
        })
    }

    pub(super) fn run_daemon_sets(&mut self, name: &Name) {
        let Some(node) = self.store.node(name).filter(|node| node.is_ready()) else { return };
        let mut missing = Vec::new();
        for (position, workload) in self.workloads.iter().enumerate() {
            let Behaviour::Daemon(set) = &workload.behaviour else { continue };
            let mut present =
                self.store.pods_on(name).iter().chain(self.store.waiting().take_while(|pod| pod.shape.daemon_set));
            let is_its_pod = |pod: &Arc<Pod>| {
                pod.owner == workload.template.owner && pod.node.as_ref().or(pod.only_node.as_ref()) == Some(name)
            };
            if set.should_run_on(node) && !present.any(is_its_pod) {
                missing.push((Pod { only_node: Some(name.clone()), ..workload.template.clone() }, position));
            }
        }
        missing.into_iter().for_each(|(pod, position)| self.create_pod(pod, position));
    }
}
