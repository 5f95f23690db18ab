//! Finds pending pods room on the nodes that exist or are on their way.

use std::cmp::Reverse;
use std::sync::Arc;

use core_types::{GIB, Name, Node, Pod, PodGroup, Template};
use hashbrown::{HashMap, HashSet};
use scheduling::{Placer, Snapshot};

use super::Promises;
use crate::fleet::{Fleet, Group, NodeState, without_passing_taints};
use crate::{NodeSettings, Placement};

/// Far above any real group, so that an absurd target cannot exhaust memory.
const MAX_AWAITED: u32 = 50_000;

/// The nodes that pending pods may count on.
pub(crate) struct Seating {
    /// Ready nodes first.
    hosts: Vec<Name>,
    /// Over the hosts, once it has been needed.
    placer: Option<Placer>,
    /// The group of each host that is not ready yet.
    upcoming: HashMap<Name, Name>,
    /// The host that each promised pod was planned on, by uid.
    promised: HashMap<Name, Name>,
    pub(crate) placed: Vec<Placement>,
}

impl Seating {
    /// Puts the upcoming nodes into `snapshot`, as they will be once ready. `closed` nodes take no pod.
    pub(crate) fn prepare(
        snapshot: &mut Snapshot,
        fleet: &Fleet,
        promises: &Promises,
        closed: &HashSet<Name>,
        settings: &NodeSettings,
    ) -> Self {
        let ready = fleet.members.iter().filter(|member| member.state == NodeState::Ready).map(|it| &it.node.name);
        let hosts = ready.filter(|name| !closed.contains(*name)).cloned().collect();
        let mut seating =
            Self { hosts, placer: None, upcoming: HashMap::new(), promised: HashMap::new(), placed: Vec::new() };
        for group in &fleet.groups {
            let Some(template) = &group.template else { continue };
            for member in fleet.members_of(group).filter(|member| !closed.contains(&member.node.name)) {
                match member.state {
                    NodeState::Starting => anticipate(snapshot, &member.node, template),
                    NodeState::Warming => {
                        snapshot.set_node(Arc::new(without_passing_taints(&member.node, &template.node, settings)));
                    }
                    _ => continue,
                }
                seating.add_upcoming(member.node.name.clone(), group);
            }
            let names: Vec<Name> = (0..group.awaited.min(MAX_AWAITED)).map(|n| upcoming_name(group, n)).collect();
            for name in &names {
                snapshot.add_from_template(template, name.clone());
                seating.add_upcoming(name.clone(), group);
            }
            let mut names = names.iter();
            for promise in promises.of(&group.spec.id) {
                if let Some(host) = promise.node.as_ref().or_else(|| names.next()).filter(|it| !closed.contains(*it)) {
                    seating.promised.extend(promise.pods.iter().map(|uid| (uid.clone(), host.clone())));
                }
            }
        }
        seating
    }

    fn add_upcoming(&mut self, name: Name, group: &Group) {
        self.upcoming.insert(name.clone(), group.spec.id.clone());
        self.hosts.push(name);
    }

    fn note(&mut self, pod: &Pod, node: Name) {
        self.placed.push(Placement { pod: pod.key(), upcoming_in: self.upcoming.get(&node).cloned(), node });
    }

    /// Puts a pod on `node` without any check, if there is such a node.
    pub(crate) fn seat(&mut self, snapshot: &mut Snapshot, pod: &Arc<Pod>, node: &Name) {
        if snapshot.node(node).is_some() {
            snapshot.add_pod(pod.clone(), node);
            self.note(pod, node.clone());
        }
    }

