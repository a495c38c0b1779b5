//! Keeps the pgduel processes of one machine, whatever their folders and users, out of each other's timings.

use crate::cancel::Cancel;
use crate::journal::{Journal, Phase};
use anyhow::{Context, Result};
use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

/// Not under TMPDIR, which on macOS differs by user.
const DEFAULT_LOCK: &str = "/tmp/pgduel-machine.lock";

pub(crate) const WAITING: &str = "waiting for another pgduel on this machine";

#[derive(Clone, Copy)]
pub(crate) enum Use {
    /// Building and copying, which may go on side by side.
    Work,
    Timing,
}

/// The right to use the machine, until this is dropped.
pub(crate) struct MachineLock {
    _lock: File,
}

impl MachineLock {
    pub(crate) fn take(purpose: Use, journal: &Journal, cancel: &Cancel) -> Result<Self> {
        Self::take_noting_a_wait(purpose, journal, cancel, || ())
    }

    pub(crate) fn take_noting_a_wait(
        purpose: Use,
        journal: &Journal,
        cancel: &Cancel,
        before_waiting: impl FnOnce(),
    ) -> Result<Self> {
        let (start, mut stage) = (Instant::now(), None);
        let lock = Self::wait(purpose, cancel, || {
            before_waiting();
            stage = Some(journal.current());
            journal.stage(WAITING);
        });
        journal.discount(start.elapsed());
        stage.into_iter().for_each(|stage| journal.show(stage));
        lock
    }

    pub(crate) fn wait(
        purpose: Use,
        cancel: &Cancel,
        before_waiting: impl FnOnce(),
    ) -> Result<Self> {
        let path =
            std::env::var_os("PGDUEL_MACHINE_LOCK").map_or(DEFAULT_LOCK.into(), PathBuf::from);
        // Whoever waits holds the gate, so that a holder cannot let go and at once take the lock again.
        let (gate, lock) = (open(&path.with_added_extension("gate"))?, open(&path)?);
        let mut before_waiting = Some(before_waiting);
        for (file, purpose) in [(&gate, Use::Timing), (&lock, purpose)] {
            cancel.wait_for(|| {
                let taken = match purpose {
                    Use::Work => file.try_lock_shared(),
                    Use::Timing => file.try_lock(),
                };
                if !matches!(taken, Err(TryLockError::WouldBlock)) {
                    return Ok(Some(taken?));
                } else if let Some(before_waiting) = before_waiting.take() {
                    before_waiting();
                }
                Ok(None)
            })?;
        }
        Ok(Self { _lock: lock })
    }
}

/// Only for reading, which is enough to lock another user's file.
fn open(path: &Path) -> Result<File> {
    File::create_new(path).ok();
    let flags = nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK;
    File::options().read(true).custom_flags(flags).open(path).with_context(|| {
        format!("cannot open the lock {} (name another with PGDUEL_MACHINE_LOCK)", path.display())
    })
}

/// Does what would disturb another process's timing, once there is none.
pub(crate) fn undisturbing<T>(
    journal: &Journal,
    cancel: &Cancel,
    phase: Phase,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let _lock = MachineLock::take(Use::Work, journal, cancel)?;
    journal.timed(phase, work)
}
