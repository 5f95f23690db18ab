//! The timeline as it is written.

use std::collections::BTreeMap;
use std::time::Duration;

use core_types::{Name, Quantity, well_known};
use itertools::Itertools;
use serde::Deserialize;

use super::file::{Replicas, Span};
use super::{Curve, Entry, Happening, Scenario, Victims};
use crate::cloud::Shortage;
use crate::world::Behaviour;

const DAY: Duration = Duration::from_hours(24);
/// How often a curve is looked at, and the shortest `every`.
const STEP: Duration = Duration::from_mins(1);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct TimelineEntry {
    #[serde(default)]
    at: Span,
    every: Option<Span>,
    r#for: Option<Span>,
    daily: Option<Follow>,
    weekly: Option<Follow>,
    scale: Option<Scale>,
    rollout: Option<Rollout>,
    run_job: Option<RunJob>,
    stock_out: Option<StockOut>,
    fail: Option<Nodes>,
    reclaim: Option<Nodes>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Follow {
    workload: String,
    replicas: BTreeMap<Span, Replicas>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Scale {
    workload: String,
    replicas: Replicas,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rollout {
    workload: String,
    #[serde(default)]
    requests: BTreeMap<Name, Quantity>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct RunJob {
    workload: String,
    pod_time: Span,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StockOut {
    group: Name,
    #[serde(default)]
    mode: Shortage,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nodes {
    node: Option<Name>,
    zone: Option<Name>,
    group: Option<Name>,
    count: Option<u32>,
}

impl TimelineEntry {
    pub(super) fn add_to(&self, scenario: &mut Scenario) -> Result<(), String> {
        let happening = self.happening(scenario)?;
        let (mut every, lasts) = (self.every.map(|span| span.0), self.r#for.map(|span| span.0));
        if every.is_some_and(|every| every < STEP) {
            return Err("`every` must be at least 1m".into());
        }
        if lasts.is_some()
            && !matches!(happening, Happening::Scale { .. } | Happening::StockOut { .. } | Happening::Fail(_))
        {
            return Err("`for` goes only with scale, stockOut and fail".into());
        }
        match happening {
            Happening::Follow { .. } => every = every.or(Some(STEP)),
            Happening::RunJob { workload, .. } => {
                if let Behaviour::Job { left, .. } = &mut scenario.workloads[workload].behaviour {
                    *left = 0;
                }
            }
            _ => {}
        }
        scenario.timeline.push(Entry { at: self.at.0, every, lasts, happening });
        Ok(())
    }

    fn happening(&self, scenario: &Scenario) -> Result<Happening, String> {
        let replicated =
            |name: &str| find_workload(scenario, name, "Deployment or StatefulSet", Behaviour::is_replicated);
        let follow = |follow: &Follow, period| {
            let points = follow.replicas.iter().map(|(at, replicas)| (at.0, replicas.0));
            Ok(Happening::Follow { workload: replicated(&follow.workload)?, curve: Curve::new(points, period)? })
        };
        let given = [
            self.daily.as_ref().map(|daily| follow(daily, DAY)),
            self.weekly.as_ref().map(|weekly| follow(weekly, 7 * DAY)),
            self.scale
                .as_ref()
                .map(|it| Ok(Happening::Scale { workload: replicated(&it.workload)?, replicas: it.replicas.0 })),
            self.rollout.as_ref().map(|it| {
                if let Some((name, _)) = it.requests.iter().find(|(_, amount)| amount.nanos() <= 0) {
                    return Err(format!("the request for {name} must be above zero"));
                }
                let requests = it.requests.iter().map(|(name, amount)| (name, *amount)).collect();
                Ok(Happening::Rollout { workload: replicated(&it.workload)?, requests })
            }),
            self.run_job.as_ref().map(|it| {
                let workload =
                    find_workload(scenario, &it.workload, "Job", |kind| matches!(kind, Behaviour::Job { .. }))?;
                Ok(Happening::RunJob { workload, pod_time: it.pod_time.0.max(Duration::from_secs(1)) })
            }),
            self.stock_out
                .as_ref()
                .map(|it| Ok(Happening::StockOut { pool: find_group(scenario, &it.group)?, shortage: it.mode })),
            self.fail.as_ref().map(|nodes| nodes.victims(scenario).map(Happening::Fail)),
            self.reclaim.as_ref().map(|nodes| nodes.victims(scenario).map(Happening::Reclaim)),
        ];
        given.into_iter().flatten().exactly_one().unwrap_or_else(|_| {
            Err("an entry needs exactly one of daily, weekly, scale, rollout, runJob, stockOut, fail and reclaim"
                .into())
        })
    }
}

impl Nodes {
    fn victims(&self, scenario: &Scenario) -> Result<Victims, String> {
        let existing = || scenario.groups.iter().flat_map(|group| &group.nodes).chain(&scenario.unmanaged_nodes);
        match self {
            Self { node: Some(name), zone: None, group: None, count: None } => {
                let is_known = existing().any(|node| node.name == *name);
                is_known.then(|| Victims::Node(name.clone())).ok_or_else(|| format!("the dump has no node {name:?}"))
            }
            Self { zone: Some(zone), node: None, group: None, count: None } => {
                let templates = scenario.groups.iter().flat_map(|it| &it.group.template).map(|template| &template.node);
                let is_known = templates.chain(existing()).any(|node| node.labels.has(well_known::ZONE_LABEL, zone));
                is_known
                    .then(|| Victims::Zone(zone.clone()))
                    .ok_or_else(|| format!("no group or node is in the zone {zone:?}"))
            }
            Self { group: Some(group), count, node: None, zone: None } => {
                Ok(Victims::Some { pool: find_group(scenario, group)?, count: count.unwrap_or(1) })
            }
            _ => Err("name one `node`, one `zone`, or one `group` and perhaps a `count`".into()),
        }
    }
}

fn find_group(scenario: &Scenario, id: &Name) -> Result<usize, String> {
    scenario.groups.iter().position(|it| it.group.id == *id).ok_or_else(|| {
        format!("there is no group {id:?}; the groups are {}", scenario.groups.iter().map(|it| &it.group.id).join(", "))
    })
}

/// By `namespace/name`, or by its name alone if no other has that.
fn find_workload(
    scenario: &Scenario,
    name: &str,
    kinds: &str,
    is_of_kind: impl Fn(&Behaviour) -> bool,
) -> Result<usize, String> {
    let workloads = scenario.workloads.iter();
    let mut found =
        workloads.positions(|it| is_of_kind(&it.behaviour) && (it.name.name == name || it.name.to_string() == name));
    match (found.next(), found.next()) {
        (Some(position), None) => Ok(position),
        (None, _) => Err(format!("there is no {kinds} called {name:?}")),
        (Some(_), Some(_)) => Err(format!("several workloads are called {name:?}; write namespace/name")),
    }
}
