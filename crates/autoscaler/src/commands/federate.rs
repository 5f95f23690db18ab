//! `autoscaler federate`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, bail};
use controllers::federation::{Federation, FixedMember};
use core_types::Name;
use federation_hpa::Demand;
use kube_edge::{Client, Connection};

use crate::Autoscaler;
use crate::exit::{self, BadInput};
use crate::flags::{Address, Api, Binder, Election, FlagSet, FlagValue};

pub(super) struct Federate {
    members: Vec<Member>,
    labels: Vec<MemberLabel>,
    namespace: Option<String>,
    api: Api,
    election: Election,
    address: Address,
}

impl Default for Federate {
    fn default() -> Self {
        Self {
            members: Vec::new(),
            labels: Vec::new(),
            namespace: None,
            // When a member falls silent, every federated HPA has a new status to store.
            api: Api::with_limit(200.0, 400),
            election: Election::named("autoscaler-federate"),
            address: Address(":8085".into()),
        }
    }
}

impl FlagSet for Federate {
    fn bind(&mut self, flags: &mut Binder) {
        flags.heading("Members");
        flags.each("member", &mut self.members, "A member cluster; repeat for each");
        flags.each("member-label", &mut self.labels, "A label of a --member, for cluster selectors; repeat for each");
        flags.one(
            "namespace",
            &mut self.namespace,
            "Where members' Secrets and the Lease are, if not this pod's namespace",
        );
        self.api.bind(flags);
        self.election.bind(flags);
        self.address.bind(flags);
    }
}

impl Federate {
    pub(super) fn run(self, autoscaler: Autoscaler) -> anyhow::Result<()> {
        exit::run_daemon(async |stop| {
            let members = self.connect_members().await?;
            let hub = self.api.connect().await?;
            let namespace = self.namespace.unwrap_or_else(|| hub.default_namespace().to_owned());
            let federation = Federation {
                election: self.election.candidate(&hub, &namespace)?,
                server: self.address.listen().await?,
                allocator: autoscaler.federation_allocator.unwrap_or_else(|| Box::new(Demand)),
                limit: self.api.limit,
                hub,
                namespace,
                members,
            };
            Ok(federation.run(stop).await?)
        })
    }

    async fn connect_members(&self) -> anyhow::Result<Vec<FixedMember>> {
        let mut names = BTreeSet::new();
        if let Some(twice) = self.members.iter().find(|member| !names.insert(&member.name)) {
            bail!(BadInput::new(format!("--member={}: the name {} is taken", twice.show(), twice.name)));
        }
        if let Some(stray) = self.labels.iter().find(|label| !names.contains(&label.member)) {
            bail!(BadInput::new(format!("--member-label={}: no --member is named {}", stray.show(), stray.member)));
        }
        let mut members = Vec::new();
        for member in &self.members {
            let connection = Connection::Kubeconfig { path: Some(member.kubeconfig.clone()), context: None };
            let client = Client::connect(connection, self.api.limit).await;
            let labels = self.labels.iter().filter(|label| label.member == member.name);
            members.push(FixedMember {
                name: member.name.clone(),
                labels: labels.map(|label| (&label.key, &label.value)).collect(),
                client: client.context(BadInput::new(format!("--member={}", member.show())))?,
            });
        }
        Ok(members)
    }
}

#[derive(Clone)]
struct Member {
    name: Name,
    kubeconfig: PathBuf,
}

impl FlagValue for Member {
    const PLACEHOLDER: &'static str = "NAME=KUBECONFIG";

    fn parse(text: &str) -> Result<Self, String> {
        let (name, path) = split(text).filter(|(_, path)| !path.is_empty()).ok_or("expected NAME=KUBECONFIG")?;
        Ok(Self { name, kubeconfig: path.into() })
    }

    fn show(&self) -> String {
        format!("{}={}", self.name, self.kubeconfig.display())
    }
}

#[derive(Clone)]
struct MemberLabel {
    member: Name,
    key: Name,
    value: Name,
}

impl FlagValue for MemberLabel {
    const PLACEHOLDER: &'static str = "NAME=KEY=VALUE";

    fn parse(text: &str) -> Result<Self, String> {
        let parts = split(text).and_then(|(member, label)| Some((member, split(label)?)));
        let (member, (key, value)) =
            parts.filter(|(_, (_, value))| !value.contains([',', '='])).ok_or("expected one NAME=KEY=VALUE")?;
        Ok(Self { member, key, value: value.into() })
    }

    fn show(&self) -> String {
        format!("{}={}={}", self.member, self.key, self.value)
    }
}

fn split(text: &str) -> Option<(Name, &str)> {
    let (name, rest) = text.split_once('=')?;
    (!name.trim().is_empty()).then(|| (name.trim().into(), rest.trim()))
}
