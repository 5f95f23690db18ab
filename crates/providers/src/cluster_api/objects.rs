//! Cluster API's objects, as far as they are read. The same types serve v1beta1 and v1beta2.

use core_types::{Labels, Name, NamespacedName};
use k8s_objects::{LabelSelector, ObjectMeta, record};
use kube_edge::{Client, Resource};
use serde_json::Value;

use super::Settings;
use crate::{ConfigError, StartError};

/// Starts the value of each deletion mark that we write.
pub(super) const OWN_MARK: &str = "autoscaler";
const REVISION_ANNOTATION: &str = "machinedeployment.clusters.x-k8s.io/revision";
const UPDATING_ANNOTATION: &str = "in-place-updates.internal.cluster.x-k8s.io/update-in-progress";
/// The kinds of pool that remove a marked Machine first. Others, such as those for AWS and Oracle's cloud, may have
/// Machines too, but hand their replicas straight to the cloud.
const OBEDIENT_POOLS: [&str; 3] = ["AzureMachinePool", "DevMachinePool", "DockerMachinePool"];
/// Vouches for a pool of another kind.
const OBEDIENT_ANNOTATION: &str = "autoscaler.internal/removes-marked-machines";
pub(super) const OPAQUE_POOL: &str = "this MachinePool cannot be told which machine to remove";

/// The kinds that have replicas.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(clippy::enum_variant_names, reason = "these are the API's names")]
pub(super) enum Kind {
    #[default]
    MachineDeployment,
    MachineSet,
    MachinePool,
}

impl Kind {
    pub(super) const ALL: [Self; 3] = [Self::MachineDeployment, Self::MachineSet, Self::MachinePool];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::MachineDeployment => "MachineDeployment",
            Self::MachineSet => "MachineSet",
            Self::MachinePool => "MachinePool",
        }
    }

    pub(super) fn id(self, namespace: &str, name: &str) -> Name {
        format!("{}/{namespace}/{name}", self.name()).into()
    }

    /// The inverse of [`id`](Self::id).
    pub(super) fn parse_id(id: &str) -> Option<(Self, NamespacedName)> {
        let (kind, name) = id.split_once('/')?;
        Some((Self::ALL.into_iter().find(|known| known.name() == kind)?, name.to_owned().into()))
    }
}

/// The management cluster, and the version of Cluster API that it speaks.
#[derive(Clone)]
pub(super) struct Api {
    pub(super) client: Client,
    api_version: String,
    /// The annotation that has a Machine removed first.
    pub(super) mark: String,
}

impl Api {
    pub(super) async fn discover(
        client: Client,
        Settings { group, version, .. }: &Settings,
    ) -> Result<Self, StartError> {
        let served: Value = client.get_path(&format!("/apis/{group}")).await.map_err(|error| {
            if error.is_not_found() {
                ConfigError(format!("the management cluster does not serve {group}: is Cluster API installed there?"))
                    .into()
            } else {
                StartError::Unavailable(error.to_string())
            }
        })?;
        let version = version.as_deref().or(served["preferredVersion"]["version"].as_str()).unwrap_or_default();
        if !served["versions"].as_array().into_iter().flatten().any(|served| served["version"] == version) {
            return Err(ConfigError(format!("the management cluster does not serve {group}/{version}")).into());
        }
        Ok(Self { client, api_version: format!("{group}/{version}"), mark: format!("{group}/delete-machine") })
    }

    pub(super) fn resource(&self, kind: Kind) -> Resource {
        Resource::from_api_version(&self.api_version, &format!("{}s", kind.name().to_lowercase()))
    }

    pub(super) fn machines(&self) -> Resource {
        Resource::from_api_version(&self.api_version, "machines")
    }
}

record! {
    pub(super) struct ScalableObject {
        metadata: ObjectMeta,
        spec: ScalableSpec,
        status: ScalableStatus,
    }

    pub(super) struct ScalableSpec {
        cluster_name: Option<Name>,
        replicas: Option<u32>,
        selector: LabelSelector,
        template: MachineTemplate,
        #[serde(rename = "providerIDList")]
        provider_ids: Vec<Name>,
    }

    pub(super) struct ScalableStatus {
        replicas: u32,
        observed_generation: Option<i64>,
    }

    pub(super) struct MachineTemplate {
        metadata: TemplateMetadata,
        spec: MachineSpec,
    }

