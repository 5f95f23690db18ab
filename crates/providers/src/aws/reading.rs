//! From Auto Scaling groups to node groups. At rest, that takes one call a minute for each hundred groups.

use std::collections::BTreeMap;
use std::time::Duration;

use core_types::{Cloud, CloudError, Instance, InstanceError, InstanceState, Name, NodeGroup, Refresh, Timestamp};
use hashbrown::HashMap;
use tokio::time::Instant;

use super::Aws;
use super::autoscaling::{Activity, Asg, instance_id};
use super::catalog::{Catalog, NotYet};
use super::client::Failure;
use super::template::{EBS_ZONE_LABEL, TAG_PREFIX, tagged_resources, template};
use crate::cache::Cache;
use crate::declared;
use crate::roster::{self, Nodes, lock, unreadable};

const SETTLED_LASTS: Duration = Duration::from_mins(1);
/// While any group awaits an instance or a node.
const UNSETTLED_LASTS: Duration = Duration::from_secs(5);
const LAUNCHES_LAST: Duration = Duration::from_secs(20);
const PLACEHOLDER: &str = "i-placeholder-";
const GPU_LABEL: &str = "k8s.amazonaws.com/accelerator";
const GPU_TYPES: [&str; 8] = [
    "nvidia-a10g",
    "nvidia-l4",
    "nvidia-l40s",
    "nvidia-tesla-a100",
    "nvidia-tesla-k80",
    "nvidia-tesla-p100",
    "nvidia-tesla-t4",
    "nvidia-tesla-v100",
];
const BALANCING_IGNORED_LABELS: [&str; 7] = [
    "alpha.eksctl.io/instance-id",
    "alpha.eksctl.io/nodegroup-name",
    "eks.amazonaws.com/nodegroup",
    "k8s.amazonaws.com/eniConfig",
    "lifecycle",
    EBS_ZONE_LABEL,
    "topology.k8s.aws/zone-id",
];

/// What earlier readings have learnt.
#[derive(Default)]
pub(super) struct Memory {
    listing: Option<Listing>,
    catalog: Catalog,
    launches: Cache<String, Vec<Activity>>,
}

struct Listing {
    groups: BTreeMap<String, Asg>,
    asked_at: Instant,
    until: Timestamp,
}

/// Whether this stands for a unit of desired capacity that no instance meets.
pub(super) fn is_placeholder(id: &str, group: &str) -> bool {
    let index =
        id.strip_prefix("aws:///").and_then(|id| id.split_once('/')?.1.strip_prefix(PLACEHOLDER)?.strip_prefix(group));
    index.and_then(|index| index.strip_prefix('-')).is_some_and(|index| index.parse::<u32>().is_ok())
}

impl Aws {
    pub(super) async fn read(&self, memory: &mut Memory, request: Refresh<'_>) -> Result<Cloud, CloudError> {
        let now = request.now;
        let changed = std::mem::take(&mut lock(&self.ledger).changed);
        let listing = match memory.listing.take().filter(|listing| !changed && now < listing.until) {
            Some(listing) => listing,
            None => self.list(now).await.map_err(|failure| CloudError::Failed(failure.to_string()))?,
        };
        let Listing { groups: listed, asked_at, until } = memory.listing.insert(listing);
        // Only an empty group cannot do without its template.
        let mut by_urgency: Vec<_> = listed.values().collect();
        by_urgency.sort_by_key(|group| group.desired_capacity > 0);
        let short = listed.values().filter(|group| group.unmet() > 0).map(|group| group.name.clone()).collect();
        let launches = |name: String| async move { self.client.launches(&name).await.map_err(|it| it.to_string()) };
        futures::join!(
            memory.catalog.fill(&self.client, &by_urgency, self.settings.sizes_from_names, now),
            memory.launches.fill(short, (now, LAUNCHES_LAST), launches),
        );

        let mut ledger = lock(&self.ledger);
        listed.values_mut().for_each(|group| ledger.correct(group, *asked_at));
        let registered: HashMap<&str, &Name> = request
            .nodes
            .iter()
            .filter_map(|node| Some((instance_id(&node.provider_id)?, &node.provider_id)))
            .collect();
        let mut groups: Vec<_> =
            listed.values().map(|group| self.describe(group, &memory.catalog, &registered, request)).collect();
        let missing = self.settings.groups.iter().filter(|named| !listed.contains_key(&named.name));
        groups.extend(missing.map(|named| unreadable(&*named.name, "there is no such Auto Scaling group")));
        let nodes = Nodes::new(request.nodes);
        self.roster.complete(&mut groups, &nodes, now);

        for group in groups.iter_mut().filter(|group| group.error.is_none()) {
            let Some(asg) = listed.get(group.id.as_str()) else { continue };
            let staying = roster::staying(&group.instances);
            group.target = ledger.target(asg, asg.desired_capacity.saturating_sub(staying));
            let raised_at = ledger.get(&asg.name).map(|account| account.raised_at).unwrap_or_default();
            let error = memory.launches.get(&asg.name).and_then(|launches| unfulfillable(launches.ok()?, raised_at));
            if group.instances.iter().any(|it| it.state == InstanceState::Creating || !nodes.is_alive(&it.id))
                || asg.unmet() > 0
            {
                *until = (now + UNSETTLED_LASTS).min(*until);
            }
            group.instances.extend((staying..group.target).map(|index| placeholder(asg, index, error.clone())));
        }
        Ok(Cloud {
            read_at: now,
            groups,
            gpu_label: GPU_LABEL.into(),
            gpu_types: GPU_TYPES.map(Name::from).into(),
            balancing_ignored_labels: BALANCING_IGNORED_LABELS.map(Name::from).into(),
            ..Cloud::default()
        })
    }

