//! How lists and watch streams are laid out in bytes.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::Status;

/// What is known so far of one page of a list.
#[derive(Debug, Default)]
pub struct Page {
    /// The resource version to watch from.
    pub version: String,
    /// The token for the next page; empty on the last.
    pub next: String,
    /// How many of its bytes are still to come, once a header has told.
    pub(super) left: Option<usize>,
}

/// One event of a watch, with its object still encoded.
#[derive(Debug)]
pub enum Frame<'a> {
    /// The object was added or changed.
    Applied(&'a [u8]),
    /// The object was deleted, or no longer matches the selectors.
    Deleted(&'a [u8]),
    /// Nothing happened up to this object's resource version.
    Bookmark(&'a [u8]),
    /// The watch has failed.
    Error(Status),
}

/// The metadata that the list-watch loop itself needs.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity<'a> {
    /// Empty for kinds without a namespace.
    #[serde(borrow)]
    pub namespace: Cow<'a, str>,
    /// Empty in a bookmark.
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    /// The version to resume a watch from.
    #[serde(borrow)]
    pub resource_version: Cow<'a, str>,
}

/// A wire format of the API server. Errors are text, and must not quote the input.
pub trait Encoding: Send + Sync {
    /// The value of the `Accept` header.
    fn media_type(&self) -> &'static str;

    /// Whether [`items`](Self::items) yields objects before the answer has ended.
    fn streams(&self) -> bool;

    /// Takes whole objects, still encoded, off the front of a page's unread bytes. Once the answer has `ended`, it takes
    /// all or fails.
    fn items<'a>(&self, page: &mut Page, unread: &mut &'a [u8], ended: bool) -> Result<Vec<&'a [u8]>, String>;

    /// The length of the first frame in a watch's unread bytes, once all of it is there.
    fn frame_len(&self, unread: &[u8]) -> Option<usize>;

    /// Opens a frame, as delimited by [`Encoding::frame_len`].
    fn frame<'a>(&self, frame: &'a [u8]) -> Result<Frame<'a>, String>;

    /// Reads an object's identity and nothing else.
    fn identity<'a>(&self, object: &'a [u8]) -> Result<Identity<'a>, String>;

    /// Reads the body of a refusal.
    fn status(&self, body: &[u8]) -> Option<Status>;
}

/// JSON, which every resource speaks.
#[derive(Clone, Copy, Debug)]
pub struct Json;

impl Encoding for Json {
    fn media_type(&self) -> &'static str {
        "application/json"
    }

    fn streams(&self) -> bool {
        false
    }

    fn items<'a>(&self, page: &mut Page, unread: &mut &'a [u8], ended: bool) -> Result<Vec<&'a [u8]>, String> {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: Position,
            // Required though nullable, so that other JSON is never taken for an empty list.
            #[serde(borrow, deserialize_with = "Option::deserialize")]
            items: Option<Vec<&'a RawValue>>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Position {
            resource_version: String,
            r#continue: String,
        }
        if !ended {
            return Ok(Vec::new());
        }
        let List { metadata, items } = parse(std::mem::take(unread))?;
        (page.version, page.next) = (metadata.resource_version, metadata.r#continue);
        Ok(items.into_iter().flatten().map(|item| item.get().as_bytes()).collect())
    }

    fn frame_len(&self, unread: &[u8]) -> Option<usize> {
        unread.iter().position(|&byte| byte == b'\n').map(|end| end + 1)
    }

    fn frame<'a>(&self, frame: &'a [u8]) -> Result<Frame<'a>, String> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let event: Event<'_> = parse(frame)?;
        let object = event.object.get().as_bytes();
        match event.r#type {
            "ADDED" | "MODIFIED" => Ok(Frame::Applied(object)),
            "DELETED" => Ok(Frame::Deleted(object)),
            "BOOKMARK" => Ok(Frame::Bookmark(object)),
            "ERROR" => parse(object).map(Frame::Error),
            _ => Err("unknown type of watch event".to_owned()),
        }
    }

    fn identity<'a>(&self, object: &'a [u8]) -> Result<Identity<'a>, String> {
        #[derive(Deserialize)]
        struct Object<'a> {
            #[serde(borrow)]
            metadata: Identity<'a>,
        }
        parse(object).map(|object: Object<'_>| object.metadata)
    }

    fn status(&self, body: &[u8]) -> Option<Status> {
        parse(body).ok()
    }
}

fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, String> {
    serde_json::from_slice(bytes).map_err(|error| format!("unexpected JSON at byte {}", error.column()))
}
