//! Keeping a pod within what a node can hold.

use std::cmp::Reverse;

use super::{Cap, Row};
use crate::amounts::{scale, total};
use crate::{PodShape, Recommendation, Resource, ResourceList, Vpa};

/// The room on the largest nodes: those that no other beats on both CPU and memory. The default caps nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeSizes(Vec<[i64; 2]>);

/// From each node's millicores and bytes.
impl FromIterator<[i64; 2]> for NodeSizes {
    fn from_iter<I: IntoIterator<Item = [i64; 2]>>(nodes: I) -> Self {
        let mut sizes: Vec<_> = nodes.into_iter().filter(|size| size.iter().all(|room| *room > 0)).collect();
        sizes.sort_unstable_by_key(|size| Reverse(*size));
        sizes.dedup_by(|[_, memory], [_, of_one_with_more_cpu]| memory <= of_one_with_more_cpu);
        sizes.shrink_to_fit();
        Self(sizes)
    }
}

impl NodeSizes {
    /// Lowers a VPA's `recommendation` until a pod of this shape fits some node.
    pub fn fit(&self, recommendation: &mut Recommendation, vpa: &Vpa, shape: &PodShape) {
        let containers = shape.containers.iter().enumerate();
        let mut rows: Vec<_> = containers.map(|(index, it)| Row::new(index, it, vpa, recommendation)).collect();
        self.cap(&mut rows, &shape.overhead);
        for row in rows {
            let name = &row.container.name;
            let Some(published) = recommendation.containers.iter_mut().find(|it| it.container_name == *name) else {
                continue;
            };
            for (resource, _) in row.caps.iter().filter(|(_, cap)| *cap == Cap::LargestNode) {
                let lower_to = |list: &ResourceList| {
                    let most = list.amount(resource).unwrap_or(i64::MAX);
                    move |amount: i64| amount.min(most)
                };
                published.target.adjust(resource, lower_to(&row.wanted.target));
                published.lower_bound.adjust(resource, lower_to(&row.wanted.lower_bound));
            }
        }
    }

    pub(super) fn cap(&self, rows: &mut [Row<'_>], overhead: &ResourceList) {
        let demand = Resource::SCALED.map(|resource| Demand::new(rows, overhead, &resource));
        let met = |node: &&[i64; 2]| {
            let [cpu, memory] = [0, 1].map(|index| demand[index].permille_met_by(node[index]));
            (cpu.min(memory), memory, cpu)
        };
        let Some(node) = self.0.iter().max_by_key(met) else { return };
        for ((resource, demand), room) in Resource::SCALED.iter().zip(&demand).zip(node) {
            let granted = demand.granted_by(*room);
            for row in rows.iter_mut().filter(|_| granted < demand.wanted) {
                let Some(wanted) = row.wanted.target.positive(resource) else { continue };
                let target = scale(wanted, granted, demand.wanted).max(1);
                row.wanted.target.set(resource, target);
                // Some slack, so that a node with a little more room is no reason to evict.
                row.wanted.lower_bound.adjust(resource, |lower| lower.min(target - target / 10));
                row.note(resource, true, Cap::LargestNode);
            }
        }
    }
}

/// What a pod needs of one resource.
struct Demand {
    /// The targets of the recommended containers.
    wanted: i64,
    /// The requests of the same containers.
    current: i64,
    /// Everything else.
    fixed: i64,
}

impl Demand {
    fn new(rows: &[Row<'_>], overhead: &ResourceList, resource: &Resource) -> Self {
        let requests = |recommended: bool| {
            let rows = rows.iter().filter(move |row| row.wanted.target.get(resource).is_some() == recommended);
            rows.map(|row| row.request(resource))
        };
        Self {
            wanted: total(rows.iter().filter_map(|row| row.wanted.target.amount(resource))),
            current: total(requests(true)),
            fixed: total(requests(false).chain(overhead.positive(resource))),
        }
    }

    /// A pod that is already too large keeps what it has: it may be meant for a node that has yet to be added.
    fn granted_by(&self, room: i64) -> i64 {
        self.wanted.min((room - self.fixed).max(self.current))
    }

    fn permille_met_by(&self, room: i64) -> i64 {
        scale(1000, room, self.wanted.saturating_add(self.fixed)).min(1000)
    }
}
