//! Looks for sets of nodes that a cheaper set could replace. The work is bounded, and goes round the cluster in turn.

use std::sync::Arc;
use std::time::Duration;

use core_types::{Name, Pod, PodGroup, Price};
use estimator::Mix;
use hashbrown::HashSet;
use itertools::Itertools;
use price_expander::is_spot;
use scale_down_processors::{BudgetLedger, DrainabilityRules};
use scheduling::{Placer, Snapshot};

use super::attempt::Planned;
use super::dead_ends::{DeadEnds, Premises};
use super::outlets::{Least, Outlets, Purchase, Tier};
use super::rehearsal::scheduler_finds_room;
use super::{Standing, Standings};
use crate::fleet::NodeState;
use crate::pending::{in_placing_order, place_all};
use crate::scale_down::{Eligible, Floors, Ground, Survey, Timers, leavers, vacate};
use crate::scale_up::{Offer, Stall};
use crate::totals::Totals;
use crate::{Interruption, Replacement};

/// How many nodes one search makes sets of.
pub(super) const POOL: usize = 48;
const SET_SIZES: [usize; 6] = [1, 2, 3, 4, 6, 10];
/// How many of the sets are worked out in full.
const FULL_TRIALS: usize = 12;

/// A replacement that saves enough.
pub(crate) struct Move {
    pub(crate) replacement: Replacement,
    /// The old nodes, each with the time for which it must have been a candidate.
    pub(super) sources: Vec<(Name, Duration)>,
    /// The nodes to buy, by group.
    pub(super) new_nodes: Vec<Planned>,
    /// The empty nodes that serve in place of new ones, by name.
    pub(super) reused: Vec<Planned>,
    /// The uid of each pod that fits a node which is there already, and that node.
    pub(super) rooms: Vec<(Name, Name)>,
}

impl Move {
    /// Keeps an empty node that was to go for each that it would buy in the same group, as a crash may leave some.
    pub(crate) fn reuse_empty_nodes(&mut self, survey: &mut Survey<'_>, timers: &mut Timers) {
        self.new_nodes.retain(|(group, pods)| {
            let node = survey.keep_empty(group, timers);
            node.map(|node| self.reused.push((node, pods.clone()))).is_none()
        });
    }

    /// How many nodes to buy of each group.
    pub(crate) fn purchases(&self) -> impl Iterator<Item = (&Name, u32)> {
        let groups = self.new_nodes.iter().map(|(group, _)| group).sorted();
        groups.dedup_with_count().map(|(count, group)| (group, count as u32))
    }
}

pub(crate) struct Search<'s, 'a> {
    /// Without the unneeded nodes.
    pub(crate) snapshot: &'s mut Snapshot,
    pub(crate) ground: Ground<'a>,
    pub(crate) survey: &'s Survey<'a>,
    pub(crate) rules: &'s DrainabilityRules,
    pub(crate) floors: Floors<'a>,
    pub(crate) stalls: &'s [Stall],
    /// Of each group.
    pub(crate) tiers: Vec<Tier>,
    pub(crate) totals: Totals<'s>,
    /// Of the cluster.
    pub(crate) revision: u64,
    pub(crate) interruption: &'s Interruption,
}

/// A pod is waiting, which matters more.
pub(super) struct Interrupted;

/// A node that may be drained and has a price.
#[derive(Clone, Copy)]
struct Source<'s, 'a> {
    node: &'s Eligible<'a>,
    price: Price,
    tier: Tier,
    is_spot: bool,
    /// What it costs beyond the least that its pods could, for each eviction.
    waste: f64,
    standing: Standing,
}

/// A set of nodes emptied, with as many of its pods as fit put on the nodes that stay.
struct Clearance {
    evicted: Vec<Arc<Pod>>,
    rooms: Vec<(Name, Name)>,
    homeless: Vec<PodGroup>,
}

fn price_of(set: &[Source<'_, '_>]) -> Price {
    set.iter().map(|source| source.price).sum()
}

fn names(set: &[Source<'_, '_>]) -> Vec<Name> {
    set.iter().map(Source::name).sorted().cloned().collect()
}

