//! What a new node of each group would be like.

use std::sync::Arc;
use std::time::Duration;

use core_types::{
    DaemonSet, Node, NodeConditions, NodeGroup, Pod, ProcessorError, Resources, Template, Timestamp, well_known,
};
use serde::{Deserialize, Serialize};

use super::{Member, NodeState, without_passing_taints};
use crate::{Cluster, NodeSettings, Now};

/// How long a node has been ready before its labels and DaemonSet pods are taken to be complete.
const STABLE_AFTER: Duration = Duration::from_mins(1);
const NODE_CRITICAL: &str = "system-node-critical";

/// Corrects what the planner expects of a group's new nodes.
pub trait TemplateNodeInfoProvider: Send {
    /// The template to use, given the one found so far. A group without one cannot grow.
    fn template(&mut self, group: &NodeGroup, found: Option<Template>) -> Result<Option<Template>, ProcessorError>;
}

/// One group's template from a live node, kept for when it has none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct TemplateCache {
    copied: Option<(Template, Timestamp)>,
    /// The provider's own template, to notice when it changes.
    described: Option<Node>,
    /// The date when it last did. Older nodes say nothing lasting about new ones.
    changed_at: Option<Timestamp>,
    /// The group's extra resources, and since when it has declared them.
    declared: Option<(Resources, Timestamp)>,
}

impl TemplateCache {
    /// From a live node, else an earlier one, else the provider's description, else any node at all.
    pub(super) fn resolve(
        &mut self,
        group: &NodeGroup,
        members: &[&Member],
        cluster: &Cluster,
        settings: &NodeSettings,
        now: &Now,
    ) -> Option<Template> {
        let described = group.template.as_deref().map(|template| describe(template, group, settings));
        if let Some(node) = &described
            && self.described.replace(node.clone()).is_some_and(|before| before != *node)
        {
            (self.copied, self.changed_at) = (None, Some(now.date()));
        }
        self.copied.take_if(|(_, at)| now.time() > *at + settings.template_cache_time);

        self.declared.take_if(|(resources, _)| *resources != group.extra_resources);
        let (_, declared_at) = *self.declared.get_or_insert_with(|| (group.extra_resources.clone(), now.time()));
        let with_extras = |node| with_extra_resources(node, group, members, declared_at);

        let is_young = |node: &Node| now.date() < node.created + group.options.max_startup_time;
        let readable = members.iter().filter(|member| member.node.unreadable.is_none());
        let plainest = |member: &&&Member| (is_young(&member.node), lasting_taints(&member.node, settings));
        if let Some(Member { node, .. }) =
            readable.clone().filter(|member| is_typical(member, now)).min_by_key(plainest)
        {
            let mut fresh = with_extras(anonymous(node, group, settings));
            let reference = self.copied.as_ref().map(|(template, _)| &template.node).or(described.as_ref());
            if let Some(reference) = reference.filter(|_| is_young(node)) {
                fresh = without_passing_taints(&fresh, reference, settings);
            }
            let template = with_pods_of(node, fresh, cluster, settings.force_daemon_sets);
            if self.changed_at.is_none_or(|changed| node.created >= changed) {
                self.copied = Some((template.clone(), now.time()));
            }
            return Some(template);
        }
        if let Some((template, _)) = &self.copied {
            let mut template = template.clone();
            refresh_daemon_sets(&mut template, cluster);
            return Some(template);
        }
        if let (Some(node), Some(provided)) = (described, &group.template) {
            let mut template = Template { node, pods: provided.pods.clone() };
            add_daemon_sets(&mut template, cluster, |_| true);
            return Some(template);
        }
        let Member { node, .. } = readable.min_by_key(plainest)?;
        Some(with_pods_of(node, with_extras(anonymous(node, group, settings)), cluster, true))
    }
}

fn is_typical(member: &Member, now: &Now) -> bool {
    member.state == NodeState::Ready
        && !member.node.unschedulable
        && !member.node.is_marked_for_deletion()
        && now.reached(now.time_of(member.node.conditions.changed) + STABLE_AFTER)
}

fn lasting_taints(node: &Node, settings: &NodeSettings) -> usize {
    node.taints.iter().filter(|taint| !settings.is_transient_taint(&taint.key)).count()
}

/// A ready node like `node`, without what is peculiar to that one.
fn anonymous(node: &Node, group: &NodeGroup, settings: &NodeSettings) -> Node {
    let cordoned_by_choice = node.unschedulable && !node.is_marked_for_deletion();
    let mut fresh = Node {
        created: Timestamp::EPOCH,
        unschedulable: cordoned_by_choice && !settings.scale_from_unschedulable,
        conditions: NodeConditions { ready: true, ..NodeConditions::default() },
        ..node.renamed(format!("template-node-for-{}", group.id))
    };
    fresh.taints.retain(|taint| !settings.is_transient_taint(&taint.key));
    fresh
}

/// Adds the declared resources that `node` lacks, unless a node that has joined since they were declared lacks them too.
fn with_extra_resources(mut node: Node, group: &NodeGroup, members: &[&Member], declared_at: Timestamp) -> Node {
    let newer = members.iter().filter(|member| member.joined > declared_at && member.state.is_ready());
    for (name, amount) in group.extra_resources.iter().filter(|(_, amount)| *amount > 0) {
        if node.allocatable.get(name) == 0 && newer.clone().all(|member| member.node.allocatable.get(name) > 0) {
            node.capacity.set(name, amount);
            node.allocatable.set(name, amount);
        }
    }
    node
}

fn describe(template: &Template, group: &NodeGroup, settings: &NodeSettings) -> Node {
    let mut node = anonymous(&template.node, group, settings);
    node.taints.sort();
    for (stable, beta) in well_known::BETA_LABELS {
        if let Some(value) = node.labels.get(stable).cloned() {
            node.labels.set(beta, value);
        }
    }
    node
}

fn with_pods_of(live: &Node, fresh: Node, cluster: &Cluster, all_daemon_sets: bool) -> Template {
    let own = cluster.pods_on(&live.name).iter().filter(|pod| pod.belongs_to_node() && pod.deleted.is_none());
    let mut template = Template { node: fresh, pods: own.cloned().collect() };
    template.pods.sort_by(|a, b| a.name.cmp(&b.name));
    add_daemon_sets(&mut template, cluster, |set| {
        all_daemon_sets || (set.shape.priority_class == NODE_CRITICAL && !set.shape.never_preempts)
    });
    template
}

/// DaemonSets come, go and change while a group is empty.
fn refresh_daemon_sets(template: &mut Template, cluster: &Cluster) {
    template.pods.retain(|pod| pod.owner.as_ref().is_none_or(|owner| owner.kind != "DaemonSet"));
    add_daemon_sets(template, cluster, |_| true);
}

fn add_daemon_sets(template: &mut Template, cluster: &Cluster, wanted: impl Fn(&DaemonSet) -> bool) {
    for set in cluster.inventory.daemon_sets.values() {
        if wanted(set)
            && !cluster.inventory.pods.is_expendable(&set.shape)
            && set.should_run_on(&template.node)
            && !template.pods.iter().any(|pod| is_pod_of(pod, set))
        {
            template.pods.push(Arc::new(set.pod()));
        }
    }
}

fn is_pod_of(pod: &Pod, set: &DaemonSet) -> bool {
    let owns = |owner: &Arc<core_types::Owner>| owner.kind == "DaemonSet" && owner.name == set.name.name;
    pod.owner.as_ref().is_some_and(owns) && *pod.namespace() == set.name.namespace
}
