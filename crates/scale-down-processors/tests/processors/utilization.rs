use std::sync::Arc;
use std::time::Duration;

use core_types::{GroupOptions, Node, Pod, Resources};
use scale_down_processors::{Utilization, UtilizationError, UtilizationSettings};

use crate::{NOW, pod};

const GPU: &str = "nvidia.com/gpu";

fn measure(node: &Node, pods: &[Pod], settings: UtilizationSettings<'_>) -> Result<Utilization, UtilizationError> {
    Utilization::of(node, &pods.iter().cloned().map(Arc::new).collect::<Vec<_>>(), settings, NOW)
}

fn node() -> Node {
    Node::new("node", Resources::new(1000, 1000))
}

#[test]
fn the_fuller_resource_decides_and_the_threshold_is_inclusive() {
    let stuck = Pod { deleted: Some(NOW - Duration::from_mins(2)), ..pod(|_| {}) };
    for (memory, low) in [(500, true), (501, false)] {
        let pods = [pod(|shape| shape.requests.memory = memory), stuck.clone()];
        let found = measure(&node(), &pods, UtilizationSettings::default()).unwrap();
        assert_eq!((&*found.resource, found.cpu, found.is_low(&GroupOptions::default())), ("memory", 0.1, low));
    }
}

#[test]
fn ignored_pods_shrink_the_node() {
    let daemon = |cpu| pod(|shape| (shape.daemon_set, shape.requests.cpu) = (true, cpu));
    let pods = [pod(|_| {}), daemon(500), pod(|shape| shape.mirror = true)];
    let cpu = |pods: &[Pod], ignore_daemon_sets, ignore_mirror_pods| {
        measure(&node(), pods, UtilizationSettings { ignore_daemon_sets, ignore_mirror_pods, gpu_label: "" })
            .unwrap()
            .cpu
    };
    assert_eq!([cpu(&pods, false, false), cpu(&pods, true, false), cpu(&pods, true, true)], [0.7, 0.4, 0.25]);
    assert_eq!(cpu(&[daemon(1000)], true, false), 0.0);
    assert_eq!(cpu(&[daemon(1200), pod(|_| {})], true, false), 1.0);
}

#[test]
fn only_gpus_count_on_a_gpu_node() {
    let pods = [pod(|shape| shape.requests = Resources::new(1000, 0).with(GPU, 1))];
    let options = GroupOptions { gpu_utilization_threshold: 0.2, ..GroupOptions::default() };
    let settings = UtilizationSettings { gpu_label: "accelerator", ..UtilizationSettings::default() };

    let found = measure(&Node::new("node", Resources::new(1000, 1000).with(GPU, 4)), &pods, settings).unwrap();
    assert_eq!((&*found.resource, found.value, found.is_low(&options)), (GPU, 0.25, false));

    let without_driver = Node { labels: [("accelerator", "t4")].into(), ..node() };
    assert_eq!(measure(&without_driver, &pods[..0], settings).unwrap().gpu, Some(0.0));
}

#[test]
fn a_node_without_cpu_or_memory_cannot_be_measured() {
    for (capacity, lacking) in [(Resources::new(0, 1), "cpu"), (Resources::new(1, 0), "memory")] {
        let error = measure(&Node::new("node", capacity), &[], UtilizationSettings::default()).unwrap_err();
        assert_eq!(error.to_string(), format!("it has no allocatable {lacking}"));
    }
}