    pub(super) struct TemplateMetadata {
        labels: Labels,
    }

    pub(super) struct MachineSpec {
        metadata: TemplateMetadata,
        #[serde(rename = "providerID")]
        provider_id: Name,
        infrastructure_ref: Reference,
        taints: Vec<MachineTaint>,
    }

    pub(super) struct Reference {
        api_version: Name,
        api_group: Name,
        kind: Name,
        name: Name,
    }

    pub(super) struct MachineTaint {
        key: Name,
        value: Name,
        effect: Name,
    }

    pub(super) struct MachineObject {
        metadata: ObjectMeta,
        spec: MachineSpec,
        status: MachineStatus,
    }

    pub(super) struct MachineStatus {
        node_ref: Option<Reference>,
        phase: Name,
        failure_message: Option<Name>,
        deprecated: Deprecated,
        conditions: Vec<Condition>,
    }

    pub(super) struct Deprecated {
        v1beta1: DeprecatedStatus,
    }

    pub(super) struct DeprecatedStatus {
        failure_message: Option<Name>,
    }

    pub(super) struct Condition {
        r#type: Name,
        status: Name,
        reason: Name,
    }
}

/// A MachineDeployment, MachineSet or MachinePool.
#[derive(Default)]
pub(super) struct Scalable {
    pub(super) id: Name,
    pub(super) kind: Kind,
    pub(super) metadata: ObjectMeta,
    pub(super) spec: ScalableSpec,
    pub(super) status: ScalableStatus,
    /// Why only its metadata could be read.
    pub(super) fault: Option<String>,
}

impl Scalable {
    pub(super) fn new(kind: Kind, ScalableObject { metadata, spec, status }: ScalableObject) -> Self {
        Self { id: kind.id(&metadata.namespace, &metadata.name), kind, metadata, spec, status, fault: None }
    }

    pub(super) fn from_json(kind: Kind, json: &[u8]) -> Result<Self, k8s_objects::Error> {
        record! {
            struct MetadataOnly {
                metadata: ObjectMeta,
            }
        }
        k8s_objects::wire::from_json(json).map(|object| Self::new(kind, object)).or_else(|fault| {
            let MetadataOnly { metadata } = k8s_objects::wire::from_json(json)?;
            Ok(Self {
                fault: Some(fault.to_string()),
                ..Self::new(kind, ScalableObject { metadata, ..Default::default() })
            })
        })
    }

    /// For a MachineSet: the id of the MachineDeployment that owns it.
    pub(super) fn deployment(&self) -> Option<Name> {
        owner(&self.metadata, &[Kind::MachineDeployment])
    }

    /// For a MachineSet: its place among those of its MachineDeployment.
    pub(super) fn revision(&self) -> i64 {
        self.metadata.annotations.get(REVISION_ANNOTATION).and_then(|text| text.parse().ok()).unwrap_or(0)
    }
}

fn owner(metadata: &ObjectMeta, kinds: &[Kind]) -> Option<Name> {
    metadata.owner_references.iter().find_map(|owner| {
        Some(kinds.iter().find(|kind| owner.kind == kind.name())?.id(&metadata.namespace, &owner.name))
    })
}

/// Who has asked for a Machine to be the first to go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    Autoscaler,
    Other,
}

/// A Machine.
#[derive(Clone)]
pub(super) struct Member {
    pub(super) name: NamespacedName,
    pub(super) uid: Name,
    /// The id of its MachineSet or MachinePool.
    pub(super) owner: Option<Name>,
    pub(super) provider_id: Name,
    pub(super) node: Option<Name>,
    pub(super) failure: Option<Name>,
    pub(super) deleting: bool,
    /// Whether Cluster API has seen that its node was deleted.
    pub(super) lost_node: bool,
    unhealthy: bool,
    updating: bool,
    pub(super) mark: Option<Mark>,
}

