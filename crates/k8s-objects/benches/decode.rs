//! Decodes a running pod of a Deployment, with the bulk that such pods have in production.

use std::hint::black_box;

use core_types::Pool;
use criterion::{Criterion, criterion_group, criterion_main};
use k8s_objects::Decoder;

/// A length-delimited protobuf field.
fn field(number: usize, parts: &[&[u8]]) -> Vec<u8> {
    let (content, mut bytes) = (parts.concat(), Vec::new());
    for mut value in [number << 3 | 2, content.len()] {
        while value >= 0x80 {
            bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        bytes.push(value as u8);
    }
    [bytes, content].concat()
}

fn texts(fields: &[(usize, &str)]) -> Vec<u8> {
    fields.iter().flat_map(|(number, text)| field(*number, &[text.as_bytes()])).collect()
}

fn pod() -> Vec<u8> {
    let pair = |number, key, value| field(number, &[&texts(&[(1, key), (2, value)])]);
    let amounts = |number| {
        [("cpu", "250m"), ("memory", "512Mi")]
            .map(|(name, amount)| field(number, &[&texts(&[(1, name)]), &field(2, &[&texts(&[(1, amount)])])]))
            .concat()
    };
    let (uid, bulk) = ("0b1f6f0e-6c1d-4a5e-9d53-3f0c1a2b4c5d", "x".repeat(900));
    let metadata: &[&[u8]] = &[
        &texts(&[
            (1, "checkout-5d9c7b6f48-x7k2p"),
            (2, "checkout-5d9c7b6f48-"),
            (3, "shop"),
            (5, uid),
            (6, "123456789"),
        ]),
        &field(8, &[&[8, 0x80, 0xa0, 0xd7, 0xca, 6]]),
        &pair(11, "app", "checkout"),
        &pair(11, "pod-template-hash", "5d9c7b6f48"),
        &pair(12, "prometheus.io/scrape", "true"),
        &field(13, &[&texts(&[(1, "ReplicaSet"), (3, "checkout-5d9c7b6f48"), (4, uid), (5, "apps/v1")]), &[0x30, 1]]),
        &texts(&[(17, &bulk), (17, &bulk)]),
    ];
    let container: &[&[u8]] = &[
        &texts(&[
            (1, "main"),
            (2, "registry.example.com/checkout:1.2.3"),
            (9, &bulk[..90]),
            (10, &bulk[..50]),
            (11, &bulk[..50]),
        ]),
        &pair(7, "SETTING", "https://checkout.internal.example.com/").repeat(12),
        &field(8, &[&amounts(1), &amounts(2)]),
    ];
    let toleration = |key| field(22, &[&texts(&[(1, key), (2, "Exists"), (3, ""), (4, "NoExecute")])]);
    let spec: &[&[u8]] = &[
        &field(1, &[&texts(&[(1, "kube-api-access-7xk2p")]), &field(2, &[&texts(&[(26, &bulk[..120])])])]),
        &field(2, container),
        &texts(&[(3, "Always"), (6, "ClusterFirst"), (8, "default"), (10, "node-1234"), (19, "default-scheduler")]),
        &toleration("node.kubernetes.io/not-ready"),
        &toleration("node.kubernetes.io/unreachable"),
    ];
    let condition = |kind| field(2, &[&texts(&[(1, kind), (2, "True"), (3, ""), (4, ""), (5, ""), (6, "")])]);
    let status: &[&[u8]] = &[
        &texts(&[(1, "Running"), (5, "10.0.0.1"), (6, "10.1.2.3"), (9, "Burstable")]),
        &["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
            .map(condition)
            .concat(),
        &field(
            8,
            &[
                &texts(&[(1, "main"), (7, &bulk[..71]), (8, &bulk[..77])]),
                &amounts(10),
                &field(11, &[&amounts(1), &amounts(2)]),
            ],
        ),
    ];
    [field(1, metadata), field(2, spec), field(3, status)].concat()
}

fn decode(criterion: &mut Criterion) {
    let (bytes, decoder, mut pool) = (pod(), Decoder::default().strict(), Pool::default());
    let decode = || decoder.pod_from_protobuf(black_box(&bytes)).expect("the pod is well formed");
    criterion.bench_function(&format!("decode a pod of {} bytes", bytes.len()), |bencher| bencher.iter(decode));
    criterion.bench_function("decode it and share its shape", |bencher| bencher.iter(|| pool.share_pod(&mut decode())));
}

criterion_group!(benches, decode);
criterion_main!(benches);
