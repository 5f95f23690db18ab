//! What the scheduler would make of a mix of nodes, left to itself.
//!
//! It takes pods in the order of its queue and puts each on the best node that is ready, with no thought for those
//! behind. Neither that order nor when each node becomes ready can be known, so each scenario draws its own.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;

use core_types::well_known::HOSTNAME_LABEL;
use core_types::{Pod, Resources, SpreadConstraint};
use scheduling::scoring::{Load, crowding, soft_spread, spread_score};
use scheduling::{Filter, Profile, ResourceScoring};

use super::Market;
use super::layout::{Contents, Layout, Pattern};
use super::problem::{Problem, Size};

/// Time is counted in pods placed. Failing takes longer, as the scheduler then writes the pod's status.
const FAILURE_TIME: u64 = 8;
/// The mean times between one node becoming ready and the next: from all at once to each seeing the whole queue.
const GAPS: [u64; 7] = [24, 0, 60, 10_000, 8, 120, 32];

/// One way that things may go.
struct Scenario {
    /// The item of each pod.
    queue: Vec<u32>,
    gap: u64,
    seed: u64,
}

struct Stage {
    bin: usize,
    room: Size,
    load: Load,
    /// The item that `score` was worked out for, if nothing has changed since.
    scored_for: Option<usize>,
    score: i64,
}

pub(super) struct Rehearsals<'a> {
    problem: &'a Problem,
    scoring: &'a ResourceScoring,
    /// By item.
    pods: Vec<(&'a Pod, Cow<'a, [SpreadConstraint]>)>,
    /// What a fresh node of each bin has, and what its own pods take.
    fresh: Vec<(&'a Resources, Load)>,
    scenarios: Vec<Scenario>,
    /// The work done so far.
    pub(super) steps: u64,

    nodes: Vec<Stage>,
    /// How many pods of each item each node has, and then of each tag.
    counts: Vec<u32>,
    /// How many pods of each item are on any node.
    placed: Vec<u32>,
    feasible: Vec<(usize, f64)>,
}

impl<'a> Rehearsals<'a> {
    pub(super) fn new(problem: &'a Problem, market: &'a Market, profile: &'a Profile, scenarios: usize) -> Self {
        let pods = problem.items.iter().map(|item| &**market.request.pods[item.group].sample());
        let fresh = problem.bins.iter().map(|bin| {
            let (template, mut load) = (market.kinds[bin.offers[0]].template, Load::default());
            template.pods.iter().for_each(|pod| load.add(&pod.shape, 1));
            (&template.node.allocatable, load)
        });
        let spreads = profile.scores(Filter::PodTopologySpread);
        let pods: Vec<_> = pods.map(|pod| (pod, if spreads { soft_spread(pod) } else { Cow::default() })).collect();
        Self {
            problem,
            scoring: &profile.scoring,
            scenarios: (0..scenarios).map(|number| Scenario::new(problem, |item| pods[item].0, number)).collect(),
            pods,
            fresh: fresh.collect(),
            steps: 0,
            nodes: Vec::new(),
            counts: Vec::new(),
            placed: Vec::new(),
            feasible: Vec::new(),
        }
    }

    /// Plays one scenario on so many nodes of each bin, and returns the pods left without a node.
    pub(super) fn play(&mut self, scenario: usize, mix: &[u32]) -> Contents {
        let Scenario { queue, gap, seed } = &self.scenarios[scenario];
        let (mut queue, gap): (VecDeque<_>, _) = (queue.iter().map(|item| *item as usize).collect(), *gap);
        let mut chance = fastrand::Rng::with_seed(*seed);
        self.set_stage(mix, &mut chance);

        let (mut ready, mut time, mut next_ready, mut failed) = (0, 0, 0, Vec::new());
        // By item, how many nodes were ready when it last failed. It fails again until there are more.
        let mut failed_at = vec![0; self.pods.len()];
        loop {
            while ready < self.nodes.len() && (time >= next_ready || queue.is_empty()) {
                time = time.max(next_ready);
                (ready, next_ready) = (ready + 1, next_ready + chance.u64(0..=2 * gap));
                queue.extend(failed.drain(..));
                if queue.is_empty() {
                    ready = self.nodes.len();
                }
            }
            let Some(item) = queue.pop_front() else { break };
            self.steps += 1;
            if failed_at[item] < ready && self.place(item, failed_at[item]..ready, &mut chance) {
                time += 1;
            } else {
                (failed_at[item], time) = (ready, time + FAILURE_TIME);
                failed.push(item);
            }
        }
        let left = self.problem.items.iter().zip(&self.placed).map(|(item, placed)| item.count - placed);
        left.enumerate().filter(|(_, left)| *left > 0).collect()
    }

