//! `autoscaler vpa`, and its three parts singly.

mod recommender;
mod updater;
mod webhook;

use std::fmt::Display;
use std::sync::Arc;

use anyhow::ensure;
use clap::{Args, Subcommand};
use controllers::vertical::{Daemon, Error, Scope, StatusLease};
use vpa_priority::DefaultPriorityProcessor;

use self::recommender::RecommenderFlags;
use self::updater::UpdaterFlags;
use self::webhook::WebhookFlags;
use crate::Autoscaler;
use crate::exit::{self, BadInput};
use crate::flags::{Address, Api, Binder, Election, FlagSet, FlagValue, Flags};

const RECOMMENDER_LEASE: &str = "vpa-recommender-lease";
const UPDATER_LEASE: &str = "vpa-updater";

#[derive(Args)]
pub(super) struct Vpa {
    #[command(subcommand)]
    part: Option<Part>,
    #[command(flatten)]
    all: Flags<Parts<true, true, true>>,
}

#[derive(Subcommand)]
enum Part {
    /// Only write recommendations
    Recommender(Flags<Parts<true, false, false>>),
    /// Only evict and resize running pods
    Updater(Flags<Parts<false, true, false>>),
    /// Only size new pods, and check VPAs
    AdmissionController(Flags<Parts<false, false, true>>),
}

impl Vpa {
    pub(super) fn run(self, autoscaler: Autoscaler) -> anyhow::Result<()> {
        let chosen = match self.part {
            None => self.all.0.0,
            Some(Part::Recommender(flags)) => flags.0.0,
            Some(Part::Updater(flags)) => flags.0.0,
            Some(Part::AdmissionController(flags)) => flags.0.0,
        };
        chosen.run(autoscaler)
    }
}

/// The flags of these parts, and no others.
struct Parts<const RECOMMENDER: bool, const UPDATER: bool, const WEBHOOK: bool>(Box<Chosen>);

impl<const R: bool, const U: bool, const W: bool> Default for Parts<R, U, W> {
    fn default() -> Self {
        let (port, lease) = match (R, U) {
            (true, true) => (8942, ""),
            (true, false) => (8942, RECOMMENDER_LEASE),
            (false, true) => (8943, UPDATER_LEASE),
            (false, false) => (8944, ""),
        };
        let mut election = Election::named(lease);
        election.enabled = false;
        Self(Box::new(Chosen {
            recommender: R.then(RecommenderFlags::default),
            updater: U.then(UpdaterFlags::default),
            webhook: W.then(WebhookFlags::default),
            scope: Scope::default(),
            gates: Vec::new(),
            dry_run: false,
            api: Api::with_limit(50.0, 100),
            election,
            election_namespace: "kube-system".into(),
            address: Address(format!(":{port}")),
        }))
    }
}

impl<const R: bool, const U: bool, const W: bool> FlagSet for Parts<R, U, W> {
    fn bind(&mut self, flags: &mut Binder) {
        self.0.bind(flags);
    }
}

struct Chosen {
    recommender: Option<RecommenderFlags>,
    updater: Option<UpdaterFlags>,
    webhook: Option<WebhookFlags>,
    scope: Scope,
    gates: Vec<Gate>,
    dry_run: bool,
    api: Api,
    election: Election,
    election_namespace: String,
    address: Address,
}

impl Chosen {
    fn bind(&mut self, flags: &mut Binder) {
        let has_loop = self.recommender.is_some() || self.updater.is_some();
        flags.heading("Scope");
        flags.one("vpa-object-namespace", &mut self.scope.namespace, "Work in this namespace only");
        flags.list("ignored-vpa-object-namespaces", &mut self.scope.ignored, "Leave these namespaces alone");
        flags.list(
            "feature-gates",
            &mut self.gates,
            "Only InPlace=false has an effect: it refuses new VPAs in that mode",
        );
        if has_loop {
            flags.one("dry-run", &mut self.dry_run, "Write nothing, and log what would differ");
        }
        flags.no_effect::<bool>("profiling");
        self.recommender.iter_mut().for_each(|part| part.bind(flags));
        self.updater.iter_mut().for_each(|part| part.bind(flags));
        self.webhook.iter_mut().for_each(|part| part.bind(flags));
        self.api.bind(flags);
        if has_loop {
            self.election.bind(flags);
            flags.one("leader-elect-resource-namespace", &mut self.election_namespace, "Namespace of the Lease");
        }
        self.address.bind(flags);
    }

