//! kube-scheduler's queue and preemption, around the filters and scores of the `scheduling` crate.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use core_types::{Name, Pod, Scheduling};

use super::World;

fn priority(pod: &Pod) -> i32 {
    pod.shape.priority.unwrap_or(0)
}

impl World<'_> {
    pub(super) fn schedule(&mut self) {
        // Where one replica has found no node, its twins will not. Any binding leads to another pass.
        let mut hopeless = HashSet::new();
        for pod in self.store.waiting().cloned().collect::<Vec<_>>() {
            let has_twins = pod.claims.is_empty() && pod.only_node.is_none();
            let shape = has_twins.then(|| Arc::as_ptr(&pod.shape));
            let node = if shape.is_some_and(|shape| hopeless.contains(&shape)) {
                None
            } else {
                self.scheduler.choose(&mut self.store.snapshot, &pod).or_else(|| self.preempt_for(&pod))
            };
            match node {
                Some(node) => self.bind_pod(&pod, node),
                None => {
                    hopeless.extend(shape);
                    self.turn_away(&pod);
                }
            }
        }
    }

    /// Marks the pod unschedulable, and clears its nomination unless that node may yet become ready.
    fn turn_away(&mut self, pod: &Pod) {
        let is_starting =
            |name: &Name| self.store.node(name).is_some_and(|it| !it.is_ready() && !self.down.contains(name));
        let nominated = pod.nominated_node.clone().filter(is_starting);
        if pod.scheduling != Scheduling::Unschedulable || pod.nominated_node != nominated {
            self.store
                .edit_pod(pod, |pod| (pod.scheduling, pod.nominated_node) = (Scheduling::Unschedulable, nominated));
        }
    }

    /// Makes room where the least important pods suffer. They go at once, and their budgets are not asked.
    fn preempt_for(&mut self, pod: &Pod) -> Option<Name> {
        if pod.shape.never_preempts || self.workloads.iter().all(|it| priority(&it.template) >= priority(pod)) {
            return None;
        }
        let nodes: Vec<Name> = self.store.nodes().map(|node| node.name.clone()).collect();
        let options = nodes.into_iter().filter_map(|node| Some((self.victims(pod, &node)?, node)));
        let (victims, node) =
            options.min_by_key(|(victims, _)| (victims.first().map(|pod| priority(pod)), victims.len()))?;
        victims.iter().for_each(|victim| self.store.remove_pod(victim));
        Some(node)
    }

    /// The pods that must leave `node` for `pod` to fit, the most important first.
    fn victims(&mut self, pod: &Pod, node: &Name) -> Option<Vec<Arc<Pod>>> {
        let is_lesser = |other: &&Arc<Pod>| priority(other) < priority(pod) && !other.belongs_to_node();
        let mut lesser: Vec<_> = self.store.pods_on(node).iter().filter(is_lesser).cloned().collect();
        if lesser.is_empty() || self.down.contains(node) {
            return None;
        }
        let mut what_if = self.store.snapshot.fork();
        lesser.iter().for_each(|other| what_if.remove_pod(other, node));
        what_if.check(pod, node).ok()?;
        lesser.sort_by_key(|other| Reverse(priority(other)));
        lesser.retain(|other| {
            what_if.add_pod(other.clone(), node);
            let is_in_the_way = what_if.check(pod, node).is_err();
            if is_in_the_way {
                what_if.remove_pod(other, node);
            }
            is_in_the_way
        });
        Some(lesser)
    }
}
