//! The short run of the fault trials, and planted bugs which show that each check can fail.

use core_types::{Cloud, Name, Pod, SafeToEvict, Timestamp};
use planner::checker::Finding;
use planner::{Action, Cluster, Outcome, Plan, Planner, Progress, Reply, Settings};
use simulator::{Decider, Exposure, Trial, Violation};

use crate::planner;

const SEEDS: std::ops::RangeInclusive<u64> = 1..=40;

#[test]
fn promises_hold_under_faults() {
    let mut exposure = Exposure::default();
    for seed in SEEDS {
        let verdict = Trial::new(seed, &Settings::default()).run(planner).unwrap();
        assert_eq!(verdict.run.findings, [""; 0], "replay with `autoscaler simulate --faults={seed}`");
        exposure += verdict.exposure;
    }
    assert!(exposure.crashes > 20 && exposure.evictions > 20 && exposure.replacements > 5, "{exposure:?}");
}

#[test]
fn a_seed_replays_exactly() {
    let run = || Trial::new(7, &Settings::default()).run(planner).unwrap().run;
    assert_eq!(run(), run());
}

/// The planner, with one thing wrong in what it is told or in what it asks for.
#[derive(Clone, Copy)]
struct Bug {
    settings: fn(&mut Settings),
    cloud: fn(&mut Cloud),
    pod: Option<fn(&mut Pod)>,
    action: fn(&mut Action),
    reply: fn(&mut Reply),
}

const SOUND: Bug = Bug { settings: |_| {}, cloud: |_| {}, pod: None, action: |_| {}, reply: |_| {} };

struct Buggy(Planner, Bug);

impl Decider for Buggy {
    fn set_wall_clock(&mut self, date: Timestamp, now: Timestamp) {
        self.0.set_wall_clock(date, now);
    }

    fn decide(&mut self, cluster: &mut Cluster, cloud: &Cloud, now: Timestamp) -> Plan {
        if let Some(distort) = self.1.pod {
            let mut pods: Vec<Pod> = cluster.pods().map(|pod| Pod::clone(pod)).collect();
            pods.iter_mut().for_each(distort);
            cluster.extend(pods);
        }
        let mut cloud = cloud.clone();
        (self.1.cloud)(&mut cloud);
        let mut plan = self.0.decide(cluster, &cloud, now);
        plan.progress.steps.iter_mut().for_each(|step| (self.1.action)(&mut step.action));
        plan
    }

    fn advance(&mut self, cluster: &Cluster, now: Timestamp) -> Progress {
        let mut progress = self.0.advance(cluster, now);
        progress.steps.iter_mut().for_each(|step| (self.1.action)(&mut step.action));
        progress
    }

    fn record(&mut self, mut outcome: Outcome, now: Timestamp) {
        outcome.result.iter_mut().for_each(self.1.reply);
        self.0.record(outcome, now);
    }

    fn is_at_work(&self) -> bool {
        self.0.is_at_work()
    }
}

fn assert_caught(bug: Bug, is_expected: fn(&Violation) -> bool) {
    let start = |settings: &Settings| {
        let mut settings = settings.clone();
        (bug.settings)(&mut settings);
        planner(&settings).map(|planner| Buggy(planner, bug))
    };
    let mut verdicts = (1..=200).map(|seed| Trial::new(seed, &Settings::default()).run(start).unwrap());
    assert!(verdicts.any(|verdict| verdict.violations.iter().any(is_expected)), "no trial caught the bug");
}

fn pods_of(reply: &mut Reply) -> &mut [Pod] {
    if let Reply::Pods(pods) = reply { pods } else { &mut [] }
}

#[test]
fn ignoring_safe_to_evict_is_caught() {
    fn unprotect(pod: &mut Pod) {
        std::sync::Arc::make_mut(&mut pod.shape).eviction.safe = Some(SafeToEvict::Yes);
    }
    let bug = Bug { pod: Some(unprotect), reply: |reply| pods_of(reply).iter_mut().for_each(unprotect), ..SOUND };
    assert_caught(bug, |it| matches!(it, Violation::ProtectedPodEvicted { .. }));
}

#[test]
fn deleting_without_a_drain_is_caught() {
    let reply = |reply: &mut Reply| pods_of(reply).iter_mut().for_each(|pod| pod.node = None);
    assert_caught(Bug { reply, ..SOUND }, |it| matches!(it, Violation::NodeDeletedWithPod { .. }));
}

#[test]
fn ignoring_cluster_limits_is_caught() {
    let bug = Bug { settings: |settings| settings.limits = Default::default(), ..SOUND };
    assert_caught(bug, |it| matches!(it, Violation::PastLimit { .. }));
    assert_caught(bug, |it| matches!(it, Violation::Plan(Finding::PastLimit { .. })));
}

#[test]
fn deleting_part_of_an_atomic_group_is_caught() {
    let action = |action: &mut Action| {
        if let Action::Delete { machines, .. } = action {
            machines.truncate(1);
        }
    };
    assert_caught(Bug { action, ..SOUND }, |it| matches!(it, Violation::SplitGroup { .. }));
}

#[test]
fn giving_up_on_machines_that_are_still_booting_is_caught() {
    let cloud = |cloud: &mut Cloud| {
        cloud.groups.iter_mut().for_each(|group| group.options.max_provision_time = std::time::Duration::from_mins(1));
    };
    assert_caught(Bug { cloud, ..SOUND }, |it| matches!(it, Violation::BoughtTwice { .. }));
}

#[test]
fn a_back_off_that_never_ends_is_caught() {
    let settings = |settings: &mut Settings| {
        let (health, week) = (&mut settings.health, std::time::Duration::from_hours(168));
        (health.initial_backoff, health.max_backoff, health.backoff_reset) = (week, week, week);
    };
    assert_caught(Bug { settings, ..SOUND }, |it| matches!(it, Violation::LeftPending { .. }));
}

#[test]
fn a_taint_that_is_never_removed_is_caught() {
    let action = |action: &mut Action| {
        if let Action::Unmark { node } | Action::SoftUntaint { node } = action {
            *node = Name::from("another");
        }
    };
    assert_caught(Bug { action, ..SOUND }, |it| matches!(it, Violation::LeftTainted { .. }));
    assert_caught(Bug { action, ..SOUND }, |it| matches!(it, Violation::Restless { .. }));
}

#[test]
fn paying_for_machines_that_never_join_is_caught() {
    let cloud = |cloud: &mut Cloud| cloud.groups.iter_mut().for_each(|group| group.min = group.max);
    assert_caught(Bug { cloud, ..SOUND }, |it| matches!(it, Violation::LeftOver { .. }));
}
