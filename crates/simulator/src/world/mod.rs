//! The simulated cluster and its cloud. It knows nothing of the autoscaler but the calls that it receives.

mod actions;
mod budget;
mod nodes;
mod pods;
mod scheduler;
mod store;
mod timeline;
mod workload;

use std::collections::{BTreeSet, HashSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use budget::{Budget, Rule};
use core_types::{Name, Object, Pod, Timestamp};
use planner::Settings;
use scheduling::Scheduler;
pub(crate) use store::Change;
use store::Store;
pub(crate) use workload::{Behaviour, Workload};
use workload::{Order, is_available};

use crate::agenda::Agenda;
use crate::cloud::{Datacenter, MachineEvent};
use crate::scenario::Scenario;

enum Event {
    /// An entry of the timeline, by its position.
    Begin(usize),
    /// The same, with the nodes that it took down.
    End(usize, Vec<Name>),
    NodeReady(Name),
    /// The node's pods have tolerated its absence for as long as they do.
    NodeGivenUp(Name),
    PodStarted(Arc<Pod>),
    PodSucceeded(Arc<Pod>),
    PodExited(Arc<Pod>),
}

/// What has happened since it was last taken, for whoever keeps the score.
#[derive(Default)]
pub(crate) struct Tally {
    /// How long each pod that has left the scheduler's queue was in it.
    pub(crate) waits: Vec<Duration>,
    pub(crate) evictions: u64,
    /// What the timeline did, in words.
    pub(crate) news: Vec<String>,
}

pub(crate) struct World<'a> {
    pub(crate) now: Timestamp,
    pub(crate) cloud: Datacenter,
    pub(crate) store: Store,
    pub(crate) tally: Tally,
    scenario: &'a Scenario,
    workloads: Vec<Workload>,
    budgets: Vec<Budget>,
    /// For each budget, the workloads that it covers.
    covered: Vec<Vec<usize>>,
    scheduler: Scheduler,
    agenda: Agenda<Event>,
    /// The nodes whose kubelets do not answer.
    down: HashSet<Name>,
    /// The nodes that the autoscaler has cordoned.
    cordoned: HashSet<Name>,
    pods_created: u32,
    chance: fastrand::Rng,
}

impl<'a> World<'a> {
    /// The world as the warm-up begins. `settings` gives the scheduler's profile and the operator's prices.
    pub(crate) fn new(scenario: &'a Scenario, settings: &Settings) -> Self {
        let mut groups = scenario.groups.clone();
        for group in groups.iter_mut().map(|setup| &mut setup.group) {
            let listed = group.template.as_ref().and_then(|it| settings.prices.price(Some(&group.id), &it.node));
            group.price = listed.or(group.price);
        }
        let mut chance = fastrand::Rng::with_seed(scenario.seed);
        let (cloud, nodes) = Datacenter::new(groups, scenario.cloud_traits.clone(), chance.u64(..));
        let mut workloads = scenario.workloads.clone();
        workloads.push(Workload::new(Default::default(), Behaviour::Bare, Pod::default(), 0));
        let covered_by = |budget: &Budget| {
            (0..workloads.len()).filter(|position| budget.object.covers(&workloads[*position].template)).collect()
        };
        let mut world = Self {
            now: scenario.start - scenario.warm_up,
            cloud,
            store: Store::new(settings.scheduler.clone(), workloads.len()),
            tally: Tally::default(),
            scenario,
            budgets: scenario.budgets.clone(),
            covered: scenario.budgets.iter().map(covered_by).collect(),
            workloads,
            scheduler: Scheduler::new(chance.u64(..)),
            agenda: Agenda::default(),
            down: HashSet::new(),
            cordoned: HashSet::new(),
            pods_created: 0,
            chance,
        };
        scenario.objects.iter().for_each(|object| world.store.set_object(object.clone()));
        nodes.into_iter().chain(scenario.unmanaged_nodes.iter().cloned()).for_each(|node| world.adopt_node(node));
        scenario.pods.iter().for_each(|(workload, pod)| world.adopt_pod(pod.clone(), *workload));
        (0..world.budgets.len()).for_each(|budget| world.recount(budget));
        world.plan_timeline();
        world.advance(world.now);
        world
    }

    pub(crate) fn next_due(&self) -> Timestamp {
        self.agenda.next_due().min(self.cloud.next_due())
    }

    pub(crate) fn advance(&mut self, now: Timestamp) {
        self.now = now;
        for event in self.cloud.advance(now) {
            match event {
                MachineEvent::Joined(node) => self.register_node(*node),
                MachineEvent::Gone { node } => self.remove_node(&node),
            }
        }
        while let Some(event) = self.agenda.pop_due(now) {
            match event {
                Event::Begin(entry) => self.begin(entry),
                Event::End(entry, nodes) => self.end(entry, &nodes),
                Event::NodeReady(node) => self.finish_starting(&node),
                Event::NodeGivenUp(node) => self.give_up_node(&node),
                Event::PodStarted(pod) => self.start_pod(&pod),
                Event::PodSucceeded(pod) => self.complete_pod(&pod),
                Event::PodExited(pod) => self.reap_pod(&pod),
            }
        }
        self.settle();
    }

    /// Runs the controllers and the scheduler until none has anything left to do.
    fn settle(&mut self) {
        let mut changed = BTreeSet::new();
        loop {
            let unseen = mem::take(&mut self.store.unseen);
            if unseen.workloads.is_empty() && unseen.nodes.is_empty() && !unseen.by_scheduler {
                break;
            }
            unseen.nodes.iter().for_each(|node| self.run_daemon_sets(node));
            unseen.workloads.iter().for_each(|workload| self.reconcile(*workload));
            if unseen.by_scheduler {
                self.schedule();
            }
            changed.extend(unseen.workloads);
        }
        for budget in 0..self.budgets.len() {
            if self.covered[budget].iter().any(|workload| changed.contains(workload)) {
                self.recount(budget);
            }
        }
    }

    fn reconcile(&mut self, position: usize) {
        let workload = &self.workloads[position];
        if let Some(controller) = workload.controller() {
            self.store.set_object(controller);
        }
        for order in workload.reconcile(&self.store.members[position], self.now) {
            match order {
                Order::Create(pod) => self.create_pod(pod, position),
                Order::Delete(pod) => self.delete_pod(&pod, None),
            }
        }
    }

    fn recount(&mut self, budget: usize) {
        let covered = || self.covered[budget].iter().map(|it| (&self.workloads[*it], &self.store.members[*it]));
        let expected = covered().map(|(workload, pods)| workload.expected(pods)).sum();
        let healthy = covered().flat_map(|(_, pods)| pods.values()).filter(|pod| is_available(pod)).count();
        self.budgets[budget].recount(expected, healthy as u32);
        self.store.set_object(Object::DisruptionBudget(self.budgets[budget].object.clone()));
    }

    pub(crate) fn budgets_of(&self, pod: &Pod) -> impl Iterator<Item = &Budget> {
        self.budgets.iter().filter(|budget| budget.object.covers(pod))
    }
}
