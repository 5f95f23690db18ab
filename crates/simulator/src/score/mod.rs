//! Measures a simulation as it goes.

mod journal;
mod run;

use std::mem;
use std::time::Duration;

use core_types::{GIB, Price, Timestamp};
use journal::{Line, Narrator};
use planner::{Notice, Plan, checker};
pub use run::{GroupTotals, JournalEntry, Run, Sample, Summary, Topic, Waits};

use crate::Scenario;
use crate::cloud::State;
use crate::daemon::{Blow, Observer};
use crate::world::World;

/// One for each five minutes of a day.
const INTERVALS: u32 = 288;

pub(crate) struct Scorer {
    start: Timestamp,
    duration: Duration,
    run: Run,
    narrator: Narrator,
    waits: Vec<Duration>,
    /// The cluster as it has been since the last event.
    present: Sample,
    cloud_revision: Option<u64>,
    most_pending: usize,
    /// Requested and allocatable core hours, then the same for GiB.
    resource_hours: [f64; 4],
}

impl Scorer {
    pub(crate) fn new(scenario: &Scenario) -> Self {
        let groups =
            scenario.groups.iter().map(|it| GroupTotals { name: it.group.id.clone(), ..GroupTotals::default() });
        Self {
            start: scenario.start,
            duration: scenario.duration,
            run: Run { groups: groups.collect(), ..Run::default() },
            narrator: Narrator::default(),
            waits: Vec::new(),
            present: Sample::default(),
            cloud_revision: None,
            most_pending: 0,
            resource_hours: [0.0; 4],
        }
    }

    fn write(&mut self, (topic, what, why): Line, now: Timestamp) {
        if now >= self.start {
            self.run.journal.push(JournalEntry { at: now.since(self.start).as_secs(), topic, what, why });
        }
    }

    pub(crate) fn read_news(&mut self, world: &mut World<'_>) {
        for news in mem::take(&mut world.tally.news) {
            self.write((Topic::Scenario, news, String::new()), world.now);
        }
    }

    /// Counts the world as it is now, from now until `until`.
    pub(crate) fn pass_time(&mut self, world: &mut World<'_>, until: Timestamp) {
        let tally = mem::take(&mut world.tally);
        if world.now >= self.start {
            self.waits.extend(tally.waits);
            self.run.summary.evictions += tally.evictions;
        }
        if until <= self.start {
            return;
        }
        self.look(world);
        let (present, summary) = (&self.present, &mut self.run.summary);
        let hours = until.since(world.now.max(self.start)).as_secs_f64() / 3600.0;
        for (totals, nodes) in self.run.groups.iter_mut().zip(&present.nodes) {
            totals.node_hours += hours * f64::from(*nodes);
            totals.peak_nodes = totals.peak_nodes.max(*nodes);
        }
        summary.peak_nodes = summary.peak_nodes.max(present.nodes.iter().sum());
        let amounts =
            [present.requested_cores, present.allocatable_cores, present.requested_gib, present.allocatable_gib];
        self.resource_hours.iter_mut().zip(amounts).for_each(|(total, amount)| *total += hours * amount);

        self.most_pending = self.most_pending.max(present.pending);
        for interval in self.run.samples.len() as u32..=INTERVALS {
            let at = self.duration * interval / INTERVALS;
            if self.start + at > until {
                break;
            }
            let pending = mem::replace(&mut self.most_pending, present.pending);
            self.run.samples.push(Sample { at: at.as_secs_f64(), pending, ..present.clone() });
        }
    }

