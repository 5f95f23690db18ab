use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use core_types::*;
use providers::contract::{self, Fixture, Mishap};
use providers::grpc::test_cloud::{Fault, GPU_LABEL, GROUP_LABEL, Group, ServerTls, TestCloud, WireFormat};
use providers::grpc::{Config, ExternalGrpc, GrpcExpander};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::TempDir;

use crate::read;

fn group(id: &str, running: u32) -> Group {
    let node = Node::new("template", Resources::new(4000, 16 * GIB).with_pods(110));
    Group::new(id, contract::MIN, contract::MAX, node).with_running(running)
}

pub(crate) struct Served {
    pub(crate) cloud: TestCloud,
    pub(crate) provider: ExternalGrpc,
}

impl Served {
    async fn new(groups: impl IntoIterator<Item = Group>) -> Self {
        let cloud = TestCloud::start(groups).await.unwrap();
        Self { provider: ExternalGrpc::new(&cloud.config()).unwrap(), cloud }
    }

    pub(crate) async fn for_contract() -> Self {
        Self::new(["a", "b"].map(|id| group(id, contract::SIZE))).await
    }

    async fn read(&self, minutes: u64) -> Cloud {
        read(&self.provider, self.cloud.nodes(), minutes).await
    }

    fn take_calls(&self) -> Vec<String> {
        std::mem::take(&mut self.cloud.state().calls).iter().map(|(name, count)| format!("{name} {count}")).collect()
    }
}

#[async_trait]
impl Fixture for Served {
    fn provider(&self) -> &dyn CloudProvider {
        &self.provider
    }

    fn groups(&self) -> [Name; 2] {
        ["a", "b"].map(Name::from)
    }

    async fn nodes(&self, group: &str) -> Vec<Node> {
        self.cloud.nodes().into_iter().filter(|node| node.labels.has(GROUP_LABEL, group)).collect()
    }

    async fn settle(&self) {
        self.cloud.boot();
    }

    async fn set_mishap(&self, group: &str, mishap: Mishap, present: bool) -> bool {
        let fault = match mishap {
            Mishap::Broken => Fault::Unreadable,
            Mishap::PartlyListed => Fault::ListsOnly(1),
            Mishap::EmptilyListed => Fault::ListsOnly(0),
            Mishap::Unlisted => Fault::Unlisted,
        };
        self.cloud.edit(group, |group| group.fault = present.then_some(fault));
        true
    }
}

