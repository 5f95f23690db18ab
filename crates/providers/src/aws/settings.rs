use std::str::FromStr;
use std::time::Duration;

use super::ServiceOverrides;
use crate::ConfigError;

/// Says that some autoscaler manages a group, but not which.
const ENABLED_TAG: &str = "k8s.io/cluster-autoscaler/enabled";

/// Which groups to manage, and how to reach them.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Groups by name, whose bounds replace their own.
    pub groups: Vec<NamedGroup>,
    /// Alternative ways to find groups by their tags.
    pub filters: Vec<TagFilter>,
    /// Endpoints in place of the usual ones.
    pub overrides: ServiceOverrides,
    /// How long Auto Scaling may take to show a change in its answers.
    pub consistency_delay: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        let consistency_delay = Duration::from_secs(15);
        Self { groups: Vec::new(), filters: Vec::new(), overrides: ServiceOverrides::default(), consistency_delay }
    }
}

impl Settings {
    pub(super) fn with_general_tag_shared(mut self) -> Self {
        // As an alternative of its own, this tag would take over the groups of every cluster in the account.
        let is_general = |filter: &TagFilter| filter.0.iter().all(|(key, _)| key == ENABLED_TAG);
        if !self.filters.iter().all(is_general) {
            let general: Vec<_> =
                self.filters.extract_if(.., |filter| is_general(filter)).flat_map(|it| it.0).collect();
            self.filters.iter_mut().for_each(|filter| filter.0.extend(general.iter().cloned()));
        }
        if self.filters.len() > 1 {
            tracing::warn!(
                "a group that matches any one of the discovery flags is managed; tags in one flag must all match"
            );
        }
        self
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
pub struct TagFilter(pub(super) Vec<(String, String)>);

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
