use std::time::Duration;

use core_types::*;
use providers::aws::{NamedGroup, ServiceOverrides, Settings, TagFilter};

use super::Account;
use super::script::{Group, Script, ZONE, error, ok};

const DESCRIBE: &str = "DescribeAutoScalingGroups";

fn launching(xml: &str) -> Group {
    let mut group = Group::new("a", 0);
    group.launches = xml.into();
    group
}

fn mixed(overrides: &str, distribution: &str) -> Group {
    launching(&format!(
        "<MixedInstancesPolicy><LaunchTemplate><LaunchTemplateSpecification><LaunchTemplateId>lt-1</LaunchTemplateId>\
         </LaunchTemplateSpecification><Overrides><member>{overrides}</member></Overrides></LaunchTemplate>\
         <InstancesDistribution>{distribution}</InstancesDistribution></MixedInstancesPolicy>"
    ))
}

fn template(group: &NodeGroup) -> &Node {
    &group.template.as_ref().unwrap_or_else(|| panic!("{group:?}")).node
}

#[tokio::test]
async fn follows_short_pages_and_asks_for_names_a_hundred_at_a_time() {
    let names: Vec<_> = (0..130).map(|index| format!("g:{index}")).collect();
    let named = names.iter().chain([&"typo".to_owned()]).map(|name| format!("1:7:{name}").parse().unwrap()).collect();
    let settings = Settings { groups: named, filters: Vec::new(), ..Script::settings() };
    let account = Account::new(names.iter().map(|name| (name, Group::new("x", 0))), settings).await;
    account.script.state().page = Some(60);
    let groups = account.read(0).await;
    assert_eq!(groups.iter().filter(|group| group.error.is_none() && (group.min, group.max) == (1, 7)).count(), 130);
    assert_eq!((&*groups[130].id, groups[130].error.as_deref()), ("typo", Some("there is no such Auto Scaling group")));
    assert_eq!(account.script.state().count(DESCRIBE), 3);
}

#[tokio::test]
async fn at_rest_it_lists_once_a_minute_and_calls_nothing_else() {
    let account = Account::with(Group::new("a", 2)).await;
    account.script.state().calls.clear();
    for minutes in [0, 0, 1, 1] {
        account.read(minutes).await;
    }
    assert_eq!(account.script.state().calls, [DESCRIBE]);
}

#[tokio::test]
async fn repeated_discovery_flags_need_every_key_and_the_values_of_one_flag() {
    let tags = [("a", "blue", "prod"), ("b", "green", "dev"), ("c", "blue", "dev"), ("d", "red", "prod")];
    let groups = tags.map(|(name, team, env)| (name, Group::new(name, 0).tagged(&[("team", team), ("env", env)])));
    let cases: [(&[&str], &[&str]); 5] = [
        (&["team=blue", "env=prod"], &["a"]),
        (&["ours", "absent"], &[]),
        (&["ours", "team=blue", "team=green"], &["a", "b", "c"]),
        (&["team=blue,env=prod", "team=green,env=dev"], &["a", "b"]),
        (&["team", "team=red"], &["d"]),
    ];
    for (flags, expected) in cases {
        let filters = flags.iter().map(|tags| format!("asg:tag={tags}").parse().unwrap()).collect();
        let account = Account::new(groups.clone(), Settings { filters, ..Script::settings() }).await;
        assert_eq!(account.read(0).await.iter().map(|group| &*group.id).collect::<Vec<_>>(), expected, "{flags:?}");
        assert_eq!(account.script.state().count(DESCRIBE), 1);
    }
}

#[tokio::test]
async fn the_bounds_of_a_flag_stay_within_the_groups_own() {
    let mut group = Group::new("a", 2);
    group.min = 2;
    let settings = Settings { groups: vec!["0:99:a".parse().unwrap()], ..Script::settings() };
    let group = Account::new([("a", group)], settings).await.read(0).await.remove(0);
    assert_eq!((group.min, group.max), (2, 20));
}

