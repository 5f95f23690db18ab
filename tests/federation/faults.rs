//! Crashes, hangs, refusals and elections.

use anyhow::Result;
use federation_hpa::MemberState;
use serde_json::json;

use super::*;

const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";

/// Takes one verb from one of a role's rules, or gives it back, and waits until that is in force.
async fn withhold(cluster: &Api, role: &str, mut rules: Value, rule: usize, verb: &str, withheld: bool) -> Result<()> {
    if let Some(verbs) = rules[rule]["verbs"].as_array_mut().filter(|_| withheld) {
        verbs.retain(|granted| granted != verb);
        verbs.push(json!("get"));
    }
    cluster.patch(&format!("{ROLES}/{role}"), json!({ "rules": rules })).await?;
    let resource = rules[rule]["resources"][0].as_str().unwrap_or_default();
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
        "spec": {"user": format!("system:serviceaccount:default:{role}"), "resourceAttributes": {
            "group": rules[rule]["apiGroups"][0], "resource": resource, "subresource": subresource, "verb": verb,
        }},
    });
    wait_for("the role", async || Ok(cluster.create(review.clone()).await?["status"]["allowed"] == !withheld)).await
}

#[tokio::test]
async fn a_crash_between_lowering_and_raising_loses_nothing() -> Result<()> {
    let Some(clusters) = Cluster::start_many::<2>().await? else { return Ok(()) };
    let [a, b] = &clusters;
    let mut program = federate(&prepare(&clusters).await?)?;
    a.create(federated("web")).await?;
    reach(&program, &clusters, [10, 10], CEILING).await?;
    for member in ["a", "b"] {
        state(&program, a, member, MemberState::Active).await?;
    }

    // The giver is lowered, but the raise cannot be entered in the status.
    withhold(a, "hub", hub_rules(), 1, "update", true).await?;
    report_load(b, 19).await?;
    reach(&program, &clusters, [1, 10], CEILING).await?;
    program.crash_and_restart().await?;
    event(a, "HubWriteFailed").await?;
    assert_eq!(maximum(b).await?, 10);

    // The raise is entered, but cannot be made.
    withhold(b, "member", member_rules(), 0, "patch", true).await?;
    withhold(a, "hub", hub_rules(), 1, "update", false).await?;
    assert!(state(&program, a, "b", MemberState::Failing).await?.contains("no permission to patch"));
    assert_eq!(status(a).await?.members[1].raise.map(|raise| raise.max_replicas), Some(19));
    program.crash_and_restart().await?;
    program
        .wait_for("a refusal", async || Ok(program.metric("federation_writes_total", &["error"]).await? > 0.0))
        .await?;

    withhold(b, "member", member_rules(), 0, "patch", false).await?;
    reach(&program, &clusters, [1, 19], CEILING).await
}

#[tokio::test]
async fn a_member_that_hangs_is_lost_and_then_lowered_on_its_return() -> Result<()> {
    let Some(clusters) = Cluster::start_many::<2>().await? else { return Ok(()) };
    let [a, b] = &clusters;
    let mut program = federate(&prepare(&clusters).await?)?;
    a.create(federated("web")).await?;
    reach(&program, &clusters, [10, 10], CEILING).await?;
    state(&program, a, "b", MemberState::Active).await?;

    // The controller starts afresh, and has only the status to tell it what b holds.
    b.signal_server("STOP")?;
    program.crash_and_restart().await?;
    report_load(a, 50).await?;
    a.patch(FEDERATED, json!({"spec": {"maxReplicas": 24}})).await?;
    program.wait_for("a to get what is free", async || Ok(maximum(a).await? == 14)).await?;
    state(&program, a, "b", MemberState::Silent).await?;
    assert_eq!(maximum(a).await?, 14);

    a.patch(FEDERATED, json!({"spec": {"lostAfter": "1s"}})).await?;
    program.wait_for("a to get all", async || Ok(maximum(a).await? == 24)).await?;
    let reported = async || Ok(program.metric("federation_possible_overshoot_replicas", &[]).await? == 10.0);
    program.wait_for("the overshoot to be reported", reported).await?;
    event(a, "MemberLost").await?;

    b.signal_server("CONT")?;
    reach(&program, &clusters, [23, 1], 34).await?;
    let log = program.log();
    assert!(log.find("b: 1..10 to 1..1").is_some_and(|first| log.find("to 1..23").is_none_or(|second| first < second)));
    program.wait_for("the overshoot to end", async || Ok(status(a).await?.possible_overshoot == 0)).await
}
