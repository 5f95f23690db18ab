//! Events on the federated objects, each also a line in the log.

use federation_hpa::{FederatedHpa, MemberState, Status, Step};
use kube_edge::{ApiError, Client, Duplicates, ObjectRef, Recorder, Severity};

pub(super) struct Events(Recorder);

pub(super) fn about(federated: &FederatedHpa) -> ObjectRef {
    let metadata = &federated.metadata;
    let [namespace, name, uid] = [&metadata.namespace, &metadata.name, &metadata.uid].map(|text| text.as_str().into());
    ObjectRef { api_version: FederatedHpa::API_VERSION, kind: FederatedHpa::KIND, namespace, name, uid }
}

impl Events {
    pub(super) fn new(hub: &Client) -> Self {
        Self(Recorder::spawn(hub, "autoscaler-federate", Duplicates::Count))
    }

    pub(super) fn step_made(&self, federated: ObjectRef, step: &Step) {
        let member = &step.member;
        let why = step.wanted.map(|wanted| format!("; its metrics ask for {wanted}")).unwrap_or_default();
        let (reason, message) = match (step.from, step.to) {
            (None, Some(to)) => ("HPACreated", format!("{member}: {to}")),
            (Some(from), Some(to)) if from != to => ("ShareMoved", format!("{member}: {from} to {to}{why}")),
            (_, Some(_)) => ("HPAUpdated", format!("{member}: brought in line with the federated spec")),
            (_, None) => ("HPADeleted", format!("{member}: its replicas stay as they are")),
        };
        self.record(federated, Severity::Normal, reason, &message);
    }

    pub(super) fn status_stored(&self, federated: &FederatedHpa, status: &Status) {
        for row in &status.members {
            let before = federated.status.member(&row.name).map(|before| before.state);
            let (severity, reason) = match row.state {
                state if Some(state) == before => continue,
                MemberState::Silent => (Severity::Warning, "MemberSilent"),
                MemberState::Lost => (Severity::Warning, "MemberLost"),
                _ if before.is_some_and(|before| !before.answers()) => (Severity::Normal, "MemberBack"),
                MemberState::Failing => (Severity::Warning, "MemberFailing"),
                MemberState::Conflict => (Severity::Warning, "Conflict"),
                MemberState::MetricsFailing => (Severity::Warning, "MetricsFailing"),
                MemberState::PodsStalled => (Severity::Warning, "PodsStalled"),
                _ => continue,
            };
            self.record(about(federated), severity, reason, &row.to_string());
        }
    }

    pub(super) fn hub_failed(&self, federated: ObjectRef, error: &ApiError) {
        self.record(federated, Severity::Warning, "HubWriteFailed", &error.to_string());
    }

    fn record(&self, federated: ObjectRef, severity: Severity, reason: &'static str, message: &str) {
        let (namespace, name) = (&*federated.namespace, &*federated.name);
        match severity {
            Severity::Normal => tracing::info!(namespace, name, reason, "{message}"),
            Severity::Warning => tracing::warn!(namespace, name, reason, "{message}"),
        }
        self.0.record(federated, severity, reason, message);
    }
}
