use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::time::Duration;

use super::ServiceOverrides;
use super::autoscaling::Asg;
use crate::ConfigError;

/// Which groups to manage, and how to reach them.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Groups by name, with bounds that narrow their own.
    pub groups: Vec<NamedGroup>,
    /// Groups by their tags. A group needs every key that any filter names, and the values of at least one filter.
    pub filters: Vec<TagFilter>,
    /// Endpoints in place of the usual ones.
    pub overrides: ServiceOverrides,
    /// Whether to ask EC2 only about the instance types whose names do not tell their size.
    pub sizes_from_names: bool,
    /// How long Auto Scaling may take to show a change in its answers.
    pub consistency_delay: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            groups: Vec::new(),
            filters: Vec::new(),
            overrides: ServiceOverrides::default(),
            sizes_from_names: false,
            consistency_delay: Duration::from_secs(15),
        }
    }
}

impl Settings {
    /// The keys that a group must have, each with the values that it may have. With none, any will do.
    ///
    /// Were filters plain alternatives, one such as `env=prod` would take over the groups of other clusters.
    pub(super) fn required_tags(&self) -> BTreeMap<&str, BTreeSet<&str>> {
        let mut tags = BTreeMap::<_, BTreeSet<_>>::new();
        for (key, value) in self.filters.iter().flat_map(|filter| &filter.0) {
            tags.entry(key.as_str()).or_default().extend((!value.is_empty()).then_some(value.as_str()));
        }
        tags
    }

    /// Of entries with one name, the last wins.
    pub(super) fn named(&self, name: &str) -> Option<&NamedGroup> {
        self.groups.iter().rfind(|group| group.name == name)
    }
}

/// One `--nodes=min:max:name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedGroup {
    pub(super) name: String,
    pub(super) min: u32,
    pub(super) max: u32,
}

impl FromStr for NamedGroup {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let mut parts = text.splitn(3, ':');
        let mut bound = || parts.next()?.trim().parse().ok();
        match (bound(), bound(), parts.next()) {
            (Some(min), Some(max), Some(name)) if min <= max && !name.is_empty() => {
                Ok(Self { name: name.into(), min, max })
            }
            _ => Err(ConfigError("expected min:max:name, with 0 <= min <= max".into())),
        }
    }
}

/// One `--node-group-auto-discovery=asg:tag=…`: tags that a group must all have. An empty value accepts any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TagFilter(Vec<(String, String)>);

impl TagFilter {
    pub(super) fn accepts(&self, group: &Asg) -> bool {
        self.0.iter().all(|(key, value)| group.tag(key).is_some_and(|found| value.is_empty() || found == value))
    }
}

impl FromStr for TagFilter {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let tag = |text: &str| {
            let (key, value) = text.split_once('=').unwrap_or((text, ""));
            (!key.trim().is_empty()).then(|| (key.trim().to_owned(), value.to_owned()))
        };
        let tags = text.strip_prefix("asg:tag=").and_then(|tags| tags.split(',').map(tag).collect());
        tags.map(Self).ok_or_else(|| ConfigError("expected asg:tag=key,key=value".into()))
    }
}
