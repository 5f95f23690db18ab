use std::sync::Arc;

use core_types::{Name, Pod, PodGroup, Template};
use scheduling::Snapshot;

use crate::kind::Kind;
use crate::packing::{Cursor, NewNode, Packed, Packing};
use crate::{EstimationContext, EstimationLimiter, EstimationPodOrderer, LargestFirst, LimitHit};

/// The new nodes that one group would need.
#[derive(Clone, Debug, Default)]
pub struct Estimate {
    /// The pods on each new node. None is empty.
    pub nodes: Vec<Vec<PodGroup>>,
    /// Spread pods that fit these existing nodes, once the new ones hold theirs.
    pub on_old_nodes: Vec<(Name, Arc<Pod>)>,
    /// What refused a node that more pods would have fitted.
    pub limit: Option<LimitHit>,
}

/// Works out how many nodes of one group pending pods need.
pub trait Estimator: Send {
    /// Places `pods` on new copies of `template`, leaving out those that fit none. The snapshot ends up unchanged.
    fn estimate(
        &mut self,
        snapshot: &mut Snapshot,
        pods: &[PodGroup],
        template: &Template,
        context: &EstimationContext,
    ) -> Estimate;
}

/// Puts each pod on the first new node that takes it, and opens another when none does.
pub struct BinPacking {
    /// Bounds each estimate.
    pub limiter: Box<dyn EstimationLimiter>,
    /// Decides which pods go first.
    pub orderer: Box<dyn EstimationPodOrderer>,
}

impl BinPacking {
    /// Places the largest pods first.
    pub fn new(limiter: impl EstimationLimiter + 'static) -> Self {
        Self { limiter: Box::new(limiter), orderer: Box::new(LargestFirst) }
    }
}

impl Estimator for BinPacking {
    fn estimate(
        &mut self,
        snapshot: &mut Snapshot,
        pods: &[PodGroup],
        template: &Template,
        context: &EstimationContext,
    ) -> Estimate {
        let mut estimation = self.limiter.start_estimation(pods, context);
        let mut groups = pods.to_vec();
        self.orderer.order(&mut groups, template, context.group);
        let kinds = Kind::of_each(snapshot, &groups, [template]);
        let mut packing = Packing::new(snapshot, &groups, &kinds);
        let mut limit = None;
        // The second pass is for pods that must be near others that came later in the order.
        let with_affinity = (0..groups.len()).filter(|group| !groups[*group].sample().shape.affinity.is_empty());
        for group in (0..groups.len()).chain(with_affinity) {
            let mut cursor = Cursor::default();
            packing.fill(group, &mut cursor);
            while limit.is_none() && packing.would_take(0, group) {
                limit = estimation.permission_to_add_node().err();
                if limit.is_none() {
                    packing.open_for(0, group, &mut cursor);
                }
            }
        }
        let Packed { nodes, on_old_nodes, .. } = packing.finish();
        Estimate { nodes: nodes.into_iter().map(NewNode::into_pods).collect(), on_old_nodes, limit }
    }
}
