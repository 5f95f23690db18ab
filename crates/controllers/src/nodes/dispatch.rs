//! Starts the deciding thread's errands on the runtime, and posts their results back to it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use core_types::{Cloud, CloudError, CloudReader, GroupOptions, Machine, Name, Refresh};
use planner::{Action, ActionError, Cluster, Notice, Outcome, Progress, Step};
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::decider::Message;
use super::executor::Executor;
use super::steady_now;

const REFRESH_DEADLINE: Duration = Duration::from_mins(2);

pub(super) struct Dispatcher {
    pub(super) runtime: Handle,
    pub(super) inbox: Sender<Message>,
    pub(super) reader: Arc<dyn CloudReader>,
    /// Absent in a dry run.
    pub(super) executor: Option<Arc<Executor>>,
    pub(super) under_way: TaskTracker,
    pub(super) stop: CancellationToken,
    /// By node, for the evictions that still wait behind the rate limit when its removal is given up.
    pub(super) drains: HashMap<Name, CancellationToken>,
    /// The nodes that we have tainted, and neither freed nor asked to be deleted.
    pub(super) marked: HashSet<Name>,
}

impl Dispatcher {
    pub(super) fn refresh(&self, cluster: &Cluster, defaults: &GroupOptions) {
        let (reader, inbox, defaults) = (self.reader.clone(), self.inbox.clone(), defaults.clone());
        let nodes: Vec<_> = cluster.nodes().cloned().collect();
        self.runtime.spawn(async move {
            let (began, now) = (Instant::now(), steady_now());
            let reading =
                timeout(REFRESH_DEADLINE, reader.refresh(Refresh { now, nodes: &nodes, defaults: &defaults }));
            let late = |_| Err(CloudError::Failed(format!("no answer within {}s", REFRESH_DEADLINE.as_secs())));
            let reading = reading.await.unwrap_or_else(late).map(|cloud| Cloud { read_at: now, ..cloud });
            inbox.send(Message::Refreshed { reading, took: began.elapsed() }).ok();
        });
    }

    /// Gives up the drains under way, since a successor of another make might not undo our cordons.
    pub(super) async fn release_nodes(self) {
        let Some(executor) = self.executor else { return };
        let release = async |node: Name| {
            if let Err(error) = executor.perform(Action::Unmark { node: node.clone() }).await {
                tracing::warn!(%node, %error, "could not remove the deletion taint at exit");
            }
        };
        futures::future::join_all(self.marked.into_iter().map(release)).await;
    }

    /// Drops the evictions that still wait behind the rate limit. The planner asks again if it still wants them.
    pub(super) fn call_off_evictions(&mut self) {
        self.drains.drain().for_each(|(_, drain)| drain.cancel());
    }

    pub(super) fn carry_out(&mut self, progress: &Progress, cluster: &Cluster) {
        let Some(executor) = self.executor.as_ref().filter(|_| !self.stop.is_cancelled()) else { return };
        for notice in &progress.notices {
            if let Notice::Abandoned { removal, .. } | Notice::Removed(removal) = notice
                && let Some(drain) = self.drains.remove(&removal.node)
            {
                drain.cancel();
            }
        }
        for Step { id, action } in progress.steps.iter().cloned() {
            match &action {
                Action::Mark { node, .. } => drop(self.marked.insert(node.clone())),
                Action::Unmark { node } => drop(self.marked.remove(node)),
                Action::Delete { machines, .. } => {
                    for machine in machines {
                        if let Machine::Registered(node) = machine {
                            self.marked.remove(&node.name);
                        }
                    }
                }
                _ => {}
            }
            let called_off = match &action {
                Action::Evict { pod, .. } => match cluster.pod(pod).and_then(|pod| pod.node.clone()) {
                    Some(node) => self.drains.entry(node).or_insert_with(|| self.stop.child_token()).clone(),
                    None => self.stop.clone(),
                },
                // Whatever else has begun is seen through, even at exit.
                _ => CancellationToken::new(),
            };
            let (executor, inbox) = (executor.clone(), self.inbox.clone());
            let errand = async move {
                let result = called_off.run_until_cancelled(executor.perform(action)).await;
                let result =
                    result.unwrap_or_else(|| Err(ActionError::Failed("the eviction was called off".to_owned())));
                inbox.send(Message::Done { outcome: Outcome { id, result }, at: steady_now() }).ok();
            };
            self.under_way.spawn_on(errand, &self.runtime);
        }
    }
}
