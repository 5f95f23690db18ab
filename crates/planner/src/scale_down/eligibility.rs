//! What rules a node out before its pods are looked at.

use std::time::Duration;

use core_types::{Node, Resources, Timestamp, Unremovable, UnremovableReason as Reason, well_known};
use scale_down_processors::{Utilization, UtilizationSettings};
use scheduling::{NodeInfo, Snapshot};

use super::Ground;
use crate::PauseLevel;
use crate::fleet::{Group, Link, Member, NodeState, Outages};

/// For how long somebody else's deletion taint is believed.
const FOREIGN_DELETION_TIME: Duration = Duration::from_mins(5);

/// The time in the value of one of our two taints.
pub(super) fn tainted_at(node: &Node, key: &str) -> Option<Timestamp> {
    node.taint(key)?.value.parse().ok().map(Timestamp::from_seconds)
}

impl Ground<'_> {
    pub(super) fn is_going(&self, member: &Member) -> bool {
        let marked_at = tainted_at(&member.node, well_known::DELETION_TAINT);
        !self.is_staying(member)
            || marked_at.is_some_and(|at| !self.now.reached(self.now.time_of(at) + FOREIGN_DELETION_TIME))
    }

    /// A group whose nodes all stay dead could otherwise neither shrink nor grow again.
    fn has_outlasted_outage(&self, node: &Node, group: &Group) -> bool {
        let since = self.now.time_of(node.conditions.changed.max(node.created));
        self.now.reached(since + group.spec.options.unready_time.saturating_mul(3))
    }

    /// The node's utilisation, unless something keeps it whatever that is.
    pub(super) fn eligibility(
        &self,
        (member, group): (&Member, &Group),
        snapshot: &Snapshot,
        outages: &Outages<'_>,
    ) -> Result<Utilization, Unremovable> {
        let (node, settings) = (&member.node, &self.settings.scale_down);
        let stays = |reason, detail: &str| Err(Unremovable::new(&node.name, reason).because(detail));
        if node.annotations.has(well_known::SCALE_DOWN_DISABLED_ANNOTATION, "true") {
            return stays(Reason::ScaleDownDisabledAnnotation, "");
        }
        if group.status.pause != PauseLevel::Running {
            return stays(Reason::NotUnneededOtherReason, "removals are paused");
        }
        if member.link == Some(Link::Remembered) {
            return stays(Reason::UnexpectedError, "its group does not list its machine");
        }
        if group.spec.options.zero_or_max && group.awaited > 0 {
            // They would go with it, and might join and take pods just before.
            return stays(Reason::AtomicScaleDownFailed, "its group goes whole, and has machines on their way");
        }
        match member.state {
            NodeState::Ready | NodeState::Warming => {}
            NodeState::Starting | NodeState::Overdue => return stays(Reason::NotUnneededOtherReason, "it is starting"),
            _ if !settings.unready_enabled => return stays(Reason::ScaleDownUnreadyDisabled, ""),
            _ if outages.covers(member) || (!group.status.healthy && !self.has_outlasted_outage(node, group)) => {
                let detail = "so many nodes of its group or zone are unready that this looks like an outage";
                return stays(Reason::NotUnneededOtherReason, detail);
            }
            _ => {}
        }
        let counted = UtilizationSettings {
            ignore_daemon_sets: group.spec.options.ignore_daemon_sets_utilization,
            ignore_mirror_pods: settings.ignore_mirror_pods_utilization,
            gpu_label: &self.fleet.gpu_label,
        };
        let utilization = match snapshot.node(&node.name) {
            Some(info) if info.has_terminating_pods() || counted.ignore_daemon_sets || counted.ignore_mirror_pods => {
                Utilization::of(node, info.pods(), counted, self.now.date())
            }
            // Every pod counts, and the snapshot has their sum.
            info => Utilization::of_requests(
                node,
                info.map_or(&Resources::default(), NodeInfo::requested),
                counted.gpu_label,
            ),
        };
        utilization.map_err(|error| Unremovable::new(&node.name, Reason::UnexpectedError).because(error.to_string()))
    }
}

pub(super) fn too_full(member: &Member, group: &Group, utilization: &Utilization) -> Unremovable {
    let percent = |share: f64| (share * 100.0).round() as i64;
    let (used, threshold) = (percent(utilization.value), percent(utilization.threshold(&group.spec.options)));
    let detail = format!("{used}% of its {} is requested, above the threshold of {threshold}%", utilization.resource);
    Unremovable::new(&member.node.name, Reason::NotUnderutilized).because(detail)
}
