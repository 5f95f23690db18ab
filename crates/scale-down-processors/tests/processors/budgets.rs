use std::collections::BTreeMap;

use core_types::{BlockingReason, DisruptionBudget, NamespacedName, Phase, Pod, Selector};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use scale_down_processors::DisruptionBudgets;

use crate::{NOW, budget, pod};

#[test]
fn charges_use_a_budget_up_for_one_ledger_only() {
    let budgets = DisruptionBudgets::from_iter([budget("web", "app=web", 2)]);
    let (mut ledger, pod) = (budgets.ledger(), pod(|_| {}));
    for _ in 0..2 {
        assert!(ledger.check(&pod).is_ok());
        ledger.charge(&pod);
    }
    assert_eq!(ledger.check(&pod), Err(BlockingReason::NotEnoughPdb(NamespacedName::new("default", "web"))));
    assert!(budgets.ledger().check(&pod).is_ok());
}

#[test]
fn only_always_allow_lets_an_unready_pod_past_a_spent_budget() {
    for (always_allows_unready, ready, allowed) in [(true, false, true), (true, true, false), (false, false, false)] {
        let budgets =
            DisruptionBudgets::from_iter([DisruptionBudget { always_allows_unready, ..budget("web", "", 0) }]);
        assert_eq!(budgets.ledger().check(&Pod { ready, ..pod(|_| {}) }).is_ok(), allowed);
    }
}

#[test]
fn a_pod_under_two_budgets_cannot_be_evicted() {
    let budgets = DisruptionBudgets::from_iter([budget("b", "app=web", 9), budget("a", "", 9)]);
    let reason = budgets.ledger().check(&pod(|_| {})).unwrap_err().to_string();
    assert!(reason.contains("budgets a and b"), "{reason}");
}

#[test]
fn budgets_do_not_protect_pods_that_have_not_started_or_are_terminating() {
    let budgets = DisruptionBudgets::from_iter([budget("a", "", 0), budget("b", "", 0)]);
    assert_eq!(budgets.ledger().check(&Pod { phase: Phase::Pending, ..pod(|_| {}) }), Ok(None));
    assert_eq!(budgets.ledger().check(&Pod { deleted: Some(NOW), ..pod(|_| {}) }), Ok(None));
}

#[test]
fn an_absent_selector_and_another_namespace_cover_nothing() {
    let nothing = DisruptionBudget { selector: Selector::nothing(), ..budget("a", "", 0) };
    let elsewhere = DisruptionBudget { name: NamespacedName::new("other", "b"), ..budget("b", "", 0) };
    let budgets = DisruptionBudgets::from_iter([nothing, elsewhere]);
    assert_eq!(budgets.covering(&pod(|_| {})).count(), 0);
    assert_eq!(budgets.iter().len(), 2);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_index_finds_what_a_scan_finds(
        changes in prop::collection::vec(
            ("[a-e]", prop::option::weighted(0.8, prop::collection::vec(r"[kl](=[xy]|!=x| in \(x,y\))?|![kl]", 0..3))),
            0..20,
        ),
        labels in prop::collection::btree_map("[kl]", "[xyz]", 0..3),
    ) {
        let (mut indexed, mut plain) = (DisruptionBudgets::default(), BTreeMap::new());
        for (name, selector) in changes {
            match selector.map(|parts| budget(&name, &parts.join(","), 1)) {
                Some(budget) => {
                    indexed.set(budget.clone());
                    plain.insert(name, budget);
                }
                None => prop_assert_eq!(indexed.remove(&NamespacedName::new("default", &*name)), plain.remove(&name).is_some()),
            }
        }
        let pod = pod(|shape| shape.labels = labels.into_iter().collect());
        let mut found: Vec<_> = indexed.covering(&pod).collect();
        found.sort_by_key(|budget| &budget.name);
        prop_assert_eq!(found, plain.values().filter(|budget| budget.covers(&pod)).collect::<Vec<_>>());
        prop_assert!(indexed.iter().eq(plain.values()));
    }
}