    async fn list(&self, now: Timestamp) -> Result<Listing, Failure> {
        let asked_at = Instant::now();
        let names: Vec<_> = self.settings.groups.iter().map(|group| &*group.name).collect();
        let mut groups = self.client.groups_named(&names).await?;
        let filters = &self.settings.filters;
        if !filters.is_empty() {
            let tagged = self.client.groups_tagged(&self.settings.required_tags()).await?;
            groups.extend(tagged.into_iter().filter(|group| filters.iter().any(|filter| filter.accepts(group))));
        }
        let groups = groups.into_iter().map(|group| (group.name.clone(), group)).collect();
        Ok(Listing { groups, asked_at, until: now + SETTLED_LASTS })
    }

    /// Auto Scaling refuses to leave the group's own bounds, which would be found out only after a drain.
    pub(super) fn bounds(&self, asg: &Asg) -> NodeGroup {
        let asked = self.settings.named(&asg.name).map_or([asg.min_size, asg.max_size], |it| [it.min, it.max]);
        let [min, max] = asked.map(|size| size.max(asg.min_size).min(asg.max_size));
        NodeGroup::new(&*asg.name, min, max)
    }

    /// `registered` gives the provider id of each instance's node, in whichever form its kubelet wrote it.
    fn describe(
        &self,
        asg: &Asg,
        catalog: &Catalog,
        registered: &HashMap<&str, &Name>,
        request: Refresh<'_>,
    ) -> NodeGroup {
        let instances = asg.instances.items.iter().filter_map(|member| {
            let id = registered.get(&*member.instance_id).map_or_else(|| member.provider_id(), |id| (*id).clone());
            Some(Instance { id, state: member.state()?, error: None })
        });
        let template = catalog
            .hardware(asg)
            .and_then(|hardware| Ok(template(asg, hardware, catalog.nodegroup(asg)?, &self.client.region)));
        let error = match &template {
            _ if asg.fault().is_some() => asg.fault().map(str::to_owned),
            Ok(Err(cause)) if asg.desired_capacity == 0 => Some(format!("it cannot grow from zero: {cause}")),
            Ok(_) | Err(NotYet) => None,
        };
        NodeGroup {
            target: asg.desired_capacity,
            instances: instances.collect(),
            template: template.ok().and_then(Result::ok),
            extra_resources: tagged_resources(asg, catalog.nodegroup(asg).ok().flatten()).collect(),
            options: declared::options(asg.tags(), &format!("{TAG_PREFIX}autoscaling-options/"), request.defaults),
            error,
            ..self.bounds(asg)
        }
    }
}

fn placeholder(group: &Asg, index: u32, error: Option<Box<InstanceError>>) -> Instance {
    let zone = group.availability_zones.items.first().map_or("", String::as_str);
    Instance {
        id: format!("aws:///{zone}/{PLACEHOLDER}{}-{index}", group.name).into(),
        state: InstanceState::Creating,
        error,
    }
}

/// A failure in one zone is often followed by a success in the next, so only the latest launch counts.
fn unfulfillable(launches: &[Activity], raised_at: Timestamp) -> Option<Box<InstanceError>> {
    let latest = launches.first().filter(|latest| latest.has_failed() && latest.start_time >= raised_at)?;
    let (code, message) = ("placeholder-cannot-be-fulfilled".into(), latest.status_message.as_str().into());
    Some(Box::new(InstanceError { out_of_resources: true, code, message }))
}
