//! Manifests that are not deployed yet.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::PathBuf;

use core_types::{Controller, DaemonSet, Kind, NamespacedName, Object, Pod};
use itertools::Itertools;
use k8s_objects::{Decoder, Workload};
use planner::Cluster;

use crate::dump::volume_claims;
use crate::text::count;
use crate::{InputError, limits, read_manifests};

/// Adds to `cluster` the pods that these manifests would give rise to, beside whatever runs there already.
///
/// Returns what was assumed, in sentences.
pub fn add_manifests(paths: &[PathBuf], cluster: &mut Cluster) -> Result<Vec<String>, InputError> {
    let (mut workloads, mut skipped, mut pods) = (Vec::new(), BTreeSet::new(), 0);
    for path in paths {
        read_manifests(path, |manifest| -> Result<(), Box<dyn Error>> {
            if let Some(workload) = manifest.workload()? {
                pods += workload.replicas.map_or(cluster.nodes().len(), |replicas| replicas as usize);
                if pods > limits::ADDED_PODS {
                    return Err(format!("it makes more pods than the limit of {}", limits::ADDED_PODS).into());
                }
                workloads.push(workload);
            } else if manifest.kind == Kind::Namespace.name() {
                cluster.extend(manifest.object(&Decoder::default())?);
            } else {
                skipped.insert(manifest.kind.to_owned());
            }
            Ok(())
        })?;
    }
    if let Some(path) = paths.first().filter(|_| workloads.is_empty()) {
        return Err(InputError::new(
            path,
            None,
            format!("there is nothing to add: expected {}", Workload::KINDS.join(", ")),
        ));
    }

    let mut assumptions = Vec::new();
    if drop_new_claims(&mut workloads, cluster) {
        assumptions.push("Volumes that do not exist yet can be made for any node.".into());
    }
    for workload in &workloads {
        let added = match workload.replicas {
            Some(replicas) => add_replicas(workload, replicas, cluster),
            None => add_daemon_set(workload, cluster),
        };
        assumptions.push(format!("{} {} adds {}.", workload.kind, workload.name, count(added, "pod")));
    }
    if !skipped.is_empty() {
        assumptions.push(format!("The added manifests of kind {} change nothing.", skipped.iter().join(", ")));
    }
    Ok(assumptions)
}

/// Whether some workload needs a volume that the cluster lacks. What would be made for it cannot be known.
fn drop_new_claims(workloads: &mut [Workload], cluster: &Cluster) -> bool {
    let existing = volume_claims(cluster);
    let mut any = false;
    for Workload { kind, name, claims, .. } in workloads {
        let before = claims.len();
        *claims =
            (claims.iter().filter(|claim| existing.contains_key(&NamespacedName::new(&name.namespace, &claim.name))))
                .cloned()
                .collect();
        any |= claims.len() < before || *kind == Kind::StatefulSet.name();
    }
    any
}

/// The workload's pods, under names that no pod has: its own for a bare pod, and otherwise numbered.
struct NewPods<'a> {
    workload: &'a Workload,
    next: usize,
}

impl NewPods<'_> {
    fn next(&mut self, cluster: &Cluster) -> Pod {
        let Workload { kind, name, .. } = self.workload;
        let mut pod = self.workload.pod(&name.name);
        let mut is_named = *kind == Kind::Pod.name();
        while !is_named || cluster.pod(&pod.key()).is_some() {
            pod = self.workload.pod(format!("{}-{}", name.name, self.next));
            (self.next, is_named) = (self.next + 1, true);
        }
        pod
    }
}

fn add_replicas(workload: &Workload, replicas: u32, cluster: &mut Cluster) -> usize {
    let owner_kind = workload.pod("").owner.and_then(|owner| Kind::from_name(&owner.kind));
    if let Some(kind) = owner_kind {
        cluster.set(Object::Controller(Controller { kind, name: workload.name.clone(), replicas: Some(replicas) }));
    }
    let mut pods = NewPods { workload, next: 0 };
    for _ in 0..replicas {
        cluster.set(pods.next(cluster));
    }
    replicas as usize
}

/// Its pods start on the nodes that have room, and so also take room on the new nodes that are modelled on those.
fn add_daemon_set(workload: &Workload, cluster: &mut Cluster) -> usize {
    let Workload { name, shape, only_node, .. } = workload.clone();
    let set = DaemonSet { uid: name.name.clone(), name, only_node, shape };
    let nodes: Vec<_> = cluster.nodes().filter(|node| set.should_run_on(node)).cloned().collect();
    let mut pods = NewPods { workload, next: 0 };
    for node in &nodes {
        let mut free = node.allocatable.clone();
        cluster.pods_on(&node.name).iter().for_each(|pod| free.add_pods(&pod.shape.requests, -1));
        let pod = Pod { only_node: Some(node.name.clone()), ..pods.next(cluster) };
        cluster.set(if free.room_for(&set.shape.requests) > 0 { pod.running_on(&node.name) } else { pod });
    }
    cluster.set(Object::DaemonSet(set));
    nodes.len()
}
