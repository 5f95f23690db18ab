//! As much of protobuf as Kubernetes' messages use. Unlike a general library it borrows strings from the input.

use core_types::{Name, Quantity, Timestamp};

use super::{Map, Present, Text};
use crate::Error;

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// Bytes that are not the expected message.
pub struct Malformed;

/// One occurrence of a field.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    /// An integer or a boolean.
    Number(u64),
    /// Anything else.
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    fn number(self) -> Result<u64, Malformed> {
        if let Self::Number(number) = self { Ok(number) } else { Err(Malformed) }
    }

    fn bytes(self) -> Result<&'a [u8], Malformed> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { Err(Malformed) }
    }

    fn text(self) -> Result<&'a str, Malformed> {
        str::from_utf8(self.bytes()?).map_err(|_| Malformed)
    }
}

/// A struct whose fields have numbers.
pub trait Message<'a>: Default {
    /// Takes in one occurrence of a field, unless the number is unknown.
    fn merge_field(&mut self, number: u64, value: Value<'a>) -> Result<(), Malformed>;

    /// Appends its fields to `out`.
    fn write_fields(&self, out: &mut Vec<u8>);

    /// Reads a message without an envelope.
    fn from_protobuf(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut message = Self::default();
        message.merge(Value::Bytes(bytes)).map_err(|Malformed| Error::new("malformed protobuf"))?;
        Ok(message)
    }

    /// Writes a message without an envelope.
    fn to_protobuf(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_fields(&mut out);
        out
    }
}

/// Anything that a message can hold.
pub trait Field<'a> {
    /// Takes in one occurrence of the field.
    fn merge(&mut self, value: Value<'a>) -> Result<(), Malformed>;

    /// Appends it to `out` as the field `number`.
    fn write(&self, number: u64, out: &mut Vec<u8>);

    /// Whether leaving it out says the same.
    fn is_unset(&self) -> bool {
        false
    }

    /// As [`write`](Self::write), unless it is unset.
    fn write_if_set(&self, number: u64, out: &mut Vec<u8>) {
        if !self.is_unset() {
            self.write(number, out);
        }
    }
}

#[inline]
fn read_varint(input: &mut &[u8]) -> Result<u64, Malformed> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *input.split_off_first().ok_or(Malformed)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(Malformed)
}

/// Takes the number and the length of a string or message off the front of `input`, for reading a stream.
pub fn take_header(input: &mut &[u8]) -> Option<(u64, usize)> {
    let key = read_varint(input).ok().filter(|key| key & 7 == DELIMITED)?;
    Some((key >> 3, read_varint(input).ok()?.try_into().ok()?))
}

#[inline]
fn each_field<'a>(
    message: Value<'a>,
    mut visit: impl FnMut(u64, Value<'a>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    let mut input = message.bytes()?;
    while !input.is_empty() {
        let key = read_varint(&mut input)?;
        let take = |input: &mut &'a [u8], length: u64| {
            input.split_off(..usize::try_from(length).map_err(|_| Malformed)?).ok_or(Malformed)
        };
        let value = match key & 7 {
            DELIMITED => {
                let length = read_varint(&mut input)?;
                Value::Bytes(take(&mut input, length)?)
            }
            VARINT => Value::Number(read_varint(&mut input)?),
            FIXED_64 => Value::Bytes(take(&mut input, 8)?),
            FIXED_32 => Value::Bytes(take(&mut input, 4)?),
            _ => return Err(Malformed),
        };
        visit(key >> 3, value)?;
    }
    Ok(())
}

fn write_varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn write_bytes(number: u64, bytes: &[u8], out: &mut Vec<u8>) {
    write_varint(number << 3 | DELIMITED, out);
    write_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

fn write_nested(number: u64, out: &mut Vec<u8>, fields: impl FnOnce(&mut Vec<u8>)) {
    let mut nested = Vec::new();
    fields(&mut nested);
    write_bytes(number, &nested, out);
}

impl<'a, M: Message<'a>> Field<'a> for M {
    fn merge(&mut self, value: Value<'a>) -> Result<(), Malformed> {
        each_field(value, |number, value| self.merge_field(number, value))
    }

    fn write(&self, number: u64, out: &mut Vec<u8>) {
        write_bytes(number, &self.to_protobuf(), out);
    }
}

