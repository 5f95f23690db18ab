use serde_json::{Value, json};
use vpa_priority::{Cap, LimitRange, MEMORY_RATIOS, NodeSizes, Resource, Sizing, Vpa};

use crate::fixtures::{amounts, container, pod, policy, read, recommended, vpa, with};

const GI: i64 = 1 << 30;

fn range(items: Value) -> LimitRange {
    read(json!({"spec": {"limits": items}}))
}

fn size(vpa: &Vpa, containers: &[Value], range: &LimitRange, nodes: &[[i64; 2]]) -> Sizing {
    Sizing::new(vpa, &pod("p", containers, json!({})).shape, range, &nodes.iter().copied().collect())
}

fn shown(sizing: &Sizing) -> Vec<String> {
    sizing.containers.iter().map(|it| format!("{} / {}", it.resources.requests, it.resources.limits)).collect()
}

/// One container, with no LimitRange and no nodes.
fn one(requests: &str, limits: &str, target: &str, extra: Value) -> String {
    let vpa = vpa(&[recommended("app", "", target, "")], extra);
    shown(&size(&vpa, &[container("app", requests, limits)], &LimitRange::default(), &[])).concat()
}

fn used(message: &str) -> Value {
    json!({"status": {"conditions": [{"type": "MemoryUsageAboveTarget", "status": "True", "message": message}]}})
}

#[test]
fn limits_keep_their_ratio() {
    assert_eq!(one("100m 1Gi", "250m 1Gi", "333m 2Gi", json!({})), "cpu=333m memory=2Gi / cpu=832m memory=2Gi");
    assert_eq!(one("100m 1Gi", "", "1 2Gi", json!({})), "cpu=1 memory=2Gi / ");
    assert_eq!(one("", "2", "1", json!({})), "cpu=1 / cpu=1");
    assert_eq!(one("1", "2", "0", json!({})), "cpu=0 / ");
    assert_eq!(one("- 1", "- 1Ei", "- 1Gi", json!({})), format!("memory=1Gi / memory={}", i64::MAX));
}

#[test]
fn the_policy_bounds_and_selects() {
    let bounded = policy(json!({"minAllowed": amounts("2 0"), "maxAllowed": amounts("3 1Gi")}));
    assert_eq!(one("1 1Gi", "", "1 2Gi", bounded), "cpu=2 memory=1Gi / ");
    assert_eq!(one("1 1Gi", "", "2 2Gi", policy(json!({"controlledResources": ["memory"]}))), "memory=2Gi / ");
    assert_eq!(one("1 1Gi", "", "2 2Gi", policy(json!({"mode": "Off"}))), "");
    let requests_only = policy(json!({"controlledValues": "RequestsOnly"}));
    assert_eq!(one("1 1Gi", "2 4Gi", "3 2Gi", requests_only), "cpu=2 memory=2Gi / ");

    let policies = json!([{"containerName": "*", "maxAllowed": amounts("1")}, {"containerName": "app"}]);
    assert_eq!(one("1", "", "5", json!({"spec": {"resourcePolicy": {"containerPolicies": policies}}})), "cpu=5 / ");
}

#[test]
fn a_container_limit_range_holds_for_the_limit_too() {
    let range = range(json!([
        {"type": "Container", "max": amounts("8"), "min": amounts("- 64Mi"), "default": amounts("- 1Gi")},
        {"type": "Container", "max": amounts("2"), "min": amounts("- 256Mi")},
    ]));
    let (wanted, app) = ([recommended("app", "", "3 100Mi", "")], [container("app", "100m 512Mi", "400m")]);
    let sizing = size(&vpa(&wanted, json!({})), &app, &range, &[]);
    assert_eq!(shown(&sizing), ["cpu=500m memory=256Mi / cpu=2 memory=512Mi"]);
    assert_eq!(
        sizing.containers[0].caps,
        [(Resource::Cpu, Cap::LimitRangeMax), (Resource::Memory, Cap::LimitRangeMin)]
    );

    let overriding = vpa(&wanted, policy(json!({"minAllowed": amounts("1")})));
    assert_eq!(shown(&size(&overriding, &app, &range, &[])), ["cpu=1 memory=256Mi / cpu=4 memory=512Mi"]);
}