impl Source<'_, '_> {
    fn name(&self) -> &Name {
        &self.node.member.node.name
    }
}

impl<'s, 'a> Search<'s, 'a> {
    /// The moves found, the one that saves most for each eviction first. Also returns the new standings.
    pub(super) fn run(
        mut self,
        standings: &Standings,
        dead_ends: &mut DeadEnds,
    ) -> Result<(Vec<Move>, Standings), Interrupted> {
        self.may_go_on()?;
        let mut ledger = self.ground.ledger();
        for removable in &self.survey.removable {
            self.floors.take(&removable.node);
            removable.drain.pods_to_move.iter().for_each(|pod| ledger.charge(pod));
        }
        let mut outlets = [false, true].map(|spot| self.outlets(spot));
        let sources = self.sources(&ledger, &outlets[1].least, standings);
        dead_ends.suppose(self.premises(&sources));
        let unchosen =
            |source: &Source<'_, '_>| (source.name().clone(), Standing { candidate_since: None, ..source.standing });
        let mut standings: Standings = sources.iter().map(unchosen).collect();

        let consolidation = &self.ground.settings.consolidation;
        let outlet_of = |set: &[Source<'_, '_>]| usize::from(consolidation.to_spot || set.iter().all(|it| it.is_spot));
        let (pool, mut promising) = (pool(sources), Vec::new());
        for (names, set) in sets(&pool) {
            self.may_go_on()?;
            if !dead_ends.contains(&names) {
                match self.promise(&set, &ledger, &mut outlets[outlet_of(&set)]) {
                    Some(promise) => promising.push((promise, set)),
                    None => dead_ends.add(names),
                }
            }
        }
        // Candidates are tried again, or their time would never be up. Then come those not tried for longest.
        let turn = |set: &[Source<'_, '_>]| {
            let is_candidate = set.iter().all(|source| source.standing.candidate_since.is_some());
            (!is_candidate).then(|| set.iter().map(|source| source.standing.tried_at).min())
        };
        promising.sort_by(|(a, first), (b, second)| turn(first).cmp(&turn(second)).then(b.total_cmp(a)));
        let postponed = promising.split_off(FULL_TRIALS.min(promising.len()));
        let (mut moves, now) = (Vec::new(), self.ground.now.time());
        for (_, set) in &promising {
            self.may_go_on()?;
            let Some(found) = self.work_out(set, &ledger, &mut outlets[outlet_of(set)]) else {
                dead_ends.add(names(set));
                continue;
            };
            for source in set {
                let since = source.standing.candidate_since.or(Some(now));
                standings.entry(source.name().clone()).or_default().candidate_since = since;
            }
            moves.push(found);
        }
        // Nodes that promise nothing have had their turn too, or they would keep all others out of the pool.
        let waiting: HashSet<&Name> = postponed.iter().flat_map(|(_, set)| set).map(Source::name).collect();
        let hopeless = pool.iter().filter(|source| !waiting.contains(source.name()));
        for source in promising.iter().flat_map(|(_, set)| set).chain(hopeless) {
            standings.entry(source.name().clone()).or_default().tried_at = now;
        }
        let gain = |found: &Move| found.replacement.saving() / found.replacement.evictions.max(1) as f64;
        moves.sort_by(|a, b| gain(b).total_cmp(&gain(a)));
        Ok((moves, standings))
    }

    fn may_go_on(&self) -> Result<(), Interrupted> {
        if self.interruption.is_raised() { Err(Interrupted) } else { Ok(()) }
    }

