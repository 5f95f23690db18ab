use std::sync::Arc;

use core_types::{Namespace, Object, PodShape, Resources, StorageClass, Template};
use scheduling::{Profile, Snapshot};

use crate::fixtures::{cluster, node, pod, shape};

fn cpu_on(snapshot: &Snapshot, node: &str) -> Option<i64> {
    snapshot.node(node).map(|info| info.requested().cpu)
}

#[test]
fn a_pod_waits_for_its_node_and_outlives_it() {
    let (mut snapshot, stays, goes) = (Snapshot::default(), pod(shape("web", 100)), pod(shape("web", 20)));
    snapshot.add_pod(stays, &"n".into());
    snapshot.add_pod(goes.clone(), &"n".into());
    snapshot.set_node(Arc::new(node("n", "a")));
    assert_eq!(cpu_on(&snapshot, "n"), Some(120));

    snapshot.remove_node("n");
    snapshot.remove_pod(&goes, "n");
    assert_eq!(cpu_on(&snapshot, "n"), None);
    snapshot.set_node(Arc::new(node("n", "b")));
    assert_eq!(cpu_on(&snapshot, "n"), Some(100));
}

#[test]
fn only_the_very_pod_is_removed() {
    let mut snapshot = cluster(Profile::default());
    snapshot.add_pod(pod(shape("web", 100)), &"a1".into());
    snapshot.remove_pod(&pod(shape("web", 100)), "a1");
    assert_eq!(cpu_on(&snapshot, "a1"), Some(100));
}

#[test]
fn sums_survive_an_absurd_request() {
    let mut snapshot = cluster(Profile::default());
    let absurd = pod(PodShape::requesting(Resources::new(i64::MAX, i64::MAX).with("example.com/x", i64::MAX)));
    snapshot.add_pod(pod(shape("web", 100)), &"a1".into());
    let before = snapshot.node("a1").unwrap().requested().clone();
    (0..2).for_each(|_| snapshot.add_pod(absurd.clone(), &"a1".into()));
    assert!(snapshot.check(&pod(shape("web", 1)), "a1").is_err());
    (0..2).for_each(|_| snapshot.remove_pod(&absurd, "a1"));
    assert_eq!(*snapshot.node("a1").unwrap().requested(), before);
}

#[test]
fn a_committed_fork_lasts_until_the_enclosing_one_ends() {
    let mut snapshot = cluster(Profile::default());
    let template = Template { node: node("template", "a"), pods: vec![pod(shape("agent", 50))] };
    let mut outer = snapshot.fork();
    let mut inner = outer.fork();
    inner.add_from_template(&template, "new".into());
    inner.commit();
    outer.fork().remove_node("new");
    assert_eq!(cpu_on(&outer, "new"), Some(50));
    drop(outer);

    snapshot.set_node(Arc::new(node("new", "a")));
    assert_eq!(cpu_on(&snapshot, "new"), Some(0));
}

#[test]
fn objects_come_back_as_they_went_in() {
    let objects = [
        Object::Namespace(Namespace { name: "shop".into(), labels: [("team", "a")].into() }),
        Object::StorageClass(StorageClass { name: "fast".into(), ..StorageClass::default() }),
    ];
    let mut snapshot = Snapshot::default();
    objects.iter().rev().for_each(|object| snapshot.set_object(object.clone()));
    assert_eq!(snapshot.objects().collect::<Vec<_>>(), objects);
    objects.iter().for_each(|object| snapshot.remove_object(&object.key()));
    assert_eq!(snapshot.objects().count(), 0);
}
