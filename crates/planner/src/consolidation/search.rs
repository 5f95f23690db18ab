//! Looks for sets of nodes that a cheaper set could replace. The work is bounded, and goes round the cluster in turn.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use core_types::{Name, Pod, PodGroup, Price, Resources};
use itertools::Itertools;
use price_expander::is_spot;
use scale_down_processors::{BudgetLedger, DrainabilityRules};
use scheduling::{Placer, Snapshot};

use super::Standing;
use super::attempt::Planned;
use super::rehearsal::scheduler_finds_room;
use crate::fleet::NodeState;
use crate::pending::{in_placing_order, place_all};
use crate::scale_down::{Eligible, Floors, Ground, Survey, leavers, vacate};
use crate::scale_up::{Offer, Shelf, Stall};
use crate::totals::Totals;
use crate::{Basket, Replacement};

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
    /// By group.
    pub(super) new_nodes: Vec<Planned>,
    /// The uid of each pod that fits a node which is there already, and that node.
    pub(super) rooms: Vec<(Name, Name)>,
}

pub(crate) struct Search<'s, 'a> {
    /// Without the unneeded nodes.
    pub(crate) snapshot: &'s mut Snapshot,
    pub(crate) ground: Ground<'a>,
    pub(crate) survey: &'s Survey<'a>,
    pub(crate) rules: &'s DrainabilityRules,
    pub(crate) floors: Floors<'a>,
    pub(crate) stalls: &'s [Stall],
    pub(crate) totals: Totals<'s>,
}

/// A node that may be drained and has a price.
#[derive(Clone, Copy)]
struct Source<'s, 'a> {
    node: &'s Eligible<'a>,
    price: Price,
    /// What it costs beyond the least that its pods could, for each eviction.
    waste: f64,
    standing: Standing,
}

/// Where pods may go: anywhere, or only to nodes that are not spot.
struct Outlets {
    shelf: Shelf,
    placer: Placer,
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

impl Source<'_, '_> {
    fn name(&self) -> &Name {
        &self.node.member.node.name
    }

    fn is_spot(&self) -> bool {
        is_spot(&self.node.member.node) || self.node.group.is_spot()
    }
}

impl<'s, 'a> Search<'s, 'a> {
    /// The moves found, the one that saves most for each eviction first. Brings `standings` up to date.
    pub(super) fn run(mut self, standings: &mut BTreeMap<Name, Standing>) -> Vec<Move> {
        let mut ledger = self.ground.ledger();
        for removable in &self.survey.removable {
            self.floors.take(&removable.node);
            removable.drain.pods_to_move.iter().for_each(|pod| ledger.charge(pod));
        }
        let mut outlets = [false, true].map(|spot| self.outlets(spot));
        let sources = self.sources(&ledger, &outlets[1].shelf, standings);
        let unchosen =
            |source: &Source<'_, '_>| (source.name().clone(), Standing { candidate_since: None, ..source.standing });
        *standings = sources.iter().map(unchosen).collect();

        let consolidation = &self.ground.settings.consolidation;
        let outlet_of = |set: &[Source<'_, '_>]| usize::from(consolidation.to_spot || set.iter().all(Source::is_spot));
        let mut promising = Vec::new();
        for set in sets(sources) {
            promising.extend(self.promise(&set, &ledger, &mut outlets[outlet_of(&set)]).map(|promise| (promise, set)));
        }
        // Candidates are tried again, or their time would never be up. Then come those not tried for longest.
        let turn = |set: &[Source<'_, '_>]| {
            let is_candidate = set.iter().all(|source| source.standing.candidate_since.is_some());
            (!is_candidate).then(|| set.iter().map(|source| source.standing.tried_at).min())
        };
        promising.sort_by(|(a, first), (b, second)| turn(first).cmp(&turn(second)).then(b.total_cmp(a)));
        let (mut moves, now) = (Vec::new(), self.ground.now.time());
        for (position, (_, set)) in promising.iter().enumerate().take(FULL_TRIALS) {
            let found = self.work_out(set, &ledger, &mut outlets[outlet_of(set)], position);
            for source in set {
                let standing = standings.entry(source.name().clone()).or_default();
                standing.tried_at = now;
                if found.is_some() {
                    standing.candidate_since = source.standing.candidate_since.or(Some(now));
                }
            }
            moves.extend(found);
        }
        let gain = |found: &Move| found.replacement.saving() / found.replacement.evictions.max(1) as f64;
        moves.sort_by(|a, b| gain(b).total_cmp(&gain(a)));
        moves
    }

    fn outlets(&self, spot_too: bool) -> Outlets {
        let fleet = self.ground.fleet;
        let offer = |(stall, group): (&'s Stall, &crate::fleet::Group)| {
            let is_dependable = group.failed_at.is_none() && !group.spec.options.zero_or_max;
            let room = stall.room(&self.totals).ok().filter(|_| is_dependable && (spot_too || !group.is_spot()))?;
            stall.group.price.and(Some(Offer { group: &stall.group, template: stall.template.as_ref()?, room }))
        };
        let is_steady = |name: &Name| {
            fleet
                .member(name)
                .is_some_and(|it| !is_spot(&it.node) && fleet.group_of(it).is_none_or(|group| !group.is_spot()))
        };
        let destinations = self.survey.destinations.iter().filter(|name| spot_too || is_steady(name));
        Outlets {
            shelf: Shelf::new(self.stalls.iter().zip(&fleet.groups).filter_map(offer), &self.totals),
            placer: Placer::new(self.snapshot, destinations.cloned()),
        }
    }

