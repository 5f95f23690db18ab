//! Seeded damage to the files that dumps and scenarios are read from.

use inspect::read_manifests;
use k8s_objects::Decoder;

use crate::file;

const YAML: &str = "\
kind: List
apiVersion: v1
items:
- &node
  apiVersion: v1
  kind: Node
  metadata: {name: é, labels: {a: 'b'}}
  status: {capacity: {cpu: 0x4, memory: 1.5Gi}}
- <<: *node
  metadata:
    name: |-
      b
---
{apiVersion: v1, kind: Pod, metadata: {name: \"c\"}, spec: {containers: [{resources: {requests: {cpu: 1e3}}}]}}
";

const JSON: &str = r#"{"apiVersion": "v1", "items": [
    {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "é\u00e9\""}, "status": {"capacity": {"cpu": 4}}},
    {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "c"}, "spec": {"containers": [{}]}}
], "kind": "List"}"#;

#[test]
fn a_damaged_file_is_read_or_refused() {
    const TELLING: &[u8] = b"{}[]:,-?&*!|>'\"\\#%~ \t\r\n\0\xff\xc3";
    let (mut rng, mut read) = (fastrand::Rng::with_seed(1), 0);
    for round in 0..4000 {
        let mut bytes = [YAML, JSON][round % 2].as_bytes().to_vec();
        for _ in 0..rng.u8(1..4) {
            let start = rng.usize(..bytes.len());
            let end = bytes.len().min(start + rng.usize(..4));
            let patch: Vec<_> = (0..rng.u8(..3)).map(|_| TELLING[rng.usize(..TELLING.len())]).collect();
            bytes.splice(start..end, patch);
        }
        let outcome = read_manifests(file(&bytes).path(), |manifest| manifest.object(&Decoder::default()).map(drop));
        read += usize::from(outcome.map_err(|error| error.to_string()).is_ok());
    }
    assert!((200..3800).contains(&read), "{read} were read");
}
