//! Makes a trial from a seed.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use core_types::well_known::{HOSTNAME_LABEL, ZONE_LABEL};
use core_types::{
    DaemonSet, DisruptionBudget, GIB, Labels, MIB, NamespacedName, Node, NodeGroup, Pod, PodAffinityTerm, PodShape,
    Price, Resources, SafeToEvict, Selector, SpreadConstraint, Taint, TaintEffect, Toleration,
};
use fastrand::Rng;
use planner::Settings;

use super::{RECOVERY, REST, STORM, Trial};
use crate::cloud::Shortage;
use crate::faults::FaultRates;
use crate::scenario::{Amount, Entry, Happening, Victims};
use crate::world::{Behaviour, Budget, Rule, Workload};
use crate::{Scenario, SimulatedGroup};

const ZONES: [&str; 3] = ["a", "b", "c"];
/// The label and taint of the zero-or-max group.
const GANG: &str = "gang";

pub(super) fn trial(seed: u64, mut settings: Settings) -> Trial {
    let scenario = Scenario { seed, ..Scenario::empty(format!("Fault trial {seed}"), STORM + RECOVERY + REST) };
    let mut maker = Maker { chance: Rng::with_seed(seed), scenario };
    for _ in 0..maker.chance.u32(2..=5) {
        maker.add_group();
    }
    for _ in 0..maker.chance.u32(3..=7) {
        maker.add_service();
    }
    if maker.one_in(2) {
        maker.add_job();
    }
    if maker.one_in(4) {
        maker.add_bare_pod();
    }
    if maker.one_in(2) {
        maker.add_daemon_set();
    }
    if maker.one_in(3) {
        maker.add_gang();
    }
    for _ in 0..maker.chance.u32(0..=6) {
        maker.add_mishap();
    }
    settings.consolidation.enabled = seed % 2 == 1;
    maker.vary(&mut settings);
    Trial { rates: maker.fault_rates(), scenario: maker.scenario, settings }
}

struct Maker {
    chance: Rng,
    scenario: Scenario,
}

impl Maker {
    fn one_in(&mut self, count: u32) -> bool {
        self.chance.u32(..count) == 0
    }

    fn pick<T: Copy, const N: usize>(&mut self, options: [T; N]) -> T {
        options[self.chance.usize(..N)]
    }

    fn seconds(&mut self, range: RangeInclusive<u64>) -> Duration {
        Duration::from_secs(self.chance.u64(range))
    }

    /// Schedules something that is over before the storm is.
    fn sometime(&mut self, lasts: Option<Duration>, happening: Happening) {
        let at = self.seconds(0..=(STORM - lasts.unwrap_or_default()).as_secs());
        self.scenario.timeline.push(Entry { at, every: None, lasts, happening });
    }

    fn group(&mut self, cores: i64, min: u32, max: u32) -> (NodeGroup, Node) {
        let id = format!("g{}", self.scenario.groups.len());
        let mut node =
            Node::new(&*id, Resources::new(1000 * cores, cores * self.pick([2, 4, 4, 8]) * GIB).with_pods(30));
        node.labels.set(ZONE_LABEL, self.pick(ZONES));
        let price = Price::per_hour(cores as f64 * f64::from(self.chance.u32(20..=60)) / 1000.0);
        (NodeGroup { price, ..NodeGroup::new(id, min, max) }, node)
    }

    fn enrol(&mut self, group: NodeGroup, node: Node) {
        let group = NodeGroup { template: Some(Arc::new(node.into())), ..group };
        let boot_time = self.seconds(30..=300);
        self.scenario.groups.push(SimulatedGroup { group, boot_time, nodes: Vec::new() });
    }

    fn add_group(&mut self) {
        let (cores, min, max) = (self.pick([2, 4, 4, 8, 16]), self.pick([0, 0, 1]), self.chance.u32(3..=12));
        let (group, node) = self.group(cores, min, max);
        let target = min + self.pick([0, 0, 1, 2]);
        self.enrol(NodeGroup { target, ..group }, node);
    }

    /// The name and shape of a new workload.
    fn shape(&mut self, prefix: &str) -> (String, PodShape) {
        let name = format!("{prefix}{}", self.scenario.workloads.len());
        let requests = Resources::new(self.pick([100, 250, 500, 900, 1500]), self.pick([128, 512, 1024, 3000]) * MIB);
        let mut shape = PodShape { labels: [("app", &*name)].into(), ..PodShape::requesting(requests) };
        shape.eviction.grace_period = self.pick([None, None, Some(0), Some(300)]).map(Duration::from_secs);
        (name, shape)
    }

