//! Reading controllers of custom kinds through their `scale` subresource, which cannot be watched.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use core_types::Name;
use futures::future::join_all;
use k8s_objects::record;
use kube_edge::{ApiError, Client, Resource, Served};
use tokio::time::{Instant, sleep};
use vpa_priority::{Scale, Workload, WorkloadRef};

use super::cluster::Shared;

const LOOK_FOR_NEW: Duration = Duration::from_secs(1);
const REFRESH: Duration = Duration::from_mins(1);
const RETRY: Duration = Duration::from_secs(10);

record! {
    struct ScaleObject {
        spec: ScaleSpec,
        status: ScaleStatus,
    }

    struct ScaleSpec {
        replicas: u32,
    }

    struct ScaleStatus {
        selector: String,
    }
}

pub(super) async fn follow(shared: Arc<Shared>, client: Client) {
    let client = client.with_deadline(RETRY);
    let mut next_reads: HashMap<(Name, WorkloadRef), Instant> = HashMap::new();
    shared.listed().await;
    loop {
        let (earlier, mut due) = (std::mem::take(&mut next_reads), BTreeMap::<_, Vec<_>>::new());
        for (namespace, objects) in &mut shared.write().namespaces {
            for wanted in objects.scales_to_read().into_iter().map(|name| (namespace.clone(), name)) {
                match earlier.get(&wanted).filter(|next| **next > Instant::now()) {
                    Some(next) => _ = next_reads.insert(wanted, *next),
                    None => due.entry((wanted.1.group.clone(), wanted.1.kind.clone())).or_default().push(wanted),
                }
            }
        }
        let reads = due.into_iter().map(|((group, kind), wanted)| read_kind(&shared, &client, group, kind, wanted));
        next_reads.extend(join_all(reads).await.into_iter().flatten());
        sleep(LOOK_FOR_NEW).await;
    }
}

/// Reads some controllers of one kind, and says when each is next due.
async fn read_kind(
    shared: &Shared,
    client: &Client,
    group: Name,
    kind: Name,
    wanted: Vec<(Name, WorkloadRef)>,
) -> Vec<((Name, WorkloadRef), Instant)> {
    let resource = client.discover(&group, &kind).await;
    let mut next_reads = Vec::new();
    for (namespace, name) in wanted {
        let scale = match &resource {
            Ok(Some(Served { scalable: false, .. })) => Scale::Absent("it has no scale subresource".into()),
            Ok(Some(Served { resource, .. })) => {
                read(client, resource, &namespace, &name).await.unwrap_or_else(|error| failed(&error))
            }
            Ok(None) => Scale::Absent("the API server has no such kind".into()),
            Err(error) => failed(error),
        };
        let settled =
            matches!((&scale, &resource), (Scale::Found(_), _) | (_, Ok(Some(Served { scalable: false, .. }))));
        let pause = if settled { REFRESH } else { RETRY };
        shared.write().edit(&namespace, |objects, _| objects.set_scale(name.clone(), scale));
        next_reads.push(((namespace, name), Instant::now() + pause));
    }
    next_reads
}

async fn read(client: &Client, resource: &Resource, namespace: &str, name: &WorkloadRef) -> Result<Scale, ApiError> {
    let scale: ScaleObject = client.get(&resource.namespace(namespace).named(&name.name).subresource("scale")).await?;
    Ok(match scale.status.selector.parse::<core_types::Selector>() {
        Ok(selector) if selector.is_empty() => Scale::Absent("its scale subresource has no selector".into()),
        Ok(selector) => Scale::Found(Workload { owner: None, selector, replicas: Some(scale.spec.replicas) }),
        Err(error) => Scale::Absent(error.to_string()),
    })
}

fn failed(error: &ApiError) -> Scale {
    if error.is_not_found() {
        Scale::Absent("it does not exist".into())
    } else if error.is_forbidden() {
        Scale::Absent(error.to_string())
    } else {
        tracing::warn!(%error, "cannot read a controller's scale");
        Scale::Failed(error.to_string())
    }
}