impl<'a, M: Message<'a>> Message<'a> for Box<M> {
    fn merge_field(&mut self, number: u64, value: Value<'a>) -> Result<(), Malformed> {
        (**self).merge_field(number, value)
    }

    fn write_fields(&self, out: &mut Vec<u8>) {
        (**self).write_fields(out);
    }
}

impl Message<'_> for Present {
    fn merge_field(&mut self, _: u64, _: Value<'_>) -> Result<(), Malformed> {
        Ok(())
    }

    fn write_fields(&self, _: &mut Vec<u8>) {}
}

macro_rules! varint_fields {
    ($($type:ty: $read:expr),*) => {$(
        impl Field<'_> for $type {
            fn merge(&mut self, value: Value<'_>) -> Result<(), Malformed> {
                value.number().map($read).map(|read| *self = read)
            }

            fn write(&self, number: u64, out: &mut Vec<u8>) {
                write_varint(number << 3 | VARINT, out);
                write_varint(i64::from(*self).cast_unsigned(), out);
            }

            fn is_unset(&self) -> bool {
                *self == Self::default()
            }
        }
    )*};
}

varint_fields!(bool: |number| number != 0, i32: |number| number as i32, i64: u64::cast_signed);

macro_rules! string_fields {
    ($($type:ty),*) => {$(
        impl<'a> Field<'a> for $type {
            fn merge(&mut self, value: Value<'a>) -> Result<(), Malformed> {
                value.text().map(|text| *self = text.into())
            }

            fn write(&self, number: u64, out: &mut Vec<u8>) {
                write_bytes(number, self.as_bytes(), out);
            }

            fn is_unset(&self) -> bool {
                self.is_empty()
            }
        }
    )*};
}

string_fields!(Text<'a>, Name);

/// A message that is left unread.
impl<'a> Field<'a> for &'a [u8] {
    fn merge(&mut self, value: Value<'a>) -> Result<(), Malformed> {
        value.bytes().map(|bytes| *self = bytes)
    }

    fn write(&self, number: u64, out: &mut Vec<u8>) {
        write_bytes(number, self, out);
    }
}

impl<'a, T: Field<'a> + Default> Field<'a> for Option<T> {
    fn merge(&mut self, value: Value<'a>) -> Result<(), Malformed> {
        self.get_or_insert_default().merge(value)
    }

    fn write(&self, number: u64, out: &mut Vec<u8>) {
        self.iter().for_each(|field| field.write(number, out));
    }
}

impl<'a, T: Field<'a> + Default> Field<'a> for Vec<T> {
    fn merge(&mut self, value: Value<'a>) -> Result<(), Malformed> {
        self.push_mut(T::default()).merge(value)
    }

    fn write(&self, number: u64, out: &mut Vec<u8>) {
        self.iter().for_each(|field| field.write(number, out));
    }
}

impl<'a, V: Field<'a> + Default> Field<'a> for Map<'a, V> {
    fn merge(&mut self, value: Value<'a>) -> Result<(), Malformed> {
        let entry = self.0.push_mut(Default::default());
        each_field(value, |number, value| match number {
            1 => entry.0.merge(value),
            2 => entry.1.merge(value),
            _ => Ok(()),
        })
    }

    fn write(&self, number: u64, out: &mut Vec<u8>) {
        for (key, value) in &self.0 {
            write_nested(number, out, |out| {
                key.write(1, out);
                value.write(2, out);
            });
        }
    }
}

/// A message that holds its text.
impl Message<'_> for Quantity {
    fn merge_field(&mut self, number: u64, value: Value<'_>) -> Result<(), Malformed> {
        if number == 1 {
            *self = value.text()?.parse().map_err(|_| Malformed)?;
        }
        Ok(())
    }

    fn write_fields(&self, out: &mut Vec<u8>) {
        write_bytes(1, self.to_string().as_bytes(), out);
    }
}

/// `meta.v1.Time`, whose nanoseconds Kubernetes neither writes nor reads.
impl Message<'_> for Timestamp {
    fn merge_field(&mut self, number: u64, value: Value<'_>) -> Result<(), Malformed> {
        if number == 1 {
            *self = Self::from_seconds(value.number()?.cast_signed());
        }
        Ok(())
    }

    fn write_fields(&self, out: &mut Vec<u8>) {
        self.seconds().write_if_set(1, out);
    }
}
