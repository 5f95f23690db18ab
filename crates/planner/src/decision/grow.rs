//! The phases that find pending pods room.

use std::mem;
use std::sync::Arc;

use core_types::{ExpanderContext, Name, Pod, Scheduling};
use hashbrown::HashSet;
use scheduling::Snapshot;

use super::Decision;
use crate::cluster::Inventory;
use crate::fleet::Fleet;
use crate::memory::Memory;
use crate::pending::{PodList, Seating};
use crate::scale_up::{self, Market, Stall, Tools};
use crate::totals::Totals;
use crate::{Obstacle, Processors, Purpose, ScaleUpStatus};

impl Decision<'_> {
    /// Adds the upcoming nodes to `snapshot` and seats pending pods. Also returns those that need new nodes.
    pub(super) fn seat_pending_pods(
        &mut self,
        snapshot: &mut Snapshot,
        Inventory { pods, .. }: &Inventory,
        fleet: &Fleet,
        busy: &HashSet<Name>,
    ) -> (ScaleUpStatus, Seating, PodList) {
        let mut seating = Seating::prepare(snapshot, fleet, &self.memory.promises, busy, &self.settings.nodes);
        let (mut status, mut list) = (ScaleUpStatus::default(), PodList::default());
        for pod in pods.unbound() {
            match &pod.nominated_node {
                Some(_) if self.memory.steering.has_nominated(pod) => list.pods.push(pod.clone()),
                Some(node) if self.settings.scale_up.steer_pods && is_hopeless(snapshot, pod, node) => {
                    list.pods.push(pod.clone());
                }
                Some(node) if pods.occupies(pod) => seating.seat(snapshot, pod, node),
                _ if pods.is_pending(pod) => list.pods.push(pod.clone()),
                _ => {}
            }
        }
        status.unschedulable = list.pods.iter().filter(|pod| pod.scheduling == Scheduling::Unschedulable).count();
        status.unprocessed = list.pods.len() - status.unschedulable;
        let expendable = Obstacle::Ignored("its priority is below --expendable-pods-priority-cutoff".into());
        list.leave_out(|pod| match &pod.shape.unsupported {
            _ if pods.is_expendable(&pod.shape) => Some(expendable.clone()),
            why => why.clone().map(Obstacle::Unsupported),
        });

        let processors = &mut self.processors.pod_lists;
        let extra: Result<Vec<Vec<Pod>>, _> = processors.iter_mut().map(|it| it.extra_pods(self.now)).collect();
        let added = extra.map(|extra| list.pods.extend(extra.into_iter().flatten().map(Arc::new)));
        list.pods = seating.seat_all(snapshot, mem::take(&mut list.pods));
        if let Err(error) = added.and_then(|()| processors.iter_mut().try_for_each(|it| it.filter(&mut list, self.now)))
        {
            self.memory.outbox.processor_failed("PodListProcessor", &error);
            self.pod_list_failed = true;
            list.defer(format!("a PodListProcessor failed: {error}"), |_| true);
        }
        (status, seating, list)
    }

    /// Holds back the pods that a node bought now might not be needed for. With a `standstill`, that is all of them.
    pub(super) fn defer(&self, list: &mut PodList, standstill: Option<&str>, inventory: &Inventory, fleet: &Fleet) {
        let Memory { removals, registry, promises, .. } = &*self.memory;
        if let Some(why) = standstill {
            list.defer(why, |_| true);
        }
        // Each wait that is asked about sets a timer.
        if list.pods.is_empty() {
            return;
        }
        if removals.is_freeing_a_node(inventory, self.now) {
            list.defer("a node that was being removed is about to take pods again", |_| true);
        }
        if let Some(group) = registry.awaits_reading(self.settings, self.now) {
            list.defer(format!("group {group} has yet to be read"), |_| true);
        }
        if let Some(restart) = promises.lost_at(fleet, self.now).map(|time| self.now.date_of(time)) {
            list.defer("nodes bought before the restart are still coming", |pod| pod.created < restart);
        }
        let early = promises.being_scheduled(self.now);
        list.defer("the scheduler is still filling the nodes that were bought for it", |pod| early.contains(&pod.uid));
    }

    pub(super) fn scale_up(
        &mut self,
        (snapshot, seating): (&mut Snapshot, &mut Seating),
        inventory: &Inventory,
        (fleet, stalls): (&Fleet, &[Stall]),
        pods: &mut PodList,
        status: &mut ScaleUpStatus,
    ) {
        let (settings, Memory { registry, promises, timers, outbox, .. }) = (self.settings, &mut *self.memory);
        if pods.pods.is_empty() && !settings.scale_up.enforce_min_size {
            return;
        }
        let Processors { custom_resources, estimator, chain, node_group_sets, strategy, clock, .. } = self.processors;
        let nodes = snapshot.nodes().map(|info| &**info.node());
        let totals =
            Totals::of(nodes, &settings.limits, &**custom_resources, &fleet.gpu_label).with(fleet.stragglers());
        let context = ExpanderContext {
            cluster_size: fleet.members.len(),
            gpu_label: fleet.gpu_label.clone(),
            config_maps: inventory.config_maps.clone(),
            seed: settings.seed ^ self.now.time().nanos().unsigned_abs(),
            warnings: Vec::new(),
        };
        let (estimator, sets, provider_labels) =
            (&mut **estimator, &**node_group_sets, &fleet.balancing_ignored_labels);
        let tools = Tools { estimator, chain, sets, provider_labels, context, clock };
        let mut market = Market::new((snapshot, seating), stalls.to_vec(), totals, tools, settings);
        pods.unhelped.extend(scale_up::help(mem::take(&mut pods.pods), &mut market, &mut **strategy, outbox));
        if settings.scale_up.enforce_min_size {
            market.reach_minimums();
        }
        market.tools.context.warnings.into_iter().for_each(|warning| outbox.warn(warning));
        status.choices = market.choices;
        let sold = market.stalls.iter().flat_map(|stall| &stall.sold);
        promises.withdraw(&sold.flat_map(|(_, pods)| pods).map(|pod| &pod.uid).collect());
        for Stall { group, sold, .. } in market.stalls.into_iter().filter(|stall| !stall.sold.is_empty()) {
            let pods: Vec<_> = sold.iter().flat_map(|(_, pods)| pods).map(|pod| pod.key()).collect();
            let purpose = if pods.is_empty() { Purpose::MinimumSize } else { Purpose::PendingPods };
            let asked = registry.increase(&group.id, sold.len() as u32, (purpose, pods), outbox, self.now);
            let Some((step, increase)) = asked else { continue };
            for (_, pods) in sold.iter().filter(|(_, pods)| !pods.is_empty()) {
                promises.add(&group.id, pods.iter().map(|pod| pod.uid.clone()).collect(), step);
            }
            timers.strandings.note_purchase(&increase, &inventory.pods, self.now);
            status.increases.push(increase);
        }
    }
}

/// Whether a nomination is like one that a predecessor has left: the pod does not fit, and none is making way for it.
fn is_hopeless(snapshot: &mut Snapshot, pod: &Pod, node: &Name) -> bool {
    snapshot.node(node).is_none_or(|info| !info.has_terminating_pods()) && snapshot.check(pod, node).is_err()
}
