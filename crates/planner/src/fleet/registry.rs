//! Remembers groups and their nodes from one decision to the next, and gives each decision its [`Fleet`].

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use core_types::{Cloud, InstanceState, Name, NamespacedName, Node, NodeGroup, Price, Template, Timestamp};
use hashbrown::HashMap;
use price_expander::is_spot;
use serde::{Deserialize, Serialize};

use super::arrivals::Census;
use super::readiness::is_passing;
use super::{Fleet, Group, GroupLedger, Link, Member, NodeState, count};
use crate::outbox::Outbox;
use crate::{Cluster, Gpu, GroupStatus, Increase, NodeCounts, Now, PauseLevel, Processors, Purpose, Settings, StepId};

/// How far a reading may lag behind the scan interval before nothing is done on its word.
const READING_LIFE: Duration = Duration::from_mins(2);
const FLAP_TIME: Duration = Duration::from_mins(2);
const FIRST_READING_TRIES: u32 = 4;
const NOT_LISTED: &str = "the provider no longer lists it";

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Membership {
    group: Name,
    machine: Name,
    joined: Timestamp,
    was_ready: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Registry {
    pub(crate) groups: BTreeMap<Name, GroupLedger>,
    /// By node name.
    memberships: BTreeMap<Name, Membership>,
}

impl Registry {
    /// Takes in a reading of the cloud, and notes what has failed or timed out since the last.
    pub(crate) fn observe(
        &mut self,
        (cluster, cloud): (&Cluster, &Cloud),
        settings: &Settings,
        processors: &mut Processors,
        outbox: &mut Outbox,
        now: &Now,
    ) -> Fleet {
        self.read(cloud, settings, now);
        let mut members = self.match_nodes(cluster, cloud, settings, processors, now);
        self.remember(&members, cluster, now);

        let mut positions = vec![Vec::new(); self.groups.len()];
        for (position, group) in members.iter().enumerate().filter_map(|(at, member)| Some((at, member.group?))) {
            positions[group].push(position);
        }
        let mut groups = Vec::with_capacity(positions.len());
        for (ledger, positions) in self.groups.values_mut().zip(positions) {
            let own: Vec<&Member> = positions.iter().map(|position| &members[*position]).collect();
            let found = ledger.templates.resolve(&ledger.spec, &own, cluster, &settings.nodes, now);
            let template = processors.template(&ledger.spec, found, outbox).map(Arc::new);
            let mut census = ledger.arrivals.take_census(&ledger.spec, &own, now);
            census.notices.drain(..).for_each(|notice| outbox.tell(notice));
            for (count, failure) in mem::take(&mut census.failures) {
                ledger.fail(count, failure, &settings.health, outbox, now);
            }
            ledger.backoff.take_if(|backoff| backoff.is_forgotten(now, &settings.health));
            ledger.spec.price = listed_price(&ledger.spec, template.as_deref(), settings).or(ledger.spec.price);
            let status = GroupStatus {
                pause: cluster.inventory.pause.of(&ledger.spec.id),
                gpu: template.as_ref().and_then(|template| gpu(&template.node, cloud)),
                ..status(ledger, &own, &census, settings, now)
            };
            for position in &positions {
                refine(&mut members[*position], ledger, template.as_deref(), settings, now);
            }
            groups.push(Group {
                spec: NodeGroup { max: ledger.ceiling(), ..ledger.spec.clone() },
                template,
                members: positions,
                awaited: census.upcoming - census.starting,
                stragglers: census.stragglers + ledger.withdrawing,
                failed_at: ledger.backoff.as_ref().map(|backoff| now.date_of(backoff.failed_at)),
                broken: is_broken(ledger, &census, &status.counts),
                strays: if ledger.spec.options.zero_or_max { census.strays() } else { Vec::new() },
                status,
                census,
            });
        }
        let total = |part: fn(&NodeCounts) -> u32| groups.iter().map(|group| part(&group.status.counts)).sum();
        let counts = NodeCounts {
            unregistered: total(|counts| counts.unregistered),
            long_unregistered: total(|counts| counts.long_unregistered),
            ..count(&members)
        };
        let (gpu_label, balancing_ignored_labels) = (cloud.gpu_label.clone(), cloud.balancing_ignored_labels.clone());
        Fleet { members, groups, counts, gpu_label, balancing_ignored_labels }
    }

    fn read(&mut self, cloud: &Cloud, settings: &Settings, now: &Now) {
        self.groups.values_mut().for_each(|ledger| ledger.distrust(NOT_LISTED.into()));
        let stale = !settings.ignore_waits && now.time().since(cloud.read_at) > settings.scan_interval + READING_LIFE;
        for reading in &cloud.groups {
            let ledger = self.groups.entry(reading.id.clone()).or_default();
            ledger.read(reading, cloud.read_at, now);
            if stale {
                ledger.distrust(format!("the provider has not answered since {}", now.date_of(cloud.read_at)));
            }
        }
        self.groups.retain(|_, ledger| now.time() <= ledger.listed_at + ledger.spec.options.max_provision_time);
    }

    fn match_nodes(
        &self,
        cluster: &Cluster,
        cloud: &Cloud,
        settings: &Settings,
        processors: &Processors,
        now: &Now,
    ) -> Vec<Member> {
        let ledgers: Vec<&GroupLedger> = self.groups.values().collect();
        let position_of = |id: &Name| ledgers.binary_search_by(|ledger| ledger.spec.id.cmp(id)).ok();
        let mut machines = HashMap::with_capacity(cluster.nodes().len());
        let mut is_complete = Vec::with_capacity(ledgers.len());
        for (position, GroupLedger { spec, settled, .. }) in ledgers.iter().enumerate() {
            let named = spec.instances.iter().filter(|instance| !instance.id.is_empty());
            machines.extend(named.map(|instance| (&instance.id, (position, instance.state))));
            let alive = spec.instances.iter().filter(|instance| instance.state != InstanceState::Deleting).count();
            is_complete.push(*settled && alive >= spec.target as usize);
        }
        let member = |node: &Arc<Node>| {
            let known = self.memberships.get(&node.name).filter(|known| known.machine == node.provider_id);
            let listed = machines.get(&node.provider_id);
            let claimed = || cloud.claimed_nodes.get(&node.name).and_then(position_of);
            let remembered = || known.and_then(|known| position_of(&known.group)).filter(|group| !is_complete[*group]);
            let (group, link) = (listed.map(|(group, _)| (*group, Link::Listed)))
                .or_else(|| claimed().map(|group| (group, Link::Claimed)))
                .or_else(|| remembered().map(|group| (group, Link::Remembered)))
                .unzip();
            let ledger = group.map(|group| ledgers[group]);

            let is_up = node.is_ready() && !node.taints.iter().any(|taint| settings.nodes.is_startup_taint(&taint.key));
            let is_ready = is_up && processors.custom_resources.is_complete(node, &cloud.gpu_label);
            let is_going = ledger.is_some_and(|ledger| ledger.is_condemned(&node.provider_id))
                || match link {
                    Some(Link::Listed) => listed.is_some_and(|(_, state)| *state == InstanceState::Deleting),
                    Some(Link::Claimed) => false,
                    Some(Link::Remembered) => node.is_marked_for_deletion() || !is_up,
                    None => node.is_marked_for_deletion(),
                };
            let startup_time = ledger.map_or(&settings.groups, |ledger| &ledger.spec.options).max_startup_time;
            let joined = match known {
                Some(known) => known.joined,
                None if ledger.is_some_and(|ledger| ledger.arrivals.are_expected()) => now.time(),
                None => now.time_of(node.created),
            };
            let was_ready = is_ready || known.is_some_and(|known| known.was_ready);
            let state = match () {
                () if is_going => NodeState::BeingDeleted,
                () if node.conditions.suspended => NodeState::Suspended,
                () if is_ready => NodeState::Ready,
                () if now.reached(joined + startup_time) => NodeState::Unready,
                () if ledger.is_some_and(|ledger| ledger.arrivals.gave_up_at >= Some(joined)) => NodeState::Overdue,
                // One that has died young is not on its way. A short lapse is common while a node starts.
                () if was_ready && now.reached(now.time_of(node.conditions.changed) + FLAP_TIME) => NodeState::Overdue,
                () => NodeState::Starting,
            };
            let is_new = group.is_some() && known.is_none();
            Member {
                node: node.clone(),
                group,
                link,
                state,
                joined,
                was_ready,
                lacks_resource: is_up && !is_ready,
                is_new,
            }
        };
        cluster.nodes().map(member).collect()
    }

    fn remember(&mut self, members: &[Member], cluster: &Cluster, now: &Now) {
        let ids: Vec<&Name> = self.groups.keys().collect();
        let memberships = members.iter().filter_map(|Member { node, group, joined, was_ready, .. }| {
            let (group, machine) = (ids[(*group)?].clone(), node.provider_id.clone());
            Some((node.name.clone(), Membership { group, machine, joined: *joined, was_ready: *was_ready }))
        });
        let memberships = memberships.collect();
        for (name, Membership { group, machine, .. }) in mem::replace(&mut self.memberships, memberships) {
            if cluster.node(&name).is_none_or(|node| node.provider_id != machine)
                && let Some(ledger) = self.groups.get_mut(&group)
            {
                ledger.arrivals.node_left(machine, now);
            }
        }
    }

    /// A group that has never been read and is worth a few more tries, as it may hide nodes that are on their way.
    pub(crate) fn awaits_reading(&self, settings: &Settings, now: &Now) -> Option<&Name> {
        let patience = settings.scan_interval.saturating_mul(FIRST_READING_TRIES);
        let is_awaited =
            |ledger: &&GroupLedger| ledger.unknown_since.is_some_and(|since| !now.waited(since + patience));
        self.groups.values().find(is_awaited).map(|ledger| &ledger.spec.id)
    }

    /// Asks a group for `count` more nodes, and says in which step.
    pub(crate) fn increase(
        &mut self,
        group: &Name,
        count: u32,
        (purpose, pods): (Purpose, Vec<NamespacedName>),
        outbox: &mut Outbox,
        now: &Now,
    ) -> Option<(StepId, Increase)> {
        let ledger = self.groups.get_mut(group)?;
        let NodeGroup { target: from, max, price: node_price, .. } = ledger.spec;
        let increase = Increase { group: group.clone(), from, to: from + count, max, node_price, purpose, pods };
        Some((ledger.increase(increase.clone(), outbox, now), increase))
    }

    /// Deletes machines that will never be nodes, and withdraws demand that will never be met.
    pub(crate) fn clean_up(
        &mut self,
        fleet: &mut Fleet,
        removing: impl Fn(&Name) -> u32,
        settings: &Settings,
        outbox: &mut Outbox,
        now: &Now,
    ) {
        for (ledger, group) in self.groups.values_mut().zip(&mut fleet.groups) {
            // With nodes, a zero-or-max group goes through scale-down, which first sees to their pods.
            let may_shrink = !group.spec.options.zero_or_max || (group.broken && group.members.is_empty());
            if may_shrink && group.status.pause == PauseLevel::Running {
                ledger.clean_up(&group.census, removing(&group.spec.id), &settings.health, outbox, now);
                (group.spec.target, group.spec.max) = (ledger.spec.target, ledger.ceiling());
            }
        }
    }
}

/// Settles the states that depend on the group's template and census.
fn refine(member: &mut Member, ledger: &GroupLedger, template: Option<&Template>, settings: &Settings, now: &Now) {
    let node = &member.node;
    let has_passing_taint =
        |template: &Template| node.taints.iter().any(|taint| is_passing(taint, &template.node, &settings.nodes));
    match member.state {
        NodeState::Starting if ledger.arrivals.gave_up_at >= Some(member.joined) => member.state = NodeState::Overdue,
        NodeState::Ready
            if template.is_some_and(has_passing_taint)
                && !now.reached(member.joined + ledger.spec.options.max_startup_time) =>
        {
            member.state = NodeState::Warming;
        }
        _ => {}
    }
}

fn status(ledger: &GroupLedger, members: &[&Member], census: &Census, settings: &Settings, now: &Now) -> GroupStatus {
    let spec = &ledger.spec;
    let counts = NodeCounts {
        unregistered: census.recent.len() as u32,
        long_unregistered: census.overdue.len() as u32 + census.abandoned,
        ..count(members.iter().copied())
    };
    GroupStatus {
        id: spec.id.clone(),
        min: spec.min,
        max: spec.max,
        target: spec.target,
        counts,
        upcoming: census.upcoming,
        healthy: spec.error.is_none() && settings.health.tolerates_group(&counts),
        error: spec.error.clone(),
        backoff: ledger.backoff.as_ref().and_then(|backoff| backoff.status(now)),
        price: spec.price,
        ..GroupStatus::default()
    }
}

/// Only the provider's own template may know that a group is spot, which has prices of its own.
fn listed_price(group: &NodeGroup, template: Option<&Template>, settings: &Settings) -> Option<Price> {
    let described = group.template.as_deref().filter(|described| is_spot(&described.node));
    let fallback = group.template.as_deref().filter(|_| template.is_none_or(|it| !is_spot(&it.node)));
    let mut sources = described.or(template).into_iter().chain(fallback);
    let by_type = sources.find_map(|source| settings.prices.price(None, &source.node));
    settings.prices.of_group(&group.id).or(by_type)
}

fn is_broken(ledger: &GroupLedger, census: &Census, counts: &NodeCounts) -> bool {
    let options = &ledger.spec.options;
    let has_lost_some = !census.failed.is_empty() || !census.overdue.is_empty() || ledger.arrivals.written_off > 0;
    let has_some_left = counts.registered() > 0 || census.upcoming > 0;
    options.zero_or_max && has_lost_some && !(options.allow_partial_scale_up && has_some_left)
}

fn gpu(node: &Node, cloud: &Cloud) -> Option<Gpu> {
    let (resource, _) = node.allocatable_gpus()?;
    let kind = match node.labels.get(&cloud.gpu_label).filter(|kind| !kind.is_empty()) {
        Some(kind) if cloud.gpu_types.contains(kind) => kind.clone(),
        Some(_) => "not-listed".into(),
        None => "generic".into(),
    };
    Some(Gpu { resource: resource.into(), kind })
}
