//! kube-scheduler's scoring, with its default weights. Image locality is left out, as the model has no images.
//!
//! [`Scheduler`] applies all of it. The parts are public for those who must score many made-up nodes quickly.

mod resources;
mod spread;

use core_types::{Name, Node, Pod};

pub use self::resources::Load;
pub use self::spread::{crowding, soft_spread, spread_score};
use crate::census::{Eligibility, Query};
use crate::filters::has_room;
use crate::node_info::NodeId;
use crate::{Filter, Snapshot};

const MAX_SCORE: i64 = 100;
const TAINT_WEIGHT: i64 = 3;
const NODE_AFFINITY_WEIGHT: i64 = 2;
const POD_AFFINITY_WEIGHT: i64 = 2;

/// Chooses a pod's node as kube-scheduler does. In a large cluster it scores only a share of the nodes, starting
/// where it last stopped, and it breaks ties by chance.
#[derive(Clone, Debug)]
pub struct Scheduler {
    chance: fastrand::Rng,
    /// The first node, by name, of the next search.
    resume_at: Name,
}

impl Scheduler {
    /// The same seed gives the same choices.
    pub fn new(seed: u64) -> Self {
        Self { chance: fastrand::Rng::with_seed(seed), resume_at: Name::default() }
    }

    /// Where `pod` would land, if anywhere. It is not added there. Its nominated node is taken if that will do.
    pub fn choose(&mut self, snapshot: &mut Snapshot, pod: &Pod) -> Option<Name> {
        if let Some(nominated) = &pod.nominated_node
            && snapshot.check(pod, nominated).is_ok()
        {
            return Some(nominated.clone());
        }
        let feasible = self.feasible(snapshot, pod);
        let totals = if feasible.len() > 1 { scores(snapshot, pod, &feasible) } else { vec![0; feasible.len()] };
        let best = totals.iter().max()?;
        let tied: Vec<_> = feasible.iter().zip(&totals).filter(|(_, total)| *total == best).collect();
        self.chance.choice(tied).map(|(id, _)| snapshot.nodes[*id].node().name.clone())
    }

    fn feasible(&mut self, snapshot: &mut Snapshot, pod: &Pod) -> Vec<NodeId> {
        let Ok(prepared) = snapshot.prepare(pod) else { return Vec::new() };
        let passes = |id: &NodeId| {
            // Lack of room is the usual refusal, and wording it is dearer than finding it.
            has_room(&pod.shape.requests, &snapshot.nodes[*id], &snapshot.profile)
                && prepared.check(snapshot, *id).is_ok()
        };
        if let Some(only) = &pod.only_node {
            return snapshot.ids.get(only).copied().filter(passes).into_iter().collect();
        }
        let mut round =
            snapshot.in_order.range(self.resume_at.clone()..).chain(snapshot.in_order.range(..self.resume_at.clone()));
        let feasible = round.by_ref().map(|(_, id)| *id).filter(passes).take(enough(snapshot.node_count())).collect();
        if let Some((name, _)) = round.next() {
            self.resume_at = name.clone();
        }
        feasible
    }
}

/// How many feasible nodes the scheduler looks for in a cluster of this size.
fn enough(nodes: usize) -> usize {
    let percent = 50_usize.saturating_sub(nodes / 125).max(5);
    (nodes * percent / 100).max(100)
}

fn scores(snapshot: &mut Snapshot, pod: &Pod, feasible: &[NodeId]) -> Vec<i64> {
    let shape = &pod.shape;
    let infos = || feasible.iter().map(|id| &snapshot.nodes[*id]);
    let mut totals: Vec<_> =
        infos().map(|info| snapshot.profile.scoring.score(shape, &info.node().allocatable, &info.load)).collect();

    let mut add_share_of_most = |plugin, weight: i64, measure: &dyn Fn(&Node) -> i64| {
        let measures: Vec<_> = infos().map(|info| measure(info.node())).collect();
        if let Some(most) = measures.iter().max().filter(|most| **most > 0 && snapshot.profile.scores(plugin)) {
            totals.iter_mut().zip(&measures).for_each(|(total, value)| *total += weight * (MAX_SCORE * value / most));
        }
    };
    add_share_of_most(Filter::TaintToleration, -TAINT_WEIGHT, &|node| {
        node.taints.iter().filter(|taint| !taint.repels() && !shape.tolerates(taint)).count() as i64
    });
    add_share_of_most(Filter::NodeAffinity, NODE_AFFINITY_WEIGHT, &|node| {
        shape.preferences.nodes.iter().filter(|wish| wish.term.matches(node)).map(|wish| i64::from(wish.weight)).sum()
    });

    if snapshot.profile.scores(Filter::PodTopologySpread) {
        spread::add_scores(snapshot, pod, feasible, &mut totals);
    }
    if snapshot.profile.scores(Filter::InterPodAffinity) {
        add_pod_affinity(snapshot, pod, feasible, &mut totals);
    }
    totals
}

fn add_pod_affinity(snapshot: &mut Snapshot, pod: &Pod, feasible: &[NodeId], totals: &mut [i64]) {
    let census = &mut snapshot.census;
    let mut gauges: Vec<_> = census.attractions(pod).map(|gauge| (gauge, 1)).collect();
    for wish in &pod.shape.preferences.pods {
        let query = Query::of_term(&wish.term, pod);
        let gauge = census.tally([query], &wish.term.topology_key, Eligibility::default(), &snapshot.nodes);
        gauges.push((gauge, i64::from(wish.weight)));
    }
    let pull = |id: &NodeId| -> i64 {
        gauges.iter().map(|(gauge, weight)| weight * i64::from(census.read(*gauge).at(*id).unwrap_or(0))).sum()
    };
    let pulls: Vec<_> = feasible.iter().map(pull).collect();
    if let (Some(least), Some(most)) = (pulls.iter().min(), pulls.iter().max())
        && least < most
    {
        for (total, pull) in totals.iter_mut().zip(&pulls) {
            *total += POD_AFFINITY_WEIGHT * (MAX_SCORE * (pull - least) / (most - least));
        }
    }
}
