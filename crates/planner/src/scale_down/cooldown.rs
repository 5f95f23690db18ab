use std::collections::BTreeMap;
use std::time::Duration;

use core_types::{Name, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Now, ScaleDownSettings};

/// The pauses in removals that follow a scale-up, a removal or a failure.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cooldowns {
    all: Timestamp,
    groups: BTreeMap<Name, Timestamp>,
}

impl Cooldowns {
    pub(crate) fn start(&mut self, group: &Name, length: Duration, settings: &ScaleDownSettings, now: &Now) {
        if settings.delays_per_group {
            self.start_for_group(group, length, now);
        } else {
            self.all = self.all.max(now.time() + length);
        }
    }

    /// Pauses one group alone, whatever the settings say of the others.
    pub(crate) fn start_for_group(&mut self, group: &Name, length: Duration, now: &Now) {
        self.groups.retain(|_, until| now.time() < *until);
        let until = self.groups.entry(group.clone()).or_default();
        *until = (now.time() + length).max(*until);
    }

    /// When the pause for all groups ends, while there is one.
    pub(crate) fn of_cluster(&self, now: &Now) -> Option<Timestamp> {
        Some(self.all).filter(|until| !now.waited(*until))
    }

    pub(super) fn of_group(&self, group: &Name, now: &Now) -> Option<Timestamp> {
        self.groups.get(group).copied().filter(|until| !now.waited(*until))
    }
}
