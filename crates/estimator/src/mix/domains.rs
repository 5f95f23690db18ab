//! Shares out pods with constraints over zones, or any domain wider than a node, before nodes are chosen.

use std::sync::Arc;

use core_types::well_known::HOSTNAME_LABEL;
use core_types::{Name, Pod, PodShape, Resources};
use indexmap::IndexMap;
use scheduling::Snapshot;

use super::Market;
use crate::packing::{NAME_PREFIX, OldNodes};

/// Some pods of a group, and the offers that they may go to.
pub(super) struct Share {
    pub(super) group: usize,
    pub(super) count: u32,
    pub(super) offers: Vec<usize>,
}

/// The groups in an order in which they can be placed: those that must be near others come last.
pub(super) fn placing_order(market: &Market) -> Vec<usize> {
    let pods = market.request.pods;
    let mut order: Vec<_> = (0..pods.len()).collect();
    order.sort_by_key(|group| {
        let shape = &pods[*group].sample().shape;
        (!shape.affinity.is_empty(), wide_keys(shape).next().is_none())
    });
    order
}

pub(super) fn share_out(snapshot: &mut Snapshot, market: &Market) -> Vec<Share> {
    let (mut fork, mut old_nodes) = (snapshot.fork(), OldNodes::default());
    let mut shares = Vec::new();
    for group in placing_order(market) {
        let pods = &market.request.pods[group];
        let usable = |offer: &usize| market.kinds[*offer].admits[group] && market.request.offers[*offer].max_nodes > 0;
        let offers: Vec<_> = (0..market.kinds.len()).filter(usable).collect();
        if wide_keys(&pods.sample().shape).next().is_none() {
            shares.push(Share { group, count: pods.len() as u32, offers });
            continue;
        }
        let mut regions = regions(&mut fork, market, group, offers);
        let weightless = Arc::new(without_node_constraints(&pods.sample().shape));
        for pod in pods.iter() {
            if old_nodes.take(&mut fork, pod) {
                continue;
            }
            let pod = Pod { shape: weightless.clone(), claims: Box::default(), ..Pod::clone(pod) };
            let takes = |region: &&mut Region| region.count < region.room && fork.check(&pod, &region.probe).is_ok();
            let Some(region) = regions.iter_mut().find(takes) else { break };
            region.count += 1;
            fork.add_pod(Arc::new(pod), &region.probe);
        }
        shares.extend(regions.into_iter().map(|Region { count, offers, .. }| Share { group, count, offers }));
    }
    shares.retain(|share| share.count > 0 && !share.offers.is_empty());
    shares
}

/// Offers that are alike to a group's constraints.
struct Region {
    offers: Vec<usize>,
    /// One node without bounds that stands for all that may be bought there.
    probe: Name,
    room: u32,
    count: u32,
}

/// Cheapest first, with their probes added to the snapshot.
fn regions(snapshot: &mut Snapshot, market: &Market, group: usize, mut offers: Vec<usize>) -> Vec<Region> {
    let shape = &market.request.pods[group].sample().shape;
    let fit = |offer: usize| market.kinds[offer].free.room_for(&shape.requests).max(1);
    let cost_per_pod = |offer: &usize| market.costs.per_node[*offer] / f64::from(fit(*offer));
    offers.sort_by(|a, b| cost_per_pod(a).total_cmp(&cost_per_pod(b)));
    let mut regions: IndexMap<Vec<_>, Region> = IndexMap::new();
    for offer in offers {
        let node = &market.kinds[offer].template.node;
        let region = regions.entry(wide_keys(shape).map(|key| node.labels.get(key)).collect()).or_insert_with(|| {
            let probe = Name::from(format!("{NAME_PREFIX}{offer}"));
            if snapshot.node(&probe).is_none() {
                let mut node = node.renamed(&probe);
                node.allocatable.pods = i64::MAX;
                snapshot.set_node(Arc::new(node));
            }
            Region { offers: Vec::new(), probe, room: 0, count: 0 }
        });
        region.offers.push(offer);
        region.room = region.room.saturating_add(fit(offer).saturating_mul(market.request.offers[offer].max_nodes));
    }
    regions.into_values().collect()
}

fn wide_keys(shape: &PodShape) -> impl Iterator<Item = &Name> {
    let terms = shape.affinity.iter().chain(&shape.anti_affinity).map(|term| &term.topology_key);
    terms.chain(shape.spread.iter().map(|constraint| &constraint.topology_key)).filter(|key| *key != HOSTNAME_LABEL)
}

/// The shape less all that would keep many such pods off one node.
fn without_node_constraints(shape: &PodShape) -> PodShape {
    let mut shape = PodShape {
        requests: Resources::default(),
        host_ports: Vec::new(),
        inline_volumes: Vec::new(),
        ..shape.clone()
    };
    shape.spread.retain(|constraint| constraint.topology_key != HOSTNAME_LABEL);
    shape.affinity.retain(|term| term.topology_key != HOSTNAME_LABEL);
    shape.anti_affinity.retain(|term| term.topology_key != HOSTNAME_LABEL);
    shape
}
