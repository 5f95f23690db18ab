use std::time::{Duration, Instant};

use kube_edge::{Election, Leader, LeaseLost, LeaseTiming, Resource};
use serde_json::{Value, json};
use tokio::join;

use crate::server::Server;

fn candidate(server: &Server, renew_deadline: Duration) -> Election {
    let timing = LeaseTiming::new(renew_deadline * 2, renew_deadline, Duration::from_millis(50));
    Election::new(&server.client, "ops", "lock", timing.expect("a valid timing"))
}

async fn first_leader(server: &mut Server, renew_deadline: Duration) -> Leader {
    let election = candidate(server, renew_deadline);
    let (leader, ()) = join!(election.acquire(), async {
        server.expect("GET /apis/coordination.k8s.io/v1/namespaces/ops/leases/lock").await.refuse(404);
        server.expect("POST").await.echo();
    });
    leader
}

/// Its clock is years behind, which must not make its Lease look expired.
fn rivals_lease() -> Value {
    json!({
        "metadata": {"name": "lock", "resourceVersion": "5"},
        "spec": {"holderIdentity": "rival", "leaseDurationSeconds": 1, "renewTime": "2001-01-01T00:00:00.000000Z"},
    })
}

#[tokio::test]
async fn a_standby_waits_out_the_holders_duration_by_its_own_clock() {
    let mut server = Server::start().await;
    let (election, began) = (candidate(&server, Duration::from_secs(60)), Instant::now());
    let identity = election.identity().to_owned();
    assert_ne!(identity, candidate(&server, Duration::from_secs(60)).identity());
    let (leader, ()) = join!(election.acquire(), async {
        let claim = loop {
            match server.next().await {
                call if call.line.starts_with("GET") => call.ok(rivals_lease()),
                call => break call,
            }
        };
        assert!(claim.line.starts_with("PUT") && began.elapsed() >= Duration::from_secs(1));
        assert_eq!(claim.body["metadata"]["resourceVersion"], "5");
        assert_eq!(claim.body["spec"]["holderIdentity"], identity);
        claim.echo();
    });
    assert!(leader.leadership().is_certain());
}

#[tokio::test]
async fn a_leader_whose_lease_is_taken_stops() {
    let mut server = Server::start().await;
    let mut leader = first_leader(&mut server, Duration::from_secs(60)).await;
    let (lost, ()) = join!(leader.hold(), async {
        server.expect("PUT").await.refuse(500);
        server.expect("PUT").await.echo();
        server.expect("PUT").await.refuse(409);
        server.expect("GET").await.ok(rivals_lease());
    });
    assert!(matches!(lost, LeaseLost::Taken(holder) if holder == "rival"));
    assert!(!leader.leadership().is_certain());
}

#[tokio::test]
async fn a_frozen_leader_writes_nothing_when_it_wakes() {
    let (mut server, deadline) = (Server::start().await, Duration::from_secs(3));
    let mut leader = first_leader(&mut server, deadline).await;
    let client = leader.leadership().guard(&server.client);
    std::thread::sleep(deadline);
    let error = client.delete(&Resource::NODES.named("a"), None).await.expect_err("withheld");
    assert!(error.to_string().contains("the lease is in doubt"));
    assert!(matches!(leader.hold().await, LeaseLost::Expired(_)));
}

/// The leader's last renewal falls anywhere between two of the standby's reads, one of which may also hang.
#[tokio::test(start_paused = true)]
async fn by_default_a_standby_takes_over_within_25_seconds_and_never_within_15() {
    // Paused time jumps to the next timer whenever all tasks wait, even for a socket. This keeps the jumps small.
    tokio::spawn(async {
        loop {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    });
    for (offset, hangs_after) in [100, 1000, 1900].into_iter().flat_map(|it| [0, 15, u64::MAX].map(|at| (it, at))) {
        let mut server = Server::start().await;
        let election = Election::new(&server.client, "ops", "lock", LeaseTiming::default());
        let (renewed, mut hangs) = (tokio::time::Instant::now() + Duration::from_millis(offset), true);
        join!(election.acquire(), async {
            let claim = loop {
                let (call, mut lease) = (server.next().await, rivals_lease());
                lease["spec"]["leaseDurationSeconds"] = json!(15);
                if !call.line.starts_with("GET") {
                    break call;
                } else if renewed.elapsed().is_zero() {
                    lease["spec"]["renewTime"] = json!("2000-12-31T23:59:58.000000Z");
                } else if renewed.elapsed().as_secs() >= hangs_after && std::mem::take(&mut hangs) {
                    continue;
                }
                call.ok(lease);
            };
            let waited = renewed.elapsed();
            assert!((15..25).contains(&waited.as_secs()), "{waited:?}, at {offset} ms and {hangs_after} s");
            claim.echo();
        });
    }
}