#[tokio::test]
async fn keeps_the_contract() {
    assert_eq!(contract::verify(&Served::for_contract().await).await, Ok(vec![]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn reads_templates_options_and_prices_in_both_wire_formats() {
    let options =
        GroupOptions { unneeded_time: Duration::from_millis(90_500), zero_or_max: true, ..Default::default() };
    for wire_format in [WireFormat::Old, WireFormat::New] {
        let mut own = Group { options: Some(options.clone()), price: Some(0.25), ..group("own", 0) };
        own.template.taints.push(Taint::new("gpu", "yes", TaintEffect::NoSchedule));
        let served = Served::new([own.clone(), group("plain", 1)]).await;
        served.cloud.state().wire_format = wire_format;
        served.cloud.state().core_price = Some(0.5);

        let cloud = served.read(0).await;
        let [read, plain] = &cloud.groups[..] else { panic!("{cloud:?}") };
        assert_eq!(read.template.as_ref().unwrap().node, own.template);
        assert_eq!((&read.options, read.price), (&options, Price::per_hour(0.25)));
        assert_eq!((&plain.options, plain.price, &plain.hold), (&GroupOptions::default(), None, &None));
        assert_eq!(cloud.gpu_label, GPU_LABEL);

        let pricing = served.provider.pod_pricing().unwrap();
        for name in ["web-0", "web-1"] {
            let pod = Pod::pending(name, PodShape::requesting(Resources::new(1500, GIB)));
            assert_eq!(pricing.pod_price(&pod).map(Price::hourly), Ok(0.75));
        }
        assert_eq!(served.cloud.state().calls["PricingPodPrice"], 1);
    }
}

#[tokio::test]
async fn at_rest_a_reading_costs_one_call_a_group() {
    let served = Served::new([group("a", 3), group("b", 3)]).await;
    let mut nodes = served.cloud.nodes();
    nodes.push(Node::new("unmanaged", Resources::default()));
    let first = read(&served.provider, nodes.clone(), 0).await;
    served.take_calls();
    assert_eq!(read(&served.provider, nodes, 0).await, first);
    assert_eq!(served.take_calls(), ["NodeGroupTargetSize 2", "NodeGroups 1", "Refresh 1"]);
}

#[tokio::test]
async fn asks_once_about_nodes_that_no_group_lists() {
    let served = Served::new([Group { fault: Some(Fault::ListsOnly(1)), ..group("a", 2) }]).await;
    let mut nodes = served.cloud.nodes();
    nodes.push(Node::new("unmanaged", Resources::default()));
    for _ in 0..2 {
        assert_eq!(read(&served.provider, nodes.clone(), 0).await.claimed_nodes, [("a-1".into(), "a".into())].into());
    }
    assert_eq!(served.cloud.state().calls["NodeGroupForNode"], 2);
}

#[tokio::test]
async fn reports_machines_that_fail_and_deletes_them_by_id() {
    let served = Served::new([Group { fault: Some(Fault::OutOfStock), ..group("a", 1) }]).await;
    served.read(0).await;
    served.provider.increase("a", 2).await.unwrap();
    let failed = served.read(0).await.groups[0].instances[1].clone();
    let error = InstanceError { out_of_resources: true, code: "STOCKOUT".into(), message: "no capacity".into() };
    assert_eq!((failed.state, failed.error), (InstanceState::Creating, Some(Box::new(error))));
    served.provider.delete("a", &[Machine::Failed(failed.id)], false).await.unwrap();

    // The other boots between the reading and the withdrawal.
    served.cloud.edit("a", |group| group.fault = None);
    served.cloud.boot();
    assert!(matches!(served.provider.decrease("a", 1).await, Err(CloudError::Refused(_))));
    assert_eq!(served.cloud.state().deleted, ["a-1"]);
}

#[tokio::test]
async fn a_group_that_hangs_or_makes_no_sense_holds_up_no_other() {
    let groups = [
        group("fine", 1),
        Group { fault: Some(Fault::Hangs), ..group("hung", 1) },
        Group { max: 0, ..group("odd", 0) },
    ];
    let cloud = TestCloud::start(groups).await.unwrap();
    let provider = ExternalGrpc::new(&Config { grpc_timeout: Some("3s".into()), ..cloud.config() }).unwrap();
    let groups = read(&provider, cloud.nodes(), 0).await.groups;
    assert_eq!((&groups[0].error, groups[0].target), (&None, 1));
    assert!(groups[1].error.as_ref().unwrap().starts_with("NodeGroupTargetSize: "));
    assert_eq!(groups[2].error.as_deref(), Some("its bounds 1:0 make no sense"));
}

#[tokio::test]
async fn a_machine_whose_node_fails_may_leave_the_listing() {
    let served = Served::new([group("a", 2)]).await;
    served.read(0).await;
    served.cloud.edit("a", |group| group.fault = Some(Fault::ListsOnly(1)));
    let mut nodes = served.cloud.nodes();
    nodes[1].conditions.ready = false;
    assert_eq!(read(&served.provider, nodes, 2).await.groups[0].instances.len(), 1);

    served.cloud.edit("a", |group| group.fault = Some(Fault::Unlisted));
    assert!(served.read(3).await.groups[0].error.is_some());
    assert_eq!(served.read(10).await.groups, []);
}

struct Files(TempDir);

impl Files {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        std::fs::write(self.0.path().join(name), text).unwrap();
        self.0.path().join(name)
    }
}

fn authority(name: &str) -> CertificateParams {
    let mut parameters = CertificateParams::new([name.to_owned()]).unwrap();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters
}

#[tokio::test]
async fn mutual_tls_needs_trust_on_both_sides() {
    let [ours, theirs] = ["ours", "theirs"]
        .map(|name| CertifiedIssuer::self_signed(authority(name), KeyPair::generate().unwrap()).unwrap());
    let key = KeyPair::generate().unwrap();
    let signed_by =
        |issuer| CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, issuer).unwrap().pem();
    let tls = ServerTls { cert: &signed_by(&ours), key: &key.serialize_pem(), client_ca: Some(&ours.pem()) };
    let (cloud, files) = (TestCloud::start_with_tls([group("a", 1)], tls).await.unwrap(), Files::new());
    for (signer, trusted, works) in [(&ours, &ours, true), (&theirs, &ours, false), (&ours, &theirs, false)] {
        let text = format!(
            "\u{feff}# saved on Windows\r\naddress: {}\r\ncert: {}\r\nkey: {}\r\ncacert: {}\r\ngrpc_timeout: 1m\r\n",
            cloud.address(),
            files.write("cert", &signed_by(signer)).display(),
            files.write("key", &key.serialize_pem()).display(),
            files.write("ca", &trusted.pem()).display(),
        );
        let provider = ExternalGrpc::new(&Config::from_file(&files.write("config", &text)).unwrap()).unwrap();
        let outcome =
            provider.refresh(Refresh { now: Timestamp::EPOCH, nodes: &[], defaults: &Default::default() }).await;
        assert_eq!(outcome.is_ok(), works, "{outcome:?}");
    }
}

#[tokio::test]
async fn names_what_is_wrong_with_the_settings() {
    let files = Files::new();
    let junk = files.write("junk", "junk").display().to_string();
    for (text, cause) in [
        ("grpc_timeout: 1s".to_owned(), r#"the address "" is not host:port"#),
        ("address: localhost".into(), r#"the address "localhost" is not host:port"#),
        ("{address: 'localhost:1', grpc_timeout: soon}".into(), r#"grpc_timeout: "soon" is not a duration"#),
        ("{address: 'localhost:1', grpc_timeout: 0s}".into(), "grpc_timeout must be above 0"),
        ("{address: 'localhost:1', cert: a}".into(), "cert needs both key and cacert"),
        (format!("{{address: 'localhost:1', cert: {junk}, key: {junk}, cacert: {junk}}}"), "holds no PEM certificate"),
        ("address: [".into(), "line 1"),
    ] {
        let error =
            Config::from_file(&files.write("config", &text)).and_then(|config| ExternalGrpc::new(&config)).err();
        assert!(error.as_ref().is_some_and(|error| error.to_string().contains(cause)), "{text}: {error:?}");
    }
}

/// Offers two groups to an expander whose server presents the very certificate that is trusted.
async fn choose(certificate: CertificateParams, prepare: impl FnOnce(&TestCloud)) -> (TestCloud, Vec<Name>, usize) {
    let (key, files) = (KeyPair::generate().unwrap(), Files::new());
    let cert = certificate.self_signed(&key).unwrap().pem();
    let tls = ServerTls { cert: &cert, key: &key.serialize_pem(), client_ca: None };
    let cloud = TestCloud::start_with_tls([], tls).await.unwrap();
    prepare(&cloud);
    let mut expander = GrpcExpander::new(&cloud.address().to_string(), &files.write("cert", &cert)).unwrap();
    let pods = ["p", "q"].map(|name| Arc::new(Pod::pending(name, PodShape::requesting(Resources::new(250, GIB)))));
    let options = ["a", "b"].map(|id| ExpansionOption {
        group: id.into(),
        template: Arc::new(group(id, 0).template.into()),
        node_price: None,
        node_count: 2,
        pods: PodGroup::gather(pods.clone()),
    });
    let mut context = ExpanderContext::default();
    let kept = expander.best_options(options.into(), &mut context);
    (cloud, kept.into_iter().map(|option| option.group).collect(), context.warnings.len())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_expander_keeps_what_the_server_chooses() {
    let cases: [(_, &[&str], &[&str], _); 4] = [
        (WireFormat::Old, &["b"], &["b"], 0),
        (WireFormat::New, &["b", "unknown"], &["b"], 0),
        (WireFormat::New, &[], &[], 0),
        (WireFormat::New, &["unknown"], &["a", "b"], 1),
    ];
    for (wire_format, answer, expected, expected_warnings) in cases {
        let (cloud, kept, warnings) = choose(authority("127.0.0.1"), |cloud| {
            cloud.state().wire_format = wire_format;
            cloud.state().best_groups = answer.iter().copied().map(Name::from).collect();
        })
        .await;
        assert_eq!(kept, expected);
        assert_eq!(warnings, expected_warnings);
        let offer = &cloud.state().offers[1];
        assert_eq!((&offer.template, offer.node_count), (&group("b", 0).template, 2));
        assert_eq!(offer.pods.iter().map(|pod| pod.shape.requests.cpu).collect::<Vec<_>>(), [250, 250]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_expander_is_skipped_if_its_certificate_is_expired_or_for_another_host() {
    let mut expired = authority("127.0.0.1");
    expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
    for certificate in [expired, authority("elsewhere.invalid")] {
        let (cloud, kept, warnings) = choose(certificate, |_| {}).await;
        assert_eq!((kept.len(), warnings, cloud.state().offers.len()), (2, 1, 0));
    }
}
