use std::sync::Arc;

use core_types::{GIB, Interner, Labels, Pod, PodGroup, PodShape, Pool, Resources};

fn pod(name: &str, cpu: i64) -> Pod {
    Pod::pending(name, PodShape::requesting(Resources::new(cpu, GIB)))
}

#[test]
fn equal_shapes_are_stored_once() {
    let (mut pool, mut first, mut second) = (Pool::default(), pod("a", 100), pod("b", 100));
    pool.share_pod(&mut first);
    pool.share_pod(&mut second);
    assert!(Arc::ptr_eq(&first.shape, &second.shape));
}

#[test]
fn values_that_nobody_holds_are_forgotten() {
    let (mut interner, mut first) = (Interner::default(), Arc::new(-1));
    interner.share(&mut first);
    let watch = Arc::downgrade(&first);
    drop(first);
    (0..3000).for_each(|value| interner.share(&mut Arc::new(value)));
    assert!(watch.upgrade().is_none());
}

#[test]
fn pods_group_by_content_whatever_their_own_labels() {
    let indexed = Pod { own_labels: Labels::from([("apps.kubernetes.io/pod-index", "1")]), ..pod("c", 100) };
    let groups = PodGroup::gather([pod("a", 100), pod("b", 200), indexed].map(Arc::new));
    let names: Vec<Vec<&str>> = groups.iter().map(|group| group.iter().map(|pod| &*pod.name).collect()).collect();
    assert_eq!(names, [vec!["a", "c"], vec!["b"]]);
}

#[test]
fn room_is_limited_only_by_what_is_requested() {
    let free = Resources::new(4000, -GIB).with_pods(3).with("example.com/fpga", 2);
    assert_eq!(free.room_for(&Resources::new(100, 0)), 3);
    assert_eq!(free.room_for(&Resources::new(100, 0).with("example.com/fpga", 1)), 2);
    assert_eq!(free.room_for(&Resources::new(100, 1)), 0);
}
