//! Whether pods fit the nodes that a plan names for them, by walking every pod for every question.
//!
//! Of the volume rules, only a bound volume's node affinity is checked.

use std::collections::BTreeMap;

use core_types::{
    Labels, Name, NamespacedName, Node, Object, Pod, PodAffinityTerm, SpreadConstraint, Taint, TaintEffect, well_known,
};
use scheduling::{Filter, Profile};

use super::{Case, Finding};

pub(super) fn check(case: Case<'_>, findings: &mut Vec<Finding>) {
    // A plan does not say where it finds room instead for pending pods whose first node it then removes.
    let stays = |node: &Name| case.cluster.node(node).is_some_and(|node| !case.is_removed(node));
    let placed = case.plan.scale_up.placed.iter().filter(|placed| placed.upcoming_in.is_none() && stays(&placed.node));
    let moved = case.plan.scale_down.started.iter().flat_map(|removal| &removal.moves);
    let landings: Vec<_> = placed.map(|it| (&it.pod, &it.node)).chain(moved.map(|(pod, node)| (pod, node))).collect();
    if landings.is_empty() {
        return;
    }
    let mut layout = Layout::of(case);
    for (name, node) in landings {
        // A nomination is the scheduler's choice, and no claim of the plan's.
        let Some(pod) = case.cluster.pod(name).filter(|pod| pod.nominated_node.is_none()) else { continue };
        if let Err(why) = layout.land(pod, node) {
            findings.push(Finding::DoesNotFit { pod: name.clone(), node: node.clone(), why });
        }
    }
}

pub(super) fn is_counted(resource: &str, profile: &Profile) -> bool {
    let vendor = resource.split_once('/').map(|(vendor, _)| vendor);
    !profile.disabled.contains(&Filter::NodeResourcesFit)
        && !profile.ignored_resources.iter().any(|ignored| vendor.is_some() && *ignored == resource)
        && !profile.ignored_resource_groups.iter().any(|ignored| Some(ignored.as_str()) == vendor)
}

/// Why `node` would refuse `pod` even when empty, its size aside.
pub(super) fn lone_refusal(pod: &Pod, node: &Node, profile: &Profile) -> Option<&'static str> {
    let cordon = Taint::new(well_known::UNSCHEDULABLE_TAINT, "", TaintEffect::NoSchedule);
    let refusals = [
        (Filter::NodeUnschedulable, node.unschedulable && !pod.shape.tolerates(&cordon), "it is cordoned"),
        (Filter::TaintToleration, pod.shape.untolerated(node).is_some(), "a taint is not tolerated"),
        (Filter::NodeAffinity, !pod.shape.selects(node), "its labels do not match"),
    ];
    refusals
        .into_iter()
        .find(|(filter, refuses, _)| *refuses && !profile.disabled.contains(filter))
        .map(|(.., why)| why)
}

struct Host<'a> {
    node: &'a Node,
    pods: Vec<&'a Pod>,
}

/// The nodes that stay, with the pods that they would hold.
struct Layout<'a> {
    hosts: Vec<Host<'a>>,
    case: Case<'a>,
    /// Whether every pod is on one of `hosts`. Pods elsewhere could be what satisfies an affinity or a spread.
    is_complete: bool,
    /// The pods that have anti-affinity terms.
    aloof: Vec<(&'a Pod, &'a Node)>,
    namespaces: BTreeMap<Name, Labels>,
}

