use std::sync::Arc;
use std::time::Duration;

use core_types::Timestamp;
use serde_json::{Value, json};
use vpa_priority::{
    Action, DefaultPriorityProcessor, Hold, Namespace, NodeSizes, Observed, Outcome, Plan, Pod, PodPriority,
    PriorityProcessor, Recommendation, Updater, UpdaterSettings, Vpa, Workload, WorkloadRef,
};

use crate::fixtures::{container, pod, policy, recommended, vpa, with};

const SMALL: &str = "100m 1Gi";
const TARGET: &str = "1 1Gi";
const FREE: Action = Action::Resize { restarts: false };

/// The ReplicaSet `web`, whose container `app` should have between 500m and 2 CPUs, an hour after its pods started.
struct World {
    namespace: Namespace,
    updater: Updater,
    now: Timestamp,
    webhook_is_alive: bool,
}

impl World {
    fn new(mode: &str, requests: &[&str]) -> Self {
        let updater = Updater::new(UpdaterSettings::default(), Arc::new(DefaultPriorityProcessor));
        let mut world = Self {
            namespace: Namespace::default(),
            updater,
            now: Timestamp::from_seconds(3600),
            webhook_is_alive: true,
        };
        let workload = Workload { replicas: Some(requests.len() as u32), ..Workload::default() };
        world.namespace.set_workload(WorkloadRef::new("apps/v1", "ReplicaSet", "web"), Some(workload));
        world.set_vpa(mode, TARGET, json!({}));
        for (index, requests) in requests.iter().enumerate() {
            world.set_pod(&format!("p{index}"), requests, json!({}));
        }
        world
    }

    fn set_vpa(&mut self, mode: &str, target: &str, extra: Value) {
        let extra = with(json!({"spec": {"updatePolicy": {"updateMode": mode}}}), extra);
        self.namespace.set_vpa("web".into(), Some(vpa(&[recommended("app", "500m", target, "2")], extra)));
    }

    fn set_pod(&mut self, name: &str, requests: &str, extra: Value) {
        self.namespace.set_pod(name.into(), Some(pod(name, &[container("app", requests, "")], extra)));
    }

    fn replace(&mut self, old: &str, new: &str, requests: &str) {
        self.namespace.set_pod(old.into(), None);
        self.set_pod(new, requests, json!({}));
    }

    fn plan(&mut self) -> Plan {
        let Self { namespace, now, webhook_is_alive, .. } = self;
        let observed =
            Observed { namespace, nodes: &NodeSizes::default(), webhook_is_alive: *webhook_is_alive, now: *now };
        self.updater.plan(&namespace.vpas()["web"], observed).unwrap_or_default()
    }

    /// A whole pass, so many minutes after the last.
    fn pass_with(&mut self, minutes: u64, answer: impl Fn(&str, Action) -> Outcome) -> Vec<(String, Action)> {
        self.now += Duration::from_mins(minutes);
        self.updater.begin_pass(self.now);
        let mut tried = Vec::new();
        while let Some(update) = self.plan().updates.first() {
            self.updater.record(&self.namespace.vpas()["web"].name, update, answer(&update.pod.name, update.action));
            tried.push((update.pod.name.to_string(), update.action));
        }
        tried
    }

    fn pass(&mut self, minutes: u64) -> Vec<(String, Action)> {
        self.pass_with(minutes, |_, _| Outcome::Done)
    }

    fn holds(&mut self) -> Vec<Hold> {
        self.plan().held.into_iter().map(|(_, hold)| hold).collect()
    }
}

fn all(action: Action, pods: &[&str]) -> Vec<(String, Action)> {
    pods.iter().map(|pod| (pod.to_string(), action)).collect()
}

fn evicted(pods: &[&str]) -> Vec<(String, Action)> {
    all(Action::Evict, pods)
}

fn killed(after_minutes: u32, state: &str) -> Value {
    let end = json!({"reason": "OOMKilled", "startedAt": "1970-01-01T00:01:00Z", "finishedAt": format!("1970-01-01T00:{:02}:00Z", 1 + after_minutes)});
    json!({"status": {"containerStatuses": [{"name": "app", "state": {state: {}}, "lastState": {"terminated": end}}]}})
}

/// The spec has been patched, and the kubelet reports this.
fn resizing(kind: &str, reason: &str) -> Value {
    let conditions = json!([{"type": kind, "status": "True", "reason": reason}]);
    json!({"status": {"conditions": conditions, "containerStatuses": [container("app", SMALL, "")]}})
}

