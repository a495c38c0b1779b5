//! A backend's highest private memory in bytes, by polling.

use crate::host;
use anyhow::{Context, Result};
use nix::unistd::Pid;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::{thread::JoinHandle, time::Duration};

const POLL: Duration = Duration::from_millis(1);

pub(super) struct PeakMemory {
    /// The thread polls until this is dropped.
    working: Sender<()>,
    thread: JoinHandle<Option<u64>>,
}

impl PeakMemory {
    pub(super) fn watch(backend: Pid) -> Self {
        let (working, ended) = mpsc::channel();
        let watch = move || {
            let mut peak = host::private_memory(backend);
            while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(host::private_memory(backend));
            }
            peak.max(host::private_memory(backend))
        };
        Self { working, thread: std::thread::spawn(watch) }
    }

    pub(super) fn bytes(self) -> Result<u64> {
        drop(self.working);
        self.thread
            .join()
            .ok()
            .flatten()
            .context("this system does not tell a process's private memory")
    }
}