impl<'a> Layout<'a> {
    fn of(case: Case<'a>) -> Self {
        let host =
            |node: &'a Node| Host { node, pods: case.cluster.pods_on(&node.name).iter().map(|pod| &**pod).collect() };
        let (up, down) = (&case.plan.scale_up, &case.plan.scale_down);
        // With no other removal under way, a deletion taint is a leftover, and the pods there stay.
        let is_alone = down.in_progress == down.started.len();
        let stays = |node: &&Node| !case.is_removed(node) && (is_alone || !node.is_marked_for_deletion());
        let hosts: Vec<_> = case.nodes().filter(stays).map(host).collect();
        let namespace = |object| match object {
            Object::Namespace(namespace) => Some((namespace.name, namespace.labels)),
            _ => None,
        };
        Self {
            is_complete: up.increases.is_empty()
                && up.placed.iter().all(|placed| placed.upcoming_in.is_none())
                && case.cluster.pods().all(|pod| pod.node.is_some() || pod.nominated_node.is_none())
                && is_alone
                && down.started.iter().filter(|removal| !removal.moves.is_empty()).count() <= 1,
            aloof: residents(&hosts).filter(|(pod, _)| !pod.shape.anti_affinity.is_empty()).collect(),
            namespaces: case.cluster.snapshot.objects().filter_map(namespace).collect(),
            hosts,
            case,
        }
    }

    fn land(&mut self, pod: &'a Pod, node: &Name) -> Result<(), String> {
        let is_open = |host: &Host<'_>| host.node.name == *node && !host.node.is_marked_for_deletion();
        let Some(position) = self.hosts.iter().position(is_open) else {
            return Err("it is unknown, or being removed".into());
        };
        let host = &self.hosts[position];
        // Which node a pod's neighbours allow depends on the order of placing, which a plan does not give.
        let fits_elsewhere = || {
            self.hosts
                .iter()
                .filter(|it| !it.node.is_marked_for_deletion())
                .any(|it| self.refusal(pod, it).is_none() && self.neighbour_refusal(pod, it.node).is_none())
        };
        let refusal = self
            .refusal(pod, host)
            .or_else(|| self.neighbour_refusal(pod, host.node).filter(|_| !fits_elsewhere()).map(String::from));
        if !pod.shape.anti_affinity.is_empty() {
            self.aloof.push((pod, host.node));
        }
        self.hosts[position].pods.push(pod);
        refusal.map_or(Ok(()), Err)
    }

    fn runs(&self, filter: Filter) -> bool {
        !self.case.settings.scheduler.disabled.contains(&filter)
    }

    fn refusal(&self, pod: &Pod, host: &Host<'_>) -> Option<String> {
        let profile = &self.case.settings.scheduler;
        if let Some(why) = lone_refusal(pod, host.node, profile) {
            return Some(why.into());
        }
        for (resource, asked) in pod.shape.requests.iter().chain([("pods", 1)]) {
            let used = |other: &&Pod| if resource == "pods" { 1 } else { other.shape.requests.get(resource) };
            let total = host.pods.iter().map(used).fold(asked, i64::saturating_add);
            if is_counted(resource, profile) && total > host.node.allocatable.get(resource) {
                return Some(format!("it has too little {resource}"));
            }
        }
        let mut taken = host.pods.iter().flat_map(|other| &other.shape.host_ports);
        if self.runs(Filter::NodePorts)
            && taken.any(|taken| pod.shape.host_ports.iter().any(|it| it.clashes_with(taken)))
        {
            return Some("a host port is taken".into());
        }
        let reaches = |claim: &Name| self.reaches_volume(&NamespacedName::new(pod.namespace(), claim), host.node);
        (self.runs(Filter::VolumeBinding) && !pod.claims.iter().all(|claim| claim.ephemeral || reaches(&claim.name)))
            .then(|| "a volume is out of its reach".into())
    }

    fn reaches_volume(&self, claim: &NamespacedName, node: &Node) -> bool {
        !self.case.cluster.snapshot.objects().any(|object| {
            matches!(object, Object::PersistentVolume(volume) if volume.claim.as_ref() == Some(claim)
                && !volume.available
                && volume.node_affinity.as_ref().is_some_and(|affinity| !affinity.matches(node)))
        })
    }