#[test]
fn pods_scaling_up_go_first_then_the_larger_change() {
    let mut world = World::new("Recreate", &["9 1Gi", "400m 1Gi", SMALL, "3 1Gi", TARGET, TARGET, TARGET, TARGET]);
    assert_eq!(world.pass(1), evicted(&["p2", "p1", "p0", "p3"]));
}

#[test]
fn a_custom_processor_sets_the_order_but_not_the_limits() {
    struct ByName;
    impl PriorityProcessor for ByName {
        fn update_priority(&self, pod: &Pod, _: &Vpa, _: &Recommendation) -> PodPriority {
            PodPriority {
                outside_recommended_range: true,
                scale_up: false,
                resource_diff: pod.name[1..].parse().unwrap(),
            }
        }
    }
    let mut world = World::new("Recreate", &[SMALL, SMALL, SMALL, TARGET]);
    world.updater = Updater::new(UpdaterSettings::default(), Arc::new(ByName));
    assert_eq!(world.pass(1), evicted(&["p2", "p1"]));
}

#[test]
fn modes_off_and_initial_touch_no_running_pod() {
    for mode in ["Off", "Initial", "Nonsense"] {
        assert_eq!(World::new(mode, &[SMALL; 2]).pass(1), []);
    }
    assert_eq!(World::new("Auto", &[SMALL; 2]).pass(1), evicted(&["p0"]));
}

#[test]
fn a_pod_within_its_bounds_waits_twelve_hours_unless_it_died_quickly() {
    let mut world = World::new("Recreate", &["800m 1Gi", "950m 1Gi", TARGET, TARGET, TARGET, TARGET]);
    assert_eq!((world.pass(1), world.holds()), (vec![], vec![Hold::TooYoung]));
    world.set_pod("p1", "950m 1Gi", killed(10, "running"));
    world.set_pod("p2", TARGET, killed(1, "running"));
    assert_eq!(world.pass(1), []);
    world.set_pod("p1", "950m 1Gi", killed(9, "running"));
    assert_eq!(world.pass(1), evicted(&["p1"]));
    assert_eq!(world.pass(11 * 60), evicted(&["p0"]));
}

#[test]
fn half_the_replicas_stay_up_however_late_the_watch_is() {
    let mut world = World::new("Recreate", &[SMALL; 5]);
    assert_eq!(world.plan().updates.len(), 2);
    assert_eq!(world.pass(1), evicted(&["p0", "p1"]));
    assert_eq!((world.pass(1), world.holds()), (vec![], vec![Hold::Tolerance; 3]));
    world.replace("p0", "q0", TARGET);
    assert_eq!(world.pass(1), evicted(&["p2"]));
}

#[test]
fn quick_replacements_earn_no_more_evictions_in_the_same_pass() {
    let mut world = World::new("Recreate", &[SMALL; 2]);
    assert_eq!(world.pass(1), evicted(&["p0"]));
    world.replace("p0", "q0", TARGET);
    assert_eq!(world.holds(), [Hold::Tolerance]);
    assert_eq!(world.pass(1), evicted(&["p1"]));
}

#[test]
fn pending_pods_cost_nothing_and_are_never_resized() {
    let mut world = World::new("InPlaceOrRecreate", &[SMALL; 3]);
    for name in ["p1", "p2"] {
        world.set_pod(name, SMALL, json!({"status": {"phase": "Pending"}}));
    }
    assert_eq!(world.holds(), [Hold::Pending; 2]);
    world.set_vpa("Recreate", TARGET, json!({}));
    assert_eq!(world.pass(1), evicted(&["p1", "p2"]));
}

#[test]
fn a_single_replica_is_left_alone_unless_the_vpa_allows_it() {
    let mut world = World::new("Recreate", &[SMALL]);
    assert_eq!(world.holds(), [Hold::TooFewReplicas]);
    world.set_vpa("Recreate", TARGET, json!({"spec": {"updatePolicy": {"minReplicas": 1}}}));
    assert_eq!(world.pass(1), evicted(&["p0"]));
}

#[test]
fn a_single_replica_that_is_down_for_lack_of_memory_gets_more() {
    let mut world = World::new("Recreate", &[SMALL]);
    world.set_pod("p0", SMALL, killed(0, "waiting"));
    assert_eq!(world.holds(), [Hold::TooFewReplicas], "it would get no more memory");
    world.set_vpa("Recreate", "1 2Gi", json!({}));
    assert_eq!(world.pass(1), evicted(&["p0"]));
}