#[test]
fn a_pod_limit_range_scales_the_recommended_containers_together() {
    let range = range(json!([{"type": "Pod", "max": amounts("4"), "min": amounts("- 4Gi")}]));
    let vpa = vpa(&[recommended("a", "", "2 512Mi", ""), recommended("b", "", "1 1Gi", "")], json!({}));
    let containers = ["a", "b", "other"].map(|name| container(name, "500m 1Gi", "1 1Gi"));
    assert_eq!(
        shown(&size(&vpa, &containers, &range, &[])),
        ["cpu=1 memory=1Gi / cpu=2 memory=1Gi", "cpu=500m memory=2Gi / cpu=1 memory=2Gi"],
    );
}

#[test]
fn a_pod_is_never_sized_beyond_the_largest_node() {
    let vpa = vpa(&[recommended("a", "6 6Gi", "6 6Gi", ""), recommended("b", "", "2 6Gi", "")], json!({}));
    let containers = ["a", "b", "other"].map(|name| container(name, "1 1Gi", ""));
    let on = |nodes: &[[i64; 2]]| size(&vpa, &containers, &LimitRange::default(), nodes);

    assert_eq!(shown(&on(&[[1000, GI], [9000, 13 * GI]])), ["cpu=6 memory=6Gi / ", "cpu=2 memory=6Gi / "]);
    // One node has the CPU and another the memory, but the pod has to fit one of them.
    let capped = on(&[[64_000, 4 * GI], [5000, 64 * GI]]);
    assert_eq!(shown(&capped), ["cpu=3 memory=6Gi / ", "cpu=1 memory=6Gi / "]);
    assert_eq!(capped.recommendation.containers[0].lower_bound.to_string(), "cpu=2700m memory=6Gi");
}

#[test]
fn sidecars_and_overhead_take_room_on_the_node() {
    let sidecar = with(container("proxy", "500m", ""), json!({"restartPolicy": "Always"}));
    let extra =
        json!({"spec": {"initContainers": [sidecar, container("setup", "3", "")], "overhead": amounts("250m")}});
    let shape = pod("p", &[container("app", "1", "")], extra).shape;
    let vpa = vpa(&[recommended("app", "", "9", "")], policy(json!({"minAllowed": amounts("8")})));
    let nodes = NodeSizes::from_iter([[4000, GI]]);
    assert_eq!(shown(&Sizing::new(&vpa, &shape, &LimitRange::default(), &nodes)), ["cpu=3250m / "]);
}

#[test]
fn a_pod_meant_for_a_node_yet_to_come_is_not_shrunk_to_fit() {
    let vpa = vpa(&[recommended("app", "", "- 70Gi", "")], json!({}));
    let sizing = size(&vpa, &[container("app", "- 60Gi", "")], &LimitRange::default(), &[[2000, 8 * GI]]);
    assert_eq!(shown(&sizing), ["memory=60Gi / "]);
}

#[test]
fn no_memory_limit_falls_below_recent_usage() {
    assert_eq!(one("- 2Gi", "- 4Gi", "- 1Gi", used("proxy=9Gi, app=3Gi")), "memory=1Gi / memory=3Gi");
    assert_eq!(one("- 2Gi", "- 8Gi", "- 1Gi", used("app=3Gi")), "memory=1Gi / memory=4Gi");
    assert_eq!(one("- 4Gi", "- 4Gi", "- 1Gi", used("app=3Gi")), "memory=3Gi / memory=3Gi");
    assert_eq!(one("- 2Gi", "", "- 1Gi", used("app=3Gi")), "memory=1Gi / ");
    let capped = with(used("app=3Gi"), policy(json!({"maxAllowed": amounts("- 1Gi")})));
    assert_eq!(one("- 4Gi", "- 4Gi", "- 1Gi", capped), "memory=1Gi / memory=3Gi");
}

