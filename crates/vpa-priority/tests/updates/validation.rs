use serde_json::{Value, json};

use crate::fixtures::{amounts, policy, vpa};

#[test]
fn an_invalid_spec_names_its_field() {
    let update = |policy: Value| json!({"spec": {"updatePolicy": policy}});
    let of_container = |field: &str| format!("spec.resourcePolicy.containerPolicies[0].{field}");
    for (extra, field) in [
        (json!({"spec": {"targetRef": null}}), "spec.targetRef".to_owned()),
        (json!({"spec": {"targetRef": {"name": ""}}}), "spec.targetRef.name".to_owned()),
        (json!({"spec": {"targetRef": 7}}), "spec.targetRef".to_owned()),
        (json!({"spec": {"recommenders": [{"name": "a"}, {"name": "b"}]}}), "spec.recommenders".to_owned()),
        (json!({"spec": {"recommenders": [{"name": 1}]}}), "spec.recommenders[0].name".to_owned()),
        (update(json!({})), "spec.updatePolicy.updateMode".to_owned()),
        (update(json!({"updateMode": "Sometimes"})), "spec.updatePolicy.updateMode".to_owned()),
        (update(json!({"updateMode": "Off", "minReplicas": 0})), "spec.updatePolicy.minReplicas".to_owned()),
        (policy(json!({"containerName": ""})), of_container("containerName")),
        (policy(json!({"mode": "On"})), of_container("mode")),
        (policy(json!({"mode": "Off", "controlledValues": "RequestsAndLimits"})), of_container("controlledValues")),
        (policy(json!({"minAllowed": amounts("2"), "maxAllowed": amounts("1")})), of_container("maxAllowed.cpu")),
        (policy(json!({"minAllowed": amounts("100u")})), of_container("minAllowed.cpu")),
        (policy(json!({"maxAllowed": amounts("- 100m")})), of_container("maxAllowed.memory")),
        (policy(json!({"maxAllowed": amounts("- 1GB")})), of_container("maxAllowed.memory")),
    ] {
        assert_eq!(vpa(&[], extra.clone()).invalid.map(|invalid| invalid.field), Some(field), "{extra}");
    }
}

#[test]
fn a_broken_policy_hides_neither_the_target_nor_the_recommender() {
    let broken = vpa(&[], json!({"spec": {"updatePolicy": 1, "recommenders": [{"name": "theirs"}]}}));
    assert!(broken.invalid.is_some() && broken.spec.target.is_some() && !broken.spec.is_served_by("default"));
}

#[test]
fn only_a_newly_added_controlled_resource_is_refused() {
    let spec = vpa(&[], policy(json!({"controlledResources": ["cpu", "storage"]}))).spec;
    let refusal = spec.validate_controlled_resources(None).unwrap_err();
    assert_eq!(refusal.field, "spec.resourcePolicy.containerPolicies[0].controlledResources");
    assert_eq!(spec.validate_controlled_resources(Some(&spec)), Ok(()));
}
