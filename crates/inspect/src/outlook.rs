use std::fmt;

use core_types::{Cloud, Kind, Scheduling, Timestamp};
use planner::{Cluster, Notice, Plan, Planner, Replay};
use serde::Serialize;

use crate::text::{count, sentences};

/// What an answer rests on that its input did not say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Gaps {
    /// The kinds that decisions read, and that the input had none of or that may not be listed.
    #[serde(serialize_with = "kind_names")]
    pub lacking: Vec<Kind>,
    /// What was assumed, in sentences.
    pub assumptions: Vec<String>,
}

fn kind_names<S: serde::Serializer>(kinds: &[Kind], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(kinds.iter().map(|kind| kind.name()))
}

impl fmt::Display for Gaps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        sentences(f, "Assumed", &self.assumptions)?;
        let kinds: Vec<_> = self.lacking.iter().map(|kind| kind.name()).collect();
        sentences(f, "Not in the input", &kinds.chunks(6).map(|line| line.join(", ")).collect::<Vec<_>>())
    }
}

/// A decision together with what it was made from, which [`report`](Self::report) sums up and
/// [`explain_pod`](Self::explain_pod) and [`explain_node`](Self::explain_node) look into.
pub struct Outlook {
    pub(crate) plan: Plan,
    pub(crate) planner: Planner,
    pub(crate) cluster: Cluster,
    pub(crate) gaps: Gaps,
}

impl Outlook {
    /// Has `planner` decide once. Nothing is carried out.
    pub fn decide(mut planner: Planner, mut cluster: Cluster, cloud: &Cloud, now: Timestamp, mut gaps: Gaps) -> Self {
        let plan = planner.decide(&mut cluster, cloud, now);
        let unbound =
            cluster.pods().filter(|pod| pod.node.is_none() && pod.nominated_node.is_none() && pod.deleted.is_none());
        let unseen = unbound.filter(|pod| pod.scheduling == Scheduling::Unprocessed).count();
        if let unseen @ 1.. = unseen.saturating_sub(plan.scale_up.unprocessed) {
            let pods = count(unseen, "pod");
            gaps.assumptions.push(format!(
                "No node is needed for {pods} that no scheduler has looked at. To count a manifest, pass it with --add."
            ));
        }
        Self { plan, planner, cluster, gaps }
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let (groups, prices) = (&self.plan.status.groups, &self.planner.settings().prices);
        let is_trouble = |notice: &&Notice| {
            matches!(notice, Notice::Warning(_) | Notice::IdMismatch { .. } | Notice::Orphaned { .. })
        };
        let mut warnings: Vec<_> =
            self.plan.progress.notices.iter().filter(is_trouble).map(Notice::to_string).collect();
        for group in groups {
            warnings.extend(group.error.iter().map(|error| format!("group {} cannot be read: {error}", group.id)));
        }
        for name in prices.unknown_groups(groups.iter().map(|group| group.id.as_str())) {
            warnings.push(format!("--prices names {name:?}, which is not a node group"));
        }
        if !prices.is_empty() && groups.iter().all(|group| group.price.is_none()) {
            warnings.push("--prices has no price for any group, or for the instance type of one".into());
        }
        warnings
    }
}

impl From<Replay> for Outlook {
    fn from(Replay { plan, planner, cluster, .. }: Replay) -> Self {
        Self { plan, planner, cluster, gaps: Gaps::default() }
    }
}
