//! Loading, writing and deleting checkpoints.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::convert::Infallible;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use core_types::{Labels, Name, NamespacedName};
use futures::{StreamExt, stream};
use k8s_objects::{ObjectMeta, record};
use kube_edge::{ApiError, Client, Json, Resource, Target};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::Instant;
use vpa_priority::Vpa;
use vpa_recommender::{Checkpoint, CheckpointSpec, Recommender};

use crate::vertical::cluster::VPAS;
use crate::vertical::{Context, RecommenderConfig, now, patch};

const CHECKPOINTS: Resource = Resource::new("autoscaling.k8s.io", "v1", "verticalpodautoscalercheckpoints");

record! {
    /// What can be read even of a broken checkpoint.
    struct Header {
        metadata: ObjectMeta,
        spec: CheckpointSpec,
    }
}

#[derive(Default)]
pub(super) struct Checkpoints {
    /// The VPAs whose checkpoints have been read.
    restored: HashMap<NamespacedName, Restored>,
    next_collection: Option<Instant>,
}

struct Restored {
    uid: Name,
    containers: HashMap<Name, Stored>,
}

/// A checkpoint in the API server.
#[derive(Clone, Default)]
struct Stored {
    /// Absent until it is known to exist.
    name: Option<Name>,
    foreign_annotations: Labels,
    revision: Option<u64>,
    last_tried: Option<Instant>,
}

impl Checkpoints {
    /// Reads the checkpoints of VPAs that are new to us. Those for which that fails are taken out of `vpas`, since
    /// whatever was written for them would replace what we have not read.
    pub(super) async fn restore(&mut self, context: &Context, vpas: &mut Vec<Arc<Vpa>>, recommender: &mut Recommender) {
        let present: HashSet<_> = vpas.iter().map(|vpa| (&vpa.name, &vpa.uid)).collect();
        self.restored.retain(|name, restored| present.contains(&(name, &restored.uid)));
        let is_new = |this: &Self, vpa: &Vpa| vpa.spec.target.is_some() && !this.restored.contains_key(&vpa.name);
        let new: HashMap<_, _> = vpas.iter().filter(|vpa| is_new(self, vpa)).map(|vpa| (&vpa.name, &**vpa)).collect();
        let namespaces: BTreeSet<_> = new.keys().map(|name| &name.namespace).collect();
        let target = match Vec::from_iter(namespaces)[..] {
            [] => return,
            [namespace] => CHECKPOINTS.namespace(namespace),
            _ => context.scope.of(&CHECKPOINTS),
        };

        let mut found: HashMap<NamespacedName, HashMap<Name, Stored>> = HashMap::new();
        let listed = each(&context.client, &target, |header, json| {
            let owner = NamespacedName::new(&header.metadata.namespace, &header.spec.vpa_object_name);
            let Some(vpa) = new.get(&owner) else { return };
            let mut stored = Stored { name: Some(header.metadata.name.clone()), ..Stored::default() };
            let loaded = k8s_objects::wire::from_json::<Checkpoint>(json).map_err(|error| error.to_string());
            let restored = loaded.and_then(|checkpoint| {
                stored.foreign_annotations = checkpoint.foreign_annotations();
                recommender.restore(vpa, &checkpoint, now()).map_err(|error| error.to_string())
            });
            if let Err(error) = restored {
                tracing::warn!(checkpoint = %header.metadata.key(), error, "ignoring a checkpoint");
            }
            found.entry(owner).or_default().insert(header.spec.container_name, stored);
        });
        if let Err(error) = listed.await {
            tracing::warn!(%error, vpas = new.len(), "these VPAs wait until their checkpoints can be read");
            return vpas.retain(|vpa| !is_new(self, vpa));
        }
        for (name, vpa) in new {
            let containers = found.remove(name).unwrap_or_default();
            self.restored.insert(name.clone(), Restored { uid: vpa.uid.clone(), containers });
        }
    }

    /// Writes those whose history has changed, the longest unwritten first, for as long as there is time.
    pub(super) async fn write(
        &mut self,
        context: &Context,
        config: &RecommenderConfig,
        vpas: &[Arc<Vpa>],
        recommender: &Recommender,
    ) {
        let mut due = Vec::new();
        for vpa in vpas {
            let Some(restored) = self.restored.get(&vpa.name) else { continue };
            for (container, revision) in recommender.revisions(vpa) {
                let stored = restored.containers.get(container).cloned().unwrap_or_default();
                if stored.revision != Some(revision) {
                    due.push((vpa.clone(), container.clone(), revision, stored));
                }
            }
        }
        due.sort_by_key(|(.., stored)| stored.last_tried);

        let began = Instant::now();
        let write = |(vpa, container, revision, mut stored): (Arc<Vpa>, Name, u64, Stored)| async move {
            let checkpoint = recommender.checkpoint(&vpa, &container, now());
            if let Some(checkpoint) = checkpoint.filter(|_| began.elapsed() < config.checkpoints_timeout) {
                stored.last_tried = Some(Instant::now());
                match store(&context.client, checkpoint, &stored).await {
                    Ok(name) => (stored.name, stored.revision) = (Some(name), Some(revision)),
                    Err(error) => tracing::warn!(%error, "cannot write a checkpoint"),
                }
                context.heartbeat.beat(config.interval);
            }
            (vpa, container, stored)
        };
        let mut written = stream::iter(due).map(write).buffer_unordered(config.workers);
        while let Some((vpa, container, stored)) = written.next().await {
            if let Some(restored) = self.restored.get_mut(&vpa.name) {
                restored.containers.insert(container, stored);
            }
        }
    }