    /// Where the last play put the pods.
    pub(super) fn layout(&self) -> Layout {
        let pattern = |(position, node): (usize, &Stage)| {
            let pods = (0..self.pods.len()).map(|item| (item, self.counts[item * self.nodes.len() + position]));
            Pattern { bin: node.bin, pods: pods.filter(|(_, count)| *count > 0).collect() }
        };
        Layout { nodes: self.nodes.iter().enumerate().map(pattern).collect(), unplaced: Vec::new() }
    }

    /// Lines the nodes up in the order in which they become ready: group by group, or all mixed up.
    fn set_stage(&mut self, mix: &[u32], chance: &mut fastrand::Rng) {
        let mut bins: Vec<_> = (0..mix.len()).collect();
        chance.shuffle(&mut bins);
        let stage = |bin: usize| Stage {
            bin,
            room: self.problem.bins[bin].room,
            load: self.fresh[bin].1.clone(),
            scored_for: None,
            score: 0,
        };
        self.nodes.clear();
        self.nodes.extend(bins.into_iter().flat_map(|bin| (0..mix[bin]).map(move |_| bin)).map(stage));
        if chance.u8(..3) == 0 {
            chance.shuffle(&mut self.nodes);
        }
        self.counts.clear();
        self.counts.resize((self.pods.len() + self.problem.tags) * self.nodes.len(), 0);
        self.placed.clear();
        self.placed.resize(self.pods.len(), 0);
        self.steps += (self.counts.len() / 8 + mix.len() + 4 * self.nodes.len()) as u64;
    }

    /// Puts one pod on the best of the nodes `among`, if any has room.
    fn place(&mut self, index: usize, among: Range<usize>, chance: &mut fastrand::Rng) -> bool {
        let (item, (pod, spread)) = (&self.problem.items[index], &self.pods[index]);
        let own = index * self.nodes.len();
        let tagged = item.apart.map(|apart| ((self.pods.len() + apart.tag) * self.nodes.len(), apart.most));
        self.steps += among.len() as u64;
        self.feasible.clear();
        for position in among {
            let node = &self.nodes[position];
            if item.size.iter().zip(&node.room).all(|(size, room)| size <= room)
                && self.problem.bins[node.bin].takes[index]
                && tagged.is_none_or(|(row, most)| self.counts[row + position] < most)
            {
                self.feasible.push((position, 0.0));
            }
        }
        let Some(&(mut best, _)) = self.feasible.first() else { return false };

        if self.feasible.len() > 1 {
            // All new nodes are taken to share every domain that is wider than a node.
            for constraint in spread.iter() {
                let by_host = constraint.topology_key == HOSTNAME_LABEL;
                let crowding = crowding(constraint, if by_host { self.feasible.len() } else { 1 });
                for (position, sum) in &mut self.feasible {
                    *sum += crowding(if by_host { self.counts[own + *position] } else { self.placed[index] }.into());
                }
            }
            let sums = || self.feasible.iter().map(|(_, sum)| *sum);
            let (least, most) = (sums().fold(f64::MAX, f64::min), sums().fold(0.0, f64::max));
            let mut top = (i64::MIN, 0);
            for &(position, sum) in &self.feasible {
                let node = &mut self.nodes[position];
                if node.scored_for.replace(index) != Some(index) {
                    node.score = self.scoring.score(&pod.shape, self.fresh[node.bin].0, &node.load);
                    self.steps += 6;
                }
                let rank = (node.score + spread_score(sum, least, most), chance.u32(..));
                if rank > top {
                    (top, best) = (rank, position);
                }
            }
            self.steps += 8 + 2 * self.feasible.len() as u64;
        }

        let node = &mut self.nodes[best];
        item.take_from(&mut node.room, 1.0);
        node.load.add(&pod.shape, 1);
        node.scored_for = None;
        self.counts[own + best] += 1;
        self.placed[index] += 1;
        if let Some((row, _)) = tagged {
            self.counts[row + best] += 1;
        }
        self.steps += 4;
        true
    }
}

impl Scenario {
    /// The queue goes by priority, and then roughly by age. Retries disturb that, but replicas tend to stay together.
    fn new<'a>(problem: &Problem, pod: impl Fn(usize) -> &'a Pod, number: usize) -> Self {
        let mut chance = fastrand::Rng::with_seed(number as u64);
        let mut items: Vec<_> = (0..problem.items.len()).collect();
        if number % 3 == 2 {
            chance.shuffle(&mut items);
        } else {
            items.sort_by_key(|item| {
                (number.is_multiple_of(2).then(|| pod(*item).created), pod(*item).namespace(), &pod(*item).name)
            });
        }
        let mut queue: Vec<_> =
            items.into_iter().flat_map(|item| (0..problem.items[item].count).map(move |_| item as u32)).collect();
        queue.sort_by_key(|item| std::cmp::Reverse(pod(*item as usize).shape.priority.unwrap_or(0)));
        Self { queue, gap: GAPS[number % GAPS.len()], seed: chance.u64(..) }
    }
}