    fn add_workload(
        &mut self,
        (name, shape): (String, PodShape),
        kind: &str,
        behaviour: Behaviour,
        replicas: u32,
    ) -> usize {
        let template = Pod::pending(&*name, shape).owned_by(kind, &name);
        let name = NamespacedName::new(template.namespace(), name);
        self.scenario.workloads.push(Workload::new(name, behaviour, template, replicas));
        self.scenario.workloads.len() - 1
    }

    fn add_service(&mut self) {
        let (name, mut shape) = self.shape("app");
        let (selector, mut most) = (Selector::from(&shape.labels), 16);
        match self.chance.u32(..14) {
            0 | 1 => shape.spread.push(SpreadConstraint::even(ZONE_LABEL, selector.clone())),
            2 | 3 => {
                let topology_key = HOSTNAME_LABEL.into();
                shape.anti_affinity.push(PodAffinityTerm {
                    topology_key,
                    selector: selector.clone(),
                    ..Default::default()
                });
                most = 4;
            }
            4 => shape.node_selector = Labels::from([(ZONE_LABEL, self.pick(ZONES))]),
            5 => (shape.eviction.safe, most) = (Some(SafeToEvict::No), 3),
            6 => (shape.eviction.local_volume, most) = (Some("scratch".into()), 3),
            7 => (shape.namespace, most) = ("kube-system".into(), 3),
            _ => {}
        }
        if self.one_in(3) {
            let name = NamespacedName::new(&shape.namespace, &*name);
            let budget =
                DisruptionBudget { name, selector, disruptions_allowed: 0, always_allows_unready: self.one_in(4) };
            let rule = self.pick([
                Rule::MaxUnavailable(Amount::Count(1)),
                Rule::MaxUnavailable(Amount::Percent(30)),
                Rule::MinAvailable(Amount::Count(2)),
            ]);
            self.scenario.budgets.push(Budget::new(budget, rule));
        }
        let (kind, behaviour) = if self.one_in(5) {
            ("StatefulSet", Behaviour::Stateful { ordered: most <= 4, known: BTreeMap::new() })
        } else {
            ("ReplicaSet", Behaviour::rolling(None, None))
        };
        let replicas = self.chance.u32(0..=most);
        let workload = self.add_workload((name, shape), kind, behaviour, replicas);
        for _ in 0..self.chance.u32(0..=3) {
            let (replicas, lasts) = (self.chance.u32(0..=most), self.one_in(2).then(|| self.seconds(30..=2400)));
            self.sometime(lasts, Happening::Scale { workload, replicas });
        }
        if self.one_in(4) {
            let requests = Resources::new(self.pick([0, 200, 700]), 0);
            self.sometime(None, Happening::Rollout { workload, requests });
        }
    }

    fn run_job(&mut self, (name, shape): (String, PodShape), pods: u32) {
        let idle = Behaviour::Job { completions: pods, left: 0, run_time: None };
        let workload = self.add_workload((name, shape), "Job", idle, pods);
        let pod_time = self.seconds(60..=1200);
        self.sometime(None, Happening::RunJob { workload, pod_time });
    }

    fn add_job(&mut self) {
        let (name, mut shape) = self.shape("job");
        shape.eviction.safe = self.pick([None, Some(SafeToEvict::No), Some(SafeToEvict::OnCompletion)]);
        let pods = self.chance.u32(1..=8);
        self.run_job((name, shape), pods);
    }

    fn add_bare_pod(&mut self) {
        let (name, shape) = self.shape("bare");
        let pod = Pod::pending(name, shape);
        self.scenario.pods.push((self.scenario.workloads.len(), pod.clone()));
        self.scenario.workloads.push(Workload::new(pod.key(), Behaviour::Bare, pod, 1));
    }

    fn add_daemon_set(&mut self) {
        let tolerations = vec![Toleration::of_key(self.pick(["", GANG]))];
        let shape = PodShape { daemon_set: true, tolerations, ..PodShape::requesting(Resources::new(100, 100 * MIB)) };
        let name = NamespacedName::new(&shape.namespace, "agent");
        let set = DaemonSet { name: name.clone(), uid: "agent".into(), only_node: None, shape: Arc::new(shape) };
        self.scenario.workloads.push(Workload::new(name, Behaviour::Daemon(set.clone()), set.pod(), 0));
    }

