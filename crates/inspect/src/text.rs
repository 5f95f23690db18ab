//! The pieces that reports are written from.

use std::fmt::{self, Display};

use comfy_table::Table;
use comfy_table::presets::NOTHING;
use itertools::Itertools;

const NAMES_SHOWN: usize = 3;
const ROWS_SHOWN: usize = 50;

/// Such as `1 pod` or `2 pods`.
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few names, and how many more there are.
pub(crate) fn some(names: &[impl Display]) -> String {
    let shown = names.iter().take(NAMES_SHOWN).join(", ");
    match names.len().saturating_sub(NAMES_SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Writes a heading and aligned rows under it, or nothing if there is no row.
pub(crate) fn section<const COLUMNS: usize>(
    f: &mut fmt::Formatter<'_>,
    heading: &str,
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> fmt::Result {
    let (mut rows, mut table) = (rows.into_iter(), Table::new());
    table.load_style(NOTHING).add_rows(rows.by_ref().take(ROWS_SHOWN).map(|row| row.map(|cell| printable(&cell))));
    if table.is_empty() {
        return Ok(());
    }
    writeln!(f, "\n{heading}")?;
    table.lines().try_for_each(|line| writeln!(f, " {}", line.trim_end()))?;
    match rows.count() {
        0 => Ok(()),
        more => writeln!(f, "  and {more} more; -o json has them all"),
    }
}

/// `text` without the characters that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub(crate) fn sentences(f: &mut fmt::Formatter<'_>, heading: &str, sentences: &[String]) -> fmt::Result {
    section(f, heading, sentences.iter().map(|sentence| [sentence.clone()]))
}
