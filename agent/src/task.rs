//! What an agent is given to do: one job on this host.

use crate::{account::Account, cancel::Cancel, host, journal::Journal};
use crate::{postgres::SqlError, workspace::Workspace};
use anyhow::Result;
use pgduel_model::event::{Binary, Host, Resume, fingerprints};
use pgduel_model::plan::Plan;
use pgduel_source::Cache;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Two segments of WAL.
const LOW_DISK_BYTES: u64 = 32 << 20;
const LONGEST_LOW_DISK: Duration = Duration::from_secs(120);

pub(crate) struct Task {
    pub started: std::time::SystemTime,
    pub dir: PathBuf,
    pub host: Host,
    pub account: Account,
    pub cache: Cache,
    pub fixture_cache_bytes: u64,
    /// The most that it may count on.
    pub memory_bytes: Option<u64>,
    /// As the user has set them.
    pub cores: Option<pgduel_model::Cores>,
    pub plan: Plan,
    pub seed: u64,
    pub resume: Resume,
    pub cancel: Cancel,
    /// How long after a failure a request to stop may still explain it.
    pub grace: Duration,
}

impl Task {
    /// Small points first, so that a long job shows something early.
    pub(crate) fn pending_points(&self, binaries: &[Binary]) -> Vec<usize> {
        let has_same_binaries = fingerprints(binaries) == self.resume.fingerprints;
        let is_finished =
            |index: &usize| has_same_binaries && self.resume.finished_points.contains(index);
        let mut pending: Vec<_> = (0..self.plan.points.len())
            .filter(|index| self.has_point(*index) && !is_finished(index))
            .collect();
        pending.sort_by_key(|index| self.plan.points[*index].size());
        pending
    }

    pub(crate) fn has_point(&self, index: usize) -> bool {
        self.resume.only_points.is_empty() || self.resume.only_points.contains(&index)
    }

    /// Where the disk is nearly full, waits a while for that to pass. True if it did.
    pub(crate) fn outwaits_low_disk(&self, journal: &Journal) -> Result<bool> {
        let is_low = || Ok::<_, anyhow::Error>(host::room(&self.dir)?.bytes < LOW_DISK_BYTES);
        if !is_low()? {
            return Ok(false);
        }
        let (start, stage) = (Instant::now(), journal.current());
        let message = format!("waiting for room on the disk of {}", self.dir.display());
        journal.log(&message);
        journal.stage(message);
        self.cancel
            .wait_for(|| Ok((!is_low()? || start.elapsed() > LONGEST_LOW_DISK).then_some(())))?;
        journal.show(stage);
        Ok(!is_low()?)
    }

    /// For servers and their data, now.
    pub(crate) fn free_memory(&self) -> u64 {
        let free = host::memory().map_or(0, |memory| memory.available);
        self.memory_bytes.map_or(free, |limit| limit.min(free))
    }

    /// Slurm and systemd signal every process, and may reach a server or make before the agent. That is
    /// no failure of the job's, so it is the outer error.
    pub(crate) fn unless_stopping<T>(&self, outcome: Result<T>) -> Result<Result<T>> {
        if let Err(error) = &outcome {
            let grace = if SqlError::is_rejection(error) { Duration::ZERO } else { self.grace };
            let start = Instant::now();
            self.cancel.wait_for(|| Ok((start.elapsed() >= grace).then_some(())))?;
            self.cancel.check()?;
        }
        Ok(outcome)
    }

    pub(crate) fn lock_workspace(&self, journal: &Journal) -> Result<Workspace> {
        let start = Instant::now();
        let workspace = self.cancel.wait_for(|| {
            let workspace = Workspace::try_take(&self.dir, &self.account, &self.cancel)?;
            if workspace.is_none() {
                journal.stage("waiting for another job in this folder");
            }
            Ok(workspace)
        });
        journal.discount(start.elapsed());
        workspace
    }
}
