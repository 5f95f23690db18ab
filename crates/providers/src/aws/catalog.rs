//! What groups launch: their launch templates, instance types, images and EKS node groups.

use std::collections::BTreeMap;
use std::time::Duration;

use core_types::{MIB, Resources, Timestamp};
use k8s_objects::record;
use serde::Deserialize;

use super::autoscaling::{Asg, TemplateRef};
use super::client::{Client, Failure, List, Query};
use super::type_names;
use crate::cache::Cache;

/// `$Latest` and `$Default` move without any change to the group.
const LAUNCHES_LAST: Duration = Duration::from_mins(20);
const NODEGROUPS_LAST: Duration = Duration::from_mins(6);
const FACTS_LAST: Duration = Duration::from_hours(24 * 30);
pub(super) const NVIDIA_GPU: &str = "nvidia.com/gpu";

/// Attribute-based selection. EC2 and Auto Scaling spell its fields differently.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Requirements {
    #[serde(rename = "VCpuCount", alias = "vCpuCount")]
    cpus: Range,
    #[serde(rename = "MemoryMiB", alias = "memoryMiB")]
    memory: Range,
    #[serde(rename = "AcceleratorCount", alias = "acceleratorCount")]
    accelerators: Range,
    #[serde(rename = "AcceleratorManufacturers", alias = "acceleratorManufacturerSet")]
    manufacturers: List<String>,
    #[serde(rename = "AcceleratorTypes", alias = "acceleratorTypeSet")]
    accelerator_types: List<String>,
}

#[derive(Clone, Default, Deserialize)]
struct Range {
    #[serde(alias = "Min")]
    min: Option<u32>,
}

impl Requirements {
    /// The least that any instance which meets them has.
    fn least(&self) -> Resources {
        let [cpus, memory] = [&self.cpus, &self.memory].map(|range| i64::from(range.min.unwrap_or(0)));
        let has_gpus = self.manufacturers.items.iter().any(|it| it == "nvidia")
            && self.accelerator_types.items.iter().any(|it| it == "gpu");
        let gpus = if has_gpus { self.accelerators.min.unwrap_or(1) } else { 0 };
        Resources::new(cpus * 1000, memory * MIB).with(NVIDIA_GPU, gpus.into())
    }
}

record! {
    /// A version of a launch template, or a launch configuration.
    struct Launch {
        #[serde(alias = "InstanceType")]
        instance_type: String,
        image_id: String,
        instance_requirements: Option<Requirements>,
        instance_market_options: Market,
        #[serde(rename = "SpotPrice")]
        spot_price: String,
    }

    struct Market {
        market_type: String,
    }

    struct InstanceType {
        v_cpu_info: Cpus,
        memory_info: Memory,
        gpu_info: GpuInfo,
        processor_info: Processor,
    }

    struct Cpus {
        default_v_cpus: u32,
    }

    struct Memory {
        #[serde(rename = "sizeInMiB")]
        size: u32,
    }

    struct GpuInfo {
        gpus: List<Gpu>,
    }

    struct Gpu {
        manufacturer: String,
        count: u32,
        logical_gpu_count: u32,
    }

    struct Processor {
        supported_architectures: List<String>,
    }

    /// An EKS managed node group.
    pub(super) struct Nodegroup {
        nodegroup_name: String,
        capacity_type: String,
        ami_type: String,
        version: String,
        disk_size: Option<u32>,
        labels: BTreeMap<String, String>,
        tags: BTreeMap<String, String>,
        taints: Vec<NodegroupTaint>,
    }

    pub(super) struct NodegroupTaint {
        key: String,
        value: String,
        effect: String,
    }
}

/// What a group's next instance is.
#[derive(Default)]
pub(super) struct Hardware<'a> {
    /// Absent where EC2 chooses by attributes.
    pub(super) instance_type: Option<&'a str>,
    pub(super) capacity: Resources,
    pub(super) arch: Option<&'static str>,
    pub(super) spot: bool,
    /// Why the rest is incomplete.
    pub(super) fault: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Source {
    Configuration(String),
    Template(TemplateRef),
}

#[derive(Default)]
pub(super) struct Catalog {
    launches: Cache<Source, Launch>,
    types: Cache<String, InstanceType>,
    /// The architecture of each image.
    images: Cache<String, String>,
    /// By cluster and name.
    nodegroups: Cache<(String, String), Nodegroup>,
}

