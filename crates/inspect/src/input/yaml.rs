//! Turns a stream of YAML events into JSON, one object at a time, typing scalars as kubectl does.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashMap;
use std::io::Read;

use serde_json::{Map, Number, Value};
use serde_saphyr::granit_parser::{BufferedInput, Event, Options, Parser, ScalarStyle};

use super::document::{Document, Header, NOT_AN_OBJECT, Sink, push_string};
use super::{Fault, Window, json_cause, limits};

/// Reads the rest of the window's text.
pub(super) fn read<R: Read>(window: Window<R>, sink: &mut Sink<'_>) -> Result<(), Fault> {
    let progress = Progress::default();
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut yaml = Yaml {
        lines_before: window.line() - 1,
        parser: Parser::new_from_iter_with_options(Chars::new(window, &progress), options),
        progress: &progress,
        anchors: HashMap::new(),
        alias_bytes: 0,
    };
    loop {
        match yaml.next()? {
            (Event::StreamEnd { .. }, _) => return Ok(()),
            (Event::DocumentStart { .. }, _) => yaml.root(sink)?,
            _ => yaml.anchors.clear(),
        }
    }
}

/// What the parser's input, which the parser owns, shares with the parser's user.
#[derive(Default)]
struct Progress {
    /// How much was read since an object last ended. The parser would otherwise buffer a scalar of any length.
    bytes: Cell<usize>,
    /// Why the input ended early.
    fault: Cell<Option<Fault>>,
}

/// The characters of a window, without byte-order marks, which files that were joined have in their midst.
struct Chars<'p, R> {
    window: Window<R>,
    progress: &'p Progress,
    chunk: std::vec::IntoIter<char>,
}

impl<'p, R: Read> Chars<'p, R> {
    const CHUNK: usize = 4096;

    fn new(window: Window<R>, progress: &'p Progress) -> Self {
        Self { window, progress, chunk: Vec::new().into_iter() }
    }

    fn refill(&mut self) -> Result<(), Fault> {
        while self.chunk.len() == 0 && !self.window.peek(Self::CHUNK + 4)?.is_empty() {
            if self.progress.bytes.get() > limits::OBJECT_BYTES {
                return Err(Fault::too_large(self.window.line()));
            }
            let bytes = self.window.bytes();
            let rest_of_character = bytes.iter().skip(Self::CHUNK).take(3).take_while(|byte| **byte >> 6 == 0b10);
            let length = bytes.len().min(Self::CHUNK) + rest_of_character.count();
            let mut chunk = Vec::with_capacity(length);
            chunk.extend(String::from_utf8_lossy(&bytes[..length]).chars().filter(|c| *c != '\u{feff}'));
            self.chunk = chunk.into_iter();
            self.window.advance(length);
            self.progress.bytes.update(|bytes| bytes + length);
        }
        Ok(())
    }
}

impl<R: Read> Iterator for Chars<'_, R> {
    type Item = char;

    #[inline]
    fn next(&mut self) -> Option<char> {
        self.chunk.next().or_else(|| {
            self.refill().map_err(|fault| self.progress.fault.set(Some(fault))).ok()?;
            self.chunk.next()
        })
    }
}

/// An event and its line.
type Located = (Event<'static>, usize);

struct Yaml<'p, R: Read> {
    parser: Parser<'static, BufferedInput<Chars<'p, R>>>,
    progress: &'p Progress,
    lines_before: usize,
    /// The JSON that each of the current document's anchors stands for.
    anchors: HashMap<usize, Vec<u8>>,
    alias_bytes: usize,
}

