use std::io::{self, Read};

const CHUNK: usize = 1 << 20;

/// The part of a text that has been read and not yet parsed.
pub(super) struct Window<R> {
    text: R,
    buffer: Vec<u8>,
    start: usize,
    line: usize,
}

impl<R: Read> Window<R> {
    pub(super) fn new(text: R) -> Self {
        Self { text, buffer: Vec::new(), start: 0, line: 1 }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// The line on which the window starts.
    pub(super) fn line(&self) -> usize {
        self.line
    }

    pub(super) fn advance(&mut self, length: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.bytes()[..length]).count();
        self.start += length;
    }

    /// At least doubles the window, so that parsing it again costs a constant factor. False at the end of the text.
    pub(super) fn widen(&mut self) -> io::Result<bool> {
        self.buffer.drain(..self.start);
        self.start = 0;
        let wanted = self.buffer.len().max(CHUNK);
        self.buffer.reserve_exact(wanted);
        Ok(self.text.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? > 0)
    }

    /// The window, holding at least `length` bytes unless the text ends first.
    pub(super) fn peek(&mut self, length: usize) -> io::Result<&[u8]> {
        while self.bytes().len() < length && self.widen()? {}
        Ok(self.bytes())
    }
}