    fn look(&mut self, world: &World<'_>) {
        let (present, store, pools) = (&mut self.present, &world.store, &world.cloud.pools);
        if self.cloud_revision.replace(world.cloud.revision) != Some(world.cloud.revision) {
            present.nodes = pools.iter().map(|pool| pool.count(|state| state != State::Failed)).collect();
            let prices =
                pools.iter().zip(&present.nodes).map(|(pool, nodes)| pool.group.price.unwrap_or_default() * *nodes);
            present.hourly_cost = rounded(prices.sum::<Price>().hourly());
        }
        let (cores, gib) = (|milli| milli as f64 / 1000.0, |bytes| rounded(bytes as f64 / GIB as f64));
        (present.requested_cores, present.allocatable_cores) =
            (cores(store.requested.cpu), cores(store.allocatable.cpu));
        (present.requested_gib, present.allocatable_gib) = (gib(store.requested.memory), gib(store.allocatable.memory));
        present.pending = store.waiting().len();
    }

    pub(crate) fn finish(mut self, world: &World<'_>) -> Run {
        for (totals, pool) in self.run.groups.iter_mut().zip(&world.cloud.pools) {
            let price = pool.group.price.or((totals.peak_nodes == 0).then(Price::default));
            totals.cost = price.map(|price| rounded(price.hourly() * totals.node_hours));
            totals.node_hours = rounded(totals.node_hours);
        }
        let still_waiting = world.store.waiting().filter(|pod| !pod.belongs_to_node());
        let still_waiting: Vec<_> = still_waiting.map(|pod| world.now.since(pod.created)).collect();
        self.waits.extend(&still_waiting);
        let [requested_cpu, cpu, requested_memory, memory] = self.resource_hours;
        let share = |part: f64, all: f64| if all > 0.0 { rounded(part / all) } else { 0.0 };
        self.run.summary = Summary {
            cost: self.run.groups.iter().map(|group| group.cost).sum::<Option<f64>>().map(rounded),
            node_hours: rounded(self.run.groups.iter().map(|group| group.node_hours).sum()),
            cpu_utilization: share(requested_cpu, cpu),
            memory_utilization: share(requested_memory, memory),
            pods: self.waits.len(),
            waits: waits(self.waits),
            pending_at_end: still_waiting.len(),
            ..self.run.summary
        };
        self.run
    }
}

impl Observer for Scorer {
    fn decided(&mut self, plan: &Plan, findings: &[checker::Finding], world: &World<'_>) {
        self.run.summary.plans += 1;
        let at = world.now.since(self.start).as_secs();
        self.run.findings.extend(findings.iter().map(|finding| format!("at {}: {finding}", crate::report::clock(at))));
        // The narrator tells each trouble once, and what is told during the warm-up is dropped.
        if world.now < self.start {
            return;
        }
        for line in self.narrator.plan(plan) {
            self.write(line, world.now);
        }
    }

    fn noticed(&mut self, notice: &Notice, world: &World<'_>) {
        match notice {
            _ if world.now < self.start => {}
            Notice::ScaledUp(increase) => self.run.summary.nodes_added += increase.count(),
            Notice::Removed(_) => self.run.summary.nodes_removed += 1,
            other => journal::notice(other).into_iter().for_each(|line| self.write(line, world.now)),
        }
    }

    fn struck(&mut self, fault: Blow, world: &World<'_>) {
        let what = match fault {
            Blow::Crash => "The autoscaler crashes".into(),
            Blow::ClockJump { seconds } => format!("The autoscaler's clock jumps by {seconds} s"),
        };
        self.write((Topic::Scenario, what, String::new()), world.now);
    }
}

fn rounded(amount: f64) -> f64 {
    (amount * 1e4).round() / 1e4
}

fn waits(mut waits: Vec<Duration>) -> Waits {
    waits.retain(|wait| !wait.is_zero());
    waits.sort_unstable();
    let percentile = |percent: usize| {
        let rank = (waits.len() * percent).div_ceil(100);
        waits.get(rank.saturating_sub(1)).map_or(0.0, |wait| rounded(wait.as_secs_f64()))
    };
    Waits {
        pods: waits.len(),
        median_seconds: percentile(50),
        p95_seconds: percentile(95),
        longest_seconds: percentile(100),
        total_seconds: rounded(waits.iter().sum::<Duration>().as_secs_f64()),
    }
}