#[test]
fn a_refused_eviction_gives_way_to_the_next_pod() {
    let mut world = World::new("Recreate", &[SMALL; 2]);
    let guarded = |pod: &str, _| if pod == "p0" { Outcome::Refused } else { Outcome::Done };
    assert_eq!(world.pass_with(1, guarded), evicted(&["p0", "p1"]));
    assert_eq!(World::new("Recreate", &[SMALL; 2]).pass_with(1, |_, _| Outcome::Unknown), evicted(&["p0"]));
}

#[test]
fn evictions_come_ten_at_once_and_then_one_a_second() {
    let mut world = World::new("Recreate", &[SMALL; 100]);
    assert_eq!(world.pass(1).len(), 10);
    assert_eq!(world.plan().retry_after(), Some(Duration::from_secs(1)));
    world.now += Duration::from_secs(3);
    assert_eq!(world.pass(0).len(), 3);
    assert_eq!(world.pass(60).len(), 10);
}

#[test]
fn no_pod_is_evicted_for_the_same_resources() {
    // The target lies outside its own bounds, so the pods will never be within them.
    let mut world = World::new("Recreate", &[SMALL; 2]);
    world.set_vpa("Recreate", SMALL, json!({}));
    assert_eq!(world.holds(), [Hold::SameResources; 2]);

    // An older VPA sizes the replacements.
    world.set_vpa("Recreate", TARGET, json!({}));
    let older = json!({"metadata": {"name": "a"}, "spec": {"updatePolicy": {"updateMode": "Initial"}}});
    world.namespace.set_vpa("a".into(), Some(vpa(&[recommended("app", "", SMALL, "")], older)));
    assert_eq!(world.holds(), [Hold::SameResources; 2]);
    world.namespace.set_vpa("a".into(), None);

    world.set_vpa("Recreate", TARGET, policy(json!({"maxAllowed": {"cpu": "100m"}})));
    assert_eq!(world.pass(24 * 60), []);
}

#[test]
fn replacements_that_come_back_unchanged_pause_evictions_for_longer_each_time() {
    let mut world = World::new("Recreate", &[SMALL; 4]);
    assert_eq!(world.pass(1), evicted(&["p0", "p1"]));
    world.replace("p0", "q0", SMALL);
    world.replace("p1", "q1", SMALL);
    assert_eq!(world.plan().backed_off, Some(Duration::from_mins(5)));
    assert_eq!((world.pass(4), world.holds()), (vec![], vec![Hold::BackedOff; 4]));

    assert_eq!(world.pass(1), evicted(&["p2"]));
    world.replace("p2", "q2", SMALL);
    assert_eq!(world.plan().backed_off, Some(Duration::from_mins(10)));
    assert_eq!(world.pass(10), evicted(&["p3"]));

    world.replace("p3", "q3", TARGET);
    assert_eq!(world.pass(1), evicted(&["q0", "q1"]));
}

#[test]
fn eviction_requirements_and_a_dead_webhook_stop_evictions() {
    let mut world = World::new("Recreate", &["9 1Gi", SMALL, TARGET, TARGET]);
    let upwards = json!([{"resources": ["cpu", "memory"], "changeRequirement": "TargetHigherThanRequests"}]);
    world.set_vpa("Recreate", TARGET, json!({"spec": {"updatePolicy": {"evictionRequirements": upwards}}}));
    world.webhook_is_alive = false;
    assert_eq!(world.holds(), [Hold::NoWebhook, Hold::EvictionRequirements]);
    world.webhook_is_alive = true;
    assert_eq!(world.pass(1), evicted(&["p1"]));
}

#[test]
fn no_eviction_rule_blocks_a_resize_that_restarts_nothing() {
    let downwards = json!([{"resources": ["cpu"], "changeRequirement": "TargetLowerThanRequests"}]);
    let strict = json!({"spec": {"updatePolicy": {"evictionRequirements": downwards, "minReplicas": 99}}});
    for mode in ["InPlace", "InPlaceOrRecreate"] {
        let mut world = World::new(mode, &["800m 1Gi"; 30]);
        world.set_vpa(mode, TARGET, strict.clone());
        world.webhook_is_alive = false;
        assert_eq!(world.pass(1).iter().filter(|(_, action)| *action == FREE).count(), 30);
    }
}

