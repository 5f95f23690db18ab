//! The scenario file.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use core_types::{Cloud, GroupOptions, Node, Timestamp, parse_duration};
use inspect::{GroupSpec, InputError, Manifest, infer_groups, read_manifests, resolve_groups};
use k8s_objects::Decoder;
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;

use super::manifests::Manifests;
use super::timeline::TimelineEntry;
use super::{ReadOptions, Scenario, dump};
use crate::SimulatedGroup;

const DEFAULT_BOOT_TIME: Duration = Duration::from_secs(90);
const LONGEST: Duration = Duration::from_hours(24 * 366);
/// Kubernetes supports 150,000 pods in all.
const MOST_REPLICAS: u32 = 500_000;

/// A duration in Go's syntax.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Span(pub(super) Duration);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let duration = parse_duration(&text).map_err(|error| error.to_string())?;
        if duration > LONGEST {
            Err(format!("{text} is longer than the limit of 366 days"))
        } else {
            Ok(Self(duration))
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u32")]
pub(super) struct Replicas(pub(super) u32);

impl TryFrom<u32> for Replicas {
    type Error = String;

    fn try_from(count: u32) -> Result<Self, String> {
        if count > MOST_REPLICAS {
            Err(format!("{count} pods are more than the limit of {MOST_REPLICAS}"))
        } else {
            Ok(Self(count))
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct File {
    name: Option<String>,
    duration: Spanned<Span>,
    start: Option<Timestamp>,
    #[serde(default)]
    warm_up: Span,
    #[serde(default)]
    seed: u64,
    pod_start_time: Option<Span>,
    dump: Option<PathBuf>,
    #[serde(default)]
    groups: Vec<Spanned<GroupSpec>>,
    #[serde(default)]
    manifests: Vec<Spanned<Value>>,
    #[serde(default)]
    timeline: Vec<Spanned<TimelineEntry>>,
}

fn mistake<T>(path: &Path, place: &Spanned<T>, cause: impl Display) -> InputError {
    InputError::new(path, place.referenced.line().try_into().ok(), cause)
}

impl File {
    pub(super) fn resolve(self, path: &Path, options: ReadOptions<'_>) -> Result<Scenario, InputError> {
        if self.duration.value.0 < Duration::from_mins(1) {
            return Err(mistake(path, &self.duration, "the duration must be at least 1m"));
        }
        let name = self.name.clone().unwrap_or_else(|| path.file_name().unwrap_or_default().display().to_string());
        let mut scenario = Scenario::empty(name, self.duration.value.0);
        scenario.seed = self.seed;
        scenario.warm_up = self.warm_up.0;
        scenario.pod_start_time = self.pod_start_time.map_or(scenario.pod_start_time, |time| time.0);

        let beside = |other: &Path| path.parent().unwrap_or(path).join(other);
        let decoder = Decoder::keeping_annotations(options.annotations).strict();
        let dump =
            self.dump.as_deref().map(|dump| dump::read(beside(dump), &decoder, options.namespace, &mut scenario));
        let nodes = dump.transpose()?.unwrap_or_default();
        scenario.start = self.start.unwrap_or(scenario.start);
        if scenario.start < Timestamp::EPOCH + LONGEST || scenario.start > Timestamp::MAX - 4 * LONGEST {
            return Err(InputError::new(path, None, "the start must be between the years 1972 and 2257"));
        }
        self.add_groups(path, &nodes, &mut scenario)?;

        let mut manifests = Manifests::new(&mut scenario, &decoder, options.namespace);
        for manifest in &self.manifests {
            match &manifest.value {
                Value::String(other) => read_manifests(&beside(other.as_ref()), |manifest| manifests.add(manifest))?,
                inline => add_inline(inline, &mut manifests).map_err(|cause| mistake(path, manifest, cause))?,
            }
        }
        manifests.finish();
        for entry in &self.timeline {
            entry.value.add_to(&mut scenario).map_err(|cause| mistake(path, entry, cause))?;
        }
        Ok(scenario)
    }

    fn add_groups(&self, path: &Path, nodes: &[Arc<Node>], scenario: &mut Scenario) -> Result<(), InputError> {
        let mut cloud = if !self.groups.is_empty() {
            resolve_groups(path, &self.groups, nodes, &GroupOptions::default())?
        } else if nodes.is_empty() {
            return Err(InputError::new(
                path,
                None,
                "there are no `groups`, and no `dump` with nodes to infer them from",
            ));
        } else {
            let inferred = infer_groups(nodes, &GroupOptions::default());
            scenario.assumptions.extend(inferred.assumptions);
            inferred.cloud
        };
        for (position, mut group) in std::mem::take(&mut cloud.groups).into_iter().enumerate() {
            let members = nodes.iter().filter(|node| cloud.claimed_nodes.get(&node.name) == Some(&group.id));
            let nodes: Vec<Node> = members.map(|node| Node::clone(node)).collect();
            group.template = group.template.or_else(|| dump::template(&nodes, scenario));
            let mut boot_time = DEFAULT_BOOT_TIME;
            if let Some(spec) = self.groups.get(position) {
                let count = spec.value.nodes.unwrap_or(group.min);
                if count > group.max {
                    let cause =
                        format!("group {:?}: its {count} nodes are more than its max of {}", group.id, group.max);
                    return Err(mistake(path, spec, cause));
                }
                group.target = group.target.max(count);
                boot_time = spec.value.boot_time.unwrap_or(boot_time);
            }
            scenario.groups.push(SimulatedGroup { group, boot_time, nodes });
        }
        let unmanaged = nodes.iter().filter(|node| !cloud.claimed_nodes.contains_key(&node.name));
        scenario.unmanaged_nodes = unmanaged.map(|node| Node::clone(node)).collect();
        scenario.cloud_traits = Cloud { claimed_nodes: Default::default(), ..cloud };
        Ok(())
    }
}

fn add_inline(object: &Value, manifests: &mut Manifests<'_>) -> Result<(), String> {
    let kind = object["kind"].as_str().ok_or("expected a file's name, or a Kubernetes object with a `kind`")?;
    let (api_version, json) = (object["apiVersion"].as_str().unwrap_or_default(), object.to_string());
    let added = manifests.add(Manifest { api_version, kind, json: json.as_bytes(), line: 0 });
    added.map_err(|cause| format!("{kind} {:?}: {cause}", object["metadata"]["name"].as_str().unwrap_or_default()))
}
