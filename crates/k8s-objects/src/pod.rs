//! Pods: their wire types, and what differs between replicas.

use std::sync::Arc;

use core_types::well_known::PER_POD_LABELS;
use core_types::{ClaimRef, Name, Phase, Protocol, Scheduling};

use crate::Error;
use crate::affinity::{Affinity, TopologySpreadConstraint};
use crate::meta::{Metadata, OwnerReference};
use crate::requests::{Requirements, ResourceList};
use crate::taint::Toleration;
use crate::volume::Volume;
use crate::wire::protobuf::Message;
use crate::wire::{Map, Present, Text, non_empty};

message! {
    /// Also a pod template, which has no status.
    pub(crate) struct Pod<'a> {
        metadata: Metadata<'a> = 1,
        spec: PodSpec<'a> = 2,
        status: PodStatus<'a> = 3,
    }

    pub(crate) struct PodSpec<'a> {
        volumes: Vec<Volume<'a>> = 1,
        containers: Vec<Container<'a>> = 2,
        termination_grace_period_seconds: Option<i64> = 4,
        node_selector: Map<'a> = 7,
        node_name: Text<'a> = 10,
        host_network: bool,
        affinity: Option<Box<Affinity<'a>>> = 18,
        scheduler_name: Text<'a> = 19,
        init_containers: Vec<Container<'a>> = 20,
        tolerations: Vec<Toleration<'a>> = 22,
        priority_class_name: Text<'a> = 24,
        priority: Option<i32> = 25,
        preemption_policy: Text<'a> = 31,
        overhead: ResourceList<'a> = 32,
        topology_spread_constraints: Vec<TopologySpreadConstraint<'a>> = 33,
        resource_claims: Vec<Present> = 39,
        resources: Requirements<'a> = 40,
    }

    pub(crate) struct Container<'a> {
        name: Text<'a> = 1,
        ports: Vec<ContainerPort<'a>> = 6,
        resources: Requirements<'a> = 8,
        restart_policy: Text<'a> = 24,
    }

    pub(crate) struct ContainerPort<'a> {
        host_port: i32 = 2,
        container_port: i32 = 3,
        protocol: Text<'a> = 4,
        #[serde(rename = "hostIP")]
        host_ip: Text<'a> = 5,
    }

    pub(crate) struct PodStatus<'a> {
        phase: Text<'a> = 1,
        conditions: Vec<PodCondition<'a>> = 2,
        container_statuses: Vec<ContainerStatus<'a>> = 8,
        init_container_statuses: Vec<ContainerStatus<'a>> = 10,
        nominated_node_name: Text<'a> = 11,
        extended_resource_claim_status: Option<Present> = 18,
        allocated_resources: ResourceList<'a> = 19,
        resources: Requirements<'a> = 20,
    }

    pub(crate) struct PodCondition<'a> {
        r#type: Text<'a> = 1,
        status: Text<'a> = 2,
        reason: Text<'a> = 5,
    }

    pub(crate) struct ContainerStatus<'a> {
        name: Text<'a> = 1,
        allocated_resources: ResourceList<'a> = 10,
        resources: Requirements<'a> = 11,
    }

    /// Where an otherwise unreadable pod runs.
    pub(crate) struct BindingOnly<'a> {
        spec: Binding<'a> = 2,
    }

    pub(crate) struct Binding<'a> {
        node_name: Text<'a> = 10,
    }

    pub(crate) struct StatusOnly<'a> {
        status: PodStatus<'a> = 3,
    }
}

impl<'a> PodSpec<'a> {
    pub(crate) fn all_containers(&self) -> impl Iterator<Item = &Container<'a>> {
        self.containers.iter().chain(&self.init_containers)
    }

    pub(crate) fn claims(&self, pod: &str) -> Box<[ClaimRef]> {
        self.volumes.iter().filter_map(|volume| volume.claim(pod)).collect()
    }
}

impl Container<'_> {
    /// For an init container: whether it keeps running.
    pub(crate) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl<'a> PodStatus<'a> {
    pub(crate) fn condition(&self, kind: &str) -> Option<&PodCondition<'a>> {
        self.conditions.iter().find(|condition| condition.r#type == kind)
    }

    pub(crate) fn containers(&self) -> impl Iterator<Item = &ContainerStatus<'a>> {
        self.container_statuses.iter().chain(&self.init_container_statuses)
    }
}

