//! The AWS provider against moto, on loopback and with made-up credentials.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result};
use async_trait::async_trait;
use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
use core_types::{CloudProvider, GIB, Machine, Name, Node, Resources, Taint, TaintEffect};
use providers::{
    aws::{Aws, SdkConfig, Settings},
    contract::{self, Fixture, Mishap},
};
use serde_json::{Value, json};

use super::{command, grow_and_shrink, nodes, read, registration};
use crate::harness::{
    Cluster, Process, Program, free_port, wait_for,
    world::{NODES, World},
};

const REGION: &str = "us-east-1";
const TAG: &str = "k8s.io/cluster-autoscaler/test";
const POLICY: &str = include_str!("../../docs/providers/aws-policy.json");

struct Moto {
    url: String,
    http: kube::Client,
    _server: Process,
}

/// The text of each element of this name.
fn elements(xml: &str, name: &str) -> Vec<String> {
    xml.split(&format!("<{name}>")).skip(1).filter_map(|rest| Some(rest.split_once('<')?.0.to_owned())).collect()
}

impl Moto {
    async fn start() -> Result<Option<Self>> {
        if !Cluster::installed(&["moto_server"])? {
            return Ok(None);
        }
        let (port, mut server) = (free_port()?, Command::new("moto_server"));
        server
            .env_clear()
            .envs(std::env::vars().filter(|(name, _)| name == "PATH"))
            .env("AWS_EC2_METADATA_DISABLED", "true");
        let server = Process::spawn(server.args(["-H", "127.0.0.1", "-p", &port.to_string()]))?;
        let url = format!("http://127.0.0.1:{port}");
        let moto = Self { http: kube::Client::try_from(kube::Config::new(url.parse()?))?, url, _server: server };
        wait_for("moto", async || Ok(moto.call("autoscaling", "DescribeAutoScalingGroups", "").await.is_ok())).await?;
        Ok(Some(moto))
    }

    async fn post(&self, service: &str, path: &str, content_type: &str, body: String) -> Result<String> {
        // moto tells the service by the credential's scope.
        let scope = format!("AWS4-HMAC-SHA256 Credential=test/20260101/{REGION}/{service}/aws4_request, Signature=0");
        let request = http::Request::post(path).header("authorization", scope).header("content-type", content_type);
        self.http.request_text(request.body(body.clone().into_bytes())?).await.context(body)
    }

    /// `parameters` are separated by white space.
    async fn call(&self, service: &str, action: &str, parameters: &str) -> Result<String> {
        let pairs = parameters.split_whitespace().filter_map(|pair| pair.split_once('=')).chain([("Action", action)]);
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        self.post(service, "/", "application/x-www-form-urlencoded", form).await
    }

    async fn launch_template(&self, name: &str, instance_type: &str, more: &str) -> Result<()> {
        let data = format!("LaunchTemplateData.InstanceType={instance_type} LaunchTemplateData.ImageId=ami-12c6146b");
        self.call("ec2", "CreateLaunchTemplate", &format!("LaunchTemplateName={name} {data} {more}")).await.map(drop)
    }

    async fn group(&self, name: &str, [min, desired, max]: [u32; 3], more: &str) -> Result<()> {
        let parameters = format!(
            "AutoScalingGroupName={name} MinSize={min} DesiredCapacity={desired} MaxSize={max} \
             AvailabilityZones.member.1={REGION}a Tags.member.1.Key={TAG} Tags.member.1.Value=owned {more}"
        );
        self.call("autoscaling", "CreateAutoScalingGroup", &parameters).await.map(drop)
    }

    async fn nodes(&self, group: &str) -> Result<Vec<Node>> {
        let reply = self
            .call("autoscaling", "DescribeAutoScalingGroups", &format!("AutoScalingGroupNames.member.1={group}"))
            .await?;
        let node = |id: String| Node {
            provider_id: format!("aws:///{REGION}a/{id}").into(),
            ..Node::new(id, Resources::default())
        };
        Ok(elements(&reply, "InstanceId").into_iter().map(node).collect())
    }

    /// The access key and secret of a new user.
    async fn user(&self, name: &str, policy: &Value) -> Result<[String; 2]> {
        self.call("iam", "CreateUser", &format!("UserName={name}")).await?;
        self.call("iam", "PutUserPolicy", &format!("UserName={name} PolicyName=p PolicyDocument={policy}")).await?;
        let reply = self.call("iam", "CreateAccessKey", &format!("UserName={name}")).await?;
        Ok(["AccessKeyId", "SecretAccessKey"].map(|name| elements(&reply, name).concat()))
    }

    fn provider(&self, key: &str, secret: &str) -> Result<Aws> {
        let credentials = SharedCredentialsProvider::new(Credentials::new(key, secret, None, None, "test"));
        let access = SdkConfig::builder().region(aws_config::Region::new(REGION)).endpoint_url(&self.url);
        let filters = vec![format!("asg:tag={TAG}=owned").parse()?];
        let settings = Settings { filters, consistency_delay: Duration::ZERO, ..Settings::default() };
        Ok(Aws::new(settings, &access.credentials_provider(credentials).build())?)
    }
}