#[tokio::test]
async fn a_common_type_needs_no_call_to_ec2() {
    let cases = [
        ("t3a.medium", Some((2, 4, 0, "amd64"))),
        ("c7gn.medium", Some((1, 2, 0, "arm64"))),
        ("m7i-flex.2xlarge", Some((8, 32, 0, "amd64"))),
        ("r6g.12xlarge", Some((48, 384, 0, "arm64"))),
        ("g5.24xlarge", Some((96, 384, 4, "amd64"))),
        ("c4.8xlarge", None),
        ("m5.metal", None),
        ("inf2.xlarge", None),
        ("m5é.9999999999xlarge", None),
    ];
    for ((name, expected), sizes_from_names) in cases.into_iter().flat_map(|case| [(case, false), (case, true)]) {
        let group = mixed(&format!("<InstanceType>{name}</InstanceType>"), "");
        let account = Account::new([("a", group)], Settings { sizes_from_names, ..Script::settings() }).await;
        account.script.state().script("DescribeInstanceTypes", [error(403, "UnauthorizedOperation")]);
        let group = account.read(0).await.remove(0);
        let found = group.template.as_ref().map(|template| {
            let Node { capacity, labels, .. } = &template.node;
            let arch = labels.get("kubernetes.io/arch").unwrap().as_str();
            (capacity.cpu / 1000, capacity.memory / GIB, capacity.get("nvidia.com/gpu"), arch)
        });
        assert_eq!((found, group.error.is_some()), (expected, expected.is_none()), "{name}");
        let asked = account.script.state().count("DescribeInstanceTypes") > 0;
        assert_eq!(asked, !sizes_from_names || expected.is_none(), "{name}");
    }
}

#[tokio::test]
async fn a_service_that_never_answers_leaves_the_group_able_to_grow() {
    let (silent, file) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::NamedTempFile::new().unwrap());
    let url = format!("http://{}", silent.local_addr().unwrap());
    std::fs::write(&file, format!("[ServiceOverride]\nService=eks\nRegion=eu-west-1\nSigningRegion=x\nURL={url}"))
        .unwrap();
    let settings = Settings { overrides: ServiceOverrides::from_file(file.path()).unwrap(), ..Script::settings() };
    let group = Group::new("a", 0).tagged(&[("eks:cluster-name", "prod"), ("eks:nodegroup-name", "a")]);
    assert_eq!(template(&Account::new([("a", group)], settings).await.read(0).await[0]).allocatable.cpu, 2000);
}

#[tokio::test]
async fn a_lookup_that_keeps_failing_is_made_ever_less_often() {
    let group = Group::new("a", 1).tagged(&[("eks:cluster-name", "prod"), ("eks:nodegroup-name", "a")]);
    let account = Account::with(group).await;
    for minutes in 1..=12 {
        account.read(minutes).await;
    }
    // At 0, 1, 2, 4 and 8 minutes.
    assert_eq!(account.script.state().count("DescribeNodegroup"), 5);
}

#[tokio::test]
async fn retries_when_throttled_and_takes_no_other_reply_for_an_empty_account() {
    let account = Account::with(Group::new("a", 1)).await;
    account.script.state().script(DESCRIBE, [error(400, "Throttling"), error(503, "ServiceUnavailable")]);
    assert_eq!(account.read(2).await[0].instances.len(), 1);

    for (reply, cause) in
        [(error(403, "AccessDenied"), "AccessDenied: no"), (ok("<html/>"), "missing field"), (ok(""), "")]
    {
        account.script.state().script(DESCRIBE, [reply]);
        let request = Refresh { now: Timestamp::MAX, nodes: &[], defaults: &GroupOptions::default() };
        let error = account.provider.refresh(request).await.unwrap_err().to_string();
        assert!(error.starts_with(DESCRIBE) && error.contains(cause), "{error}");
    }
    let denied =
        account.provider.request_durations().with_label_values(&["DescribeAutoScalingGroupsPages", "AccessDenied"]);
    assert_eq!(denied.get_sample_count(), 1);
}