    /// A zero-or-max group, and a Job that runs only there.
    fn add_gang(&mut self) {
        let size = self.chance.u32(2..=4);
        let (mut group, mut node) = self.group(4, 0, size);
        group.options.zero_or_max = true;
        node.labels.set(GANG, "yes");
        node.taints.push(Taint::new(GANG, "", TaintEffect::NoSchedule));
        self.enrol(group, node);
        let (name, mut shape) = self.shape(GANG);
        (shape.requests.cpu, shape.node_selector) = (3000, [(GANG, "yes")].into());
        shape.tolerations.push(Toleration::of_key(GANG));
        let pods = self.chance.u32(1..=size);
        self.run_job((name, shape), pods);
    }

    fn add_mishap(&mut self) {
        let pool = self.chance.usize(..self.scenario.groups.len());
        let (some, lasts) = (Victims::Some { pool, count: self.chance.u32(1..=2) }, Some(self.seconds(60..=2700)));
        match self.chance.u32(..8) {
            0..3 => {
                let shortage = self.pick([Shortage::Reported, Shortage::Refused, Shortage::Silent]);
                self.sometime(lasts, Happening::StockOut { pool, shortage });
            }
            3 => self.sometime(None, Happening::Reclaim(some)),
            4 => self.sometime(lasts, Happening::Fail(some)),
            5 => {
                let zone = self.pick(ZONES).into();
                self.sometime(lasts, Happening::Fail(Victims::Zone(zone)));
            }
            _ => {
                let first = self.seconds(0..=STORM.as_secs() - 900);
                for flap in 0..5 {
                    let (at, lasts) = (first + Duration::from_mins(3 * flap), Some(self.seconds(5..=120)));
                    let happening = Happening::Fail(Victims::Some { pool, count: 1 });
                    self.scenario.timeline.push(Entry { at, every: None, lasts, happening });
                }
            }
        }
    }

    fn vary(&mut self, settings: &mut Settings) {
        settings.groups.unneeded_time = Duration::from_mins(self.pick([1, 3, 10]));
        settings.groups.utilization_threshold = self.pick([0.5, 0.5, 0.8]);
        settings.scale_down.delay_after_add = Duration::from_mins(self.pick([0, 2, 10]));
        settings.scale_down.delays_per_group = self.one_in(4);
        settings.scale_down.max_drain_parallelism = self.pick([1, 1, 3]);
        settings.removal.cordon = !self.one_in(4);
        // A group that has failed is trusted with no replacement until then, which must leave time to come to rest.
        settings.health.backoff_reset = RECOVERY / 3;
        settings.scale_up.balancing.enabled = self.one_in(3);
        settings.scale_up.steer_pods = self.one_in(4);
        settings.scale_up.enforce_min_size = self.one_in(4);
        if self.one_in(3) && settings.scale_up.expanders == Settings::default().scale_up.expanders {
            settings.scale_up.expanders = vec![self.pick(["least-waste", "most-pods", "random"]).into()];
        }
        let groups = || self.scenario.groups.iter().map(|setup| &setup.group);
        let nodes: u32 = groups().map(|group| group.target).sum();
        let cores_of =
            |group: &NodeGroup| group.template.as_ref().map_or(0, |template| template.node.capacity.cpu / 1000);
        let cores: i64 = groups().map(|group| cores_of(group) * i64::from(group.target)).sum();
        match self.chance.u32(..8) {
            0 => settings.limits.max_nodes = nodes + self.chance.u32(1..=8),
            1 => settings.limits.cores.max = cores + self.chance.i64(4..=40),
            2 => settings.limits.cores.min = cores / 2,
            _ => {}
        }
    }

    /// Each fault is left out of half of the trials, so that none always masks another.
    fn fault_rates(&mut self) -> FaultRates {
        let mut rate = |most: f64| if self.chance.bool() { most * self.chance.f64() } else { 0.0 };
        FaultRates {
            slow_call: rate(0.4),
            lost_call: rate(0.2),
            lost_reply: rate(0.2),
            doubled_reply: rate(0.3),
            refused_eviction: rate(0.6),
            stale_reading: rate(0.6),
            unreadable_group: rate(0.1),
            late_watch: rate(0.3),
            clock_jump: rate(0.02),
            crash: rate(0.1),
            dud: rate(0.3),
        }
    }
}