    fn neighbour_refusal(&self, pod: &Pod, node: &Node) -> Option<&'static str> {
        if self.runs(Filter::InterPodAffinity) && self.is_repelled(pod, node) {
            Some("pod anti-affinity forbids it")
        } else if self.is_complete && self.runs(Filter::InterPodAffinity) && !self.has_company(pod, node) {
            Some("pod affinity forbids it")
        } else if self.is_complete && self.runs(Filter::PodTopologySpread) {
            pod.shape.spread.iter().any(|spread| self.skews(spread, pod, node)).then_some("it would skew their spread")
        } else {
            None
        }
    }

    /// Whether `term`, which belongs to `owner`, selects `other`.
    fn selects(&self, term: &PodAffinityTerm, owner: &Pod, other: &Pod) -> bool {
        let namespace = other.namespace();
        let in_scope = match &term.namespace_selector {
            None if term.namespaces.is_empty() => namespace == owner.namespace(),
            None => false,
            Some(selector) => selector.matches(&self.namespaces.get(namespace).cloned().unwrap_or_default()),
        };
        (in_scope || term.namespaces.contains(namespace)) && term.selector.matches(other)
    }

    fn is_repelled(&self, pod: &Pod, node: &Node) -> bool {
        let repels = |term: &PodAffinityTerm, owner: &Pod, other: &Pod, there: &Node| {
            are_near(node, there, &term.topology_key) && self.selects(term, owner, other)
        };
        let avoids = |term| residents(&self.hosts).any(|(other, there)| repels(term, pod, other, there));
        pod.shape.anti_affinity.iter().any(avoids)
            || (self.aloof.iter())
                .any(|(other, there)| other.shape.anti_affinity.iter().any(|term| repels(term, other, pod, there)))
    }

    fn has_company(&self, pod: &Pod, node: &Node) -> bool {
        let terms = &pod.shape.affinity;
        let is_wanted = |other: &Pod| terms.iter().all(|term| self.selects(term, pod, other));
        let wanted = || residents(&self.hosts).filter(|(other, _)| is_wanted(other));
        terms.iter().all(|term| {
            let is_first = || is_wanted(pod) && node.labels.contains(&term.topology_key) && wanted().next().is_none();
            wanted().any(|(_, there)| are_near(node, there, &term.topology_key)) || is_first()
        })
    }

    fn skews(&self, spread: &SpreadConstraint, pod: &Pod, node: &Node) -> bool {
        let Some(domain) = node.labels.get(&spread.topology_key) else { return true };
        let is_peer = |other: &Pod| {
            other.namespace() == pod.namespace() && !spread.selector.is_empty() && spread.selector.matches(other)
        };
        let mut counts: BTreeMap<Option<&Name>, usize> = BTreeMap::new();
        for Host { node, pods } in &self.hosts {
            if pod.shape.spread.iter().all(|each| node.labels.contains(&each.topology_key))
                && (!spread.honor_node_affinity || pod.shape.selects(node))
                && (!spread.honor_taints || pod.shape.untolerated(node).is_none())
            {
                let peers = pods.iter().filter(|other| other.deleted.is_none() && is_peer(other)).count();
                *counts.entry(node.labels.get(&spread.topology_key)).or_default() += peers;
            }
        }
        let least = counts.values().min().filter(|_| counts.len() >= spread.min_domains as usize).unwrap_or(&0);
        counts.get(&Some(domain)).unwrap_or(&0) + usize::from(is_peer(pod)) > least + spread.max_skew as usize
    }
}

fn residents<'a, 'h>(hosts: &'h [Host<'a>]) -> impl Iterator<Item = (&'a Pod, &'a Node)> + use<'a, 'h> {
    hosts.iter().flat_map(|host| host.pods.iter().map(|pod| (*pod, host.node)))
}

fn are_near(a: &Node, b: &Node, topology_key: &str) -> bool {
    a.labels.get(topology_key).is_some_and(|domain| b.labels.has(topology_key, domain))
}