#[tokio::test]
async fn tags_shape_the_template_and_the_options() {
    let tags = [
        ("label/team", "blue"),
        ("taint/dedicated", "batch:NoSchedule"),
        ("taint/bare", ":NoExecute"),
        ("taint/ignored", "batch"),
        ("resources/ephemeral-storage", "100Gi"),
        ("resources/memory", "7Gi"),
        ("autoscaling-options/scaledownunneededtime", "90s"),
        ("autoscaling-options/scaledownutilizationthreshold", "lots"),
    ];
    let mut group = Group::new("a", 0);
    group
        .tags
        .extend(tags.map(|(key, value)| (format!("k8s.io/cluster-autoscaler/node-template/{key}"), value.into())));
    let group = &Account::with(group).await.read(0).await[0];
    let node = template(group);
    assert_eq!(node.allocatable, Resources::new(2000, 7 * GIB).with_pods(110).with("ephemeral-storage", 100 * GIB));
    let taints =
        [Taint::new("dedicated", "batch", TaintEffect::NoSchedule), Taint::new("bare", "", TaintEffect::NoExecute)];
    assert_eq!(node.taints, taints);
    assert!(node.labels.has("team", "blue") && node.labels.has(well_known::ZONE_LABEL, ZONE));
    assert_eq!(group.extra_resources, Resources::new(0, 7 * GIB).with("ephemeral-storage", 100 * GIB));
    assert_eq!(group.template.as_ref().unwrap().free().cpu, 1900);
    assert_eq!(group.options, GroupOptions { unneeded_time: Duration::from_secs(90), ..GroupOptions::default() });
}

#[tokio::test]
async fn a_mixed_group_is_spot_once_its_on_demand_base_is_met() {
    for (base, percentage, spot) in [(0, 0, true), (1, 0, false), (0, 50, false)] {
        let distribution = format!(
            "<OnDemandBaseCapacity>{base}</OnDemandBaseCapacity>\
             <OnDemandPercentageAboveBaseCapacity>{percentage}</OnDemandPercentageAboveBaseCapacity>"
        );
        let groups = Account::with(mixed("<InstanceType>c5.large</InstanceType>", &distribution)).await.read(0).await;
        assert!(template(&groups[0]).labels.has(well_known::INSTANCE_TYPE_LABEL, "c5.large"));
        assert_eq!(template(&groups[0]).labels.contains("autoscaler.internal/spot"), spot);
    }
}

#[tokio::test]
async fn attribute_based_selection_promises_only_the_minimums() {
    let requirements = "<InstanceRequirements><VCpuCount><Min>4</Min><Max>16</Max></VCpuCount><MemoryMiB><Min>8192</Min></MemoryMiB>\
        <AcceleratorTypes><member>gpu</member></AcceleratorTypes><AcceleratorCount><Min>2</Min></AcceleratorCount>\
        <AcceleratorManufacturers><member>nvidia</member></AcceleratorManufacturers></InstanceRequirements>";
    let account = Account::new([("a", mixed(requirements, ""))], Script::settings()).await;
    let launch = "<R><launchTemplateVersionSet><item><launchTemplateData><imageId>ami-1</imageId></launchTemplateData>\
        </item></launchTemplateVersionSet></R>";
    let image = "<R><imagesSet><item><architecture>arm64</architecture></item></imagesSet></R>";
    account.script.state().script("DescribeLaunchTemplateVersions", [ok(launch)]);
    account.script.state().script("DescribeImages", [ok(image)]);
    let groups = account.read(0).await;
    assert_eq!(
        template(&groups[0]).allocatable,
        Resources::new(4000, 8 * GIB).with_pods(110).with("nvidia.com/gpu", 2)
    );
    assert!(template(&groups[0]).labels.has("kubernetes.io/arch", "arm64"));
}

