use std::collections::BTreeMap;

use core_types::{Name, Node};

use crate::{Bounds, CustomResourcesProcessor, Limits};

/// What a set of nodes adds up to, against the limits on the whole cluster.
#[derive(Clone)]
pub(crate) struct Totals<'a> {
    limits: &'a Limits,
    resources: &'a dyn CustomResourcesProcessor,
    gpu_label: &'a str,
    nodes: i64,
    cpu: i128,
    memory: i128,
    devices: BTreeMap<Name, i128>,
}

/// One limited resource of a node.
struct Share<'n> {
    name: &'n str,
    amount: i128,
    total: i128,
    min: i128,
    max: i128,
}

impl<'a> Totals<'a> {
    pub(crate) fn of<'n>(
        nodes: impl IntoIterator<Item = &'n Node>,
        limits: &'a Limits,
        resources: &'a dyn CustomResourcesProcessor,
        gpu_label: &'a str,
    ) -> Self {
        let mut totals = Self { limits, resources, gpu_label, nodes: 0, cpu: 0, memory: 0, devices: BTreeMap::new() };
        nodes.into_iter().for_each(|node| totals.add(node, 1));
        totals
    }

    /// With so many more of each node.
    pub(crate) fn with<'n>(mut self, nodes: impl Iterator<Item = (&'n Node, u32)>) -> Self {
        nodes.for_each(|(node, count)| self.add(node, count.into()));
        self
    }

    /// Adds so many like nodes; a negative count subtracts.
    pub(crate) fn add(&mut self, node: &Node, count: i64) {
        self.nodes += count;
        if node.labels.has("type", "virtual-kubelet") {
            return;
        }
        let times = |amount| i128::from(amount) * i128::from(count);
        self.cpu += times(node.capacity.cpu);
        self.memory += times(node.capacity.memory);
        if let Some((kind, amount)) = self.limited_devices(node) {
            *self.devices.entry(kind.clone()).or_default() += times(amount);
        }
    }

    fn limited_devices<'n>(&self, node: &'n Node) -> Option<(&'n Name, i64)> {
        self.resources.devices(node, self.gpu_label).filter(|(kind, _)| self.limits.gpus.contains_key(*kind))
    }

    fn shares<'n>(&self, node: &'n Node) -> impl Iterator<Item = Share<'n>> {
        let share = |name, amount: i64, total, bounds: Bounds, unit: i128| Share {
            name,
            amount: amount.into(),
            total,
            min: unit * i128::from(bounds.min),
            max: unit * i128::from(bounds.max),
        };
        let devices = self.limited_devices(node).map(|(kind, amount)| {
            share(kind.as_str(), amount, self.devices.get(kind).copied().unwrap_or(0), self.limits.gpus[kind], 1)
        });
        let cpu = share("cpu", node.capacity.cpu, self.cpu, self.limits.cores, 1000);
        let memory = share("memory", node.capacity.memory, self.memory, self.limits.memory, 1);
        [cpu, memory].into_iter().chain(devices).filter(|share| share.amount > 0)
    }

    pub(crate) fn node_count(&self) -> u32 {
        clamp(self.nodes.into())
    }

    /// How many more nodes `--max-nodes-total` allows.
    pub(crate) fn nodes_left(&self) -> u32 {
        if self.limits.max_nodes == 0 { u32::MAX } else { self.limits.max_nodes.saturating_sub(self.node_count()) }
    }

    /// How many more like `node` the limits on resources allow.
    pub(crate) fn room_for(&self, node: &Node) -> u32 {
        self.shares(node).map(|share| clamp((share.max - share.total) / share.amount)).min().unwrap_or(u32::MAX)
    }

    /// Each limited resource of `node`, how much of it the node has, and how much may be added.
    pub(crate) fn demands<'n>(&self, node: &'n Node) -> impl Iterator<Item = (&'n str, i64, i64)> {
        let narrow = |amount: i128| amount.clamp(0, i64::MAX.into()) as i64;
        self.shares(node).map(move |share| (share.name, narrow(share.amount), narrow(share.max - share.total)))
    }

    /// The resources whose maximum `count` more like `node` would break.
    pub(crate) fn exceeded_by<'n>(&self, node: &'n Node, count: u32) -> impl Iterator<Item = &'n str> {
        let exceeds = move |share: &Share<'_>| share.total + share.amount * i128::from(count) > share.max;
        self.shares(node).filter(exceeds).map(|share| share.name)
    }

    /// A resource that would fall below its minimum without `node`.
    pub(crate) fn short_without<'n>(&self, node: &'n Node) -> Option<&'n str> {
        self.shares(node).find(|share| share.min > 0 && share.total - share.amount < share.min).map(|share| share.name)
    }
}

fn clamp(count: i128) -> u32 {
    count.max(0).try_into().unwrap_or(u32::MAX)
}
