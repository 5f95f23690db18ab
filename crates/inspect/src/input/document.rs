//! What a top-level value means, in either format: one object, or a list of them.

use std::collections::HashSet;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Fault, Manifest, json_cause, limits};

pub(super) type Sink<'s> = dyn FnMut(Manifest<'_>) -> Result<(), Fault> + 's;

pub(super) const NOT_AN_OBJECT: &str = "expected a Kubernetes object, as `kubectl get -o yaml` or `-o json` prints";

/// What an object says of its own type.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a Kubernetes object")]
pub(super) struct Header {
    api_version: Option<String>,
    kind: Option<String>,
    items: Option<IgnoredAny>,
}

impl Header {
    pub(super) fn of(json: &[u8], line: usize) -> Result<Self, Fault> {
        if !json.starts_with(b"{") {
            return Err(Fault::at(line, NOT_AN_OBJECT));
        }
        serde_json::from_slice(json).map_err(|error| Fault::at(line, json_cause(&error)))
    }

    /// Hands on the object that has this header. The items of a list such as `PodList` take their type from it.
    pub(super) fn emit(&self, list: &Self, json: &[u8], line: usize, sink: &mut Sink<'_>) -> Result<(), Fault> {
        let implied = list.kind.as_deref().and_then(|kind| kind.strip_suffix("List"));
        let Some(kind) = self.kind.as_deref().or(implied).filter(|kind| !kind.is_empty()) else {
            return Err(Fault::at(line, format!("this has no `kind`; {NOT_AN_OBJECT}")));
        };
        if self.items.is_some() && kind.ends_with("List") {
            return Err(Fault::at(line, "the `items` of a list must be a sequence of objects that are not lists"));
        }
        let api_version = self.api_version.as_deref().or(list.api_version.as_deref()).unwrap_or_default();
        sink(Manifest { api_version, kind, json, line })
    }
}

/// Gathers the fields of a top-level mapping, except a list's items, which are handed on as they come.
pub(super) struct Document {
    line: usize,
    keys: HashSet<String>,
    /// The fields so far, lacking the closing brace.
    json: Vec<u8>,
    is_list: bool,
}

impl Document {
    pub(super) fn new(line: usize) -> Self {
        Self { line, keys: HashSet::new(), json: b"{".into(), is_list: false }
    }

    /// Notes a key. If a sequence under it would be a list's items, returns the list's header so far.
    pub(super) fn key(&mut self, key: &str, line: usize) -> Result<Option<Header>, Fault> {
        if !self.keys.insert(key.into()) {
            return Err(Fault::at(line, format!("the key {key:?} is repeated; put a line of --- between documents")));
        }
        if key != "items" {
            return Ok(None);
        }
        // kubectl prints `kind` after `items`.
        let header = Header::of(&[&self.json, b"}".as_slice()].concat(), self.line)?;
        Ok(Some(header).filter(|header| header.kind.as_ref().is_none_or(|kind| kind.ends_with("List"))))
    }

    pub(super) fn push_field(&mut self, key: &str, value: &[u8]) -> Result<(), Fault> {
        if self.json.len() + key.len() + value.len() > limits::OBJECT_BYTES {
            return Err(Fault::too_large(self.line));
        }
        if self.json.len() > 1 {
            self.json.push(b',');
        }
        push_string(&mut self.json, key);
        self.json.push(b':');
        self.json.extend(value);
        Ok(())
    }

    pub(super) fn note_items(&mut self) {
        self.is_list = true;
    }

    pub(super) fn finish(mut self, sink: &mut Sink<'_>) -> Result<(), Fault> {
        self.json.push(b'}');
        let header = Header::of(&self.json, self.line)?;
        match (self.is_list, &header.api_version, &header.kind) {
            (true, Some(_), None) => {
                Err(Fault::at(self.line, "this list has no `kind`, so it may have been cut short"))
            }
            (true, ..) => Ok(()),
            (false, ..) if self.keys.is_empty() => Ok(()),
            (false, ..) => header.emit(&Header::default(), &self.json, self.line, sink),
        }
    }
}

pub(super) fn push_string(json: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(json, text).expect("writing to memory cannot fail");
}
