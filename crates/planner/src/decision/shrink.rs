//! The phases that remove and replace nodes.

use core_types::{Name, Unremovable, UnremovableReason};
use hashbrown::HashSet;
use scheduling::Snapshot;

use super::{Decision, GATHERING};
use crate::cluster::Inventory;
use crate::consolidation::{Move, Search};
use crate::fleet::Fleet;
use crate::memory::Memory;
use crate::scale_down::{self, Floors, Ground};
use crate::scale_up::Stall;
use crate::totals::Totals;
use crate::{Abandonment, Action, Increase, Purpose, ScaleDownStatus, Unneeded};

impl Decision<'_> {
    /// Stops every removal that can be stopped, and forgets the unneeded nodes.
    pub(super) fn keep_all(&mut self, fleet: &Fleet, why: &str) -> ScaleDownStatus {
        let Memory { removals, timers, consolidation, outbox, .. } = self.memory;
        consolidation.give_up(why.into(), timers, outbox, self.now);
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

    /// Starts the removals that are due. Also returns a replacement to start, if one is.
    pub(super) fn scale_down(
        &mut self,
        snapshot: &mut Snapshot,
        (inventory, revision): (&Inventory, u64),
        (fleet, stalls): (&Fleet, &[Stall]),
        busy: &HashSet<Name>,
    ) -> (ScaleDownStatus, Option<Move>) {
        let (settings, now) = (self.settings, self.now);
        let Memory { removals, timers, cooldowns, consolidation, outbox, gathering, .. } = self.memory;
        let ground = Ground { fleet, inventory, removals, busy, cooldowns, settings, now };
        let stranded = scale_down::seat_displaced(snapshot, ground);
        let is_growing = outbox.under_way().any(|action| matches!(action, Action::Increase { .. }));
        let hold = match () {
            () if *gathering => Some(GATHERING),
            () if self.pod_list_failed => Some("a PodListProcessor has failed"),
            () if settings.ignore_waits => None,
            () if is_growing && !settings.scale_down.delays_per_group => Some("nodes are being added"),
            () if !stranded.is_empty() => Some("the pods of another node have lost their room"),
            () => None,
        };
        let exceptions = consolidation.follow(ground, timers, outbox);
        let mut shrunk = snapshot.fork();
        let mut survey = scale_down::survey(&mut shrunk, ground, &exceptions, timers, self.processors);
        consolidation.review(&mut survey, timers, outbox, now);

        // A search can take a moment, which no pod may be waiting on.
        let is_calm = hold.is_none() && !is_growing && fleet.groups.iter().all(|group| group.status.upcoming == 0);
        let mut chosen = None;
        if settings.consolidation.enabled && is_calm && removals.is_idle() && consolidation.is_due(now) {
            let priority = &mut self.processors.priority;
            let tier = |stall: &Stall| priority.as_mut()?.of(&stall.group.id, &inventory.config_maps);
            let tiers = stalls.iter().map(tier).collect();
            let nodes = fleet.members.iter().map(|member| &*member.node);
            let totals = Totals::of(nodes, &settings.limits, &*self.processors.custom_resources, &fleet.gpu_label)
                .with(fleet.stragglers());
            let (rules, floors) = (&self.processors.drainability, Floors::new(ground, self.processors));
            let search = Search {
                snapshot: &mut shrunk,
                ground,
                survey: &survey,
                rules,
                floors,
                stalls,
                tiers,
                totals,
                revision,
                interruption: &self.processors.interruption,
            };
            let may_drain = settings.scale_down.max_drain_parallelism > 0 && settings.allows_drains(now);
            chosen = consolidation.search(search, may_drain && cooldowns.of_cluster(now).is_none());
        }
        drop(shrunk);
        if let Some(chosen) = &mut chosen {
            chosen.reuse_empty_nodes(&mut survey, timers);
        }

        let batches =
            scale_down::select(&mut survey, (snapshot, ground), timers, &mut self.processors.scale_down_sets, hold);
        let unneeded = survey.removable.iter().map(|it| Unneeded {
            node: it.name().clone(),
            group: it.node.group.spec.id.clone(),
            since: now.date_of(it.since),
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
        timers.strandings.watch(removals, &inventory.pods, now);
        for (node, pod) in stranded {
            if let Some(setback) =
                self.memory.removals.call_off(&node, Abandonment::NoRoom(pod), &mut self.memory.outbox, now)
            {
                self.memory.note_setback(setback, settings, now);
            }
        }
        (status, chosen)
    }

    /// Asks for the new nodes of a replacement.
    pub(super) fn replace(&mut self, chosen: Move) -> Vec<Increase> {
        let Memory { registry, consolidation, outbox, .. } = self.memory;
        let purchase = |(group, count): (&Name, u32)| {
            registry.increase(group, count, (Purpose::Replacement, Vec::new()), outbox, self.now).map(|(_, it)| it)
        };
        let increases = chosen.purchases().filter_map(purchase).collect();
        consolidation.begin(chosen, outbox, self.now);
        increases
    }
}
