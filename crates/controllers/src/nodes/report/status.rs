//! The status ConfigMap, in Cluster Autoscaler's format.

use std::collections::HashMap;
use std::time::Duration;

use core_types::{Name, Timestamp};
use itertools::Itertools;
use kube_edge::{ApiError, Client, ObjectRef, Resource};
use planner::{GroupStatus, NodeCounts, PauseLevel, Plan};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::nodes::Config;
use crate::nodes::edits::put;

const UPDATED_ANNOTATION: &str = "cluster-autoscaler.kubernetes.io/last-updated";
const MAX_ERROR_BYTES: usize = 500;
/// Loops can follow each other far faster than anyone reads the status.
const PAUSE_BETWEEN_WRITES: Duration = Duration::from_secs(1);

/// Keeps the latest status for a [`StatusWriter`].
pub(super) struct Status {
    latest: watch::Sender<Value>,
    object: watch::Receiver<ObjectRef>,
    /// Each condition's status and since when it has held, by group (none for the cluster) and condition.
    conditions: HashMap<(Option<Name>, &'static str), (&'static str, Timestamp)>,
}

/// Writes the latest status, and skips those that it was too slow for.
pub(in crate::nodes) struct StatusWriter {
    client: Client,
    latest: watch::Receiver<Value>,
    object: watch::Sender<ObjectRef>,
}

impl Status {
    pub(super) fn new(client: &Client, config: &Config, now: Timestamp) -> (Self, StatusWriter) {
        let latest = watch::channel(json!({"time": go_time(now), "autoscalerStatus": "Initializing"}));
        let object = watch::channel(ObjectRef::config_map(&config.namespace, &config.status_config_map_name, ""));
        let status = Self { latest: latest.0, object: object.1, conditions: HashMap::new() };
        (status, StatusWriter { client: client.clone(), latest: latest.1, object: object.0 })
    }

    /// What events about the whole cluster are recorded on.
    pub(super) fn object(&self) -> ObjectRef {
        self.object.borrow().clone()
    }

    /// Keeps the last counts, and says why there are no newer ones.
    pub(super) fn held_up(&self, obstacle: &str, now: Timestamp) {
        self.latest.send_modify(|status| {
            status["time"] = go_time(now).into();
            status["message"] = obstacle.into();
        });
    }

    pub(super) fn decided(&mut self, plan: &Plan) {
        let earlier = std::mem::take(&mut self.conditions);
        let mut condition = |group: Option<&Name>, name, status, mut fields: Value| {
            let key = (group.cloned(), name);
            let since = earlier.get(&key).filter(|(was, _)| *was == status).map_or(plan.at, |&(_, since)| since);
            self.conditions.insert(key, (status, since));
            fields["status"] = status.into();
            fields["lastProbeTime"] = whole_seconds(plan.at);
            fields["lastTransitionTime"] = whole_seconds(since);
            fields
        };
        let cluster = &plan.status;
        let growing = |group: &GroupStatus| {
            group.upcoming > 0 || plan.scale_up.increases.iter().any(|increase| increase.group == group.id)
        };
        let groups = cluster.groups.iter().map(|group| {
            let id = Some(&group.id);
            let sizes = json!({
                "nodeCounts": counts(&group.counts),
                "cloudProviderTarget": group.target,
                "minSize": group.min,
                "maxSize": group.max,
            });
            let (growth, backoff) = scale_up(group, growing(group));
            let (shrinkage, candidates) = scale_down(group.unneeded as usize);
            json!({
                "name": group.id,
                "health": condition(id, "health", health(group.healthy), sizes),
                "scaleUp": condition(id, "scaleUp", growth, backoff),
                "scaleDown": condition(id, "scaleDown", shrinkage, candidates),
            })
        });
        let groups = groups.collect();
        let growth = if cluster.groups.iter().any(growing) { "InProgress" } else { "NoActivity" };
        let (shrinkage, candidates) = scale_down(plan.scale_down.unneeded.len());
        let mut status = json!({
            "time": go_time(plan.at),
            "autoscalerStatus": "Running",
            "clusterWide": {
                "health": condition(None, "health", health(cluster.healthy), json!({"nodeCounts": counts(&cluster.counts)})),
                "scaleUp": condition(None, "scaleUp", growth, json!({})),
                "scaleDown": condition(None, "scaleDown", shrinkage, candidates),
            },
        });
        status["nodeGroups"] = Value::Array(groups);
        if let Some(message) = message(plan) {
            status["message"] = message.into();
        }
        self.latest.send_replace(status);
    }
}

