//! What the replicas of a pod have in common.

use std::time::Duration;

use core_types::well_known::{
    DEFAULT_SCHEDULER, PER_POD_LABELS, SAFE_LOCAL_VOLUMES_ANNOTATION, SAFE_TO_EVICT_ANNOTATION,
};
use core_types::{Eviction, HostPort, PodShape, Preferences, Protocol, SafeToEvict, parse_duration};

use crate::Error;
use crate::pod::{ContainerPort, Pod};
use crate::requests::Demand;
use crate::taint::Toleration;
use crate::volume::Volume;
use crate::wire::non_empty;

const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
const DAEMON_SET_POD_ANNOTATION: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
const DAEMON_SET_EVICTION_ANNOTATION: &str = "cluster-autoscaler.kubernetes.io/enable-ds-eviction";
const SCALE_UP_DELAY_ANNOTATION: &str = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay";
const DEVICE_CLAIMS: &str = "device claims (dynamic resource allocation) are not simulated";

impl Pod<'_> {
    pub(crate) fn shape(&self) -> Result<PodShape, Error> {
        let mut shape = self.unconstrained_shape();
        self.add_constraints(&mut shape).map(|()| shape)
    }

    /// Records a fault in the shape, which still takes up its room on the node.
    pub(crate) fn lenient_shape(&self, fault: Option<Error>) -> PodShape {
        let mut shape = self.unconstrained_shape();
        if let Some(fault) = fault.or(self.add_constraints(&mut shape).err()) {
            shape.unsupported = Some(fault.reason());
        }
        shape
    }

    fn unconstrained_shape(&self) -> PodShape {
        let Self { metadata, spec, status } = self;
        let annotation = |key| metadata.annotations.text(key);
        let demand = Demand::new(spec, status);
        let requests = demand.requests();
        let (assumed_cpu, assumed_memory) = demand.assumed(&requests);
        let uses_devices = !spec.resource_claims.is_empty() || status.extended_resource_claim_status.is_some();
        PodShape {
            namespace: metadata.namespace(),
            labels: metadata.labels.labels_where(|key| !PER_POD_LABELS.contains(&key)),
            requests,
            priority: spec.priority,
            priority_class: (*spec.priority_class_name).into(),
            never_preempts: spec.preemption_policy == "Never",
            scheduler: (spec.scheduler_name != DEFAULT_SCHEDULER).then(|| non_empty(&spec.scheduler_name)).flatten(),
            tolerations: Vec::new(),
            node_selector: spec.node_selector.to_labels(),
            node_affinity: None,
            affinity: Vec::new(),
            anti_affinity: Vec::new(),
            spread: Vec::new(),
            preferences: Preferences { assumed_cpu, assumed_memory, ..Preferences::default() },
            host_ports: Vec::new(),
            inline_volumes: spec.volumes.iter().filter_map(Volume::inline_disk).collect(),
            eviction: self.eviction(),
            scale_up_delay: annotation(SCALE_UP_DELAY_ANNOTATION).and_then(|delay| parse_duration(delay).ok()),
            mirror: annotation(MIRROR_ANNOTATION).is_some(),
            daemon_set: metadata.controller().is_some_and(|owner| owner.kind == "DaemonSet")
                || annotation(DAEMON_SET_POD_ANNOTATION) == Some("true"),
            unsupported: uses_devices.then(|| DEVICE_CLAIMS.into()),
        }
    }

    /// Adds the parts that may hold a word which we do not know.
    fn add_constraints(&self, shape: &mut PodShape) -> Result<(), Error> {
        let Self { metadata, spec, .. } = self;
        let running = spec.containers.iter().chain(spec.init_containers.iter().filter(|init| init.is_sidecar()));
        for port in running.flat_map(|container| &container.ports).filter(|port| port.host_port > 0) {
            shape.host_ports.push(host_port(port)?);
        }
        if let Some(affinity) = &spec.affinity {
            affinity.add_to(shape)?;
        }
        for constraint in &spec.topology_spread_constraints {
            constraint.add_to(shape, &metadata.labels)?;
        }
        shape.tolerations = spec.tolerations.iter().map(Toleration::to_model).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn eviction(&self) -> Eviction {
        let annotation = |key| self.metadata.annotations.text(key);
        let may_be_lost = |volume: &Volume<'_>| {
            annotation(SAFE_LOCAL_VOLUMES_ANNOTATION)
                .is_some_and(|list| list.split(',').any(|name| volume.name == name))
        };
        let local_volume = self.spec.volumes.iter().find(|volume| volume.is_local() && !may_be_lost(volume));
        let grace_period = self.spec.termination_grace_period_seconds;
        Eviction {
            safe: match annotation(SAFE_TO_EVICT_ANNOTATION) {
                Some("true") => Some(SafeToEvict::Yes),
                Some("false") => Some(SafeToEvict::No),
                Some("on-completion") => Some(SafeToEvict::OnCompletion),
                _ => None,
            },
            local_volume: local_volume.map(|volume| (*volume.name).into()),
            daemon_set: annotation(DAEMON_SET_EVICTION_ANNOTATION).map(|value| value == "true"),
            // The API server reads a negative period as one second.
            grace_period: grace_period.map(|seconds| Duration::from_secs(seconds.try_into().unwrap_or(1))),
        }
    }
}

fn host_port(port: &ContainerPort<'_>) -> Result<HostPort, Error> {
    Ok(HostPort {
        port: port.host_port.try_into().map_err(|_| Error::new(format!("{} is not a port", port.host_port)))?,
        protocol: match &*port.protocol {
            "" | "TCP" => Protocol::Tcp,
            "UDP" => Protocol::Udp,
            "SCTP" => Protocol::Sctp,
            other => return Err(Error::unknown("protocol", other)),
        },
        address: non_empty(&port.host_ip).filter(|address| address != "0.0.0.0"),
    })
}
