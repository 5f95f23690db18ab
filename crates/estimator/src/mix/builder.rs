//! Lays pods out greedily: the dearest pod left gets the node that is best value once filled around it.

use super::basket::Basket;
use super::layout::{Contents, Layout, Pattern};
use super::problem::{Problem, Size};

/// How many items a node is filled from, unless more are needed to fill one.
const WINDOW: usize = 24;
const WIDEST_WINDOW: usize = 160;
/// How many bins are tried for each node, once all have been.
const SHORTLIST: usize = 16;
/// How many of the dearest items are looked over after each node, for those that have run out.
const SWEPT: usize = 512;

/// An item that a node may be filled from.
#[derive(Clone, Copy)]
struct Candidate {
    item: usize,
    left: u32,
    appeal: f64,
}

pub(super) struct Builder<'a> {
    problem: &'a Problem,
    /// What holding one pod of each item is believed to cost.
    pub(super) values: Vec<f64>,
    /// What a node of each bin is taken to cost.
    pub(super) costs: Vec<f64>,
    /// How far choices may stray from the greedy ones, from 0 to 1.
    pub(super) noise: f64,
    pub(super) chance: fastrand::Rng,
    /// The work done so far.
    pub(super) steps: u64,
    /// The value for money that each bin gave when last tried.
    merits: Vec<f64>,
    left: Vec<u32>,
    tagged: Vec<u32>,
    largest_room: Size,
}

impl<'a> Builder<'a> {
    pub(super) fn new(problem: &'a Problem) -> Self {
        Self {
            problem,
            values: problem.items.iter().map(|item| item.value).collect(),
            costs: problem.bins.iter().map(|bin| bin.terms.cost).collect(),
            noise: 0.0,
            chance: fastrand::Rng::with_seed(0),
            steps: 0,
            merits: vec![f64::INFINITY; problem.bins.len()],
            left: vec![0; problem.items.len()],
            tagged: vec![0; problem.tags],
            largest_room: std::array::from_fn(|index| {
                problem.bins.iter().map(|bin| bin.room[index]).fold(0.0, f64::max)
            }),
        }
    }

    /// Finds nodes for every pod of the problem, as far as the basket allows.
    pub(super) fn build_all(&mut self, basket: &mut Basket) -> Layout {
        self.build(self.problem.items.iter().map(|item| item.count).enumerate(), basket)
    }

    pub(super) fn build(&mut self, pods: impl IntoIterator<Item = (usize, u32)>, basket: &mut Basket) -> Layout {
        let mut queue = Vec::new();
        for (item, count) in pods {
            if self.left[item] == 0 {
                queue.push((self.values[item] * self.jitter(), item));
            }
            self.left[item] += count;
        }
        queue.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut queue: Vec<_> = queue.into_iter().map(|(_, item)| item).collect();

        let mut layout = Layout::default();
        let mut rounds = 0;
        while let Some(&anchor) = queue.last() {
            match self.best_pattern(&queue, basket) {
                Some(pattern) => self.repeat(pattern, basket, &mut layout),
                None => layout.unplaced.push((anchor, std::mem::take(&mut self.left[anchor]))),
            }
            // Most items that run out are at the end. Sweeping all of a long queue each time would cost its square.
            rounds += 1;
            let whole = rounds % queue.len().div_ceil(SWEPT) == 0;
            let first = if whole { 0 } else { queue.len() - SWEPT };
            self.steps += (queue.len() - first) as u64 / 4;
            queue.extract_if(first.., |item| self.left[*item] == 0).for_each(drop);
            while queue.pop_if(|item| self.left[*item] == 0).is_some() {}
        }
        layout
    }

    fn jitter(&mut self) -> f64 {
        1.0 + self.noise * (self.chance.f64() - 0.5)
    }

    /// Uses a pattern for half as many nodes as there are pods for, so that later ones can differ.
    fn repeat(&mut self, pattern: Pattern, basket: &mut Basket, layout: &mut Layout) {
        let possible = pattern.pods.iter().map(|(item, count)| self.left[*item] / count).min().unwrap_or(1);
        for _ in 0..possible.div_ceil(2) {
            if basket.allows(pattern.bin) {
                basket.add(pattern.bin);
                pattern.pods.iter().for_each(|(item, count)| self.left[*item] -= count);
                layout.nodes.push(pattern.clone());
                self.steps += 8;
            }
        }
    }