/// How a group says what to launch.
enum Choice<'a> {
    Type(&'a str),
    Attributes(&'a Requirements),
}

/// An answer that there has been no time to fetch yet.
pub(super) struct NotYet;

fn source(group: &Asg) -> Option<Source> {
    let mixed =
        group.mixed_instances_policy.as_ref().map(|policy| &policy.launch_template.launch_template_specification);
    let configuration = group.launch_configuration_name.clone().filter(|name| !name.is_empty());
    mixed.or(group.launch_template.as_ref()).cloned().map(Source::Template).or(configuration.map(Source::Configuration))
}

/// The source, unless the group's first override says all that is needed.
fn needed_source(group: &Asg) -> Option<Source> {
    source(group).filter(|_| group.overrides().first().is_none_or(|first| first.instance_type.is_none()))
}

fn nodegroup_key(group: &Asg) -> Option<(String, String)> {
    Some((group.tag("eks:cluster-name")?.into(), group.tag("eks:nodegroup-name")?.into()))
}

fn choice<'a>(group: &'a Asg, launch: Option<&'a Launch>) -> Option<Choice<'a>> {
    let first = group.overrides().first();
    (first.and_then(|first| first.instance_type.as_deref()).map(Choice::Type))
        .or_else(|| first?.instance_requirements.as_ref().map(Choice::Attributes))
        .or_else(|| {
            launch.filter(|launch| !launch.instance_type.is_empty()).map(|launch| Choice::Type(&launch.instance_type))
        })
        .or_else(|| launch?.instance_requirements.as_ref().map(Choice::Attributes))
}

fn kubernetes_arch(name: &str) -> Option<&'static str> {
    [("x86_64", "amd64"), ("arm64", "arm64")].into_iter().find(|(ec2, _)| name.starts_with(ec2)).map(|(_, arch)| arch)
}

impl Catalog {
    /// Fetches what these groups need, in their order.
    pub(super) async fn fill(&mut self, client: &Client, groups: &[&Asg], sizes_from_names: bool, now: Timestamp) {
        let sources = groups.iter().filter_map(|group| needed_source(group)).collect();
        let nodegroups = groups.iter().filter_map(|group| nodegroup_key(group)).collect();
        futures::join!(
            self.launches.fill(sources, (now, LAUNCHES_LAST), |source| reported(client.launch(source))),
            self.nodegroups.fill(nodegroups, (now, NODEGROUPS_LAST), |key| reported(client.nodegroup(key))),
        );
        let (mut types, mut images) = (Vec::new(), Vec::new());
        for group in groups {
            let launch = needed_source(group).and_then(|source| self.launches.get(&source)?.ok());
            match choice(group, launch) {
                Some(Choice::Type(name)) if sizes_from_names && type_names::decode(name).is_some() => {}
                Some(Choice::Type(name)) => types.push(name.to_owned()),
                Some(Choice::Attributes(_)) => images.extend(image(launch).cloned()),
                None => {}
            }
        }
        futures::join!(
            self.types.fill(types, (now, FACTS_LAST), |name| reported(client.instance_type(name))),
            self.images.fill(images, (now, FACTS_LAST), |id| reported(client.image_architecture(id))),
        );
    }

    pub(super) fn hardware<'a>(&'a self, group: &'a Asg) -> Result<Hardware<'a>, NotYet> {
        let launch = needed_source(group).map(|source| self.launches.get(&source).ok_or(NotYet)).transpose()?;
        let (launch, fault) = (launch.and_then(Result::ok), launch.and_then(Result::err));
        let spot = match group.mixed_instances_policy.as_ref().map(|policy| &policy.instances_distribution) {
            Some(mix) => {
                mix.on_demand_percentage_above_base_capacity == Some(0)
                    && mix.on_demand_base_capacity <= group.desired_capacity
            }
            None => {
                launch.is_some_and(|it| it.instance_market_options.market_type == "spot" || !it.spot_price.is_empty())
            }
        };
        let mut hardware = Hardware { spot, fault, ..Hardware::default() };
        match choice(group, launch) {
            Some(Choice::Type(name)) => {
                hardware.instance_type = Some(name);
                match (self.types.get(&name.to_owned()), type_names::decode(name)) {
                    (Some(Ok(found)), _) => (hardware.capacity, hardware.arch) = (found.capacity(), found.arch()),
                    (_, Some((capacity, arch))) => (hardware.capacity, hardware.arch) = (capacity, Some(arch)),
                    (Some(Err(fault)), None) => hardware.fault = Some(fault),
                    (None, None) => return Err(NotYet),
                }
            }
            Some(Choice::Attributes(requirements)) => {
                let arch = image(launch).map(|id| self.images.get(id).ok_or(NotYet)).transpose()?;
                (hardware.capacity, hardware.arch) =
                    (requirements.least(), arch.and_then(|arch| kubernetes_arch(arch.ok()?)));
            }
            None => hardware.fault = fault.or(Some("it names no instance type")),
        }
        Ok(hardware)
    }

