use serde_json::{Value, json};
use vpa_priority::{Workload, WorkloadRef};

use super::*;

fn vpa(spec: Value) -> Value {
    let recommended = json!([{"containerName": "app", "target": {"cpu": "1", "memory": "1Gi"}}]);
    let mut vpa = json!({"metadata": {"name": "web"}, "spec": spec, "status": {"recommendation": {"containerRecommendations": recommended}}});
    vpa["spec"]["targetRef"] = json!({"kind": "ReplicaSet", "name": "web"});
    vpa
}

fn cluster() -> Cluster {
    let mut cluster = Cluster::default();
    let policies = json!([{"containerName": "*", "maxAllowed": {"cpu": "800m"}}]);
    cluster.edit(&"shop".into(), |objects, _| {
        objects.set_workload(WorkloadRef::new("apps/v1", "ReplicaSet", "web"), Some(Workload::default()));
        objects.set_vpa(
            "web".into(),
            serde_json::from_value(vpa(json!({"resourcePolicy": {"containerPolicies": policies}}))).ok(),
        );
    });
    cluster
}

fn pod_review(containers: Value) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": true});
    json!({"request": {
        "uid": "1", "namespace": "shop", "operation": "CREATE", "resource": {"group": "", "resource": "pods"},
        "object": {"metadata": {"ownerReferences": [owner]}, "spec": {"containers": containers}},
    }})
}

fn vpa_review(vpa: Value, stored: Value) -> Value {
    let resource = json!({"group": "autoscaling.k8s.io", "resource": "verticalpodautoscalers"});
    json!({"request": {"uid": "1", "operation": "UPDATE", "resource": resource, "object": vpa, "oldObject": stored}})
}

fn verdict(review: &Value) -> Verdict {
    Review::read(review.to_string().as_bytes()).unwrap().judge(&cluster(), false)
}

fn patched(review: &Value, verdict: Verdict) -> Value {
    let (mut object, patch) = (review["request"]["object"].clone(), verdict.patch.into());
    json_patch::patch(&mut object, &serde_json::from_value::<json_patch::Patch>(patch).unwrap()).unwrap();
    object
}

#[test]
fn a_pod_gets_its_size_and_keeps_what_is_not_ours() {
    let resources = json!({"claims": [{"name": "gpu"}], "limits": {"cpu": "2", "example.com/dongle": "1"}});
    let review = pod_review(json!([{"name": "proxy"}, {"name": "app", "resources": resources}]));
    let pod = patched(&review, verdict(&review));
    let sized = json!({
        "claims": [{"name": "gpu"}],
        "requests": {"cpu": "800m", "memory": "1Gi"},
        "limits": {"cpu": "800m", "example.com/dongle": "1"},
    });
    assert_eq!(pod["spec"]["containers"], json!([{"name": "proxy"}, {"name": "app", "resources": sized}]));
    let updates =
        "Pod resources updated by web: container 1: cpu capped to maxAllowed, cpu request, memory request, cpu limit";
    assert_eq!(pod["metadata"]["annotations"], json!({"vpaUpdates": updates, "vpaObservedContainers": "proxy, app"}));
}

#[test]
fn a_pod_that_is_unreadable_or_past_the_limits_is_admitted_as_it_is() {
    let app = json!({"name": "app"});
    for containers in [
        json!([{"name": "app", "resources": {"requests": {"cpu": "much"}}}]),
        json!(vec![app.clone(); MAX_CONTAINERS + 1]),
        json!([{"name": "app", "resizePolicy": vec![json!({}); MAX_VALUES]}]),
    ] {
        let verdict = verdict(&pod_review(containers));
        assert!(verdict.refusal.is_none() && verdict.patch.is_empty());
    }
    assert!(Review::read("[".repeat(1 << 20).as_bytes()).is_none());
}

#[test]
fn a_vpa_is_defaulted_warned_or_refused() {
    let mode = |mode| vpa(json!({"updatePolicy": {"updateMode": mode}}));
    let refused = |new, stored| verdict(&vpa_review(new, stored)).refusal.map(|refusal| refusal.field);
    let review = vpa_review(vpa(json!({})), Value::Null);
    assert_eq!(patched(&review, verdict(&review)), mode("Recreate"));
    assert_eq!(verdict(&vpa_review(mode("Auto"), Value::Null)).warnings.len(), 1);
    assert_eq!(verdict(&vpa_review(vpa(json!({"startupBoost": {}})), Value::Null)).warnings.len(), 1);
    for wrong in ["InPlace", "Never"] {
        assert_eq!(refused(mode(wrong), mode("Off")).as_deref(), Some("spec.updatePolicy.updateMode"));
        assert_eq!(refused(mode(wrong), mode(wrong)), None);
    }
}

/// Replaces or removes one value, at a random depth.
fn mutate(value: &mut Value, rng: &mut fastrand::Rng) {
    let children: Vec<_> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    if rng.u8(..8) > 0
        && let Some(child) = rng.choice(children)
    {
        return mutate(child, rng);
    }
    let odd = json!([null, true, -1, 1e308, u64::MAX, "", "8Ei", "-1", "1e999999", "1n", "\u{0}~/", [], [null], {}, {"": {}}]);
    *value = rng.choice(odd.as_array().unwrap()).unwrap().clone();
}

#[test]
fn no_review_panics_refuses_a_pod_or_yields_a_patch_that_fails() {
    let resources = json!({"requests": {"cpu": "1", "memory": "1Mi"}, "limits": {"cpu": "3", "memory": "1Gi"}});
    let policy = json!({"containerName": "*", "minAllowed": {"cpu": "1"}, "maxAllowed": {"cpu": "2"}, "controlledResources": ["cpu"]});
    let seeds = [
        pod_review(json!([{"name": "app", "resources": resources}, {"name": "proxy"}])),
        vpa_review(vpa(json!({"resourcePolicy": {"containerPolicies": [policy]}})), vpa(json!({}))),
    ];
    let (cluster, mut rng, mut patches) = (cluster(), fastrand::Rng::with_seed(1), 0);
    for round in 0..20_000 {
        let mut review = seeds[round % 2].clone();
        let part = if round % 5 == 0 { &mut review } else { &mut review["request"]["object"] };
        (0..rng.u8(1..3)).for_each(|_| mutate(part, &mut rng));
        let mut body = review.to_string().into_bytes();
        let garbled = round % 7 == 0;
        if garbled {
            let index = rng.usize(..body.len());
            body[index] = rng.u8(..);
        }
        let Some(read) = Review::read(&body) else { continue };
        let verdict = read.judge(&cluster, true);
        assert!(verdict.refusal.is_none() || matches!(read.subject, Subject::Vpa(_)), "{review}");
        if !garbled && !verdict.patch.is_empty() {
            let (mut object, patch) = (review["request"]["object"].clone(), verdict.patch.into());
            let applied = json_patch::patch(&mut object, &serde_json::from_value::<json_patch::Patch>(patch).unwrap());
            assert!(applied.is_ok(), "{review}: {applied:?}");
            patches += 1;
        }
    }
    assert!(patches > 1000, "{patches}");
}
