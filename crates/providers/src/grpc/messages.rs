//! The messages of both protocols. Those with the same layout share a type, and embedded Kubernetes objects are bytes.

use std::collections::BTreeMap;
use std::time::Duration;

use core_types::{GroupOptions, InstanceError, InstanceState, Labels, Machine, Node, Timestamp};
use prost::Message;
use prost::bytes::Bytes;

pub(super) const PROVIDER_SERVICE: &str = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider";
pub(super) const EXPANDER_SERVICE: &str = "grpcplugin.Expander";

pub(super) const RUNNING: i32 = 1;
pub(super) const CREATING: i32 = 2;
pub(super) const DELETING: i32 = 3;
pub(super) const OUT_OF_RESOURCES: i32 = 1;

/// Marks a node that stands in for a machine without one.
const STAND_IN_ANNOTATION: &str = "k8s.io/cluster-autoscaler/fake-node-reason";

#[derive(Clone, Message)]
pub(super) struct Groups {
    #[prost(message, repeated, tag = "1")]
    pub(super) groups: Vec<Group>,
}

#[derive(Clone, Message)]
pub(super) struct Group {
    #[prost(string, tag = "1")]
    pub(super) id: String,
    #[prost(int32, tag = "2")]
    pub(super) min: i32,
    #[prost(int32, tag = "3")]
    pub(super) max: i32,
}

#[derive(Clone, Message)]
pub(super) struct GroupOfNode {
    #[prost(message, optional, tag = "1")]
    pub(super) group: Option<Group>,
}

/// A group's id, or the GPU label.
#[derive(Clone, Message)]
pub(super) struct Text {
    #[prost(string, tag = "1")]
    pub(super) text: String,
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self { text: text.into() }
    }
}

#[derive(Clone, Message)]
pub(super) struct GpuTypes {
    #[prost(btree_map = "string, bytes", tag = "1")]
    pub(super) types: BTreeMap<String, Vec<u8>>,
}

#[derive(Clone, Message)]
pub(super) struct Size {
    #[prost(int32, tag = "1")]
    pub(super) size: i32,
}

#[derive(Clone, Message)]
pub(super) struct Resize {
    #[prost(int32, tag = "1")]
    pub(super) delta: i32,
    #[prost(string, tag = "2")]
    pub(super) id: String,
}

#[derive(Clone, Message)]
pub(super) struct Delete {
    #[prost(message, repeated, tag = "1")]
    pub(super) nodes: Vec<NodeRef>,
    #[prost(string, tag = "2")]
    pub(super) id: String,
}

#[derive(Clone, Message)]
pub(super) struct NodeRef {
    #[prost(string, tag = "1")]
    pub(super) provider_id: String,
    #[prost(string, tag = "2")]
    pub(super) name: String,
    #[prost(btree_map = "string, string", tag = "3")]
    pub(super) labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "4")]
    pub(super) annotations: BTreeMap<String, String>,
}

impl From<&Node> for NodeRef {
    fn from(node: &Node) -> Self {
        let map = |labels: &Labels| labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        Self {
            provider_id: node.provider_id.to_string(),
            name: node.name.to_string(),
            labels: map(&node.labels),
            annotations: map(&node.annotations),
        }
    }
}

impl From<&Machine> for NodeRef {
    fn from(machine: &Machine) -> Self {
        let (id, reason) = match machine {
            Machine::Registered(node) => return Self::from(&**node),
            Machine::Unregistered(id) => (id, "unregistered"),
            Machine::Failed(id) => (id, "create-error"),
        };
        let annotations = [(STAND_IN_ANNOTATION.into(), reason.into())].into();
        Self { provider_id: id.to_string(), name: id.to_string(), labels: BTreeMap::new(), annotations }
    }
}

#[derive(Clone, Message)]
pub(super) struct Instances {
    #[prost(message, repeated, tag = "1")]
    pub(super) instances: Vec<Instance>,
}

#[derive(Clone, Message)]
pub(super) struct Instance {
    #[prost(string, tag = "1")]
    pub(super) id: String,
    #[prost(message, optional, tag = "2")]
    pub(super) status: Option<InstanceStatus>,
}

#[derive(Clone, Message)]
pub(super) struct InstanceStatus {
    #[prost(int32, tag = "1")]
    pub(super) state: i32,
    #[prost(message, optional, tag = "2")]
    pub(super) error: Option<ErrorInfo>,
}

