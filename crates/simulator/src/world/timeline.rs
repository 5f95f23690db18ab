//! Plays the scenario's timeline.

use core_types::{Name, well_known};
use itertools::Itertools;

use super::{Behaviour, Event, World};
use crate::cloud::{Shortage, State};
use crate::scenario::{Happening, Victims};

impl World<'_> {
    pub(super) fn plan_timeline(&mut self) {
        for (position, entry) in self.scenario.timeline.iter().enumerate() {
            let from_the_outset = entry.at.is_zero() && matches!(entry.happening, Happening::Follow { .. });
            let at = if from_the_outset { self.now } else { self.scenario.start + entry.at };
            self.agenda.add(at, Event::Begin(position));
        }
    }

    pub(super) fn begin(&mut self, position: usize) {
        let scenario = self.scenario;
        let entry = &scenario.timeline[position];
        let mut failed = Vec::new();
        let news = match &entry.happening {
            Happening::Follow { workload, curve } => {
                let replicas = curve.at(self.now.seconds() - scenario.start.seconds());
                if std::mem::replace(&mut self.workloads[*workload].replicas, replicas) != replicas {
                    self.wake(*workload);
                }
                None
            }
            Happening::Scale { workload, replicas } => {
                self.workloads[*workload].overrides.push((position, *replicas));
                Some(format!("{} is scaled to {replicas} replicas", self.wake(*workload)))
            }
            Happening::Rollout { workload, requests } => {
                self.workloads[*workload].roll_out(requests);
                Some(format!("{} rolls out a new revision", self.wake(*workload)))
            }
            Happening::RunJob { workload, pod_time } => {
                if let Behaviour::Job { completions, left, run_time } = &mut self.workloads[*workload].behaviour {
                    (*left, *run_time) = (left.saturating_add(*completions), Some(*pod_time));
                }
                Some(format!("Job {} starts", self.wake(*workload)))
            }
            Happening::StockOut { pool, shortage } => {
                self.cloud.begin_shortage(*pool, *shortage);
                Some(format!("Group {} runs out of stock", self.cloud.pools[*pool].group.id))
            }
            Happening::Fail(victims) => {
                self.pools_in(victims).into_iter().for_each(|pool| self.cloud.begin_shortage(pool, Shortage::Reported));
                failed = self.choose(victims);
                failed.retain(|node| self.fail_node(node));
                Some(match victims {
                    Victims::Zone(zone) => format!("Zone {zone} fails"),
                    _ => format!("Nodes stop answering: {}", list(&failed)),
                })
            }
            Happening::Reclaim(victims) => {
                let nodes = self.choose(victims);
                nodes.iter().for_each(|node| self.reclaim(node));
                Some(format!("The cloud takes back nodes: {}", list(&nodes)))
            }
        };
        self.tally.news.extend(news);
        if let Some(lasts) = entry.lasts {
            self.agenda.add(self.now + lasts, Event::End(position, failed));
        }
        if let Some(every) = entry.every {
            self.agenda.add(self.now + every, Event::Begin(position));
        }
    }

    pub(super) fn end(&mut self, position: usize, failed: &[Name]) {
        let scenario = self.scenario;
        let news = match &scenario.timeline[position].happening {
            Happening::Scale { workload, .. } => {
                self.workloads[*workload].overrides.retain(|(entry, _)| *entry != position);
                let replicas = self.workloads[*workload].desired();
                format!("{} returns to {replicas} replicas", self.wake(*workload))
            }
            Happening::StockOut { pool, shortage } => {
                self.cloud.end_shortage(*pool, *shortage, self.now);
                format!("Group {} is back in stock", self.cloud.pools[*pool].group.id)
            }
            Happening::Fail(victims) => {
                for pool in self.pools_in(victims) {
                    self.cloud.end_shortage(pool, Shortage::Reported, self.now);
                }
                failed.iter().for_each(|node| self.recover_node(node));
                match victims {
                    Victims::Zone(zone) => format!("Zone {zone} recovers"),
                    _ => "The failed nodes that are left answer again".into(),
                }
            }
            _ => return,
        };
        self.tally.news.push(news);
    }

    /// Has the workload's controller look again, and returns its name.
    fn wake(&mut self, workload: usize) -> &Name {
        self.store.unseen.workloads.insert(workload);
        &self.workloads[workload].name.name
    }

    /// The groups that can make no machines while `victims` are down.
    fn pools_in(&self, victims: &Victims) -> Vec<usize> {
        let Victims::Zone(zone) = victims else { return Vec::new() };
        let templates = self.cloud.pools.iter().map(|pool| pool.group.template.as_deref());
        templates.positions(|it| it.is_some_and(|it| it.node.labels.has(well_known::ZONE_LABEL, zone))).collect()
    }

    fn choose(&mut self, victims: &Victims) -> Vec<Name> {
        match victims {
            Victims::Node(name) => vec![name.clone()],
            Victims::Zone(zone) => {
                let nodes = self.store.nodes().filter(|node| node.labels.has(well_known::ZONE_LABEL, zone));
                nodes.map(|node| node.name.clone()).collect()
            }
            Victims::Some { pool, count } => {
                let running = self.cloud.pools[*pool].machines().filter(|(_, state, _)| *state == State::Running);
                let mut nodes: Vec<Name> = running.map(|(.., node)| node.clone()).collect();
                self.chance.shuffle(&mut nodes);
                nodes.truncate(*count as usize);
                nodes
            }
        }
    }

    fn reclaim(&mut self, node: &Name) {
        let Some(machine) = self.store.node(node).map(|node| node.provider_id.clone()) else { return };
        if let Some(pool) = self.cloud.pools.iter().position(|pool| pool.state(&machine) == Some(State::Running)) {
            self.fail_node(node);
            self.cloud.reclaim(pool, &machine, self.now);
        }
    }
}

fn list(nodes: &[Name]) -> String {
    if nodes.is_empty() { "none".into() } else { nodes.iter().join(", ") }
}
