//! Nodes.

use core_types::{NodeConditions, Timestamp};

use crate::Error;
use crate::meta::{Metadata, ObjectMeta};
use crate::requests::ResourceList;
use crate::taint::Taint;
use crate::wire::Text;
use crate::wire::protobuf::Message;

message! {
    pub(crate) struct Node<'a> {
        metadata: Metadata<'a> = 1,
        spec: NodeSpec<'a> = 2,
        status: NodeStatus<'a> = 3,
    }

    pub(crate) struct NodeSpec<'a> {
        #[serde(rename = "providerID")]
        provider_id: Text<'a> = 3,
        unschedulable: bool = 4,
        taints: Vec<Taint<'a>> = 5,
    }

    pub(crate) struct NodeStatus<'a> {
        capacity: ResourceList<'a> = 1,
        allocatable: ResourceList<'a> = 2,
        conditions: Vec<NodeCondition<'a>> = 4,
    }

    pub(crate) struct NodeCondition<'a> {
        r#type: Text<'a> = 1,
        status: Text<'a> = 2,
        last_transition_time: Timestamp = 4,
    }

    /// Which machine an otherwise unreadable node is.
    pub(crate) struct MachineOnly<'a> {
        spec: Machine<'a> = 2,
    }

    pub(crate) struct Machine<'a> {
        #[serde(rename = "providerID")]
        provider_id: Text<'a> = 3,
    }
}

impl Node<'_> {
    /// `fault` says why parts of it are missing.
    pub(crate) fn into_model(self, mut fault: Option<Error>) -> core_types::Node {
        let Self { metadata, spec, status } = self;
        let ObjectMeta { name, uid, creation_timestamp: created, labels, annotations, .. } = metadata.into();
        let taints = spec.taints.iter().filter_map(|taint| taint.to_model().map_err(|error| fault = Some(error)).ok());
        let taints = taints.collect();
        // As the API server defaults it.
        let allocatable = if status.allocatable.is_empty() { &status.capacity } else { &status.allocatable };
        core_types::Node {
            name,
            uid,
            provider_id: spec.provider_id.into(),
            created,
            labels,
            annotations,
            taints,
            unschedulable: spec.unschedulable,
            capacity: status.capacity.to_model(),
            allocatable: allocatable.to_model(),
            conditions: health(&status.conditions),
            unreadable: fault.as_ref().map(Error::reason),
        }
    }
}

fn health(conditions: &[NodeCondition<'_>]) -> NodeConditions {
    let (mut health, mut impaired) = (NodeConditions::default(), false);
    for condition in conditions {
        let holds = condition.status == "True";
        match &*condition.r#type {
            "Ready" => health.ready = holds,
            "DiskPressure" | "NetworkUnavailable" => impaired |= holds,
            other => {
                health.suspended |= other == "Suspended" && holds;
                continue;
            }
        }
        health.changed = health.changed.max(condition.last_transition_time);
    }
    NodeConditions { ready: health.ready && !impaired, ..health }
}

/// Writes a `core.v1.Node` without an envelope, as plug-ins expect it.
///
/// It has the node's names, creation time, labels, annotations, provider id, taints, cordon, resources and readiness.
pub fn node_to_protobuf(node: &core_types::Node) -> Vec<u8> {
    let condition = |kind: &'static str, holds| NodeCondition {
        r#type: kind.into(),
        status: if holds { "True" } else { "False" }.into(),
        last_transition_time: node.conditions.changed,
    };
    let mut conditions = vec![condition("Ready", node.conditions.ready)];
    conditions.extend(node.conditions.suspended.then(|| condition("Suspended", true)));
    let wire = Node {
        metadata: Metadata {
            name: node.name.as_str().into(),
            uid: node.uid.as_str().into(),
            creation_timestamp: node.created,
            labels: node.labels.iter().collect(),
            annotations: node.annotations.iter().collect(),
            ..Metadata::default()
        },
        spec: NodeSpec {
            provider_id: node.provider_id.as_str().into(),
            unschedulable: node.unschedulable,
            taints: node.taints.iter().map(Taint::from_model).collect(),
        },
        status: NodeStatus {
            capacity: ResourceList::from_model(&node.capacity),
            allocatable: ResourceList::from_model(&node.allocatable),
            conditions,
        },
    };
    wire.to_protobuf()
}
