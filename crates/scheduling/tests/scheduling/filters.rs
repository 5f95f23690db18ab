use std::sync::Arc;

use core_types::well_known::{HOSTNAME_LABEL, ZONE_LABEL};
use core_types::{
    AccessMode, ClaimRef, CsiNode, NamespacedName, Object, PersistentVolume, Pod, PodShape, Resources,
    SpreadConstraint, Timestamp, VolumeClaim,
};
use scheduling::{ClaimFault, Filter, Misfit, Profile, Snapshot};

use crate::fixtures::{app, cluster, pod, shape, takers, term};

#[test]
fn every_lacking_resource_is_named_but_none_that_is_not_asked_for() {
    let mut snapshot = cluster(Profile::default());
    snapshot.add_pod(pod(shape("hog", 9000)), &"a1".into());
    let needy = pod(PodShape::requesting(Resources::new(1, 0).with("example.com/fpga", 1)));
    let reasons = snapshot.check(&needy, "a1").unwrap_err().reasons();
    assert_eq!(reasons, ["Insufficient cpu", "Insufficient example.com/fpga"]);
    assert_eq!(snapshot.check(&pod(shape("idle", 0)), "a1"), Ok(()));
}

#[test]
fn the_profile_disables_filters_and_ignores_only_extended_resources() {
    let mut snapshot = cluster(Profile {
        disabled: Filter::from_name("NodeAffinity").into_iter().collect(),
        ignored_resources: vec!["cpu".into()],
        ignored_resource_groups: vec!["example.com".into()],
        ..Profile::default()
    });
    let requests = Resources::default().with("example.com/fpga", 1);
    let picky = PodShape { node_selector: [("no", "node")].into(), ..PodShape::requesting(requests) };
    assert_eq!(takers(&mut snapshot, &pod(picky)), "a1 a2 b1");
    assert_eq!(takers(&mut snapshot, &pod(PodShape::requesting(Resources::new(5000, 0)))), "");
}

#[test]
fn a_pod_that_cannot_be_simulated_fits_nowhere() {
    let odd = pod(PodShape { unsupported: Some("it has device claims".into()), ..shape("odd", 0) });
    assert_eq!(takers(&mut cluster(Profile::default()), &odd), "");
}

#[test]
fn a_terminating_pod_counts_for_anti_affinity_but_not_for_spread() {
    let mut snapshot = cluster(Profile::default());
    let leaving = Pod { deleted: Some(Timestamp::EPOCH), ..Pod::pending("old", shape("web", 0)) };
    snapshot.add_pod(Arc::new(leaving), &"a1".into());
    let spread = PodShape { spread: vec![SpreadConstraint::even(ZONE_LABEL, app("web"))], ..shape("web", 0) };
    let apart = PodShape { anti_affinity: vec![term(ZONE_LABEL, "web")], ..shape("web", 0) };
    assert_eq!(takers(&mut snapshot, &pod(spread)), "a1 a2 b1");
    assert_eq!(takers(&mut snapshot, &pod(apart)), "b1");
}

#[test]
fn the_first_pod_that_keeps_together_may_go_anywhere_and_the_rest_follow() {
    let mut snapshot = cluster(Profile::default());
    let together = pod(PodShape { affinity: vec![term(ZONE_LABEL, "web")], ..shape("web", 0) });
    assert_eq!(takers(&mut snapshot, &together), "a1 a2 b1");
    snapshot.add_pod(together.clone(), &"a2".into());
    assert_eq!(takers(&mut snapshot, &together), "a1 a2");
}

#[test]
fn anti_affinity_repels_a_pod_that_has_none() {
    let mut snapshot = cluster(Profile::default());
    let shy = pod(PodShape { anti_affinity: vec![term(HOSTNAME_LABEL, "web")], ..shape("shy", 0) });
    snapshot.add_pod(shy, &"a1".into());
    assert_eq!(snapshot.check(&pod(shape("web", 0)), "a1"), Err(Misfit::Repelled(HOSTNAME_LABEL.into())));
    assert_eq!(takers(&mut snapshot, &pod(PodShape { namespace: "other".into(), ..shape("web", 0) })), "a1 a2 b1");
}

/// A pod that mounts a new volume in zone `a`.
fn with_disk(snapshot: &mut Snapshot, name: &str, mode: AccessMode) -> Arc<Pod> {
    snapshot.set_object(Object::PersistentVolume(PersistentVolume {
        name: name.into(),
        handle: name.into(),
        driver: Some("disk".into()),
        labels: [(ZONE_LABEL, "a__c")].into(),
        ..PersistentVolume::default()
    }));
    snapshot.set_object(Object::VolumeClaim(VolumeClaim {
        name: NamespacedName::new("default", name),
        volume: Some(name.into()),
        bind_completed: true,
        access_modes: vec![mode],
        ..VolumeClaim::default()
    }));
    let claims = [ClaimRef { name: name.into(), ephemeral: false }].into();
    Arc::new(Pod { claims, ..Pod::pending(name, shape("db", 0)) })
}

#[test]
fn a_volume_keeps_its_pod_in_its_zone_and_counts_once_against_the_limit() {
    let mut snapshot = cluster(Profile::default());
    snapshot.set_object(Object::CsiNode(CsiNode { name: "a1".into(), volume_limits: vec![("disk".into(), 1)] }));
    let [first, second] = ["first", "second"].map(|name| with_disk(&mut snapshot, name, AccessMode::ReadWriteOnce));
    snapshot.add_pod(first.clone(), &"a1".into());
    assert_eq!(takers(&mut snapshot, &first), "a1 a2");
    assert_eq!(takers(&mut snapshot, &second), "a2");
}

#[test]
fn a_pod_with_an_exclusive_claim_can_move_once_it_has_left() {
    let mut snapshot = cluster(Profile::default());
    let db = with_disk(&mut snapshot, "data", AccessMode::ReadWriteOncePod);
    snapshot.add_pod(db.clone(), &"a1".into());
    assert_eq!(snapshot.check(&db, "a2"), Err(Misfit::Claim("data".into(), ClaimFault::InUse)));
    snapshot.remove_pod(&db, "a1");
    assert_eq!(snapshot.check(&db, "a2"), Ok(()));
}