impl<R: Read> Yaml<'_, R> {
    fn next(&mut self) -> Result<Located, Fault> {
        let next = self.parser.next_event();
        if let Some(fault) = self.progress.fault.take() {
            return Err(fault);
        }
        match next {
            Some(Ok((event, span))) => Ok((event, self.lines_before + span.start.line())),
            Some(Err(error)) => Err(Fault::at(self.lines_before + error.marker().line(), error.info())),
            None => Err(Fault { line: None, cause: "the file ends in the middle of a YAML document".into() }),
        }
    }

    /// The start of the next element or key of the current collection, if it has one.
    fn next_entry(&mut self) -> Result<Option<Located>, Fault> {
        Ok(Some(self.next()?)
            .filter(|(event, _)| !matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. })))
    }

    fn root(&mut self, sink: &mut Sink<'_>) -> Result<(), Fault> {
        match self.next()? {
            (Event::MappingStart { .. }, line) => self.document(line, sink),
            (Event::SequenceStart { .. }, _) => self.items(&Header::default(), sink),
            (Event::Scalar { value, .. }, _) if is_null(&value) => Ok(()),
            (_, line) => Err(Fault::at(line, NOT_AN_OBJECT)),
        }
    }

    fn document(&mut self, line: usize, sink: &mut Sink<'_>) -> Result<(), Fault> {
        let mut document = Document::new(line);
        while let Some(start) = self.next_entry()? {
            let line = start.1;
            let key = key(start)?;
            match (document.key(&key, line)?, self.next()?) {
                (Some(list), (Event::SequenceStart { .. }, _)) => {
                    document.note_items();
                    self.items(&list, sink)?;
                }
                (_, start) => {
                    let mut value = Vec::new();
                    self.node(start, 1, &mut value)?;
                    document.push_field(&key, &value)?;
                }
            }
        }
        self.progress.bytes.set(0);
        document.finish(sink)
    }

    fn items(&mut self, list: &Header, sink: &mut Sink<'_>) -> Result<(), Fault> {
        let mut json = Vec::new();
        while let Some(start) = self.next_entry()? {
            let line = start.1;
            json.clear();
            self.node(start, 0, &mut json)?;
            self.progress.bytes.set(0);
            Header::of(&json, line)?.emit(list, &json, line, sink)?;
        }
        Ok(())
    }

    /// Appends the node that starts with this event.
    fn node(&mut self, (event, line): Located, depth: usize, json: &mut Vec<u8>) -> Result<(), Fault> {
        if depth > limits::DEPTH {
            return Err(Fault::at(line, format!("nesting is deeper than the limit of {} levels", limits::DEPTH)));
        }
        let (start, anchor) = (json.len(), event.anchor_id());
        match event {
            Event::Scalar { value, style, tag, .. } => {
                let is_text = !matches!(style, ScalarStyle::Plain { .. })
                    || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                match if is_text { None } else { literal(&value) } {
                    Some(literal) => json.extend(literal.as_bytes()),
                    None => push_string(json, &value),
                }
            }
            Event::SequenceStart { .. } => {
                json.push(b'[');
                while let Some(element) = self.next_entry()? {
                    self.node(element, depth + 1, json)?;
                    json.push(b',');
                }
                close(json, b']');
            }
            Event::MappingStart { .. } => self.mapping(line, depth, json)?,
            other => {
                let anchored = other.alias_id().and_then(|id| self.anchors.get(&id));
                json.extend(anchored.ok_or_else(|| Fault::at(line, "an alias refers to a value that contains it"))?);
                self.count_alias_bytes(json.len() - start, line)?;
            }
        }
        if json.len() > limits::OBJECT_BYTES {
            return Err(Fault::too_large(line));
        }
        if let Some(anchor) = anchor {
            self.count_alias_bytes(json.len() - start + ANCHOR_OVERHEAD, line)?;
            self.anchors.insert(anchor, json[start..].into());
        }
        Ok(())
    }

    fn mapping(&mut self, line: usize, depth: usize, json: &mut Vec<u8>) -> Result<(), Fault> {
        let (start, mut merges) = (json.len(), false);
        json.push(b'{');
        while let Some(entry) = self.next_entry()? {
            let key = key(entry)?;
            merges |= key == MERGE_KEY;
            push_string(json, &key);
            json.push(b':');
            let value = self.next()?;
            self.node(value, depth + 1, json)?;
            json.push(b',');
        }
        close(json, b'}');
        if merges {
            self.count_alias_bytes(json.len() - start, line)?;
            let merged = merge(&json[start..]).map_err(|cause| Fault::at(line, cause))?;
            json.splice(start.., merged.into_bytes());
        }
        Ok(())
    }

    fn count_alias_bytes(&mut self, length: usize, line: usize) -> Result<(), Fault> {
        self.alias_bytes += length;
        if self.alias_bytes > limits::ALIAS_BYTES {
            let limit = limits::ALIAS_BYTES >> 20;
            return Err(Fault::at(line, format!("anchors and aliases stand for more than the limit of {limit} MiB")));
        }
        Ok(())
    }
}

/// About what remembering an anchor takes, however small its value.
const ANCHOR_OVERHEAD: usize = 128;
const MERGE_KEY: &str = "<<";

/// A mapping with what its merge key names, where it has no entry of its own.
fn merge(json: &[u8]) -> Result<String, String> {
    let mut mapping: Map<String, Value> = serde_json::from_slice(json).map_err(|error| json_cause(&error))?;
    let sources = match mapping.remove(MERGE_KEY) {
        Some(Value::Array(sources)) => sources,
        source => source.into_iter().collect(),
    };
    for source in sources {
        let Value::Object(source) = source else { return Err("only mappings can be merged with <<".into()) };
        for (key, value) in source {
            mapping.entry(key).or_insert(value);
        }
    }
    Ok(Value::Object(mapping).to_string())
}

fn key((event, line): Located) -> Result<Cow<'static, str>, Fault> {
    match event {
        Event::Scalar { value, .. } => Ok(value),
        _ => Err(Fault::at(line, "a key must be plain text; is this a template that has not been rendered?")),
    }
}

fn close(json: &mut Vec<u8>, bracket: u8) {
    json.pop_if(|last| *last == b',');
    json.push(bracket);
}

fn is_null(plain: &str) -> bool {
    matches!(plain, "" | "~" | "null" | "Null" | "NULL")
}

/// An unquoted scalar as JSON, unless it is text. Like kubectl, this takes `yes` as true and `0644` as octal.
fn literal(plain: &str) -> Option<Cow<'static, str>> {
    match plain {
        _ if is_null(plain) => Some("null".into()),
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some("true".into()),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some("false".into()),
        _ if plain.starts_with(|c| matches!(c, '0'..='9' | '+' | '-' | '.')) => Some(number(plain)?.to_string().into()),
        _ => None,
    }
}

fn number(plain: &str) -> Option<Number> {
    let prefixed = |(prefix, radix)| u64::from_str_radix(plain.strip_prefix(prefix)?, radix).ok();
    let integer = [("0x", 16), ("0o", 8), ("0", 8)].into_iter().find_map(prefixed).map(Number::from);
    integer.or_else(|| plain.parse::<i64>().ok().map(Number::from)).or_else(|| Number::from_f64(plain.parse().ok()?))
}
