//! Why each group can or cannot take a pod.

use std::collections::BTreeMap;
use std::sync::Arc;

use core_types::{Name, Pod, PodGroup, Template};
use hashbrown::HashSet;
use scheduling::{Misfit, Snapshot};
use serde::{Deserialize, Serialize};

use super::{Market, Stall, unhelped};
use crate::totals::Totals;
use crate::{Obstacle, Refusal, Unhelped};

const PROBE: &str = "~probe";
/// How many groups of pods are explained at once, which bounds the memory that their reasons take.
const BATCH: usize = 256;

/// What one group could do for a pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    /// The group.
    pub group: Name,
    /// Why a new node of it would refuse the pod, in the scheduler's words; none if it would take it.
    pub misfit: Vec<String>,
    /// Why it cannot grow, whatever the pod.
    pub closed: Option<Name>,
}

/// Tries each pod by itself on a new node of `template`, and reports it by its position.
pub(super) fn misfits<'p>(
    snapshot: &mut Snapshot,
    template: &Template,
    pods: impl IntoIterator<Item = &'p Arc<Pod>>,
    mut report: impl FnMut(usize, Option<Misfit>),
) {
    let mut fork = snapshot.fork();
    fork.add_from_template(template, PROBE.into());
    for (position, pod) in pods.into_iter().enumerate() {
        report(position, fork.check(pod, PROBE).err());
    }
}

pub(crate) fn explain(snapshot: &mut Snapshot, stalls: &[Stall], totals: &Totals<'_>, pod: &Arc<Pod>) -> Vec<Verdict> {
    let verdict = |stall: &Stall| {
        let mut misfit = Vec::new();
        if let Some(template) = &stall.template {
            misfits(snapshot, template, [pod], |_, found| misfit.extend(found.iter().flat_map(Misfit::reasons)));
        }
        Verdict { group: stall.group.id.clone(), misfit, closed: stall.room(totals).err() }
    };
    stalls.iter().map(verdict).collect()
}

/// The groups that refuse some pods, by cause. Few causes differ, and putting one into words is what costs.
#[derive(Clone, Default)]
struct Causes {
    groups: Vec<(Result<Name, Misfit>, Vec<Name>)>,
    has_taker: bool,
}

impl Causes {
    fn add(&mut self, cause: Result<Name, Misfit>, group: &Name) {
        match self.groups.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, groups)) => groups.push(group.clone()),
            None => self.groups.push((cause, vec![group.clone()])),
        }
    }

    fn refusals(self) -> Arc<[Refusal]> {
        let mut by_reason: BTreeMap<Name, Vec<Name>> = BTreeMap::new();
        for (cause, groups) in self.groups {
            for reason in
                cause.map_or_else(|misfit| misfit.reasons().into_iter().map(Name::from).collect(), |it| vec![it])
            {
                by_reason.entry(reason).or_default().extend_from_slice(&groups);
            }
        }
        by_reason.into_iter().map(|(reason, groups)| Refusal { reason, groups }).collect()
    }
}

impl Market<'_> {
    /// The pods still wanted, and why.
    pub(super) fn unhelped(&mut self) -> Vec<Unhelped> {
        let pods = self.pods();
        if self.totals.nodes_left() == 0 {
            return pods.iter().map(|group| unhelped(group, Obstacle::MaxNodesTotal)).collect();
        }
        let undecided = Obstacle::Deferred(Name::from(match self.closed {
            true => "this decision has bought all that it may",
            false => "a group could take it, but none was chosen",
        }));
        let mut known: HashSet<Arc<[Refusal]>> = HashSet::new();
        let mut all = Vec::with_capacity(pods.len());
        for batch in pods.chunks(BATCH) {
            for (group, causes) in batch.iter().zip(self.causes(batch)) {
                let obstacle = match causes.has_taker {
                    true => undecided.clone(),
                    false => Obstacle::Refused(known.get_or_insert(causes.refusals()).clone()),
                };
                all.push(unhelped(group, obstacle));
            }
        }
        all
    }

    fn causes(&mut self, pods: &[PodGroup]) -> Vec<Causes> {
        let mut causes = vec![Causes::default(); pods.len()];
        for stall in &self.stalls {
            let closed = stall.room(&self.totals).err();
            let mut report = |position: usize, misfit: Option<Misfit>| match misfit.map(Err).or(closed.clone().map(Ok))
            {
                Some(cause) => causes[position].add(cause, &stall.group.id),
                None => causes[position].has_taker = true,
            };
            match &stall.template {
                Some(template) => misfits(self.snapshot, template, pods.iter().map(PodGroup::sample), report),
                None => (0..pods.len()).for_each(|position| report(position, None)),
            }
        }
        causes
    }
}
