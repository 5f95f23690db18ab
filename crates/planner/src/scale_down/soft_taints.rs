use std::collections::BTreeMap;
use std::time::Duration;

use core_types::{Name, Timestamp, well_known};
use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use super::Timers;
use crate::fleet::{Fleet, Group, Member};
use crate::outbox::Outbox;
use crate::{Action, Now};

const RETRY_AFTER: Duration = Duration::from_secs(30);
/// With soft taints off, a predecessor's are still cleared, this many at a time.
const CLEARING_BATCH: usize = 10;

/// The changes to candidate taints that the watch does not show yet: whether one was wanted, and when to ask again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SoftTaints(BTreeMap<Name, (bool, Timestamp)>);

fn is_tainted(member: &Member) -> bool {
    member.node.taint(well_known::CANDIDATE_TAINT).is_some()
}

impl SoftTaints {
    /// Clears the taints of nodes that are needed again, and then taints unneeded ones, making at most `budget` changes.
    pub(crate) fn update(
        &mut self,
        fleet: &Fleet,
        (timers, busy): (&Timers, &HashSet<Name>),
        budget: u32,
        outbox: &mut Outbox,
        now: &Now,
    ) {
        self.0.retain(|name, (wanted, retry_at)| {
            fleet.member(name).is_some_and(|member| is_tainted(member) != *wanted) && !now.reached(*retry_at)
        });
        // The unneeded part of a zero-or-max group may stay for ever.
        let is_needed = |it: &Member| !timers.unneeded_since.contains_key(&it.node.name);
        let is_held = |group: &Group| group.spec.options.zero_or_max && fleet.members_of(group).any(is_needed);
        let held: Vec<bool> = fleet.groups.iter().map(is_held).collect();
        let mut changes: Vec<(Option<Timestamp>, &Name)> = Vec::new();
        for member in fleet.members.iter().filter(|it| it.group.is_some() && !it.node.is_marked_for_deletion()) {
            let name = &member.node.name;
            let may_taint = budget > 0 && member.group.is_some_and(|group| !held[group]);
            let since = timers.unneeded_since.get(name).copied().filter(|_| may_taint);
            if since.is_some() != is_tainted(member) && !busy.contains(name) && !self.0.contains_key(name) {
                changes.push((since, name));
            }
        }
        changes.sort();
        for (since, name) in changes.into_iter().take(if budget > 0 { budget as usize } else { CLEARING_BATCH }) {
            self.0.insert(name.clone(), (since.is_some(), now.time() + RETRY_AFTER));
            let node = name.clone();
            let action = match since {
                Some(since) => Action::SoftTaint { node, since: now.date_of(since) },
                None => Action::SoftUntaint { node },
            };
            outbox.send(action, now);
        }
    }
}
