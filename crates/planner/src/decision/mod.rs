//! One decision, phase by phase.

mod grow;
mod shrink;

use core_types::Cloud;

use crate::cluster::Inventory;
use crate::fleet::{Fleet, NodeState};
use crate::memory::Memory;
use crate::scale_up::Stall;
use crate::{Cluster, ClusterStatus, Halt, Now, PauseLevel, Plan, Processors, Settings};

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
        let mut fleet = self.observe(cluster, cloud);
        let before_acting = self.settings.dry_run.then(|| self.memory.clone());
        let status = cluster_status(&fleet, &cluster.inventory, self.settings);
        let mut plan = Plan { at: self.now.date(), halt: halt(&status, self.settings), status, ..Plan::default() };
        self.tidy(&mut fleet, cluster, plan.halt);
        let open = |group| Stall::open(group, &mut self.processors.node_group_lists, &mut self.memory.outbox, self.now);
        let stalls: Vec<_> = fleet.groups.iter().map(open).collect();
        self.resize(cluster, &fleet, &stalls, &mut plan);
        self.conclude(cluster, &fleet, &mut plan);
        if let Some(before) = before_acting {
            plan.progress.steps.clear();
            self.memory.take_back(before);
        }
        (plan, stalls)
    }

    fn observe(&mut self, cluster: &Cluster, cloud: &Cloud) -> Fleet {
        self.processors.chain.answers.clear();
        self.memory.give_up_on_lost_outcomes(self.settings, self.now);
        let Memory { registry, promises, outbox, .. } = self.memory;
        let fleet = registry.observe((cluster, cloud), self.settings, self.processors, outbox, self.now);
        cluster
            .inventory
            .pause
            .mistakes(|id| fleet.group(id).is_some())
            .into_iter()
            .for_each(|warning| outbox.warn(warning));
        promises.update(&fleet, self.now);
        fleet
    }

    /// Sees to what earlier decisions and predecessors have left.
    fn tidy(&mut self, fleet: &mut Fleet, cluster: &Cluster, halt: Option<Halt>) {
        let Memory { registry, promises, steering, removals, outbox, .. } = self.memory;
        removals.release_leftovers(fleet, self.now);
        if halt.is_some() {
            return;
        }
        registry.clean_up(fleet, |group| removals.undeleted_in(group), self.settings, outbox, self.now);
        if self.settings.scale_up.steer_pods {
            steering.steer(cluster, promises, outbox, self.now);
        }
    }

    /// Scales up and then down in one what-if, so that room which pending pods need is not removed.
    fn resize(&mut self, cluster: &mut Cluster, fleet: &Fleet, stalls: &[Stall], plan: &mut Plan) {
        let busy = self.memory.removals.busy(&self.memory.outbox);
        let (inventory, mut snapshot) = (&cluster.inventory, cluster.snapshot.fork());
        let (status, mut seating, mut pods) = self.seat_pending_pods(&mut snapshot, inventory, fleet, &busy);
        plan.scale_up = status;
        let standstill = plan.halt.map(|halt| halt.to_string()).or(self.memory.gathering.then(|| GATHERING.into()));
        self.defer(&mut pods, standstill.as_deref(), inventory, fleet);
        if standstill.is_none() {
            self.scale_up((&mut snapshot, &mut seating), inventory, (fleet, stalls), &mut pods, &mut plan.scale_up);
        }
        (plan.scale_up.placed, plan.scale_up.unhelped) = (seating.placed, pods.unhelped);
        plan.scale_down = match plan.halt {
            Some(halt) => self.keep_all(fleet, &halt.to_string()),
            None if !self.settings.scale_down.enabled => self.keep_all(fleet, "scale-down is disabled"),
            None => {
                let (status, chosen) =
                    self.scale_down(&mut snapshot, (inventory, cluster.revision), (fleet, stalls), &busy);
                plan.scale_up.increases.extend(chosen.into_iter().flat_map(|chosen| self.replace(chosen)));
                status
            }
        };
    }

    fn conclude(&mut self, cluster: &Cluster, fleet: &Fleet, plan: &mut Plan) {
        self.memory.advance_removals(cluster, self.settings, self.processors, self.now);
        let Memory { soft_taints, timers, removals, consolidation, outbox, .. } = self.memory;
        let (busy, budget) = (removals.busy(outbox), self.settings.scale_down.max_soft_taints);
        soft_taints.update(fleet, (timers, &busy), budget, outbox, self.now);
        plan.scale_down.in_progress = removals.nodes().count();
        plan.scale_down.replacement = consolidation.replacement().cloned();
        for position in plan.scale_down.unneeded.iter().filter_map(|unneeded| fleet.position_of(&unneeded.group)) {
            plan.status.groups[position].unneeded += 1;
        }
        plan.progress = outbox.flush(self.now);
    }
}

fn halt(ClusterStatus { pause, counts, healthy, .. }: &ClusterStatus, settings: &Settings) -> Option<Halt> {
    match settings.health.scale_up_from_zero {
        _ if *pause == PauseLevel::Everything => Some(Halt::Paused),
        false if counts.registered() == 0 => Some(Halt::NoNodes),
        false if counts.ready == 0 => Some(Halt::NoReadyNodes),
        _ => (!healthy).then_some(Halt::Unhealthy),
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
