//! Seeded damage to a pod's protobuf, which this crate reads into types of its own.

use core_types::{GIB, PodShape, Resources};
use vpa_priority::{MEMORY_RATIOS, OBSERVED_CONTAINERS, Pod, Resource};

#[test]
fn a_damaged_pod_is_read_or_refused() {
    let shape = PodShape { labels: [("app", "web")].into(), ..PodShape::requesting(Resources::new(1500, GIB)) };
    let mut pod = core_types::Pod::pending("web-1", shape).owned_by("ReplicaSet", "web").running_on("node");
    pod.annotations = [(MEMORY_RATIOS, "main=100:200, proxy=1:2"), (OBSERVED_CONTAINERS, "main, proxy")].into();
    let (intact, mut rng, mut read) = (k8s_objects::pod_to_protobuf(&pod), fastrand::Rng::with_seed(1), 0);
    assert_eq!(Pod::from_protobuf(&intact, &[]).unwrap().shape.total_request(&Resource::Cpu), 1500);
    for _ in 0..20_000 {
        let mut damaged = intact.clone();
        (0..rng.u8(1..4)).for_each(|_| damaged[rng.usize(..intact.len())] = rng.u8(..));
        if let Ok(pod) = Pod::from_protobuf(&damaged, &[]) {
            assert!(pod.shape.total_request(&Resource::Cpu) >= 0, "{damaged:?}");
            read += 1;
        }
    }
    assert!((1000..19_000).contains(&read), "{read} were read");
}
