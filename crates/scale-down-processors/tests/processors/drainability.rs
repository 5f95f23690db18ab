use std::sync::Arc;
use std::time::Duration;

use core_types::BlockingReason::{self, *};
use core_types::{Controllers, DisruptionBudget, Kind, NamespacedName, ObjectKey, Phase, Pod, SafeToEvict};
use scale_down_processors::{DisruptionBudgets, Drain, DrainContext, DrainSettings, Drainability, DrainabilityRules};

use crate::{NOW, budget, pod};

#[derive(Default)]
struct Case {
    rules: DrainabilityRules,
    settings: DrainSettings,
    budgets: DisruptionBudgets,
}

impl Case {
    fn with(settings: DrainSettings) -> Self {
        Self { settings, ..Self::default() }
    }

    fn under(budget: DisruptionBudget) -> Self {
        Self { budgets: [budget].into_iter().collect(), ..Self::default() }
    }

    fn drain(&self, pods: impl IntoIterator<Item = Pod>) -> Result<Drain, BlockingReason> {
        let controllers: Controllers = ["default", "kube-system"]
            .into_iter()
            .flat_map(|namespace| [Kind::ReplicaSet, Kind::StatefulSet, Kind::DaemonSet].map(|kind| (namespace, kind)))
            .map(|(namespace, kind)| (ObjectKey { kind, name: NamespacedName::new(namespace, "web") }, Some(2)))
            .collect();
        let context = DrainContext {
            now: NOW,
            settings: &self.settings,
            controllers: &controllers,
            budgets: &self.budgets.ledger(),
        };
        let pods: Vec<_> = pods.into_iter().map(Arc::new).collect();
        self.rules.drain(&pods, &context).map_err(|blocking| blocking.reason)
    }

    /// How many pods must move.
    fn moves(&self, pod: Pod) -> Result<usize, BlockingReason> {
        self.drain([pod]).map(|drain| drain.pods_to_move.len())
    }
}

fn annotated(safe: SafeToEvict) -> Pod {
    pod(|shape| shape.eviction.safe = Some(safe))
}

fn bare(pod: Pod) -> Pod {
    Pod { owner: None, ..pod }
}

#[test]
fn pods_are_sorted_by_what_becomes_of_them() {
    let daemon = pod(|shape| shape.daemon_set = true).owned_by("DaemonSet", "web");
    let job = bare(annotated(SafeToEvict::OnCompletion));
    let skipped = [
        bare(pod(|shape| shape.mirror = true)),
        bare(Pod { phase: Phase::Finished, ..pod(|_| {}) }),
        bare(Pod { deleted: Some(NOW - Duration::from_secs(61)), ..pod(|_| {}) }),
    ];
    let drain = Case::default().drain([pod(|_| {}), daemon.clone(), job.clone()].into_iter().chain(skipped));
    let expected = Drain {
        pods_to_move: vec![pod(|_| {}).into()],
        daemon_set_pods: vec![daemon.into()],
        on_completion_pods: vec![job.into()],
        risky: false,
    };
    assert_eq!(drain, Ok(expected));
}

#[test]
fn each_rule_blocks_until_its_setting_is_off() {
    let lax = Case::with(DrainSettings {
        skip_nodes_with_system_pods: false,
        skip_nodes_with_local_storage: false,
        skip_nodes_with_custom_controller_pods: false,
        ..DrainSettings::default()
    });
    for (pod, reason) in [
        (pod(|_| {}).owned_by("Job", "gone"), ControllerNotFound),
        (annotated(SafeToEvict::Yes).owned_by("Job", "gone"), ControllerNotFound),
        (pod(|_| {}).owned_by("Rollout", "web"), NotReplicated),
        (pod(|shape| shape.namespace = "kube-system".into()), UnmovableKubeSystemPod),
        (pod(|shape| shape.eviction.local_volume = Some("data".into())), LocalStorageRequested("data".into())),
    ] {
        assert_eq!(Case::default().moves(pod.clone()), Err(reason));
        assert_eq!(lax.moves(pod), Ok(1));
    }
    assert_eq!(lax.moves(bare(pod(|_| {}))), Err(NotReplicated));
    assert_eq!(lax.moves(annotated(SafeToEvict::No)), Err(NotSafeToEvictAnnotation));
}

#[test]
fn the_minimum_replica_count_applies_to_replica_sets() {
    let wanting = |min_replica_count| Case::with(DrainSettings { min_replica_count, ..DrainSettings::default() });
    assert_eq!(wanting(2).moves(pod(|_| {})), Ok(1));
    assert_eq!(wanting(3).moves(pod(|_| {})), Err(MinReplicasReached));
    assert_eq!(wanting(3).moves(pod(|_| {}).owned_by("StatefulSet", "web")), Ok(1));
}

#[test]
fn safe_to_evict_overrides_the_rules_but_not_a_budget_or_the_unknown() {
    let safe = |unsupported: Option<&str>| {
        bare(pod(|shape| {
            shape.eviction.safe = Some(SafeToEvict::Yes);
            shape.eviction.local_volume = Some("data".into());
            shape.unsupported = unsupported.map(Into::into);
        }))
    };
    assert_eq!(Case::default().moves(safe(None)), Ok(1));
    assert!(matches!(Case::under(budget("web", "app=web", 0)).moves(safe(None)), Err(NotEnoughPdb(_))));
    assert_eq!(Case::default().moves(safe(Some("device claims"))), Err(Unsupported("device claims".into())));
}

#[test]
fn a_system_pod_is_released_by_a_budget_or_by_age_and_then_meets_the_other_rules() {
    let system = |safe, age| Pod {
        created: NOW - Duration::from_secs(age),
        ..pod(|shape| (shape.namespace, shape.eviction.safe) = ("kube-system".into(), safe))
    };
    let case = Case::default();
    assert_eq!(case.moves(system(None, 3600)), Err(UnmovableKubeSystemPod));
    assert_eq!(case.moves(system(None, 3601)), Ok(1));
    assert_eq!(case.moves(system(Some(SafeToEvict::No), 3601)), Err(NotSafeToEvictAnnotation));
    let covered =
        Case::under(DisruptionBudget { name: NamespacedName::new("kube-system", "dns"), ..budget("", "", 1) });
    assert_eq!(covered.moves(system(None, 0)), Ok(1));
}

#[test]
fn a_node_is_risky_when_a_budget_cannot_spare_all_its_pods_at_once() {
    for (allowed, risky) in [(1, true), (2, false)] {
        let drain = Case::under(budget("web", "app=web", allowed)).drain([pod(|_| {}), pod(|_| {})]);
        assert_eq!(drain.unwrap().risky, risky);
    }
}

#[test]
fn custom_rules_come_first() {
    let skip_bare = |pod: &Pod, _: &DrainContext<'_>| pod.owner.is_none().then_some(Drainability::Skip);
    let case = Case { rules: DrainabilityRules::new(vec![Box::new(skip_bare)]), ..Case::default() };
    assert_eq!(case.moves(bare(pod(|_| {}))), Ok(0));
    assert_eq!(case.moves(annotated(SafeToEvict::No)), Err(NotSafeToEvictAnnotation));
}