impl Member {
    pub(super) fn from_json(mark: &str, json: &[u8]) -> Result<Self, k8s_objects::Error> {
        let MachineObject { metadata, spec, status } = k8s_objects::wire::from_json(json)?;
        let is_unhealthy = |condition: &Condition| {
            matches!(&*condition.r#type, "NodeHealthy" | "HealthCheckSucceeded") && condition.status == "False"
        };
        let is_lost = |it: &Condition| is_unhealthy(it) && matches!(&*it.reason, "NodeNotFound" | "NodeDeleted");
        let message = status.failure_message.or(status.deprecated.v1beta1.failure_message);
        // Cluster Autoscaler's marks are times as Go prints them, which end with the monotonic clock.
        let is_ours = |value: &Name| value.starts_with(OWN_MARK) || value.contains(" m=+");
        Ok(Self {
            name: metadata.key(),
            owner: owner(&metadata, &[Kind::MachineSet, Kind::MachinePool]),
            provider_id: spec.provider_id,
            node: status.node_ref.map(|node| node.name).filter(|name| !name.is_empty()),
            failure: (status.phase == "Failed").then(|| message.unwrap_or_default()),
            deleting: metadata.deletion_timestamp.is_some(),
            lost_node: status.conditions.iter().any(is_lost),
            unhealthy: status.conditions.iter().any(is_unhealthy),
            updating: status.phase == "Updating" || metadata.annotations.contains(UPDATING_ANNOTATION),
            mark: metadata
                .annotations
                .get(mark)
                .map(|value| if is_ours(value) { Mark::Autoscaler } else { Mark::Other }),
            uid: metadata.uid,
        })
    }

    /// Whether it may have pods, and yet Cluster API could remove it before a Machine that has only just been made.
    pub(super) fn is_exposed(&self) -> bool {
        match self.node {
            Some(_) => self.unhealthy || self.updating || self.mark.is_some(),
            // Its node may have joined without Cluster API having noticed.
            None => !self.provider_id.is_empty() && self.failure.is_none(),
        }
    }

    /// Its instance id while it has no node.
    pub(super) fn stand_in_id(&self) -> Name {
        let state = if self.failure.is_some() { "failed" } else { "pending" };
        format!("{state}-machine-{}_{}", self.name.namespace, self.name.name).into()
    }
}

/// A group's object and all that it owns.
pub(super) struct Family<'a> {
    pub(super) head: &'a Scalable,
    pub(super) replicas: u32,
    /// A MachineDeployment's MachineSets.
    pub(super) sets: Vec<&'a Scalable>,
    /// The Machines that are not being deleted.
    pub(super) living: Vec<&'a Member>,
}

impl Family<'_> {
    pub(super) fn size(&self) -> u32 {
        crate::roster::count(&self.living)
    }

    /// Cluster API shares a change of replicas among the sets of a rollout, so any of them may lose a machine.
    pub(super) fn rollout(&self) -> Option<String> {
        let latest = self.sets.iter().map(|set| set.revision()).max()?;
        let in_use = |set: &&&Scalable| {
            set.spec.replicas.unwrap_or(0) > 0
                || set.status.replicas > 0
                || self.living.iter().any(|member| member.owner.as_ref() == Some(&set.id))
        };
        let used: Vec<_> = self.sets.iter().filter(in_use).collect();
        (used.len() > 1 || used.iter().any(|set| set.revision() < latest)).then(|| "a rollout is under way".into())
    }

    /// Whether it is a pool that leaves the choice of the machine to remove to the cloud.
    pub(super) fn is_opaque_pool(&self) -> bool {
        let Scalable { kind, metadata, spec, .. } = self.head;
        let obeys_marks = OBEDIENT_POOLS.contains(&&*spec.template.spec.infrastructure_ref.kind)
            || metadata.annotations.has(OBEDIENT_ANNOTATION, "true");
        *kind == Kind::MachinePool && (!obeys_marks || (self.living.is_empty() && !spec.provider_ids.is_empty()))
    }

    /// Why lowering the replicas would not remove just the Machines that we mark.
    pub(super) fn obstacle(&self) -> Option<String> {
        if self.is_opaque_pool() {
            let is_last = self.head.spec.provider_ids.len() <= 1 && self.replicas.max(self.size()) <= 1;
            return (!is_last).then(|| OPAQUE_POOL.into());
        }
        self.rollout().or_else(|| {
            (self.size() < self.replicas).then(|| "it has fewer Machines than replicas, so it would remove none".into())
        })
    }

    /// Why a mark that is not ours would decide which machine goes next.
    pub(super) fn foreign_mark(&self, except: impl Fn(&Member) -> bool) -> Option<String> {
        let marked = self.living.iter().find(|member| member.mark == Some(Mark::Other) && !except(member))?;
        Some(format!("the Machine {} has a delete-machine annotation, so it would be removed instead", marked.name))
    }
}
