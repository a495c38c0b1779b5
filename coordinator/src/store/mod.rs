//! Jobs and their entries in sled; plans, patches and sources as files beside it. Whatever has ended
//! also has a copy outside sled.

mod backup;
mod batch;
mod copies;
mod database;
mod folder;
mod key;
mod ledger;
mod lock;
mod marks;
mod opening;
mod pruning;
mod repair;
mod room;

pub use backup::{DiskFull, is_backup, restore};
pub(crate) use batch::Batch;
pub use folder::exists;
pub use lock::{Holder, OpenError};
pub use repair::{Findings, verify};

use anyhow::{Context, Result, ensure};
use database::{Database, Tally};
use folder::Folder;
use ledger::{Closing, Ledger};
use pgduel_model::event::Filed;
use pgduel_model::job::{Job, Lease};
use pgduel_model::{Digest, limits, plan::Plan};
use pgduel_proto::Files;
use std::sync::atomic::Ordering;
use std::{fs, path::Path};

/// Of a job's entries, in one commit.
const PIECE_BYTES: u64 = 1 << 20;

/// The fields are dropped in this order.
pub(crate) struct Store {
    database: Database,
    closing: Closing,
    folder: Folder,
    pub files: Files,
    pub lock: lock::Lock,
}

impl std::ops::Deref for Store {
    type Target = Database;

    fn deref(&self) -> &Database {
        &self.database
    }
}

impl Store {
    pub(crate) fn open(dir: &Path) -> Result<Self, OpenError> {
        let folder = Folder::within(dir);
        let lock = lock::Lock::take(dir, &folder.0)?;
        Ok(opening::open(&folder, lock)
            .with_context(|| format!("cannot open the store in {}", dir.display()))?)
    }

    fn on(folder: &Folder, lock: lock::Lock) -> Result<Self> {
        Ok(Self {
            files: Files::open(folder.files())?,
            database: Database::open(folder.sled())?,
            closing: Closing {
                folder: folder.clone(),
                opened: std::time::Instant::now(),
                is_behind: true.into(),
            },
            folder: folder.clone(),
            lock,
        })
    }

    /// Once all copies are up to date.
    fn ready(self) -> Result<Self> {
        Ledger::of(&self.tally()?).update(&self.folder, false)?;
        self.closing.is_behind.store(false, Ordering::Relaxed);
        self.folder.keep_reserve();
        Ok(self)
    }

    /// One at a time. Returns once the batch would survive a power loss.
    pub(crate) fn commit(&self, batch: Batch) -> Result<()> {
        if batch.bytes() == 0 {
            return Ok(());
        }
        let changes_parties = batch.changes_parties();
        let was_behind = self.closing.is_behind.swap(true, Ordering::Relaxed);
        self.follow(&self.write(batch)?, changes_parties)?;
        self.closing.is_behind.store(was_behind, Ordering::Relaxed);
        Ok(())
    }

    /// Writes the copies that a commit has made due, and then the ledger.
    fn follow(&self, tally: &Tally, changes_parties: bool) -> Result<()> {
        if changes_parties {
            self.copy_parties()?;
        }
        tally.copies_due.iter().try_for_each(|job| self.copy_job(*job))?;
        self.index(&tally.copies_due)?;
        Ledger::of(&self.tally()?)
            .update(&self.folder, changes_parties || !tally.copies_due.is_empty())
    }

    fn copy_everything(&self) -> Result<()> {
        self.copy_parties()?;
        for job in self.all_jobs() {
            let id = job?.id;
            if self.is_retired(id)? {
                self.copy_job(id)?;
                self.index(&[id])?;
            }
        }
        Ledger::of(&self.tally()?).create(&self.folder)
    }

    pub(crate) fn scratch_file(&self) -> Result<fs::File> {
        Ok(tempfile::tempfile_in(&self.folder.0)?)
    }

    pub(crate) fn plan(&self, digest: Digest) -> Result<Plan> {
        let path = self.files.path(digest);
        let size = fs::metadata(&path)
            .with_context(|| format!("the plan {digest} has not been uploaded, or is lost"))?
            .len();
        ensure!(size <= limits::PLAN_BYTES, "the plan is over {}", limits::mib(limits::PLAN_BYTES));
        let bytes = fs::read(path)?;
        ensure!(Digest::of(&bytes) == digest, "the plan {digest} is damaged; run `pgduel verify`");
        String::from_utf8(bytes)?.parse().map_err(anyhow::Error::msg)
    }
}

/// A whole job in several commits, of which only the last makes it visible.
pub(crate) fn in_pieces(
    job: &Job,
    entries: impl Iterator<Item = Result<Filed>>,
    mut commit: impl FnMut(Batch) -> Result<()>,
) -> Result<()> {
    let mut batch = Batch::default();
    for filed in entries {
        let Filed { task, attempt, sequence, entry } = filed?;
        batch.entry(Lease { job: job.id, task, attempt }, sequence, &entry);
        if batch.bytes() > PIECE_BYTES {
            commit(std::mem::take(&mut batch))?;
        }
    }
    (0..).zip(&job.tasks).for_each(|(index, task)| batch.task(job.id, index, task));
    batch.job(job);
    if job.origin == pgduel_model::job::Origin::Import || job.state().is_final() {
        batch.retire(job.id);
    }
    commit(batch)
}
