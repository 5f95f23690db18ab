//! Answers on standard output.

use std::{
    fmt::Display,
    io::{self, BufWriter, Write},
};

use anyhow::Context;
use serde::Serialize;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}

impl Format {
    pub(super) fn print(self, answer: &(impl Display + Serialize)) -> anyhow::Result<()> {
        print(|out| match self {
            Self::Text => write!(out, "{answer}"),
            Self::Json => {
                serde_json::to_writer_pretty(&mut *out, answer)?;
                writeln!(out)
            }
        })
    }
}

pub(super) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the answer"),
    }
}
