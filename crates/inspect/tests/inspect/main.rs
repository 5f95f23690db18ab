//! The crate's behaviour, through its public interface.

mod damage;
mod groups;
mod input;
mod outlook;

use std::io::Write;

use tempfile::NamedTempFile;

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().expect("a temporary file");
    file.write_all(content.as_ref()).expect("room for it");
    file
}