#[derive(Clone, Message)]
pub(super) struct ErrorInfo {
    #[prost(string, tag = "1")]
    pub(super) code: String,
    #[prost(string, tag = "2")]
    pub(super) message: String,
    #[prost(int32, tag = "3")]
    pub(super) class: i32,
}

impl From<Instance> for core_types::Instance {
    fn from(Instance { id, status }: Instance) -> Self {
        let InstanceStatus { state, error } = status.unwrap_or_default();
        let state = match state {
            RUNNING => InstanceState::Running,
            CREATING => InstanceState::Creating,
            DELETING => InstanceState::Deleting,
            _ => return Self::running(id),
        };
        let error = error.filter(|error| !error.code.is_empty()).map(|ErrorInfo { code, message, class }| {
            let out_of_resources = class == OUT_OF_RESOURCES;
            Box::new(InstanceError { out_of_resources, code: code.into(), message: message.into() })
        });
        Self { id: id.into(), state, error }
    }
}

#[derive(Clone, Message)]
pub(super) struct Template {
    #[prost(bytes = "bytes", tag = "1")]
    pub(super) old_node: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub(super) node: Bytes,
}

/// An instant or a duration.
#[derive(Clone, Copy, Message)]
pub(super) struct Time {
    #[prost(int64, tag = "1")]
    pub(super) seconds: i64,
    #[prost(int32, tag = "2")]
    pub(super) nanos: i32,
}

impl Time {
    /// The start and end of the hour from `now`.
    fn next_hour(now: Timestamp) -> [Option<Self>; 2] {
        [0, 3600].map(|offset| Some(Self { seconds: now.seconds() + offset, nanos: 0 }))
    }
}

/// `meta.v1.Duration`.
#[derive(Clone, Copy, Message)]
pub(super) struct OldDuration {
    #[prost(int64, tag = "1")]
    pub(super) nanos: i64,
}

#[derive(Clone, Message)]
pub(super) struct Options {
    #[prost(double, tag = "1")]
    pub(super) utilization_threshold: f64,
    #[prost(double, tag = "2")]
    pub(super) gpu_utilization_threshold: f64,
    #[prost(message, optional, tag = "3")]
    pub(super) old_unneeded: Option<OldDuration>,
    #[prost(message, optional, tag = "4")]
    pub(super) old_unready: Option<OldDuration>,
    #[prost(message, optional, tag = "5")]
    pub(super) old_provision: Option<OldDuration>,
    #[prost(bool, tag = "6")]
    pub(super) zero_or_max: bool,
    #[prost(bool, tag = "7")]
    pub(super) ignore_daemon_sets: bool,
    #[prost(message, optional, tag = "8")]
    pub(super) unneeded: Option<Time>,
    #[prost(message, optional, tag = "9")]
    pub(super) unready: Option<Time>,
    #[prost(message, optional, tag = "10")]
    pub(super) provision: Option<Time>,
}

impl From<&GroupOptions> for Options {
    fn from(options: &GroupOptions) -> Self {
        let nanos = [options.unneeded_time, options.unready_time, options.max_provision_time]
            .map(|duration| i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX));
        let [old_unneeded, old_unready, old_provision] = nanos.map(|nanos| Some(OldDuration { nanos }));
        let [unneeded, unready, provision] =
            nanos.map(|nanos| Some(Time { seconds: nanos / 1_000_000_000, nanos: (nanos % 1_000_000_000) as i32 }));
        Self {
            utilization_threshold: options.utilization_threshold,
            gpu_utilization_threshold: options.gpu_utilization_threshold,
            zero_or_max: options.zero_or_max,
            ignore_daemon_sets: options.ignore_daemon_sets_utilization,
            old_unneeded,
            old_unready,
            old_provision,
            unneeded,
            unready,
            provision,
        }
    }
}

