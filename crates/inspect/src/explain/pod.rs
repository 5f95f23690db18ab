use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use core_types::{Name, NamespacedName, Pod, Price, Scheduling};
use itertools::Itertools;
use planner::{Increase, Obstacle, Verdict};
use serde::Serialize;

use super::LookupError;
use super::node::Hold;
use crate::report::Choice;
use crate::text::{count, printable, section};
use crate::{Gaps, Outlook};

/// What becomes of a pod, and why each group can or cannot take it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodExplanation<'a> {
    pod: NamespacedName,
    outcome: String,
    requests: BTreeMap<String, String>,
    /// The scheduler's verdict on the nodes that exist, apart from its own.
    nodes: String,
    groups: BTreeMap<Name, Offer>,
    choices: Vec<Choice<'a>>,
    keeps_node: Option<Hold>,
    #[serde(flatten)]
    gaps: &'a Gaps,
}

/// What a new node of one group could do for the pod.
#[derive(Clone, Debug, Serialize)]
struct Offer {
    fits: bool,
    reasons: Vec<String>,
    price: Option<Price>,
}

impl Outlook {
    /// Explains the pod `name`, or `namespace/name`.
    pub fn explain_pod(&mut self, name: &str) -> Result<PodExplanation<'_>, LookupError> {
        let pod = self.find_pod(name)?;
        let key = pod.key();
        let nodes = self.cluster.try_other_nodes(&pod).to_string();
        let keeps_node = if pod.node.is_some() { self.hold(&pod) } else { None };
        let verdicts = self.planner.explain_pod(&mut self.cluster, &pod);

        let offer = |Verdict { group, mut misfit, closed }| {
            misfit.extend(closed.map(|why| why.to_string()));
            let price =
                self.plan.status.groups.iter().find(|status| status.id == group).and_then(|status| status.price);
            (group, Offer { fits: misfit.is_empty(), reasons: misfit, price })
        };
        let up = &self.plan.scale_up;
        let increase = up.increases.iter().find(|increase| increase.pods.contains(&key));
        let choices =
            up.choices.iter().filter(|it| increase.is_some_and(|own| it.chosen.nodes.contains_key(&own.group)));
        Ok(PodExplanation {
            outcome: self.outcome(&pod, increase),
            requests: pod.shape.requests.quantities().map(|(name, amount)| (name.into(), amount.to_string())).collect(),
            nodes,
            groups: verdicts.into_iter().map(offer).collect(),
            choices: choices.map(Choice::from).collect(),
            keeps_node,
            pod: key,
            gaps: &self.gaps,
        })
    }

    fn find_pod(&self, name: &str) -> Result<Arc<Pod>, LookupError> {
        let wanted = NamespacedName::from(name.to_owned());
        let is_wanted = |pod: &&Arc<Pod>| {
            pod.name == wanted.name && (wanted.namespace.is_empty() || *pod.namespace() == wanted.namespace)
        };
        match &self.cluster.pods().filter(is_wanted).collect::<Vec<_>>()[..] {
            [] => Err(LookupError::NoPod(name.into())),
            [pod] => Ok(Arc::clone(pod)),
            several => Err(LookupError::Ambiguous(several.iter().map(|pod| pod.key()).sorted().collect())),
        }
    }

    /// Completes a sentence that starts with the pod's name.
    fn outcome(&self, pod: &Pod, increase: Option<&Increase>) -> String {
        let (key, up) = (pod.key(), &self.plan.scale_up);
        if let Some(node) = &pod.node {
            let removal = self.plan.scale_down.started.iter().find(|removal| removal.node == *node);
            return match removal.map(|removal| removal.moves.iter().find(|(moved, _)| *moved == key)) {
                None => format!("runs on {node}, which stays"),
                Some(None) => format!("runs on {node}, which would be removed"),
                Some(Some((_, to))) => format!("would be evicted from {node}, and has room on {to}"),
            };
        }
        if let Some(increase) = increase {
            return format!(
                "would get a new node: {} grows by {}",
                increase.group,
                count(increase.count() as usize, "node")
            );
        }
        if let Some(placement) = up.placed.iter().find(|placement| placement.pod == key) {
            return match &placement.upcoming_in {
                Some(group) => format!("fits a node of {group} that is on its way"),
                None => format!("fits the node {}, and needs no new one", placement.node),
            };
        }
        match (up.unhelped.iter().find(|unhelped| unhelped.pods.contains(&key)), &pod.nominated_node) {
            (Some(unhelped), _) => match &unhelped.obstacle {
                Obstacle::Refused(refusals) if !refusals.is_empty() => "stays pending: no group can take it".into(),
                obstacle => format!("gets no node: {obstacle}"),
            },
            _ if pod.deleted.is_some() => "is being deleted".into(),
            (_, Some(node)) => format!("is nominated for {node}, and needs no new node"),
            _ if pod.scheduling == Scheduling::Unprocessed => "gets no node: no scheduler has looked at it yet".into(),
            _ => "gets no node: the scheduler has not called it unschedulable, and a gate may hold it".into(),
        }
    }
}

impl Display for PodExplanation<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let requests = self.requests.iter().map(|(name, amount)| format!("{name} {amount}")).join(", ");
        let mut lines = vec![format!("Pod {} {}", self.pod, self.outcome)];
        lines.push(format!("It requests {}", if requests.is_empty() { "nothing" } else { &requests }));
        if let Some(Hold { reason, release, .. }) = &self.keeps_node {
            lines.push(format!("It keeps its node: {reason}"));
            lines.extend(release.iter().map(|release| format!("To release it: {release}")));
        }
        lines.iter().try_for_each(|line| writeln!(f, "{}.", printable(line)))?;

        section(f, "Existing nodes", [[self.nodes.clone()]])?;
        let rows = self.groups.iter().sorted_by_key(|(_, offer)| !offer.fits).map(|(group, offer)| {
            let verdict = match offer.price {
                _ if !offer.fits => offer.reasons.join(", "),
                Some(price) => format!("can take it, at {price} a node"),
                None => "can take it".into(),
            };
            [group.to_string(), verdict]
        });
        section(f, "A new node of each group", rows)?;
        section(f, "Choices", self.choices.iter().map(|choice| [choice.whole.to_string()]))?;
        self.gaps.fmt(f)
    }
}
