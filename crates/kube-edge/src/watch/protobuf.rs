//! Kubernetes' protobuf envelopes, opened without copying what they hold.

use prost::encoding::{WireType, decode_key, decode_varint};

use super::encoding::{Encoding, Frame, Identity, Page};
use crate::error::Status;

/// Protobuf, which built-in kinds speak. Decoders get bare messages, without the `k8s\0` envelope.
#[derive(Clone, Copy, Debug)]
pub struct Protobuf;

impl Encoding for Protobuf {
    fn media_type(&self) -> &'static str {
        "application/vnd.kubernetes.protobuf"
    }

    fn page<'a>(&self, body: &'a [u8]) -> Result<Page<'a>, String> {
        let (mut metadata, mut items) = (None, Vec::new());
        each_field(unwrapped(body)?, |number, value| match (number, value) {
            (1, Value::Bytes(bytes)) => metadata = Some(bytes),
            (2, Value::Bytes(item)) => items.push(item),
            _ => {}
        })?;
        let [version, next] = fields(metadata.ok_or("a list without metadata")?, [2, 3])?;
        Ok(Page { version: text(version)?.to_owned(), next: text(next)?.to_owned(), items })
    }

    fn frame_len(&self, unread: &[u8]) -> Option<usize> {
        let (length, rest) = unread.split_first_chunk()?;
        let length = usize::try_from(u32::from_be_bytes(*length)).ok()?;
        (length <= rest.len()).then(|| size_of::<u32>() + length)
    }

    fn frame<'a>(&self, frame: &'a [u8]) -> Result<Frame<'a>, String> {
        let [kind, extension] = fields(frame.get(size_of::<u32>()..).unwrap_or_default(), [1, 2])?;
        let [wrapped] = fields(extension, [1])?;
        match kind {
            b"ADDED" | b"MODIFIED" => unwrapped(wrapped).map(Frame::Applied),
            b"DELETED" => unwrapped(wrapped).map(Frame::Deleted),
            b"BOOKMARK" => unwrapped(wrapped).map(Frame::Bookmark),
            b"ERROR" => self.status(wrapped).map(Frame::Error).ok_or_else(|| BROKEN.to_owned()),
            _ => Err("unknown type of watch event".to_owned()),
        }
    }

    fn identity<'a>(&self, object: &'a [u8]) -> Result<Identity<'a>, String> {
        let [metadata] = fields(object, [1])?;
        let [name, namespace, version] = fields(metadata, [1, 3, 6])?.map(text);
        Ok(Identity { namespace: namespace?.into(), name: name?.into(), resource_version: version?.into() })
    }

    fn status(&self, body: &[u8]) -> Option<Status> {
        let mut status = Status::default();
        let read = each_field(unwrapped(body).ok()?, |number, value| match (number, value) {
            (3, Value::Bytes(message)) => status.message = String::from_utf8_lossy(message).into_owned(),
            (6, Value::Number(code)) => status.code = code.try_into().unwrap_or_default(),
            _ => {}
        });
        read.ok().map(|()| status)
    }
}

const BROKEN: &str = "broken protobuf";

enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

fn each_field<'a>(mut message: &'a [u8], mut visit: impl FnMut(u32, Value<'a>)) -> Result<(), String> {
    while !message.is_empty() {
        let (number, wire_type) = decode_key(&mut message).map_err(|_| BROKEN)?;
        let mut varint = || decode_varint(&mut message).map_err(|_| BROKEN);
        let length = match wire_type {
            WireType::Varint => {
                visit(number, Value::Number(varint()?));
                continue;
            }
            WireType::LengthDelimited => usize::try_from(varint()?).map_err(|_| BROKEN)?,
            WireType::SixtyFourBit => 8,
            WireType::ThirtyTwoBit => 4,
            WireType::StartGroup | WireType::EndGroup => return Err(BROKEN.to_owned()),
        };
        visit(number, Value::Bytes(message.split_off(..length).ok_or(BROKEN)?));
    }
    Ok(())
}

/// The strings or messages with these numbers; empty where absent.
fn fields<const N: usize>(message: &[u8], numbers: [u32; N]) -> Result<[&[u8]; N], String> {
    let mut found = [[].as_slice(); N];
    each_field(message, |number, value| {
        if let (Some(index), Value::Bytes(bytes)) = (numbers.iter().position(|&wanted| wanted == number), value) {
            found[index] = bytes;
        }
    })?;
    Ok(found)
}

fn unwrapped(envelope: &[u8]) -> Result<&[u8], String> {
    let [raw] = fields(envelope.strip_prefix(b"k8s\0").ok_or("not Kubernetes protobuf")?, [2])?;
    Ok(raw)
}

fn text(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map_err(|_| BROKEN.to_owned())
}
