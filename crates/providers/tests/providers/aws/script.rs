//! Auto Scaling, EC2 and EKS as scripted HTTP replies, for what moto cannot stage.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use aws_config::retry::RetryConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use axum::http::StatusCode;
use core_types::{Node, Resources, Timestamp};
use providers::aws::{Aws, SdkConfig, Settings};

pub(crate) const ZONE: &str = "eu-west-1a";

#[derive(Clone)]
pub(crate) struct Instance {
    pub(crate) id: String,
    pub(crate) state: &'static str,
    pub(crate) protected: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Group {
    pub(crate) min: usize,
    pub(crate) max: usize,
    pub(crate) desired: usize,
    pub(crate) instances: Vec<Instance>,
    pub(crate) tags: Vec<(String, String)>,
    /// The XML that says what it launches.
    pub(crate) launches: String,
    /// The status of each launch, oldest first.
    pub(crate) activities: Vec<(&'static str, Timestamp)>,
    /// How many instances its description leaves out.
    pub(crate) hidden: usize,
    pub(crate) unlisted: bool,
    weight: usize,
    made: usize,
}

impl Group {
    pub(crate) fn new(name: &str, running: usize) -> Self {
        let launches = format!("<LaunchTemplate><LaunchTemplateId>lt-{name}</LaunchTemplateId></LaunchTemplate>");
        let mut group =
            Self { max: 20, desired: running, weight: 1, launches, ..Self::default() }.tagged(&[("ours", "")]);
        group.launch(name, running);
        group
    }

    pub(crate) fn tagged(mut self, tags: &[(&str, &str)]) -> Self {
        self.tags.extend(tags.iter().map(|(key, value)| (key.to_string(), value.to_string())));
        self
    }

    pub(crate) fn launch(&mut self, name: &str, count: usize) {
        let ids = (self.made..self.made + count).map(|serial| format!("i-{name}{serial}"));
        self.instances.extend(ids.map(|id| Instance { id, state: "InService", protected: false }));
        self.made += count;
    }

    /// Has it launch these types, of which each instance counts for so many units of capacity.
    pub(crate) fn weighted(self, weights: &[usize]) -> Self {
        let each =
            |weight| format!("<InstanceType>c5.large</InstanceType><WeightedCapacity>{weight}</WeightedCapacity>");
        let overrides = format!("<Overrides>{}</Overrides>", members(weights.iter().map(each)));
        let launches =
            format!("<MixedInstancesPolicy><LaunchTemplate>{overrides}</LaunchTemplate></MixedInstancesPolicy>");
        Self { launches, weight: weights[0], desired: self.desired * weights[0], ..self }
    }

    /// How many instances meet the desired capacity.
    fn wanted(&self) -> usize {
        self.desired.div_ceil(self.weight)
    }

    fn staying(&self) -> usize {
        self.instances.iter().filter(|instance| instance.state != "Terminating").count()
    }

    pub(crate) fn note(&mut self, status: &'static str) {
        self.activities.push((status, SystemTime::now().into()));
    }

    /// Ends the oldest unprotected instances beyond the desired capacity. The real service takes some seconds.
    fn scale_in(&mut self) -> Vec<String> {
        let surplus = self.staying().saturating_sub(self.wanted());
        self.instances
            .extract_if(.., |it| !it.protected && it.state != "Terminating")
            .take(surplus)
            .map(|it| it.id)
            .collect()
    }

    fn xml(&self, name: &str) -> String {
        let instances = self.instances.iter().skip(self.hidden).map(|Instance { id, state, protected }| {
            format!(
                "<InstanceId>{id}</InstanceId><AvailabilityZone>{ZONE}</AvailabilityZone><HealthStatus>Healthy</HealthStatus>\
                 <LifecycleState>{state}</LifecycleState><ProtectedFromScaleIn>{protected}</ProtectedFromScaleIn>"
            )
        });
        let tags = self.tags.iter().map(|(key, value)| format!("<Key>{key}</Key><Value>{value}</Value>"));
        let Self { min, max, desired, launches, .. } = self;
        format!(
            "<AutoScalingGroupName>{name}</AutoScalingGroupName><MinSize>{min}</MinSize><MaxSize>{max}</MaxSize>\
             <DesiredCapacity>{desired}</DesiredCapacity>{launches}<Instances>{}</Instances><Tags>{}</Tags>\
             <AvailabilityZones><member>{ZONE}</member></AvailabilityZones><SuspendedProcesses/>",
            members(instances),
            members(tags),
        )
    }
}

fn members(items: impl Iterator<Item = String>) -> String {
    items.map(|item| format!("<member>{item}</member>")).collect()
}

type Reply = (StatusCode, String);
type Hook = Box<dyn FnOnce(&mut State) + Send>;

#[derive(Default)]
pub(crate) struct State {
    pub(crate) groups: BTreeMap<String, Group>,
    /// What descriptions show in place of the groups as they are.
    pub(crate) stale: Option<BTreeMap<String, Group>>,
    /// The most groups in a page, if fewer than were asked for.
    pub(crate) page: Option<usize>,
    /// By action: the replies to give before the usual ones.
    pub(crate) replies: BTreeMap<&'static str, VecDeque<Reply>>,
    /// By action: what happens just before it is next carried out.
    pub(crate) before: BTreeMap<&'static str, Hook>,
    pub(crate) calls: Vec<String>,
    /// The instances that Auto Scaling chose to end.
    pub(crate) victims: Vec<String>,
}

pub(crate) fn error(status: u16, code: &str) -> Reply {
    let body = format!(
        "<ErrorResponse><Error><Type>Sender</Type><Code>{code}</Code><Message>no</Message></Error></ErrorResponse>"
    );
    (StatusCode::from_u16(status).unwrap(), body)
}

pub(crate) fn ok(body: impl Into<String>) -> Reply {
    (StatusCode::OK, body.into())
}

impl State {
    pub(crate) fn group(&mut self, name: &str) -> &mut Group {
        self.groups.get_mut(name).unwrap()
    }

    pub(crate) fn script(&mut self, action: &'static str, replies: impl IntoIterator<Item = Reply>) {
        self.replies.entry(action).or_default().extend(replies);
    }

    pub(crate) fn count(&self, action: &str) -> usize {
        self.calls.iter().filter(|call| *call == action).count()
    }

    /// Every group reaches its desired capacity.
    pub(crate) fn settle(&mut self) {
        for (name, group) in &mut self.groups {
            self.victims.extend(group.scale_in());
            group.launch(name, group.wanted().saturating_sub(group.staying()));
        }
    }

    pub(crate) fn nodes(&self, group: &str) -> Vec<Node> {
        let node =
            |id| Node { provider_id: format!("aws:///{ZONE}/{id}").into(), ..Node::new(id, Resources::default()) };
        self.groups[group].instances.iter().map(|instance| node(&*instance.id)).collect()
    }

    fn answer(&mut self, form: &BTreeMap<String, String>) -> Reply {
        let action = form.get("Action").map_or("DescribeNodegroup", String::as_str);
        self.calls.push(action.to_owned());
        if let Some(hook) = self.before.remove(action) {
            hook(self);
        }
        if let Some(reply) = self.replies.get_mut(action).and_then(VecDeque::pop_front) {
            return reply;
        }
        let list = |prefix| form.iter().filter(move |(key, _)| key.starts_with(prefix)).map(|(_, value)| value);
        let result = |inner: String| format!("<{action}Result>{inner}</{action}Result>");
        let inner = match action {
            "DescribeAutoScalingGroups" => {
                let (names, asked) =
                    (list("AutoScalingGroupNames.").collect::<Vec<_>>(), form["MaxRecords"].parse().unwrap());
                if asked > 100 || names.len() > asked {
                    return error(400, "ValidationError");
                }
                let groups = self.stale.as_ref().unwrap_or(&self.groups).iter();
                let groups: Vec<_> =
                    groups.filter(|(name, it)| !it.unlisted && (names.is_empty() || names.contains(name))).collect();
                let start = form.get("NextToken").map_or(0, |token| token.trim_start_matches("a+b/=").parse().unwrap());
                let end = groups.len().min(start + self.page.unwrap_or(asked));
                let token =
                    if end < groups.len() { format!("<NextToken>a+b/={end}</NextToken>") } else { String::new() };
                let page = members(groups[start..end].iter().map(|(name, group)| group.xml(name)));
                result(format!("<AutoScalingGroups>{page}</AutoScalingGroups>{token}"))
            }
            "DescribeScalingActivities" => {
                let activities =
                    self.group(&form["AutoScalingGroupName"]).activities.iter().rev().map(|(status, at)| {
                        format!(
                            "<Description>Launching a new EC2 instance</Description><StartTime>{at}</StartTime>\
                         <StatusCode>{status}</StatusCode><StatusMessage>no m5.large left</StatusMessage>"
                        )
                    });
                result(format!("<Activities>{}</Activities>", members(activities)))
            }
            "SetDesiredCapacity" => {
                let group = self.group(&form["AutoScalingGroupName"]);
                group.desired = form["DesiredCapacity"].parse().unwrap();
                let victims = group.scale_in();
                self.victims.extend(victims);
                String::new()
            }
            "TerminateInstanceInAutoScalingGroup" => {
                let is_named = |instance: &Instance| instance.id == form["InstanceId"];
                let group = self.groups.values_mut().find(|group| group.instances.iter().any(is_named)).unwrap();
                let decrement = if form["ShouldDecrementDesiredCapacity"] == "true" { group.weight } else { 0 };
                if group.desired < group.min + decrement {
                    return error(400, "ValidationError");
                }
                group.instances.retain(|instance| !is_named(instance));
                group.desired -= decrement;
                String::new()
            }
            "SetInstanceProtection" => {
                let ids: Vec<_> = list("InstanceIds.").collect();
                if ids.len() > 50 {
                    return error(400, "LimitExceeded");
                }
                let named =
                    self.group(&form["AutoScalingGroupName"]).instances.iter_mut().filter(|it| ids.contains(&&it.id));
                named.for_each(|instance| instance.protected = form["ProtectedFromScaleIn"] == "true");
                String::new()
            }
            "DescribeLaunchTemplateVersions" => "<launchTemplateVersionSet><item><launchTemplateData>\
                 <instanceType>m5.large</instanceType></launchTemplateData></item></launchTemplateVersionSet>"
                .into(),
            "DescribeInstanceTypes" => "<instanceTypeSet><item><vCpuInfo><defaultVCpus>2</defaultVCpus></vCpuInfo>\
                 <memoryInfo><sizeInMiB>8192</sizeInMiB></memoryInfo></item></instanceTypeSet>"
                .into(),
            _ => return error(403, "AccessDenied"),
        };
        ok(format!("<{action}Response>{inner}<requestId>1</requestId></{action}Response>"))
    }
}

pub(crate) struct Script {
    pub(crate) url: String,
    state: Arc<Mutex<State>>,
}

impl Script {
    pub(crate) async fn start(groups: impl IntoIterator<Item = (impl ToString, Group)>) -> Self {
        let groups = groups.into_iter().map(|(name, group)| (name.to_string(), group)).collect();
        let state = Arc::new(Mutex::new(State { groups, ..State::default() }));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, shared) = (format!("http://{}", listener.local_addr().unwrap()), state.clone());
        let routes = axum::Router::new().fallback(async move |body: String| {
            shared.lock().unwrap().answer(&form_urlencoded::parse(body.as_bytes()).into_owned().collect())
        });
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { url, state }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Finds the groups with the tag `ours`, and takes answers to be up to date.
    pub(crate) fn settings() -> Settings {
        Settings {
            filters: vec!["asg:tag=ours".parse().unwrap()],
            consistency_delay: Duration::ZERO,
            ..Settings::default()
        }
    }

    pub(crate) fn provider(&self, settings: Settings) -> Aws {
        let credentials = SharedCredentialsProvider::new(Credentials::new("test", "test", None, None, "test"));
        let access = SdkConfig::builder().region(aws_config::Region::new("eu-west-1")).endpoint_url(&self.url);
        Aws::new(settings, &access.credentials_provider(credentials).retry_config(RetryConfig::standard()).build())
            .unwrap()
    }
}