#[tokio::test]
async fn a_misconfigured_group_says_why_and_a_failed_lookup_keeps_the_last_template() {
    let weighted = Group::new("b", 0).weighted(&[4, 8]);
    let account =
        Account::new([("a", Group::new("a", 0)), ("b", weighted), ("c", launching(""))], Script::settings()).await;
    let denied = || {
        let body = "<Response><Errors><Error><Code>UnauthorizedOperation</Code><Message>no</Message></Error></Errors></Response>";
        [(axum::http::StatusCode::FORBIDDEN, body.to_owned())]
    };
    account.script.state().script("DescribeLaunchTemplateVersions", denied());
    let errors: Vec<_> = account.read(0).await.into_iter().filter_map(|group| group.error).collect();
    let expected = [
        "it cannot grow from zero: DescribeLaunchTemplateVersions: UnauthorizedOperation: no",
        "its instances may differ in weight, so its capacity is not a number of instances",
        "it cannot grow from zero: it names no instance type",
    ];
    assert_eq!(errors, expected);

    let recovered = account.read(1).await.remove(0);
    account.script.state().script("DescribeLaunchTemplateVersions", denied());
    assert_eq!(account.read(60).await[0], recovered);
    assert_eq!(template(&recovered).allocatable.cpu, 2000);
}

#[tokio::test]
async fn lifecycle_states_decide_what_counts() {
    let mut group = Group::new("a", 4);
    for (instance, state) in
        group.instances.iter_mut().zip(["Pending:Wait", "InService", "Terminating:Wait", "Standby"])
    {
        instance.state = state;
    }
    group.desired = 2;
    let account = Account::new([("a", group)], Script::settings()).await;
    let node = Node { provider_id: "aws://eu-west-1a/i-a1".into(), ..Node::new("n", Resources::default()) };
    let instances = crate::read(&account.provider, vec![node], 0).await.groups.remove(0).instances;
    let expected = [
        ("aws:///eu-west-1a/i-a0", InstanceState::Creating),
        ("aws://eu-west-1a/i-a1", InstanceState::Running),
        ("aws:///eu-west-1a/i-a2", InstanceState::Deleting),
    ];
    assert_eq!(instances.iter().map(|it| (&*it.id, it.state)).collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn a_service_override_redirects_only_its_service_and_region() {
    let (usual, other) =
        (Script::start([("a", Group::new("a", 0))]).await, Script::start([("a", Group::new("a", 0))]).await);
    let section = |service, region| {
        let url = &other.url;
        format!(
            "[ServiceOverride \"{service}\"]\r\nService = {service} ; note\r\nregion={region}\r\nURL = \"{url}\"\r\nSigningRegion = x\r\n"
        )
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        format!("[Global]\nZone = z\n{}{}", section("ec2", "eu-west-1"), section("autoscaling", "us-east-1")),
    )
    .unwrap();
    let overrides = ServiceOverrides::from_file(file.path()).unwrap();
    crate::read(&usual.provider(Settings { overrides, ..Script::settings() }), Vec::new(), 0).await;
    assert_eq!(usual.state().calls, [DESCRIBE]);
    assert_eq!(other.state().calls, ["DescribeLaunchTemplateVersions", "DescribeInstanceTypes"]);

    std::fs::write(&file, "[ServiceOverride \"1\"]\nService = ec2").unwrap();
    assert_eq!(
        ServiceOverrides::from_file(file.path()).unwrap_err().to_string(),
        "[ServiceOverride \"1\"] has no Region"
    );
}

#[test]
fn refuses_malformed_flags() {
    for text in ["", "1:2", "1:2:", "2:1:a", "-1:2:a", "a:b:c"] {
        assert!(text.parse::<NamedGroup>().is_err(), "{text}");
    }
    for text in ["asg:tag=", "asg:tag=a,,b", "asg:name=a", "mig:tag=a"] {
        assert!(text.parse::<TagFilter>().is_err(), "{text}");
    }
}