impl Pod<'_> {
    /// `fault` says why parts of it are missing.
    pub(crate) fn into_model(mut self, kept_annotations: &[Name], fault: Option<Error>) -> core_types::Pod {
        let only_node = self.spec.affinity.as_mut().and_then(|affinity| affinity.take_only_node());
        let (shape, scheduling) = (Arc::new(self.lenient_shape(fault)), self.scheduling());
        let Self { metadata, spec, status } = &mut self;
        core_types::Pod {
            name: (*metadata.name).into(),
            uid: (*metadata.uid).into(),
            shape,
            own_labels: metadata.labels.labels_where(|key| PER_POD_LABELS.contains(&key)),
            annotations: metadata.annotations.labels_where(|key| kept_annotations.iter().any(|kept| kept == key)),
            owner: metadata
                .owner_references
                .drain(..)
                .find(|owner| owner.controller)
                .map(|owner| Arc::new(owner.into())),
            claims: spec.claims(&metadata.name),
            only_node,
            node: non_empty(&spec.node_name),
            nominated_node: non_empty(&status.nominated_node_name),
            created: metadata.creation_timestamp,
            deleted: metadata.deletion_timestamp,
            phase: match &*status.phase {
                "" | "Pending" => Phase::Pending,
                "Succeeded" | "Failed" => Phase::Finished,
                _ => Phase::Running,
            },
            scheduling,
            ready: status.condition("Ready").is_some_and(|ready| ready.status == "True"),
        }
    }

    fn scheduling(&self) -> Scheduling {
        match self.status.condition("PodScheduled").map(|condition| (&*condition.status, &*condition.reason)) {
            _ if !self.spec.node_name.is_empty() => Scheduling::Other,
            None | Some(("False", "")) => Scheduling::Unprocessed,
            Some(("False", "Unschedulable")) => Scheduling::Unschedulable,
            Some(_) => Scheduling::Other,
        }
    }
}

/// Writes a `core.v1.Pod` without an envelope, as plug-ins expect it.
///
/// It has the pod's names, times, labels, kept annotations and controller; one container with all requests and host
/// ports; its claims, priority, scheduler, tolerations and required constraints; and its node, phase and readiness.
pub fn pod_to_protobuf(pod: &core_types::Pod) -> Vec<u8> {
    let metadata = Metadata {
        name: pod.name.as_str().into(),
        namespace: pod.namespace().as_str().into(),
        uid: pod.uid.as_str().into(),
        creation_timestamp: pod.created,
        deletion_timestamp: pod.deleted,
        labels: pod.labels().collect(),
        annotations: pod.annotations.iter().collect(),
        owner_references: pod.owner.as_deref().map(OwnerReference::from).into_iter().collect(),
        ..Metadata::default()
    };
    Pod { metadata, spec: spec_of(pod), status: status_of(pod) }.to_protobuf()
}

fn spec_of(pod: &core_types::Pod) -> PodSpec<'_> {
    let shape = &*pod.shape;
    let ports = shape.host_ports.iter().map(|port| ContainerPort {
        host_port: port.port.into(),
        container_port: port.port.into(),
        protocol: Text::from(match port.protocol {
            Protocol::Tcp => "TCP",
            Protocol::Udp => "UDP",
            Protocol::Sctp => "SCTP",
        }),
        host_ip: port.address.as_deref().unwrap_or_default().into(),
    });
    let resources = Requirements { requests: ResourceList::from_model(&shape.requests), ..Requirements::default() };
    PodSpec {
        volumes: pod.claims.iter().map(Volume::from_claim).collect(),
        containers: vec![Container { name: "main".into(), ports: ports.collect(), resources, ..Container::default() }],
        termination_grace_period_seconds: shape.eviction.grace_period.and_then(|grace| grace.as_secs().try_into().ok()),
        node_selector: shape.node_selector.iter().collect(),
        node_name: pod.node.as_deref().unwrap_or_default().into(),
        affinity: Affinity::from_model(pod).map(Box::new),
        scheduler_name: shape.scheduler_name().into(),
        tolerations: shape.tolerations.iter().map(Toleration::from_model).collect(),
        priority_class_name: shape.priority_class.as_str().into(),
        priority: shape.priority,
        preemption_policy: if shape.never_preempts { "Never" } else { "" }.into(),
        topology_spread_constraints: shape.spread.iter().map(TopologySpreadConstraint::from_model).collect(),
        ..PodSpec::default()
    }
}

fn status_of(pod: &core_types::Pod) -> PodStatus<'_> {
    let conditions = [
        (pod.scheduling == Scheduling::Unschedulable).then_some(["PodScheduled", "False", "Unschedulable"]),
        pod.ready.then_some(["Ready", "True", ""]),
    ];
    let conditions = conditions.into_iter().flatten().map(|condition| condition.map(Text::from));
    PodStatus {
        phase: Text::from(match pod.phase {
            Phase::Pending => "Pending",
            Phase::Running => "Running",
            Phase::Finished => "Succeeded",
        }),
        conditions: conditions.map(|[r#type, status, reason]| PodCondition { r#type, status, reason }).collect(),
        nominated_node_name: pod.nominated_node.as_deref().unwrap_or_default().into(),
        ..PodStatus::default()
    }
}
