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
        inventory @ Inventory { pods, .. }: &Inventory,
        fleet: &Fleet,
        busy: &HashSet<Name>,
    ) -> (ScaleUpStatus, Seating, PodList) {
        let mut seating = Seating::prepare(snapshot, fleet, &self.memory.promises, busy, &self.settings.nodes);
        let (mut status, mut list) = (ScaleUpStatus::default(), PodList::default());
        for pod in pods.unbound() {
            match &pod.nominated_node {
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
        if !list.pods.is_empty() {
            if self.memory.removals.is_freeing_a_node(inventory, self.now) {
                let obstacle = Obstacle::Deferred("a node that was being removed is about to take pods again".into());
                list.leave_out(|_| Some(obstacle.clone()));
            }
            if let Some(group) = self.memory.registry.awaits_reading(self.settings, self.now) {
                let obstacle = Obstacle::Deferred(format!("group {group} has yet to be read").into());
                list.leave_out(|_| Some(obstacle.clone()));
            }
            if let Some(restart) = self.memory.promises.lost_at(fleet, self.now) {
                let obstacle = Obstacle::Deferred("nodes bought before the restart are still coming".into());
                list.leave_out(|pod| (pod.created < restart).then(|| obstacle.clone()));
            }
            let early = self.memory.promises.being_scheduled(self.now);
            let obstacle =
                Obstacle::Deferred("the scheduler is still filling the nodes that were bought for it".into());
            list.leave_out(|pod| early.contains(&pod.uid).then(|| obstacle.clone()));
        }
        if let Err(error) = added.and_then(|()| processors.iter_mut().try_for_each(|it| it.filter(&mut list, self.now)))
        {
            self.memory.outbox.processor_failed("PodListProcessor", &error);
            self.pod_list_failed = true;
            let obstacle = Obstacle::Deferred(format!("a PodListProcessor failed: {error}").into());
            list.leave_out(|_| Some(obstacle.clone()));
        }
        (status, seating, list)
    }

    pub(super) fn scale_up(
        &mut self,
        (snapshot, seating): (&mut Snapshot, &mut Seating),
        inventory: &Inventory,
        (fleet, stalls): (&Fleet, Vec<Stall>),
        pods: &mut PodList,
        status: &mut ScaleUpStatus,
    ) {
        let (settings, Memory { registry, promises, outbox, .. }) = (self.settings, &mut *self.memory);
        if pods.pods.is_empty() && !settings.scale_up.enforce_min_size {
            return;
        }
        let Processors { custom_resources, estimator, chain, node_group_sets, strategy, clock, .. } = self.processors;
        let nodes = snapshot.nodes().map(|info| &**info.node());
        let totals = Totals::of(nodes, &settings.limits, &**custom_resources, &fleet.gpu_label);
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
        let mut market = Market::new((snapshot, seating), stalls, totals, tools, settings);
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
            for (_, pods) in sold.iter().filter(|(_, pods)| !pods.is_empty()) {
                promises.add(&group.id, pods.iter().map(|pod| pod.uid.clone()).collect());
            }
            let purpose = if pods.is_empty() { Purpose::MinimumSize } else { Purpose::PendingPods };
            status.increases.extend(registry.increase(&group.id, sold.len() as u32, (purpose, pods), outbox, self.now));
        }
    }
}
