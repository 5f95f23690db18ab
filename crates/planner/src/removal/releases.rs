use std::collections::BTreeMap;
use std::time::Duration;

use core_types::{InstanceState, Name, Node, Timestamp};
use serde::{Deserialize, Serialize};

use super::Scene;
use crate::cluster::Inventory;
use crate::fleet::GroupLedger;
use crate::outbox::Outbox;
use crate::{Action, Now};

/// How long a purchase waits for a taint to go.
const LIFTING_TIME: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// A request to taint that timed out can still take effect, so a released node is watched for this long.
const WATCH_FOR: Duration = Duration::from_mins(10);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Release {
    uid: Name,
    group: Name,
    /// Whether its machine may have been deleted after all, in which case no pod should land on it.
    in_doubt: bool,
    next_try: Timestamp,
    since: Timestamp,
}

/// The nodes that stay after all, until their deletion taints are surely gone.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Releases(BTreeMap<Name, Release>);

impl Releases {
    pub(super) fn add(&mut self, node: &Node, group: &Name, in_doubt: bool, now: &Now) {
        let since = now.time();
        let release = Release { uid: node.uid.clone(), group: group.clone(), in_doubt, next_try: since, since };
        self.0.insert(node.name.clone(), release);
    }

    /// Whether a node is about to take pods again.
    pub(super) fn are_lifting(&self, inventory: &Inventory, now: &Now) -> bool {
        self.0.iter().any(|(name, release)| {
            !release.in_doubt
                && inventory.nodes.get(name).is_some_and(|node| node.is_marked_for_deletion())
                && !now.waited(release.since + LIFTING_TIME)
        })
    }

    pub(super) fn forget(&mut self, node: &Name) {
        self.0.remove(node);
    }

    pub(super) fn advance(&mut self, scene: Scene<'_>, groups: &BTreeMap<Name, GroupLedger>, outbox: &mut Outbox) {
        let Scene { cluster, now, .. } = scene;
        self.0.retain(|name, release| {
            let Some(node) = cluster.node(name).filter(|node| node.uid == release.uid) else { return false };
            if !node.is_marked_for_deletion() {
                return now.time() < release.since + WATCH_FOR;
            }
            let ledger = groups.get(&release.group).filter(|ledger| ledger.settled);
            let machine = ledger.and_then(|it| it.spec.instances.iter().find(|machine| machine.id == node.provider_id));
            let may_return = !release.in_doubt
                || machine
                    .map_or_else(|| now.reached(release.since + WATCH_FOR), |it| it.state != InstanceState::Deleting);
            if may_return && now.reached(release.next_try) {
                release.next_try = now.time() + RETRY_AFTER;
                now.reached(release.next_try);
                outbox.send(Action::Unmark { node: name.clone() }, now);
            }
            true
        });
    }
}
