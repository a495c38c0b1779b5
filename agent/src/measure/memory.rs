//! A backend's highest private memory, by polling.

use crate::host;
use anyhow::{Context, Result};
use nix::unistd::Pid;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(1);

/// In bytes, from the start of `work` to its end.
pub(super) fn peak_during(backend: Pid, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let (working, ended) = mpsc::channel::<()>();
    let watch = move || {
        let mut peak = host::private_memory(backend);
        while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
            peak = peak.max(host::private_memory(backend));
        }
        peak.max(host::private_memory(backend))
    };
    std::thread::scope(|scope| {
        let watcher = scope.spawn(watch);
        let outcome = work();
        drop(working);
        outcome?;
        let peak = watcher
            .join()
            .ok()
            .flatten()
            .context("this system does not tell a process's private memory")?;
        Ok(peak as f64)
    })
}
