//! Child processes that never outlive pgduel. Each is on record by its id and its time of birth,
//! so that after `kill -9` the next start ends exactly those.

use crate::{command::cannot_run, host, lifeline::Lifeline};
use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use rustix::process::{WaitId, WaitIdOptions, WaitIdStatus, waitid};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// A postmaster kills stuck backends after five seconds.
const PATIENCE: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// Leads a process group, such as make's.
    Tool,
    /// Its children call setsid, so only it can reach them.
    Postmaster,
    /// Stopped or busy, it would not notice that its postmaster was killed.
    Backend,
}

impl Kind {
    fn stop_signal(self) -> Signal {
        match self {
            Self::Tool => Signal::SIGTERM,
            Self::Postmaster => Signal::SIGQUIT,
            Self::Backend => Signal::SIGKILL,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Record {
    pid: i32,
    birth: Option<String>,
    kind: Kind,
}

impl Record {
    fn of(pid: Pid, kind: Kind) -> Self {
        Self { pid: pid.as_raw(), birth: host::birth(pid), kind }
    }

    fn is_alive(&self) -> bool {
        self.birth.is_some() && host::birth(Pid::from_raw(self.pid)) == self.birth
    }

    fn end(&self) {
        let pid = Pid::from_raw(self.pid);
        for signal in [self.kind.stop_signal(), Signal::SIGKILL] {
            match self.kind {
                _ if !self.is_alive() => return,
                Kind::Tool => killpg(pid, Signal::SIGKILL).ok(),
                Kind::Postmaster | Kind::Backend => {
                    kill(pid, signal).and_then(|()| kill(pid, Signal::SIGCONT)).ok()
                }
            };
            let start = Instant::now();
            while self.is_alive() && start.elapsed() < PATIENCE {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
    }
}

/// For processes that are no children. If one is a server, only it can reach its own.
pub(crate) fn end_strays(pids: Vec<Pid>) {
    // All at once, for an id may be another's by the time that the earlier ones have ended.
    let records: Vec<_> = pids.into_iter().map(|pid| Record::of(pid, Kind::Postmaster)).collect();
    records.iter().for_each(Record::end);
}

/// A process that is ended when this is dropped.
pub(crate) struct Tracked {
    record: Record,
    path: PathBuf,
}

impl Tracked {
    pub(crate) fn is_alive(&self) -> bool {
        self.record.is_alive()
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        self.record.end();
        fs::remove_file(&self.path).ok();
    }
}

/// The folder of records.
#[derive(Clone)]
pub(crate) struct Registry(pub PathBuf);

impl Registry {
    pub(crate) fn track(&self, pid: Pid, kind: Kind) -> Result<Tracked> {
        let tracked = Tracked { record: Record::of(pid, kind), path: self.0.join(pid.to_string()) };
        fs::write(&tracked.path, serde_json::to_vec(&tracked.record)?)
            .with_context(|| format!("cannot write in {}", self.0.display()))?;
        Ok(tracked)
    }

    /// Starts a command with its output appended to `log`.
    pub(crate) fn spawn(&self, command: &mut Command, kind: Kind, log: &Path) -> Result<Child> {
        let mut child = self.spawn_logging(command, kind, log, true)?;
        if !host::SIGNALS_ORPHANS {
            child.lifeline = Some(Lifeline::to(child.pid(), kind.stop_signal())?);
        }
        Ok(child)
    }

    /// Without a lifeline, which would be timed with a client. That ends with its server.
    pub(crate) fn spawn_logging(
        &self,
        command: &mut Command,
        kind: Kind,
        log: &Path,
        logs_stdout: bool,
    ) -> Result<Child> {
        let file = File::options().create(true).append(true).open(log);
        let file = file.with_context(|| format!("cannot write {}", log.display()))?;
        let stdout = if logs_stdout { file.try_clone()?.into() } else { Stdio::null() };
        host::signal_when_orphaned(command.stdout(stdout).stderr(file), kind.stop_signal());
        let handle = command.spawn().with_context(|| cannot_run(command))?;
        let mut child = Child { handle, tracked: None, lifeline: None };
        child.tracked = Some(self.track(child.pid(), kind)?);
        Ok(child)
    }

    pub(crate) fn end_leftovers(&self) -> Result<()> {
        let mut leftovers = Vec::new();
        for entry in fs::read_dir(&self.0)? {
            let path = entry?.path();
            match serde_json::from_slice(&fs::read(&path)?) {
                Ok(record) => leftovers.push(Tracked { record, path }),
                Err(_) => fs::remove_file(path)?,
            }
        }
        // Backends go first, for a postmaster waits for them.
        leftovers.sort_by_key(|leftover| !matches!(leftover.record.kind, Kind::Backend));
        Ok(())
    }
}

pub(crate) struct Child {
    handle: std::process::Child,
    tracked: Option<Tracked>,
    lifeline: Option<Lifeline>,
}

impl Child {
    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.handle.id() as i32)
    }

    pub(crate) fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        // From now on its id may be another's.
        Ok(self.handle.try_wait()?.inspect(|_| self.lifeline = None))
    }

    /// Kills the group that it leads. Call it before `exit_status`, while its id is its own.
    pub(crate) fn kill_group(&self) {
        killpg(self.pid(), Signal::SIGKILL).ok();
    }

    /// Gives the very moment of its end. Until `exit_status`, its id stays its own.
    pub(crate) fn ending(&self) -> mpsc::Receiver<Instant> {
        let (sender, ended) = mpsc::channel();
        let pid = rustix::process::Pid::from_child(&self.handle);
        std::thread::spawn(move || {
            await_end(|options| waitid(WaitId::Pid(pid), options));
            sender.send(Instant::now())
        });
        ended
    }
}

/// Leaves the child to be reaped. macOS also reports one that is stopped, though it was not asked to.
fn await_end(mut wait: impl FnMut(WaitIdOptions) -> rustix::io::Result<Option<WaitIdStatus>>) {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    while let Ok(Some(status)) = rustix::io::retry_on_intr(|| wait(options))
        && !(status.exited() || status.killed() || status.dumped())
    {
        // Takes that report, which would otherwise come again at once.
        wait(WaitIdOptions::STOPPED | WaitIdOptions::NOHANG).ok();
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.tracked = None;
        self.lifeline = None;
        self.handle.wait().ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stop_is_no_end_and_is_heard_once_where_waitid_reports_it_unasked() {
        let mut child = Command::new("sh").args(["-c", "kill -s STOP $$; exit 7"]).spawn().unwrap();
        let (pid, own) =
            (rustix::process::Pid::from_child(&child), Pid::from_raw(child.id() as i32));
        let mut heard = Vec::new();
        await_end(|options| {
            let as_on_macos = options | WaitIdOptions::STOPPED;
            if options.contains(WaitIdOptions::NOHANG) {
                return waitid(WaitId::Pid(pid), as_on_macos);
            } else if !heard.is_empty() {
                let again = waitid(WaitId::Pid(pid), as_on_macos | WaitIdOptions::NOHANG)?;
                assert!(again.is_none(), "the wait would spin");
                kill(own, Signal::SIGCONT).unwrap();
            }
            let status = waitid(WaitId::Pid(pid), as_on_macos)?;
            heard.push(status.and_then(|it| it.exit_status()));
            Ok(status)
        });
        // Should the wait have ended early, the child must not be left stopped.
        kill(own, Signal::SIGCONT).ok();
        assert_eq!((child.wait().unwrap().code(), heard), (Some(7), vec![None, Some(7)]));
    }
}
