//! Reading pods and their controllers as the API server sends them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use core_types::{Labels, Phase, Quantity, Selector, Timestamp};
use k8s_objects::wire::protobuf::Message;
use k8s_objects::wire::{Map, Metadata, Present, Text, from_json};
use k8s_objects::{Error, LabelSelector, message, record};
use serde::{Deserialize, Deserializer};

use crate::amounts::total;
use crate::{
    Container, MEMORY_RATIOS, OBSERVED_CONTAINERS, OomKill, Pod, PodShape, RESIZED_IN_PLACE, Requirements, ResizeState,
    Resource, ResourceList, Workload, WorkloadRef,
};

message! {
    struct WirePod<'a> {
        metadata: Metadata<'a> = 1,
        spec: PodSpec<'a> = 2,
        status: PodStatus<'a> = 3,
    }

    struct PodSpec<'a> {
        containers: Vec<WireContainer<'a>> = 2,
        node_name: Text<'a> = 10,
        init_containers: Vec<WireContainer<'a>> = 20,
        overhead: Map<'a, Quantity> = 32,
        resources: WireRequirements<'a> = 40,
    }

    struct WireContainer<'a> {
        name: Text<'a> = 1,
        resources: WireRequirements<'a> = 8,
        resize_policy: Vec<ResizePolicy<'a>> = 23,
        restart_policy: Text<'a> = 24,
    }

    struct WireRequirements<'a> {
        limits: Map<'a, Quantity> = 1,
        requests: Map<'a, Quantity> = 2,
    }

    struct ResizePolicy<'a> {
        resource_name: Text<'a> = 1,
        restart_policy: Text<'a> = 2,
    }

    struct PodStatus<'a> {
        phase: Text<'a> = 1,
        conditions: Vec<PodCondition<'a>> = 2,
        start_time: Option<Timestamp> = 7,
        container_statuses: Vec<ContainerStatus<'a>> = 8,
    }

    struct PodCondition<'a> {
        r#type: Text<'a> = 1,
        status: Text<'a> = 2,
        reason: Text<'a> = 5,
    }

    struct ContainerStatus<'a> {
        name: Text<'a> = 1,
        state: ContainerState<'a> = 2,
        last_state: ContainerState<'a> = 3,
        resources: WireRequirements<'a> = 11,
    }

    struct ContainerState<'a> {
        running: Option<Present> = 2,
        terminated: Terminated<'a> = 3,
    }

    struct Terminated<'a> {
        reason: Text<'a> = 3,
        started_at: Timestamp = 5,
        finished_at: Timestamp = 6,
    }
}

impl Pod {
    /// Reads a pod without its protobuf envelope, keeping these annotations.
    pub fn from_protobuf(bytes: &[u8], annotations: &[&str]) -> Result<Self, Error> {
        WirePod::from_protobuf(bytes).map(|pod| pod.into_model(annotations))
    }
}

impl<'de> Deserialize<'de> for Pod {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let pod = WirePod::deserialize(input)?;
        Ok(Self { annotations: pod.metadata.annotations.to_labels(), ..pod.into_model(&[]) })
    }
}

impl WirePod<'_> {
    fn into_model(self, annotations: &[&str]) -> Pod {
        let Self { metadata, spec, status } = &self;
        Pod {
            name: (*metadata.name).into(),
            uid: (*metadata.uid).into(),
            owner: controller(metadata).map(Arc::new),
            labels: Arc::new(metadata.labels.to_labels()),
            annotations: metadata.annotations.labels_where(|key| annotations.contains(&key)),
            shape: Arc::new(self.shape()),
            node: (!spec.node_name.is_empty()).then(|| (*spec.node_name).into()),
            phase: match &*status.phase {
                "" | "Pending" => Phase::Pending,
                "Succeeded" | "Failed" => Phase::Finished,
                _ => Phase::Running,
            },
            deleting: metadata.deletion_timestamp.is_some(),
            created: metadata.creation_timestamp,
            started: status.start_time,
            resize: status.resize(),
            was_resized: metadata.annotations.text(RESIZED_IN_PLACE) == Some("true"),
            kills: status.container_statuses.iter().filter_map(ContainerStatus::kill).collect(),
        }
    }

    fn shape(&self) -> PodShape {
        let observed = self.metadata.annotations.text(OBSERVED_CONTAINERS).and_then(container_names);
        let ratios = self.metadata.annotations.text(MEMORY_RATIOS);
        let containers = self.spec.containers.iter().map(|container| {
            let spec = container.resources.to_model();
            let status = self.status.container_statuses.iter().find(|status| status.name == &*container.name);
            let status = status.map(|status| &status.resources).filter(|resources| !resources.is_empty());
            let restarting =
                container.resize_policy.iter().filter(|policy| policy.restart_policy == "RestartContainer");
            Container {
                name: (*container.name).into(),
                injected: observed.as_ref().is_some_and(|names| !names.contains(&*container.name)),
                status: status.map(WireRequirements::to_model).filter(|status| *status != spec),
                spec,
                restarts_for: restarting.map(|policy| (*policy.resource_name).into()).collect(),
                memory_ratio: ratios.and_then(|list| memory_ratio(list, &container.name)),
            }
        });
        let sidecars = self.spec.init_containers.iter().filter(|container| container.restart_policy == "Always");
        let beside = sidecars.map(|sidecar| &sidecar.resources.requests).chain([&self.spec.overhead]);
        let overhead = Resource::SCALED.into_iter().filter_map(|resource| {
            let sum =
                total(beside.clone().filter_map(|list| list.get(resource.as_str())).map(|it| resource.amount(*it)));
            (sum > 0).then(|| (resource.clone(), resource.quantity(sum)))
        });
        PodShape {
            containers: containers.collect(),
            overhead: overhead.collect(),
            has_pod_resources: !self.spec.resources.is_empty(),
        }
    }
}