fn health(healthy: bool) -> &'static str {
    if healthy { "Healthy" } else { "Unhealthy" }
}

fn scale_up(group: &GroupStatus, growing: bool) -> (&'static str, Value) {
    match &group.backoff {
        _ if growing => ("InProgress", json!({})),
        _ if !group.healthy => ("Unhealthy", json!({})),
        Some(backoff) => (
            "Backoff",
            json!({"backoffInfo": {"errorCode": backoff.code, "errorMessage": shortened(&backoff.message)}}),
        ),
        None => ("NoActivity", json!({})),
    }
}

fn scale_down(candidates: usize) -> (&'static str, Value) {
    if candidates > 0 { ("CandidatesPresent", json!({"candidates": candidates})) } else { ("NoCandidates", json!({})) }
}

fn counts(counts: &NodeCounts) -> Value {
    let mut registered = json!({
        "total": counts.registered(),
        "ready": counts.ready,
        "notStarted": counts.not_started,
        "suspended": counts.suspended,
        "unready": {"total": counts.unready, "resourceUnready": counts.resource_unready},
    });
    if counts.being_deleted > 0 {
        registered["beingDeleted"] = counts.being_deleted.into();
    }
    json!({"registered": registered, "longUnregistered": counts.long_unregistered, "unregistered": counts.unregistered})
}

/// What the format has no field for: halts, pauses and groups that cannot be read.
pub(super) fn message(plan: &Plan) -> Option<String> {
    let cluster = &plan.status;
    let halt = plan.halt.map(|halt| halt.to_string());
    let pause = (cluster.pause == PauseLevel::Removals).then(|| "Removals are paused".to_owned());
    let group_pauses =
        cluster.groups.iter().filter(|group| group.pause > cluster.pause).map(|group| match group.pause {
            PauseLevel::Everything => format!("Group {} is paused", group.id),
            _ => format!("Removals from group {} are paused", group.id),
        });
    let faults = (cluster.groups.iter())
        .filter_map(|group| Some(format!("Group {} cannot be read: {}", group.id, shortened(group.error.as_ref()?))));
    Some(halt.into_iter().chain(pause).chain(group_pauses).chain(faults).join("; ")).filter(|text| !text.is_empty())
}

fn shortened(error: &str) -> String {
    const MARK: &str = "<truncated>";
    if error.len() <= MAX_ERROR_BYTES {
        return error.to_owned();
    }
    format!("{}{MARK}", &error[..error.floor_char_boundary(MAX_ERROR_BYTES - MARK.len())])
}

fn whole_seconds(time: Timestamp) -> Value {
    Timestamp::from_seconds(time.seconds()).to_string().into()
}

/// As Go prints a time: `2023-11-24 04:28:19.54675 +0000 UTC`.
fn go_time(time: Timestamp) -> String {
    time.to_string().replace('T', " ").replace('Z', " +0000 UTC")
}

impl StatusWriter {
    /// Writes each new status, until the [`Status`] is dropped.
    pub(in crate::nodes) async fn run(&mut self) {
        let mut last_failure = None;
        loop {
            let failure = self.write().await.err();
            if let Some(error) = failure.as_ref().filter(|_| failure != last_failure) {
                tracing::warn!(%error, "the status is out of date");
            }
            last_failure = failure;
            sleep(PAUSE_BETWEEN_WRITES).await;
            if self.latest.changed().await.is_err() {
                return;
            }
        }
    }

    async fn write(&mut self) -> Result<(), ApiError> {
        let (time, text) = {
            let status = self.latest.borrow_and_update();
            (status["time"].clone(), serde_saphyr::to_string(&*status).unwrap_or_else(|_| status.to_string()))
        };
        let fill = |map: &mut Value| {
            put(map, &["metadata", "annotations", UPDATED_ANNOTATION], time.clone());
            put(map, &["data", "status"], text.as_str().into());
        };
        let ObjectRef { namespace, name, .. } = self.object.borrow().clone();
        let maps = Resource::CONFIG_MAPS.namespace(&namespace);
        let written = self.client.modify_or_create(&maps, &name, fill).await?;
        self.object.send_modify(|object| object.uid = written["metadata"]["uid"].as_str().unwrap_or_default().into());
        Ok(())
    }

    /// A status that outlived its writer would mislead.
    pub(in crate::nodes) async fn delete(self) {
        let ObjectRef { namespace, name, .. } = self.object.borrow().clone();
        if let Err(error) = self.client.delete(&Resource::CONFIG_MAPS.namespace(&namespace).named(&name), None).await {
            tracing::warn!(%error, "the status stays behind");
        }
    }
}
