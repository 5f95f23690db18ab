//! kube-scheduler's filters.

mod neighbours;
mod volume_limits;
mod volumes;

use std::sync::LazyLock;

use core_types::{Name, Pod, PodGroup, Resources, Taint, TaintEffect, well_known};

pub(crate) use self::neighbours::Neighbours;
use self::volumes::Volumes;
use crate::node_info::NodeId;
use crate::{Filter, Misfit, NodeInfo, Profile, Snapshot};

static CORDON: LazyLock<Taint> =
    LazyLock::new(|| Taint::new(well_known::UNSCHEDULABLE_TAINT, "", TaintEffect::NoSchedule));

/// A pod with all that is the same for every node worked out. It lasts until the snapshot changes.
pub(crate) struct Prepared<'a> {
    pod: &'a Pod,
    pub(crate) neighbours: Neighbours,
    pub(crate) volumes: Volumes,
}

impl Snapshot {
    /// Whether the scheduler would let `pod` onto `node`.
    ///
    /// The pod's own `node` is not read, so a running pod can be tried elsewhere; remove it first, or it counts as its
    /// own neighbour. This changes nothing but the counts that the snapshot keeps to answer the next call sooner.
    pub fn check(&mut self, pod: &Pod, node: &str) -> Result<(), Misfit> {
        let id = *self.ids.get(node).ok_or(Misfit::UnknownNode)?;
        self.prepare(pod)?.check(self, id)
    }

    /// For each group, whether resources are all that its pods and those of the other groups have to do with each
    /// other. If one such pod passes [`check`](Self::check) on a node, as many do as there is room for.
    pub fn independent(&self, groups: &[PodGroup]) -> Vec<bool> {
        let is_plain = |pod: &Pod| {
            let shape = &pod.shape;
            !shape.heeds_neighbours()
                && shape.host_ports.is_empty()
                && shape.inline_volumes.is_empty()
                && pod.claims.is_empty()
        };
        let watched = self.census.watched(groups);
        groups.iter().zip(watched).map(|(group, watched)| !watched && is_plain(group.sample())).collect()
    }

    /// Fails if the pod can run on no node at all.
    pub(crate) fn prepare<'a>(&mut self, pod: &'a Pod) -> Result<Prepared<'a>, Misfit> {
        if let Some(why) = &pod.shape.unsupported {
            return Err(Misfit::Unsupported(why.clone()));
        }
        self.census.tidy();
        let volumes = Volumes::new(pod, &self.storage, &self.profile)?;
        let neighbours = Neighbours::new(pod, &mut self.census, &self.nodes, &self.profile);
        Ok(Prepared { pod, neighbours, volumes })
    }
}

impl Prepared<'_> {
    pub(crate) fn check(&self, snapshot: &Snapshot, id: NodeId) -> Result<(), Misfit> {
        let (profile, info, shape) = (&snapshot.profile, &snapshot.nodes[id], &self.pod.shape);
        let node = info.node();
        if node.unschedulable && profile.runs(Filter::NodeUnschedulable) && !shape.tolerates(&CORDON) {
            return Err(Misfit::Cordoned);
        }
        if let Some(taint) = shape.untolerated(node).filter(|_| profile.runs(Filter::TaintToleration)) {
            return Err(Misfit::Taint(taint.clone()));
        }
        let selected = shape.selects(node) && self.pod.only_node.as_ref().is_none_or(|only| *only == node.name);
        if !selected && profile.runs(Filter::NodeAffinity) {
            return Err(Misfit::NodeAffinity);
        }
        let mut taken = info.pods().iter().flat_map(|other| &other.shape.host_ports);
        if !shape.host_ports.is_empty()
            && profile.runs(Filter::NodePorts)
            && taken.any(|taken| shape.host_ports.iter().any(|port| port.clashes_with(taken)))
        {
            return Err(Misfit::Ports);
        }
        if !has_room(&shape.requests, info, profile) {
            return Err(Misfit::Insufficient(lacking(&shape.requests, info, profile).map(Name::from).collect()));
        }
        self.volumes.check(self.pod, info, &snapshot.storage, profile)?;
        self.neighbours.check(&snapshot.census, id)
    }
}

pub(crate) fn has_room(requests: &Resources, info: &NodeInfo, profile: &Profile) -> bool {
    lacking(requests, info, profile).next().is_none() || !profile.runs(Filter::NodeResourcesFit)
}

/// The resources that the node has too little of. What a pod does not ask for is never lacking.
fn lacking<'a>(requests: &'a Resources, info: &'a NodeInfo, profile: &'a Profile) -> impl Iterator<Item = &'a str> {
    let (all, used) = (&info.node().allocatable, info.requested());
    let basic = [
        ("pods", 1, all.pods, used.pods),
        ("cpu", requests.cpu, all.cpu, used.cpu),
        ("memory", requests.memory, all.memory, used.memory),
        ("ephemeral-storage", requests.ephemeral_storage, all.ephemeral_storage, used.ephemeral_storage),
    ];
    let others = requests.others().iter().filter(|(name, _)| !profile.ignores(name));
    (basic.into_iter())
        .chain(others.map(|(name, amount)| (name.as_str(), *amount, all.get(name), used.get(name))))
        .filter(|(_, amount, all, used)| *amount > 0 && *amount > all.saturating_sub(*used))
        .map(|(name, ..)| name)
}
