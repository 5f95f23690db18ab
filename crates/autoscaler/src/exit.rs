//! How the program ends: 0 when done or stopped, 2 for bad flags or configuration, 1 for anything else.

use std::{fmt::Display, process::ExitCode};

use anyhow::Context;
use controllers::shutdown::{self, CancellationToken};

/// Marks an error as the user's to fix, for exit code 2. Use it as an error or as an error's context; its text names
/// the flag or file, and the value.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct BadInput(String);

impl BadInput {
    pub(crate) fn new(what: impl Display) -> Self {
        Self(what.to_string())
    }
}

pub(crate) fn report(outcome: anyhow::Result<()>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<BadInput>() => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Runs asynchronous work to its end.
pub(crate) fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    // The edge only waits on sockets, and a second thread would cost a wake-up for each piece of an answer.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let outcome = runtime.block_on(work);
    // Dropping the runtime would wait for blocking calls, such as a name lookup that hangs.
    runtime.shutdown_background();
    outcome
}

/// Runs a daemon, cancelling its token on SIGTERM, SIGINT or SIGQUIT.
pub(crate) fn run_daemon(daemon: impl AsyncFnOnce(CancellationToken) -> anyhow::Result<()>) -> anyhow::Result<()> {
    block_on(async {
        let stop = shutdown::on_signal().context("cannot listen for signals")?;
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
        daemon(stop).await
    })
}