#[test]
fn recent_usage_never_makes_a_pod_that_its_limit_range_would_refuse() {
    let vpa = vpa(&[recommended("app", "", "- 1Gi", "")], used("app=6Gi"));
    for item in [
        json!({"type": "Container", "max": amounts("- 3Gi")}),
        json!({"type": "Container", "maxLimitRequestRatio": amounts("- 3")}),
        json!({"type": "Pod", "max": amounts("- 4Gi")}),
    ] {
        let containers = [container("app", "- 1Gi", "- 2Gi"), container("other", "- 1Gi", "- 1Gi")];
        assert_eq!(shown(&size(&vpa, &containers, &range(json!([item])), &[])), ["memory=1Gi / memory=3Gi"]);
    }
}

#[test]
fn a_pod_with_resources_of_its_own_is_left_alone() {
    let shape =
        pod("p", &[container("app", "1", "")], json!({"spec": {"resources": {"requests": amounts("1")}}})).shape;
    let vpa = vpa(&[recommended("app", "", "2", "")], json!({}));
    assert_eq!(Sizing::new(&vpa, &shape, &LimitRange::default(), &NodeSizes::default()), Sizing::default());
}

#[test]
fn absurd_amounts_give_requests_within_their_limits() {
    const AMOUNTS: [&str; 10] = ["-", "0", "1n", "1", "3", "7Mi", "8Ei", "1e40", "-1", "-8Ei"];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut any = || [(); 2].map(|()| AMOUNTS[rng.usize(..AMOUNTS.len())]).join(" ");
    for _ in 0..2000 {
        let wanted = ["a", "b"].map(|name| recommended(name, &any(), &any(), &any()));
        let vpa = vpa(&wanted, used(&format!("a={}", &any()[..1])));
        let items =
            ["Pod", "Container"].map(|kind| json!({"type": kind, "min": amounts(&any()), "max": amounts(&any())}));
        let containers = ["a", "b", "c"].map(|name| container(name, &any(), &any()));
        for sized in size(&vpa, &containers, &range(json!(items)), &[[4000, GI], [i64::MAX, 1]]).containers {
            for (resource, request) in sized.resources.requests.iter() {
                let request = resource.amount(request);
                assert!(
                    request >= 0 && sized.resources.limits.amount(resource).is_none_or(|it| it >= request),
                    "{sized:?}"
                );
            }
        }
    }
}

#[test]
fn a_limit_raised_to_recent_usage_does_not_become_the_ratio() {
    let spiky = vpa(&[recommended("app", "", "- 256Mi", "")], used("app=2Gi"));
    let (unlimited, nodes) = (LimitRange::default(), NodeSizes::default());
    let template = pod("p", &[container("app", "- 1Gi", "- 2Gi")], json!({})).shape;
    let first = Sizing::new(&spiky, &template, &unlimited, &nodes);
    assert_eq!(shown(&first), ["memory=256Mi / memory=2Gi"]);

    let noted = |ratios: &str| {
        let metadata = json!({"metadata": {"annotations": {MEMORY_RATIOS: ratios}}});
        pod("p", &[container("app", "- 256Mi", "- 2Gi")], metadata).shape
    };
    let raised = noted(&first.memory_ratios(&template).unwrap());
    let again = Sizing::new(&spiky, &raised, &unlimited, &nodes);
    assert_eq!((shown(&again), again.memory_ratios(&raised)), (shown(&first), None));

    let grown = vpa(&[recommended("app", "", "- 2Gi", "")], json!({}));
    for range in [range(json!([{"type": "Container", "max": amounts("- 4Gi")}])), unlimited.clone()] {
        assert_eq!(shown(&Sizing::new(&grown, &raised, &range, &nodes)), ["memory=2Gi / memory=4Gi"]);
    }
    for unusable in ["app=0:5", "app=5:1", "app=x", "application=1:2"] {
        assert_eq!(shown(&Sizing::new(&grown, &noted(unusable), &unlimited, &nodes)), ["memory=2Gi / memory=16Gi"]);
    }
}