const FROM_TEMPLATE: &str = "LaunchTemplate.LaunchTemplateName=plain LaunchTemplate.Version=$Latest";

struct Account<'a>(&'a Moto, Aws);

#[async_trait]
impl Fixture for Account<'_> {
    fn provider(&self) -> &dyn CloudProvider {
        &self.1
    }

    fn groups(&self) -> [Name; 2] {
        ["a", "b"].map(Name::from)
    }

    async fn nodes(&self, group: &str) -> Vec<Node> {
        self.0.nodes(group).await.unwrap()
    }

    async fn settle(&self) {}

    async fn set_mishap(&self, group: &str, mishap: Mishap, present: bool) -> bool {
        let value = if present && mishap == Mishap::Unlisted { "other" } else { "owned" };
        let tag = format!("Tags.member.1.ResourceId={group} Tags.member.1.Key={TAG} Tags.member.1.Value={value}");
        self.0.call("autoscaling", "CreateOrUpdateTags", &tag).await.unwrap();
        mishap == Mishap::Unlisted
    }
}

#[tokio::test]
async fn against_moto() -> Result<()> {
    // One server for all three, as it is slow to start.
    let Some(moto) = Moto::start().await? else { return Ok(()) };
    moto.launch_template("plain", "m5.large", "").await?;
    keeps_the_contract(&moto).await?;
    reads_every_kind_of_template(&moto).await?;
    signs_its_calls_and_needs_only_the_documented_actions(&moto).await
}

async fn keeps_the_contract(moto: &Moto) -> Result<()> {
    for name in ["a", "b"] {
        moto.group(name, [contract::MIN, contract::SIZE, contract::MAX], FROM_TEMPLATE).await?;
    }
    let unstaged = contract::verify(&Account(moto, moto.provider("test", "test")?)).await?;
    assert!(!unstaged.contains(&Mishap::Unlisted));
    Ok(())
}

async fn reads_every_kind_of_template(moto: &Moto) -> Result<()> {
    const EMPTY: [u32; 3] = [0, 0, 5];
    moto.launch_template("spot", "g4dn.12xlarge", "LaunchTemplateData.InstanceMarketOptions.MarketType=spot").await?;
    moto.group("spot-gpu", EMPTY, "LaunchTemplate.LaunchTemplateName=spot").await?;
    let configuration = "LaunchConfigurationName=old InstanceType=m6g.xlarge ImageId=ami-12c6146b SpotPrice=0.1";
    moto.call("autoscaling", "CreateLaunchConfiguration", configuration).await?;
    moto.group("configured", EMPTY, "LaunchConfigurationName=old").await?;
    let mixed = "MixedInstancesPolicy.LaunchTemplate.LaunchTemplateSpecification.LaunchTemplateName=plain \
        MixedInstancesPolicy.LaunchTemplate.LaunchTemplateSpecification.Version=1 \
        MixedInstancesPolicy.LaunchTemplate.Overrides.member.1.InstanceType=c5.2xlarge \
        MixedInstancesPolicy.LaunchTemplate.Overrides.member.2.InstanceType=c5a.2xlarge";
    moto.group("mixed", EMPTY, mixed).await?;

    let role = "arn:aws:iam::123456789012:role/eks";
    let eks = async |path, body: Value| moto.post("eks", path, "application/json", body.to_string()).await;
    eks("/clusters", json!({"name": "prod", "roleArn": role, "resourcesVpcConfig": {}})).await?;
    let nodegroup = json!({
        "nodegroupName": "batch", "nodeRole": role, "subnets": ["subnet-1"], "capacityType": "SPOT",
        "labels": {"team": "data"}, "taints": [{"key": "batch", "effect": "NO_SCHEDULE"}],
        "tags": {"k8s.io/cluster-autoscaler/node-template/resources/example.com/disk": "2"},
    });
    eks("/clusters/prod/node-groups", nodegroup).await?;
    let tags = "Tags.member.2.Key=eks:cluster-name Tags.member.2.Value=prod Tags.member.3.Key=eks:nodegroup-name Tags.member.3.Value=batch";
    moto.group("managed", EMPTY, &format!("{FROM_TEMPLATE} {tags}")).await?;

    let groups = read(&moto.provider("test", "test")?, Vec::new()).await?.groups;
    let template = |id: &str| {
        let group = groups.iter().find(|group| group.id == id);
        group.and_then(|group| Some(&group.template.as_ref()?.node)).with_context(|| format!("{id}: {group:?}"))
    };
    for (id, size, arch, spot) in [
        ("a", Resources::new(2000, 8 * GIB), "amd64", false),
        ("spot-gpu", Resources::new(48_000, 192 * GIB).with("nvidia.com/gpu", 4), "amd64", true),
        ("configured", Resources::new(4000, 16 * GIB), "arm64", true),
        ("mixed", Resources::new(8000, 16 * GIB), "amd64", false),
        ("managed", Resources::new(2000, 8 * GIB).with("example.com/disk", 2), "amd64", true),
    ] {
        let node = template(id)?;
        assert_eq!(node.allocatable, size.with_pods(110), "{id}");
        assert!(node.labels.has("kubernetes.io/arch", arch), "{id}");
        assert_eq!(price_expander::is_spot(node), spot, "{id}");
    }
    let managed = template("managed")?;
    assert!(managed.labels.has("team", "data") && managed.labels.has("eks.amazonaws.com/nodegroup", "batch"));
    assert_eq!(managed.taints, [Taint::new("batch", "", TaintEffect::NoSchedule)]);
    Ok(())
}

