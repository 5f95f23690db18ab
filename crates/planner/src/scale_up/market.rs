//! Where nodes are bought. Every limit is enforced here, whatever the strategy.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use core_types::{ExpanderContext, Name, NodeGroup, Pod, PodGroup, ProcessorError, Template, Timestamp};
use estimator::{Clock, Estimator};
use hashbrown::{HashMap, HashSet};
use scheduling::{Placer, Snapshot};

use super::bids::Bids;
use super::{Chain, ScaleUpStrategy, Stall};
use crate::balancing::NodeGroupSetProcessor;
use crate::pending::{Seating, in_placing_order, needs_company, place_all};
use crate::totals::Totals;
use crate::{Basket, Choice, Settings};

/// A group that can grow now.
#[derive(Clone, Copy, Debug)]
pub struct Offer<'a> {
    /// The group, with this decision's purchases in its target.
    pub group: &'a NodeGroup,
    /// What its new nodes would be like.
    pub template: &'a Arc<Template>,
    /// How many it can add within every limit. A zero-or-max group adds exactly this many.
    pub room: u32,
}

/// A node to buy.
#[derive(Clone, Debug)]
pub struct NewNode {
    /// The id of its group.
    pub group: Name,
    /// The pods planned on it.
    pub pods: Vec<PodGroup>,
}

/// The replaceable parts that a [`Market`] works with.
pub(crate) struct Tools<'a> {
    pub(crate) estimator: &'a mut dyn Estimator,
    pub(crate) chain: &'a mut Chain,
    pub(crate) sets: &'a dyn NodeGroupSetProcessor,
    pub(crate) provider_labels: &'a [Name],
    pub(crate) context: ExpanderContext,
    pub(crate) clock: &'a Clock,
}

/// The pods that need nodes and the groups that can add some, during one decision.
pub struct Market<'a> {
    pub(super) snapshot: &'a mut Snapshot,
    seating: &'a mut Seating,
    pub(super) settings: &'a Settings,
    pub(crate) tools: Tools<'a>,
    /// In order of id.
    pub(crate) stalls: Vec<Stall>,
    pub(super) totals: Totals<'a>,
    /// What is left of each group of like pods.
    pub(super) wanted: Vec<Option<PodGroup>>,
    pub(super) bids: Bids,
    pub(crate) choices: Vec<Choice>,
    failures_before: Timestamp,
    /// Each node bought: its stall, and its position among those sold there.
    bought: HashMap<Name, (usize, usize)>,
    placer: Placer,
    serial: usize,
    opened: Duration,
    /// Whether the next purchase must wait for the next decision.
    pub(super) closed: bool,
}

impl<'a> Market<'a> {
    pub(crate) fn new(
        (snapshot, seating): (&'a mut Snapshot, &'a mut Seating),
        stalls: Vec<Stall>,
        totals: Totals<'a>,
        tools: Tools<'a>,
        settings: &'a Settings,
    ) -> Self {
        Self {
            placer: Placer::new(snapshot, []),
            opened: (tools.clock)(),
            snapshot,
            seating,
            settings,
            tools,
            stalls,
            totals,
            wanted: Vec::new(),
            bids: Bids::default(),
            choices: Vec::new(),
            failures_before: Timestamp::MAX,
            bought: HashMap::new(),
            serial: 0,
            closed: false,
        }
    }

    /// The pods that still need nodes, by falling priority and then size.
    pub fn pods(&self) -> Vec<PodGroup> {
        self.wanted.iter().flatten().cloned().collect()
    }

