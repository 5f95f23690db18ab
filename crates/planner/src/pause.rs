//! The stop switch for incidents.

use std::collections::BTreeMap;

use core_types::{ConfigMap, Name, Warning};

use crate::PauseLevel;

/// The ConfigMap, in the autoscaler's namespace, that pauses it.
///
/// Its keys `removals` and `everything` each hold `all`, or group ids separated by commas or white space.
pub const PAUSE_CONFIG_MAP: &str = "autoscaler-pause";

#[derive(Clone, Debug, Default)]
pub(crate) struct Pause {
    pub(crate) all: PauseLevel,
    groups: BTreeMap<Name, PauseLevel>,
    map: Option<ConfigMap>,
}

fn level(key: &str) -> Option<PauseLevel> {
    match key.to_lowercase().as_str() {
        "removals" => Some(PauseLevel::Removals),
        "everything" => Some(PauseLevel::Everything),
        _ => None,
    }
}

impl Pause {
    /// Whoever makes this ConfigMap wants something stopped, so what is unclear stops more and not less.
    pub(crate) fn read(map: &ConfigMap) -> Self {
        let mut pause = Self { map: Some(map.clone()), ..Self::default() };
        if map.data.is_empty() {
            pause.all = PauseLevel::Everything;
        }
        for (key, value) in map.data.iter() {
            let level = level(key).unwrap_or(PauseLevel::Everything);
            let words: Vec<_> = value.split([',', ' ', '\t', '\r', '\n']).filter(|word| !word.is_empty()).collect();
            let means_all = |word: &&str| ["all", "*", "true"].iter().any(|all| word.eq_ignore_ascii_case(all));
            if words.is_empty() || words.iter().any(means_all) {
                pause.all = pause.all.max(level);
                continue;
            }
            for group in words {
                let paused = pause.groups.entry(group.into()).or_default();
                *paused = level.max(*paused);
            }
        }
        pause
    }

    pub(crate) fn of(&self, group: &str) -> PauseLevel {
        self.groups.get(group).copied().unwrap_or_default().max(self.all)
    }

    pub(crate) fn mistakes(&self, is_group: impl Fn(&Name) -> bool) -> Vec<Warning> {
        let Some(map) = &self.map else { return Vec::new() };
        let keys = map.data.iter().filter(|(key, _)| level(key).is_none());
        let keys = keys
            .map(|(key, _)| format!("its key {key:?} is neither removals nor everything, and counts as the latter"));
        let groups = self.groups.keys().filter(|group| !is_group(group));
        keys.chain(groups.map(|group| format!("it names {group:?}, which is not a node group")))
            .map(|mistake| Warning {
                config_map: Some(map.name.clone()),
                reason: "PauseConfigMapInvalid".into(),
                message: format!("ConfigMap {}: {mistake}", map.name),
            })
            .collect()
    }
}
