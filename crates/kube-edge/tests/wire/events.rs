use kube_edge::{Duplicates, ObjectRef, Recorder, Severity};

use crate::server::Server;

fn pod(name: &str) -> ObjectRef {
    ObjectRef::pod("shop", name, "uid")
}

#[tokio::test]
async fn a_pod_gets_one_event_per_reason() {
    let mut server = Server::start().await;
    let recorder = Recorder::spawn(&server.client, "tester", Duplicates::Drop);
    for (reason, message) in [("Waiting", "first"), ("Waiting", "second"), ("Helped", "third")] {
        recorder.record(pod("web"), Severity::Normal, reason, message);
    }
    for message in ["first", "third"] {
        let call = server.expect("POST /api/v1/namespaces/shop/events").await;
        assert_eq!((&call.body["message"], &call.body["source"]["component"]), (&message.into(), &"tester".into()));
        call.echo();
    }
}

#[tokio::test]
async fn counted_repeats_share_one_object() {
    let mut server = Server::start().await;
    let recorder = Recorder::spawn(&server.client, "tester", Duplicates::Count);
    (0..2).for_each(|_| recorder.record(ObjectRef::node("a"), Severity::Warning, "Stuck", "again"));
    let first = server.expect("POST /api/v1/namespaces/default/events").await;
    let name = first.body["metadata"]["name"].as_str().expect("a name").to_owned();
    first.echo();
    assert_eq!(server.expect(&format!("PATCH /api/v1/namespaces/default/events/{name}")).await.body["count"], 2);
}

#[tokio::test]
async fn a_flood_about_pods_is_cut_short_and_holds_up_no_other_event() {
    let mut server = Server::start().await;
    let recorder = Recorder::spawn(&server.client, "tester", Duplicates::Drop);
    (0..5000).for_each(|index| recorder.record(pod(&format!("web-{index}")), Severity::Normal, "Waiting", ""));
    assert!(!recorder.has_room_for_pods());
    recorder.record(ObjectRef::node("a"), Severity::Normal, "ScaleDown", "");
    assert_eq!(server.next().await.body["reason"], "ScaleDown");
}