#[test]
fn a_resize_that_restarts_a_container_is_limited_like_an_eviction() {
    let mut world = World::new("InPlace", &[SMALL; 4]);
    for (name, resource) in [("p0", "cpu"), ("p1", "cpu"), ("p2", "cpu"), ("p3", "memory")] {
        let restarting = json!({"resizePolicy": [{"resourceName": resource, "restartPolicy": "RestartContainer"}]});
        world.set_pod(name, SMALL, json!({"spec": {"containers": [with(container("app", SMALL, ""), restarting)]}}));
    }
    assert_eq!(world.pass(1), [all(Action::Resize { restarts: true }, &["p0", "p1"]), all(FREE, &["p3"])].concat());
}

#[test]
fn a_young_pod_within_its_bounds_keeps_its_memory_limit() {
    let mut world = World::new("InPlace", &[SMALL]);
    world.set_pod("p0", "", json!({"spec": {"containers": [container("app", "1 4Gi", "- 4Gi")]}}));
    assert_eq!(world.holds(), [Hold::TooYoung]);
    assert_eq!(world.pass(12 * 60), all(FREE, &["p0"]));
}

#[test]
fn a_resize_that_gets_nowhere_falls_back_to_eviction() {
    for (kind, reason, minutes) in [
        ("PodResizePending", "Deferred", 6),
        ("PodResizePending", "Infeasible", 0),
        ("PodResizeInProgress", "", 61),
        ("PodResizeInProgress", "Error", 0),
    ] {
        for (mode, expected) in [("InPlaceOrRecreate", Some(minutes)), ("InPlace", None)] {
            let mut world = World::new(mode, &[TARGET; 2]);
            world.set_pod("p0", TARGET, resizing(kind, reason));
            assert_eq!((0..90).find(|_| !world.pass(1).is_empty()), expected, "{mode} {kind} {reason}");
        }
    }
}

#[test]
fn each_resize_has_a_timer_of_its_own() {
    let mut world = World::new("InPlaceOrRecreate", &[TARGET; 2]);
    for _ in 0..2 {
        world.set_pod("p0", TARGET, resizing("PodResizePending", "Deferred"));
        assert_eq!([world.pass(1), world.pass(4)].concat(), []);
        world.set_pod("p0", TARGET, json!({}));
        assert_eq!(world.pass(60), []);
    }
}

#[test]
fn a_refused_resize_becomes_an_eviction_within_the_limits() {
    let refuse = |_: &str, action| if action == FREE { Outcome::Refused } else { Outcome::Done };
    let tried = World::new("InPlaceOrRecreate", &[SMALL; 2]).pass_with(1, refuse);
    assert_eq!(tried, [all(FREE, &["p0"]), evicted(&["p0"]), all(FREE, &["p1"])].concat());
    assert_eq!(World::new("InPlace", &[SMALL; 2]).pass_with(1, refuse), all(FREE, &["p0", "p1"]));
    let unanswered = World::new("InPlaceOrRecreate", &[SMALL; 2]).pass_with(1, |_, _| Outcome::Unknown);
    assert_eq!(unanswered, all(FREE, &["p0", "p1"]));
}

#[test]
fn an_infeasible_resize_is_retried_only_for_a_lower_target() {
    let mut refused = World::new("InPlace", &[SMALL]);
    refused.pass_with(1, |_, _| Outcome::Infeasible);
    let mut reported = World::new("InPlace", &[SMALL]);
    reported.set_pod("p0", TARGET, resizing("PodResizePending", "Infeasible"));
    for mut world in [refused, reported] {
        world.set_vpa("InPlace", "2 1Gi", json!({}));
        assert_eq!((world.pass(1), world.holds()), (vec![], vec![Hold::Infeasible]));
        world.set_vpa("InPlace", "900m 1Gi", json!({}));
        assert_eq!(world.pass(1), all(FREE, &["p0"]));
    }
}

#[test]
fn a_new_maximum_lowers_no_memory_limit_before_the_recommender_has_seen_it() {
    let mut world = World::new("InPlace", &[SMALL]);
    world.set_pod("p0", "", json!({"spec": {"containers": [container("app", SMALL, "- 1Gi")]}}));
    let capped = with(policy(json!({"maxAllowed": {"memory": "256Mi"}})), json!({"metadata": {"generation": 2}}));
    world.set_vpa("InPlace", TARGET, with(capped.clone(), json!({"status": {"observedGeneration": 1}})));
    assert_eq!(world.holds(), [Hold::NewPolicy]);
    world.set_vpa("InPlace", TARGET, with(capped, json!({"status": {"observedGeneration": 2}})));
    assert_eq!(world.pass(1), all(FREE, &["p0"]));
}
