//! Reads files as people save them: YAML or JSON, in UTF-8 or in UTF-16 with a byte-order mark.
//!
//! A dump is usually one `List` that is far larger than the model made from it. So neither format is parsed whole:
//! each reader hands on one object at a time, as JSON.

mod document;
mod error;
mod json;
pub mod limits;
mod manifest;
mod window;
mod yaml;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
pub use error::InputError;
use error::{Fault, json_cause};
pub use manifest::Manifest;
use serde::de::DeserializeOwned;
use serde_saphyr::{MessageFormatter, UserMessageFormatter};
use walkdir::WalkDir;
use window::Window;

const STANDARD_INPUT: &str = "-";
const QUOTED_CHARS: usize = 80;

/// Calls `visit` with each Kubernetes object in a file, in the YAML and JSON files under a folder, or, for the path
/// `-`, on standard input. Lists are unpacked. An error from `visit` is reported with the object's place and name.
pub fn read_manifests<E: Display>(
    path: &Path,
    mut visit: impl FnMut(Manifest<'_>) -> Result<(), E>,
) -> Result<(), InputError> {
    for file in files(path)? {
        let mut sink = |manifest: Manifest<'_>| visit(manifest).map_err(|cause| manifest.fault(cause));
        let read = open(&file).map_err(Fault::from).and_then(|text| {
            let mut window = Window::new(text);
            json::read(&mut window, &mut sink)?;
            yaml::read(window, &mut sink)
        });
        read.map_err(|fault| fault.in_file(&file))?;
    }
    Ok(())
}

/// Reads a configuration file: a single YAML or JSON document of at most [`limits::OBJECT_BYTES`].
pub fn read_yaml<T: DeserializeOwned>(path: &Path) -> Result<T, InputError> {
    let mut bytes = Vec::new();
    open(path)
        .and_then(|text| text.take(limits::OBJECT_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| InputError::new(path, None, error))?;
    if bytes.len() > limits::OBJECT_BYTES {
        let cause = format!("the file is larger than the limit of {} MiB", limits::OBJECT_BYTES >> 20);
        return Err(InputError::new(path, None, cause));
    }
    let text = String::from_utf8_lossy(&bytes);
    if text.trim().is_empty() {
        return Err(InputError::new(path, None, "the file is empty"));
    }
    serde_saphyr::from_str_with_options(&text, serde_saphyr::options! { coerce_quoted_scalars: true }).map_err(
        |error| {
            let line: Option<usize> = error.location().and_then(|location| location.line().try_into().ok());
            let mut cause = UserMessageFormatter.format_message(error.without_snippet()).into_owned();
            // A cause such as "invalid u32" names neither key nor value.
            if let Some(source) = line.and_then(|line| text.lines().nth(line.checked_sub(1)?)) {
                cause += &format!(", in {:?}", source.trim_ascii().chars().take(QUOTED_CHARS).collect::<String>());
            }
            InputError::new(path, line, cause)
        },
    )
}

/// Reads a file that is one JSON value of any size up to [`limits::FILE_BYTES`].
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, InputError> {
    let text = open(path).map_err(|error| InputError::new(path, None, error))?;
    serde_json::from_reader(BufReader::new(text))
        .map_err(|error| InputError::new(path, Some(error.line()).filter(|line| *line > 0), json_cause(&error)))
}

fn files(path: &Path) -> Result<Vec<PathBuf>, InputError> {
    if path == STANDARD_INPUT || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    for entry in
        walk.filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let entry = entry.map_err(|error| InputError::new(path, None, error))?;
        let extension = entry.path().extension().unwrap_or_default();
        if entry.file_type().is_file()
            && ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        {
            files.push(entry.into_path());
        }
    }
    if files.is_empty() {
        return Err(InputError::new(path, None, "the folder holds no .yaml, .yml or .json file"));
    }
    Ok(files)
}

/// The file's text as UTF-8.
fn open(path: &Path) -> io::Result<impl Read> {
    let bytes: Box<dyn Read> = if path == STANDARD_INPUT {
        Box::new(io::stdin())
    } else {
        let file = File::open(path)?;
        within_file_limit(file.metadata()?.len())?;
        Box::new(file)
    };
    Ok(DecodeReaderBytesBuilder::new().build(Limited { bytes, count: 0 }))
}

fn within_file_limit(length: u64) -> io::Result<()> {
    if length > limits::FILE_BYTES {
        return Err(io::Error::other(format!("the file is larger than the limit of {} GiB", limits::FILE_BYTES >> 30)));
    }
    Ok(())
}

/// Holds a pipe, whose length is not known beforehand, to the limit on files.
struct Limited {
    bytes: Box<dyn Read>,
    count: u64,
}

impl Read for Limited {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(buffer)?;
        self.count += length as u64;
        within_file_limit(self.count).map(|()| length)
    }
}
