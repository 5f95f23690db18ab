use std::time::Duration;

use core_types::{DurationError, Labels, Quantity, Selector, Timestamp, format_duration, parse_duration};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

#[test]
fn quantity_vectors() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/vectors/quantity.jsonl");
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let parsed = case["input"].as_str().unwrap().parse::<Quantity>();
        if case.get("error").is_some() {
            assert!(parsed.is_err(), "{line}");
            continue;
        }
        let quantity = parsed.unwrap();
        assert_eq!(quantity.checked_milli(), case["milliValue"].as_i64(), "{line}");
        assert_eq!(quantity.checked_units(), case["value"].as_i64(), "{line}");
        assert_eq!(quantity.to_string(), case["canonical"], "{line}");
    }
}

#[test]
fn absurd_quantities_saturate() {
    let parse = |text: &str| text.parse::<Quantity>().unwrap();
    assert_eq!(parse("1e2000000000").units(), i64::MAX);
    assert_eq!(parse("-1e2000000000").milli(), i64::MIN);
    assert_eq!(parse("1e-2000000000").nanos(), 1);
    assert_eq!(parse("8Ei").milli(), i64::MAX);
}

#[test]
fn quantities_may_be_bare_numbers() {
    let quantities: Vec<Quantity> = serde_json::from_str(r#"[2, 0.1, "250m"]"#).unwrap();
    assert_eq!(quantities.iter().map(|quantity| quantity.milli()).collect::<Vec<_>>(), [2000, 100, 250]);
}

#[test]
fn durations_follow_go() {
    for (text, millis) in [("0", 0), ("-0s", 0), ("1h30m", 5_400_000), ("1.5s", 1500), (".5m", 30_000), ("+2.s", 2000)]
    {
        assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
    }
    for text in ["", "5", "1d", "s", ".s", "1h 2m", "1h-2m", "3000000h"] {
        assert_eq!(parse_duration(text), Err(DurationError::Invalid(text.into())));
    }
    assert_eq!(parse_duration("-1s"), Err(DurationError::Negative("-1s".into())));
    for text in ["0s", "10m0s", "1h0m0.5s", "1.5ms", "20s", "7ns"] {
        assert_eq!(format_duration(parse_duration(text).unwrap()), text);
    }
}

#[test]
fn selectors_follow_kubectl() {
    let labels = Labels::from([("app", "web"), ("example.com/generation", "7")]);
    let matches = |text: &str| text.parse::<Selector>().unwrap().matches(&labels);
    for text in
        ["", "app", "!spot", "app == web", "tier!=db", "app in (db, web),example.com/generation>5", "a notin (b)"]
    {
        assert!(matches(text), "{text}");
    }
    for text in ["!app", "app=", "app notin (web,db)", "example.com/generation<7", "app>1", "app=web,spot"] {
        assert!(!matches(text), "{text}");
    }
    for text in ["=web", "app=web,", "app in web", "!app=web", "app=a b", "app in (a"] {
        assert!(text.parse::<Selector>().is_err(), "{text}");
    }
    assert!(!Selector::nothing().matches(&labels));
}

#[test]
fn time_saturates() {
    let time: Timestamp = "2026-01-01T01:00:00+01:00".parse().unwrap();
    assert_eq!(time.to_string(), "2026-01-01T00:00:00Z");
    assert_eq!(time + Duration::MAX, Timestamp::MAX);
    assert_eq!(time.since(Timestamp::MAX), Duration::ZERO);
    assert_eq!("9000-01-01T00:00:00Z".parse(), Ok(Timestamp::MAX));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_quantity_survives_its_spelling(text in "[+-]?[0-9]{0,22}(\\.[0-9]{0,14})?([numkMGTPE]|[KMGTPE]i|e-?[0-9]{1,2}|.)") {
        if let Ok(quantity) = text.parse::<Quantity>() {
            prop_assert_eq!(quantity.to_string().parse(), Ok(quantity));
        }
    }

    #[test]
    fn a_duration_survives_its_spelling(text in "[+-]?([0-9]{0,8}\\.?[0-9]{0,12}(ns|µs|ms|s|m|h|.)){1,3}") {
        if let Ok(duration) = parse_duration(&text) {
            prop_assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
        }
    }

    #[test]
    fn a_selector_is_read_whole_or_refused(text in "([a!=<(), é1]|in|notin){0,12}") {
        if let Ok(selector) = text.parse::<Selector>() {
            prop_assert_eq!(selector.is_empty(), text.trim().is_empty());
        }
    }
}
