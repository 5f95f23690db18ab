//! Walks the outer levels of JSON documents, leaving every value inside them to serde_json.

use std::io::Read;

use serde::de::{DeserializeOwned, IgnoredAny};

use super::document::{Document, Header, NOT_AN_OBJECT, Sink};
use super::{Fault, Window, json_cause, limits};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Reads documents for as long as they are JSON, and leaves the window at whatever follows.
pub(super) fn read(window: &mut Window<impl Read>, sink: &mut Sink<'_>) -> Result<(), Fault> {
    let mut json = Json(window);
    while json.next_is_json()? {
        if json.eat(b'[')? {
            json.entries(b']', |json| json.document(sink))?;
        } else {
            json.document(sink)?;
        }
    }
    Ok(())
}

struct Json<'w, R>(&'w mut Window<R>);

impl<R: Read> Json<'_, R> {
    /// YAML may start with a brace too, but seldom with a quoted key.
    fn next_is_json(&mut self) -> Result<bool, Fault> {
        let mut ahead = self.0.peek(4096)?;
        // Files that were joined have a mark each.
        ahead = ahead.trim_ascii_start();
        ahead = ahead.strip_prefix(BYTE_ORDER_MARK).unwrap_or(ahead).trim_ascii_start();
        let inner = ahead.strip_prefix(b"[").unwrap_or(ahead).trim_ascii_start();
        let is_json = inner.strip_prefix(b"{").is_some_and(|keys| keys.trim_ascii_start().starts_with(b"\""));
        if is_json {
            let ahead = ahead.len();
            self.0.advance(self.0.bytes().len() - ahead);
        }
        Ok(is_json)
    }

    fn document(&mut self, sink: &mut Sink<'_>) -> Result<(), Fault> {
        self.expect(b'{', NOT_AN_OBJECT)?;
        let mut document = Document::new(self.0.line());
        self.entries(b'}', |json| {
            let (key, length) = json.value::<String>()?;
            json.0.advance(length);
            let list = document.key(&key, json.0.line())?;
            json.expect(b':', "expected `:`")?;
            if let Some(list) = list
                && json.eat(b'[')?
            {
                document.note_items();
                return json.entries(b']', |json| json.item(&list, sink));
            }
            let (IgnoredAny, length) = json.value()?;
            document.push_field(&key, &json.0.bytes()[..length])?;
            json.0.advance(length);
            Ok(())
        })?;
        document.finish(sink)
    }

    fn item(&mut self, list: &Header, sink: &mut Sink<'_>) -> Result<(), Fault> {
        let (header, length) = self.value::<Header>()?;
        header.emit(list, &self.0.bytes()[..length], self.0.line(), sink)?;
        self.0.advance(length);
        Ok(())
    }

    /// Reads comma-separated entries up to and including `close`.
    fn entries(&mut self, close: u8, mut entry: impl FnMut(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        while !self.eat(close)? {
            entry(self)?;
            if !self.eat(b',')? {
                return self.expect(close, &format!("expected `,` or `{}`", char::from(close)));
            }
        }
        Ok(())
    }

    /// Parses the next value, which is left at the start of the window, and returns its length.
    fn value<T: DeserializeOwned>(&mut self) -> Result<(T, usize), Fault> {
        self.skip_space()?;
        loop {
            let (line, available) = (self.0.line(), self.0.bytes().len());
            let mut values = serde_json::Deserializer::from_slice(self.0.bytes()).into_iter::<T>();
            let (parsed, length) = (values.next(), values.byte_offset());
            // A failure, or a number that touches the window's end, may only mean that the window is too short.
            let whole = matches!(parsed, Some(Ok(_))) && length < available;
            if !whole && available <= limits::OBJECT_BYTES && self.0.widen()? {
                continue;
            }
            return match parsed {
                Some(Ok(value)) if length <= limits::OBJECT_BYTES => Ok((value, length)),
                Some(Ok(_)) => Err(Fault::too_large(line)),
                Some(Err(error)) if !error.is_eof() => Err(Fault::at(line + error.line() - 1, json_cause(&error))),
                _ if available > limits::OBJECT_BYTES => Err(Fault::too_large(line)),
                _ => Err(self.cut_short()),
            };
        }
    }

    /// Skips white space, and returns the byte after it.
    fn skip_space(&mut self) -> Result<Option<u8>, Fault> {
        loop {
            let bytes = self.0.bytes();
            self.0.advance(bytes.len() - bytes.trim_ascii_start().len());
            if !self.0.bytes().is_empty() || !self.0.widen()? {
                return Ok(self.0.bytes().first().copied());
            }
        }
    }

    fn eat(&mut self, byte: u8) -> Result<bool, Fault> {
        let found = self.skip_space()? == Some(byte);
        self.0.advance(found.into());
        Ok(found)
    }

    fn expect(&mut self, byte: u8, cause: &str) -> Result<(), Fault> {
        match self.eat(byte)? {
            true => Ok(()),
            false if self.0.bytes().is_empty() => Err(self.cut_short()),
            false => Err(Fault::at(self.0.line(), cause)),
        }
    }

    fn cut_short(&mut self) -> Fault {
        self.0.advance(self.0.bytes().len());
        Fault::at(self.0.line(), "the file ends in the middle of a JSON document")
    }
}
