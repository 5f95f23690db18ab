//! Carries out actions, each once. What to do, and whether to try again, is for the planner to say.

use std::collections::HashSet;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use core_types::{CloudProvider, Name, NamespacedName, Pod, comparable_id};
use k8s_objects::Decoder;
use kube_edge::{ApiError, Client, Failure, Leadership, Protobuf, Resource};
use planner::{Action, ActionError, Reply};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::edits;

/// The time within which the planner is owed an outcome.
const DEADLINE: Duration = Duration::from_mins(2);
/// Each request under way takes a connection.
const MAX_REQUESTS: usize = 32;

pub(super) struct Executor {
    removals: Lane,
    /// Nominations come by the thousand, and must not hold up a drain.
    nominations: Lane,
    provider: Arc<dyn CloudProvider>,
    leadership: Leadership,
    decoder: Decoder,
}

struct Lane {
    client: Client,
    turns: Semaphore,
}

impl Executor {
    pub(super) fn new(
        client: &Client,
        provider: Arc<dyn CloudProvider>,
        leadership: Leadership,
        decoder: Decoder,
    ) -> Self {
        let lane = |client| Lane { client, turns: Semaphore::new(MAX_REQUESTS) };
        let (removals, nominations) = (lane(client.clone()), lane(client.with_own_limit(client.limit())));
        Self { removals, nominations, provider, leadership, decoder }
    }

    pub(super) async fn perform(&self, action: Action) -> Result<Reply, ActionError> {
        // A provider's call can be several requests, and the process may freeze between any two.
        let mut attempt = pin!(self.attempt(action));
        let as_leader = poll_fn(|context| match self.leadership.is_certain() {
            true => attempt.as_mut().poll(context),
            false => Poll::Ready(Err(ActionError::Failed("the lease is in doubt".to_owned()))),
        });
        let late = |_| Err(ActionError::Failed(format!("not finished within {}s", DEADLINE.as_secs())));
        timeout(DEADLINE, as_leader).await.unwrap_or_else(late)
    }

    async fn attempt(&self, action: Action) -> Result<Reply, ActionError> {
        match action {
            Action::Increase { group, count } => self.provider.increase(&group, count).await?,
            Action::Decrease { group, count } => self.provider.decrease(&group, count).await?,
            Action::Delete { group, machines, force } => self.provider.delete(&group, &machines, force).await?,
            Action::Mark { node, at, cordon } => {
                self.edit(&node, |node| edits::mark(node, at, cordon)).await.map_err(failure)?;
            }
            Action::Unmark { node } => unless_gone(self.edit(&node, edits::unmark).await)?,
            Action::SoftTaint { node, since } => {
                self.edit(&node, |node| edits::soft_taint(node, since)).await.map_err(failure)?;
            }
            Action::SoftUntaint { node } => unless_gone(self.edit(&node, edits::soft_untaint).await)?,
            Action::ReadPods { node } => return self.read_pods(&node).await.map(Reply::Pods).map_err(failure),
            Action::FindNodes { machines } => {
                return self.find_nodes(&machines).await.map(Reply::Nodes).map_err(failure);
            }
            Action::Evict { pod, uid, grace_period } => {
                self.evict(&pod, &uid, grace_period).await.map_err(failure)?;
            }
            Action::Nominate { pod, uid, from, to } => {
                self.nominate(&pod, &uid, from.as_deref(), to.as_deref()).await?
            }
        }
        Ok(Reply::Done)
    }

    async fn edit(&self, node: &str, edit: impl FnMut(&mut Value)) -> Result<(), ApiError> {
        let _turn = self.removals.turns.acquire().await;
        self.removals.client.modify(&Resource::NODES.named(node), edit).await.map(drop)
    }

    async fn read_pods(&self, node: &str) -> Result<Vec<Pod>, ApiError> {
        let _turn = self.removals.turns.acquire().await;
        let (target, mut pods) = (Resource::PODS.all().fields(&format!("spec.nodeName={node}")), Vec::new());
        let keep = |pod: &[u8]| self.decoder.pod_from_protobuf(pod).map(|pod| pods.push(pod));
        self.removals.client.list_each(&target, &Protobuf, keep).await?;
        Ok(pods)
    }

    async fn find_nodes(&self, machines: &[Name]) -> Result<Vec<Name>, ApiError> {
        let _turn = self.removals.turns.acquire().await;
        let (machines, mut found) = (HashSet::<_>::from_iter(machines.iter().map(|id| comparable_id(id))), Vec::new());
        let keep = |node: &[u8]| {
            let node = self.decoder.node_from_protobuf(node);
            node.map(|node| found.extend(machines.contains(comparable_id(&node.provider_id)).then_some(node.name)))
        };
        self.removals.client.list_each(&Resource::NODES.all(), &Protobuf, keep).await?;
        Ok(found)
    }

    async fn evict(&self, pod: &NamespacedName, uid: &str, grace_period: Duration) -> Result<(), ApiError> {
        let _turn = self.removals.turns.acquire().await;
        let (uid, seconds) = (Some(uid).filter(|uid| !uid.is_empty()), grace_period.as_secs().try_into().ok());
        self.removals.client.evict(&pod.namespace, &pod.name, uid, seconds).await
    }

    async fn nominate(
        &self,
        pod: &NamespacedName,
        uid: &str,
        from: Option<&str>,
        to: Option<&str>,
    ) -> Result<(), ActionError> {
        let _turn = self.nominations.turns.acquire().await;
        let (target, mut applied) = (Resource::PODS.namespace(&pod.namespace).named(&pod.name), false);
        let edit = |pod: &mut Value| applied = edits::nominate(pod, uid, from, to);
        self.nominations.client.modify(&target.subresource("status"), edit).await.map_err(failure)?;
        applied.then_some(()).ok_or_else(|| ActionError::Refused("the pod has changed".to_owned()))
    }
}

fn unless_gone(result: Result<(), ApiError>) -> Result<(), ActionError> {
    result.or_else(|error| if error.is_not_found() { Ok(()) } else { Err(failure(error)) })
}

fn failure(error: ApiError) -> ActionError {
    match &error.failure {
        Failure::Withheld(_) => ActionError::Refused(error.to_string()),
        Failure::Refused(status) if status.code < 500 => ActionError::Refused(error.to_string()),
        _ => ActionError::Failed(error.to_string()),
    }
}