    /// What the group at `position` can be relied on to sell.
    fn offer(&self, position: usize) -> Option<Offer<'s>> {
        let (stall, group) = (&self.stalls[position], &self.ground.fleet.groups[position]);
        let is_dependable = group.failed_at.is_none() && !group.spec.options.zero_or_max;
        let room = stall.room(&self.totals).ok().filter(|_| is_dependable && stall.group.price.is_some())?;
        Some(Offer { group: &stall.group, template: stall.template.as_ref()?, room })
    }

    fn outlets(&self, spot_too: bool) -> Outlets {
        let fleet = self.ground.fleet;
        let is_barred: Vec<bool> = fleet.groups.iter().map(|group| !spot_too && group.is_spot()).collect();
        let open = (0..self.stalls.len()).filter(|position| !is_barred[*position]);
        let offers = open.filter_map(|position| Some((self.tiers[position], self.offer(position)?))).collect();
        let forbidden = (fleet.members.iter())
            .filter(|it| !spot_too && (it.group.is_some_and(|group| is_barred[group]) || is_spot(&it.node)))
            .map(|member| member.node.name.clone());
        Outlets::new(offers, &self.totals, (self.snapshot, &self.survey.destinations), forbidden.collect())
    }

    fn premises(&self, sources: &[Source<'_, '_>]) -> Premises {
        let group = |(position, stall): (usize, &Stall)| {
            (stall.group.clone(), self.offer(position).map(|offer| offer.template.clone()))
        };
        Premises {
            revision: self.revision,
            sources: names(sources),
            destinations: self.survey.destinations.clone(),
            groups: self.stalls.iter().enumerate().map(group).collect(),
        }
    }

    fn sources(&self, ledger: &BudgetLedger<'_>, least: &Least, standings: &Standings) -> Vec<Source<'s, 'a>> {
        let spot_groups: Vec<bool> = self.ground.fleet.groups.iter().map(|group| group.is_spot()).collect();
        let source = |node: &'s Eligible<'a>| {
            let (name, spec, group) = (&node.member.node.name, &node.group.spec, node.member.group?);
            let price = spec.price.filter(|_| node.member.state == NodeState::Ready && !spec.options.zero_or_max)?;
            self.floors.allow(node).ok()?;
            let drain = self.ground.drain(self.rules, ledger, self.snapshot, name).ok()?;
            let waste = (price.hourly() - least.share(&drain.pods_to_move).min(price.hourly()))
                / drain.pods_to_move.len().max(1) as f64;
            let (tier, is_spot) = (self.tiers[group], spot_groups[group] || is_spot(&node.member.node));
            let standing = standings.get(name).copied().unwrap_or_default();
            drain.on_completion_pods.is_empty().then_some(Source { node, price, tier, is_spot, waste, standing })
        };
        self.survey.in_use.iter().filter_map(source).collect()
    }

    /// Empties `set` in `snapshot`, unless a minimum or a budget forbids it.
    fn clear(
        (ground, rules, floors): (Ground<'a>, &DrainabilityRules, &Floors<'a>),
        snapshot: &mut Snapshot,
        set: &[Source<'_, 'a>],
        ledger: &BudgetLedger<'_>,
    ) -> Option<Clearance> {
        let (mut ledger, mut floors, mut evicted, mut moving) =
            (ledger.clone(), floors.clone(), Vec::new(), Vec::new());
        for source in set {
            floors.allow(source.node).ok()?;
            floors.take(source.node);
            let drain = ground.drain(rules, &ledger, snapshot, source.name()).ok()?;
            drain.pods_to_move.iter().for_each(|pod| ledger.charge(pod));
            let leaving = leavers(snapshot, source.name(), &drain);
            vacate(snapshot, &source.node.member.node, &leaving);
            moving.extend(leaving);
            evicted.extend(drain.pods_to_move);
            // Closed to pods, but still a domain until it is deleted.
            snapshot.set_node(Arc::new(core_types::Node { unschedulable: true, ..(*source.node.member.node).clone() }));
        }
        Some(Clearance { evicted, rooms: Vec::new(), homeless: in_placing_order(moving) })
    }

    /// The most that replacing `set` could save for each eviction, if that could be enough.
    fn promise(&mut self, set: &[Source<'_, 'a>], ledger: &BudgetLedger<'_>, outlets: &mut Outlets) -> Option<f64> {
        let mut fork = self.snapshot.fork();
        let mut clearance = Self::clear((self.ground, self.rules, &self.floors), &mut fork, set, ledger)?;
        clearance.rehouse(&mut fork, &mut outlets.placer);
        let saving = price_of(set).hourly() - outlets.least.purchase(&clearance.homeless);
        is_enough(saving, set, self.ground).then(|| saving / clearance.evicted.len().max(1) as f64)
    }

    fn work_out(&mut self, set: &[Source<'_, 'a>], ledger: &BudgetLedger<'_>, outlets: &mut Outlets) -> Option<Move> {
        let mut fork = self.snapshot.fork();
        let mut clearance = Self::clear((self.ground, self.rules, &self.floors), &mut fork, set, ledger)?;
        let (moving, price) = (clearance.homeless.clone(), price_of(set));
        let mut rehoused = fork.fork();
        clearance.rehouse(&mut rehoused, &mut outlets.placer);
        let mut purchase = Purchase::nothing();
        if !clearance.homeless.is_empty() {
            let pays = |mix: &Mix| {
                mix.unplaced.is_empty()
                    && is_enough(price.hourly() - mix.price.unwrap_or_default().hourly(), set, self.ground)
            };
            // Pods never leave a group for one that the operator likes less.
            let lowest = set.iter().filter_map(|source| source.tier).max();
            // Allowing for the scheduler takes far longer, and never makes a mix cheaper.
            let (shelf, _) = outlets.tightest(&mut rehoused, &clearance.homeless, lowest).filter(|(_, it)| pays(it))?;
            purchase = Purchase::of(shelf, &Some(shelf.mix(&mut rehoused, &clearance.homeless, false)).filter(pays)?);
        }
        drop(rehoused);
        let Purchase { basket: with, runner_up, templates, nodes: new_nodes } = purchase;
        if !scheduler_finds_room(&mut fork, &templates, &moving, &outlets.forbidden) {
            return None;
        }
        let (nodes, evictions) = (set.iter().map(|source| source.name().clone()).collect(), clearance.evicted.len());
        Some(Move {
            replacement: Replacement { nodes, price, with, runner_up, evictions },
            sources: set.iter().map(|it| (it.name().clone(), it.node.group.spec.options.unneeded_time)).collect(),
            new_nodes,
            reused: Vec::new(),
            rooms: clearance.rooms,
        })
    }
}

