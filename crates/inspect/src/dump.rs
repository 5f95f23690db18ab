//! Fills the model from saved files, and makes up for the kinds that they lack.

use std::collections::{BTreeSet, HashMap};
use std::error::Error;
use std::path::PathBuf;

use core_types::{ClaimRef, Controller, Kind, NamespacedName, Object, ObjectKey, Pod, VolumeClaim};
use itertools::Itertools;
use k8s_objects::Decoder;
use planner::Cluster;

use crate::text::{count, some};
use crate::{Gaps, InputError, Manifest, read_manifests};

/// Reads files, folders or standard input into `cluster`, and [fills the gaps](fill_gaps) that they leave.
///
/// Of ConfigMaps, only those in `namespace` count. `observe` sees every manifest, of whatever kind.
pub fn read_dump(
    paths: &[PathBuf],
    decoder: &Decoder,
    namespace: &str,
    cluster: &mut Cluster,
    mut observe: impl FnMut(Manifest<'_>) -> Result<(), String>,
) -> Result<Gaps, InputError> {
    let decoder = decoder.clone().strict();
    let mut lacking = BTreeSet::from(Kind::ALL);
    for path in paths {
        let mut is_empty = true;
        read_manifests(path, |manifest| -> Result<(), Box<dyn Error>> {
            is_empty = false;
            observe(manifest)?;
            let Some(object) = manifest.object(&decoder)? else { return Ok(()) };
            let ObjectKey { kind, name } = object.key();
            if name.name.is_empty() {
                return Err("it has no metadata.name".into());
            }
            lacking.remove(&kind);
            if kind != Kind::ConfigMap || name.namespace == namespace {
                cluster.set(object);
            }
            Ok(())
        })?;
        // One empty list among several files is normal. An empty whole is what a failed kubectl leaves.
        if is_empty && paths.len() == 1 {
            return Err(InputError::new(path, None, "there is no Kubernetes object in it"));
        }
    }
    let doubts = [without_system_pods(cluster), without_some_nodes(cluster)];
    let mut gaps = fill_gaps(cluster, &lacking);
    gaps.assumptions.splice(..0, doubts.into_iter().flatten());
    Ok(gaps)
}

/// Frees the pods of `cluster` from kinds that could not be read, or were probably not asked for.
///
/// Their controllers are then taken to exist, and their volumes to be within reach of every node.
pub fn fill_gaps(cluster: &mut Cluster, lacking: &BTreeSet<Kind>) -> Gaps {
    let assumptions = [
        assume_controllers(cluster, lacking),
        drop_claims(cluster, lacking),
        lacking.contains(&Kind::PodDisruptionBudget).then(|| "No disruption budget protects any pod.".into()),
    ];
    Gaps { lacking: lacking.iter().copied().collect(), assumptions: assumptions.into_iter().flatten().collect() }
}

pub(crate) fn volume_claims(cluster: &Cluster) -> HashMap<NamespacedName, VolumeClaim> {
    let claim = |object| if let Object::VolumeClaim(claim) = object { Some((claim.name.clone(), claim)) } else { None };
    cluster.objects().filter_map(claim).collect()
}

/// Nearly every cluster has system pods, and a dump without them makes nodes look emptier than they are.
fn without_system_pods(cluster: &Cluster) -> Option<String> {
    let advice =
        "These are all the pods there are, although none is in kube-system. Were they saved with --all-namespaces?";
    (!cluster.pods().any(|pod| *pod.namespace() == "kube-system")).then(|| advice.into())
}

fn without_some_nodes(cluster: &Cluster) -> Option<String> {
    let named = cluster.pods().filter_map(|pod| pod.node.as_ref());
    let missing: Vec<_> = named.filter(|node| cluster.node(node).is_none()).sorted().dedup().collect();
    (!missing.is_empty()).then(|| format!("Pods on nodes that the input lacks do not count: {}.", some(&missing)))
}

fn assume_controllers(cluster: &mut Cluster, lacking: &BTreeSet<Kind>) -> Option<String> {
    let unlisted_owner = |pod: &Pod| {
        let owner = pod.owner.as_ref()?;
        let kind = owner.known_kind().filter(|kind| lacking.contains(kind))?;
        Some(ObjectKey { kind, name: NamespacedName::new(pod.namespace(), &owner.name) })
    };
    let owners: BTreeSet<_> = cluster.pods().filter_map(|pod| unlisted_owner(pod)).collect();
    let kinds = owners.iter().map(|owner| owner.kind.name()).dedup().join(", ");
    cluster.extend(
        owners
            .into_iter()
            .map(|ObjectKey { kind, name }| Object::Controller(Controller { kind, name, replicas: None })),
    );
    (!kinds.is_empty()).then(|| format!("The controllers that pods name exist ({kinds})."))
}

fn drop_claims(cluster: &mut Cluster, lacking: &BTreeSet<Kind>) -> Option<String> {
    let known = volume_claims(cluster);
    let is_unknowable = |pod: &Pod, claim: &ClaimRef| {
        lacking.contains(match known.get(&NamespacedName::new(pod.namespace(), &claim.name)) {
            None => &Kind::PersistentVolumeClaim,
            Some(VolumeClaim { volume: Some(_), .. }) => &Kind::PersistentVolume,
            Some(_) => &Kind::StorageClass,
        })
    };
    let freed = |pod: &Pod| {
        let claims: Box<[_]> = pod.claims.iter().filter(|claim| !is_unknowable(pod, claim)).cloned().collect();
        (claims.len() < pod.claims.len()).then(|| Pod { claims, ..pod.clone() })
    };
    let pods: Vec<_> = cluster.pods().filter_map(|pod| freed(pod)).collect();
    let count = count(pods.len(), "pod");
    let assumption = (!pods.is_empty()).then(|| {
        format!(
            "The volumes of {count} can be used on any node. Include pvc, pv and storageclasses to have that checked."
        )
    });
    cluster.extend(pods);
    assumption
}
