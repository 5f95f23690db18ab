//! kube-scheduler's own configuration file.

use std::collections::BTreeMap;

use core_types::Name;
use serde::{Deserialize, de::IgnoredAny};

use crate::{Filter, Profile, ResourceScoring, ScoringStrategy};

/// A `KubeSchedulerConfiguration`, which converts to a [`Profile`].
///
/// Disabled filters and the arguments of `NodeResourcesFit` are honoured. Anything else that bears on where a pod lands
/// is refused, since ignoring it would mispredict the scheduler.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SchedulerConfiguration {
    api_version: String,
    kind: String,
    profiles: Option<Vec<ProfileEntry>>,
    extenders: Option<Vec<IgnoredAny>>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

/// These concern the scheduler's process, not which nodes suit a pod.
const PROCESS_SETTINGS: [&str; 9] = [
    "clientConnection",
    "delayCacheUntilActive",
    "enableContentionProfiling",
    "enableProfiling",
    "leaderElection",
    "parallelism",
    "percentageOfNodesToScore",
    "podInitialBackoffSeconds",
    "podMaxBackoffSeconds",
];

/// Why a [`SchedulerConfiguration`] gives no [`Profile`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigurationError {
    /// The setting with this name is not simulated.
    #[error("{0} is not supported: only disabled filters and the arguments of NodeResourcesFit are")]
    Unsupported(String),
    /// kube-scheduler would refuse it too, or it is not a single profile.
    #[error("expected {0}")]
    Expected(&'static str),
}

