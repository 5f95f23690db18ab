use kube_edge::{Encoding, Frame, Protobuf};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn field(number: u8, parts: &[&[u8]]) -> Vec<u8> {
    let value = parts.concat();
    let mut bytes = vec![number << 3 | 2];
    prost::encode_length_delimiter(value.len(), &mut bytes).expect("room");
    [bytes, value].concat()
}

fn envelope(parts: &[&[u8]]) -> Vec<u8> {
    [b"k8s\0".to_vec(), field(1, &[&field(2, &[b"Kind"])]), field(2, parts)].concat()
}

fn pod() -> Vec<u8> {
    field(1, &[&field(1, &[b"web"]), &field(3, &[b"shop"]), &field(6, &[b"41"])])
}

fn list() -> Vec<u8> {
    let item = field(2, &[&pod()]);
    envelope(&[&field(1, &[&field(2, &[b"42"]), &field(3, &[b"more"])]), &item, &item])
}

fn event(kind: &str, object: &[u8]) -> Vec<u8> {
    let event = [field(1, &[kind.as_bytes()]), field(2, &[&field(1, &[&envelope(&[object])])])].concat();
    [(event.len() as u32).to_be_bytes().to_vec(), event].concat()
}

#[test]
fn a_list_yields_bare_objects() {
    let list = list();
    let page = Protobuf.page(&list).expect("a page");
    assert_eq!((&*page.version, &*page.next, &page.items), ("42", "more", &vec![&pod()[..]; 2]));
    let identity = Protobuf.identity(page.items[0]).expect("an identity");
    assert_eq!([identity.namespace, identity.name, identity.resource_version], ["shop", "web", "41"]);
    assert!((0..list.len()).all(|cut| Protobuf.page(&list[..cut]).is_err()), "a cut list must not pass for a whole");
}

#[test]
fn events_are_framed_by_their_length() {
    let deleted = event("DELETED", &pod());
    assert_eq!(Protobuf.frame_len(&deleted[..deleted.len() - 1]), None);
    assert_eq!(Protobuf.frame_len(&deleted.repeat(2)), Some(deleted.len()));
    assert!(matches!(Protobuf.frame(&deleted), Ok(Frame::Deleted(object)) if object == pod()));

    let gone = event("ERROR", &[field(3, &[b"too old"]), vec![6 << 3, 0x9a, 0x03]].concat());
    assert!(
        matches!(Protobuf.frame(&gone), Ok(Frame::Error(status)) if status.code == 410 && status.message == "too old")
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn damaged_input_is_never_read_past_its_end(
        mut bytes in prop_oneof![Just(list()), Just(event("ADDED", &pod())), Just(event("ERROR", &pod()))],
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..6),
    ) {
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        prop_assert!(Protobuf.frame_len(&bytes).is_none_or(|length| length <= bytes.len()));
        let mut objects = Protobuf.page(&bytes).map(|page| page.items).unwrap_or_default();
        if let Ok(Frame::Applied(object)) = Protobuf.frame(&bytes) {
            objects.push(object);
        }
        for object in objects {
            prop_assert!(Protobuf.identity(object).map_or(0, |identity| identity.name.len()) <= object.len());
        }
    }
}