    fn sources(
        &self,
        ledger: &BudgetLedger<'_>,
        shelf: &Shelf,
        standings: &BTreeMap<Name, Standing>,
    ) -> Vec<Source<'s, 'a>> {
        let least = Least::new(shelf);
        let source = |node: &'s Eligible<'a>| {
            let (name, spec) = (&node.member.node.name, &node.group.spec);
            let price = spec.price.filter(|_| node.member.state == NodeState::Ready && !spec.options.zero_or_max)?;
            self.floors.allow(node).ok()?;
            let drain = self.ground.drain(self.rules, ledger, self.snapshot, name).ok()?;
            let waste = (price.hourly() - least.share(&drain.pods_to_move).min(price.hourly()))
                / drain.pods_to_move.len().max(1) as f64;
            let standing = standings.get(name).copied().unwrap_or_default();
            drain.on_completion_pods.is_empty().then_some(Source { node, price, waste, standing })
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
        let saving = price_of(set).hourly() - Least::new(&outlets.shelf).purchase(&clearance.homeless);
        is_enough(saving, set, self.ground).then(|| saving / clearance.evicted.len().max(1) as f64)
    }

    fn work_out(
        &mut self,
        set: &[Source<'_, 'a>],
        ledger: &BudgetLedger<'_>,
        outlets: &mut Outlets,
        seed: usize,
    ) -> Option<Move> {
        let mut fork = self.snapshot.fork();
        let mut clearance = Self::clear((self.ground, self.rules, &self.floors), &mut fork, set, ledger)?;
        let moving = clearance.homeless.clone();
        let mix = {
            let mut rehoused = fork.fork();
            clearance.rehouse(&mut rehoused, &mut outlets.placer);
            outlets.shelf.mix(&mut rehoused, &clearance.homeless, false)
        };
        let cost = if mix.purchases.is_empty() { Price::default() } else { mix.price? };
        if !mix.unplaced.is_empty() || !is_enough(price_of(set).hourly() - cost.hourly(), set, self.ground) {
            return None;
        }
        let templates =
            mix.purchases.iter().flat_map(|it| it.nodes.iter().map(|_| &*outlets.shelf.offers[it.offer].template));
        if !scheduler_finds_room(&mut fork, templates, &moving, seed as u64) {
            return None;
        }
        let uids = |pods: &[PodGroup]| pods.iter().flat_map(|group| group.iter()).map(|pod| pod.uid.clone()).collect();
        let new_nodes: Vec<Planned> = outlets.shelf.nodes(&mix).map(|node| (node.group, uids(&node.pods))).collect();
        let counts =
            new_nodes.iter().map(|(group, _)| group.clone()).counts().into_iter().map(|(group, n)| (group, n as u32));
        let with = Basket {
            nodes: counts.collect(),
            pods: new_nodes.iter().map(|(_, pods)| pods.len()).sum(),
            price: Some(cost),
        };
        let nodes = set.iter().map(|source| source.name().clone()).collect();
        Some(Move {
            replacement: Replacement { nodes, price: price_of(set), with, evictions: clearance.evicted.len() },
            sources: set.iter().map(|it| (it.name().clone(), it.node.group.spec.options.unneeded_time)).collect(),
            new_nodes,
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

/// The sets worth a look: runs of the most wasteful nodes, and runs within each group.
fn sets<'s, 'a>(mut pool: Vec<Source<'s, 'a>>) -> Vec<Vec<Source<'s, 'a>>> {
    let turn = |source: &Source<'_, '_>| source.standing.candidate_since.is_none().then_some(source.standing.tried_at);
    pool.sort_by(|a, b| turn(a).cmp(&turn(b)).then(b.waste.total_cmp(&a.waste)));
    pool.truncate(POOL);
    pool.sort_by(|a, b| b.waste.total_cmp(&a.waste));
    let mut by_group = pool.clone();
    by_group.sort_by_key(|source| &source.node.group.spec.id);
    let runs = by_group.chunk_by(|a, b| a.node.group.spec.id == b.node.group.spec.id).chain([&pool[..]]);
    let sets = runs.flat_map(|run| SET_SIZES.into_iter().flat_map(|size| run.chunks(size)));
    sets.unique_by(|set| set.iter().map(|source| source.name()).sorted().collect_vec()).map(<[_]>::to_vec).collect()
}

/// Lower bounds on what room for pods costs.
struct Least {
    /// The lowest price of a millicore, and of a byte.
    rates: [f64; 2],
    node: f64,
}

impl Least {
    fn new(shelf: &Shelf) -> Self {
        let mut least = Self { rates: [f64::MAX; 2], node: f64::MAX };
        for offer in &shelf.offers {
            let (price, free) = (offer.price.unwrap_or_default().hourly(), offer.template.free());
            let rate = |index: usize, amount: i64| least.rates[index].min(price / amount.max(1) as f64);
            least = Self { rates: [rate(0, free.cpu), rate(1, free.memory)], node: least.node.min(price) };
        }
        least
    }

    /// As a part of nodes that are perfectly full.
    fn share<'p>(&self, pods: impl IntoIterator<Item = &'p Arc<Pod>>) -> f64 {
        let mut total = Resources::default();
        pods.into_iter().for_each(|pod| total += &pod.shape.requests);
        (total.cpu as f64 * self.rates[0]).max(total.memory as f64 * self.rates[1])
    }

    /// As whole nodes of their own.
    fn purchase(&self, pods: &[PodGroup]) -> f64 {
        if pods.is_empty() { 0.0 } else { self.share(pods.iter().flat_map(|group| group.iter())).max(self.node) }
    }
}
