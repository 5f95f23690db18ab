use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use core_types::{Name, NamespacedName, Pod, UnremovableReason};
use serde::Serialize;

use super::LookupError;
use super::advice::{MAKE_ROOM, release_node, release_pod};
use crate::report::{Removal, Replacement, why_kept};
use crate::text::{printable, section};
use crate::{Gaps, Outlook};

/// Whether a node goes, or else what keeps it and what would release it.
#[derive(Clone, Debug, Serialize)]
pub struct NodeExplanation<'a> {
    node: Name,
    removal: Option<Removal<'a>>,
    replacement: Option<Replacement<'a>>,
    kept: Option<Kept<'a>>,
    pods: Vec<Hold>,
    #[serde(flatten)]
    gaps: &'a Gaps,
}

#[derive(Clone, Debug, Serialize)]
struct Kept<'a> {
    reason: UnremovableReason,
    detail: &'a str,
    release: Option<String>,
}

/// A pod that by itself would keep its node.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Hold {
    pod: NamespacedName,
    pub(super) reason: String,
    pub(super) release: Option<String>,
}

impl Outlook {
    /// Explains the node of this name.
    ///
    /// A decision stops at a node's first reason to stay. This goes on to name every pod that would keep it next.
    pub fn explain_node(&mut self, name: &str) -> Result<NodeExplanation<'_>, LookupError> {
        let node = self.cluster.node(name).ok_or_else(|| LookupError::NoNode(name.into()))?.name.clone();
        let mut residents = self.cluster.pods_on(name).to_vec();
        residents.sort_by_key(|pod| pod.key());
        let mut pods: Vec<Hold> = residents.iter().filter_map(|pod| self.hold(pod)).collect();

        let down = &self.plan.scale_down;
        let kept = down.unremovable.iter().find(|kept| kept.node == node);
        // A budget that other nodes' pods have used up shows only in the decision as a whole.
        if let Some(blocking) = kept.and_then(|kept| kept.blocking_pod.as_deref())
            && !pods.iter().any(|hold| hold.pod == blocking.pod)
        {
            let release = Some("wait for the pods of other nodes to be evicted and replaced".into());
            pods.push(Hold { pod: blocking.pod.clone(), reason: blocking.reason.to_string(), release });
        }
        Ok(NodeExplanation {
            removal: down.started.iter().find(|removal| removal.node == node).map(Removal::from),
            replacement: down.replacement.as_ref().filter(|it| it.nodes.contains(&node)).map(Replacement::from),
            pods: if kept.is_some() { pods } else { Vec::new() },
            kept: kept.map(|kept| Kept {
                reason: kept.reason,
                detail: why_kept(kept),
                release: release_node(kept.reason),
            }),
            node,
            gaps: &self.gaps,
        })
    }

    pub(super) fn hold(&mut self, pod: &Arc<Pod>) -> Option<Hold> {
        let (reason, release) = match self.planner.try_eviction(&self.cluster, pod, self.plan.at) {
            Err(reason) => (reason.to_string(), release_pod(pod, &reason)),
            Ok(drain) if !drain.on_completion_pods.is_empty() => {
                ("it is annotated to be left until it completes".into(), Some("wait for it to end".into()))
            }
            Ok(drain) if drain.pods_to_move.is_empty() => return None,
            Ok(_) => {
                let trial = Some(self.cluster.try_other_nodes(pod)).filter(|trial| trial.available == 0)?;
                (format!("it has nowhere to go: {trial}"), Some(MAKE_ROOM.into()))
            }
        };
        Some(Hold { pod: pod.key(), reason, release })
    }
}

impl Display for NodeExplanation<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let node = printable(&self.node);
        if let Some(Removal { group, cause, utilization, price, moves }) = &self.removal {
            let (group, percent) = (printable(group), utilization * 100.0);
            let saving = price.map(|price| format!(", saving {price}")).unwrap_or_default();
            writeln!(f, "Node {node} would be removed from {group} as {cause}, with {percent:.0}% requested{saving}.")?;
            section(f, "Evict", moves.iter().map(|(pod, to)| [pod.to_string(), format!("has room on {to}")]))?;
        }
        if let Some(Kept { reason, detail, release }) = &self.kept {
            writeln!(f, "Node {node} stays ({reason}): {}.", printable(detail))?;
            release.iter().try_for_each(|release| writeln!(f, "To release it: {release}."))?;
        }
        section(f, "Replace", self.replacement.iter().map(|it| [it.replacement.to_string()]))?;
        let rows = self.pods.iter().flat_map(|Hold { pod, reason, release }| {
            let release = release.as_ref().map(|release| format!("  To release it: {release}."));
            std::iter::once(format!("{pod}: {reason}.")).chain(release)
        });
        section(f, "Pods that keep it", rows.map(|row| [row]))?;
        self.gaps.fmt(f)
    }
}
