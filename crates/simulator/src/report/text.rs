//! The summary for a terminal.

use std::fmt;

use comfy_table::presets::NOTHING;
use comfy_table::{CellAlignment, Table};

use inspect::printable;

use super::figures::{Figure, span};
use super::{Report, clock};
use crate::Topic;

const EVENTS_SHOWN: usize = 12;
const GROUPS_SHOWN: usize = 12;
const FINDINGS_SHOWN: usize = 20;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} ({} in virtual time)", printable(&self.scenario), span(self.duration_seconds))?;
        let events =
            self.runs.iter().take(1).flat_map(|it| &it.run.journal).filter(|entry| entry.topic == Topic::Scenario);
        list(f, events.map(|entry| format!("{}  {}", clock(entry.at), entry.what)), EVENTS_SHOWN)?;

        let mut table = Table::new();
        table.load_style(NOTHING);
        if let [first, second] = &self.runs[..] {
            table.add_row([String::new(), printable(&first.label), printable(&second.label), "change".into()]);
        }
        let row = |indent: &str, figure: Figure| {
            [format!("{indent}{}", printable(&figure.name))]
                .into_iter()
                .chain(figure.values)
                .chain([figure.change])
                .collect::<Vec<_>>()
        };
        let (heading, groups) = self.group_figures();
        table.add_rows(self.figures().into_iter().map(|figure| row("", figure)));
        if groups.len() > 1 {
            table
                .add_rows([[""], [heading]])
                .add_rows(groups.into_iter().take(GROUPS_SHOWN).map(|figure| row("  ", figure)));
        }
        table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        writeln!(f)?;
        table.lines().try_for_each(|line| writeln!(f, "{}", format!(" {line}").trim_end()))?;

        list(f, self.assumptions.iter().cloned(), usize::MAX)?;
        writeln!(f, "\n{}", self.assurance())?;
        list(f, self.runs.iter().flat_map(|it| it.run.findings.iter().cloned()), FINDINGS_SHOWN)
    }
}

fn list(f: &mut fmt::Formatter<'_>, mut lines: impl Iterator<Item = String>, shown: usize) -> fmt::Result {
    for (position, line) in lines.by_ref().take(shown).enumerate() {
        writeln!(f, "{}  {}", if position == 0 { "\n" } else { "" }, printable(&line))?;
    }
    match lines.count() {
        0 => Ok(()),
        more => writeln!(f, "  and {more} more"),
    }
}
