//! One decision, phase by phase.

use std::mem;
use std::sync::Arc;

use core_types::{Cloud, ExpanderContext, Name, Pod, Scheduling, Unremovable, UnremovableReason};
use hashbrown::HashSet;
use scheduling::Snapshot;

use crate::cluster::Inventory;
use crate::fleet::{Fleet, NodeState};
use crate::memory::Memory;
use crate::pending::{PodList, Seating};
use crate::scale_down::{self, Exceptions, Ground};
use crate::scale_up::{self, Market, Stall, Tools};
use crate::totals::Totals;
use crate::{
    Abandonment, Action, Cluster, ClusterStatus, Halt, Now, Obstacle, PauseLevel, Plan, Processors, Purpose,
    ScaleDownStatus, ScaleUpStatus, Settings, Unneeded,
};

const GATHERING: &str = "more pods are arriving";

pub(crate) struct Decision<'a> {
    settings: &'a Settings,
    processors: &'a mut Processors,
    memory: &'a mut Memory,
    now: &'a Now,
    /// The pods that it would have added may be what keeps nodes.
    pod_list_failed: bool,
}

impl<'a> Decision<'a> {
    pub(crate) fn new(
        settings: &'a Settings,
        processors: &'a mut Processors,
        memory: &'a mut Memory,
        now: &'a Now,
    ) -> Self {
        Self { settings, processors, memory, now, pod_list_failed: false }
    }

    /// The plan, and the groups as they were before it.
    pub(crate) fn make(mut self, cluster: &mut Cluster, cloud: &Cloud) -> (Plan, Vec<Stall>) {
        let (mut fleet, halt) = self.observe(cluster, cloud);
        let mut status = cluster_status(&fleet, &cluster.inventory, self.settings);
        if halt.is_none() {
            let Memory { registry, removals, outbox, .. } = self.memory;
            registry.clean_up(&mut fleet, |group| removals.undeleted_in(group), self.settings, outbox, self.now);
        }
        let open = |group| Stall::open(group, &mut self.processors.node_group_lists, &mut self.memory.outbox, self.now);
        let stalls: Vec<_> = fleet.groups.iter().map(open).collect();

        let busy = self.memory.removals.busy(&self.memory.outbox);
        let (inventory, mut snapshot) = (&cluster.inventory, cluster.snapshot.fork());
        let (mut scale_up, mut pods) = self.seat_pending_pods(&mut snapshot, inventory, &fleet, &busy);
        let hold = halt.map(|halt| Name::from(halt.to_string())).or(self.memory.gathering.then(|| GATHERING.into()));
        match &hold {
            Some(why) => pods.leave_out(|_| Some(Obstacle::Deferred(why.clone()))),
            None => self.scale_up(&mut snapshot, inventory, (&fleet, stalls.clone()), &mut pods, &mut scale_up),
        }
        scale_up.unhelped = pods.unhelped;
        let mut scale_down = match halt {
            Some(halt) => self.keep_all(&fleet, &halt.to_string()),
            None if !self.settings.scale_down.enabled => self.keep_all(&fleet, "scale-down is disabled"),
            None => self.scale_down(&mut snapshot, inventory, &fleet, &busy),
        };
        drop(snapshot);

        self.memory.advance_removals(cluster, self.settings, self.processors, self.now);
        let Memory { soft_taints, timers, removals, outbox, .. } = self.memory;
        let (busy, budget) = (removals.busy(outbox), self.settings.scale_down.max_soft_taints);
        soft_taints.update(&fleet, (timers, &busy), budget, outbox, self.now);
        scale_down.in_progress = removals.nodes().count();
        for unneeded in &scale_down.unneeded {
            if let Ok(position) = status.groups.binary_search_by(|group| group.id.cmp(&unneeded.group)) {
                status.groups[position].unneeded += 1;
            }
        }
        (Plan { at: self.now.time(), progress: outbox.flush(self.now), halt, status, scale_up, scale_down }, stalls)
    }

    fn observe(&mut self, cluster: &Cluster, cloud: &Cloud) -> (Fleet, Option<Halt>) {
        let (settings, now, pause) = (self.settings, self.now, &cluster.inventory.pause);
        self.processors.chain.answers.clear();
        self.memory.give_up_on_lost_outcomes(settings, now);
        let Memory { registry, promises, steering, removals, outbox, .. } = self.memory;
        let fleet = registry.observe((cluster, cloud), settings, self.processors, outbox, now);
        pause.mistakes(|id| fleet.group(id).is_some()).into_iter().for_each(|warning| outbox.warn(warning));
        removals.release_leftovers(&fleet, now);
        promises.update(&fleet, now);
        if settings.scale_up.steer_pods && pause.all != PauseLevel::Everything {
            steering.steer(&cluster.inventory.pods, promises, outbox, now);
        }
        let halt = match fleet.counts {
            _ if pause.all == PauseLevel::Everything => Some(Halt::Paused),
            counts if !settings.health.scale_up_from_zero && counts.registered() == 0 => Some(Halt::NoNodes),
            counts if !settings.health.scale_up_from_zero && counts.ready == 0 => Some(Halt::NoReadyNodes),
            counts if !settings.health.tolerates(counts.unready, counts.registered()) => Some(Halt::Unhealthy),
            _ => None,
        };
        (fleet, halt)
    }