    /// Seats as many as it can, and returns the rest.
    pub(crate) fn seat_all(&mut self, snapshot: &mut Snapshot, mut pods: Vec<Arc<Pod>>) -> Vec<Arc<Pod>> {
        pods.retain(|pod| {
            let Some(host) = pod.only_node.as_ref().or_else(|| self.promised.get(&pod.uid)).cloned() else {
                return true;
            };
            let is_upcoming = self.upcoming.contains_key(&host);
            if pod.shape.daemon_set && is_upcoming {
                // The template has counted it already.
                self.note(pod, host);
                return false;
            }
            // What was planned for a node that has yet to come was checked then, in an order that passed.
            let fits = (is_upcoming && pod.only_node.is_none()) || snapshot.check(pod, &host).is_ok();
            if fits {
                self.seat(snapshot, pod, &host);
            }
            !fits
        });
        if pods.is_empty() {
            return pods;
        }
        let mut groups: Vec<_> = in_placing_order(pods).into_iter().map(Some).collect();
        self.seat_groups(snapshot, &mut groups);
        groups.iter().flatten().flat_map(|group| group.iter().cloned()).collect()
    }

    /// Seats as much of each group as fits, and says whether that was any.
    pub(crate) fn seat_groups(&mut self, snapshot: &mut Snapshot, groups: &mut [Option<PodGroup>]) -> bool {
        let before = self.placed.len();
        let mut placer = self.placer.take().unwrap_or_else(|| Placer::new(snapshot, self.hosts.iter().cloned()));
        place_all(snapshot, &mut placer, groups, |pod, node| self.note(pod, node));
        self.placer = Some(placer);
        self.placed.len() > before
    }
}

/// Contains a character that no real node's name can.
fn upcoming_name(group: &Group, number: u32) -> Name {
    format!("{}~upcoming-{number}", group.spec.id).into()
}

/// Gives a starting node its template's taints, resources and DaemonSet pods. Its own labels and other pods stay.
fn anticipate(snapshot: &mut Snapshot, node: &Node, template: &Template) {
    for pod in snapshot.pods_on(&node.name).iter().filter(|pod| pod.belongs_to_node()).cloned().collect::<Vec<_>>() {
        snapshot.remove_pod(&pod, &node.name);
    }
    let labels = template.node.labels.iter().chain(node.labels.iter()).collect();
    let node = Node { name: node.name.clone(), labels, unschedulable: node.unschedulable, ..template.node.clone() };
    snapshot.add_from_template(&Template { node: node.clone(), pods: template.pods.clone() }, node.name);
}

/// Orders pods for packing. A core weighs as much as 4 GiB, as it does in most machines.
pub(crate) fn size(pod: &Pod) -> i64 {
    pod.shape.requests.cpu.saturating_mul(4 * GIB / 1000).saturating_add(pod.shape.requests.memory)
}

/// Like pods together, by falling priority and then size.
pub(crate) fn in_placing_order(pods: Vec<Arc<Pod>>) -> Vec<PodGroup> {
    let mut groups = PodGroup::gather(pods);
    groups.sort_by_key(|group| Reverse((group.sample().shape.priority.unwrap_or(0), size(group.sample()))));
    groups
}

/// Whether placing other pods can open a node to this one, since it must be near them or spread along with them.
pub(crate) fn needs_company(pod: &Pod) -> bool {
    !(pod.shape.affinity.is_empty() && pod.shape.spread.is_empty())
}

/// Places as much of each group as fits, leaving the rest of it in its place.
pub(crate) fn place_all(
    snapshot: &mut Snapshot,
    placer: &mut Placer,
    groups: &mut [Option<PodGroup>],
    mut on_placed: impl FnMut(&Arc<Pod>, Name),
) {
    for pass in 0.. {
        let mut progress = false;
        for slot in groups.iter_mut() {
            let Some(group) = slot.as_ref().filter(|group| pass == 0 || needs_company(group.sample())) else {
                continue;
            };
            let placed =
                group.iter().map_while(|pod| placer.place(snapshot, pod).map(|node| on_placed(pod, node))).count();
            progress |= placed > 0;
            *slot = group.split(placed).1;
        }
        if !progress {
            break;
        }
    }
}
