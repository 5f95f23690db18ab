//! What the scheduler reserves for a pod.

use core_types::{MIB, Quantity, Resources};

use crate::pod::{Container, ContainerStatus, PodSpec, PodStatus};
use crate::wire::Map;

pub(crate) type ResourceList<'a> = Map<'a, Quantity>;

const NANO: i128 = 1_000_000_000;
const NANO_PER_MILLI: i128 = 1_000_000;
/// TPUs are attached to pods after scheduling, so no node offers them.
const TPU_PREFIX: &str = "cloud-tpus.google.com/";

message! {
    pub(crate) struct Requirements<'a> {
        limits: ResourceList<'a>,
        requests: ResourceList<'a> = 2,
    }
}

impl<'a> ResourceList<'a> {
    pub(crate) fn to_model(&self) -> Resources {
        self.iter().map(|(name, quantity)| (name, *quantity)).collect()
    }

    pub(crate) fn from_model(resources: &'a Resources) -> Self {
        Self(resources.quantities().map(|(name, quantity)| (name.into(), quantity)).collect())
    }

    fn nanos(&self, resource: &str) -> Option<i128> {
        self.get(resource).map(|quantity| quantity.nanos())
    }
}

impl Requirements<'_> {
    /// Requests the limit of each resource that has no request and passes `applies`.
    pub(crate) fn imply_requests(&mut self, applies: impl Fn(&str) -> bool) {
        for (name, limit) in &self.limits.0 {
            if self.requests.get(name).is_none() && applies(name) {
                self.requests.0.push((name.clone(), *limit));
            }
        }
    }
}

/// The stages of an in-place resize, each of which may hold different requests for a container.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Desired,
    Allocated,
    Actuated,
}

/// Works out one resource at a time, exactly, and rounds only the total.
pub(crate) struct Demand<'p, 'a> {
    spec: &'p PodSpec<'a>,
    status: &'p PodStatus<'a>,
    /// The kubelet has refused the desired requests for good.
    infeasible: bool,
    stages: &'static [Stage],
}

impl<'p, 'a> Demand<'p, 'a> {
    pub(crate) fn new(spec: &'p PodSpec<'a>, status: &'p PodStatus<'a>) -> Self {
        let infeasible = status.condition("PodResizePending").is_some_and(|pending| pending.reason == "Infeasible");
        let reported = |status: &ContainerStatus<'_>| {
            !(status.allocated_resources.is_empty() && status.resources.requests.is_empty())
        };
        let stages: &[Stage] = if infeasible {
            &[Stage::Allocated, Stage::Actuated]
        } else if status.containers().any(reported) {
            &[Stage::Desired, Stage::Allocated, Stage::Actuated]
        } else {
            &[Stage::Desired]
        };
        Self { spec, status, infeasible, stages }
    }

    pub(crate) fn requests(&self) -> Resources {
        let mut requests = Resources::new(self.total("cpu", 0), self.total("memory", 0));
        let desired = self.spec.all_containers().map(|container| &container.resources.requests);
        let reported =
            self.status.containers().flat_map(|status| [&status.allocated_resources, &status.resources.requests]);
        let lists = desired.chain(reported).chain([&self.spec.resources.requests, &self.spec.overhead]);
        for (name, _) in lists.flat_map(Map::iter) {
            if !matches!(name, "cpu" | "memory" | "pods") && !name.starts_with(TPU_PREFIX) && requests.get(name) == 0 {
                requests.set(name, self.total(name, 0));
            }
        }
        requests
    }

    /// The millicores and bytes that scoring adds to `requests`, for containers that ask for none.
    pub(crate) fn assumed(&self, requests: &Resources) -> (i64, i64) {
        let extra = |resource, default| {
            let lacks = |container: &Container<'_>| container.resources.requests.get(resource).is_none();
            let lacking = self.spec.all_containers().any(lacks);
            if lacking { self.total(resource, default).saturating_sub(requests.get(resource)) } else { 0 }
        };
        (extra("cpu", 100 * NANO_PER_MILLI), extra("memory", i128::from(200 * MIB) * NANO))
    }

    /// In the model's units. A container that does not ask for `resource` counts as `default` billionths.
    fn total(&self, resource: &str, default: i128) -> i64 {
        let nanos = self.pod_level(resource).unwrap_or_else(|| {
            self.stages.iter().map(|stage| self.containers(resource, *stage, default)).fold(0, i128::max)
        });
        let nanos = nanos.saturating_add(self.spec.overhead.nanos(resource).unwrap_or(0)).max(0).unsigned_abs();
        let unit = if resource == "cpu" { NANO_PER_MILLI } else { NANO };
        nanos.div_ceil(unit.unsigned_abs()).try_into().unwrap_or(i64::MAX)
    }

    fn pod_level(&self, resource: &str) -> Option<i128> {
        let desired = self.spec.resources.requests.nanos(resource)?;
        if !matches!(resource, "cpu" | "memory") && !resource.starts_with("hugepages-") {
            return None;
        }
        // What the status reports includes the overhead.
        let overhead = self.spec.overhead.nanos(resource).unwrap_or(0);
        let reported =
            self.status.allocated_resources.nanos(resource).max(self.status.resources.requests.nanos(resource));
        Some(match reported.map(|reported| reported.saturating_sub(overhead)) {
            Some(reported) if self.infeasible => reported,
            Some(reported) => reported.max(desired),
            None => desired,
        })
    }

    /// The larger of the running total and the peak during start-up.
    fn containers(&self, resource: &str, stage: Stage, default: i128) -> i128 {
        let amount = |container| self.list(container, stage).and_then(|list| list.nanos(resource)).unwrap_or(default);
        let (mut sidecars, mut peak) = (0_i128, 0);
        for container in &self.spec.init_containers {
            let starting = sidecars.saturating_add(amount(container));
            peak = peak.max(starting);
            if container.is_sidecar() {
                sidecars = starting;
            }
        }
        self.spec.containers.iter().map(amount).fold(sidecars, i128::saturating_add).max(peak)
    }

    /// A container's requests at `stage`, or else at the one before.
    fn list(&self, container: &'p Container<'a>, stage: Stage) -> Option<&'p ResourceList<'a>> {
        if stage != Stage::Desired
            && let Some(status) = self.status.containers().find(|status| *status.name == *container.name)
        {
            if stage == Stage::Actuated && !status.resources.requests.is_empty() {
                return Some(&status.resources.requests);
            }
            if !status.allocated_resources.is_empty() {
                return Some(&status.allocated_resources);
            }
        }
        (!self.infeasible).then_some(&container.resources.requests)
    }
}