impl Options {
    /// What is absent or senseless keeps its default: read as zero, it would remove nodes at once.
    pub(super) fn over(&self, defaults: &GroupOptions) -> GroupOptions {
        let share = |value: f64, default| if value.is_finite() && value >= 0.0 { value } else { default };
        let duration = |new: Option<Time>, old: Option<OldDuration>| match new {
            Some(Time { seconds, nanos }) => {
                Duration::from_secs(seconds.try_into().ok()?).checked_add(Duration::from_nanos(nanos.try_into().ok()?))
            }
            None => old?.nanos.try_into().ok().map(Duration::from_nanos),
        };
        let provision = duration(self.provision, self.old_provision).filter(|time| !time.is_zero());
        GroupOptions {
            utilization_threshold: share(self.utilization_threshold, defaults.utilization_threshold),
            gpu_utilization_threshold: share(self.gpu_utilization_threshold, defaults.gpu_utilization_threshold),
            unneeded_time: duration(self.unneeded, self.old_unneeded).unwrap_or(defaults.unneeded_time),
            unready_time: duration(self.unready, self.old_unready).unwrap_or(defaults.unready_time),
            max_provision_time: provision.unwrap_or(defaults.max_provision_time),
            ignore_daemon_sets_utilization: self.ignore_daemon_sets,
            zero_or_max: self.zero_or_max,
            ..defaults.clone()
        }
    }
}

#[derive(Clone, Message)]
pub(super) struct OptionsRequest {
    #[prost(string, tag = "1")]
    pub(super) id: String,
    #[prost(message, optional, tag = "2")]
    pub(super) defaults: Option<Options>,
}

#[derive(Clone, Message)]
pub(super) struct OptionsReply {
    #[prost(message, optional, tag = "1")]
    pub(super) options: Option<Options>,
}

/// Asks for a node's group or, with times, for its price.
#[derive(Clone, Message)]
pub(super) struct AboutNode {
    #[prost(message, optional, tag = "1")]
    pub(super) node: Option<NodeRef>,
    #[prost(message, optional, tag = "2")]
    pub(super) old_start: Option<Time>,
    #[prost(message, optional, tag = "3")]
    pub(super) old_end: Option<Time>,
    #[prost(message, optional, tag = "4")]
    pub(super) start: Option<Time>,
    #[prost(message, optional, tag = "5")]
    pub(super) end: Option<Time>,
}

impl AboutNode {
    pub(super) fn new(node: &Node) -> Self {
        Self { node: Some(node.into()), ..Self::default() }
    }

    pub(super) fn for_an_hour(self, now: Timestamp) -> Self {
        let [start, end] = Time::next_hour(now);
        Self { old_start: start, old_end: end, start, end, ..self }
    }
}

#[derive(Clone, Message)]
pub(super) struct AboutPod {
    #[prost(bytes = "bytes", tag = "1")]
    pub(super) old_pod: Bytes,
    #[prost(message, optional, tag = "2")]
    pub(super) old_start: Option<Time>,
    #[prost(message, optional, tag = "3")]
    pub(super) old_end: Option<Time>,
    #[prost(bytes = "bytes", tag = "4")]
    pub(super) pod: Bytes,
    #[prost(message, optional, tag = "5")]
    pub(super) start: Option<Time>,
    #[prost(message, optional, tag = "6")]
    pub(super) end: Option<Time>,
}

impl AboutPod {
    pub(super) fn for_an_hour(pod: &core_types::Pod, now: Timestamp) -> Self {
        let (pod, [start, end]) = (Bytes::from(k8s_objects::pod_to_protobuf(pod)), Time::next_hour(now));
        Self { old_pod: pod.clone(), old_start: start, old_end: end, pod, start, end }
    }
}

#[derive(Clone, Message)]
pub(super) struct Price {
    #[prost(double, tag = "1")]
    pub(super) price: f64,
}

/// The expander's request, and its reply.
#[derive(Clone, Message)]
pub(super) struct ExpansionOptions {
    #[prost(message, repeated, tag = "1")]
    pub(super) options: Vec<ExpansionOption>,
    #[prost(btree_map = "string, bytes", tag = "2")]
    pub(super) old_templates: BTreeMap<String, Vec<u8>>,
    #[prost(btree_map = "string, bytes", tag = "3")]
    pub(super) templates: BTreeMap<String, Vec<u8>>,
}

#[derive(Clone, Message)]
pub(super) struct ExpansionOption {
    #[prost(string, tag = "1")]
    pub(super) group: String,
    #[prost(int32, tag = "2")]
    pub(super) node_count: i32,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    pub(super) old_pods: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    pub(super) pods: Vec<Bytes>,
}