    /// Now and then, deletes the checkpoints whose VPA is gone.
    pub(super) async fn delete_orphans(&mut self, context: &Context, config: &RecommenderConfig) {
        // Not at once: a restore from backup may create the checkpoints before their VPAs.
        let next = Instant::now() + config.checkpoints_gc_interval;
        if *self.next_collection.get_or_insert(next) > Instant::now() {
            return;
        }
        self.next_collection = Some(next);
        let (client, mut orphans) = (&context.client, Vec::new());
        let collect = async {
            each(client, &context.scope.of(&CHECKPOINTS), |header, _| {
                let owner = NamespacedName::new(&header.metadata.namespace, &header.spec.vpa_object_name);
                let ours = !context.scope.ignores(&owner.namespace) && !owner.name.is_empty();
                if ours && context.shared.read().vpa(&owner).is_none() {
                    orphans.push((owner, header.metadata.name, header.metadata.uid));
                }
            })
            .await?;
            for (owner, name, uid) in orphans {
                // The watch may be behind.
                if client.find::<IgnoredAny>(&VPAS.namespace(&owner.namespace).named(&owner.name)).await?.is_none() {
                    client.delete(&CHECKPOINTS.namespace(&owner.namespace).named(&name), Some(&uid)).await?;
                }
                context.heartbeat.beat(config.interval);
            }
            Ok::<_, ApiError>(())
        };
        if let Err(error) = collect.await {
            tracing::warn!(%error, "cannot delete the checkpoints of deleted VPAs");
        }
    }
}

async fn each(client: &Client, target: &Target, mut visit: impl FnMut(Header, &[u8])) -> Result<(), ApiError> {
    let read = |json: &[u8]| {
        if let Ok(header) = serde_json::from_slice(json) {
            visit(header, json);
        }
        Ok::<_, Infallible>(())
    };
    client.list_each(target, &Json, read).await
}

/// Writes a checkpoint, and returns its name. The usual name can be too long, or belong to another pair: the VPA `a-b`
/// with the container `c`, and `a` with `b-c`. Readers go by the spec, so another name does as well.
async fn store(client: &Client, mut checkpoint: Checkpoint, stored: &Stored) -> Result<Name, ApiError> {
    checkpoint.keep_annotations(&stored.foreign_annotations);
    let usual = checkpoint.metadata.name.clone();
    checkpoint.metadata.name = stored.name.clone().unwrap_or_else(|| usual.clone());
    match put(client, &checkpoint, stored.name.is_some()).await {
        Err(error) if error.code() == Some(422) => {
            let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&checkpoint.spec);
            let stem = usual[..usual.floor_char_boundary(200)].trim_end_matches('.');
            checkpoint.metadata.name = format!("{stem}-{hash:x}").into();
            put(client, &checkpoint, false).await?;
        }
        other => other?,
    }
    Ok(checkpoint.metadata.name)
}

/// Upstream's role may create and patch, but not update.
async fn put(client: &Client, checkpoint: &Checkpoint, exists: bool) -> Result<(), ApiError> {
    let Checkpoint { metadata, spec, status } = checkpoint;
    let collection = CHECKPOINTS.namespace(&metadata.namespace);
    let create = || async {
        let mut object = json!(checkpoint);
        (object["apiVersion"], object["kind"]) =
            (json!("autoscaling.k8s.io/v1"), json!("VerticalPodAutoscalerCheckpoint"));
        client.create::<IgnoredAny>(&collection, &object).await.map(drop)
    };
    let replace = || async {
        let annotations = patch::add("/metadata/annotations", &metadata.annotations);
        let operations = [patch::expect("/spec", spec), patch::add("/status", status), annotations];
        client.json_patch::<IgnoredAny>(&collection.clone().named(&metadata.name), &operations).await.map(drop)
    };
    match if exists { replace().await } else { create().await } {
        Err(error) if exists && error.is_not_found() => create().await,
        Err(error) if !exists && error.is_conflict() => replace().await,
        other => other,
    }
}