async fn signs_its_calls_and_needs_only_the_documented_actions(moto: &Moto) -> Result<()> {
    // moto evaluates a policy's actions, but not conditions on tags.
    let mut policy: Value = serde_json::from_str(POLICY)?;
    policy["Statement"][1].as_object_mut().context("no statement")?.remove("Condition");
    let [key, secret] = moto.user("autoscaler", &policy).await?;
    // Cluster Autoscaler does without these.
    for (statement, action) in [(0, "ec2:DescribeInstanceTypes"), (1, "autoscaling:SetInstanceProtection")] {
        policy["Statement"][statement]["Action"].as_array_mut().context("no actions")?.retain(|it| it != action);
    }
    let [lesser_key, lesser_secret] = moto.user("lesser", &policy).await?;
    let nodes = moto.nodes("b").await?;
    moto.post("none", "/moto-api/reset-auth", "text/plain", "0".into()).await?;

    let refusal = read(&moto.provider(&key, "mistyped")?, Vec::new()).await.unwrap_err();
    assert!(refusal.to_string().contains("SignatureDoesNotMatch"), "{refusal}");
    let provider = moto.provider(&key, &secret)?;
    let groups = read(&provider, nodes.clone()).await?.groups;
    assert!(groups.iter().all(|group| group.template.is_some()), "{groups:?}");
    provider.increase("b", 2).await?;
    provider.decrease("b", 0).await?;
    provider.delete("b", &[Machine::Registered(nodes[0].clone().into())], false).await?;
    assert_eq!(read(&provider, nodes.clone()).await?.groups[1].target, contract::SIZE + 1);

    let lesser = moto.provider(&lesser_key, &lesser_secret)?;
    for (group, described) in read(&lesser, nodes.clone()).await?.groups.iter().zip(&groups) {
        assert_eq!(group.template, described.template);
    }
    lesser.increase("b", 1).await?;
    lesser.decrease("b", 0).await?;
    lesser.delete("b", &[Machine::Registered(nodes[1].clone().into())], false).await?;
    assert_eq!(read(&lesser, nodes).await?.groups[1].target, contract::SIZE + 1);
    let denied = lesser.request_durations().with_label_values(&["SetInstanceProtection", "AccessDenied"]);
    assert_eq!(denied.get_sample_count(), 1);
    Ok(())
}

#[tokio::test]
async fn grows_from_zero_and_shrinks_again() -> Result<()> {
    let (Some(world), Some(moto)) = (World::start([]).await?, Moto::start().await?) else { return Ok(()) };
    moto.launch_template("plain", "m5a.large", "").await?;
    moto.group("on-demand", [0, 0, 5], FROM_TEMPLATE).await?;
    moto.launch_template("spot", "m5.large", "LaunchTemplateData.InstanceMarketOptions.MarketType=spot").await?;
    moto.group("workers", [0, 0, 5], "LaunchTemplate.LaunchTemplateName=spot").await?;
    // The group whose nodes register is the cheaper only at its spot price.
    let prices = "{instanceTypes: {m5a.large: 0.086, m5.large: 0.096}, spotInstanceTypes: {m5.large: 0.035}}";
    let mut command = command("aws", &world.limited);
    command.arg("--prices").arg(world.write("prices.yaml", prices)?);
    command.arg(format!("--node-group-auto-discovery=asg:tag={TAG}")).arg("--nodes=0:3:mistyped");
    command.envs([("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test"), ("AWS_REGION", REGION)]);
    command.env("AWS_ENDPOINT_URL", &moto.url);
    let autoscaler = Program::spawn(command)?;

    let register = async || {
        let (running, registered) = (moto.nodes("workers").await?, nodes(&world).await?);
        let lacks = |list: &[Node], node: &Node| list.iter().all(|other| other.name != node.name);
        for node in running.iter().filter(|node| lacks(&registered, node)) {
            world.create(registration(&node.name, &node.provider_id)).await?;
        }
        for node in registered.iter().filter(|node| lacks(&running, node)) {
            world.delete(&format!("{NODES}/{}", node.name)).await?;
        }
        Ok(())
    };
    grow_and_shrink(&world, &autoscaler, register).await?;
    assert!(moto.nodes("on-demand").await?.is_empty());
    assert!(autoscaler.log().contains("0.1050/h"), "{}", autoscaler.log());
    assert!(autoscaler.log().contains("there is no such Auto Scaling group"), "{}", autoscaler.log());
    let calls = "cluster_autoscaler_aws_request_duration_seconds_count";
    assert_eq!(autoscaler.metric(calls, &[r#"endpoint="TerminateInstanceInAutoScalingGroup""#]).await?, 3.0);
    Ok(())
}
