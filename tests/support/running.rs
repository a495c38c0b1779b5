//! A pgduel process, which ends with the test that started it.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;

/// Only there so that a hang fails; no test depends on speed.
const PATIENCE: Duration = Duration::from_secs(120);
const PATIENCE_FOR_EXIT: Duration = Duration::from_secs(1200);

#[track_caller]
pub(crate) fn wait_until<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    poll(PATIENCE, probe).unwrap_or_else(|| panic!("gave up waiting for: {what}"))
}

fn poll<T>(patience: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < patience {
        if let Some(value) = probe() {
            return Some(value);
        }
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)),
        );
    }
    None
}

pub(crate) struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// Waits for a line of stderr with this text, and returns the rest of that line.
    #[track_caller]
    pub(crate) fn says(&self, text: &str) -> String {
        let rest =
            || Some(super::read(&self.stderr).split_once(text)?.1.split_once('\n')?.0.to_owned());
        poll(PATIENCE, rest).unwrap_or_else(|| {
            panic!("it never said {text:?}, only:\n{}", super::read(&self.stderr))
        })
    }

    #[track_caller]
    pub(crate) fn finish(mut self) -> Finished {
        let status = poll(PATIENCE_FOR_EXIT, || self.child.try_wait().unwrap());
        let stderr = super::read(&self.stderr);
        let status = status.unwrap_or_else(|| panic!("it never ended:\n{stderr}"));
        Finished { code: status.code(), stdout: super::read(&self.stdout), stderr }
    }

    pub(crate) fn stop(self, signal: Signal) -> Finished {
        self.signal(signal);
        self.finish()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            if std::thread::panicking() {
                eprintln!(
                    "--- a process that was still running said:\n{}",
                    super::read(&self.stderr)
                );
            }
            self.signal(Signal::SIGTERM);
            poll(Duration::from_secs(10), || self.child.try_wait().ok()?);
            self.child.kill().and_then(|()| self.child.wait()).ok();
        }
    }
}

#[derive(Debug)]
pub(crate) struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "{text:?} is not in:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
