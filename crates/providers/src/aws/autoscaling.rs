//! The calls to Auto Scaling, and its replies as far as they are read.

use std::collections::{BTreeMap, BTreeSet};

use core_types::{InstanceState, Name, Timestamp};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::catalog::Requirements;
use super::client::{Client, Failure, List, Query};
use crate::roster::count;

/// The most groups in a page, and the most names in a request for one.
const PAGE: usize = 100;
const MAX_PAGES: usize = 1000;
const PROTECTIONS_AT_ONCE: usize = 50;

/// An Auto Scaling group. Its name and sizes have no defaults, so that no other reply passes for an empty group.
///
/// Its sizes count instances, whatever weight these have.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Asg {
    #[serde(rename = "AutoScalingGroupName")]
    pub(super) name: String,
    pub(super) min_size: u32,
    pub(super) max_size: u32,
    pub(super) desired_capacity: u32,
    desired_capacity_type: Option<String>,
    #[serde(default)]
    pub(super) availability_zones: List<String>,
    #[serde(default)]
    pub(super) instances: List<Member>,
    #[serde(default)]
    tags: List<Tag>,
    pub(super) launch_configuration_name: Option<String>,
    pub(super) launch_template: Option<TemplateRef>,
    pub(super) mixed_instances_policy: Option<MixedPolicy>,
    /// Present only while the group is being deleted.
    status: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Member {
    pub(super) instance_id: String,
    availability_zone: String,
    pub(super) lifecycle_state: String,
    pub(super) protected_from_scale_in: bool,
    weighted_capacity: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Tag {
    key: String,
    value: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct TemplateRef {
    pub(super) launch_template_id: String,
    pub(super) launch_template_name: String,
    pub(super) version: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct MixedPolicy {
    pub(super) launch_template: MixedTemplate,
    pub(super) instances_distribution: Distribution,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct MixedTemplate {
    pub(super) launch_template_specification: TemplateRef,
    pub(super) overrides: List<Override>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Override {
    pub(super) instance_type: Option<String>,
    pub(super) instance_requirements: Option<Requirements>,
    weighted_capacity: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Distribution {
    pub(super) on_demand_base_capacity: u32,
    pub(super) on_demand_percentage_above_base_capacity: Option<u32>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Activity {
    pub(super) description: String,
    pub(super) start_time: Timestamp,
    status_code: String,
    pub(super) status_message: String,
}

impl Activity {
    pub(super) fn has_failed(&self) -> bool {
        matches!(&*self.status_code, "Failed" | "Cancelled")
    }

    pub(super) fn is_unfinished(&self) -> bool {
        self.status_code != "Successful" && !self.has_failed()
    }
}

impl Member {
    pub(super) fn provider_id(&self) -> Name {
        format!("aws:///{}/{}", self.availability_zone, self.instance_id).into()
    }

    /// Absent for one that has been set aside, and so is not ours to count or remove.
    pub(super) fn state(&self) -> Option<InstanceState> {
        match self.lifecycle_state.split(':').next().unwrap_or_default() {
            "Pending" => Some(InstanceState::Creating),
            "Terminating" | "Terminated" => Some(InstanceState::Deleting),
            "Standby" | "EnteringStandby" | "Detaching" | "Detached" | "Warmed" => None,
            _ => Some(InstanceState::Running),
        }
    }

    pub(super) fn is_staying(&self) -> bool {
        self.state().is_some_and(|state| state != InstanceState::Deleting)
    }
}

impl Asg {
    pub(super) fn tags(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.tags.items.iter().map(|tag| (&*tag.key, &*tag.value))
    }

    pub(super) fn tag(&self, key: &str) -> Option<&str> {
        self.tags().find(|(other, _)| *other == key).map(|(_, value)| value)
    }

    pub(super) fn overrides(&self) -> &[Override] {
        self.mixed_instances_policy.as_ref().map_or(&[], |policy| &policy.launch_template.overrides.items)
    }

    pub(super) fn staying(&self) -> impl Iterator<Item = &Member> {
        self.instances.items.iter().filter(|member| member.is_staying())
    }

    /// The part of the desired capacity that no instance meets.
    pub(super) fn unmet(&self) -> u32 {
        self.desired_capacity.saturating_sub(count(self.staying()))
    }

    /// The units of capacity that each instance counts for. Absent unless all count alike.
    fn weight(&self) -> Option<u32> {
        let mut of_types = self.overrides().iter().map(|it| it.weighted_capacity.as_deref().unwrap_or("1"));
        let first = of_types.next().unwrap_or("1");
        // An instance keeps its weight when its type is taken off the list.
        let mut others = of_types.chain(self.staying().filter_map(|member| member.weighted_capacity.as_deref()));
        let counts_resources = matches!(self.desired_capacity_type.as_deref(), Some("vcpu" | "memory-mib"));
        let is_uniform = !counts_resources && others.all(|weight| weight == first);
        first.parse().ok().filter(|weight| is_uniform && *weight > 0)
    }

    /// Auto Scaling overshoots a capacity that no whole number of instances meets.
    fn sized_in_instances(mut self) -> Self {
        let weight = self.weight().unwrap_or(1);
        self.min_size = self.min_size.div_ceil(weight);
        self.desired_capacity = self.desired_capacity.div_ceil(weight);
        self.max_size = (self.max_size / weight).max(self.desired_capacity);
        if let Some(MixedPolicy { instances_distribution: mix, .. }) = &mut self.mixed_instances_policy {
            mix.on_demand_base_capacity = mix.on_demand_base_capacity.div_ceil(weight);
        }
        self
    }

    /// Why it cannot be managed.
    pub(super) fn fault(&self) -> Option<&'static str> {
        if self.weight().is_none() {
            return Some("its instances may differ in weight, so its capacity is not a number of instances");
        }
        self.status.as_ref().is_some_and(|status| !status.is_empty()).then_some("it is being deleted")
    }
}

/// The instance id within a node's provider id.
pub(super) fn instance_id(provider_id: &str) -> Option<&str> {
    provider_id.strip_prefix("aws://")?.rsplit('/').next()
}

impl Client {
    pub(super) async fn groups_named(&self, names: &[&str]) -> Result<Vec<Asg>, Failure> {
        let mut groups = Vec::new();
        for names in names.chunks(PAGE) {
            let query = Query::new("DescribeAutoScalingGroups").with_each("AutoScalingGroupNames.member", names);
            groups.extend(self.every_page(query).await?);
        }
        groups.retain(|group| names.contains(&&*group.name));
        Ok(groups)
    }

    /// The groups with each of these keys, and with one of its values if it has any.
    pub(super) async fn groups_tagged(&self, tags: &BTreeMap<&str, BTreeSet<&str>>) -> Result<Vec<Asg>, Failure> {
        let mut query = Query::new("DescribeAutoScalingGroups");
        for (index, (key, values)) in (1..).zip(tags) {
            let [name, list] = ["Name", "Values.member"].map(|part| format!("Filters.member.{index}.{part}"));
            query = if values.is_empty() {
                query.with(&name, "tag-key").with_each(&list, [key])
            } else {
                query.with(&name, format!("tag:{key}")).with_each(&list, values)
            };
        }
        // Services that imitate the API do not all filter, and another cluster's group must never be taken for ours.
        let mut groups = self.every_page(query).await?;
        groups.retain(|group| {
            tags.iter().all(|(key, values)| group.tag(key).is_some_and(|it| values.is_empty() || values.contains(it)))
        });
        Ok(groups)
    }

    /// A page may be short, or empty, and still not be the last.
    async fn every_page(&self, query: Query) -> Result<Vec<Asg>, Failure> {
        #[derive(Deserialize)]
        struct Reply {
            #[serde(rename = "DescribeAutoScalingGroupsResult")]
            page: Page,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Page {
            #[serde(default)]
            auto_scaling_groups: List<Asg>,
            next_token: Option<String>,
        }
        let first = query.with("MaxRecords", PAGE);
        let (mut query, mut groups) = (first.clone(), Vec::new());
        for _ in 0..MAX_PAGES {
            let Reply { page } = self.autoscaling(query).await?;
            groups.extend(page.auto_scaling_groups.items.into_iter().map(Asg::sized_in_instances));
            let Some(token) = page.next_token.filter(|token| !token.is_empty()) else { return Ok(groups) };
            query = first.clone().with("NextToken", token);
        }
        Err(Failure::unanswered("DescribeAutoScalingGroups", "the pages never end"))
    }

    /// The group's latest attempts to launch instances, newest first.
    pub(super) async fn launches(&self, group: &str) -> Result<Vec<Activity>, Failure> {
        #[derive(Deserialize)]
        struct Reply {
            #[serde(rename = "DescribeScalingActivitiesResult")]
            page: Page,
        }
        #[derive(Deserialize)]
        struct Page {
            #[serde(rename = "Activities", default)]
            activities: List<Activity>,
        }
        let Reply { page } =
            self.autoscaling(Query::new("DescribeScalingActivities").with("AutoScalingGroupName", group)).await?;
        let mut launches = page.activities.items;
        launches.retain(|it| it.description.starts_with("Launching") && !it.description.contains("into warm pool"));
        launches.sort_by_key(|activity| std::cmp::Reverse(activity.start_time));
        Ok(launches)
    }

    pub(super) async fn set_desired_capacity(&self, group: &Asg, instances: u32) -> Result<(), Failure> {
        let capacity = instances.saturating_mul(group.weight().unwrap_or(1));
        let query = Query::new("SetDesiredCapacity").with("AutoScalingGroupName", &group.name);
        self.command(query.with("DesiredCapacity", capacity).with("HonorCooldown", false)).await
    }

    pub(super) async fn terminate(&self, instance: &str, decrement: bool) -> Result<(), Failure> {
        let query = Query::new("TerminateInstanceInAutoScalingGroup").with("InstanceId", instance);
        self.command(query.with("ShouldDecrementDesiredCapacity", decrement).unrepeatable()).await
    }

    pub(super) async fn set_protection(
        &self,
        group: &str,
        instances: &[String],
        protected: bool,
    ) -> Result<(), Failure> {
        for instances in instances.chunks(PROTECTIONS_AT_ONCE) {
            let query = Query::new("SetInstanceProtection").with("AutoScalingGroupName", group);
            self.command(query.with_each("InstanceIds.member", instances).with("ProtectedFromScaleIn", protected))
                .await?;
        }
        Ok(())
    }

    async fn command(&self, query: Query) -> Result<(), Failure> {
        self.autoscaling::<IgnoredAny>(query).await.map(drop)
    }
}
