use std::time::Duration;

use kube_edge::{Change, Resource, Watch};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::server::Server;

#[derive(Deserialize)]
struct Thing {
    size: u32,
}

fn thing(name: &str, version: u32, size: impl Into<Value>) -> Value {
    json!({"metadata": {"name": name, "resourceVersion": version.to_string()}, "size": size.into()})
}

fn page(version: u32, next: &str, items: &[Value]) -> Value {
    json!({"metadata": {"resourceVersion": version.to_string(), "continue": next}, "items": items})
}

/// What a watch has told its reader, in short words.
struct Reader(mpsc::UnboundedReceiver<String>);

impl Reader {
    fn of(server: &Server, adjust: impl FnOnce(Watch<Thing>) -> Watch<Thing>) -> Self {
        let mut watch = adjust(Watch::json(&server.client, Resource::NODES.all()));
        let (sender, words) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            loop {
                for change in watch.next().await {
                    let word = match change {
                        Change::Applied(key, thing) => format!("{key}={}", thing.size),
                        Change::Unreadable(key, _) => format!("{key}=?"),
                        Change::Removed(key) => format!("-{key}"),
                        Change::InSync => "in-sync".to_owned(),
                        Change::Absent => "absent".to_owned(),
                        Change::OutOfDate(_) => "out-of-date".to_owned(),
                    };
                    sender.send(word).ok();
                }
            }
        });
        Self(words)
    }

    async fn sees(&mut self, expected: &str) {
        for word in expected.split(' ') {
            let seen = tokio::time::timeout(Duration::from_secs(60), self.0.recv()).await;
            assert_eq!(seen.ok().flatten().as_deref(), Some(word), "in {expected:?}");
        }
    }
}

#[tokio::test]
async fn a_paged_list_with_a_bad_object_is_followed_by_a_watch() {
    let mut server = Server::start().await;
    let mut reader = Reader::of(&server, |watch| watch);
    server.expect("GET /api/v1/nodes?limit=").await.ok(page(7, "a/b", &[thing("a", 1, 1), thing("b", 2, "large")]));
    server.expect("continue=a%2Fb").await.ok(page(7, "", &[thing("c", 3, 3)]));
    reader.sees("a=1 b=? c=3 in-sync").await;

    let stream = server.expect("resourceVersion=7").await.stream();
    stream.send("MODIFIED", thing("b", 8, 2));
    stream.send("DELETED", thing("a", 9, 1));
    reader.sees("b=2 -a").await;
}

#[tokio::test]
async fn an_expired_watch_lists_again_and_reports_what_vanished() {
    let mut server = Server::start().await;
    let mut reader = Reader::of(&server, |watch| watch);
    server.expect("limit=").await.ok(page(7, "", &[thing("a", 1, 1), thing("b", 2, 2)]));
    server.expect("watch=true").await.stream().send("ERROR", json!({"code": 410, "message": "too old"}));
    server.expect("limit=").await.ok(page(20, "", &[thing("b", 2, 2)]));
    reader.sees("a=1 b=2 in-sync out-of-date b=2 -a in-sync").await;

    // Expiry can also come as the answer itself, and in the middle of a list.
    server.expect("resourceVersion=20").await.refuse(410);
    server.expect("limit=").await.ok(page(30, "more", &[thing("c", 21, 3)]));
    server.expect("continue=more").await.refuse(410);
    server.expect("limit=").await.ok(page(40, "", &[]));
    reader.sees("out-of-date c=3 out-of-date -b -c in-sync").await;
}

#[tokio::test]
async fn a_hung_or_refused_watch_resumes_from_its_last_bookmark() {
    let mut server = Server::start().await;
    let mut reader = Reader::of(&server, |watch| watch.renewed_every(Duration::from_secs(3)));
    server.expect("limit=").await.ok(page(7, "", &[]));
    let hung = server.expect("resourceVersion=7").await.stream();
    hung.send("BOOKMARK", json!({"metadata": {"resourceVersion": "12"}}));
    server.expect("resourceVersion=12").await.refuse(429);
    let stream = server.expect("resourceVersion=12").await.stream();
    stream.send("ADDED", thing("a", 13, 1));
    reader.sees("in-sync out-of-date out-of-date a=1 in-sync").await;
}

#[tokio::test]
async fn only_an_optional_kind_may_be_absent() {
    let mut server = Server::start().await;
    let mut optional = Reader::of(&server, Watch::optional);
    server.expect("limit=").await.refuse(404);
    optional.sees("absent").await;

    let mut required = Reader::of(&server, |watch| watch);
    server.expect("limit=").await.refuse(404);
    server.expect("limit=").await.ok(json!({"metadata": {}, "error": "this is no list"}));
    required.sees("out-of-date out-of-date").await;
}
