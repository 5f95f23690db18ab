//! Who is a member, as flags and Secrets say.

use std::collections::BTreeMap;
use std::sync::Arc;

use core_types::{Labels, Name};
use kube_edge::{Change, RateLimit};

use super::FixedMember;
use super::driver::Shared;
use super::link::Link;
use super::member::Member;
use super::secrets::{self, Enrolment};

/// Every member has this label, so that a selector can pick members by name.
const NAME_LABEL: &str = "autoscaler.internal/member-name";

pub(super) struct Roster {
    pub(super) members: BTreeMap<Name, Member>,
    /// The kubeconfig in use for each member that came from a Secret.
    kubeconfigs: BTreeMap<Name, Vec<u8>>,
    /// By the Secret's name and the label it was found by.
    enrolments: BTreeMap<(Name, &'static str), Enrolment>,
    /// For each label whose watch has said anything final, whether it works.
    watches: BTreeMap<&'static str, bool>,
    limit: RateLimit,
    shared: Arc<Shared>,
}

impl Roster {
    pub(super) fn new(fixed: Vec<FixedMember>, limit: RateLimit, shared: &Arc<Shared>) -> Self {
        let member = |FixedMember { name, labels, client }| {
            let member = Member::new(named(labels, &name), Ok(Link::new(&name, &client, shared)));
            (name, member)
        };
        let (kubeconfigs, enrolments, watches) = Default::default();
        Self {
            members: fixed.into_iter().map(member).collect(),
            kubeconfigs,
            enrolments,
            watches,
            limit,
            shared: shared.clone(),
        }
    }

    /// Whether the Secrets have been listed, or have failed to be.
    pub(super) fn is_known(&self) -> bool {
        self.watches.len() == secrets::LABELS.len()
    }

    pub(super) async fn apply(&mut self, label: &'static str, changes: Vec<Change<Option<Enrolment>>>) {
        for change in changes {
            match change {
                Change::Applied(key, Some(enrolment)) => {
                    drop(self.enrolments.insert((key.name.into(), label), enrolment))
                }
                Change::Applied(key, None) | Change::Removed(key) => {
                    drop(self.enrolments.remove(&(key.name.into(), label)))
                }
                Change::Unreadable(key, _) => tracing::warn!(secret = %key, "cannot read a member's Secret"),
                Change::InSync | Change::Absent => drop(self.watches.insert(label, true)),
                Change::OutOfDate(error) => {
                    if self.watches.insert(label, false) != Some(false) {
                        tracing::warn!(%error, label, "members cannot join or leave through Secrets");
                    }
                }
            }
        }
        self.enrol().await;
    }

    async fn enrol(&mut self) {
        // Of two Secrets for one member, the first by name is collected last, and wins.
        let enrolled: BTreeMap<_, _> =
            self.enrolments.values().rev().map(|enrolment| (&enrolment.name, enrolment)).collect();
        for (name, member) in &mut self.members {
            if self.kubeconfigs.contains_key(name) && !enrolled.contains_key(name) && member.labels.take().is_some() {
                tracing::info!(member = %name, "leaving");
            }
        }
        for (name, Enrolment { labels, kubeconfig, .. }) in enrolled {
            let labels = named(labels.clone(), name);
            match (self.members.get_mut(name), self.kubeconfigs.get(name)) {
                (Some(_fixed), None) => {}
                (Some(member), Some(in_use)) if in_use == kubeconfig => member.labels = Some(labels),
                _ => {
                    let client = secrets::connect(kubeconfig, self.limit).await;
                    match &client {
                        Ok(_) => tracing::info!(member = %name, "connecting"),
                        Err(error) => tracing::warn!(member = %name, error, "cannot use a member's Secret"),
                    }
                    let link = client.map(|client| Link::new(name, &client, &self.shared));
                    self.members.insert(name.clone(), Member::new(labels, link));
                    self.kubeconfigs.insert(name.clone(), kubeconfig.clone());
                }
            }
        }
    }

    /// A member that is leaving keeps its connection until our HPAs there are gone. Returns whether any has now left.
    pub(super) fn let_go(&mut self, has_business: impl Fn(&Name) -> bool) -> bool {
        let gone = self.members.extract_if(.., |name, member| member.labels.is_none() && !has_business(name));
        gone.fold(false, |_, (name, _)| {
            tracing::info!(member = %name, "left");
            self.kubeconfigs.remove(&name);
            self.shared.metrics.forget(&name);
            true
        })
    }
}

fn named(mut labels: Labels, name: &Name) -> Labels {
    labels.set(NAME_LABEL, name);
    labels
}