    fn run(self, autoscaler: Autoscaler) -> anyhow::Result<()> {
        let both = !self.scope.namespace.is_empty() && !self.scope.ignored.is_empty();
        require(!both, "vpa-object-namespace", "cannot be combined with --ignored-vpa-object-namespaces")?;
        let own_namespace = std::env::var("NAMESPACE").ok().filter(|namespace| !namespace.is_empty());
        let lease = |mut lease: StatusLease| {
            if lease.namespace.is_empty() {
                lease.namespace = own_namespace.clone().unwrap_or_else(|| StatusLease::default().namespace);
            }
            lease
        };
        let recommender = self.recommender.map(RecommenderFlags::into_config).transpose()?;
        let mut updater = self.updater.map(UpdaterFlags::into_config).transpose()?;
        let in_place = self.gates.iter().rfind(|gate| gate.name == "InPlace").is_none_or(|gate| gate.on);
        let mut webhook = self.webhook.map(|flags| flags.into_config(in_place)).transpose()?;
        if let Some(webhook) = &mut webhook {
            webhook.lease = lease(webhook.lease.clone());
        }
        if let Some(updater) = &mut updater {
            updater.lease = lease(webhook.as_ref().map_or(&updater.lease, |webhook| &webhook.lease).clone());
        }

        exit::run_daemon(async |stop| {
            let client = self.api.connect().await?;
            if let Some(webhook) = &mut webhook {
                webhook.registration.namespace = own_namespace.unwrap_or_else(|| client.default_namespace().into());
            }
            // Each part has upstream's Lease even in a shared process, so that it never runs beside upstream's.
            let shared = recommender.is_some() && updater.is_some();
            let candidate = |usual: &str, part: &str| {
                let mut election = self.election.clone();
                election.name = match election.name {
                    name if name.is_empty() => usual.into(),
                    name if shared => format!("{name}-{part}"),
                    name => name,
                };
                election.candidate(&client, &self.election_namespace)
            };
            let elections = (candidate(RECOMMENDER_LEASE, "recommender")?, candidate(UPDATER_LEASE, "updater")?);
            let daemon = Daemon {
                recommender: recommender.map(|config| (config, elections.0)),
                updater: updater.map(|config| (config, elections.1)),
                webhook,
                priority: autoscaler.priority_processor.unwrap_or_else(|| Arc::new(DefaultPriorityProcessor)),
                server: self.address.listen().await?,
                limit: self.api.limit,
                scope: self.scope,
                dry_run: self.dry_run,
                client,
            };
            daemon.run(stop).await.map_err(|error| match error {
                Error::Bind(_) => BadInput::new(format!("--port: {error}")).into(),
                Error::Certificate(_) | Error::Prometheus(_) => BadInput::new(error).into(),
                other => other.into(),
            })
        })
    }
}

fn require(holds: bool, flag: impl Display, complaint: &str) -> anyhow::Result<()> {
    ensure!(holds, BadInput::new(format!("--{flag} {complaint}")));
    Ok(())
}

fn require_positive(flag: impl Display, duration: std::time::Duration) -> anyhow::Result<()> {
    require(!duration.is_zero(), flag, "must be above 0")
}

#[derive(Clone)]
struct Gate {
    name: String,
    on: bool,
}

impl FlagValue for Gate {
    const PLACEHOLDER: &'static str = "NAME=BOOL";

    fn parse(text: &str) -> Result<Self, String> {
        const KNOWN: [&str; 6] =
            ["InPlace", "InPlaceOrRecreate", "CPUStartupBoost", "PerVPAConfig", "AllAlpha", "AllBeta"];
        let gate = text.split_once('=').filter(|(name, _)| KNOWN.contains(&name.trim()));
        let (name, on) = gate.ok_or_else(|| format!("expected NAME=BOOL, for one of {}", KNOWN.join(", ")))?;
        Ok(Self { name: name.trim().into(), on: bool::parse(on.trim())? })
    }

    fn show(&self) -> String {
        format!("{}={}", self.name, self.on)
    }
}