impl Clearance {
    fn rehouse(&mut self, snapshot: &mut Snapshot, placer: &mut Placer) {
        let mut groups: Vec<_> = self.homeless.drain(..).map(Some).collect();
        place_all(snapshot, placer, &mut groups, |pod, node| self.rooms.push((pod.uid.clone(), node)));
        self.homeless.extend(groups.into_iter().flatten());
    }
}

fn is_enough(saving: f64, set: &[Source<'_, '_>], ground: Ground<'_>) -> bool {
    // The margin keeps rounding from passing a move that saves nothing, or failing one that saves just enough.
    saving > 1e-9 && saving + 1e-9 >= price_of(set).hourly() * ground.settings.consolidation.min_savings
}

/// The nodes whose turn it is, the most wasteful first.
fn pool<'s, 'a>(mut sources: Vec<Source<'s, 'a>>) -> Vec<Source<'s, 'a>> {
    let turn = |source: &Source<'_, '_>| source.standing.candidate_since.is_none().then_some(source.standing.tried_at);
    sources.sort_by(|a, b| turn(a).cmp(&turn(b)).then(b.waste.total_cmp(&a.waste)));
    sources.truncate(POOL);
    sources.sort_by(|a, b| b.waste.total_cmp(&a.waste).then(a.name().cmp(b.name())));
    sources
}

/// The sets worth a look, each with its names: runs of the most wasteful nodes, and runs within each group.
fn sets<'s, 'a>(pool: &[Source<'s, 'a>]) -> Vec<(Vec<Name>, Vec<Source<'s, 'a>>)> {
    let mut by_group = pool.to_vec();
    by_group.sort_by_key(|source| source.node.member.group);
    let runs = by_group.chunk_by(|a, b| a.node.member.group == b.node.member.group).chain([pool]);
    let sets = runs.flat_map(|run| SET_SIZES.into_iter().flat_map(|size| run.chunks(size)));
    sets.map(|set| (names(set), set.to_vec())).unique_by(|(names, _)| names.clone()).collect()
}
