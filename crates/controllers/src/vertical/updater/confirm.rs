//! A live look at a VPA and its pods before any is disrupted. A watch that hangs looks like a quiet one for a while, in
//! which time the VPA may have been switched off, or the pods that were to carry the load may have gone.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use core_types::{NamespacedName, Operator, Phase};
use itertools::Itertools;
use kube_edge::{ApiError, Protobuf, Resource};
use tokio::time::{sleep, timeout};
use vpa_priority::{Pod, Vpa};

use crate::vertical::Context;
use crate::vertical::cluster::{Cluster, VPAS};

/// How long a watch that works may take to show what the look found.
const CATCH_UP: Duration = Duration::from_secs(1);
/// A few of a selector's labels narrow a list enough, and all of them could make too long a URL.
const NARROWING_LABELS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(super) enum Doubt {
    #[error(transparent)]
    Unreadable(#[from] ApiError),
    #[error("it has changed, or lost pods, and the watches have yet to show that")]
    Behind,
}

/// Succeeds once the watches show no older spec, and count on no more pods, than the API server has now.
pub(super) async fn confirm(Context { client, shared, .. }: &Context, name: &NamespacedName) -> Result<(), Doubt> {
    let (labels, mut missing): (_, HashSet<_>) = {
        let cluster = shared.read();
        (narrowing(&cluster, name).unwrap_or_default(), serving(&cluster, name).map(|pod| pod.uid.clone()).collect())
    };
    // A list, since roles need not let the updater get a VPA.
    let by_name = VPAS.namespace(&name.namespace).fields(&format!("metadata.name={}", name.name));
    let live = client.list::<Vpa>(&by_name).await?.pop().ok_or(Doubt::Behind)?;
    let tick_off = |bytes: &[u8]| {
        if let Some(pod) = Pod::from_protobuf(bytes, &[]).ok().filter(serves) {
            missing.remove(&pod.uid);
        }
        Ok::<_, Infallible>(())
    };
    client.list_each(&Resource::PODS.namespace(&name.namespace).labels(&labels), &Protobuf, tick_off).await?;

    let has_caught_up = || {
        let cluster = shared.read();
        cluster.vpa(name).is_some_and(|(_, vpa)| vpa.uid == live.uid && vpa.generation >= live.generation)
            && !serving(&cluster, name).any(|pod| missing.contains(&pod.uid))
    };
    let catching_up = async {
        while !has_caught_up() {
            sleep(CATCH_UP / 20).await;
        }
    };
    timeout(CATCH_UP, catching_up).await.map_err(|_| Doubt::Behind)
}

fn serves(pod: &Pod) -> bool {
    pod.is_live() && pod.phase == Phase::Running
}

fn serving<'c>(cluster: &'c Cluster, name: &NamespacedName) -> impl Iterator<Item = &'c Pod> + use<'c> {
    let pods = cluster.vpa(name).and_then(|(namespace, vpa)| Some(namespace.pods_of(vpa.spec.target.as_ref()?)));
    pods.into_iter().flatten().filter(|pod| serves(pod))
}

/// A label selector that takes in all of a VPA's pods, and perhaps others.
fn narrowing(cluster: &Cluster, name: &NamespacedName) -> Option<String> {
    let (namespace, vpa) = cluster.vpa(name)?;
    let selector = &namespace.workload(vpa.spec.target.as_ref()?)?.selector;
    let exact = selector.requirements().iter().filter_map(|requirement| match &requirement.operator {
        Operator::In(values) if values.len() == 1 => Some(format!("{}={}", requirement.key, values[0])),
        _ => None,
    });
    Some(exact.take(NARROWING_LABELS).join(","))
}
