//! Follows the management cluster's objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use core_types::{CloudError, Name};
use kube_edge::{Change, Json, Key, Watch};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::objects::{Api, Kind, Member, Scalable};

const FIRST_LIST_PATIENCE: Duration = Duration::from_secs(30);

/// Every object, at one moment.
#[derive(Default)]
pub(super) struct Inventory {
    pub(super) scalables: Vec<Arc<Scalable>>,
    pub(super) members: Vec<Arc<Member>>,
}

/// One kind in one namespace.
struct Collection<T> {
    objects: BTreeMap<Key, Arc<T>>,
    /// Absent until the first list has ended, one way or the other.
    health: Option<Result<(), String>>,
}

pub(super) struct Watches {
    scalables: Vec<watch::Receiver<Collection<Scalable>>>,
    members: Vec<watch::Receiver<Collection<Member>>>,
    /// Ends the watches when dropped.
    _tasks: JoinSet<()>,
}

impl Watches {
    pub(super) fn start(api: &Api, namespaces: &BTreeSet<Name>) -> Self {
        let (mut scalables, mut members, mut tasks) = (Vec::new(), Vec::new(), JoinSet::new());
        for namespace in namespaces {
            for kind in Kind::ALL {
                let target = api.resource(kind).namespace(namespace);
                let watch = Watch::new(&api.client, target, &Json, move |_, json| Scalable::from_json(kind, json));
                scalables.push(follow(if kind == Kind::MachineSet { watch } else { watch.optional() }, &mut tasks));
            }
            let (target, mark) = (api.machines().namespace(namespace), api.mark.clone());
            let watch = Watch::new(&api.client, target, &Json, move |_, json| Member::from_json(&mark, json));
            members.push(follow(watch, &mut tasks));
        }
        Self { scalables, members, _tasks: tasks }
    }

    /// Fails unless every watch is up to date.
    pub(super) async fn inventory(&self) -> Result<Inventory, CloudError> {
        let read = async {
            Ok(Inventory { scalables: gather(&self.scalables).await?, members: gather(&self.members).await? })
        };
        let late = |_| Err(CloudError::Failed("Cluster API's objects are still being listed".into()));
        tokio::time::timeout(FIRST_LIST_PATIENCE, read).await.unwrap_or_else(late)
    }
}

async fn gather<T>(collections: &[watch::Receiver<Collection<T>>]) -> Result<Vec<Arc<T>>, CloudError> {
    let mut objects = Vec::new();
    for collection in collections {
        let mut collection = collection.clone();
        let listed = collection.wait_for(|collection| collection.health.is_some()).await;
        let listed = listed.map_err(|_| CloudError::Failed("a watch has ended".into()))?;
        listed.health.clone().transpose().map_err(CloudError::Failed)?;
        objects.extend(listed.objects.values().cloned());
    }
    Ok(objects)
}

fn follow<T: Send + Sync + 'static>(mut watch: Watch<T>, tasks: &mut JoinSet<()>) -> watch::Receiver<Collection<T>> {
    let (sender, receiver) = watch::channel(Collection { objects: BTreeMap::new(), health: None });
    tasks.spawn(async move {
        loop {
            let changes = watch.next().await;
            sender.send_modify(|collection| changes.into_iter().for_each(|change| collection.apply(change)));
        }
    });
    receiver
}

impl<T> Collection<T> {
    fn apply(&mut self, change: Change<T>) {
        match change {
            Change::Applied(key, object) => drop(self.objects.insert(key, Arc::new(object))),
            Change::Removed(key) => drop(self.objects.remove(&key)),
            Change::Unreadable(key, error) => {
                tracing::warn!(object = %key, error, "cannot read a Cluster API object");
                self.objects.remove(&key);
            }
            Change::InSync | Change::Absent => self.health = Some(Ok(())),
            Change::OutOfDate(error) => self.health = Some(Err(error.to_string())),
        }
    }
}