    /// The groups that can grow.
    pub fn offers(&self) -> impl Iterator<Item = Offer<'_>> {
        (0..self.stalls.len()).filter_map(|position| self.offer(position))
    }

    pub(super) fn offer(&self, position: usize) -> Option<Offer<'_>> {
        let stall = &self.stalls[position];
        let room = stall.room(&self.totals).ok().filter(|_| stall.failed_at < Some(self.failures_before))?;
        Some(Offer { group: &stall.group, template: stall.template.as_ref()?, room })
    }

    /// The cluster, with upcoming and bought nodes and the pods planned on them. Try things out in a fork of it.
    pub fn snapshot(&mut self) -> &mut Snapshot {
        self.snapshot
    }

    pub(super) fn position(&self, group: &Name) -> Option<usize> {
        self.stalls.binary_search_by(|stall| stall.group.id.cmp(group)).ok()
    }

    pub(super) fn elapsed(&self) -> Duration {
        (self.tools.clock)().saturating_sub(self.opened)
    }

    pub(super) fn failures(&self) -> impl Iterator<Item = Timestamp> {
        self.stalls.iter().filter(|stall| stall.room(&self.totals).is_ok()).filter_map(|stall| stall.failed_at)
    }

    pub(super) fn admit_failures_before(&mut self, limit: Timestamp) {
        self.failures_before = limit;
    }

    pub(super) fn want(&mut self, pods: Vec<Arc<Pod>>) {
        self.wanted = in_placing_order(pods).into_iter().map(Some).collect();
        self.bids = Bids::default();
        self.fill_bought();
    }

    /// Lets the strategy choose again and again, until it buys nothing more.
    pub(super) fn trade(&mut self, strategy: &mut dyn ScaleUpStrategy) -> Result<(), ProcessorError> {
        while !self.closed && self.wanted.iter().any(Option::is_some) {
            let before = self.bought.len();
            strategy.choose(self)?;
            if self.bought.len() == before {
                break;
            }
            let settings = &self.settings.scale_up;
            self.closed |= !settings.salvo || self.elapsed() > settings.salvo_budget;
        }
        Ok(())
    }

    /// Buys `nodes` as far as limits allow, taking it on trust that their pods fit, and says what came of it.
    ///
    /// Other pods are then put in the room that is left, and nodes that hold no pod are not bought after all.
    pub fn buy(&mut self, nodes: Vec<NewNode>) -> Basket {
        self.purchase(nodes, false)
    }

    /// Records why the latest purchase was made.
    pub fn justify(&mut self, choice: Choice) {
        self.choices.extend(Some(choice).filter(|choice| !choice.chosen.nodes.is_empty()));
    }

    pub(super) fn purchase(&mut self, nodes: Vec<NewNode>, verify: bool) -> Basket {
        let sold_before: Vec<usize> = self.stalls.iter().map(|stall| stall.sold.len()).collect();
        let left_before = self.pods_left();
        let mut unfilled = sold_before.clone();
        let mut seats = Vec::new();
        for NewNode { group, pods } in nodes {
            let Some(position) = self.position(&group) else { continue };
            if unfilled[position] == self.stalls[position].sold.len() {
                self.grow(position);
            }
            if let Some((name, _)) = self.stalls[position].sold.get(unfilled[position]) {
                seats.push((name.clone(), pods));
                unfilled[position] += 1;
            }
        }
        let mut seated = HashSet::new();
        for (name, pods) in &seats {
            for pod in pods.iter().flat_map(|group| group.iter()) {
                if (!verify || self.snapshot.check(pod, name).is_ok()) && seated.insert(Arc::as_ptr(pod)) {
                    self.snapshot.add_pod(pod.clone(), name);
                    let (stall, position) = self.bought[name];
                    self.stalls[stall].sold[position].1.push(pod.clone());
                }
            }
        }
        let shapes: HashSet<_> =
            seats.iter().flat_map(|(_, pods)| pods).map(|it| Arc::as_ptr(&it.sample().shape)).collect();
        for slot in &mut self.wanted {
            if let Some(group) = slot.take_if(|group| shapes.contains(&Arc::as_ptr(&group.sample().shape))) {
                *slot = PodGroup::gather(group.iter().filter(|pod| !seated.contains(&Arc::as_ptr(pod))).cloned()).pop();
            }
        }
        self.fill_bought();
        let mut counts = BTreeMap::new();
        for (position, before) in sold_before.into_iter().enumerate() {
            self.return_empty(position, before);
            let stall = &self.stalls[position];
            counts.extend(
                Some((stall.group.id.clone(), (stall.sold.len() - before) as u32)).filter(|(_, count)| *count > 0),
            );
        }
        self.basket(counts, left_before - self.pods_left())
    }

    fn pods_left(&self) -> usize {
        self.wanted.iter().flatten().map(|group| group.len()).sum()
    }

    /// What so many nodes of each group would cost, if they held so many pods.
    pub fn basket(&self, nodes: BTreeMap<Name, u32>, pods: usize) -> Basket {
        let price = |(group, count): (&Name, &u32)| Some(self.stalls[self.position(group)?].group.price? * *count);
        Basket { price: nodes.iter().map(price).sum(), nodes, pods }
    }

    /// Adds one node, or all of a zero-or-max group, and says whether it could.
    fn grow(&mut self, position: usize) -> bool {
        let Some(Offer { group, template, room }) = self.offer(position) else { return false };
        let (template, count) = (template.clone(), if group.options.zero_or_max { room } else { 1 });
        let cap = self.settings.scale_up.max_nodes as usize;
        if cap > 0 && self.stalls[position].sold.len() >= cap {
            // The rest is better bought from this group next time than from a worse one now.
            self.closed = true;
            return false;
        }
        let stall = &mut self.stalls[position];
        for _ in 0..count {
            self.serial += 1;
            let name = Name::from(format!("{}~new-{}", stall.group.id, self.serial));
            self.snapshot.add_from_template(&template, name.clone());
            self.placer.push(self.snapshot, name.clone());
            self.bought.insert(name.clone(), (position, stall.sold.len()));
            stall.sold.push((name, Vec::new()));
        }
        stall.group.target += count;
        self.totals.add(&template.node, count.into());
        true
    }

    /// Puts wanted pods in the room left on bought nodes, and on the older nodes that this opens to them.
    fn fill_bought(&mut self) {
        while !self.bought.is_empty() {
            place_all(self.snapshot, &mut self.placer, &mut self.wanted, |pod, node| {
                let (stall, position) = self.bought[&node];
                self.stalls[stall].sold[position].1.push(pod.clone());
            });
            let mut slots: Vec<_> =
                self.wanted.iter_mut().filter(|it| it.as_ref().is_some_and(|it| needs_company(it.sample()))).collect();
            let mut groups: Vec<_> = slots.iter_mut().map(|slot| slot.take()).collect();
            let seated_any = !groups.is_empty() && self.seating.seat_groups(self.snapshot, &mut groups);
            slots.into_iter().zip(groups).for_each(|(slot, group)| *slot = group);
            if !seated_any {
                break;
            }
        }
    }

    /// Takes back the nodes without pods among those that a stall has sold from `first` on.
    fn return_empty(&mut self, position: usize, first: usize) {
        let stall = &mut self.stalls[position];
        let fresh = stall.sold.split_off(first);
        let keeps_all = stall.group.options.zero_or_max && fresh.iter().any(|(_, pods)| !pods.is_empty());
        for (name, pods) in fresh {
            if keeps_all || !pods.is_empty() {
                self.bought.insert(name.clone(), (position, stall.sold.len()));
                stall.sold.push((name, pods));
            } else if let Some(template) = &stall.template {
                self.bought.remove(&name);
                self.snapshot.remove_node(&name);
                self.totals.add(&template.node, -1);
                stall.group.target -= 1;
            }
        }
    }

    /// Raises each group that is below its minimum.
    pub(crate) fn reach_minimums(&mut self) {
        self.failures_before = Timestamp::MAX;
        for position in 0..self.stalls.len() {
            while self.stalls[position].group.target < self.stalls[position].group.min && self.grow(position) {}
        }
    }
}