/// The names in [`OBSERVED_CONTAINERS`], unless it is malformed.
fn container_names(list: &str) -> Option<BTreeSet<&str>> {
    let is_dns_label = |name: &str| {
        (1..=63).contains(&name.len())
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            && name.trim_matches('-') == name
    };
    list.split(", ").filter(|_| !list.is_empty()).map(|name| is_dns_label(name).then_some(name)).collect()
}

/// A container's entry in [`MEMORY_RATIOS`], unless it is malformed.
fn memory_ratio(list: &str, container: &str) -> Option<(i64, i64)> {
    let entry = list.split(", ").find_map(|entry| entry.strip_prefix(container)?.strip_prefix('='))?;
    let (request, limit) = entry.split_once(':')?;
    Some((request.parse().ok()?, limit.parse().ok()?)).filter(|(request, limit)| (1..*limit).contains(request))
}

fn controller(metadata: &Metadata<'_>) -> Option<WorkloadRef> {
    metadata.controller().map(|owner| WorkloadRef::new(&owner.api_version, &owner.kind, &owner.name))
}

impl WireRequirements<'_> {
    fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.limits.is_empty()
    }

    fn to_model(&self) -> Requirements {
        let list = |map: &Map<'_, Quantity>| map.iter().map(|(name, it)| (name.into(), *it)).collect::<ResourceList>();
        Requirements { requests: list(&self.requests), limits: list(&self.limits) }
    }
}

impl PodStatus<'_> {
    fn resize(&self) -> Option<ResizeState> {
        let reason =
            |kind| self.conditions.iter().find(|it| it.r#type == kind && it.status == "True").map(|it| &*it.reason);
        match (reason("PodResizePending"), reason("PodResizeInProgress")) {
            (None, None) => None,
            (Some("Deferred"), _) => Some(ResizeState::Deferred),
            (Some("Infeasible"), _) => Some(ResizeState::Infeasible),
            (None, Some("")) => Some(ResizeState::InProgress),
            _ => Some(ResizeState::Failed),
        }
    }
}

impl ContainerStatus<'_> {
    fn kill(&self) -> Option<OomKill> {
        let end =
            [&self.state.terminated, &self.last_state.terminated].into_iter().find(|end| end.reason == "OOMKilled")?;
        // A container killed while it was being set up has no start.
        let started = end.started_at > Timestamp::EPOCH;
        Some(OomKill {
            container: (*self.name).into(),
            at: end.finished_at,
            ran_for: if started { end.finished_at.since(end.started_at) } else { Duration::ZERO },
            is_down: self.state.running.is_none(),
        })
    }
}

#[derive(Deserialize)]
struct Controller<'a, S> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: ControllerSpec<'a, S>,
    #[serde(default)]
    status: ControllerStatus,
}

/// A ReplicationController's selector is a plain map.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ControllerSpec<'a, S> {
    replicas: Option<u32>,
    selector: Option<S>,
    #[serde(borrow, default)]
    job_template: JobTemplate<'a>,
}

record! {
    struct ControllerStatus {
        number_ready: u32,
    }

    struct JobTemplate<'a> {
        spec: JobSpec<'a>,
    }

    struct JobSpec<'a> {
        template: PodTemplate<'a>,
    }

    struct PodTemplate<'a> {
        metadata: Metadata<'a>,
    }
}

impl Workload {
    /// Reads a controller of a [built-in](WorkloadRef::is_built_in) kind.
    pub fn from_json(kind: &str, json: &[u8]) -> Result<Self, Error> {
        if kind == "ReplicationController" {
            from_json::<Controller<'_, Labels>>(json)?.into_model(kind, |labels| Ok(labels.into()))
        } else {
            from_json::<Controller<'_, LabelSelector>>(json)?.into_model(kind, LabelSelector::to_selector)
        }
    }
}

impl<S> Controller<'_, S> {
    fn into_model(self, kind: &str, read: impl Fn(&S) -> Result<Selector, Error>) -> Result<Workload, Error> {
        let selector = match &self.spec.selector {
            _ if kind == "CronJob" => (&self.spec.job_template.spec.template.metadata.labels.to_labels()).into(),
            Some(selector) => read(selector)?,
            None => Selector::nothing(),
        };
        let replicas = match kind {
            "Job" | "CronJob" => None,
            "DaemonSet" => Some(self.status.number_ready),
            _ => Some(self.spec.replicas.unwrap_or(1)),
        };
        Ok(Workload { owner: controller(&self.metadata), selector, replicas })
    }
}
