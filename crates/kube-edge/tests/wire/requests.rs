use std::time::Duration;

use kube_edge::{Client, Connection, Failure, RateLimit, Resource};
use serde_json::{Value, json};
use tokio::join;

use crate::server::Server;

#[tokio::test]
async fn a_refusal_names_the_missing_permission() {
    let mut server = Server::start().await;
    let (client, lease) = (server.client.clone(), Resource::LEASES.namespace("ops").named("lock"));
    let (result, ()) = join!(client.get::<Value>(&lease), async { server.next().await.answer(403, "<html>".into()) });
    assert_eq!(
        result.expect_err("a refusal").to_string(),
        r#"no permission to get leases.coordination.k8s.io "lock" in namespace "ops": Forbidden (HTTP 403)"#
    );
}

#[tokio::test]
async fn a_refusal_keeps_its_causes() {
    let mut server = Server::start().await;
    let client = server.client.clone();
    let status = json!({"message": "no", "details": {"causes": [{"reason": "DisruptionBudget"}]}}).to_string();
    let refuse = async { server.next().await.answer(429, status.into()) };
    let (result, ()) = join!(client.evict("shop", "web", None, None), refuse);
    assert_eq!(result.expect_err("a refusal").status().expect("a status").causes, ["DisruptionBudget"]);
}

#[tokio::test]
async fn a_silent_server_runs_into_the_deadline() {
    let server = Server::start().await;
    let deadline = Duration::from_millis(50);
    let result = server.client.with_deadline(deadline).get::<Value>(&Resource::NODES.named("a")).await;
    assert_eq!(result.expect_err("no answer").failure, Failure::TimedOut(deadline));
}

#[tokio::test]
async fn guarded_writes_and_names_that_address_something_else_are_never_sent() {
    let server = Server::start().await;
    let mut results = vec![server.client.read_only().delete(&Resource::NODES.named("a"), None).await];
    for name in ["", "..", "a/status"] {
        results.push(server.client.delete(&Resource::NODES.named(name), None).await);
    }
    for result in results {
        assert!(matches!(result.expect_err("withheld").failure, Failure::Withheld(_)));
    }
}

#[tokio::test]
async fn an_edit_keeps_unknown_fields_and_starts_again_after_a_conflict() {
    let mut server = Server::start().await;
    let (client, node) = (server.client.clone(), Resource::NODES.named("a"));
    let (result, ()) = join!(client.modify(&node, |node| node["edited"] = true.into()), async {
        server.expect("GET").await.ok(json!({"novel": 1}));
        server.expect("PUT").await.refuse(409);
        server.expect("GET").await.ok(json!({"novel": 2}));
        server.expect("PUT /api/v1/nodes/a").await.echo();
    });
    assert_eq!(result, Ok(json!({"novel": 2, "edited": true})));
}

#[tokio::test]
async fn an_eviction_succeeds_only_if_that_very_pod_goes_or_is_gone() {
    let mut server = Server::start().await;
    let client = server.client.clone();
    for (code, holder, evicted) in [(404, "", true), (429, "", false), (409, "u1", false), (409, "u2", true)] {
        let (result, ()) = join!(client.evict("shop", "web", Some("u1"), Some(30)), async {
            let call = server.expect("POST /api/v1/namespaces/shop/pods/web/eviction").await;
            assert_eq!(call.body["deleteOptions"], json!({"gracePeriodSeconds": 30, "preconditions": {"uid": "u1"}}));
            call.refuse(code);
            if code == 409 {
                server.expect("GET").await.ok(json!({"metadata": {"uid": holder}}));
            }
        });
        assert_eq!(result.is_ok(), evicted, "{code} {holder}");
    }
}

#[tokio::test]
async fn a_broken_kubeconfig_is_not_quoted() {
    let file = tempfile::NamedTempFile::new().expect("a file");
    std::fs::write(&file, "users:\n- user: {token: hunter2\n").expect("a write");
    let connection = Connection::Kubeconfig { path: Some(file.path().into()), context: None };
    let error = Client::connect(connection, RateLimit::NONE).await.expect_err("a mistake").to_string();
    assert!(error.contains("malformed at line") && !error.contains("hunter2"), "{error}");
}
