use std::fmt::Display;
use std::io;
use std::path::Path;

use super::{STANDARD_INPUT, limits};

/// A mistake in a file, or a file that cannot be read. It is written as `file:line: cause`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}{}: {cause}", line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct InputError {
    /// The file, as it was named.
    pub file: String,
    /// The line, counted from 1. For a mistake in an object's content, it is the line on which the object starts.
    pub line: Option<usize>,
    /// What is wrong.
    pub cause: String,
}

impl InputError {
    /// A mistake in the file at `path`.
    pub fn new(path: &Path, line: Option<usize>, cause: impl Display) -> Self {
        let file = if path == STANDARD_INPUT { "standard input".into() } else { path.display().to_string() };
        Self { file, line, cause: cause.to_string() }
    }
}

/// An [`InputError`] from code that does not know the file's name.
#[derive(Debug)]
pub(super) struct Fault {
    pub(super) line: Option<usize>,
    pub(super) cause: String,
}

impl Fault {
    pub(super) fn at(line: usize, cause: impl Display) -> Self {
        Self { line: Some(line), cause: cause.to_string() }
    }

    pub(super) fn too_large(line: usize) -> Self {
        Self::at(line, format!("an object is larger than the limit of {} MiB", limits::OBJECT_BYTES >> 20))
    }

    pub(super) fn in_file(self, path: &Path) -> InputError {
        InputError::new(path, self.line, self.cause)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self { line: None, cause: error.to_string() }
    }
}

/// What serde_json says, without its position.
pub(super) fn json_cause(error: &serde_json::Error) -> String {
    let position = format!(" at line {} column {}", error.line(), error.column());
    error.to_string().trim_end_matches(&position).into()
}
