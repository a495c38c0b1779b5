//! A backend's highest private memory in bytes, by polling.

use super::outcome::{Found, Outcome, Probe};
use crate::host;
use anyhow::{Context, Result};
use nix::unistd::Pid;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::{thread::JoinHandle, time::Duration};

const POLL: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct PeakMemory {
    /// The thread polls until the sender is dropped.
    watcher: Option<(Sender<()>, JoinHandle<Option<u64>>)>,
}

impl Probe for PeakMemory {
    fn begin(&mut self, backend: Pid) {
        let (working, ended) = mpsc::channel();
        let watch = move || {
            let mut peak = host::private_memory(backend);
            while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(host::private_memory(backend));
            }
            peak.max(host::private_memory(backend))
        };
        self.watcher = Some((working, std::thread::spawn(watch)));
    }

    fn end(&mut self, _: &Outcome) -> Result<Found> {
        let thread = self.watcher.take().map(|(_working, thread)| thread);
        let peak = thread.and_then(|thread| thread.join().ok()?);
        Ok(Ok(peak.context("this system does not tell a process's private memory")? as f64))
    }
}
