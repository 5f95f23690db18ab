//! Reading a list piece by piece, so that it is never held whole.

use std::io;
use std::pin::Pin;

use async_compression::tokio::bufread::GzipDecoder;
use futures::TryStreamExt;
use http::header::CONTENT_ENCODING;
use http_body_util::BodyExt;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;
use tokio_util::io::StreamReader;

use super::encoding::{Encoding, Page};
use crate::client::{Client, MAX_ANSWER_BYTES, Request};
use crate::error::{ApiError, Failure, Verb};
use crate::resource::Target;
use crate::throttle::RateLimit;

const PAGE_SIZE: &str = "500";
/// How many bytes are gathered before objects are taken from them. They should stay in the processor's cache.
const PIECE: usize = 256 << 10;

/// An answer, inflated straight into the caller's buffer.
type Body = Pin<Box<dyn AsyncRead + Send>>;

/// How up to date a list must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Freshness {
    /// As it is now, which the server may have to read from etcd.
    Current,
    /// As the server's cache has it, which costs the server far less. Such a list comes in one answer, however long.
    Cached,
}

/// A list under way. The whole of it counts as one request against the rate limit.
pub(crate) struct Listing<'a> {
    client: Client,
    target: Target,
    encoding: &'a dyn Encoding,
    freshness: Freshness,
    body: Option<Body>,
    unread: Vec<u8>,
    page: Page,
}

impl<'a> Listing<'a> {
    pub(crate) fn new(client: &Client, target: &Target, encoding: &'a dyn Encoding, freshness: Freshness) -> Self {
        let (client, target) = (client.clone(), target.clone());
        Self { client, target, encoding, freshness, body: None, unread: Vec::new(), page: Page::default() }
    }

    /// Hands the next objects to `visit`. After the last, it returns the resource version to watch from.
    pub(crate) async fn step(
        &mut self,
        visit: impl FnMut(&[u8]) -> Result<(), String>,
    ) -> Result<Option<String>, ApiError> {
        self.read(visit).await.map_err(|failure| ApiError::new(Verb::List, &self.target, failure))
    }

    async fn read(&mut self, visit: impl FnMut(&[u8]) -> Result<(), String>) -> Result<Option<String>, Failure> {
        let mut body = match self.body.take() {
            Some(body) => body,
            None => self.open().await?,
        };
        let patience = self.client.deadline();
        let ended = timeout(patience, self.fill(&mut body)).await.map_err(|_| Failure::TimedOut(patience))??;
        let mut rest = self.unread.as_slice();
        let items = self.encoding.items(&mut self.page, &mut rest, ended);
        items.and_then(|items| items.into_iter().try_for_each(visit)).map_err(Failure::Malformed)?;
        self.unread.drain(..self.unread.len() - rest.len());
        self.body = (!ended).then_some(body);
        Ok((ended && self.page.next.is_empty()).then(|| self.page.version.clone()))
    }

    async fn open(&mut self) -> Result<Body, Failure> {
        let next = std::mem::take(&mut self.page).next;
        let mut target = self.target.clone().query("limit", PAGE_SIZE).query("continue", &next);
        if self.freshness == Freshness::Cached && next.is_empty() {
            target = target.query("resourceVersion", "0");
        }
        self.unread.clear();
        let answer = self.client.open(Request { encoding: self.encoding, ..Request::new(Verb::List, &target) }).await?;
        self.client = self.client.with_own_limit(RateLimit::NONE);
        let is_compressed = answer.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip");
        let bytes = StreamReader::new(answer.into_body().into_data_stream().map_err(io::Error::other));
        Ok(if is_compressed { Box::pin(GzipDecoder::new(bytes)) } else { Box::pin(bytes) })
    }

    /// Reads a further piece, and says whether the answer has ended.
    async fn fill(&mut self, body: &mut Body) -> Result<bool, Failure> {
        let wanted = self.unread.len() + PIECE;
        if wanted > MAX_ANSWER_BYTES {
            return Err(Failure::malformed(format_args!("larger than {} MiB", MAX_ANSWER_BYTES >> 20)));
        }
        self.unread.reserve(PIECE);
        while self.unread.len() < wanted {
            if body.read_buf(&mut self.unread).await.map_err(|error| Failure::transport(&error))? == 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
