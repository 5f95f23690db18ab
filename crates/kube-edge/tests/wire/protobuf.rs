use std::io::Read;

use flate2::Compression;
use flate2::read::GzEncoder;
use kube_edge::{Change, Encoding, Frame, Page, Protobuf, Resource, Watch};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::server::Server;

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

fn whole(mut list: &[u8]) -> Result<Vec<&[u8]>, String> {
    Protobuf.items(&mut Page::default(), &mut list, true)
}

#[test]
fn a_list_yields_bare_objects_wherever_it_is_split() {
    let list = list();
    for cut in 0..list.len() {
        let (mut page, mut unread) = (Page::default(), &list[..cut]);
        let mut items = Protobuf.items(&mut page, &mut unread, false).expect("a start");
        items.extend(Protobuf.items(&mut page, &mut &list[cut - unread.len()..], true).expect("the rest"));
        assert_eq!((&*page.version, &*page.next, items), ("42", "more", vec![&pod()[..]; 2]));
        assert!(whole(&list[..cut]).is_err(), "a cut list must not pass for a whole");
    }
    let pod = pod();
    let identity = Protobuf.identity(&pod).expect("an identity");
    assert_eq!([identity.namespace, identity.name, identity.resource_version], ["shop", "web", "41"]);
}

#[tokio::test]
async fn only_the_first_list_comes_from_the_cache_and_a_cut_one_is_not_trusted() {
    let mut server = Server::start().await;
    let mut watch = Watch::new(&server.client, Resource::PODS.all(), &Protobuf, |_, _| Ok::<_, String>(()));
    let long = envelope(&[&field(1, &[&field(2, &[b"42"])]), &field(2, &[&pod()]).repeat(50_000)]);
    let reader = tokio::spawn(async move {
        let mut changes = Vec::new();
        while changes.last() != Some(&Change::InSync) {
            changes.extend(watch.next().await);
        }
        changes
    });
    server.expect("resourceVersion=0").await.answer(200, long[..long.len() - 1].to_vec().into());
    let again = server.expect("limit=").await;
    assert!(!again.line.contains("resourceVersion"));
    let mut packed = Vec::new();
    GzEncoder::new(&long[..], Compression::fast()).read_to_end(&mut packed).expect("room");
    again.gzipped(packed[..packed.len() - 1].to_vec());
    server.expect("limit=").await.gzipped(packed);
    let changes = reader.await.expect("changes");
    let attempts: Vec<_> = changes.split(|change| matches!(change, Change::OutOfDate(_))).map(<[_]>::len).collect();
    assert!(matches!(attempts[..], [(1..), (1..), 50_001]), "objects come before the answer has ended: {attempts:?}");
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
        kept in any::<Option<prop::sample::Index>>(),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..6),
    ) {
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(kept.map_or(bytes.len(), |kept| kept.index(bytes.len())));
        prop_assert!(Protobuf.status(&bytes).is_none_or(|status| status.message.chars().count() <= bytes.len()));
        prop_assert!(Protobuf.frame_len(&bytes).is_none_or(|length| length <= bytes.len()));
        let mut objects = whole(&bytes).unwrap_or_default();
        if let Ok(Frame::Applied(object)) = Protobuf.frame(&bytes) {
            objects.push(object);
        }
        for object in objects {
            prop_assert!(Protobuf.identity(object).map_or(0, |identity| identity.name.len()) <= object.len());
        }
    }
}