    /// Adds the upcoming nodes to `snapshot` and seats pending pods. Also returns those that need new nodes.
    fn seat_pending_pods(
        &mut self,
        snapshot: &mut Snapshot,
        Inventory { pods, .. }: &Inventory,
        fleet: &Fleet,
        busy: &HashSet<Name>,
    ) -> (ScaleUpStatus, PodList) {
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
        if let Err(error) = added.and_then(|()| processors.iter_mut().try_for_each(|it| it.filter(&mut list, self.now)))
        {
            self.memory.outbox.processor_failed("PodListProcessor", &error);
            self.pod_list_failed = true;
            let obstacle = Obstacle::Deferred(format!("a PodListProcessor failed: {error}").into());
            list.leave_out(|_| Some(obstacle.clone()));
        }
        status.placed = seating.placed;
        (status, list)
    }

    fn scale_up(
        &mut self,
        snapshot: &mut Snapshot,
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
        let mut market = Market::new(snapshot, stalls, totals, tools, settings);
        pods.unhelped.extend(scale_up::help(mem::take(&mut pods.pods), &mut market, &mut **strategy, outbox));
        if settings.scale_up.enforce_min_size {
            market.reach_minimums();
        }
        market.tools.context.warnings.into_iter().for_each(|warning| outbox.warn(warning));
        status.choices = market.choices;
        for Stall { group, sold, .. } in market.stalls.into_iter().filter(|stall| !stall.sold.is_empty()) {
            let pods: Vec<_> = sold.iter().flat_map(|(_, pods)| pods).map(|pod| pod.key()).collect();
            for (_, pods) in sold.iter().filter(|(_, pods)| !pods.is_empty()) {
                promises.add(&group.id, pods.iter().map(|pod| pod.uid.clone()).collect());
            }
            let purpose = if pods.is_empty() { Purpose::MinimumSize } else { Purpose::PendingPods };
            status.increases.extend(registry.increase(&group.id, sold.len() as u32, (purpose, pods), outbox, self.now));
        }
    }

    /// Stops every removal that can be stopped, and forgets the unneeded nodes.
    fn keep_all(&mut self, fleet: &Fleet, why: &str) -> ScaleDownStatus {
        let Memory { removals, timers, outbox, .. } = self.memory;
        timers.unneeded_since.clear();
        for node in removals.undeleted().map(|doomed| doomed.node.name.clone()).collect::<Vec<_>>() {
            removals.call_off(&node, Abandonment::CalledOff(why.into()), outbox, self.now);
        }
        let why = Name::from(why);
        let stays = |name: &Name| Unremovable::new(name, UnremovableReason::NotUnneededOtherReason).because(&why);
        ScaleDownStatus {
            unremovable: fleet.members.iter().map(|it| stays(&it.node.name)).collect(),
            ..Default::default()
        }
    }

    fn scale_down(
        &mut self,
        snapshot: &mut Snapshot,
        inventory: &Inventory,
        fleet: &Fleet,
        busy: &HashSet<Name>,
    ) -> ScaleDownStatus {
        let (settings, now) = (self.settings, self.now);
        let Memory { removals, timers, cooldowns, outbox, gathering, .. } = self.memory;
        let ground = Ground { fleet, inventory, removals, busy, cooldowns, settings, now };
        let stranded = scale_down::seat_displaced(snapshot, ground);
        let exceptions = Exceptions::default();
        let mut survey = scale_down::survey(&mut snapshot.fork(), ground, &exceptions, timers, self.processors);

        let is_growing = outbox.under_way().any(|action| matches!(action, Action::Increase { .. }));
        let hold = match () {
            () if *gathering => Some(GATHERING),
            () if self.pod_list_failed => Some("a PodListProcessor has failed"),
            () if settings.ignore_waits => None,
            () if is_growing && !settings.scale_down.delays_per_group => Some("nodes are being added"),
            () if !stranded.is_empty() => Some("the pods of another node have lost their room"),
            () => None,
        };
        let batches =
            scale_down::select(&mut survey, (snapshot, ground), timers, &mut self.processors.scale_down_sets, hold);
        let unneeded = survey.removable.iter().map(|it| Unneeded {
            node: it.name().clone(),
            group: it.node.group.spec.id.clone(),
            since: it.since,
        });
        let mut status = ScaleDownStatus {
            in_cooldown: hold.is_some() || cooldowns.of_cluster(now).is_some(),
            unneeded: unneeded.collect(),
            unremovable: survey.unremovable,
            ..ScaleDownStatus::default()
        };
        status.unremovable.sort_by(|a, b| a.node.cmp(&b.node));
        for (nodes, strays) in batches {
            for doomed in &nodes {
                timers.unneeded_since.remove(&doomed.node.name);
                cooldowns.start(
                    &doomed.removal.group,
                    settings.scale_down.delay_after_delete,
                    &settings.scale_down,
                    now,
                );
                status.started.push(doomed.removal.clone());
            }
            removals.start(nodes, strays, settings, outbox, now);
        }
        for (node, pod) in stranded {
            if let Some(setback) =
                self.memory.removals.call_off(&node, Abandonment::NoRoom(pod), &mut self.memory.outbox, now)
            {
                self.memory.note_setback(setback, settings, now);
            }
        }
        status
    }
}

fn cluster_status(fleet: &Fleet, inventory: &Inventory, settings: &Settings) -> ClusterStatus {
    let mut capacity = core_types::Resources::default();
    for member in
        fleet.members.iter().filter(|it| it.state != NodeState::BeingDeleted && !it.node.is_marked_for_deletion())
    {
        capacity.cpu = capacity.cpu.saturating_add(member.node.capacity.cpu);
        capacity.memory = capacity.memory.saturating_add(member.node.capacity.memory);
    }
    ClusterStatus {
        healthy: settings.health.tolerates(fleet.counts.unready, fleet.counts.registered()),
        counts: fleet.counts,
        cores: capacity.cpu / 1000,
        memory: capacity.memory,
        pause: inventory.pause.all,
        groups: fleet.groups.iter().map(|group| group.status.clone()).collect(),
    }
}
