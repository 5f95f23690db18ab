//! A saved cluster as the outset of a simulation. Its workloads are worked out from its pods.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use core_types::{DaemonSet, Name, NamespacedName, Node, Object, Pod, Template, Timestamp};
use inspect::{InputError, read_dump};
use k8s_objects::Decoder;
use planner::{Cluster, Settings};

use super::Scenario;
use super::manifests::{budget, daemon_set};
use crate::world::{Behaviour, Workload};

const DAY: i64 = 86_400;

/// Adds everything but the nodes to `scenario`, which then starts at the next midnight, and returns the nodes.
pub(super) fn read(
    path: PathBuf,
    decoder: &Decoder,
    namespace: &str,
    scenario: &mut Scenario,
) -> Result<Vec<Arc<Node>>, InputError> {
    let mut cluster = Cluster::new(&Settings::default());
    let gaps = read_dump(&[path], decoder, namespace, &mut cluster, |manifest| {
        scenario.budgets.extend(budget(manifest, decoder).map_err(|error| error.to_string())?);
        Ok(())
    })?;
    scenario.assumptions.extend(gaps.assumptions);

    let created = cluster.pods().map(|pod| pod.created).chain(cluster.nodes().map(|node| node.created));
    if let Some(latest) = created.max().filter(|latest| *latest > Timestamp::EPOCH) {
        scenario.start = Timestamp::from_seconds((latest.seconds() / DAY + 1) * DAY);
    }
    let (mut nodes, mut daemon_sets) = (Vec::new(), BTreeMap::new());
    let mut families: BTreeMap<_, Vec<Pod>> = BTreeMap::new();
    for object in cluster.objects() {
        match object {
            Object::Node(node) if node.provider_id.is_empty() => {
                nodes.push(Arc::new(Node { provider_id: node.name.clone(), ..*node }))
            }
            Object::Node(node) => nodes.push(node.into()),
            Object::Pod(pod)
                if pod.deleted.is_some() || pod.node.as_ref().is_some_and(|it| cluster.node(it).is_none()) => {}
            Object::Pod(pod) => families.entry(family(&pod)).or_default().push(pod),
            Object::DaemonSet(set) => drop(daemon_sets.insert(set.name.clone(), set)),
            Object::DisruptionBudget(_) => {}
            other => scenario.objects.push(other),
        }
    }
    scenario.objects.sort_by_key(Object::key);
    for ((name, kind), mut pods) in families {
        pods.sort_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)));
        let listed = (kind == "DaemonSet").then(|| daemon_sets.remove(&name)).flatten();
        let position = scenario.workloads.len();
        scenario.workloads.push(listed.map_or_else(|| workload(name, &kind, &pods), daemon_workload));
        scenario.pods.extend(pods.into_iter().map(|pod| (position, pod)));
    }
    scenario.workloads.extend(daemon_sets.into_values().map(daemon_workload));
    Ok(nodes)
}

/// The name and kind of a pod's workload. A Deployment's ReplicaSets count as one, and a pod that nothing would
/// replace is its own.
fn family(pod: &Pod) -> (NamespacedName, Name) {
    let Some(owner) = pod.owner.as_ref().filter(|_| !pod.shape.mirror) else { return (pod.key(), "Pod".into()) };
    let hash = pod.shape.labels.get("pod-template-hash");
    let deployment = hash.and_then(|hash| owner.name.strip_suffix(hash.as_str())?.strip_suffix('-'));
    (NamespacedName::new(pod.namespace(), deployment.unwrap_or(&owner.name)), owner.kind.clone())
}

fn daemon_workload(set: DaemonSet) -> Workload {
    Workload::new(set.name.clone(), Behaviour::Daemon(set.clone()), set.pod(), 0)
}

/// A workload that keeps as many pods as there are, the new ones like the youngest.
fn workload(name: NamespacedName, kind: &str, pods: &[Pod]) -> Workload {
    let successor = |pod: &Pod| Pod {
        claims: pod.claims.iter().filter(|claim| !claim.ephemeral).cloned().collect(),
        ..pod.replacement()
    };
    let (mut template, count) = (pods.last().map(successor).unwrap_or_default(), pods.len() as u32);
    let behaviour = match kind {
        "Pod" => Behaviour::Bare,
        "DaemonSet" => Behaviour::Daemon(daemon_set(&name, &template, None)),
        "Job" => Behaviour::job(count),
        "StatefulSet" => {
            template.claims = Box::default();
            Behaviour::Stateful {
                ordered: true,
                known: pods.iter().map(|pod| (pod.name.clone(), successor(pod))).collect(),
            }
        }
        _ => Behaviour::rolling(None, None),
    };
    Workload::new(name, behaviour, template, count)
}

/// A fresh node like the plainest of `members`, with its static pods.
pub(super) fn template(members: &[Node], scenario: &Scenario) -> Option<Arc<Template>> {
    let model = members.iter().min_by_key(|node| (!node.is_ready(), node.taints.len()))?;
    let mut node = Node {
        labels: model.labels.clone(),
        allocatable: model.allocatable.clone(),
        ..Node::new(&model.name, model.capacity.clone())
    };
    let settings = planner::NodeSettings::default();
    node.taints = model.taints.iter().filter(|taint| !settings.is_transient_taint(&taint.key)).cloned().collect();
    let pods = scenario
        .pods
        .iter()
        .map(|(_, pod)| pod)
        .filter(|pod| pod.shape.mirror && pod.node.as_ref() == Some(&model.name));
    Some(Arc::new(Template { node, pods: pods.map(|pod| Arc::new(pod.replacement())).collect() }))
}
