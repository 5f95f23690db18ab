//! Child processes that end with the test.

use std::{
    collections::BTreeSet,
    fs::File,
    net::TcpListener,
    ops::Range,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::{wait_for, wait_for_value};

/// A command that runs the built program, in an environment that leads to no real cluster or cloud.
pub(crate) fn binary() -> Command {
    isolated(Path::new(env!("CARGO_BIN_EXE_autoscaler")))
}

/// The same for one of the examples, which only an unfiltered `cargo test` builds. Without it the test is skipped.
pub(crate) fn example(name: &str) -> Result<Option<Command>> {
    let path = Path::new(env!("CARGO_BIN_EXE_autoscaler")).with_file_name("examples").join(name);
    Ok(super::Cluster::installed(&[&path.to_string_lossy()])?.then(|| isolated(&path)))
}

/// A command for any program, in such an environment.
pub(crate) fn isolated(program: &Path) -> Command {
    let mut command = Command::new(program);
    let kept = std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LLVM_PROFILE_FILE");
    command.env_clear().envs(kept).env("AWS_EC2_METADATA_DISABLED", "true");
    command.env("HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

/// A loopback port that is free, and that no other test of this process has been given.
pub(crate) fn free_port() -> Result<u16> {
    // Below the ports that the system hands out by itself, any of which could be taken before a server binds it.
    const PORTS: Range<u16> = 10_000..32_000;
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let mut given = GIVEN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut rng = fastrand::Rng::with_seed(std::process::id().into());
    let mut tries = std::iter::repeat_with(|| rng.u16(PORTS)).take(PORTS.len());
    tries.find(|port| given.insert(*port) && TcpListener::bind(("127.0.0.1", *port)).is_ok()).context("no free port")
}

/// A process ended while it was needed. Waiting stops at this error.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Exited(String);

/// A running process, whose output is kept.
pub(crate) struct Process {
    name: String,
    child: Mutex<Child>,
    log: NamedTempFile,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let log = NamedTempFile::new()?;
        let output = || File::options().append(true).open(log.path());
        let child = command.stdin(Stdio::null()).stdout(output()?).stderr(output()?).spawn();
        Ok(Self { child: Mutex::new(child.with_context(|| format!("starting {name}"))?), name, log })
    }

    /// All that it has written so far.
    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    /// Sends a signal, named as `kill -s` names it: `TERM`, `KILL`, `STOP`, `CONT`.
    pub(crate) fn signal(&self, signal: &str) -> Result<()> {
        self.check_alive()?;
        let id = self.child().id().to_string();
        ensure!(Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, signal, &id]).status()?.success());
        Ok(())
    }

    /// Waits for it to end.
    pub(crate) async fn exit_status(&self) -> Result<ExitStatus> {
        wait_for_value(&format!("{} to exit", self.name), async || Ok(self.child().try_wait()?)).await
    }

    /// Polls until `holds` is true, giving up at once if the process ends.
    pub(crate) async fn wait_for(&self, what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
        wait_for(what, async || {
            self.check_alive()?;
            holds().await
        })
        .await
    }

    /// Waits until it has written these words.
    pub(crate) async fn says(&self, words: &str) -> Result<()> {
        self.wait_for(words, async || Ok(self.log().contains(words))).await
    }

    pub(crate) fn check_alive(&self) -> Result<()> {
        let status = self.child().try_wait()?;
        status.map_or(Ok(()), |status| Err(Exited(format!("{} ended, {status}:\n{}", self.name, self.tail())).into()))
    }

    fn tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(60)..].join("\n")
    }

    fn child(&self) -> std::sync::MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let mut child = self.child();
        child.kill().ok();
        child.wait().ok();
    }
}

/// One of our daemons, serving HTTP on a free port.
pub(crate) struct Program {
    process: Process,
    command: Command,
    http: kube::Client,
}

impl Program {
    /// Starts the built program with these arguments and an `--address`.
    pub(crate) fn start(arguments: impl IntoIterator<Item: AsRef<std::ffi::OsStr>>) -> Result<Self> {
        let mut command = binary();
        command.args(arguments);
        Self::spawn(command)
    }

    /// Starts a command, from [`binary`], adding an `--address`.
    pub(crate) fn spawn(mut command: Command) -> Result<Self> {
        let address = format!("127.0.0.1:{}", free_port()?);
        command.arg(format!("--address={address}"));
        let http = super::cluster::client(kube::Config::new(format!("http://{address}").parse()?))?;
        Ok(Self { process: Process::spawn(&mut command)?, command, http })
    }

    /// Kills it without warning, and starts it again.
    pub(crate) async fn crash_and_restart(&mut self) -> Result<()> {
        self.signal("KILL")?;
        self.exit_status().await?;
        println!("--- before the crash ---\n{}", self.tail());
        self.process = Process::spawn(&mut self.command)?;
        Ok(())
    }

    /// The body of one of its pages, or an error unless the status is a success.
    pub(crate) async fn page(&self, path: &str) -> Result<String> {
        Ok(self.http.request_text(http::Request::get(path).body(Vec::new())?).await?)
    }

    /// The sum of a metric's series that carry every one of `labels`, each written as `key="value"`.
    pub(crate) async fn metric(&self, name: &str, labels: &[&str]) -> Result<f64> {
        let page = self.page("/metrics").await?;
        let series =
            page.lines().filter_map(|line| line.strip_prefix(name).filter(|rest| rest.starts_with(['{', ' '])));
        let chosen = series.filter(|line| labels.iter().all(|label| line.contains(label)));
        Ok(chosen.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
    }
}

impl std::ops::Deref for Program {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Drop for Program {
    /// The test runner shows this only if the test fails.
    fn drop(&mut self) {
        println!("--- {:?} ---\n{}", self.command.get_args().collect::<Vec<_>>(), self.tail());
    }
}