use ConfigurationError::{Expected, Unsupported};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ProfileEntry {
    #[serde(rename = "schedulerName")]
    _name: IgnoredAny,
    #[serde(rename = "percentageOfNodesToScore")]
    _sampling: IgnoredAny,
    plugins: Option<BTreeMap<String, PluginSet>>,
    plugin_config: Option<Vec<PluginConfig>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PluginSet {
    enabled: Vec<Plugin>,
    disabled: Vec<Plugin>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Plugin {
    name: String,
    #[serde(default)]
    weight: i32,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct PluginConfig {
    name: String,
    #[serde(default)]
    args: Arguments,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Arguments {
    ignored_resources: Vec<Name>,
    ignored_resource_groups: Vec<Name>,
    scoring_strategy: Option<Scoring>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Scoring {
    r#type: String,
    resources: Vec<Resource>,
    requested_to_capacity_ratio: Curve,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Resource {
    name: Name,
    #[serde(default)]
    weight: i64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Curve {
    shape: Vec<Point>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Point {
    utilization: i64,
    score: i64,
}

impl TryFrom<SchedulerConfiguration> for Profile {
    type Error = ConfigurationError;

    fn try_from(file: SchedulerConfiguration) -> Result<Self, ConfigurationError> {
        if file.api_version != "kubescheduler.config.k8s.io/v1" || file.kind != "KubeSchedulerConfiguration" {
            return Err(Expected("kind KubeSchedulerConfiguration of apiVersion kubescheduler.config.k8s.io/v1"));
        }
        if let Some(key) = file.others.into_keys().find(|key| !PROCESS_SETTINGS.contains(&key.as_str())) {
            return Err(Unsupported(key));
        }
        if file.extenders.is_some_and(|extenders| !extenders.is_empty()) {
            return Err(Unsupported("extenders".into()));
        }
        let mut profiles = file.profiles.unwrap_or_default();
        let entry = profiles.pop().unwrap_or_default();
        if !profiles.is_empty() {
            return Err(Expected("a single entry in profiles"));
        }

        let mut profile = Self::default();
        profile.choose_filters(&entry.plugins.unwrap_or_default())?;
        for PluginConfig { name, args } in entry.plugin_config.unwrap_or_default() {
            if let Some(key) = args.others.keys().find(|key| *key != "apiVersion" && *key != "kind") {
                return Err(Unsupported(format!("the argument {key} of {name}")));
            }
            if name != "NodeResourcesFit" {
                return Err(Unsupported(format!("pluginConfig for {name}")));
            }
            profile.ignored_resources = args.ignored_resources;
            profile.ignored_resource_groups = args.ignored_resource_groups;
            profile.scoring = args.scoring_strategy.map(Scoring::checked).transpose()?.unwrap_or_default();
        }
        if !profile.scores(Filter::NodeResourcesFit) {
            profile.scoring.resources.clear();
        }
        Ok(profile)
    }
}

impl Profile {
    fn choose_filters(&mut self, points: &BTreeMap<String, PluginSet>) -> Result<(), ConfigurationError> {
        let unsupported = |point: &str, plugin: &Plugin| Unsupported(format!("{} in plugins.{point}", plugin.name));
        // The narrower extension point overrides the wider, and within one, enabling overrides disabling.
        const DECIDING: [&str; 2] = ["multiPoint", "filter"];
        for (point, set) in DECIDING.into_iter().filter_map(|point| Some((point, points.get(point)?))) {
            for plugin in &set.disabled {
                match Filter::from_name(&plugin.name) {
                    Some(filter) => self.disabled.extend([filter]),
                    None if plugin.name == "*" && point == "filter" => self.disabled.extend(Filter::ALL),
                    None => return Err(unsupported(point, plugin)),
                }
            }
            for plugin in &set.enabled {
                let filter = Filter::from_name(&plugin.name).filter(|_| plugin.weight == 0);
                self.disabled.remove(&filter.ok_or_else(|| unsupported(point, plugin))?);
            }
        }
        let names = |point| points.get(point).into_iter().flat_map(|set| &set.disabled).map(|plugin| &plugin.name);
        self.unscored.extend(names("multiPoint").chain(names("score")).filter_map(|name| Filter::from_name(name)));
        for plugin in points.get("multiPoint").into_iter().flat_map(|set| &set.enabled) {
            self.unscored.retain(|filter| Filter::from_name(&plugin.name) != Some(*filter));
        }
        // A filter that is off is usually switched off at its other points too.
        let is_off = |plugin: &&Plugin| Filter::from_name(&plugin.name).is_some_and(|filter| !self.runs(filter));
        for (point, set) in points.iter().filter(|(point, _)| !DECIDING.contains(&point.as_str())) {
            if let Some(plugin) = set.disabled.iter().filter(|plugin| !is_off(plugin)).chain(&set.enabled).next() {
                return Err(unsupported(point, plugin));
            }
        }
        Ok(())
    }
}

impl Scoring {
    fn checked(self) -> Result<ResourceScoring, ConfigurationError> {
        let strategy = match self.r#type.as_str() {
            "LeastAllocated" => ScoringStrategy::LeastAllocated,
            "MostAllocated" => ScoringStrategy::MostAllocated,
            "RequestedToCapacityRatio" => {
                ScoringStrategy::RequestedToCapacityRatio(self.requested_to_capacity_ratio.checked()?)
            }
            _ => {
                return Err(Expected(
                    "a scoringStrategy of type LeastAllocated, MostAllocated or RequestedToCapacityRatio",
                ));
            }
        };
        if self.resources.iter().any(|resource| !(0..=100).contains(&resource.weight)) {
            return Err(Expected("resource weights from 1 to 100"));
        }
        let mut scoring = ResourceScoring { strategy, ..ResourceScoring::default() };
        if !self.resources.is_empty() {
            scoring.resources =
                self.resources.into_iter().map(|resource| (resource.name, resource.weight.max(1))).collect();
        }
        Ok(scoring)
    }
}

impl Curve {
    fn checked(self) -> Result<Vec<(i64, i64)>, ConfigurationError> {
        let points: Vec<_> = self.shape.iter().map(|point| (point.utilization, point.score)).collect();
        let in_range = |(utilization, score): &(i64, i64)| (0..=100).contains(utilization) && (0..=10).contains(score);
        if points.is_empty() || !points.iter().all(in_range) || !points.is_sorted_by(|a, b| a.0 < b.0) {
            return Err(Expected("a shape whose utilization rises within 0 to 100, with scores from 0 to 10"));
        }
        Ok(points)
    }
}