    /// The best node for the last item of `queue`.
    fn best_pattern(&mut self, queue: &[usize], basket: &Basket) -> Option<Pattern> {
        let (problem, anchor) = (self.problem, *queue.last()?);
        let usable = |bin: &usize| {
            problem.bins[*bin].takes[anchor]
                && problem.items[anchor].per_node(&problem.bins[*bin]) > 0
                && basket.allows(*bin)
        };
        let usable: Vec<_> = (0..problem.bins.len()).filter(usable).collect();
        self.steps += 4 * problem.bins.len() as u64;
        if usable.is_empty() {
            return None;
        }
        let window = self.window(queue);
        let (mut best, mut scratch, mut pods) = (None::<(f64, Pattern)>, Vec::new(), Vec::new());
        for bin in self.shortlist(usable.clone()) {
            self.fill(bin, &window, &mut scratch, &mut pods);
            let pattern = Pattern { bin, pods };
            self.merits[bin] = self.merit(&pattern, queue, basket);
            let merit = self.merits[bin] * (1.0 + 0.1 * (self.jitter() - 1.0));
            pods = if best.as_ref().is_none_or(|(best, _)| merit > *best) {
                best.replace((merit, pattern)).map(|(_, pattern)| pattern.pods).unwrap_or_default()
            } else {
                pattern.pods
            };
        }
        let (_, mut pattern) = best?;
        let (volume, cost) = (pattern.volume(problem), |bin: usize| self.costs[bin] * f64::from(basket.step(bin)));
        for bin in usable.into_iter().filter(|_| !problem.bins[pattern.bin].terms.all_or_nothing).collect::<Vec<_>>() {
            if cost(bin) < cost(pattern.bin) && pattern.fits(problem, bin, &volume) {
                pattern.bin = bin;
            }
        }
        Some(pattern)
    }

    /// The bins not tried yet, those that did best, and a few others to keep the record fresh.
    fn shortlist(&mut self, mut bins: Vec<usize>) -> Vec<usize> {
        if bins.len() > SHORTLIST {
            bins.sort_by(|a, b| self.merits[*b].total_cmp(&self.merits[*a]));
            let kept = bins.partition_point(|bin| self.merits[*bin] == f64::INFINITY).max(SHORTLIST / 2);
            self.chance.shuffle(&mut bins[kept..]);
            self.steps += 8 * bins.len() as u64;
            bins.truncate(kept + SHORTLIST / 2);
        }
        bins
    }

    /// The items to fill from, the anchor first: the dearest, and a sample of all the others.
    fn window(&mut self, queue: &[usize]) -> Vec<Candidate> {
        let mut width = WINDOW;
        let items = loop {
            let (rest, dearest) = queue.split_at(queue.len().saturating_sub(width / 3));
            let stride = rest.len().div_ceil(width - width / 3).max(1);
            let sample = rest.iter().skip(self.chance.usize(..stride)).step_by(stride);
            let items: Vec<_> = dearest.iter().rev().chain(sample.rev()).copied().collect();
            let mut room = self.largest_room.map(|room| 2.0 * room);
            items.iter().for_each(|item| self.problem.items[*item].take_from(&mut room, self.left[*item].into()));
            if stride == 1 || width >= WIDEST_WINDOW || room.iter().any(|room| *room < 0.0) {
                break items;
            }
            width *= 2;
        };
        // A slight liking for large pods keeps the small ones for the gaps.
        let candidate = |item: usize| {
            let appeal = self.values[item].powf(1.03) * (1.0 + 0.4 * (self.jitter() - 1.0));
            Candidate { item, left: self.left[item], appeal }
        };
        items.into_iter().map(candidate).collect()
    }

    /// Starts with the anchor, and keeps adding the item that would make the most of the room left.
    fn fill(&mut self, bin: usize, window: &[Candidate], open: &mut Vec<Candidate>, pods: &mut Contents) {
        let (items, bin) = (&self.problem.items, &self.problem.bins[bin]);
        pods.clear();
        open.clear();
        open.extend(window.iter().filter(|candidate| bin.takes[candidate.item]));
        let mut room = bin.room;
        let mut next = Some((0, 1));
        while let Some((position, count)) = next.take() {
            let chosen = &mut open[position];
            chosen.left -= count;
            items[chosen.item].take_from(&mut room, count.into());
            if let Some(apart) = items[chosen.item].apart {
                self.tagged[apart.tag] += count;
            }
            match pods.iter_mut().find(|(item, _)| *item == chosen.item) {
                Some((_, sum)) => *sum += count,
                None => pods.push((chosen.item, count)),
            }

            self.steps += 2 + open.len() as u64;
            let (mut best, mut position) = (0.0, 0);
            while let Some(candidate) = open.get(position) {
                let item = &items[candidate.item];
                let times = item.times_in(&room);
                let allowed = item.apart.map_or(u32::MAX, |apart| apart.most.saturating_sub(self.tagged[apart.tag]));
                let most = (times as u32).min(candidate.left).min(allowed);
                if most == 0 {
                    open.swap_remove(position);
                    continue;
                }
                let promise = candidate.appeal * (times + f64::from(times as u32));
                if promise > best {
                    (best, next) = (promise, Some((position, most.min(times as u32 / 3).max(1))));
                }
                position += 1;
            }
        }
        pods.iter().filter_map(|(item, _)| items[*item].apart).for_each(|apart| self.tagged[apart.tag] = 0);
    }

    /// Value for money. Nodes that come all at once are worth no more than all the pods that they could hold.
    fn merit(&self, pattern: &Pattern, queue: &[usize], basket: &Basket) -> f64 {
        let (value, cost) = (pattern.value(&self.values), self.costs[pattern.bin]);
        match basket.step(pattern.bin) {
            0 => f64::MAX / 2.0,
            1 => value / cost,
            nodes => {
                let takers = queue.iter().filter(|item| self.problem.bins[pattern.bin].takes[**item]);
                let all: f64 = takers.map(|item| self.values[*item] * f64::from(self.left[*item])).sum();
                value.min(all / f64::from(nodes)) / cost
            }
        }
    }
}
