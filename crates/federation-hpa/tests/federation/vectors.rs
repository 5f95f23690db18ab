//! `Stepwise` against recorded results of Federation v1, whose visiting order is arbitrary.

use std::collections::BTreeMap;
use std::time::Duration;

use federation_hpa::{Allocator, Bounds, Local, Member, Reading, Request, Stepwise};
use serde::Deserialize;

use crate::world::START;

#[derive(Deserialize)]
struct Case {
    id: u32,
    federated: Federated,
    clusters: BTreeMap<String, Option<Cluster>>,
    outcomes: Vec<BTreeMap<String, Option<[u32; 2]>>>,
}

#[derive(Deserialize)]
struct Federated {
    min: Option<u32>,
    max: u32,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cluster {
    min: u32,
    max: u32,
    current: u32,
    desired: u32,
    last_scale_seconds_ago: Option<u64>,
}

#[test]
fn stepwise_matches_the_vectors() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/vectors/federation-hpa.jsonl");
    let text = std::fs::read_to_string(path).unwrap();
    assert!(!text.is_empty());
    for line in text.lines() {
        let case: Case = serde_json::from_str(line).unwrap();
        let local = |Cluster { min, max, current, desired, last_scale_seconds_ago }| Local {
            bounds: Bounds { min, max },
            current,
            desired,
            last_scale: last_scale_seconds_ago.map(|ago| START - Duration::from_secs(ago)),
            reading: Reading::Pending,
        };
        let members: Vec<_> = case.clusters.values().map(|cluster| Member::new(cluster.map(local))).collect();
        let total = Bounds::new(case.federated.min.unwrap_or(1), case.federated.max);
        let allocation = Stepwise::default().allocate(&Request { total, members: &members, edited: false, now: START });
        let shares = allocation.shares.iter().map(|share| share.map(|share| [share.min, share.max]));
        let found = case.clusters.keys().cloned().zip(shares).collect();
        assert!(case.outcomes.contains(&found), "case {} gave {found:?}: {line}", case.id);
    }
}