    /// Absent for a group that EKS does not manage, or will not describe.
    pub(super) fn nodegroup(&self, group: &Asg) -> Result<Option<&Nodegroup>, NotYet> {
        nodegroup_key(group).map_or(Ok(None), |key| self.nodegroups.get(&key).map(Result::ok).ok_or(NotYet))
    }
}

/// An image named through a Systems Manager parameter cannot be described.
fn image(launch: Option<&Launch>) -> Option<&String> {
    launch.map(|launch| &launch.image_id).filter(|id| id.starts_with("ami-"))
}

impl InstanceType {
    fn capacity(&self) -> Resources {
        let nvidia = self.gpu_info.gpus.items.iter().filter(|gpu| gpu.manufacturer.eq_ignore_ascii_case("nvidia"));
        let gpus = nvidia.map(|gpu| i64::from(gpu.count.max(gpu.logical_gpu_count))).sum();
        let (cpus, memory) = (i64::from(self.v_cpu_info.default_v_cpus), i64::from(self.memory_info.size));
        Resources::new(cpus * 1000, memory * MIB).with(NVIDIA_GPU, gpus)
    }

    fn arch(&self) -> Option<&'static str> {
        self.processor_info.supported_architectures.items.iter().find_map(|name| kubernetes_arch(name))
    }
}

async fn reported<T>(call: impl Future<Output = Result<T, Failure>>) -> Result<T, String> {
    call.await
        .inspect_err(|error| tracing::warn!(%error, "a group's template may be incomplete"))
        .map_err(|it| it.to_string())
}

/// The first entry of a reply's only list, whatever that is called.
#[derive(Deserialize)]
struct First<T> {
    #[serde(
        rename = "launchTemplateVersionSet",
        alias = "instanceTypeSet",
        alias = "imagesSet",
        alias = "LaunchConfigurations"
    )]
    #[serde(default = "List::default")]
    list: List<T>,
}

impl<T> First<T> {
    fn or_missing(self, action: &'static str, name: &str) -> Result<T, Failure> {
        self.list.items.into_iter().next().ok_or_else(|| Failure::unanswered(action, format!("{name} does not exist")))
    }
}

impl Client {
    async fn launch(&self, source: Source) -> Result<Launch, Failure> {
        match source {
            Source::Configuration(name) => self.launch_configuration(&name).await,
            Source::Template(template) => self.launch_template(template).await,
        }
    }

    async fn launch_configuration(&self, name: &str) -> Result<Launch, Failure> {
        const ACTION: &str = "DescribeLaunchConfigurations";
        #[derive(Deserialize)]
        struct Reply {
            #[serde(rename = "DescribeLaunchConfigurationsResult")]
            result: First<Launch>,
        }
        let Reply { result } =
            self.autoscaling(Query::new(ACTION).with("LaunchConfigurationNames.member.1", name)).await?;
        result.or_missing(ACTION, name)
    }

    async fn launch_template(&self, template: TemplateRef) -> Result<Launch, Failure> {
        const ACTION: &str = "DescribeLaunchTemplateVersions";
        record! {
            struct Version {
                launch_template_data: Launch,
            }
        }
        let TemplateRef { launch_template_id: id, launch_template_name: name, version } = &template;
        let (key, template) = if id.is_empty() { ("LaunchTemplateName", name) } else { ("LaunchTemplateId", id) };
        let version = if version.is_empty() { "$Default" } else { version };
        let reply: First<Version> =
            self.ec2(Query::new(ACTION).with(key, template).with("LaunchTemplateVersion.1", version)).await?;
        reply.or_missing(ACTION, template).map(|version| version.launch_template_data)
    }

    async fn instance_type(&self, name: String) -> Result<InstanceType, Failure> {
        const ACTION: &str = "DescribeInstanceTypes";
        self.ec2::<First<_>>(Query::new(ACTION).with("InstanceType.1", &name)).await?.or_missing(ACTION, &name)
    }

    async fn image_architecture(&self, id: String) -> Result<String, Failure> {
        const ACTION: &str = "DescribeImages";
        record! {
            struct Image {
                architecture: String,
            }
        }
        let reply: First<Image> = self.ec2(Query::new(ACTION).with("ImageId.1", &id)).await?;
        reply.or_missing(ACTION, &id).map(|image| image.architecture)
    }

    async fn nodegroup(&self, (cluster, name): (String, String)) -> Result<Nodegroup, Failure> {
        #[derive(Deserialize)]
        struct Reply {
            nodegroup: Nodegroup,
        }
        self.describe_nodegroup(&cluster, &name).await.map(|reply: Reply| reply.nodegroup)
    }
}
