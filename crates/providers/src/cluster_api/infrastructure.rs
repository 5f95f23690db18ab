//! What infrastructure providers say of the machines that their templates make.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use core_types::{Name, NamespacedName, Quantity, Timestamp};
use hashbrown::HashMap;
use k8s_objects::{ObjectMeta, record};
use kube_edge::{Client, Json};

use super::objects::Scalable;
use super::{Filter, filter};
use crate::cache::Cache;

const LIFETIME: Duration = Duration::from_secs(30);

record! {
    struct Object {
        metadata: ObjectMeta,
        status: Description,
    }

    pub(super) struct Description {
        capacity: BTreeMap<Name, Quantity>,
        node_info: NodeInfo,
    }

    pub(super) struct NodeInfo {
        architecture: Name,
        operating_system: Name,
    }
}

/// An API group and a kind.
type TemplateKind = (Name, Name);

/// Each kind is listed whole, which takes one request however many groups there are.
#[derive(Default)]
pub(super) struct Infrastructure(Cache<TemplateKind, HashMap<NamespacedName, Description>>);

fn kind_of(scalable: &Scalable) -> Option<TemplateKind> {
    let reference = &scalable.spec.template.spec.infrastructure_ref;
    let api = [&reference.api_group, &reference.api_version].into_iter().find(|api| !api.is_empty())?;
    Some((api.split('/').next()?.into(), reference.kind.clone()))
}

impl Infrastructure {
    pub(super) async fn fetch(&mut self, client: &Client, groups: Vec<&Scalable>, filters: &[Filter], now: Timestamp) {
        let (kinds, namespaces) = (groups.into_iter().filter_map(kind_of).collect(), filter::namespaces(filters));
        self.0.fill(kinds, (now, LIFETIME), |kind| list(client, kind, &namespaces)).await;
    }

    pub(super) fn describe(&self, scalable: &Scalable) -> Result<&Description, String> {
        let kind = kind_of(scalable).ok_or("it names no infrastructure template")?;
        let name =
            NamespacedName::new(&scalable.metadata.namespace, &scalable.spec.template.spec.infrastructure_ref.name);
        let known = self.0.get(&kind).unwrap_or(Err("its infrastructure template has not been read yet"))?;
        known.get(&name).ok_or_else(|| format!("there is no {} {name}", kind.1))
    }
}

async fn list(
    client: &Client,
    (api, kind): TemplateKind,
    namespaces: &BTreeSet<Name>,
) -> Result<HashMap<NamespacedName, Description>, String> {
    let served = client.discover(&api, &kind).await.map_err(|error| error.to_string())?;
    let resource = served.ok_or_else(|| format!("the management cluster does not serve {kind} in {api}"))?.resource;
    let mut found = HashMap::new();
    for namespace in namespaces {
        let keep = |json: &[u8]| {
            // One that cannot be read must not hide the others.
            found.extend(serde_json::from_slice(json).map(|object: Object| (object.metadata.key(), object.status)));
            Ok::<_, String>(())
        };
        client.list_each(&resource.namespace(namespace), &Json, keep).await.map_err(|error| error.to_string())?;
    }
    Ok(found)
}
