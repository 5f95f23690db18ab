//! Kubernetes' protobuf envelopes, opened without copying what they hold.

use k8s_objects::message;
use k8s_objects::wire::Text;
use k8s_objects::wire::protobuf::{Message, take_header};

use super::encoding::{Encoding, Frame, Identity, Page};
use crate::error::Status;

const MAGIC: &[u8] = b"k8s\0";
/// The fields of an envelope, and of a list.
const RAW: u64 = 2;
const METADATA: u64 = 1;
const ITEMS: u64 = 2;

message! {
    /// `runtime.Unknown`
    struct Envelope<'a> {
        raw: &'a [u8] = 2,
    }

    struct Position<'a> {
        resource_version: Text<'a> = 2,
        r#continue: Text<'a> = 3,
    }

    struct Event<'a> {
        r#type: Text<'a> = 1,
        object: RawExtension<'a> = 2,
    }

    struct RawExtension<'a> {
        raw: &'a [u8] = 1,
    }

    struct Object<'a> {
        metadata: Names<'a> = 1,
    }

    struct Names<'a> {
        name: Text<'a> = 1,
        namespace: Text<'a> = 3,
        resource_version: Text<'a> = 6,
    }

    struct Refusal<'a> {
        message: Text<'a> = 3,
        code: i32 = 6,
    }
}

/// Protobuf, which built-in kinds speak. Decoders get bare messages, without the `k8s\0` envelope.
#[derive(Clone, Copy, Debug)]
pub struct Protobuf;

impl Encoding for Protobuf {
    fn media_type(&self) -> &'static str {
        "application/vnd.kubernetes.protobuf"
    }

    fn streams(&self) -> bool {
        true
    }

    fn items<'a>(&self, page: &mut Page, unread: &mut &'a [u8], ended: bool) -> Result<Vec<&'a [u8]>, String> {
        page.left = page.left.or_else(|| enter_envelope(unread));
        let mut items = Vec::new();
        while let Some(left) = page.left.filter(|left| *left > 0)
            && let Some((number, value, rest)) = split_field(unread)
        {
            page.left = Some(left.checked_sub(unread.len() - rest.len()).ok_or("a field that outruns its list")?);
            *unread = rest;
            match number {
                METADATA => {
                    let Position { resource_version, r#continue } = read(value)?;
                    (page.version, page.next) = ((*resource_version).to_owned(), (*r#continue).to_owned());
                }
                ITEMS => items.push(value),
                _ => {}
            }
        }
        match page.left {
            Some(0) if ended && page.version.is_empty() => Err("a list without a version".to_owned()),
            Some(1..) | None if ended => Err("not a whole list in Kubernetes protobuf".to_owned()),
            _ => Ok(items),
        }
    }

    fn frame_len(&self, unread: &[u8]) -> Option<usize> {
        let (length, rest) = unread.split_first_chunk()?;
        let length = usize::try_from(u32::from_be_bytes(*length)).ok()?;
        (length <= rest.len()).then(|| size_of::<u32>() + length)
    }

    fn frame<'a>(&self, frame: &'a [u8]) -> Result<Frame<'a>, String> {
        let Event { r#type, object } = read(frame.get(size_of::<u32>()..).unwrap_or_default())?;
        match &*r#type {
            "ADDED" | "MODIFIED" => unwrapped(object.raw).map(Frame::Applied),
            "DELETED" => unwrapped(object.raw).map(Frame::Deleted),
            "BOOKMARK" => unwrapped(object.raw).map(Frame::Bookmark),
            "ERROR" => self.status(object.raw).map(Frame::Error).ok_or_else(|| "an unreadable error".to_owned()),
            _ => Err("unknown type of watch event".to_owned()),
        }
    }

    fn identity<'a>(&self, object: &'a [u8]) -> Result<Identity<'a>, String> {
        let Object { metadata: Names { name, namespace, resource_version } } = read(object)?;
        Ok(Identity { namespace: namespace.into(), name: name.into(), resource_version: resource_version.into() })
    }

    fn status(&self, body: &[u8]) -> Option<Status> {
        let Refusal { message, code } = unwrapped(body).and_then(read).ok()?;
        Some(Status { message: (*message).to_owned(), code: code.try_into().unwrap_or_default(), ..Status::default() })
    }
}

fn read<'a, M: Message<'a>>(bytes: &'a [u8]) -> Result<M, String> {
    M::from_protobuf(bytes).map_err(|error| error.to_string())
}

fn unwrapped(envelope: &[u8]) -> Result<&[u8], String> {
    read(envelope.strip_prefix(MAGIC).ok_or("not Kubernetes protobuf")?).map(|Envelope { raw }| raw)
}

/// Moves on to what an envelope holds and returns its length, if the input reaches that far.
fn enter_envelope(unread: &mut &[u8]) -> Option<usize> {
    let mut rest = unread.strip_prefix(MAGIC)?;
    loop {
        let (number, length) = take_header(&mut rest)?;
        if number == RAW {
            *unread = rest;
            return Some(length);
        }
        rest = rest.get(length..)?;
    }
}

/// The first field's number and value and what follows it, once all of it is there.
fn split_field(mut input: &[u8]) -> Option<(u64, &[u8], &[u8])> {
    let (number, length) = take_header(&mut input)?;
    input.split_at_checked(length).map(|(value, rest)| (number, value, rest))
}
